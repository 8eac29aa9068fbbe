"""The stationary walk as the updates see it, and the linear equations that it sets by state."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial, reduce
from typing import Any

import jax
import numpy as np
from scipy import sparse

from tdjax.limits.update import Update
from tdjax.methods.algorithm import Transition
from tdjax.methods.numerics.precision import default_promotion, float64_device
from tdjax.problem.algebra import linear
from tdjax.problem.model.validation import select
from tdjax.problem.mrp import MRP

BATCH_ENTRIES = 2**20
LEAST_WIDE_BATCH = 8
LEAST_BATCH = 256  # Small models share this size, and so their compiled code.


class Walk:
    """The outcomes of the states that the chain keeps visiting, which are numbered anew.

    A fresh draw of the state passes through one more node, the hub, which keeps matrices sparse.
    """

    def __init__(self, mrp: MRP, phi: Any, iid: bool, thin: int, sees_restarts: bool):
        """`sees_restarts`: whether the update may read the state that a new episode starts in."""
        self.mrp, self.phi, self.thin = mrp, phi, 1 if iid else thin
        visited, unrolled = mrp.stationary > 0, sees_restarts and not iid
        outcomes = mrp.unrolled_outcomes() if unrolled else mrp.outcomes
        moves = (outcomes.continues | unrolled) & (not iid)
        kept = visited[outcomes.source] & (visited[outcomes.target] | ~moves)
        self.outcomes, number = select(outcomes, kept), visited.cumsum() - 1
        self.pi, self.iid = mrp.stationary[visited], iid
        self.hub = len(self.pi)
        self.source, self.p = number[self.outcomes.source], self.outcomes.probability
        self.target = np.where(moves[kept], number[self.outcomes.target], self.hub)
        self.fresh = self.pi if iid or mrp.restart is None else mrp.restart[visited]
        self.weight = self.pi[self.source] * self.p

    def transitions(self, index: Any) -> Transition:
        source, target, _, reward, continues, ratio, action = (x[index] for x in self.outcomes)
        available = self.mrp.available
        return Transition(
            phi=None if self.phi is None else linear.dense(self.phi[source]),
            reward=reward,
            discount=self.mrp.gamma * continues,
            next_phi=None if self.phi is None else linear.dense(self.phi[target]),
            ratio=ratio.astype(float),
            state=source.astype(np.uint32),
            next_state=target.astype(np.uint32),
            action=action.astype(np.uint32),
            next_actions=~self.mrp.terminal[target, None]
            if available is None
            else available[target],
            t=np.zeros(len(source), np.int64),
            uniform=np.zeros(len(source)),
        )

    def each(self, reading: Callable, update: Update, x: np.ndarray, *by_state: np.ndarray) -> Any:
        """A reading of every outcome. It also receives its source's row of each of `by_state`."""
        with float64_device(), default_promotion():
            batches = self._batches(update, by_state)
            parts = [jax.device_get(_each(reading, update, x, *rows)) for _, rows in batches]
        return jax.tree.map(lambda *rows: np.concatenate(rows)[: len(self.p)], *parts)

    def total(
        self, weight: np.ndarray, reading: Callable, update: Update, x: np.ndarray, *by_state: Any
    ) -> Any:
        """The weighted sum of what `each` gives."""
        weight = np.append(weight, 0)  # for what fills the last batch
        with float64_device(), default_promotion():
            parts = (
                jax.device_get(_total(reading, weight.take(index, mode="clip"), update, x, *rows))
                for index, rows in self._batches(update, by_state)
            )
            return reduce(partial(jax.tree.map, np.add), parts)

    def _batches(self, update: Update, by_state: tuple) -> Iterator[tuple[np.ndarray, list]]:
        """All of one size: the last goes on with the first outcomes again."""
        count = len(self.p)
        most = max(LEAST_WIDE_BATCH, BATCH_ENTRIES // max(update.size, update.width) ** 2)
        size = min(most, max(LEAST_BATCH, 1 << (count - 1).bit_length()))
        for first in range(0, count, size):
            index = np.arange(first, first + size)
            sources = self.source[index % count]
            yield index, [self.transitions(index % count), *(each[sources] for each in by_state)]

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
    def onward(self) -> Any:
        """(states, nodes): the law of the state that the next update is made in."""
        onward = sparse.hstack([sparse.eye_array(self.hub), self.fresh[:, None]], format="csr")
        if self.thin == 1:
            return onward
        return np.linalg.matrix_power((onward @ self.moves).toarray(), self.thin - 1) @ onward

    def arrived(self, carried: np.ndarray) -> np.ndarray:
        """By the next update's state: Σ p × what each outcome carries."""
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
        """To each node, per step."""
        return np.append(self.pi, self.weight[self.target == self.hub].sum() or self.pi.min())

    def _centred(self, y: np.ndarray) -> np.ndarray:
        return y - np.multiply.outer(self.pi, y.sum(0))

    def _solved(self, decay: np.ndarray, inflow: np.ndarray, free: np.ndarray) -> np.ndarray:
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
        y[free] = linear.solve_many(linear.block(matrix.tocsr(), free), columns[free], "mrp")
        return (visits[:, None] * y)[:n].reshape(inflow.shape)


@partial(jax.jit, static_argnums=0)
def _each(reading: Callable, update: Update, x: Any, *rows: Any) -> Any:
    return jax.vmap(partial(reading, update, x))(*rows)


@partial(jax.jit, static_argnums=0)
def _total(reading: Callable, weight: Any, *arguments: Any) -> Any:
    return jax.tree.map(partial(jax.numpy.tensordot, weight, axes=1), _each(reading, *arguments))
