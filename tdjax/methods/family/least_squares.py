"""LSTD(λ), which solves the sampled equations at each checkpoint and takes no steps."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import Partial

from tdjax.methods.algorithm import Algorithm, Memory, Stepped, Transition
from tdjax.methods.family.assembly import assembled
from tdjax.methods.family.least_norm import least_norm
from tdjax.methods.family.traces import Trace, eligibility, first_trace, has_trace
from tdjax.methods.inputs.arguments import Sweep, checked
from tdjax.methods.method import Method
from tdjax.methods.numerics.arithmetic import Sum
from tdjax.problem import solutions
from tdjax.problem.algebra import linear
from tdjax.problem.analysis import Facts
from tdjax.problem.errors import InputError

MAX_FEATURES = 1000
ALIKE = 16  # Beside a feature over this many times as large, a small one could pass for rounding.


def lstd(*, lam: Sweep = 0, ridge: Sweep = 0, thin: int | None = None) -> Method:
    """Least-squares TD(λ), which solves the sampled equations at each checkpoint.

        θ = (ridge · I + Σ z (φ − γφ′)ᵀ)⁺ Σ r z

    z is `td`'s trace. There are no iterates between checkpoints, and so no `sup_norm`. Features
    that differ over 16-fold in size are first brought to one size, which changes θ only while the
    matrix is singular.

    Args:
        lam, thin: as for `td`.
        ridge: at least 0; a list is a sweep.

    >>> lstd(ridge=[0, 1e-3])
    lstd(lam=0, ridge=[0, 0.001])

    References: Bradtke and Barto, Linear least-squares algorithms for temporal difference learning,
    1996. With traces: Boyan, Technical update: least-squares temporal difference learning, 2002.
    """
    numbers = checked(lam=lam, ridge=ridge)
    plain, compensated = (
        Algorithm(Partial(_add), Partial(sums, first_trace(numbers)), Partial(_solved, None))
        for sums in (_first_sums, _first_compensated_sums)
    )

    def algorithm(facts: Facts) -> Algorithm:
        if facts.dim > MAX_FEATURES:
            raise InputError(
                f"phi: LSTD keeps a d × d matrix for each run, up to d = {MAX_FEATURES:,}; found "
                f"{facts.dim:,} features. Use fewer, or methods.td."
            )
        chosen = compensated if solutions.td(facts).singular else plain
        weight = size_weights(linear.column_sizes(facts.phi))
        return chosen if (weight == 1).all() else replace(chosen, output=Partial(_solved, weight))

    return assembled(
        "lstd",
        algorithm,
        lambda facts, own: solutions.always_stable(facts, own["lam"]),
        checked(thin=thin),
        numbers,
        needs_path=has_trace(numbers),
        citation="Bradtke and Barto 1996; with traces, Boyan 2002",
        evidence="secondary source",
        iterates=False,
    )


def size_weights(units: Any) -> Any:
    """Factors that bring features to one size. `units` are their sizes, and may be traced."""
    where = jnp.where if isinstance(units, Array) else np.where
    units = where(units == 0, units.max(), units)
    return where(units.max() <= ALIKE * units.min(), 1, 1 / units)


def _first_sums(trace: Callable[[Array], Trace], theta: Array) -> Memory:
    b = jnp.zeros_like(theta)
    return trace(theta), Sum.of(jnp.outer(b, b)), Sum.of(b)


def _first_compensated_sums(trace: Callable[[Array], Trace], theta: Array) -> Memory:
    """Where A is singular, the rounding of a long sum would pass for one more direction."""
    carried, A, b = _first_sums(trace, theta)
    return carried, Sum(A.value, A.value), b


def _add(theta: Array, memory: Memory, z: Transition, eta: Array, lam: Array) -> Stepped:
    carried, A, b = memory
    trace, carried = eligibility(carried, z, lam)
    A = A.plus(jnp.outer(trace, z.phi - z.discount * z.next_phi))
    return jnp.zeros_like(theta), (carried, A, b.plus(z.reward * trace))


def _solved(weight: Array | None, theta: Array, memory: Memory, ridge: Array) -> Array:
    """`weight` brings the features to one size."""
    _, A, b = memory
    matrix = A.value + ridge * jnp.eye(len(theta), dtype=theta.dtype)
    if weight is None:
        return least_norm(matrix, b.value)
    return weight * least_norm(matrix * jnp.outer(weight, weight), weight * b.value)


# For traced features, whose weights arrive among the numbers.
SOLVED_WITH_WEIGHT = Partial(lambda theta, sums, ridge, weight: _solved(weight, theta, sums, ridge))
