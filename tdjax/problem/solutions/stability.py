"""Whether mean dynamics converge, and whether eᵀAe is an error."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from tdjax.problem.algebra import linear
from tdjax.problem.algebra.gram import Product
from tdjax.problem.algebra.roots import Root
from tdjax.problem.analysis import NO_SOLUTION

MAX_EIGENVALUES = 2000
ROUNDING = 1e-12
NOT_ZERO = 1e-4  # rounding can split a repeated eigenvalue 0 by far more than its own size


def unstable_eigenvalue(matrix: np.ndarray) -> complex | None:
    """The worst eigenvalue, if one makes θ grow, or circle for ever."""
    values = np.linalg.eigvals(matrix)
    size = np.abs(values).max()
    circling = (values.real <= ROUNDING * size) & (np.abs(values.imag) > NOT_ZERO * size)
    values = values[(values.real < -ROUNDING * size) | circling]
    return values[values.real.argmin()] if values.size else None


def cautions(
    matrix: Callable[[], Product],
    live: np.ndarray,
    root: Root,
    name: str,
    remedy: Callable[[], str],
) -> list[str]:
    """A warning if ẋ = b − Mx does not converge over the `live` coordinates, and else none.

    M is `matrix()`, which is built only if it is small enough to check.
    """
    if root.theta is None:
        return [f"{NO_SOLUTION} to converge to."]
    if live.sum() > MAX_EIGENVALUES:
        return [
            f"The mean dynamics may diverge: {name} has {live.sum():,} rows, and its eigenvalues "
            f"are checked only up to {MAX_EIGENVALUES:,}."
        ]
    value = unstable_eigenvalue(linear.dense(linear.block(matrix(), live)))
    if value is None:
        return []
    shown = f"{value.real:.4g}" + (f" ± {abs(value.imag):.4g}i" if value.imag else "")
    return [f"The mean dynamics diverge: {name} has the eigenvalue {shown}. {remedy()}"]


def why_indefinite(A: np.ndarray, sizes: np.ndarray) -> str | None:
    """Why eᵀAe is no error, or None. `sizes` are those of the terms in A's diagonal entries."""
    weight = 1 / np.sqrt(np.where(sizes > 0, sizes, 1))
    symmetric = linear.scaled(linear.symmetric_part(A), weight)
    failed = lapack.dpotrf(symmetric + ROUNDING * np.eye(len(A)))[1]
    return "A + Aᵀ is not positive semidefinite, so eᵀAe can be negative" if failed else None
