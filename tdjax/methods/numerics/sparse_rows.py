"""Sparse features as tables, and one state's row of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self, TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import sparse

from tdjax.methods.numerics.arithmetic import dot, when
from tdjax.methods.numerics.indexing import take

T = TypeVar("T")
GROWTH = 4  # A table holds rows up to this many times as long as its typical one.


class Table(NamedTuple):
    """Rows of like length. A short one is filled up with zeros in a spare, last coordinate."""

    columns: np.ndarray | None  # None if state s has coordinate s and no other
    values: np.ndarray | None  # None if all are 1
    row: np.ndarray | None  # each state's row, or −1; None in the first table, where it is row s


def tables_of(phi: sparse.csr_array) -> list[Table]:
    """A table of the usual rows, then tables of ever longer ones, so a full row pads no other."""
    counts, tables, done = np.diff(phi.indptr), list[Table](), 0
    while done < counts.max():
        longer = counts > done
        done = counts[counts <= GROWTH * np.median(counts[longer])].max()
        own = longer & (counts <= done)
        filled = np.arange(done) < (counts[own] if tables else counts * own)[:, None]
        columns, values = np.full(filled.shape, phi.shape[1], np.uint32), np.zeros(filled.shape)
        entries = np.repeat(own, counts)
        columns[filled], values[filled] = phi.indices[entries], phi.data[entries]
        row = np.where(own, own.cumsum() - 1, -1).astype(np.int32) if tables else None
        is_diagonal = (
            not tables and done == 1 and np.array_equal(phi.indices, np.arange(len(counts)))
        )
        tables.append(
            Table(None if is_diagonal else columns, None if (values == 1).all() else values, row)
        )
    return tables


@dataclass(frozen=True)
class SparseRow:
    """factor · φ(state). A step can write `number * row`, `row - row` and `array + row`."""

    tables: list[Table]
    state: Array
    factor: Any = 1  # a traced number
    __array_ufunc__ = None  # so that a NumPy number leaves a product to __rmul__

    @classmethod
    def unit(cls, index: Array) -> Self:
        """The vector with a 1 at `index`."""
        return cls([Table(None, None, None)], index)

    def visit(self, change: Callable[[Array, Array, T], T], value: T) -> T:
        """`change(columns, values, value)`, for the row's non-zeros."""

        def of(table: Table, row: Array, value: T) -> T:
            columns = row[None] if table.columns is None else take(table.columns, row)
            values = 1 if table.values is None else take(table.values, row)
            return change(columns, jnp.broadcast_to(self.factor * values, columns.shape), value)

        value = of(self.tables[0], self.state, value)
        for table in self.tables[1:]:
            value = when((row := take(table.row, self.state)) >= 0, partial(of, table, row), value)
        return value

    def dot(self, vector: Array) -> Array:
        def add(columns: Array, values: Array, total: Array) -> Array:
            found = vector.at[columns].get(mode="clip", wrap_negative_indices=False)
            return total + dot(values, found)

        return self.visit(add, -jnp.zeros((), vector.dtype))

    def squared_norm(self) -> Array:
        zero = -jnp.zeros_like(self.factor)
        return self.visit(lambda _, values, total: total + dot(values, values), zero)

    def dense_like(self, theta: Array) -> Array:
        return jnp.zeros_like(theta) + self

    def __radd__(self, vector: Array) -> Array:
        def add(columns: Array, values: Array, vector: Array) -> Array:
            return vector.at[columns].add(values, mode="clip", wrap_negative_indices=False)

        return self.visit(add, vector)

    def __rmul__(self, number: Array | int) -> Self:
        return replace(self, factor=number * self.factor)

    def __sub__(self, other: "SparseRow") -> "SparseRow | RowPair":
        if other.state is self.state:
            return replace(self, factor=self.factor - other.factor)
        return RowPair(self, -1 * other)


@dataclass(frozen=True)
class RowPair:
    """The sum of two states' rows."""

    first: SparseRow
    second: SparseRow

    def dot(self, vector: Array) -> Array:
        return self.first.dot(vector) + self.second.dot(vector)

    def __rmul__(self, number: Array) -> "RowPair":
        return RowPair(number * self.first, number * self.second)
