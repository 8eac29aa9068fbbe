"""The projected Bellman equation Aθ = b, which each method of the TD family solves with its own
weights W on the states."""

from functools import cached_property

import numpy as np
from scipy import sparse

from tdjax.problem.algebra import linear
from tdjax.problem.algebra.gram import Product, gram
from tdjax.problem.algebra.roots import Root
from tdjax.problem.algebra.span import MAX_DENSIFIED
from tdjax.problem.analysis import NO_SOLUTION, Facts
from tdjax.problem.quadratics import Quadratic, cheaper, projected_residual
from tdjax.problem.solutions import stability, traces
from tdjax.problem.solutions.formulas import emphatic_weights, implicit_damping
from tdjax.problem.solutions.solution import LinearSolution
from tdjax.problem.solutions.values import Values, values


class Projected(LinearSolution):
    """The fixed point of TD(λ), with W = D."""

    def __init__(self, facts: Facts, lam: float):
        self.facts, self.lam, self.dim = facts, lam, facts.dim

    @property
    def W(self) -> np.ndarray:
        return self.facts.stationary

    @property
    def bellman(self) -> sparse.csr_array:
        """I − K."""
        return self.facts.mrp.bellman_matrix

    @property
    def reward(self) -> np.ndarray:
        """r̄."""
        return self.facts.mrp.mean_reward

    @property
    def definite(self) -> bool:
        """Whether theory says that A + Aᵀ is positive definite on the span of the features."""
        return not self.facts.mrp.off_policy or self.lam == 1

    @property
    def stable(self) -> bool:
        """Whether theory says that the mean dynamics converge, and A is regular on the span."""
        # One-hot features make A diagonally dominant, with any W.
        return self.definite or self.facts.span.one_hot

    @cached_property
    def values(self) -> Values:
        return values(self.facts)

    @cached_property
    def equations(self) -> tuple[Product, np.ndarray]:
        facts = self.facts
        if self.lam > 0:
            rows = traces.dense_rows(facts, "a trace (lam > 0)")
            return traces.equations(rows, self.bellman, self.reward, self.W, self.lam)
        if self._weighs_by_pi:
            return facts.A, facts.b
        # Without a trace, sparse features give a sparse A.
        return gram(facts.phi, self._middle), facts.phi.T @ (self.W * self.reward)

    @cached_property
    def root(self) -> Root:
        if self.A is self.facts.A:
            return self.facts.root
        if self.stable and self.facts.exact_weights is not None:
            return Root(self.facts.exact_weights)
        rewards = self.W * self.facts.mrp.mean_reward
        return self.values.span.root(self.A, self.b, rewards, self.stable)

    @cached_property
    def finite_variance(self) -> bool:
        return not self.trace_cautions

    @cached_property
    def trace_cautions(self) -> list[str]:
        return traces.cautions(self.facts.mrp, self.lam)

    @cached_property
    def cautions(self) -> list[str]:
        return self._drift_cautions() + self.trace_cautions

    def objection(self, statistic: str) -> str | None:
        if statistic == "true_error":
            return None
        if statistic == "bellman_error":
            return self._why_not_inverted()
        if not self.stable and self.root.theta is None:
            return NO_SOLUTION
        if statistic == "potential":
            return self._why_no_potential
        if not self.stable and self.root.free is not None:
            return "A is singular, so neither θ* nor the values Φθ* are unique"
        return self.values.why_many_weights if statistic == "param_error" else None

    def _quadratic(self, statistic: str) -> Quadratic:
        if statistic == "true_error":
            return self.values.true_error
        if statistic == "bellman_error":
            return self._bellman_error
        assert self.theta_star is not None
        if statistic == "potential":
            return Quadratic(self._potential, self.theta_star)
        matrix = self.values.covariance if statistic == "value_error" else None
        return Quadratic(matrix, self.theta_star)

    @property
    def _weighs_by_pi(self) -> bool:
        return self.W is self.facts.stationary

    @cached_property
    def _middle(self) -> sparse.csr_array:
        """W(I − K)."""
        if self._weighs_by_pi:
            return self.facts.mrp.weighted_bellman_matrix
        return sparse.diags_array(self.W) @ self.bellman

    @cached_property
    def _potential(self) -> Product:
        """(A + Aᵀ)/2."""
        # A Gram's factors need W(I − K) to be a Laplacian plus a diagonal, as it is if `definite`.
        if self.definite and not isinstance(self.A, np.ndarray):
            return linear.symmetric_part(cheaper(self.A, self.facts.phi, self._middle))
        symmetric = linear.symmetric_part(self.A)
        return symmetric if isinstance(symmetric, np.ndarray) else symmetric.tocsr()

    @cached_property
    def _why_no_potential(self) -> str | None:
        if self.definite:
            return None
        if self.facts.span.is_large:
            return "A + Aᵀ may be indefinite, and is too large to check"
        basis = self.facts.span.basis
        A = linear.dense(linear.block(self.A, basis))
        return stability.why_indefinite(A, self._metric.diagonal()[basis])

    @cached_property
    def _metric(self) -> Product:
        """ΦᵀWΦ."""
        if self._weighs_by_pi:
            return self.facts.covariance
        return gram(self.facts.phi, sparse.diags_array(self.W))

    @cached_property
    def _bellman_error(self) -> Quadratic:
        return projected_residual(self.A, self.b, self._metric, self.facts.span, self.root)

    def _why_not_inverted(self) -> str | None:
        if not self.facts.span.is_large or linear.is_diagonal(self.facts.covariance):
            return None
        return (
            f"it inverts a {self.dim:,} × {self.dim:,} matrix, and the limit is {MAX_DENSIFIED:,} "
            "sparse features that overlap"
        )

    def _drift_cautions(self) -> list[str]:
        if self.stable or self.objection("potential") is None:
            return []
        return stability.cautions(lambda: self.A, self.facts.live, self.root, "A", self._remedy)

    def _remedy(self) -> str:
        return "No stepsize cures that. Use gtd2 or lstd, which have the same θ*."


class Emphatic(Projected):
    """The fixed point of emphatic TD(λ), whose weights make A positive definite off-policy too."""

    @property
    def definite(self) -> bool:
        return True

    @cached_property
    def follow_on(self) -> np.ndarray:
        return traces.follow_on(self.facts.mrp)

    @cached_property
    def W(self) -> np.ndarray:
        return emphatic_weights(self.facts.stationary, self.follow_on, self.lam)

    @cached_property
    def trace_cautions(self) -> list[str]:
        return traces.emphatic_cautions(self.facts.mrp)


class Implicit(Projected):
    """Implicit TD(0) at a constant stepsize, which learns less where the features are long."""

    def __init__(self, facts: Facts, stepsize: float):
        super().__init__(facts, 0)
        self.damping = implicit_damping(facts.phi, stepsize)

    @cached_property
    def W(self) -> np.ndarray:
        return self.facts.stationary / self.damping

    @cached_property
    def definite(self) -> bool:
        damping = self.damping[self.facts.span.visited]
        return bool(np.ptp(damping) <= 1e-15 * damping.max())

    def _remedy(self) -> str:
        return "The stepsize weights the states unevenly: use a smaller one, or one that decays."
