"""Gradient TD. Second weights w estimate the TD error's projection, and correct θ's update."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.tree_util import Partial

from tdjax.methods.algorithm import Algorithm, Memory, Transition, td_error
from tdjax.methods.family.assembly import assembled, options, require_plain_stepsize
from tdjax.methods.family.td import Trace, eligibility, first_trace, has_trace
from tdjax.methods.inputs.arguments import checked
from tdjax.methods.method import Method, Solver
from tdjax.methods.numerics.arithmetic import dot
from tdjax.problem import solutions


def gtd2(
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
    """GTD2(λ): θ += η ((φᵀw) φ − γ (1 − λ) (zᵀw) φ′), and w += κη (δz − (φᵀw) φ).

    `kappa` is κ, and z and the other arguments are `td`'s. w starts at 0.

    >>> gtd2(0.01, kappa=[1, 4])
    gtd2(stepsize=0.01, average='stepsize', lam=0, kappa=[1, 4])
    """
    return _gradient_method(
        "gtd2",
        _gtd2,
        lambda facts, own: solutions.gtd2(facts, own["lam"], own["kappa"]),
        (stepsize, average, radius, thin, transform, decay, t0),
        checked(lam=lam, kappa=kappa),
        citation="Sutton et al. 2009; with traces, as in Ghiassian and Sutton 2021",
        evidence="secondary source",
    )


def tdc(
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
    """TD with gradient correction: θ += η (δz − γ (1 − λ) (zᵀw) φ′). All else is as in `gtd2`.

    >>> tdc(0.005, kappa=10)
    tdc(stepsize=0.005, average='stepsize', lam=0, kappa=10)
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
    stepsize: Any,
    average: str = "stepsize",
    radius: Any = None,
    *,
    lam: Any = 0,
    kappa: Any = 1,
    beta: Any = 1,
    decay: float | None = None,
    t0: float | None = None,
    thin: int | None = None,
    transform: Any = None,
) -> Method:
    """TD with regularised corrections: `tdc`, in which each step also takes κηβw from w.

    >>> tdrc(0.01)
    tdrc(stepsize=0.01, average='stepsize', lam=0, kappa=1, beta=1)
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


def _tdc(theta: Array, memory: Memory, z: Transition, eta: Array, lam: Array, kappa: Array) -> Any:
    carried, w = memory
    trace, carried = eligibility(carried, z, lam)
    delta, correction = td_error(theta, z), z.discount * (1 - lam) * dot(trace, w)
    w = w + kappa * eta * (delta * trace - dot(z.phi, w) * z.phi)
    return eta * (delta * trace - correction * z.next_phi), (carried, w)


def _gtd2(theta: Array, memory: Memory, z: Transition, eta: Array, lam: Array, kappa: Array) -> Any:
    carried, w = memory
    trace, carried = eligibility(carried, z, lam)
    estimate, correction = dot(z.phi, w), z.discount * (1 - lam) * dot(trace, w)
    w = w + kappa * eta * (td_error(theta, z) * trace - estimate * z.phi)
    return eta * (estimate * z.phi - correction * z.next_phi), (carried, w)


def _tdrc(
    theta: Array, memory: Memory, z: Transition, eta: Array, lam: Array, kappa: Array, beta: Array
) -> Any:
    move, (carried, w) = _tdc(theta, memory, z, eta, lam, kappa)
    return move, (carried, w - kappa * eta * beta * memory[1])


def _first_memory(trace: Callable[[Array], Trace], theta: Array) -> Memory:
    return trace(theta), jnp.zeros_like(theta)


def _gradient_method(
    name: str, step: Callable, solve: Solver, given: tuple, numbers: dict[str, Any], **about: Any
) -> Method:
    require_plain_stepsize(given[0], "the update of w")
    algorithm = Algorithm(Partial(step), Partial(_first_memory, first_trace(numbers)))
    about["needs_path"] = has_trace(numbers)
    return assembled(name, algorithm, solve, options(*given), numbers, **about)
