"""Where the noiseless update e ← (I − ηA) e takes the error, at a cost that ignores the horizon."""

from typing import NamedTuple, Self

import numpy as np

from tdjax.methods.guarantees.stepsize_sums import on_host, updates_in
from tdjax.methods.rule import Rule
from tdjax.problem.algebra import linear
from tdjax.problem.analysis import Facts

AGREEMENT = 0.01  # between the shares in a Krylov space and in its first half
JITTER = 1e-9  # of A's entries, where A lacks eigenvectors
RIDGE = 1e-10  # of A's diagonal, where the features are dependent
MAX_CONDITION = 1e9  # of the eigenvectors


class Modes(NamedTuple):
    """The initial error, split over A's eigenvectors, in a basis in which the potential is ‖e‖²."""

    rates: np.ndarray  # the eigenvalues; one of each conjugate pair stands for both
    parts: np.ndarray  # a column for each mode

    @classmethod
    def of(cls, matrix: np.ndarray) -> Self:
        """For A = `matrix`, and the first unit vector as the error."""
        rates, vectors = np.linalg.eig(matrix)
        if np.linalg.cond(vectors) > MAX_CONDITION:
            # A repeated eigenvalue may lack eigenvectors; a tiny random nudge supplies them.
            size = np.sqrt(np.abs(np.outer(matrix.diagonal(), matrix.diagonal())))
            nudge = JITTER * size * np.random.default_rng(0).normal(size=matrix.shape)
            rates, vectors = np.linalg.eig(matrix + nudge)
        parts = vectors * np.linalg.solve(vectors, np.eye(len(matrix))[0])
        kept, pairs = rates.imag >= 0, np.where(rates.imag > 0, 2, 1)
        return cls(rates[kept].astype(complex), (pairs * parts)[:, kept])

    def share(self, blocks: "Blocks", scale: np.ndarray) -> np.ndarray:
        """For each scale of the stepsize, the share of the initial potential left in the output."""
        length, step = blocks.length[:, None], np.multiply.outer(scale, blocks.stepsize)[..., None]
        with np.errstate(all="ignore"):
            move = -step * self.rates
            # log(1 + move), by its two parts: NumPy's complex log1p loses a small move's digits.
            growth = np.maximum(move.real * (2 + move.real) + move.imag**2, np.nextafter(-1, 0))
            log = np.log1p(growth) / 2 + 1j * np.arctan2(move.imag, 1 + move.real)
            ends = np.cumsum(length * log, axis=1)
            if blocks.weight is None:
                amplitude = np.exp(ends[:, -1])
            else:
                # The mean of (1 + move)^k over a block's updates.
                within = np.where(move == 0, 1, np.expm1(length * log) / (length * move))
                amplitude = blocks.weight @ (np.exp(ends - length * log) * within)
            error = (amplitude @ self.parts.T).real
            share = (error**2).sum(1)
        return np.where(np.isfinite(share), share, np.inf)


class Blocks(NamedTuple):
    """A run's updates, in some hundred stretches that each have one stepsize."""

    length: np.ndarray
    stepsize: np.ndarray  # before the rule's scale
    weight: np.ndarray | None  # each stretch's share of the average; None if the output is θ_T

    @classmethod
    def of(cls, rule: Rule, steps: int) -> Self:
        updates = updates_in(rule, steps)
        if updates == 0:
            return cls(np.ones(1), np.zeros(1), None)
        opens = updates_in(rule, rule.first_averaged(steps))
        spaced = np.geomspace(1, updates, 64), np.linspace(0, updates, 33)
        edges = np.unique(np.round(np.r_[*spaced, opens]))
        length = np.diff(edges)
        stepsize = on_host(rule.schedule, updates)(edges[:-1] + length // 2)
        weight = length * (edges[:-1] >= opens) * rule.weight(stepsize, np.ones_like(stepsize))
        return cls(length, stepsize, weight / weight.sum() if weight.any() else None)


class MeanDynamics:
    """A, in the Krylov space of the initial error, cut off at `size` dimensions."""

    def __init__(self, facts: Facts, theta0: np.ndarray, size: int):
        error = (theta0 - facts.theta_star) * facts.live
        self.models: list[Modes] = []
        # Along a dependence the potential is 0. A little length there keeps a basis bounded.
        ridge = RIDGE * facts.A.diagonal() * bool(facts.dependent.size)
        if error @ (facts.A @ error) > error @ (ridge * error):
            matrix, complete = _arnoldi(facts, ridge, error, min(size, facts.dim))
            sizes = [len(matrix)] if complete else [size, size // 2]
            self.models = [Modes.of(matrix[:k, :k]) for k in sizes]

    def share(self, blocks: Blocks, scale: np.ndarray) -> np.ndarray:
        """As `Modes.share`, and NaN where the Krylov space is too small to tell."""
        if not self.models:
            return np.zeros(len(scale))
        shares = [model.share(blocks, scale) for model in self.models]
        return np.where(np.isclose(shares[0], shares[-1], AGREEMENT, AGREEMENT), shares[0], np.nan)


def _arnoldi(
    facts: Facts, ridge: np.ndarray, error: np.ndarray, size: int
) -> tuple[np.ndarray, bool]:
    """A in an orthonormal basis of e, Ae, A²e, …, and whether that holds all of the dynamics.

    The inner product is the potential's, in which no feature's unit matters.
    """
    symmetric = linear.symmetric_part(facts.A)
    basis, matrix = np.zeros((size + 1, len(error))), np.zeros((size + 1, size))

    def metric(vector: np.ndarray) -> np.ndarray:
        return symmetric @ vector + ridge * vector

    def norm(vector: np.ndarray) -> float:
        return np.sqrt(max(vector @ metric(vector), 0))

    basis[0] = error / norm(error)
    for k in range(size):
        vector = facts.A @ basis[k]
        length = norm(vector)
        for _ in range(2):  # once more, for what rounding left
            matrix[: k + 1, k] += (along := basis[: k + 1] @ metric(vector))
            vector -= along @ basis[: k + 1]
        matrix[k + 1, k] = norm(vector)
        if matrix[k + 1, k] <= 1e-12 * length or k + 1 == facts.dim:
            return matrix[: k + 1, : k + 1], True
        basis[k + 1] = vector / matrix[k + 1, k]
    return matrix[:size], False
