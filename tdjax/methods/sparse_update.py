"""The same update on sparse features, where a step costs by the non-zeros of two rows, not by d."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import sparse

from tdjax.methods.arithmetic import Sum, dot, when
from tdjax.methods.indexing import take
from tdjax.methods.rule import Gains, Rule
from tdjax.methods.update import Transition, projection

T = TypeVar("T")
GROWTH = 4  # A table holds rows up to this many times as long as its typical one.


class Table(NamedTuple):
    """Rows of like length. A short one is filled up with zeros in a spare, last coordinate."""

    columns: Any  # None if each state has the coordinate of its own number, and no other
    values: Any  # None if all are 1
    row: Any  # by state, −1 if it is in another table; None in the first, which has a row for each


def tables_of(phi: sparse.csr_array) -> list[Table]:
    """The usual rows, and then ever longer ones, so that a few full rows pad no others."""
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


class SparseRow(NamedTuple):
    """φ(state)."""

    tables: list[Table]
    state: Array

    def visit(self, change: Callable[[Array, Array, T], T], value: T) -> T:
        """`change(columns, values, value)`, for the row's non-zeros."""

        def of(table: Table, row: Array, value: T) -> T:
            columns = row[None] if table.columns is None else take(table.columns, row)
            values: Any = 1 if table.values is None else take(table.values, row)
            return change(columns, values, value)

        value = of(self.tables[0], self.state, value)
        for table in self.tables[1:]:
            value = when((row := table.row[self.state]) >= 0, partial(of, table, row), value)
        return value

    def __matmul__(self, theta: Array) -> Array:
        zero = -jnp.zeros((), theta.dtype)
        return self.visit(
            lambda columns, values, total: total + dot(values, take(theta, columns)), zero
        )


class SparseLearner(NamedTuple):
    """A coordinate joins the average only when it moves, with all the weight since it last did."""

    theta: Sum  # with the spare coordinate, as the next two have
    total: Sum  # Σ w_t θ_t, up to each coordinate's last move
    stamp: Sum  # Σ w_t at that move
    weight: Sum  # Σ w_t
    squared_norm: Sum  # Its error is relative to the peak, and so never shows in the peak.
    peak: Array

    @classmethod
    def of(cls, rule: Rule, theta: Array) -> Self:
        theta, norm = jnp.pad(theta, (0, 1)), dot(theta, theta)
        zeros, zero = Sum.of(jnp.zeros_like(theta)), Sum.of(jnp.zeros_like(norm))
        return cls(Sum.of(theta), zeros, zeros, zero, Sum.of(norm), norm)

    def step(self, rule: Rule, z: Transition, gains: Gains) -> "SparseLearner":
        learner, theta = self, self.theta.value
        if rule.average != "last":
            learner = self._replace(weight=self.weight.plus(gains.weight))
        eta = rule.scale * gains.stepsize
        error = z.reward + z.discount * (z.next_phi @ theta) - z.phi @ theta
        if rule.shrinkage is not None:
            learner = learner._rescaled(1 - eta * rule.shrinkage, eta * rule.shrinkage)
        learner = z.phi.visit(
            lambda at, phi, x: x._moved(at, jnp.broadcast_to(eta * error * phi, at.shape)), learner
        )

        squared_norm = learner.squared_norm.value
        if rule.radius is not None:
            factor, squared_norm = projection(rule, squared_norm, gains)
            learner = learner._rescaled(factor, 1 - factor)
        return learner._replace(peak=jnp.maximum(self.peak, squared_norm))

    def _moved(self, columns: Array, move: Array) -> "SparseLearner":
        theta, total, stamp = jax.tree.map(lambda x: take(x, columns), self[:3])
        part = self._replace(theta=theta, total=total, stamp=stamp)._settled()
        norm = self.squared_norm.plus(dot(move, 2 * part.theta.value + move))
        parts = part.theta.plus(move), part.total, part.stamp
        theta, total, stamp = jax.tree.map(
            lambda x, new: x.at[columns].set(new, mode="clip", wrap_negative_indices=False),
            self[:3],
            parts,
        )
        return SparseLearner(theta, total, stamp, self.weight, norm, self.peak)

    def _settled(self) -> "SparseLearner":
        """With every coordinate's total brought up to date."""
        total = self.total.plus(self.weight.since(self.stamp) * self.theta.value)
        stamp = jax.tree.map(lambda x: jnp.full_like(total.value, x), self.weight)
        return self._replace(total=total, stamp=stamp)

    def _rescaled(self, factor: Array, loss: Array) -> "SparseLearner":
        """θ ← factor · θ = θ − loss · θ, by whichever is accurate. It touches all of θ."""

        def rescale(learner: SparseLearner) -> SparseLearner:
            theta, slight = learner.theta, loss < 0.5
            move = jnp.where(slight, -loss, 0) * theta.value
            theta = theta.times(jnp.where(slight, 1, factor)).plus(move)
            norm = Sum.of(dot(theta.value, theta.value))
            return learner._settled()._replace(theta=theta, squared_norm=norm)

        return when(loss > 0, rescale, self)

    @property
    def last(self) -> Array:
        return self.theta.value[:-1]

    @property
    def iterate(self) -> Array:
        return self.last

    @property
    def sums(self) -> tuple[Array, Array]:
        return self._settled().total.value[:-1], self.weight.value

    def restarted(self) -> "SparseLearner":
        total, stamp, weight = jax.tree.map(jnp.zeros_like, (self.total, self.stamp, self.weight))
        return self._replace(total=total, stamp=stamp, weight=weight)
