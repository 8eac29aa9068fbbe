"""The stationary chain as the updates see it: sums over its outcomes, and its linear equations."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from scipy import sparse

from tdjax.limits.transitions import Transitions
from tdjax.limits.update import Update
from tdjax.methods.numerics.indexing import row
from tdjax.methods.numerics.precision import default_promotion, float64_device
from tdjax.problem.algebra import linear

# One of the readings in `update.py`, and the array or the tuple of arrays that it returns.
Reading = Callable[..., Any]
Read = Any

BATCH_ENTRIES = 2**20  # numbers in one device call
LEAST_WIDE_BATCH = 8  # outcomes in one call, however many numbers each has
LEAST_BATCH = 256  # Small models share this size, and so their compiled code.


class Walk:
    """The outcomes of the states that the chain keeps visiting, which are numbered anew.

    A fresh draw of the state passes through one more node, the hub, which keeps matrices sparse.
    """

    def __init__(self, transitions: Transitions, thin: int):
        self.transitions, self.mrp, self.iid = transitions, transitions.facts.mrp, transitions.iid
        self.thin, visited = 1 if self.iid else thin, self.mrp.stationary > 0
        (source, target, probability, *_), goes_on = transitions.outcomes, transitions.goes_on
        self.kept = np.flatnonzero(visited[source] & (visited[target] | ~goes_on))
        self.pi, self.fresh = self.mrp.stationary[visited], transitions.fresh[visited]
        self.hub, number = len(self.pi), visited.cumsum() - 1
        # By kept outcome: its two nodes, its probability given the first, and its stationary one.
        self.source, self.p = number[source[self.kept]], probability[self.kept]
        self.target = np.where(goes_on, number[target], self.hub)[self.kept]
        self.weight = self.pi[self.source] * self.p

    def each(self, reading: Reading, update: Update, x: np.ndarray, *by_state: np.ndarray) -> Read:
        """`reading` at every outcome. It also receives the source's row of each of `by_state`."""
        with float64_device(), default_promotion():
            batches = self._batches(max(update.size, update.width) ** 2, by_state)
            parts = [jax.device_get(_each(reading, update, x, *rows)) for *_, rows in batches]
        return jax.tree.map(lambda *rows: np.concatenate(rows)[: len(self.p)], *parts)

    def total(
        self,
        weight: np.ndarray,
        reading: Reading,
        update: Update,
        x: np.ndarray,
        *by_state: np.ndarray,
    ) -> Read:
        """The weighted sum of what `each` gives."""
        batches = self._batches(max(update.size, update.width) * update.width, by_state)
        with float64_device(), default_promotion():
            parts = (
                jax.device_get(_total(reading, update, x, count, weight[index], rows))
                for index, count, rows in batches
            )
            return reduce(partial(jax.tree.map, np.add), parts)

    def _batches(
        self, entries: int, by_state: tuple[np.ndarray, ...]
    ) -> Iterator[tuple[np.ndarray, int, list]]:
        """For each batch: its outcomes, how many of them count, and a reading's arguments.

        An outcome has `entries` numbers. The last batch is filled up with the first outcomes.
        """
        count, most = len(self.p), max(LEAST_WIDE_BATCH, BATCH_ENTRIES // entries)
        size = min(most, max(LEAST_BATCH, 1 << (count - 1).bit_length()))
        for first in range(0, count, size):
            index = np.arange(first, first + size) % count
            z, sources = self.transitions.at(self.kept[index]), self.source[index]
            yield index, min(size, count - first), [z, *(table[sources] for table in by_state)]

    @cached_property
    def into(self) -> sparse.csr_array:
        """(nodes, outcomes): each outcome's probability, at the node that it leads to."""
        entries = self.p, (self.target, np.arange(len(self.p)))
        return sparse.csr_array(entries, (self.hub + 1, len(self.p)))

    @cached_property
    def moves(self) -> sparse.csr_array:
        """(nodes, states): the probability of reaching the node from the state."""
        return self.into @ sparse.eye_array(self.hub, format="csr")[self.source]

    @cached_property
    def onward(self) -> np.ndarray | sparse.csr_array:
        """(states, nodes): the law of the state that the next update is made in."""
        onward = sparse.hstack([sparse.eye_array(self.hub), self.fresh[:, None]], format="csr")
        if self.thin == 1:
            return onward
        return np.linalg.matrix_power((onward @ self.moves).toarray(), self.thin - 1) @ onward

    def arrived(self, carried: np.ndarray) -> np.ndarray:
        """Σ p × `carried` over the outcomes, by the state that the next update is made in."""
        at = self.onward @ (self.into @ carried.reshape(len(carried), -1))
        return at.reshape(self.hub, *carried.shape[1:])

    def faded(self, decay: np.ndarray, inflow: np.ndarray) -> np.ndarray:
        """The y with y = arrived(decay × y) + inflow, for a decay under which y is finite."""
        everywhere = np.ones(self.hub + 1, bool)
        return self._solved(decay, inflow, everywhere) if decay.any() else inflow

    def poisson(self, inflow: np.ndarray) -> np.ndarray:
        """The y that sums to 0, with y = arrived(y) + inflow, for an inflow that sums to 0."""
        if self.iid:
            return np.zeros_like(inflow)
        if self.thin > 1:
            fundamental = np.eye(self.hub) - self.onward @ self.moves + self.pi[:, None]
            return np.linalg.solve(fundamental, self._centred(inflow))
        # One node is held at 0. The walk returns soonest to the one that it visits most.
        free = np.arange(self.hub + 1) != self._visits.argmax()
        return self._centred(self._solved(np.ones_like(self.p), self._centred(inflow), free))

    @cached_property
    def _visits(self) -> np.ndarray:
        """The stationary visits to each node, per step."""
        return np.append(self.pi, self.weight[self.target == self.hub].sum() or self.pi.min())

    def _centred(self, y: np.ndarray) -> np.ndarray:
        return y - np.multiply.outer(self.pi, y.sum(0))

    def _solved(self, decay: np.ndarray, inflow: np.ndarray, free: np.ndarray) -> np.ndarray:
        """The y of `faded`, held at 0 on the nodes that are not `free`."""
        n, stays, visits = self.hub, self.source == self.target, self._visits
        # 1 − P(s, s) is written as a sum, so that a sticky state's small leak survives.
        leak = np.bincount(self.source, self.p * (1 - decay * stays))
        entries = self.p * decay * ~stays, (self.target, self.source)
        from_hub = np.append(self.fresh, 0) * decay[self.target == n].any()
        moves = sparse.hstack([sparse.csr_array(entries, (n + 1, n)), from_hub[:, None]])
        # Solving for y per visit keeps the digits of a rare state.
        matrix = (sparse.diags_array(np.append(leak, 1)) - moves) * visits / visits[:, None]
        columns = np.pad(inflow.reshape(n, -1), ((0, 1), (0, 0))) / visits[:, None]
        y = np.zeros_like(columns)
        y[free] = linear.solve(linear.block(matrix.tocsr(), free), columns[free], "mrp")
        return (visits[:, None] * y)[:n].reshape(inflow.shape)


@partial(jax.jit, static_argnums=0)
def _each(reading: Reading, update: Update, x: jax.Array, *rows: object) -> Read:
    return jax.vmap(partial(reading, update, x))(*rows)


@partial(jax.jit, static_argnums=0)
def _total(
    reading: Reading, update: Update, x: jax.Array, count: int, weight: jax.Array, rows: list
) -> Read:
    """One outcome at a time: a batch of d × d matrices would leave the cache."""
    term = jax.jit(lambda index: reading(update, x, *row(rows, index)))  # so it is traced once

    def added(index: jax.Array, total: Read) -> Read:
        return jax.tree.map(lambda old, new: old + weight[index] * new, total, term(index))

    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(term, 0))
    return lax.fori_loop(0, count, added, zeros)
