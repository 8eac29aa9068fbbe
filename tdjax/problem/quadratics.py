"""The errors of a weight vector. Each is a quadratic form in θ."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import cholesky, solve_triangular

from tdjax.problem import linear
from tdjax.problem.analysis import Facts
from tdjax.problem.errors import InputError
from tdjax.problem.gram import Gram

ERRORS = ("potential", "param_error", "value_error")
EXTRA_ERRORS = ("true_error", "bellman_error")  # these need the value function or an inverse
MAX_INVERTED = 4000


class Quadratic(NamedTuple):
    """(θ − centre)ᵀ matrix (θ − centre) + floor."""

    # Symmetric and positive semidefinite. It is dense, sparse, None for the identity, or a Gram
    # where sparse factors have fewer non-zeros than their product.
    matrix: Any
    centre: np.ndarray
    floor: float = 0.0

    def dense(self) -> np.ndarray:
        return np.eye(len(self.centre)) if self.matrix is None else linear.dense(self.matrix)

    def dense_factor(self) -> np.ndarray:
        """A (d, d) array F with matrix = FᵀF. Its rows of zeros come first."""
        matrix = self.dense()
        # At a unit diagonal, a large feature's rounding cannot swamp a small feature.
        size = np.sqrt(matrix.diagonal().clip(0))
        divisor = np.where(size > 0, size, np.inf)
        values, vectors = np.linalg.eigh(matrix / divisor / divisor[:, None])
        return np.sqrt(values.clip(0))[:, None] * vectors.T * size

    def sparse_factors(self) -> tuple[sparse.csr_array, ...] | None:
        """Sparse F₁ and F₂ with the form ‖F₂F₁(θ − centre)‖² + floor; None unless they save work.

        Apply them in turn: their product may be as full as the matrix.
        """
        return self.matrix.factors() if isinstance(self.matrix, Gram) else None


def quadratic(facts: Facts, statistic: str) -> Quadratic:
    if statistic == "param_error":
        return Quadratic(None, facts.theta_star)
    if statistic == "bellman_error":  # ‖Φθ − ΠTΦθ‖²_D
        return Quadratic(_bellman_matrix(facts), facts.theta_star)
    if statistic == "potential":
        matrix = _cheaper(facts.A, facts.phi, facts.mrp.weighted_bellman_matrix)
        return Quadratic(linear.symmetric_part(matrix), facts.theta_star)
    covariance = _cheaper(facts.covariance, facts.phi, sparse.diags_array(facts.stationary))
    if statistic == "value_error":
        return Quadratic(covariance, facts.theta_star)
    # ‖Φθ − V‖²_D, by Pythagoras about the projection of V
    value = np.where(facts.stationary > 0, facts.value, 0)
    best = facts.solve(facts.covariance, facts.phi.T @ (facts.stationary * value), statistic)
    return Quadratic(covariance, best, facts.stationary @ (facts.phi @ best - value) ** 2)


def _cheaper(product: Any, phi: Any, middle: Any) -> Any:
    """`product`, which is ΦᵀMΦ, or its factors if they hold fewer numbers than its one triangle."""
    if sparse.issparse(product) and phi.nnz + 2 * middle.nnz < product.nnz / 2:
        return Gram(phi, middle)
    return product


def _bellman_matrix(facts: Facts) -> Any:
    """AᵀΣ⁻¹A, where Σ = ΦᵀDΦ."""
    covariance = linear.block(facts.covariance, facts.live)
    if sparse.issparse(facts.A) and linear.is_diagonal(covariance):
        return Gram(facts.A[facts.live], sparse.diags_array(1 / covariance.diagonal()))
    if facts.dim > MAX_INVERTED and not linear.is_diagonal(covariance):
        raise InputError(
            f"record: the Bellman error inverts a {facts.dim:,} × {facts.dim:,} matrix; the limit "
            f'is {MAX_INVERTED:,} overlapping features. Leave out record="errors".'
        )
    # Cholesky's rounding, unlike that of pivoted elimination, ignores the features' units.
    root = cholesky(linear.dense(covariance), lower=True)
    factor = solve_triangular(root, linear.dense(facts.A)[facts.live], lower=True)
    return factor.T @ factor
