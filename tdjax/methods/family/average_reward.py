"""TD for differential values, which learns the average reward beside them."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

from tdjax.methods.algorithm import Algorithm, Memory, Stepped, Transition, td_error
from tdjax.methods.family.assembly import assembled, options, require_plain_stepsize
from tdjax.methods.family.traces import Trace, eligibility, first_trace, has_trace
from tdjax.methods.inputs.arguments import Optimiser, Stepsize, Sweep, checked
from tdjax.methods.method import Method
from tdjax.methods.numerics.arithmetic import Sum
from tdjax.methods.numerics.lazy import Weights
from tdjax.problem import solutions
from tdjax.problem.errors import InputError


def average_reward_td(
    stepsize: Stepsize,
    average: str = "stepsize",
    radius: Sweep | None = None,
    *,
    lam: Sweep = 0,
    kappa: Sweep = 1,
    decay: float | None = None,
    t0: float | None = None,
    thin: int | None = None,
    transform: Optimiser | None = None,
) -> Method:
    """Average-reward TD(λ), for on-policy models. It ignores γ, and goes on across episodes.

        z ← λ z + φ        θ ← θ + η (r − g + φ′ᵀθ − φᵀθ) z        g ← g + κη (r − g)

    Args:
        stepsize, average, radius, decay, t0, thin, transform: as for `td`.
        lam: λ, from 0 to below 1; a list is a sweep.
        kappa: κ, which scales the stepsize of the average reward g; a list is a sweep.

    >>> average_reward_td(0.1, kappa=0.5)
    average_reward_td(stepsize=0.1, average='stepsize', lam=0, kappa=0.5)

    Reference: Tsitsiklis and Van Roy, Average cost temporal-difference learning, 1999.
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
        lambda facts, own: solutions.average_reward(facts, own["lam"]),
        options(stepsize, average, radius, thin, transform, decay, t0),
        numbers,
        needs_path=lambda facts: has_trace(numbers) or facts.mrp.episodic,
        citation="Tsitsiklis and Van Roy 1999",
        evidence="secondary source",
    )


def _first_gain(trace: Callable[[Weights], Trace], theta: Weights) -> Memory:
    return trace(theta), Sum.of(jnp.zeros((), theta.dtype))


def _average_reward(
    theta: Weights, memory: Memory, z: Transition, eta: Array, lam: Array, kappa: Array
) -> Stepped:
    carried, gain = memory
    z = z._replace(reward=z.reward - gain.value, discount=1.0)
    trace, carried = eligibility(carried, z, lam)
    return eta * td_error(theta, z) * trace, (carried, gain.plus(kappa * eta * z.reward))
