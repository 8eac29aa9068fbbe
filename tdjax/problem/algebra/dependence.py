"""Matrices ΦᵀMΦ of dependent features: their null vectors, and solving with them regardless."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from scipy import sparse
from scipy.linalg import lapack, solve_triangular

from tdjax.problem.algebra import linear
from tdjax.problem.algebra.gram import Gram, Product
from tdjax.problem.algebra.sparse_system import BACKWARD_ERROR, MAX_ROUNDS
from tdjax.problem.errors import InputError

NULL = 1e-12  # an eigenvalue below this share of the largest may be 0
ROUNDING = 1e-14  # in an eigenvector, times the largest eigenvalue over its distance from the rest
PROBE_SHIFT, SOLVING_SHIFT = 1e-13, 1e-9  # of the diagonal
PROBE_LOST = 1e-4  # of a random vector's length; each null direction takes about 1


def null_vectors(gram: Product) -> np.ndarray:
    """Columns that a Gram matrix takes to 0, to working precision, whatever the features' units.

    They are a basis of the null space if `is_dense(gram)`; otherwise one random vector at most.
    """
    if linear.is_diagonal(gram):
        return np.zeros((gram.shape[0], 0))
    weight = 1 / np.sqrt(gram.diagonal())
    cosines = linear.scaled(gram, weight)
    found = _null_basis(linear.dense(cosines)) if linear.is_dense(gram) else _probed(cosines)
    return weight[:, None] * found


def eliminated(gram: np.ndarray) -> np.ndarray:
    """A basis of null vectors, by pivoted Cholesky: far quicker, where a dependence is exact."""
    weight = 1 / np.sqrt(gram.diagonal())
    upper, order, rank, _ = lapack.dpstrf(linear.scaled(gram, weight), tol=NULL)
    parts = solve_triangular(upper[:rank, :rank], upper[:rank, rank:])
    null = np.r_[np.where(np.abs(parts) > NULL, -parts, 0), np.eye(len(gram) - rank)]
    return weight[:, None] * null[np.argsort(order)]


def _null_basis(cosines: np.ndarray) -> np.ndarray:
    values = np.linalg.eigvalsh(cosines)
    nullity = np.count_nonzero(values < NULL * values[-1])
    null = np.zeros((len(values), nullity))
    if nullity:
        # The other columns must get an exact 0: in small units their rounding would be large.
        found = np.linalg.eigh(cosines)[1][:, :nullity]
        involved = np.linalg.norm(found, axis=1) > ROUNDING * values[-1] / values[nullity]
        if involved.all():
            return found
        null[involved] = np.linalg.eigh(linear.block(cosines, involved))[1][:, :nullity]
    return null


def _probed(cosines: Product) -> np.ndarray:
    """One null vector or none: the part of a random vector that solving for its image loses."""
    size = cosines.shape[0]
    probe = np.random.default_rng(0).normal(size=size)
    for back in islice(_solutions(cosines, cosines @ probe, np.full(size, PROBE_SHIFT), "phi"), 3):
        if np.linalg.norm(probe - back) < PROBE_LOST:
            return np.zeros((size, 0))
    return (probe - back)[:, None]


def solve(matrix: Product, rhs: np.ndarray, name: str, shortest: bool = False) -> np.ndarray:
    """One of the many solutions of `matrix` x = rhs. Only the `shortest` depends on the units."""
    diagonal, sizes = matrix.diagonal(), abs(matrix)
    shift = SOLVING_SHIFT * (np.full_like(diagonal, np.median(diagonal)) if shortest else diagonal)
    for x in islice(_solutions(matrix, rhs, shift, name), MAX_ROUNDS):
        residual, scale = rhs - matrix @ x, sizes @ np.abs(x) + np.abs(rhs)
        if np.abs(residual / diagonal).max() <= 2 * BACKWARD_ERROR * (scale / diagonal).max():
            return x
    raise InputError(
        f"{name}: its {len(rhs):,} equations are dependent, and too ill-conditioned to solve. Drop "
        "the dependent features, or give them like units."
    )


def _solutions(
    matrix: Product, rhs: np.ndarray, shift: np.ndarray, name: str
) -> Iterator[np.ndarray]:
    """Ever better solutions, from the matrix made regular by `shift` (iterated Tikhonov)."""
    nearly, x = linear.solver(_shifted(matrix, shift), name), np.zeros(len(rhs))
    while True:
        x = nearly(rhs + shift * x)
        yield x


def _shifted(matrix: Product, shift: np.ndarray) -> Product:
    """`matrix` with `shift` added to its diagonal."""
    if isinstance(matrix, Gram):
        middle = sparse.block_diag([matrix.middle, sparse.diags_array(shift)])
        return Gram(sparse.vstack([matrix.phi, sparse.eye_array(len(shift))]), middle)
    return matrix + sparse.diags_array(shift)
