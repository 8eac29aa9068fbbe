"""TD(λ), and the methods that change only its trace, its stepsize or its TD error."""

from collections.abc import Callable, Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

from tdjax.methods.algorithm import Algorithm, Memory, Transition, td_error
from tdjax.methods.family.assembly import (
    assembled,
    is_transformation,
    options,
    require_plain_stepsize,
)
from tdjax.methods.inputs.arguments import checked
from tdjax.methods.method import Method
from tdjax.methods.numerics.arithmetic import Sum, dot
from tdjax.methods.numerics.lazy import zero_trace
from tdjax.problem import solutions
from tdjax.problem.errors import InputError

Trace = Array | None  # γλ times the last step's trace; None where λ is 0 throughout


def eligibility(carried: Trace, z: Transition, lam: Array) -> tuple[Array, Trace]:
    """This step's trace, ρ (carried + φ), and what it carries on. An episode's end clears that."""
    if carried is None:
        return z.ratio * z.phi, None
    trace = z.ratio * (carried + z.phi)
    return trace, z.discount * lam * trace


def has_trace(numbers: Mapping[str, Any]) -> bool:
    return bool(np.any(numbers["lam"]))


def first_trace(numbers: Mapping[str, Any]) -> Partial:
    """The function from θ_0 to the first Trace."""
    return Partial(zero_trace if has_trace(numbers) else _no_trace)


def _no_trace(theta: Array) -> None:
    return None


def td(
    stepsize: Any,
    average: str = "stepsize",
    radius: Any = None,
    *,
    lam: Any = 0,
    decay: float | None = None,
    t0: float | None = None,
    thin: int | None = None,
    transform: Any = None,
) -> Method:
    """TD(λ) as you like it: z = ρ (γλ z + φ), and θ += η δ z.

    Args:
        stepsize: a number, a list of numbers to sweep, an Optax schedule or any function of the
            number of updates made. An Optax optimiser here means `td(1.0, transform=optimiser)`.
        average: the output. "stepsize" weights θ_0..θ_{T−1} by η_t, "uniform" weights them
            equally, "tail" is the mean of their later half, and "last" is θ_T.
        radius: project each iterate on the ball of this radius; a list is a sweep.
        lam: λ, from 0 to 1; a list is a sweep.
        decay, t0: ν and t₀, which make the stepsize η/(t + t₀)^ν. By default t₀ is 1.
        thin: update on one transition in so many, and drop the rest.
        transform: an Optax transformation of the update, which the stepsize then multiplies.
            Optimisers such as `optax.adam` and stages such as `optax.clip` both move θ along δz.

    >>> td(0.1, "tail", lam=[0, 0.5])
    td(stepsize=0.1, average='tail', lam=[0, 0.5])
    """
    given = options(stepsize, average, radius, thin, transform, decay, t0)
    numbers = checked(lam=lam)
    plain = np.ndim(numbers["lam"]) == 0 and not has_trace(numbers)
    return assembled(
        "td",
        None if plain else Algorithm(Partial(_td), first_trace(numbers), sparse=True),
        lambda facts, own: solutions.td(facts, own.get("lam", 0)),
        given,
        {} if plain else numbers,
        needs_path=has_trace(numbers),
        citation="Sutton 1988",
        evidence="secondary source",
    )


def _td(theta: Array, carried: Trace, z: Transition, eta: Array, lam: Array) -> tuple[Array, Trace]:
    trace, carried = eligibility(carried, z, lam)
    return eta * td_error(theta, z) * trace, carried


def etd(
    stepsize: Any,
    average: str = "stepsize",
    radius: Any = None,
    *,
    lam: Any = 0,
    decay: float | None = None,
    t0: float | None = None,
    thin: int | None = None,
    transform: Any = None,
) -> Method:
    """Emphatic TD(λ), with an interest of 1 in every state. The arguments are `td`'s.

    F = γρF + 1, with the last step's γ and ρ; z = ρ (γλ z + (λ + (1 − λ) F) φ); θ += η δ z.

    >>> etd(0.01, lam=0.5)
    etd(stepsize=0.01, average='stepsize', lam=0.5)
    """
    numbers = checked(lam=lam)
    return assembled(
        "etd",
        Algorithm(Partial(_etd), Partial(_first_emphasis, first_trace(numbers)), sparse=True),
        lambda facts, own: solutions.emphatic(facts, own["lam"]),
        options(stepsize, average, radius, thin, transform, decay, t0),
        numbers,
        needs_path=True,
        citation="Sutton, Mahmood and White 2016",
        evidence="secondary source",
    )


def _first_emphasis(trace: Callable[[Array], Trace], theta: Array) -> Memory:
    return trace(theta), jnp.zeros((), theta.dtype)


def _etd(theta: Array, memory: Memory, z: Transition, eta: Array, lam: Array) -> tuple:
    carried, follow_on = memory[0], memory[1] + 1
    emphasis = lam + (1 - lam) * follow_on
    trace, carried = eligibility(carried, z._replace(phi=emphasis * z.phi), lam)
    return eta * td_error(theta, z) * trace, (carried, z.discount * z.ratio * follow_on)


def implicit_td(
    stepsize: Any,
    average: str = "stepsize",
    radius: Any = None,
    *,
    lam: Any = 0,
    decay: float | None = None,
    t0: float | None = None,
    thin: int | None = None,
) -> Method:
    """Implicit TD(λ), for on-policy models: θ += η δ z / (1 + η ‖z‖²). The arguments are `td`'s.

    With a constant stepsize and λ = 0, it is measured from the root of its own mean update.
    Otherwise it is measured from TD(λ)'s θ*, which that root tends to as η falls.

    >>> implicit_td([1, 10])
    implicit_td(stepsize=[1, 10], average='stepsize', lam=0)
    """
    if is_transformation(stepsize):
        raise InputError(
            "stepsize: found an Optax optimiser, but an implicit step has no direction apart from "
            "its stepsize. Pass a number or a function of t."
        )
    numbers, decays = checked(lam=lam), callable(stepsize) or decay is not None
    return assembled(
        "implicit_td",
        Algorithm(Partial(_implicit), first_trace(numbers)),
        lambda facts, own: solutions.implicit(
            facts, own["lam"], None if decays else own["stepsize"]
        ),
        options(stepsize, average, radius, thin, None, decay, t0),
        numbers,
        needs_path=has_trace(numbers),
        citation="Tamar et al. 2014; Kim, Toulis and Laber 2025",
        evidence="secondary source",
    )


def _implicit(theta: Array, carried: Trace, z: Transition, eta: Array, lam: Array) -> tuple:
    trace, carried = eligibility(carried, z, lam)
    return eta * td_error(theta, z) / (1 + eta * dot(trace, trace)) * trace, carried


def average_reward_td(
    stepsize: Any,
    average: str = "stepsize",
    radius: Any = None,
    *,
    lam: Any = 0,
    kappa: Any = 1,
    decay: float | None = None,
    t0: float | None = None,
    thin: int | None = None,
    transform: Any = None,
) -> Method:
    """Average-reward TD(λ), for on-policy models. It ignores γ, and goes on across episodes.

    z = λz + φ; θ += η (r − g + (φ′ − φ)ᵀθ) z; g += κη (r − g). λ is below 1, `kappa` is κ, and the
    other arguments are `td`'s.

    >>> average_reward_td(0.1, kappa=0.5)
    average_reward_td(stepsize=0.1, average='stepsize', lam=0, kappa=0.5)
    """
    require_plain_stepsize(stepsize, "the estimate of the average reward")
    numbers = checked(lam=lam, kappa=kappa)
    if np.any(numbers["lam"] == 1):
        raise InputError("lam: found 1. Without a discount the trace never fades. Pass less.")
    return assembled(
        "average_reward_td",
        Algorithm(
            Partial(_average_reward), Partial(_first_gain, first_trace(numbers)), sparse=True
        ),
        lambda facts, own: solutions.average_reward(facts, own["lam"], own["kappa"]),
        options(stepsize, average, radius, thin, transform, decay, t0),
        numbers,
        needs_path=lambda facts: has_trace(numbers) or facts.mrp.episodic,
        citation="Tsitsiklis and Van Roy 1999",
        evidence="secondary source",
    )


def _first_gain(trace: Callable[[Array], Trace], theta: Array) -> Memory:
    return trace(theta), Sum.of(jnp.zeros((), theta.dtype))


def _average_reward(
    theta: Array, memory: Memory, z: Transition, eta: Array, lam: Array, kappa: Array
) -> tuple:
    carried, gain = memory
    z = z._replace(reward=z.reward - gain.value, discount=1.0)
    trace, carried = eligibility(carried, z, lam)
    return eta * td_error(theta, z) * trace, (carried, gain.plus(kappa * eta * z.reward))
