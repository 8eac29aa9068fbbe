"""Primitives that are lowered by writing them in plain JAX, in terms of others."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import ndtri

from tdjax.kernel.code import Unsupported
from tdjax.kernel.linalg import LINEAR_ALGEBRA
from tdjax.kernel.threefry import RANDOM

MAX_SORTED = 256


def _position_of(
    extreme: Callable[..., Array], x: Array, axes: Sequence[int], index_dtype: np.dtype
) -> Array:
    """The first extreme element's, or the first NaN's."""
    found = (x == extreme(x, axes, keepdims=True)) | (x != x)
    positions = lax.broadcasted_iota(index_dtype, x.shape, axes[0])
    return jnp.where(found, positions, x.shape[axes[0]]).min(axes)


def _cumulative(combine: Callable[..., Array], x: Array, axis: int, reverse: bool) -> Array:
    rows = jnp.moveaxis(jnp.flip(x, axis) if reverse else x, axis, 0)
    later = lax.scan(lambda total, row: (combine(total, row),) * 2, rows[0], rows[1:])[1]
    totals = jnp.moveaxis(jnp.concatenate([rows[:1], later]), 0, axis)
    return jnp.flip(totals, axis) if reverse else totals


def _sort(*arrays: Array, dimension: int, num_keys: int, **_: object) -> list[Array]:
    """Each element goes to its rank, found by comparing all pairs. NaN comes last."""
    rows = [jnp.moveaxis(x, dimension, -1) for x in arrays]
    if (size := rows[0].shape[-1]) > MAX_SORTED:
        raise Unsupported(f"a sort of over {MAX_SORTED} numbers")
    before = jnp.tri(size, k=-1, dtype=bool)
    for key in reversed(rows[:num_keys]):
        x, y = key[..., None, :], key[..., None]
        less, more = (x < y) | ((x == x) & (y != y)), (y < x) | ((y == y) & (x != x))
        before = less | (~more & jnp.broadcast_to(before, less.shape))
    rank = before.sum(-1, dtype=np.int32)
    positions = lax.broadcasted_iota(np.int32, rank.shape, rank.ndim - 1)
    order = jnp.put_along_axis(positions, rank, positions, -1, inplace=False)
    return [jnp.moveaxis(jnp.take_along_axis(x, order, -1), -1, dimension) for x in rows]


def _in_total_order(x: Array) -> Array:
    """Integers in the order of floats, where −NaN < −∞, −0 < 0 and ∞ < NaN."""
    if x.dtype.kind != "f":
        return x
    bits = x.view(f"i{x.dtype.itemsize}")
    return jnp.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


def _top(x: Array, k: int, axis: int, **_: object) -> tuple[Array, Array]:
    """The k largest and their positions, one at a time. Of equals, the first comes first."""
    keys, positions = _in_total_order(x), lax.broadcasted_iota(np.int32, x.shape, axis)
    least = keys.min()

    def take(left: Array, _: None) -> tuple[Array, Array]:
        largest = jnp.where(left, keys, least).max(axis, keepdims=True)
        found = lax.argmax(left & (keys == largest), axis, np.int32)
        return left & (positions != jnp.expand_dims(found, axis)), found

    order = jnp.moveaxis(lax.scan(take, jnp.ones(x.shape, bool), length=k)[1], 0, axis)
    return jnp.take_along_axis(x, order, axis), order


def _convolution(
    x: Array, taps: Array, padding: Sequence[tuple[int, int]], **options: Any
) -> Array:
    """As `jnp.convolve` and `jnp.correlate` ask for it."""
    spacings = options["window_strides"], options["lhs_dilation"], options["rhs_dilation"]
    plain = x.shape[:-1] == taps.shape[:-1] == (1, 1) and {*spacings} == {(1,)}
    if not plain or {*options["dimension_numbers"]} != {(0, 1, 2)}:
        raise Unsupported("a convolution other than that of two vectors")
    dtype = options["preferred_element_type"] or x.dtype
    ((low, high),) = padding
    x = lax.pad(x.ravel().astype(dtype), np.zeros((), dtype), [(low, high, 0)])
    count = len(x) - taps.size + 1

    def add(k: Array, total: Array) -> Array:
        return total + taps[0, 0, k].astype(dtype) * lax.dynamic_slice(x, [k], [count])

    return lax.fori_loop(0, taps.size, add, jnp.zeros(count, dtype))[None, None]


def _split(x: Array, sizes: Sequence[int], axis: int) -> list[Array]:
    ends = np.cumsum(sizes).tolist()
    return [
        lax.slice_in_dim(x, end - n, end, axis=axis) for n, end in zip(sizes, ends, strict=True)
    ]


def _tile(x: Array, reps: Sequence[int]) -> Array:
    for axis, count in enumerate(reps):
        x = lax.concatenate([x] * count, axis)
    return x


def _inverse_erf(x: Array) -> Array:
    """By the normal quantile, or near 0, where that loses digits, by the series."""
    z = x * (math.sqrt(math.pi) / 2)
    series = z * (1 + z**2 / 3 + 7 * z**4 / 30 + 127 * z**6 / 630)
    return jnp.where(abs(x) < 0.02, series, -jnp.sign(x) * ndtri((1 - abs(x)) / 2) / math.sqrt(2))


EXPANSIONS: dict[str, Callable[..., Any]] = {
    **LINEAR_ALGEBRA,
    **RANDOM,
    "argmax": partial(_position_of, jnp.max),
    "argmin": partial(_position_of, jnp.min),
    "conv_general_dilated": _convolution,
    "cumlogsumexp": partial(_cumulative, jnp.logaddexp),
    "cummax": partial(_cumulative, lax.max),
    "cummin": partial(_cumulative, lax.min),
    "cumprod": partial(_cumulative, lax.mul),
    "cumsum": partial(_cumulative, lax.add),
    "erf_inv": _inverse_erf,
    "fmuladd": lambda x, y, z: x * y + z,
    "le_to": lambda x, y: _in_total_order(x) <= _in_total_order(y),
    "lt_to": lambda x, y: _in_total_order(x) < _in_total_order(y),
    "one_minus_square": lambda x: (1 - x) * (1 + x),
    "polynomial": lambda x, *terms, **_: reduce(lambda total, a: total * x + a, terms[::-1]),
    "sort": _sort,
    "split": _split,
    "stack": lambda *xs, axis: lax.concatenate([jnp.expand_dims(x, axis) for x in xs], axis),
    "tile": _tile,
    "top_k": _top,
    "unstack": lambda x, axis: [lax.index_in_dim(x, k, axis, False) for k in range(x.shape[axis])],
}
