"""The paper's method, and TD(0) with a stepsize of one's own."""

from typing import Any

from tdjax.methods.arguments import checked
from tdjax.methods.method import Inputs, Method, positive
from tdjax.methods.rule import AVERAGES, Rule
from tdjax.methods.schedules import Decay
from tdjax.problem.errors import InputError

CITATION = "Lee and Orabona 2026"


def single_stepsize(c: Any = 1.0, *, tau: float | None = None) -> Method:
    """Lee and Orabona's η_t = 1 / (c τ φ∞² √(t+1) log(t+3)), with the η-weighted average.

    A list of values of `c` is a sweep. `tau` replaces the computed mixing time.

    >>> single_stepsize(c=[0.3, 1.0])
    single_stepsize(c=[0.3, 1])
    """

    def recipe(given: Inputs) -> Rule:
        return Rule(1 / (given.c * given.tau * given.phi_inf**2), Decay(power=0.5, log_power=1))

    guarantee = "robust and fast rates, with high probability"
    return Method("single_stepsize", checked(c=c, tau=tau), recipe, CITATION, guarantee, "paper")


def single_stepsize_without_tau(c: Any = 1.0) -> Method:
    """Their Corollary 21: η_t = 1 / (c φ∞² √(t+1) log²(t+3)), which needs no mixing time."""

    def recipe(given: Inputs) -> Rule:
        return Rule(1 / (given.c * given.phi_inf**2), Decay(power=0.5, log_power=2))

    guarantee = "both rates, with constants doubly exponential in τ"
    return Method("single_stepsize_without_tau", checked(c=c), recipe, CITATION, guarantee, "paper")


def td(
    stepsize: Any,
    average: str = "stepsize",
    radius: Any = None,
    *,
    thin: int | None = None,
    transform: Any = None,
) -> Method:
    """TD(0) as you like it.

    Args:
        stepsize: a number, a list of numbers to sweep, an Optax schedule or any function of the
            number of updates made. An Optax optimiser here means `td(1.0, transform=optimiser)`.
        average: the output. "stepsize" weights θ_0..θ_{T−1} by η_t, "uniform" weights them
            equally, "tail" is the mean of their later half, and "last" is θ_T.
        radius: project each iterate on the ball of this radius; a list is a sweep.
        thin: update on one transition in so many, and drop the rest.
        transform: an Optax transformation of the update, which the stepsize then multiplies.
            Optimisers such as `optax.adam` and stages such as `optax.clip` both move θ along g.
    """
    if transform is None and _is_transformation(stepsize):
        stepsize, transform = 1.0, stepsize
    if transform is not None and not _is_transformation(transform):
        raise InputError(f"transform: found {transform!r}. Pass one such as optax.adam(0.01).")
    if average not in AVERAGES:
        raise InputError(f"average: found {average!r}. Choose from {', '.join(AVERAGES)}.")
    if stepsize is None:
        raise InputError("stepsize: found None. Pass a number or a function of t.")
    arguments = {
        "stepsize": stepsize if callable(stepsize) else positive("stepsize", stepsize),
        "average": average,
        **checked(radius=radius, thin=thin),
        "transform": transform,
    }

    def recipe(given: Inputs) -> Rule:
        scale, schedule = (1.0, stepsize) if callable(stepsize) else (given.stepsize, Decay())
        ball = None if radius is None else given.radius
        return Rule(scale, schedule, ball, arguments["thin"], transform, average)

    return Method("td", arguments, recipe)


def _is_transformation(candidate: Any) -> bool:
    return hasattr(candidate, "init") and hasattr(candidate, "update")
