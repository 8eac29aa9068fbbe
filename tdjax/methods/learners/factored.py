"""θ, a trace and the average, held so that changing all their entries changes only a few numbers.

    θ = a v + b u                   Scaling θ changes a and b, and a move along the trace changes b.
    the trace = c u                 Its decay changes c.
    Σ w θ = offset + A v + B u      Each iterate adds to A = Σ w a and to B = Σ w b.

A change in an entry of u or v is made up for in the same entry of v or the offset. Those terms
cancel ever more as a or c shrinks, or where the change is far larger than θ. Then `_settled` first
folds the numbers into the vectors. What a method does not need is None: plain TD(0) has no a or u.
"""

from dataclasses import replace
from functools import reduce
from operator import or_
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tdjax.methods.numerics.arithmetic import Sum, dot, when
from tdjax.methods.numerics.indexing import entries, take, with_entries
from tdjax.methods.numerics.lazy import Combination, read
from tdjax.methods.numerics.sparse_rows import SparseRow

DIGITS_LOST = 1 / 4  # the share of a move's digits that may cancel
MOST_GROWTH = 16  # of a or c
FLOAT32_AGE = 1024  # steps, or d if that is more. Later, A v would round away a share of each move.


class Trace(NamedTuple):
    u: Sum
    b: Sum
    c: Array
    theta_u: Array  # θᵀu and uᵀu, with which ‖θ‖² follows a move along u
    u_u: Array


class Average(NamedTuple):
    offset: Sum
    masses: list[Sum]  # A, and with a trace B


class Factored(NamedTuple):
    """The vectors and numbers above, for one run."""

    v: Sum  # It has a spare last entry, for the padding of short rows, as u and the offset do.
    a: Sum | None
    trace: Trace | None
    average: Average | None
    squared_norm: Sum  # ‖θ‖²
    age: Array | None  # the steps since it last settled, in float32

    @classmethod
    def of(cls, theta: Array, scales: bool, has_trace: bool, averages: bool) -> Self:
        v, zero = jnp.pad(theta, (0, 1)), jnp.zeros((), theta.dtype)
        zeros = Sum.of(jnp.zeros_like(v))
        return cls(
            v=Sum.of(v),
            a=Sum.of(zero + 1) if scales else None,
            trace=Trace(zeros, Sum.of(zero), zero + 1, zero, zero) if has_trace else None,
            average=Average(zeros, [Sum.of(zero)] * (1 + has_trace)) if averages else None,
            squared_norm=Sum.of(dot(theta, theta)),
            age=jnp.uint32(0) if theta.dtype == np.float32 else None,
        )

    @property
    def theta(self) -> Combination:
        a, trace = self.a and self.a.value, self.trace
        if trace is None:
            return Combination([a], [self.v.value])
        return Combination([a, trace.b.value], [self.v.value, trace.u.value])

    @property
    def total(self) -> Sum:
        """Σ w θ."""
        assert self.average
        owed = Combination([mass.value for mass in self.average.masses], self.theta.vectors)
        return self.average.offset.plus(read(owed, lambda whole: whole))

    def averaged(self, weight: Array) -> Self:
        """With weight · θ added to the total."""
        assert self.average
        pairs = zip(self.average.masses, self.theta.scales, strict=True)
        masses = [mass.plus(weight if scale is None else weight * scale) for mass, scale in pairs]
        return self._replace(average=self.average._replace(masses=masses))

    def restarted(self) -> Self:
        """With a total of zero."""
        return self._replace(average=jax.tree.map(jnp.zeros_like, self.average))

    def scaled(self, factor: Array, loss: Array) -> Self:
        """θ ← factor · θ. `loss` is 1 − factor, to its own precision."""
        assert self.a
        if trace := self.trace:
            trace = trace._replace(b=trace.b.shrunk(factor, loss), theta_u=factor * trace.theta_u)
        squared_norm = self.squared_norm.shrunk(factor**2, loss * (1 + factor))
        return self._replace(a=self.a.shrunk(factor, loss), trace=trace, squared_norm=squared_norm)

    def followed(self, length: Array, decay: Array) -> Self:
        """θ ← θ + length · the trace, and then the trace ← decay · the trace."""
        assert self.trace
        u, b, c, theta_u, u_u = self.trace
        along = length * c
        trace = Trace(u, b.plus(along), decay * c, theta_u + along * u_u, u_u)
        squared_norm = self.squared_norm.plus(along * (theta_u + trace.theta_u))
        return self._replace(trace=trace, squared_norm=squared_norm)

    def moved(self, row: SparseRow, to_trace: Array | None = None) -> "Factored":
        """θ ← θ + row, and the trace gains `to_trace` times the row's φ."""
        phi, to_theta = replace(row, factor=1), row.factor

        def change(columns: Array, values: Array, state: Factored) -> Factored:
            move, trace = to_theta * values, state.trace
            theta = read(state.theta, lambda vector: take(vector, columns))
            squared_norm = state.squared_norm.plus(dot(move, 2 * theta + move))
            to_v, changes = to_theta, []
            if trace and to_trace is not None:
                to_u = to_trace / trace.c
                u, change = _added(trace.u, columns, to_u * values)
                after = take(u.value, columns)
                theta_u = trace.theta_u + dot(move, after) + dot(theta, change)
                u_u = trace.u_u + dot(change, 2 * after - change)
                to_v, changes = to_theta - trace.b.value * to_u, [change]
                trace = trace._replace(u=u, theta_u=theta_u, u_u=u_u)
            to_v = to_v / state.a.value if state.a else to_v
            v, change = _added(state.v, columns, to_v * values)
            if average := state.average:
                pairs = zip(average.masses, [change, *changes], strict=True)
                gained = reduce(jnp.add, (mass.value * change for mass, change in pairs))
                average = Average(_added(average.offset, columns, -gained)[0], average.masses)
            return Factored(v, state.a, trace, average, squared_norm, state.age)

        return phi.visit(change, self._settled_if_due(row, to_trace))

    def _settled_if_due(self, row: SparseRow, to_trace: Array | None) -> "Factored":
        """Ready for that move. A diverged run has NaN for its numbers, and is never due."""
        least, state, due = np.finfo(self.v.value.dtype).eps ** DIGITS_LOST, self, []
        for number in jax.tree.leaves([self.a and self.a.value, self.trace and self.trace.c]):
            due += [number < least, number > MOST_GROWTH]
        size = self.squared_norm.value
        if self.trace and to_trace is not None:
            # The margin keeps ordinary runs settling at the same steps, which the kernel shares.
            made_up = replace(row, factor=self.trace.b.value * to_trace / self.trace.c)
            due.append((least / 4) ** 2 * made_up.squared_norm() > size + row.squared_norm())
        elif self.a:  # A projection may undo a huge move, but not its rounding in the average.
            due.append(least**2 * row.squared_norm() > size)
        if self.age is not None:
            state = self._replace(age=self.age + 1)
            due.append(self.age >= max(FLOAT32_AGE, len(self.v.value)))
        return when(reduce(or_, due), Factored._settled, state) if due else self

    def _settled(self) -> "Factored":
        """The same θ, trace and total, with a = c = 1 and b = A = B = 0."""
        v, a, trace, average, _, age = self
        zero = jnp.zeros((), v.value.dtype)
        if a:
            v, a = v.shrunk(a.value, Sum.of(zero + 1).since(a)), Sum.of(zero + 1)
        if trace:
            u, b, c, theta_u, u_u = trace
            v = v.plus(b.value * u.value)
            trace = Trace(u.times(c), Sum.of(zero), zero + 1, c * theta_u, c**2 * u_u)
        if average:
            average = Average(self.total, jax.tree.map(jnp.zeros_like, average.masses))
        squared_norm = Sum.of(dot(v.value, v.value))
        return Factored(v, a, trace, average, squared_norm, jax.tree.map(jnp.zeros_like, age))


def _added(vector: Sum, columns: Array, terms: Array) -> tuple[Sum, Array]:
    """The vector with `terms` added at `columns`, and those entries' changes, as rounded."""
    before = entries(vector, columns)
    after = before.plus(terms)
    return with_entries(vector, columns, after), after.value - before.value
