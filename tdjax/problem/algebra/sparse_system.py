"""Large sparse linear systems, solved to a checked residual by factors or by iteration."""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from tdjax.problem.algebra.gram import Gram, Product
from tdjax.problem.errors import InputError

BACKWARD_ERROR = 1e-13
MAX_ROUNDS = 40
QUICK_LU_WORK = 1e8  # multiplications
MAX_LU_WORK = 1e11
MAX_KRYLOV = 10**7  # numbers in the extra vectors that an iteration keeps
PRECONDITIONER_SHIFT = 1e-6  # of the diagonal; without its crowded rows a Gram may be singular


class SparseSystem:
    """Solves `weights` @ `matrix` x = rhs, where `weights` scales the rows to a unit diagonal.

    Rings and grids factorise well and iterate badly; well-connected chains do the reverse.
    A Gram is never factorised whole: the factors of its sparse part speed up the iteration.
    """

    def __init__(self, matrix: Product, weights: sparse.sparray, name: str):
        self.name = name
        self.sizes = linalg.aslinearoperator(weights) @ linalg.aslinearoperator(abs(matrix))
        if isinstance(matrix, Gram):
            self.matrix = linalg.aslinearoperator(weights) @ matrix
            # Each crowded row can take the iteration two steps, which a restart would forget.
            self.memory = 30 + min(2 * int(matrix.crowded.sum()), MAX_KRYLOV // matrix.shape[0])
            shift = PRECONDITIONER_SHIFT * sparse.eye_array(matrix.shape[0])
            self.sparse_part = sparse.csr_array(weights @ matrix.without_crowded_rows() + shift)
        else:
            self.matrix = self.sparse_part = sparse.csr_array(weights @ matrix)
        self.order, self.crowded, self.lu_work = _band_order(self.sparse_part)
        self.factorise = self.lu_work <= QUICK_LU_WORK

    @cached_property
    def factors(self) -> linalg.SuperLU:
        # These matrices need no pivoting, and minimum degree is slow on a crowded row.
        return linalg.splu(
            self.sparse_part[self.order][:, self.order].tocsc(),
            permc_spec="NATURAL" if self.crowded else "MMD_AT_PLUS_A",
            diag_pivot_thresh=0,
            options={"SymmetricMode": True},
        )

    def guess(self, rhs: np.ndarray) -> np.ndarray | None:
        """A start for `solve` by BiCGSTAB, which is four times as quick, or None if that fails."""
        if self.factorise or not rhs.any():
            return None
        size = np.abs(rhs).max()
        with np.errstate(all="ignore"):
            x, failed = linalg.bicgstab(self.matrix, rhs / size, rtol=1e-14, maxiter=100)
        return None if failed else size * x

    def solve(self, rhs: np.ndarray, guess: np.ndarray | None = None) -> np.ndarray:
        x = np.zeros(len(rhs)) if guess is None else guess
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

    def by_factors(self, rhs: np.ndarray) -> np.ndarray:
        """The solution for the sparse part of the matrix, unchecked."""
        x = np.empty(len(rhs))
        x[self.order] = self.factors.solve(rhs[self.order])
        return x

    def _step_by_factors(self, residual: np.ndarray) -> np.ndarray:
        if self.matrix is self.sparse_part:
            return self.by_factors(residual)
        preconditioned = self.matrix @ linalg.LinearOperator(self.matrix.shape, self.by_factors)
        step, _ = linalg.lgmres(preconditioned, residual, rtol=1e-8, maxiter=4, inner_m=self.memory)
        return self.by_factors(step)


def _band_order(matrix: sparse.csr_array) -> tuple[np.ndarray, bool, float]:
    """A narrow-band order with crowded rows last; whether any are crowded; and LU's work in it."""
    pattern = sparse.csr_array(abs(matrix) + abs(matrix.T))
    degree = np.diff(pattern.indptr)
    crowded = degree > max(10 * np.median(degree), np.sort(degree)[-100])
    inner = pattern[~crowded][:, ~crowded]
    band = csgraph.reverse_cuthill_mckee(inner, symmetric_mode=True)
    order = np.r_[np.flatnonzero(~crowded)[band], np.flatnonzero(crowded)]
    inner = inner[band][:, band]
    width = np.arange(len(band)) - np.minimum.reduceat(inner.indices, inner.indptr[:-1])
    return order, bool(crowded.any()), np.square(width + crowded.sum(), dtype=np.float64).sum()
