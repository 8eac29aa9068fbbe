"""General linear stochastic approximation, x += α(b(s) − A(s)x)."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from tdjax.problem.algebra.roots import Root, find_root, shortest
from tdjax.problem.analysis import NO_SOLUTION, Facts
from tdjax.problem.arrays import real_array
from tdjax.problem.errors import InputError
from tdjax.problem.quadratics import Quadratic, residual
from tdjax.problem.solutions import stability
from tdjax.problem.solutions.solution import LinearSolution


class LinearSA(LinearSolution):
    """The root of E[b] − E[A]θ, with the means taken under π."""

    def __init__(self, pi: np.ndarray, A: np.ndarray, b: np.ndarray):
        self.dim, self._means = b.shape[1], (np.tensordot(pi, A, 1), pi @ b)
        self.sizes, self.b_sizes = np.tensordot(pi, np.abs(A), 1), pi @ np.abs(b)

    @property
    def equations(self) -> tuple[np.ndarray, np.ndarray]:
        return self._means

    @cached_property
    def root(self) -> Root:
        theta, free = find_root(self.A, self.b, self.sizes, self.b_sizes)
        return Root(None if theta is None else shortest(theta, free), free)

    @cached_property
    def cautions(self) -> list[str]:
        remedy = "No stepsize cures that: every eigenvalue needs a positive real part."
        live = np.ones(self.dim, bool)
        return stability.cautions(lambda: self.A, live, self.root, "A", lambda: remedy)

    def objection(self, statistic: str) -> str | None:
        if statistic == "bellman_error":
            return None
        if statistic in ("value_error", "true_error"):
            return "linear_sa has no features, and so no values"
        if self.root.theta is None:
            return NO_SOLUTION
        if statistic == "potential":
            return stability.why_indefinite(self.A, self.sizes.diagonal())
        return "A is singular, so θ* is not unique" if self.root.free is not None else None

    def _quadratic(self, statistic: str) -> Quadratic:
        if statistic == "bellman_error":
            return residual(self.A, self.b, self.root)
        assert self.theta_star is not None
        matrix = (self.A + self.A.T) / 2 if statistic == "potential" else None
        return Quadratic(matrix, self.theta_star)


def linear_sa(facts: Facts, A: ArrayLike, b: ArrayLike) -> LinearSolution:
    """The fixed point for `A` of shape (n, d, d) and `b` of shape (n, d), by state."""
    A, b, mrp = real_array(A, "A"), real_array(b, "b"), facts.mrp
    n = mrp.n_states
    if A.ndim != 3 or len(A) != n or not 0 < A.shape[1] == A.shape[2]:
        raise InputError(
            f"A: found shape {A.shape}. Give a square matrix for each of the {n} states: "
            f"({n}, d, d)."
        )
    if b.shape != A.shape[:2]:
        raise InputError(
            f"b: found shape {b.shape}. Give a vector for each of the {n} states, as long as A is "
            f"wide: {A.shape[:2]}."
        )
    for name, array in ("A", A), ("b", b):
        if (bad := np.argwhere(~np.isfinite(array))).size:
            raise InputError(
                f"{name}: found {array[tuple(bad[0])]} in state {mrp.states.name(bad[0, 0])}. "
                "Replace it with a finite number."
            )
    return LinearSA(mrp.stationary, A, b)
