"""Vectors that are never written out in full, so that a step on sparse features stays sparse.

A step uses them as it would use arrays, and so one step serves dense and sparse features.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from tdjax.methods.numerics.arithmetic import dot
from tdjax.methods.numerics.sparse_rows import RowPair, SparseRow


@dataclass(frozen=True)
class Combination:
    """Σ scale · vector, which is worked out only at the entries that are read."""

    scales: Sequence[Array | None]  # None is 1.
    vectors: Sequence[Array]

    @property
    def dtype(self) -> jnp.dtype:
        return self.vectors[0].dtype


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class LazyTrace:
    """factor · the last step's trace + row. The sparse learner holds that trace.

    It is an eligibility trace or a momentum: a step may scale it, and add one SparseRow to it.
    """

    factor: Array
    row: SparseRow | None = None
    __array_ufunc__ = None  # so that a NumPy number leaves a product to __rmul__

    def __add__(self, row: SparseRow) -> Self:
        assert self.row is None
        return replace(self, row=row)

    def __rmul__(self, number: Array) -> "LazyTrace":
        return LazyTrace(number * self.factor, self.row and number * self.row)


Weights = Array | Combination  # θ, as a step receives it
# Of θ's shape: an array, a SparseRow, a RowPair or a LazyTrace. A step does not know which.
Vector = Any


def read(theta: Weights, linear: Callable[[Array], Array]) -> Array:
    """`linear(θ)`, for a linear function such as a lookup."""
    if not isinstance(theta, Combination):
        return linear(theta)
    terms = zip(theta.scales, map(linear, theta.vectors), strict=True)
    return reduce(add, (term if scale is None else scale * term for scale, term in terms))


def zero_trace(theta: Weights) -> Vector:
    """The trace with which a run begins."""
    if isinstance(theta, Combination):
        return LazyTrace(jnp.ones((), theta.dtype))
    return jnp.zeros_like(theta)


def zeros_like(theta: Weights) -> Array:
    return jnp.zeros_like(theta.vectors[0] if isinstance(theta, Combination) else theta)


def inner(vector: Vector, theta: Weights) -> Array:
    """⟨vector, θ⟩, for an array or sparse rows."""
    return read(
        theta, vector.dot if isinstance(vector, SparseRow | RowPair) else partial(dot, vector)
    )


def squared_norm(vector: Vector) -> Array:
    return vector.squared_norm() if isinstance(vector, SparseRow) else dot(vector, vector)
