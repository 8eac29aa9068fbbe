"""Gradient TD. Second weights w estimate the TD error's projection, and correct θ's update."""

from collections.abc import Callable
from typing import Any, NamedTuple

from jax import Array
from jax.tree_util import Partial

from tdjax.methods.algorithm import Algorithm, Memory, Stepped, Transition, td_error
from tdjax.methods.family.assembly import assembled, options, require_plain_stepsize
from tdjax.methods.family.traces import Trace, eligibility, first_trace, has_trace
from tdjax.methods.inputs.arguments import Arguments, Optimiser, Stepsize, Sweep, checked
from tdjax.methods.method import Method, Solver
from tdjax.methods.numerics.lazy import Vector, Weights, inner, zeros_like
from tdjax.problem import solutions


def gtd2(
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
    """GTD2(λ), which descends the projected Bellman error, on or off policy.

        θ ← θ + η ((φᵀw) φ − γ (1 − λ) (zᵀw) φ′)        w ← w + κη (δ z − (φᵀw) φ)

    δ and z are `td`'s, and w starts at 0.

    Args:
        stepsize, average, radius, lam, decay, t0, thin, transform: as for `td`.
        kappa: κ, which scales the stepsize of w; a list is a sweep.

    >>> gtd2(0.01, kappa=[1, 4])
    gtd2(stepsize=0.01, average='stepsize', lam=0, kappa=[1, 4])

    References: Sutton et al., Fast gradient-descent methods for temporal-difference learning with
    linear function approximation, 2009. With traces: Ghiassian and Sutton, An empirical comparison
    of off-policy prediction learning algorithms on the Collision task, 2021.
    """
    return _gradient_method(
        "gtd2",
        _gtd2,
        lambda facts, own: solutions.always_stable(facts, own["lam"]),
        (stepsize, average, radius, thin, transform, decay, t0),
        checked(lam=lam, kappa=kappa),
        citation="Sutton et al. 2009; with traces, as in Ghiassian and Sutton 2021",
        evidence="secondary source",
    )


def tdc(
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
    """TD(λ) with gradient correction.

        θ ← θ + η (δ z − γ (1 − λ) (zᵀw) φ′)        w ← w + κη (δ z − (φᵀw) φ)

    δ and z are `td`'s, and w starts at 0.

    Args:
        stepsize, average, radius, lam, decay, t0, thin, transform: as for `td`.
        kappa: κ, which scales the stepsize of w; a list is a sweep.

    >>> tdc(0.005, kappa=10)
    tdc(stepsize=0.005, average='stepsize', lam=0, kappa=10)

    References: Sutton et al., Fast gradient-descent methods for temporal-difference learning with
    linear function approximation, 2009. With traces: Maei, Gradient temporal-difference learning
    algorithms, 2011.
    """
    return _gradient_method(
        "tdc",
        _tdc,
        lambda facts, own: solutions.tdrc(facts, own["lam"], own["kappa"], 0),
        (stepsize, average, radius, thin, transform, decay, t0),
        checked(lam=lam, kappa=kappa),
        citation="Sutton et al. 2009; with traces, Maei 2011",
        evidence="secondary source",
    )


def tdrc(
    stepsize: Stepsize,
    average: str = "stepsize",
    radius: Sweep | None = None,
    *,
    lam: Sweep = 0,
    kappa: Sweep = 1,
    beta: Sweep = 1,
    decay: float | None = None,
    t0: float | None = None,
    thin: int | None = None,
    transform: Optimiser | None = None,
) -> Method:
    """TD(λ) with regularised corrections: `tdc`, with a w that also shrinks.

        w ← w + κη (δ z − (φᵀw) φ − β w)

    Args:
        stepsize, average, radius, lam, decay, t0, thin, transform: as for `td`.
        kappa: κ, which scales the stepsize of w; a list is a sweep.
        beta: β, at least 0; a list is a sweep.

    >>> tdrc(0.01)
    tdrc(stepsize=0.01, average='stepsize', lam=0, kappa=1, beta=1)

    Reference: Ghiassian et al., Gradient temporal-difference learning with regularized corrections,
    2020.
    """
    return _gradient_method(
        "tdrc",
        _tdrc,
        lambda facts, own: solutions.tdrc(facts, own["lam"], own["kappa"], own["beta"]),
        (stepsize, average, radius, thin, transform, decay, t0),
        checked(lam=lam, kappa=kappa, beta=beta),
        citation="Ghiassian et al. 2020",
        evidence="authors' code",
    )


class _Terms(NamedTuple):
    sampled: Vector  # δ z
    estimated: Vector  # (φᵀw) φ, which has the same mean once w has settled
    correction: Vector  # γ (1 − λ) (zᵀw) φ′


def _terms(
    theta: Weights, memory: Memory, z: Transition, rate: Array, lam: Array
) -> tuple[_Terms, Memory]:
    """What θ's increment is made of, and the memory after w's step of size `rate`."""
    carried, w = memory
    trace, carried = eligibility(carried, z, lam)
    sampled, estimated = td_error(theta, z) * trace, inner(z.phi, w) * z.phi
    correction = z.discount * (1 - lam) * inner(trace, w) * z.next_phi
    return _Terms(sampled, estimated, correction), (carried, w + rate * (sampled - estimated))


def _gtd2(
    theta: Weights, memory: Memory, z: Transition, eta: Array, lam: Array, kappa: Array
) -> Stepped:
    terms, memory = _terms(theta, memory, z, kappa * eta, lam)
    return eta * (terms.estimated - terms.correction), memory


def _tdc(
    theta: Weights, memory: Memory, z: Transition, eta: Array, lam: Array, kappa: Array
) -> Stepped:
    terms, memory = _terms(theta, memory, z, kappa * eta, lam)
    return eta * (terms.sampled - terms.correction), memory


def _tdrc(
    theta: Weights, memory: Memory, z: Transition, eta: Array, lam: Array, kappa: Array, beta: Array
) -> Stepped:
    move, (carried, w) = _tdc(theta, memory, z, eta, lam, kappa)
    return move, (carried, w - kappa * eta * beta * memory[1])


def _first_memory(trace: Callable[[Weights], Trace], theta: Weights) -> Memory:
    return trace(theta), zeros_like(theta)


def _gradient_method(
    name: str,
    step: Callable[..., Stepped],
    solve: Solver,
    given: tuple,
    numbers: Arguments,
    **about: Any,
) -> Method:
    """`given` has the arguments of `options`."""
    require_plain_stepsize(given[0], "the update of w")
    sparse = not has_trace(numbers) and "beta" not in numbers  # Either changes all of w.
    algorithm = Algorithm(
        Partial(step), Partial(_first_memory, first_trace(numbers)), sparse=sparse
    )
    about["needs_path"] = has_trace(numbers)
    return assembled(name, algorithm, solve, options(*given), numbers, **about)
