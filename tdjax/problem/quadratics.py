"""The errors of a weight vector. Each is a quadratic form in θ."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse
from scipy.linalg import cholesky, solve_triangular

from tdjax.problem.algebra import Matrix, is_sparse, linear
from tdjax.problem.algebra.gram import Gram, Product
from tdjax.problem.algebra.roots import Root
from tdjax.problem.algebra.span import Span

ERRORS = ("potential", "param_error", "value_error")
EXTRA_ERRORS = ("true_error", "bellman_error")  # these need the value function or an inverse
ROUNDING = 1e-15


class Quadratic(NamedTuple):
    """(θ − centre)ᵀ matrix (θ − centre) + floor."""

    # Symmetric and positive semidefinite. It is dense, sparse, None for the identity, or a Gram
    # where sparse factors have fewer non-zeros than their product.
    matrix: Product | None
    centre: np.ndarray
    floor: float = 0.0

    def at(self, theta: np.ndarray) -> np.ndarray:
        """The form's value at each row of `theta`."""
        error = (theta - self.centre).T
        image = error if self.matrix is None else self.matrix @ error
        return (error * image).sum(axis=0).clip(0) + self.floor

    def rounding(self, dtype: DTypeLike) -> float:
        """About the largest error above the floor from rounding the centre to `dtype`."""
        size = self._replace(floor=0.0).at(np.zeros((1, len(self.centre)))).item()
        return (100 * float(np.finfo(dtype).eps)) ** 2 * size

    def dense(self) -> np.ndarray:
        return np.eye(len(self.centre)) if self.matrix is None else linear.dense(self.matrix)

    def dense_factor(self) -> np.ndarray:
        """A (d, d) array F with matrix = FᵀF. Its rows of zeros come first."""
        matrix = self.dense()
        # At a unit diagonal, a large feature's rounding cannot swamp a small feature.
        size = np.sqrt(matrix.diagonal().clip(0))
        divisor = np.where(size > 0, size, np.inf)
        values, vectors = np.linalg.eigh(matrix / divisor / divisor[:, None])
        # Dependent features give eigenvalues of 0, whose rounding would put a floor under errors.
        values[values < ROUNDING * values[-1]] = 0
        return np.sqrt(values)[:, None] * vectors.T * size

    def sparse_factors(self) -> tuple[sparse.csr_array, ...] | None:
        """Sparse F₁ and F₂ with the form ‖F₂F₁(θ − centre)‖² + floor; None unless they save work.

        Apply them in turn: their product may be as full as the matrix.
        """
        return self.matrix.factors() if isinstance(self.matrix, Gram) else None


def cheaper(product: Product, phi: Matrix, middle: sparse.sparray) -> Product:
    """`product`, which is ΦᵀMΦ, or its factors if they hold fewer numbers than its one triangle."""
    if is_sparse(product) and phi.size + 2 * middle.nnz < product.nnz / 2:
        return Gram(phi, middle)
    return product


def projected_residual(
    A: Product, b: np.ndarray, metric: Product, span: Span, root: Root
) -> Quadratic:
    """(b − Aθ)ᵀ metric⁺ (b − Aθ), where the metric is ΦᵀWΦ."""
    live = linear.block(metric, span.live)
    if sparse.issparse(A) and linear.is_diagonal(live) and root.theta is not None:
        return Quadratic(Gram(A[span.live], sparse.diags_array(1 / live.diagonal())), root.theta)
    # Cholesky's rounding, unlike that of pivoted elimination, ignores the features' units.
    lower = cholesky(linear.dense(linear.block(metric, span.basis)), lower=True)
    factor = solve_triangular(lower, linear.dense(A)[span.basis], lower=True)
    return residual(factor, solve_triangular(lower, b[span.basis], lower=True), root)


def residual(factor: np.ndarray, aim: np.ndarray, root: Root) -> Quadratic:
    """‖factor θ − aim‖², which is 0 at the root, if there is one."""
    if root.theta is not None:
        return Quadratic(factor.T @ factor, root.theta)
    assert root.free is not None
    # What is left of the free directions is rounding, which least squares would follow.
    moving = np.linalg.qr(root.free, "complete").Q[:, root.free.shape[1] :]
    centre = moving @ np.linalg.lstsq(factor @ moving, aim)[0]
    return Quadratic(factor.T @ factor, centre, float(np.sum((factor @ centre - aim) ** 2)))
