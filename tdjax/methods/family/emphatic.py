"""Emphatic TD, which reweights the states so that off-policy learning is stable."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array
from jax.tree_util import Partial

from tdjax.methods.algorithm import Algorithm, Memory, Stepped, Transition, td_error
from tdjax.methods.family.assembly import assembled, options
from tdjax.methods.family.traces import Trace, eligibility, first_trace
from tdjax.methods.inputs.arguments import Optimiser, Stepsize, Sweep, checked
from tdjax.methods.method import Method
from tdjax.methods.numerics.lazy import Weights
from tdjax.problem import solutions


def etd(
    stepsize: Stepsize,
    average: str = "stepsize",
    radius: Sweep | None = None,
    *,
    lam: Sweep = 0,
    decay: float | None = None,
    t0: float | None = None,
    thin: int | None = None,
    transform: Optimiser | None = None,
) -> Method:
    """Emphatic TD(λ), with an interest of 1 in every state.

        F ← γρ F + 1        z ← ρ (γλ z + (λ + (1 − λ) F) φ)        θ ← θ + η δ z

    The γ and ρ in the follow-on trace F are the last step's.

    Args:
        stepsize, average, radius, lam, decay, t0, thin, transform: as for `td`.

    >>> etd(0.01, lam=0.5)
    etd(stepsize=0.01, average='stepsize', lam=0.5)

    Reference: Sutton, Mahmood and White, An emphatic approach to the problem of off-policy
    temporal-difference learning, 2016.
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


def _first_emphasis(trace: Callable[[Weights], Trace], theta: Weights) -> Memory:
    return trace(theta), jnp.zeros((), theta.dtype)


def _etd(theta: Weights, memory: Memory, z: Transition, eta: Array, lam: Array) -> Stepped:
    carried, follow_on = memory[0], memory[1] + 1
    emphasis = lam + (1 - lam) * follow_on
    trace, carried = eligibility(carried, z._replace(phi=emphasis * z.phi), lam)
    return eta * td_error(theta, z) * trace, (carried, z.discount * z.ratio * follow_on)
