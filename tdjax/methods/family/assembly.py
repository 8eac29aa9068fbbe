"""From an algorithm and the options that all algorithms share, to a method."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from tdjax.methods.algorithm import Algorithm
from tdjax.methods.inputs.arguments import Arguments, checked, positive
from tdjax.methods.method import Inputs, Method, Solver
from tdjax.methods.rule import AVERAGES, Rule
from tdjax.methods.schedules import Decay
from tdjax.problem.analysis import Facts
from tdjax.problem.errors import InputError
from tdjax.problem.solutions import Solution


def options(
    stepsize: object,
    average: str,
    radius: object,
    thin: object,
    transform: object,
    decay: object = None,
    t0: object = None,
) -> dict[str, Any]:
    """The checked arguments that `td` describes."""
    if transform is None and is_transformation(stepsize):
        stepsize, transform = 1.0, stepsize
    if transform is not None and not is_transformation(transform):
        raise InputError(f"transform: found {transform!r}. Pass one such as optax.adam(0.01).")
    if average not in AVERAGES:
        raise InputError(f"average: found {average!r}. Choose from {', '.join(AVERAGES)}.")
    if stepsize is None:
        raise InputError("stepsize: found None. Pass a number or a function of t.")
    return {
        "stepsize": stepsize if callable(stepsize) else positive("stepsize", stepsize),
        "average": average,
        **_power_law(stepsize, decay, t0),
        **checked(radius=radius, thin=thin),
        "transform": transform,
    }


def _power_law(stepsize: object, decay: object, t0: object) -> dict[str, float | None]:
    if decay is None and t0 is None:
        return {}
    if decay is None:
        raise InputError(
            "t0: it shifts the stepsize η/(t + t0)^decay. Pass decay=, or leave it out."
        )
    if callable(stepsize):
        raise InputError(
            "decay: it shapes a stepsize that is a number, and found a function. Leave out one or "
            "the other."
        )
    return checked(decay=decay, t0=1 if t0 is None else t0)


def require_plain_stepsize(stepsize: object, second: str) -> None:
    """Refuse an optimiser as the stepsize: it sets η to 1, and `second` would step by that."""
    if is_transformation(stepsize):
        raise InputError(
            f"stepsize: found an Optax optimiser, but {second} needs the stepsize as a number. "
            "Pass it, with a transformation that has none: 0.01, transform=optax.scale_by_adam()."
        )


def is_transformation(candidate: object) -> bool:
    return hasattr(candidate, "init") and hasattr(candidate, "update")


def same_for_all(solve: Callable[[Facts], Solution]) -> Solver:
    """A solver for a fixed point that depends on no number, so that variants share one Solution."""
    latest = lru_cache(maxsize=1)(solve)
    return lambda facts, _: latest(facts)


def assembled(
    name: str,
    algorithm: Algorithm | Callable[[Facts], Algorithm] | None,
    solve: Solver,
    options: Arguments,
    numbers: Arguments,
    *,
    needs_path: bool | Callable[[Facts], bool] = False,
    **about: Any,
) -> Method:
    """The method that runs an algorithm with the shared options.

    Args:
        name: that of the function which users call.
        algorithm: None for TD(0), or an Algorithm, or a function from the problem to one.
        solve: from the problem and a variant's arguments, to what its errors are measured from.
        options: from the function `options`.
        numbers: the algorithm's own, such as `lam`, from `checked`.
        needs_path: whether it needs consecutive transitions; or a function of the problem.
        **about: further fields of the Method, such as `citation`.
    """
    stepsize = options.get("stepsize")
    decay = Decay(nu=options.get("decay"), t0=options.get("t0"))

    def recipe(given: Inputs) -> Rule:
        return Rule(
            scale=1.0 if stepsize is None or callable(stepsize) else given.stepsize,
            schedule=stepsize if callable(stepsize) else decay,
            radius=None if options.get("radius") is None else given.radius,
            thin=options.get("thin"),
            transform=options.get("transform"),
            average=options.get("average", "last"),
            algorithm=algorithm(given.facts) if callable(algorithm) else algorithm,
            numbers={name: getattr(given, name) for name in numbers},
            needs_path=needs_path(given.facts) if callable(needs_path) else needs_path,
        )

    return Method(name, {**options, **numbers}, recipe, solve=solve, **about)
