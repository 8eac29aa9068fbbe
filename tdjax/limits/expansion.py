"""An update around its fixed point, to first order in the stepsize.

In stationarity, M(s) = E[mmᵀ; s], and Q(s) = E[(Σ of all earlier ε) mᵀ; s] with ε = Jm. Both follow
the walk forwards, and between them give the noise at every lag and the bias.
"""

from collections.abc import Callable
from functools import cached_property, wraps
from graphlib import TopologicalSorter
from itertools import combinations_with_replacement

import numpy as np

from tdjax.limits import lyapunov
from tdjax.limits import update as readings
from tdjax.limits.update import Update
from tdjax.limits.walk import Walk
from tdjax.problem.algebra import linear
from tdjax.problem.algebra.blas import one_blas_thread
from tdjax.problem.algebra.roots import find_root
from tdjax.problem.arrays import read_only
from tdjax.problem.errors import InputError


def _on_demand(compute: Callable[["Expansion"], np.ndarray]) -> "cached_property[np.ndarray]":
    """A cached, read-only property, computed on one BLAS thread: more slow its small products."""

    @wraps(compute)
    def on_one_thread(self: "Expansion") -> np.ndarray:
        with one_blas_thread():
            return read_only(compute(self))

    return cached_property(on_one_thread)


class Expansion:
    """The limit's matrices, over all of x. A coordinate that no update touches is not `live`:
    it has no noise, and stays at the guess."""

    def __init__(self, update: Update, walk: Walk, guess: np.ndarray, variance: float):
        """`guess` is any θ if the update is affine, else θ*. `variance` is the reward noise's."""
        self.update, self.walk, self.variance = update, walk, variance
        self.guess = np.pad(guess, (0, update.size - update.dim))
        mean_m = self._M[:, 0] / walk.pi[:, None]
        self.A, b, sizes, b_sizes = walk.total(
            walk.weight, readings.equations, update, self.guess, mean_m
        )
        if not np.isfinite(sizes).all() or not np.isfinite(b_sizes).all():
            raise InputError(
                "method: its increment is NaN or infinite on some transition, so it has no limit."
            )
        self.live = sizes.any(0) | sizes.any(1) | (b_sizes > 0)
        singular = InputError(
            "method: the mean of its update, b − Aθ, has a singular A, so it has no single θ* and "
            "no limit around one. Use features that are independent where the chain goes."
        )
        if not self.live.any():
            raise singular
        root = find_root(self.live_A, b[self.live], self._live(sizes), b_sizes[self.live])
        if root.theta is None or root.free is not None:
            raise singular
        self.root = self.guess.copy()
        self.root[self.live] += root.theta
        self.root, self.A = read_only(self.root), read_only(self.A)

    @property
    def live_A(self) -> np.ndarray:
        return self._live(self.A)

    @_on_demand
    def inverse(self) -> np.ndarray:
        """A⁻¹."""
        return self._whole(np.linalg.inv(self.live_A))

    @property
    def has_trace(self) -> bool:
        return bool(self._M[:, 1:].any())

    @_on_demand
    def one_step_noise(self) -> np.ndarray:
        """Γ₀."""
        noise = self._summed(self._J @ self._M[self.walk.source], self._J)
        if self.variance:
            J = self.walk.each(readings.reward_matrix, self.update, self.root)
            noise += self.variance * self._summed(J @ self._M[self.walk.source], J)
        return linear.symmetric_part(noise)

    @_on_demand
    def noise(self) -> np.ndarray:
        """Γ."""
        lagged = self._summed(self._Q[self.walk.source], self._J)
        return self.one_step_noise + (lagged + lagged.T)

    @_on_demand
    def covariance(self) -> np.ndarray:
        """A⁻¹ΓA⁻ᵀ."""
        return linear.symmetric_part(self.inverse @ self.noise @ self.inverse.T)

    @_on_demand
    def last_covariance(self) -> np.ndarray:
        """The X with AX + XAᵀ = Γ."""
        return self._whole(lyapunov.solve(self.live_A, self._live(self.noise)))

    @_on_demand
    def bias(self) -> np.ndarray:
        """B. At a stepsize α the mean error is α(Q + B E[m; s]ᵀ), and the mean increment is 0."""
        walk, update = self.walk, self.update
        push = -walk.total(walk.p, readings.pull, update, self.root, self._Q)
        if not update.proportional:
            push += walk.total(walk.weight, readings.second_order, update, self.root)
        return self.inverse @ push

    @cached_property
    def _N(self) -> np.ndarray:
        if self.update.width == 1:
            return np.ones((len(self.walk.p), 1, 1))
        return self.walk.each(readings.trace_matrix, self.update, self.guess)

    @cached_property
    def _J(self) -> np.ndarray:
        return self.walk.each(readings.noise_matrix, self.update, self.root)

    @cached_property
    def _blocks(self) -> list[slice]:
        """The blocks of m, from the 1 on, ordered so that each comes after all that feed it."""
        one, *traces = self.update.blocks
        feeders = {
            i: [j for j, b in enumerate(traces) if j != i and self._N[:, a, b].any()]
            for i, a in enumerate(traces)
        }
        return [one, *(traces[i] for i in TopologicalSorter(feeders).static_order())]

    def _decay(self, block: slice) -> np.ndarray:
        """By outcome, the one factor by which all of a trace's entries fade."""
        return self._N[:, block.start, block.start]

    @cached_property
    def _M(self) -> np.ndarray:
        walk, N = self.walk, self._N
        M = np.zeros((walk.hub, *N.shape[1:]))
        M[:, 0, 0] = walk.pi
        for a, b in [*combinations_with_replacement(self._blocks, 2)][1:]:
            inflow = walk.arrived(N[:, a] @ M[walk.source] @ N[:, b].mT)
            M[:, a, b] = walk.faded(self._decay(a) * self._decay(b), inflow)
            M[:, b, a] = M[:, a, b].mT
        return M

    @cached_property
    def _Q(self) -> np.ndarray:
        walk, N = self.walk, self._N
        added = self._J @ self._M[walk.source]
        Q = np.zeros((walk.hub, *added.shape[1:]))
        Q[..., 0] = walk.poisson(walk.arrived(added[..., 0]))
        for block in self._blocks[1:]:
            inflow = walk.arrived((Q[walk.source] + added) @ N[:, block].mT)
            Q[..., block] = walk.faded(self._decay(block), inflow)
        return Q

    def _summed(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Σ p · left · rightᵀ over the outcomes."""
        return np.tensordot(self.walk.p[:, None, None] * left, right, ([0, 2], [0, 2]))

    def _live(self, matrix: np.ndarray) -> np.ndarray:
        return linear.block(matrix, self.live)

    def _whole(self, live: np.ndarray) -> np.ndarray:
        """With zeros for the coordinates that are not live."""
        matrix = np.zeros_like(self.A)
        matrix[np.ix_(self.live, self.live)] = live
        return matrix
