"""Linear algebra that never makes a large sparse matrix dense."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from tdjax.problem.algebra import Matrix, is_sparse
from tdjax.problem.algebra.gram import Gram, Product
from tdjax.problem.algebra.sparse_system import SparseSystem

DENSE_SIZE = 1_500


def solve(matrix: Product, rhs: np.ndarray, name: str) -> np.ndarray:
    """x with `matrix` x = rhs, for one column or many. The diagonal must be > 0."""
    return solver(matrix, name, guess=not isinstance(matrix, Gram))(rhs)


def solver(matrix: Product, name: str, guess: bool = False) -> Callable[[np.ndarray], np.ndarray]:
    """`solve` as a function of rhs. A `guess` speeds it up unless `matrix` is nearly singular."""
    diagonal = matrix.diagonal()
    if is_dense(matrix):
        rows = dense(matrix) / diagonal[:, None]
        return lambda rhs: np.linalg.solve(rows, (rhs.T / diagonal).T)
    system = SparseSystem(matrix, sparse.diags_array(1 / diagonal), name)

    def one_column(rhs: np.ndarray) -> np.ndarray:
        rhs = rhs / diagonal
        return system.solve(rhs, system.guess(rhs) if guess else None)

    return lambda rhs: np.apply_along_axis(one_column, 0, rhs)


def is_dense(matrix: Product) -> bool:
    """Whether `matrix` is an array, or small enough to become one."""
    return isinstance(matrix, np.ndarray) or matrix.shape[0] <= DENSE_SIZE


def dense(matrix: Product) -> np.ndarray:
    return matrix.toarray() if is_sparse(matrix) or isinstance(matrix, Gram) else matrix


def column_sizes(matrix: Product) -> np.ndarray:
    """The largest absolute entry of each column, dense or sparse."""
    return dense(abs(matrix).max(axis=0)).ravel()


def block(matrix: Product, kept: np.ndarray) -> Product:
    """The rows and columns where `kept` is True."""
    if kept.all():
        return matrix
    if isinstance(matrix, Gram):
        return Gram(matrix.phi[:, kept], matrix.middle)
    return matrix[kept][:, kept]


def scaled(matrix: Product, weight: np.ndarray) -> Product:
    """`matrix` with each row and each column multiplied by its weight."""
    if isinstance(matrix, np.ndarray):
        return matrix * weight * weight[:, None]
    weights = sparse.diags_array(weight)
    if isinstance(matrix, Gram):
        return Gram(matrix.phi @ weights, matrix.middle)
    return weights @ matrix @ weights


def symmetric_part(matrix: Product) -> Product:
    if isinstance(matrix, Gram):
        return Gram(matrix.phi, symmetric_part(matrix.middle))
    return (matrix + matrix.T) / 2


def is_diagonal(matrix: Product) -> bool:
    if isinstance(matrix, Gram):
        return False
    entries = matrix.count_nonzero() if is_sparse(matrix) else np.count_nonzero(matrix)
    return entries == np.count_nonzero(matrix.diagonal())


def least_eigenvalue(matrix: Product, name: str) -> float:
    """A positive definite matrix's least eigenvalue, from the inverse so as to keep its digits."""
    smallest = matrix.diagonal().min()
    if is_diagonal(matrix):
        return float(smallest)
    weight = 1 / np.sqrt(matrix.diagonal())
    cosines, relative = scaled(matrix, weight), np.sqrt(smallest) * weight
    if is_dense(matrix):
        inverted = scaled(np.linalg.inv(dense(cosines)), relative)
        return float(smallest / np.linalg.eigvalsh(inverted)[-1])
    apply = solver(cosines, name)
    operator = linalg.LinearOperator(
        matrix.shape, lambda x: relative * apply(relative * x), dtype=np.float64
    )
    guess = np.random.default_rng(0).uniform(size=matrix.shape[0])
    return float(smallest / linalg.eigsh(operator, 1, v0=guess, tol=1e-6)[0][0])


def equal(a: Matrix, b: Matrix) -> bool:
    if a.shape != b.shape or sparse.issparse(a) != sparse.issparse(b):
        return False
    return not (a != b).sum()


def padded(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """The arrays in one stack, with NaN where one is shorter than another along some axis."""
    stack = np.full((len(arrays), *np.max([x.shape for x in arrays], axis=0)), np.nan)
    for layer, array in zip(stack, arrays, strict=True):
        layer[*map(slice, array.shape)] = array
    return stack
