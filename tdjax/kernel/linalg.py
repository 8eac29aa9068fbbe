"""Factorisations of small real matrices in plain JAX, with LAPACK's conventions.

Each is a loop over rows whose body has fixed shapes, so its code is short at any size.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import jaxpr_as_fun

from tdjax.kernel.batching import batched
from tdjax.kernel.code import Unsupported

MOST_SWEEPS = 60  # of Jacobi's method, which needs about 10
MOST_ROTATED = 128  # rows. Past that LAPACK is many times faster, so XLA should run the job.


def _counting(n: int) -> Array:
    return lax.iota(np.int32, n)


def _at(x: Array, k: Array, axis: int = 0) -> Array:
    return lax.dynamic_index_in_dim(x, k, axis, keepdims=False, allow_negative_indices=False)


def _with(x: Array, k: Array, row: Array) -> Array:
    return lax.dynamic_update_index_in_dim(x, row, k, 0, allow_negative_indices=False)


def _swapped(x: Array, i: Array, j: Array) -> Array:
    return _with(_with(x, i, _at(x, j)), j, _at(x, i))


def _scale(x: Array) -> Array:
    """A power of two near the largest entry. Divided by it, x has squares that stay in range."""
    info = jnp.finfo(x.dtype)
    bits = jnp.maximum(abs(x).max(), info.tiny).view(f"i{x.dtype.itemsize}")
    return (bits >> info.nmant << info.nmant).view(x.dtype)


def _norm(x: Array) -> Array:
    return jnp.linalg.norm(x / (scale := _scale(x))) * scale


def _lu(a: Array) -> tuple[Array, Array, Array]:
    """Gaussian elimination with row pivots: both factors in one matrix, the swaps, the order."""
    rows, columns = map(_counting, a.shape)

    def eliminate(a: Array, k: Array) -> tuple[Array, Array]:
        pivot = lax.argmax(jnp.where(rows >= k, abs(_at(a, k, 1)), -1), 0, np.int32)
        a = _swapped(a, k, pivot)
        row, column = _at(a, k), _at(a, k, 1)
        factors = (column / jnp.where(_at(row, k) == 0, 1, _at(row, k)))[:, None]
        reduced = jnp.where(columns == k, factors, a - factors * row)
        return jnp.where((rows > k)[:, None] & (columns >= k), reduced, a), pivot

    a, pivots = lax.scan(eliminate, a, _counting(min(a.shape)))
    return a, pivots, _order(pivots, len(a))


def _order(pivots: Array, permutation_size: int) -> Array:
    """Of the rows, after each has been swapped with its pivot in turn."""
    start = _counting(permutation_size)
    return lax.fori_loop(0, len(pivots), lambda k, x: _swapped(x, k, pivots[k]), start)


def _cholesky(a: Array) -> Array:
    """NaN unless the matrix is positive definite. Only its lower triangle is read."""
    rows = _counting(len(a))

    def eliminate(a: Array, k: Array) -> tuple[Array, Array]:
        column = _at(a, k, 1)
        column = jnp.where(rows >= k, column / jnp.sqrt(_at(column, k)), 0)
        return a - jnp.outer(column, column), column

    factor = lax.scan(eliminate, a, rows)[1].T
    return jnp.where((factor.diagonal() > 0).all(), factor, np.nan)


def _triangular_solve(
    a: Array, b: Array, left_side: bool, lower: bool, transpose_a: bool, **options: bool
) -> Array:
    if transpose_a == left_side:
        a, lower = a.T, not lower
    rows = _counting(len(a))

    def substitute(x: Array, k: Array) -> tuple[Array, Array]:
        column, row = _at(a, k, 1), _at(x, k)
        row = row if options["unit_diagonal"] else row / _at(column, k)
        return x - jnp.outer(column, row), row  # This spoils only the rows that are done.

    x = lax.scan(substitute, b if left_side else b.T, rows, reverse=not lower)[1]
    return x if left_side else x.T


def _qr(a: Array, full_matrices: bool, pivoting: bool = False, **_: object) -> tuple[Array, Array]:
    """By Householder's reflections."""
    if pivoting:
        raise Unsupported("a QR factorisation with pivots")
    rows, count = _counting(len(a)), len(a) if full_matrices else min(a.shape)

    def reflect(columns: Array, mirror: tuple[Array, Array]) -> tuple[Array, Any]:
        normal, weight = mirror
        return columns - jnp.outer(columns @ normal * weight, normal), mirror

    def eliminate(columns: Array, k: Array) -> tuple[Array, Any]:
        x = jnp.where(rows >= k, _at(columns, k), 0)
        head, length = _at(x, k), jnp.copysign(_norm(x), _at(x, k))
        needed = ((rows > k) & (x != 0)).any()
        normal = jnp.where(rows == k, 1, x / jnp.where(needed, head + length, 1))
        return reflect(columns, (normal, jnp.where(needed, 1 + head / length, 0)))

    columns, mirrors = lax.scan(eliminate, a.T, _counting(min(a.shape)))
    q = lax.scan(reflect, jnp.eye(count, len(a), dtype=a.dtype), mirrors, reverse=True)[0]
    return q.T, jnp.triu(columns.T[:count])


def _orthogonalised(rows: Array) -> Array:
    """Jacobi's method: rotate pairs of rows until all are orthogonal."""
    eps, width = jnp.finfo(rows.dtype).eps, rows.shape[1]
    pairs = np.array(np.triu_indices(len(rows), 1), np.int32).T
    pairs = pairs[pairs.sum(1).argsort(stable=True)]  # so that few wait for the pair before

    def rotate(carry: tuple[Array, Array], pair: Array) -> tuple[tuple[Array, Array], None]:
        (rows, moved), (i, j) = carry, pair
        x, y = _at(rows, i), _at(rows, j)
        xx, yy, xy = x @ x, y @ y, x @ y
        # A row that is only rounding error would never settle.
        needed = (xy**2 > width * eps**2 * xx * yy) & (jnp.minimum(xx, yy) > eps**2 / width)
        gap = (xx - yy) / 2
        tangent = jnp.where(needed, xy / (gap + jnp.copysign(jnp.sqrt(gap**2 + xy**2), gap)), 0)
        cosine = lax.rsqrt(1 + tangent**2)
        x, y = jnp.stack([cosine * (x + tangent * y), cosine * (y - tangent * x)])
        return (_with(_with(rows, i, x), j, y), moved | needed), None

    def sweep(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        return *lax.scan(rotate, (carry[0], jnp.bool(False)), pairs)[0], carry[2] + 1

    start = rows, jnp.bool(True), jnp.int32(0)
    return lax.while_loop(lambda carry: carry[1] & (carry[2] < MOST_SWEEPS), sweep, start)[0]


def _svd(a: Array, full_matrices: bool, compute_uv: bool, **_: object) -> list[Array]:
    """The values, U and Vᵀ. A pair of vectors may have the opposite sign to LAPACK's."""
    if len(a) > a.shape[1]:
        values, *vectors = _svd(a.T, full_matrices, compute_uv)
        return [values, *(x.T for x in vectors[::-1])]
    if len(a) > MOST_ROTATED:
        raise Unsupported(f"the singular values or eigenvalues of over {MOST_ROTATED} rows")
    scale = _scale(a)
    a = jnp.where(scale < np.inf, a / scale, np.nan)
    rows = _orthogonalised(_qr(a, False)[1])  # R has the same V, and needs fewer sweeps.
    values = jax.vmap(_norm)(rows) * scale
    order = jnp.argsort(-values, dtype=np.int32)
    if not compute_uv:
        return [values[order]]
    v = _qr(rows[order].T, full_matrices)[0]  # This also finds directions for the rows of zeros.
    u, r = _qr(a @ v[:, : len(a)], False)
    return [values[order], jnp.where(r.diagonal() < 0, -u, u), v.T]


def _eigh(a: Array, lower: bool, **_: object) -> tuple[Array, Array]:
    """Once a shift leaves no eigenvalue negative, the singular vectors are the eigenvectors."""
    a = jnp.where(jnp.tri(len(a), dtype=bool) == lower, a, a.T)
    vectors = _svd(a + _norm(a) * jnp.eye(len(a), dtype=a.dtype), False, True)[2]
    values = (vectors @ a * vectors).sum(1)
    order = jnp.argsort(values, dtype=np.int32)
    return vectors[order].T, values[order]


def _linear_solve(*arrays: Array, const_lengths: Any, jaxprs: Any) -> list[Array]:
    """Of its four functions, the other three are there only for derivatives."""
    start = const_lengths.matvec + const_lengths.vecmat
    constants = arrays[start : start + const_lengths.solve]
    return jaxpr_as_fun(jaxprs.solve)(*constants, *arrays[sum(const_lengths) :])


LINEAR_ALGEBRA: dict[str, Callable[..., Any]] = {
    "cholesky": partial(batched, 2, _cholesky),
    "custom_linear_solve": _linear_solve,
    "eigh": partial(batched, 2, _eigh),
    "lu": partial(batched, 2, _lu),
    "lu_pivots_to_permutation": partial(batched, 1, _order),
    "qr": partial(batched, 2, _qr),
    "svd": partial(batched, 2, _svd),
    "triangular_solve": partial(batched, 2, _triangular_solve),
}
