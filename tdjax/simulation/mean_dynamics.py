"""Where the noiseless update e ← (I − ηA) e takes the error, at a cost that ignores the horizon."""

from typing import NamedTuple, Self

import numpy as np

from tdjax.methods.guarantees.stepsize_sums import on_host, updates_in
from tdjax.methods.rule import Rule
from tdjax.problem.algebra import linear
from tdjax.problem.analysis import Facts

AGREEMENT = 0.01  # between the shares in a Krylov space and in its first half
JITTER = 1e-9
RIDGE = 1e-10
MAX_CONDITION = 1e9  # of the eigenvectors


class Modes(NamedTuple):
    """The initial error split over the eigenvectors of A. Its potential is its squared norm, 1."""

    rates: np.ndarray
    parts: np.ndarray  # a column for each mode

    @classmethod
    def of(cls, matrix: np.ndarray) -> Self:
        """For an error along the first axis."""
        rates, vectors = np.linalg.eig(matrix)
        if np.linalg.cond(vectors) > MAX_CONDITION:
            # A repeated eigenvalue may lack eigenvectors; a tiny random nudge supplies them.
            size = np.sqrt(np.abs(np.outer(matrix.diagonal(), matrix.diagonal())))
            nudge = JITTER * size * np.random.default_rng(0).normal(size=matrix.shape)
            rates, vectors = np.linalg.eig(matrix + nudge)
        parts = vectors * np.linalg.solve(vectors, np.eye(len(matrix))[0])
        return cls(rates.astype(complex), parts)

    def share(self, blocks: "Blocks", scale: np.ndarray) -> np.ndarray:
        length, step = blocks.length[:, None], np.multiply.outer(scale, blocks.stepsize)[..., None]
        with np.errstate(all="ignore"):
            move = -step * self.rates
            # NumPy's complex log1p loses the digits of a small argument.
            log = np.where(np.abs(move) < 1e-6, move - move**2 / 2, np.log(1 + move + 1e-300))
            ends = np.cumsum(length * log, axis=1)
            if blocks.weight is None:
                amplitude = np.exp(ends[:, -1])
            else:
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
        opens = updates_in(rule, steps // 2) if rule.average == "tail" else 0
        spaced = np.geomspace(1, updates, 64), np.linspace(0, updates, 33)
        edges = np.unique(np.round(np.r_[*spaced, opens]))
        length = np.diff(edges)
        stepsize = on_host(rule.schedule, updates)(edges[:-1] + length // 2)
        weight = length * (edges[:-1] >= opens) * (stepsize if rule.average == "stepsize" else 1)
        averaged = rule.average != "last" and weight.any()
        return cls(length, stepsize, weight / weight.sum() if averaged else None)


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
        """Of the initial potential, left in the output. NaN if the space is too small to tell."""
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
