"""Linear algebra that never makes a large sparse matrix dense, and checks its residuals."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from tdjax.problem.errors import InputError
from tdjax.problem.gram import Gram

DENSE_SIZE = 1_500
BACKWARD_ERROR = 1e-13
MAX_ROUNDS = 40
QUICK_LU_WORK = 1e8  # multiplications
MAX_LU_WORK = 1e11
PRECONDITIONER_SHIFT = 1e-6  # of the diagonal; without its crowded rows a Gram may be singular


def solve(matrix: Any, rhs: np.ndarray, name: str) -> np.ndarray:
    return solver(matrix, name)(rhs)


def solver(matrix: Any, name: str) -> Callable[[np.ndarray], np.ndarray]:
    """A function that solves `matrix` x = rhs. The diagonal must be positive."""
    diagonal = matrix.diagonal()
    if _is_dense(matrix):
        rows = dense(matrix) / diagonal[:, None]
        return lambda rhs: np.linalg.solve(rows, rhs / diagonal)
    system = _SparseSystem(matrix, sparse.diags_array(1 / diagonal), name)
    return lambda rhs: system.solve(rhs / diagonal)


class _SparseSystem:
    """Rings and grids factorise well and iterate badly; well-connected chains do the reverse.

    A Gram is never factorised whole: the factors of its sparse part speed up the iteration.
    """

    def __init__(self, matrix: Any, weights: Any, name: str):
        """`weights` scales the rows to a unit diagonal."""
        self.name = name
        self.sizes = linalg.aslinearoperator(weights) @ linalg.aslinearoperator(abs(matrix))
        if isinstance(matrix, Gram):
            self.matrix = linalg.aslinearoperator(weights) @ matrix
            shift = PRECONDITIONER_SHIFT * sparse.eye_array(matrix.shape[0])
            self.sparse_part = sparse.csr_array(weights @ matrix.without_crowded_rows() + shift)
        else:
            self.matrix = self.sparse_part = sparse.csr_array(weights @ matrix)
        self.order, self.crowded, self.lu_work = _band_order(self.sparse_part)
        self.factorise = self.lu_work <= QUICK_LU_WORK

    @cached_property
    def factors(self) -> Any:
        # These matrices need no pivoting, and minimum degree is slow on a crowded row.
        return linalg.splu(
            self.sparse_part[self.order][:, self.order].tocsc(),
            permc_spec="NATURAL" if self.crowded else "MMD_AT_PLUS_A",
            diag_pivot_thresh=0,
            options={"SymmetricMode": True},
        )

    def solve(self, rhs: np.ndarray) -> np.ndarray:
        x = np.zeros(len(rhs))
        for _ in range(MAX_ROUNDS):
            residual = rhs - self.matrix @ x
            scale = (self.sizes @ np.abs(x)).max() + np.abs(rhs).max()
            if np.abs(residual).max() <= BACKWARD_ERROR * scale:
                return x
            if self.factorise:
                x += self._step_by_factors(residual)
                continue
            can_factorise = self.lu_work <= MAX_LU_WORK
            step, unfinished = linalg.lgmres(
                self.matrix, residual, rtol=1e-8, maxiter=4 if can_factorise else 10
            )
            x += step
            self.factorise = can_factorise and bool(unfinished)
        raise InputError(
            f"{self.name}: its {len(x):,} equations are too ill-conditioned to solve by iteration "
            "and too well connected to factorise. Use a smaller discount, or a smaller model."
        )

    def _step_by_factors(self, residual: np.ndarray) -> np.ndarray:
        def inverse(rhs: np.ndarray) -> np.ndarray:
            x = np.empty(len(rhs))
            x[self.order] = self.factors.solve(rhs[self.order])
            return x

        if self.matrix is self.sparse_part:
            return inverse(residual)
        preconditioned = self.matrix @ linalg.LinearOperator(self.matrix.shape, inverse)
        return inverse(linalg.lgmres(preconditioned, residual, rtol=1e-8, maxiter=10)[0])


def _band_order(matrix: sparse.csr_array) -> tuple[np.ndarray, bool, float]:
    """A narrow-band order with crowded rows last, whether there are any, and its cost to LU."""
    pattern = sparse.csr_array(abs(matrix) + abs(matrix.T))
    degree = np.diff(pattern.indptr)
    crowded = degree > max(10 * np.median(degree), np.sort(degree)[-100])
    inner = pattern[~crowded][:, ~crowded]
    band = csgraph.reverse_cuthill_mckee(inner, symmetric_mode=True)
    order = np.r_[np.flatnonzero(~crowded)[band], np.flatnonzero(crowded)]
    inner = inner[band][:, band]
    width = np.arange(len(band)) - np.minimum.reduceat(inner.indices, inner.indptr[:-1])
    return order, bool(crowded.any()), np.square(width + crowded.sum(), dtype=np.float64).sum()


def _is_dense(matrix: Any) -> bool:
    """Whether it is an array, or small enough to become one."""
    return isinstance(matrix, np.ndarray) or matrix.shape[0] <= DENSE_SIZE


def dense(matrix: Any) -> np.ndarray:
    return matrix.toarray() if sparse.issparse(matrix) or isinstance(matrix, Gram) else matrix


def block(matrix: Any, kept: np.ndarray) -> Any:
    """The rows and columns where `kept` is True."""
    if kept.all():
        return matrix
    if isinstance(matrix, Gram):
        return Gram(matrix.phi[:, kept], matrix.middle)
    return matrix[kept][:, kept]


def scaled(matrix: Any, weight: np.ndarray) -> Any:
    """With each row and each column multiplied by its weight."""
    weights = sparse.diags_array(weight)
    if isinstance(matrix, Gram):
        return Gram(matrix.phi @ weights, matrix.middle)
    return weights @ matrix @ weights


def symmetric_part(matrix: Any) -> Any:
    if isinstance(matrix, Gram):
        return Gram(matrix.phi, symmetric_part(matrix.middle))
    return (matrix + matrix.T) / 2


def is_diagonal(matrix: Any) -> bool:
    if isinstance(matrix, Gram):
        return False
    entries = matrix.count_nonzero() if sparse.issparse(matrix) else np.count_nonzero(matrix)
    return entries == np.count_nonzero(matrix.diagonal())


def least_eigenvalue(matrix: Any, name: str) -> float:
    """Of a positive definite matrix; found through its inverse, so a tiny one keeps its digits."""
    smallest = matrix.diagonal().min()
    if is_diagonal(matrix):
        return float(smallest)
    weight = 1 / np.sqrt(matrix.diagonal())
    cosines, relative = scaled(matrix, weight), np.sqrt(smallest) * weight
    if _is_dense(matrix):
        inverted = scaled(np.linalg.inv(dense(cosines)), relative)
        return float(smallest / np.linalg.eigvalsh(inverted)[-1])
    apply = solver(cosines, name)
    operator = linalg.LinearOperator(
        matrix.shape, lambda x: relative * apply(relative * x), dtype=np.float64
    )
    guess = np.random.default_rng(0).uniform(size=matrix.shape[0])
    return float(smallest / linalg.eigsh(operator, 1, v0=guess, tol=1e-6)[0][0])


def dependent_columns(gram: Any) -> np.ndarray:
    """The columns in a linear dependence, to working precision; none if `gram` has full rank."""
    size = gram.shape[0]
    if is_diagonal(gram):
        return np.arange(0)
    cosines = scaled(gram, 1 / np.sqrt(gram.diagonal()))
    if _is_dense(gram):
        cosines = dense(cosines)
        values = np.linalg.eigvalsh(cosines)
        nullity = np.count_nonzero(values < 1e-12 * values[-1])
        if nullity == 0:
            return np.arange(0)
        share = np.linalg.norm(np.linalg.eigh(cosines)[1][:, :nullity], axis=1)
        return np.flatnonzero(share > 1e-4 * share.max())
    # A vector comes back from its image except for its part in the null space.
    probe = np.random.default_rng(0).normal(size=size)
    lost = probe - solve(_shifted(cosines, 1e-13), cosines @ probe, "phi")
    return np.flatnonzero(np.abs(lost) > 1e-4)


def _shifted(matrix: Any, shift: float) -> Any:
    """With `shift` added to its diagonal."""
    identity = sparse.eye_array(matrix.shape[0])
    if isinstance(matrix, Gram):
        middle = sparse.block_diag([matrix.middle, shift * identity])
        return Gram(sparse.vstack([matrix.phi, identity]), middle)
    return matrix + shift * identity
