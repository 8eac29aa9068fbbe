"""Linear algebra that never makes a large sparse matrix dense, and checks its residuals."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from tdjax.problem.errors import InputError

DENSE_SIZE = 1_500
BACKWARD_ERROR = 1e-13
MAX_ROUNDS = 40
QUICK_LU_WORK = 1e8  # multiplications
MAX_LU_WORK = 1e11


def solve(matrix: Any, rhs: np.ndarray, name: str) -> np.ndarray:
    return solver(matrix, name)(rhs)


def solver(matrix: Any, name: str) -> Callable[[np.ndarray], np.ndarray]:
    """A function that solves `matrix` x = rhs. The diagonal must be positive."""
    diagonal = matrix.diagonal()
    if matrix.shape[0] <= DENSE_SIZE or not sparse.issparse(matrix):
        scaled = dense(matrix) / diagonal[:, None]
        return lambda rhs: np.linalg.solve(scaled, rhs / diagonal)
    system = _SparseSystem(sparse.csr_array(sparse.diags_array(1 / diagonal) @ matrix), name)
    return lambda rhs: system.solve(rhs / diagonal)


class _SparseSystem:
    """Rings and grids factorise well and iterate badly; well-connected chains do the reverse."""

    def __init__(self, matrix: sparse.csr_array, name: str):
        self.matrix, self.name = matrix, name
        self.norm = abs(matrix).sum(axis=1).max()
        self.order, self.crowded, self.lu_work = _band_order(matrix)
        self.factorise = self.lu_work <= QUICK_LU_WORK

    @cached_property
    def factors(self) -> Any:
        # These matrices need no pivoting, and minimum degree is slow on a crowded row.
        return linalg.splu(
            self.matrix[self.order][:, self.order].tocsc(),
            permc_spec="NATURAL" if self.crowded else "MMD_AT_PLUS_A",
            diag_pivot_thresh=0,
            options={"SymmetricMode": True},
        )

    def solve(self, rhs: np.ndarray) -> np.ndarray:
        x = np.zeros(len(rhs))
        for _ in range(MAX_ROUNDS):
            residual = rhs - self.matrix @ x
            scale = self.norm * np.abs(x).max() + np.abs(rhs).max()
            if np.abs(residual).max() <= BACKWARD_ERROR * scale:
                return x
            if self.factorise:
                x[self.order] += self.factors.solve(residual[self.order])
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


def dense(matrix: Any) -> np.ndarray:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def is_diagonal(matrix: Any) -> bool:
    entries = matrix.count_nonzero() if sparse.issparse(matrix) else np.count_nonzero(matrix)
    return entries == np.count_nonzero(matrix.diagonal())


def least_eigenvalue(matrix: Any, name: str) -> float:
    """Of a positive definite matrix; found through its inverse, so a tiny one keeps its digits."""
    smallest = matrix.diagonal().min()
    if is_diagonal(matrix):
        return float(smallest)
    if matrix.shape[0] <= DENSE_SIZE or not sparse.issparse(matrix):
        root = np.sqrt(matrix.diagonal())
        inverse = np.linalg.inv(dense(matrix) / root / root[:, None])
        weight = np.sqrt(smallest) / root
        return float(smallest / np.linalg.eigvalsh(inverse * weight * weight[:, None])[-1])
    apply = solver(matrix, name)
    operator = linalg.LinearOperator(matrix.shape, lambda x: apply(smallest * x), dtype=np.float64)
    guess = np.random.default_rng(0).uniform(size=matrix.shape[0])
    return float(smallest / linalg.eigsh(operator, 1, v0=guess, tol=1e-6)[0][0])


def dependent_columns(gram: Any) -> np.ndarray:
    """The columns in a linear dependence, to working precision; none if `gram` has full rank."""
    size = gram.shape[0]
    if is_diagonal(gram):
        return np.arange(0)
    weight = 1 / np.sqrt(gram.diagonal())
    if size <= DENSE_SIZE or not sparse.issparse(gram):
        cosines = dense(gram) * weight * weight[:, None]
        values = np.linalg.eigvalsh(cosines)
        nullity = np.count_nonzero(values < 1e-12 * values[-1])
        if nullity == 0:
            return np.arange(0)
        share = np.linalg.norm(np.linalg.eigh(cosines)[1][:, :nullity], axis=1)
        return np.flatnonzero(share > 1e-4 * share.max())
    # A vector comes back from its image except for its part in the null space.
    cosines = sparse.diags_array(weight) @ gram @ sparse.diags_array(weight)
    probe = np.random.default_rng(0).normal(size=size)
    lost = probe - solve(cosines + 1e-13 * sparse.eye_array(size), cosines @ probe, "phi")
    return np.flatnonzero(np.abs(lost) > 1e-4)
