"""Feature matrices: one row per state, of full column rank, and scaled so that φ∞ = 1.

`baird` and `collision` are the exceptions: they are as published.

Families with a notion of nearness lay the states on a line, in order. For a grid numbered row by
row, `np.kron(for_rows, for_columns)` is the product basis.

A list in place of one number, as in `fourier(50, dim=[2, 4])`, gives a list of matrices. A result
labels them with those numbers.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from tdjax.problem.algebra import Matrix, MatrixLike
from tdjax.problem.algebra.linear import dense
from tdjax.problem.errors import InputError
from tdjax.problem.model.validation import MAX_STATES
from tdjax.problem.parameters import between, whole
from tdjax.problem.spectrum import spectrum
from tdjax.problem.sweeps import sweepable

__all__ = [
    "aggregation",
    "baird",
    "baird_theta0",
    "collision",
    "fourier",
    "gaussian",
    "hat",
    "polynomial",
    "radial_basis",
    "spectrum",
    "stack",
    "tabular",
    "tile_coding",
]

DENSE_ENTRIES = 2**20  # matrices that are mostly zeros come as scipy.sparse past this size
MAX_ENTRIES = 500_000_000


def tabular(n_states: int) -> Matrix:
    """The identity matrix: dense up to 1,024 states and sparse beyond.

    Args:
        n_states: the number of rows and of columns.

    >>> tabular(2)
    array([[1., 0.],
           [0., 1.]])
    """
    return aggregation(n_states, n_states)


@sweepable
def aggregation(n_states: int, dim: int = 4) -> Matrix:
    """Indicators of `dim` groups of consecutive states, as equal as can be; sparse if large.

    Args:
        n_states, dim: the numbers of rows and of columns.

    >>> aggregation(5, dim=2).T
    array([[1., 1., 1., 0., 0.],
           [0., 0., 0., 1., 1.]])
    """
    n = whole("n_states", n_states, 1, MAX_STATES)
    dim, state = whole("dim", dim, 1, n), np.arange(n)
    return _indicators(state, state * dim // n, (n, dim))


@sweepable
def tile_coding(
    n_states: int, tilings: int = 4, tiles: int = 4, *, visited: np.ndarray | None = None
) -> Matrix:
    """Indicators of the tiles in several evenly shifted partitions of the line; sparse if large.

    Plain tile coding is linearly dependent. Of the tiles that begin at one state only the first
    is kept, which leaves a basis of the same span.

    Args:
        n_states: the number of rows.
        tilings: the number of partitions.
        tiles: the number of tiles' widths in the line.
        visited: (n,) bool, the states on which the columns must be independent. Pass
            `mrp.stationary > 0` if some states are terminal.

    >>> tile_coding(100, tilings=4, tiles=5).shape
    (100, 20)
    """
    n = whole("n_states", n_states, 1, MAX_STATES)
    tiles, tilings = whole("tiles", tiles, 1, n), whole("tilings", tilings, 1, MAX_ENTRIES // n)
    states = np.arange(n) if visited is None else np.flatnonzero(visited)
    shift = np.arange(tilings)[:, None]
    tile = (states * tiles * tilings + shift * n) // (n * tilings) + shift * (tiles + 1)
    _, first, tile = np.unique(tile.ravel(), return_index=True, return_inverse=True)
    kept = np.zeros(len(first), dtype=bool)
    kept[np.unique(first % len(states), return_index=True)[1]] = True
    row, column = np.tile(states, tilings)[kept[tile]], (kept.cumsum() - 1)[tile[kept[tile]]]
    return _indicators(row, column, (n, kept.sum()))


@sweepable
def gaussian(n_states: int, dim: int = 8, count: int | None = None, seed: int = 0) -> np.ndarray:
    """A matrix of independent normal entries, or a stack of such matrices.

    Args:
        n_states, dim: the numbers of rows and of columns.
        count: gives a stack (count, n, dim), whose first matrix is the one without `count`.
        seed: chooses the entries.

    >>> gaussian(50, dim=8, count=16).shape
    (16, 50, 8)
    """
    n, dim = _shape(n_states, dim)
    rng = np.random.default_rng(whole("seed", seed, 0))
    return _unit(rng.standard_normal(_stacked(n, dim, count)))


@sweepable
def polynomial(n_states: int, dim: int = 4) -> np.ndarray:
    """Polynomials of degree below `dim`, in Legendre's basis, which is well conditioned.

    Args:
        n_states, dim: the numbers of rows and of columns.

    >>> polynomial(3, dim=2).T.round(2)
    array([[ 0.71,  0.71,  0.71],
           [-0.71,  0.  ,  0.71]])
    """
    n, dim = _shape(n_states, dim)
    return _unit(np.polynomial.legendre.legvander(np.linspace(-1, 1, n), dim - 1))


@sweepable
def fourier(n_states: int, dim: int = 8) -> np.ndarray:
    """The cosine basis: cos(πkx) for k below `dim`, with state s at x = (s + ½)/n.

    Args:
        n_states, dim: the numbers of rows and of columns.

    >>> fourier(2, dim=2).T.round(2)
    array([[ 0.82,  0.82],
           [ 0.58, -0.58]])
    """
    n, dim = _shape(n_states, dim)
    return _unit(np.cos(np.pi * np.outer((np.arange(n) + 0.5) / n, np.arange(dim))))


@sweepable
def radial_basis(n_states: int, dim: int = 8, width: float = 0.7) -> np.ndarray:
    """Gaussian bumps at evenly spaced centres.

    Args:
        n_states, dim: the numbers of rows and of columns.
        width: a bump's standard deviation, as a multiple of the distance between centres.

    >>> radial_basis(9, dim=3).argmax(axis=0)
    array([0, 4, 8])
    """
    return _unit(np.exp(-0.5 * (_offsets(n_states, dim) / between("width", width, 0.1, 2)) ** 2))


@sweepable
def hat(n_states: int, dim: int = 4) -> np.ndarray:
    """Linear interpolation between evenly spaced knots, as on Boyan's chain.

    Args:
        n_states, dim: the numbers of rows and of columns.

    >>> hat(3, dim=2).T
    array([[1. , 0.5, 0. ],
           [0. , 0.5, 1. ]])
    """
    return np.maximum(0, 1 - np.abs(_offsets(n_states, dim)))


def baird(n_states: int = 7) -> np.ndarray:
    """The (n, n + 1) features of Baird's counterexample, whose columns are dependent.

    State s has 2 in column s and 1 in the last column; the last state has 1 and 2.

    Args:
        n_states: the number of rows, n.

    >>> baird(3)
    array([[2., 0., 0., 1.],
           [0., 2., 0., 1.],
           [0., 0., 1., 2.]])
    """
    n, _ = _shape(n_states, n_states)
    own = np.r_[np.full(n - 1, 2.0), 1]
    return np.c_[np.diag(own), 3 - own]


def baird_theta0(n_states: int = 7) -> np.ndarray:
    """The usual first iterate for `baird`: ones, but 10 for the last state's own feature.

    Args:
        n_states: the number of states, which is one less than that of the weights.

    >>> baird_theta0()
    array([ 1.,  1.,  1.,  1.,  1.,  1., 10.,  1.])
    """
    return np.r_[np.ones(whole("n_states", n_states, 1, MAX_STATES) - 1), 10, 1]


@sweepable
def collision(
    n_states: int = 8, dim: int = 6, active: int = 3, count: int | None = None, seed: int = 0
) -> np.ndarray:
    """The Collision task's features: each state has ones in `active` random columns of `dim`.

    States draw independently, so two may look alike, and the columns may be dependent.

    Args:
        n_states, dim: the numbers of rows and of columns.
        active: the number of ones in a row.
        count, seed: as for `gaussian`.

    >>> collision(count=50).sum(axis=-1).mean().item()
    3.0
    """
    n, dim = _shape(n_states, dim)
    rng = np.random.default_rng(whole("seed", seed, 0))
    order = rng.random(_stacked(n, dim, count)).argsort(axis=-1)
    return (order < whole("active", active, 1, dim)).astype(float)


def stack(matrices: Sequence[MatrixLike]) -> np.ndarray:
    """Matrices of different widths as one (count, n, d) stack, padded with columns of zeros.

    Args:
        matrices: (n, d) matrices, dense or sparse, for the same states. Padding changes no result.

    >>> stack([fourier(50, dim=2), fourier(50, dim=8)]).shape
    (2, 50, 8)
    """
    shapes = [np.shape(matrix) for matrix in matrices]
    if not shapes or any(len(shape) != 2 or shape[0] != shapes[0][0] for shape in shapes):
        raise InputError(
            f"matrices: found shapes {shapes}. Give (n, d) matrices with one number of rows."
        )
    width = whole(
        "width", max(d for _, d in shapes), 1, MAX_ENTRIES // (shapes[0][0] * len(shapes))
    )
    padded = np.zeros((len(shapes), shapes[0][0], width))
    for layer, matrix, (_, dim) in zip(padded, matrices, shapes, strict=True):
        layer[:, :dim] = dense(matrix)
    return padded


def _shape(n_states: int, dim: int) -> tuple[int, int]:
    n = whole("n_states", n_states, 1, MAX_STATES)
    return n, whole("dim", dim, 1, min(n, MAX_ENTRIES // n))


def _stacked(n: int, dim: int, count: int | None) -> tuple[int, ...]:
    if count is None:
        return n, dim
    return whole("count", count, 1, MAX_ENTRIES // (n * dim)), n, dim


def _offsets(n_states: int, dim: int) -> np.ndarray:
    """From each state to each of `dim` evenly spaced centres, in spacings."""
    n, dim = _shape(n_states, dim)
    return (np.arange(n) * (dim - 1) / max(n - 1, 1))[:, None] - np.arange(dim)


def _unit(phi: np.ndarray) -> np.ndarray:
    return phi / np.linalg.norm(phi, axis=-1, keepdims=True).max(axis=-2, keepdims=True)


def _indicators(row: np.ndarray, column: np.ndarray, shape: tuple[int, int]) -> Matrix:
    height = np.full(len(row), 1 / np.sqrt(np.bincount(row).max()))
    phi = sparse.csr_array((height, (row, column)), shape=shape)
    return phi.toarray() if shape[0] * shape[1] <= DENSE_ENTRIES else phi
