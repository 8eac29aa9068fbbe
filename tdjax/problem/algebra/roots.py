"""Dense equations Aθ = b of which nothing is known: they may have many solutions, or none."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

SINGULAR = 1e-13  # of the terms that were summed to make A
SUSPECT = 1e-10  # an LU's estimate of that share, below which singular values decide
UNMET = 1e-9  # the share of b that a solution may leave


class Root(NamedTuple):
    theta: np.ndarray | None  # None if there is no solution
    free: np.ndarray | None = None  # (d, k): the directions that a singular A ignores


def find_root(A: np.ndarray, b: np.ndarray, sizes: np.ndarray, b_sizes: np.ndarray) -> Root:
    """A solution of Aθ = b if there is one, and the null space of A.

    `sizes` and `b_sizes` bound the terms that were summed to make each entry. They tell a 0 that
    was rounded from a feature with a small unit.
    """
    rows = 1 / _largest(sizes, axis=1)
    columns = 1 / _largest(rows[:, None] * sizes, axis=0)
    A, b = rows[:, None] * A * columns, rows * b
    factors, pivots, failed = lapack.dgetrf(A)
    if not failed and lapack.dgecon(factors, 1.0)[0] > SUSPECT:
        return Root(columns * lapack.dgetrs(factors, pivots, b)[0])
    left, values, right = np.linalg.svd(A)
    kept, parts = values > SINGULAR * max(1, values[0]), left.T @ b
    # Rounding is cleared from the null vectors, as other units would make it large.
    null = np.where(np.abs(right[~kept]) > SINGULAR, right[~kept], 0).T
    free = columns[:, None] * null if null.size else None
    if np.linalg.norm(parts[~kept]) > UNMET * np.linalg.norm(np.abs(b) + rows * b_sizes):
        return Root(None, free)
    return Root(columns * (parts[kept] / values[kept] @ right[kept]), free)


def shortest(theta: np.ndarray, null: np.ndarray | None) -> np.ndarray:
    """θ without its part along the columns of `null`."""
    if null is None or not null.size:
        return theta
    null = null / np.abs(null).max(axis=0)
    return theta - null @ np.linalg.lstsq(null, theta)[0]


def _largest(sizes: np.ndarray, axis: int) -> np.ndarray:
    largest = sizes.max(axis=axis)
    return np.where(largest > 0, largest, 1)
