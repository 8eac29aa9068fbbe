"""A method of one's own."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import numpy.typing as npt
from jax import Array

from tdjax.methods.algorithm import Algorithm, Memory, named_by
from tdjax.methods.family.assembly import assembled, options, require_plain_stepsize, same_for_all
from tdjax.methods.guarantees.theorem import STATEMENTS
from tdjax.methods.inputs.arguments import (
    RESERVED,
    Arguments,
    Optimiser,
    Stepsize,
    Sweep,
    checked,
    number,
    require_name,
)
from tdjax.methods.method import Method, Solver
from tdjax.methods.own.tracing import blaming
from tdjax.problem import solutions
from tdjax.problem.analysis import Facts
from tdjax.problem.arrays import real_array
from tdjax.problem.errors import InputError
from tdjax.problem.solutions import Solution

FixedPoint = str | npt.ArrayLike | Callable[..., npt.ArrayLike] | None
SIGNATURES = {
    "step": ("theta", "memory", "z", "eta"),
    "memory": ("theta0",),
    "output": ("theta", "memory"),
    "fixed_point": ("mrp", "phi"),
}
OPTIONS = {"stepsize", "radius", "decay", "t0", "thin"}  # the numbers that custom keeps for itself


def custom(
    step: Callable[..., tuple[Array, Memory]],
    stepsize: Stepsize,
    average: str = "stepsize",
    radius: Sweep | None = None,
    *,
    memory: Callable[..., Memory] | None = None,
    output: Callable[..., Array] | None = None,
    fixed_point: FixedPoint = None,
    needs_path: bool | None = None,
    decay: float | None = None,
    t0: float | None = None,
    thin: int | None = None,
    transform: Optimiser | None = None,
    name: str = "custom",
    **numbers: Sweep,
) -> Method:
    """A method from your own step: plain JAX for one run, compiled as the built-in ones are.

    Args:
        step: `step(theta, memory, z, eta)` returns θ's increment and the next memory. `z` has
            `phi`, `reward`, `discount`, `next_phi`, `ratio`, `state`, `next_state`, `action`,
            `next_actions`, the step `t` and a fresh draw `uniform`. What is not read costs nothing.
        stepsize, decay, t0, average, radius, thin: as for `td`. None of them touches the memory.
        memory: `memory(theta0)` gives the first memory, any pytree. Without it the memory is None.
        output: `output(theta, memory)` is measured at a checkpoint, in place of the average.
        fixed_point: the θ* that errors are measured from: "td" for that of TD(0), "td_lambda" for
            that of TD(λ) at your number `lam`, an array, or a function of `(mrp, phi)`. Without
            one, a result has only `true_error` and `sup_norm`.
        needs_path: whether it needs consecutive transitions, and so refuses thinning and i.i.d.
            sampling. By default it does if it has a memory.
        transform: an Optax transformation of the increment at eta = 1, which eta then multiplies.
        name: its label in results and figures.
        **numbers: each goes by name to those of your functions that take it. A list is a sweep.

    >>> def step(theta, trace, z, eta, lam):
    ...     trace = z.ratio * (trace + z.phi)
    ...     delta = z.reward + (z.discount * z.next_phi - z.phi) @ theta
    ...     return eta * delta * trace, z.discount * lam * trace
    >>> custom(step, 0.1, memory=lambda theta: 0 * theta, lam=[0, 0.5])
    custom(stepsize=0.1, average='stepsize', lam=[0, 0.5])
    """
    if not isinstance(name, str) or not name.strip() or name in STATEMENTS:
        raise InputError(f"name: found {name!r}. Pass a label that is not the paper's method's.")
    functions: dict[str, Callable[..., Any] | None] = {
        "step": step,
        "memory": memory,
        "output": output,
    }
    functions["fixed_point"] = fixed_point if callable(fixed_point) else None
    _check_signatures({k: f for k, f in functions.items() if f is not None or k == "step"}, numbers)
    given = options(stepsize, average, radius, thin, transform, decay, t0)
    if output is not None:
        if average not in ("stepsize", "last"):
            raise InputError(
                f"average: found {average!r}, but output= replaces the average. Leave one out."
            )
        del given["average"]
    if memory is not None:
        require_plain_stepsize(stepsize, "a step with a memory")
    wanted = "a finite number (bind anything else with functools.partial)"
    values = {key: number(key, value, wanted, np.isfinite) for key, value in numbers.items()}
    return assembled(
        name,
        Algorithm(step, memory, output),
        _solver(fixed_point, values),
        given,
        values,
        needs_path=memory is not None if needs_path is None else bool(needs_path),
        own=True,
        fixed_point=functions["fixed_point"],
    )


def _check_signatures(functions: Mapping[str, object], numbers: Mapping[str, Sweep]) -> None:
    if "gamma" in numbers:
        raise InputError("gamma: γ is the model's. Read it as z.discount, which is 0 at an end.")
    for key in numbers:
        require_name("numbers", key, RESERVED)
    unclaimed = set(numbers)
    for role, function in functions.items():
        expected = f"{role}({', '.join(SIGNATURES[role])})"
        if not callable(function):
            raise InputError(f"{role}: found {function!r:.60}. Pass a function, {expected}.")
        unclaimed -= set(names := named_by(function, numbers))
        signature = inspect.signature(function)
        if taken := OPTIONS.intersection([*signature.parameters][len(SIGNATURES[role]) :]):
            raise InputError(
                f"{role}: it has a parameter {min(taken)}, which is an argument of custom itself "
                "and is never passed on. Give yours another name."
            )
        try:
            signature.bind(*SIGNATURES[role], **dict.fromkeys(names))
        except TypeError as error:
            raise InputError(
                f"{role}: it cannot be called as {expected}: {error}. Its other parameters are "
                "numbers, which you pass to custom by name."
            ) from None
    if unclaimed:
        raise InputError(
            f"{min(unclaimed)}: none of your functions takes a number of this name. Add it to the "
            "step's parameters, or leave it out."
        )


def _solver(fixed_point: FixedPoint, numbers: Mapping[str, np.ndarray]) -> Solver:
    if callable(fixed_point):
        names = named_by(fixed_point, numbers)

        def solve(facts: Facts, arguments: Arguments) -> Solution:
            with blaming("fixed_point"):
                found = fixed_point(facts.mrp, facts.phi, **{key: arguments[key] for key in names})
            return solutions.given(facts, found)

        return solve if names else same_for_all(lambda facts: solve(facts, {}))
    if not isinstance(fixed_point, str):
        theta_star = None if fixed_point is None else real_array(fixed_point, "fixed_point")
        return same_for_all(lambda facts: solutions.given(facts, theta_star))
    if fixed_point == "td_lambda" and "lam" in numbers:
        checked(lam=numbers["lam"])
        return lambda facts, own: solutions.td(facts, own["lam"])
    if fixed_point != "td":
        raise InputError(
            f'fixed_point: found {fixed_point!r}. Pass "td", "td_lambda" with a number called lam, '
            "an array or a function of (mrp, phi)."
        )
    if np.any(numbers.get("lam", 0)):
        warnings.warn(
            'fixed_point="td" is the θ* of TD(0), whatever lam is. That of TD(λ) is "td_lambda".',
            stacklevel=3,
        )
    return lambda facts, _: solutions.td(facts)
