"""Implicit TD, whose step shortens as the stepsize or the features grow."""

from jax import Array
from jax.tree_util import Partial

from tdjax.methods.algorithm import Algorithm, Stepped, Transition, td_error
from tdjax.methods.family.assembly import assembled, is_transformation, options
from tdjax.methods.family.traces import Trace, eligibility, first_trace, has_trace
from tdjax.methods.inputs.arguments import Stepsize, Sweep, checked
from tdjax.methods.method import Method
from tdjax.methods.numerics.lazy import Weights, squared_norm
from tdjax.problem import solutions
from tdjax.problem.errors import InputError


def implicit_td(
    stepsize: Stepsize,
    average: str = "stepsize",
    radius: Sweep | None = None,
    *,
    lam: Sweep = 0,
    decay: float | None = None,
    t0: float | None = None,
    thin: int | None = None,
) -> Method:
    """Implicit TD(λ), for on-policy models.

        θ ← θ + η δ z / (1 + η ‖z‖²)

    With a constant stepsize and λ = 0, its errors are measured from the root of its own mean
    update. Otherwise they are measured from TD(λ)'s θ*, which that root tends to as η falls.

    Args:
        stepsize, average, radius, lam, decay, t0, thin: as for `td`, but with no Optax optimiser.

    >>> implicit_td([1, 10])
    implicit_td(stepsize=[1, 10], average='stepsize', lam=0)

    References: Tamar, Toulis, Mannor and Airoldi, Implicit temporal differences, 2014. Kim, Toulis
    and Laber, Stabilizing temporal difference learning via implicit stochastic recursion, 2025.
    """
    if is_transformation(stepsize):
        raise InputError(
            "stepsize: found an Optax optimiser, but an implicit step has no direction apart from "
            "its stepsize. Pass a number or a function of t."
        )
    numbers, decays = checked(lam=lam), callable(stepsize) or decay is not None
    return assembled(
        "implicit_td",
        Algorithm(Partial(_implicit), first_trace(numbers), sparse=not has_trace(numbers)),
        lambda facts, own: solutions.implicit(
            facts, own["lam"], None if decays else own["stepsize"]
        ),
        options(stepsize, average, radius, thin, None, decay, t0),
        numbers,
        needs_path=has_trace(numbers),
        citation="Tamar et al. 2014; Kim, Toulis and Laber 2025",
        evidence="secondary source",
    )


def _implicit(theta: Weights, carried: Trace, z: Transition, eta: Array, lam: Array) -> Stepped:
    trace, carried = eligibility(carried, z, lam)
    return eta * td_error(theta, z) / (1 + eta * squared_norm(trace)) * trace, carried
