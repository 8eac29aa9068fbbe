"""Products ΦᵀMΦ of sparse matrices. A full row of Φ fills one, so it may stay unformed."""

from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from tdjax.problem.algebra import Matrix

CROWDED = 32  # a row of Φ with more non-zeros than this
ALWAYS_FORMED = 2000**2  # entries of a product
MAX_FILL = 10  # entries of a larger product, for each non-zero of its factors
SAMPLED_COLUMNS = 32
LARGE_TABLE = 300  # dense indicators with more columns are multiplied as sparse ones


class Gram(LinearOperator):
    """ΦᵀMΦ, applied one factor at a time."""

    def __init__(self, phi: Matrix, middle: sparse.sparray):
        super().__init__(np.float64, (phi.shape[1], phi.shape[1]))
        self.phi, self.middle = sparse.csr_array(phi), sparse.csr_array(middle)
        self.crowded = np.diff(self.phi.indptr) > CROWDED

    def _matmat(self, x: np.ndarray) -> np.ndarray:
        return self.phi.T @ (self.middle @ (self.phi @ x))

    _matvec = _matmat

    def _adjoint(self) -> "Gram":
        return Gram(self.phi, self.middle.T)

    _transpose = _adjoint

    def __abs__(self) -> "Gram":
        """|Φ|ᵀ|M||Φ|, which bounds the size of each entry."""
        return Gram(abs(self.phi), abs(self.middle))

    @property
    def size(self) -> int:
        """The numbers stored, as for a sparse matrix."""
        return self.phi.nnz + self.middle.nnz

    def fills_in(self) -> bool:
        """Whether the product would be large, and far larger than its factors."""
        dim, limit = self.shape[0], max(ALWAYS_FORMED, MAX_FILL * self.size)
        if dim**2 <= limit or not self.crowded.any():
            return False
        if int(np.diff(self.phi.indptr).max()) ** 2 > limit:
            return True
        columns = np.random.default_rng(0).choice(dim, SAMPLED_COLUMNS)
        sample = self.phi.T @ (self.middle @ self.phi[:, columns])
        return sample.nnz / SAMPLED_COLUMNS * dim > limit

    @cached_property
    def _halves(self) -> list[tuple[sparse.sparray, sparse.sparray]]:
        """Pairs with ΦᵀMΦ = Σ leftᵀ right. MΦ would copy a crowded row to each state before it."""
        phi, middle, crowded = self.phi, self.middle, self.crowded
        return [
            (phi, middle[:, ~crowded] @ phi[~crowded]),
            (middle[:, crowded].T @ phi, phi[crowded]),
        ]

    def diagonal(self) -> np.ndarray:
        return np.sum([(left * right).sum(axis=0) for left, right in self._halves], axis=0)

    def tocsr(self) -> sparse.csr_array:
        if not self.crowded.any():
            return sparse.csr_array(self.phi.T @ (self.middle @ self.phi))
        return sparse.csr_array(sum(left.T @ right for left, right in self._halves))

    def toarray(self) -> np.ndarray:
        return self.tocsr().toarray()

    def without_crowded_rows(self) -> sparse.csr_array:
        """A sparse matrix whose difference from the product has rank 2 for each such row."""
        kept = ~self.crowded
        return Gram(self.phi[kept], self.middle[kept][:, kept]).tocsr()

    def factors(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        """Φ and R, with xᵀ(ΦᵀMΦ)x = ‖RΦx‖².

        M + Mᵀ must be a graph's Laplacian plus a diagonal that is not negative, as it is for D and
        for D(I − γP). R has a row for each edge, and one for each entry of that diagonal.
        """
        middle = (self.middle + self.middle.T) / 2
        edges, state = sparse.triu(middle, 1, "coo"), sparse.eye_array(len(self.crowded)).tocsr()
        rows = sparse.vstack([state[edges.row] - state[edges.col], state], "csr")
        weight = np.r_[-edges.data, middle.sum(axis=1)]
        return self.phi, sparse.diags_array(np.sqrt(weight[weight > 0])) @ rows[weight > 0]


Product: TypeAlias = Matrix | Gram  # a (d, d) matrix ΦᵀMΦ, in whichever form is cheapest


def gram(phi: Matrix, middle: sparse.sparray) -> Product:
    """ΦᵀMΦ for a sparse M: dense if Φ is, else sparse, or a `Gram` if it would fill in."""
    if isinstance(phi, np.ndarray):
        is_table = phi.shape[1] > LARGE_TABLE and np.count_nonzero(phi) <= len(phi)
        return Gram(phi, middle).toarray() if is_table else phi.T @ (middle @ phi)
    product = Gram(phi, middle)
    return product if product.fills_in() else product.tocsr()
