"""Primitives that move elements about. Most only change the place that an element is read from."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from jax.lax import GatherScatterMode

from tdjax.kernel.arrays import Array, Buffer, Index, Place, Shape
from tdjax.kernel.code import INT32, Unsupported, Value
from tdjax.kernel.elementwise import maximum, minimum
from tdjax.kernel.packing import Packing

Axes = Sequence[int]


def _broadcast(
    p: Packing, shape: Shape, x: Array, broadcast_dimensions: Axes, **_: object
) -> Array:
    return x.stretched(shape, broadcast_dimensions)


def _transpose(p: Packing, shape: Shape, x: Array, permutation: Axes) -> Array:
    return x.moved(shape, lambda place: tuple(place[k] for k in np.argsort(permutation)))


def _reshape(
    p: Packing, shape: Shape, x: Array, dimensions: Axes | None = None, **_: object
) -> Array:
    if dimensions is not None:
        x = _transpose(p, tuple(x.shape[k] for k in dimensions), x, dimensions)
    if [n for n in shape if n != 1] != [n for n in x.shape if n != 1]:
        return replace(p.copy(x), shape=shape).array()

    def origin(place: Place) -> Place:
        kept = (index for index, n in zip(place, shape, strict=True) if n != 1)
        return tuple(Index() if n == 1 else next(kept) for n in x.shape)

    return x.moved(shape, origin)


def _spaced(place: Place, starts: Sequence[Index], strides: Axes | None = None) -> Place:
    moves = zip(place, starts, strides or [1] * len(place), strict=True)
    return tuple(index.times(stride).plus(start) for index, start, stride in moves)


def _slice(
    p: Packing, shape: Shape, x: Array, start_indices: Axes, strides: Axes | None, **_: object
) -> Array:
    return x.moved(shape, lambda place: _spaced(place, [*map(Index, start_indices)], strides))


def _reverse(p: Packing, shape: Shape, x: Array, dimensions: Axes) -> Array:
    starts = [Index((n - 1) * (axis in dimensions)) for axis, n in enumerate(shape)]
    strides = [-1 if axis in dimensions else 1 for axis in range(len(shape))]
    return x.moved(shape, lambda place: _spaced(place, starts, strides))


def _iota(p: Packing, shape: Shape, dtype: np.dtype, dimension: int, **_: object) -> Array:
    def at(place: Place) -> Value:
        offset, value, step, count = place[dimension]
        steps = p.code.vector(offset + step * k for k in range(max(count, 2)))
        positions = steps.shuffled(np.arange(count)[None])
        return (positions + value.astype(INT32) if value else positions).astype(dtype)

    return Array(shape, dtype, at)


def _put(
    p: Packing, into: Buffer, x: Array, starts: Sequence[Index], strides: Axes | None = None
) -> None:
    for place in p.places(x.shape):
        into.store(_spaced(place, starts, strides), x.at(place))


def _concatenate(p: Packing, shape: Shape, *parts: Array, dimension: int) -> Array:
    whole, start = p.buffer(shape, parts[0].dtype, any(x.varying for x in parts)), 0
    for x in parts:
        _put(p, whole, x, [Index(start * (axis == dimension)) for axis in range(len(shape))])
        start += x.shape[dimension]
    return whole.array()


def _pad(
    p: Packing, shape: Shape, x: Array, fill: Array, padding_config: Sequence[tuple[int, int, int]]
) -> Array:
    """Negative padding is cut off afterwards."""
    low, high, gaps = np.reshape(padding_config, (-1, 3)).T
    padded = tuple((shape - low.clip(max=0) - high.clip(max=0)).astype(int).tolist())
    whole = p.copy(Array.full(padded, fill.at(())), x.varying)
    _put(p, whole, x, [*map(Index, low.clip(0).tolist())], (gaps + 1).tolist())
    return _slice(p, shape, whole.array(), (-low).clip(0).tolist(), None)


def _corner(starts: Sequence[Array], whole: Shape, window: Shape) -> list[Index]:
    axes = zip(starts, whole, window, strict=True)
    return [Index.clamped(start.at(()), size - part) for start, size, part in axes]


def _dynamic_slice(p: Packing, shape: Shape, x: Array, *starts: Array, **_: object) -> Array:
    corner = _corner(starts, x.shape, shape)
    part = x.moved(shape, lambda place: _spaced(place, corner))
    return replace(part, varying=x.varying or any(start.varying for start in starts))


def _dynamic_update(p: Packing, shape: Shape, x: Buffer, part: Array, *starts: Array) -> Array:
    _put(p, x, part, _corner(starts, shape, part.shape))
    return x.array()


class _Windows:
    """Where a gather reads or a scatter writes. Their dimension numbers mean the same, in order."""

    def __init__(self, numbers: Sequence[Axes], whole: Shape, indices: Array, parts: Shape):
        self.window_axes, collapsed, self.indexed, batched, batching = numbers
        self.whole, self.indices = whole, indices
        self.batches = dict(zip(batched, batching, strict=True))
        spanned = (axis for axis in range(len(whole)) if axis not in (*collapsed, *batched))
        self.spans = dict(zip(spanned, self.window_axes, strict=True))
        self.room = [
            n - (parts[self.spans[k]] if k in self.spans else 1) for k, n in enumerate(whole)
        ]

    def find(self, place: Place) -> tuple[Place, list[Value]]:
        """The place in the whole array, clamped, and the conditions under which none was needed."""
        batch = [index for axis, index in enumerate(place) if axis not in self.window_axes]
        found, inside = [Index()] * len(self.whole), []
        for column, axis in enumerate(self.indexed):
            start = self.indices.at((*batch, Index(column)))
            found[axis] = Index.clamped(start, self.room[axis])
            inside.append((start >= 0) & (start <= min(self.room[axis], np.iinfo(start.dtype).max)))
        for axis, source in self.batches.items():
            found[axis] = batch[source]
        for axis, source in self.spans.items():
            found[axis] = found[axis].plus(place[source])
        return tuple(found), inside


def _gather(
    p: Packing,
    shape: Shape,
    x: Array,
    indices: Array,
    dimension_numbers: Sequence[Axes],
    **options: Any,
) -> Array:
    windows = _Windows(dimension_numbers, x.shape, indices, shape)

    def at(place: Place) -> Value:
        origin, inside = windows.find(place)
        value = x.at(origin)
        for condition in inside if options["mode"] == GatherScatterMode.FILL_OR_DROP else ():
            value = condition.where(value, options["fill_value"])
        return value

    return replace(Array.derived(shape, x.dtype, at, x, indices), aligned=False)


def _scatter(
    combine: Callable[[Value, Value], Value] | None,
    p: Packing,
    shape: Shape,
    x: Buffer,
    indices: Array,
    updates: Array,
    **options: Any,
) -> Array:
    """One element at a time, as two may go to the same place."""
    if combine is None and options["update_jaxpr"] is not None:
        raise Unsupported("scatter with a function")
    windows = _Windows(options["dimension_numbers"], shape, indices, updates.shape)
    for place in p.places(updates.shape, 8, width=1):
        target, inside = windows.find(place)
        old, new = x.load(target), updates.at(place)
        new = combine(old, new) if combine else new
        for condition in inside if options["mode"] != GatherScatterMode.CLIP else ():
            new = condition.where(new, old)
        x.store(target, new)
    return x.array()


# These take their first operand as a buffer that they may overwrite.
OVERWRITING: dict[str, Callable[..., Array]] = {
    "dynamic_update_slice": _dynamic_update,
    "scatter": partial(_scatter, None),
    "scatter-add": partial(_scatter, operator.add),
    "scatter-max": partial(_scatter, maximum),
    "scatter-min": partial(_scatter, minimum),
    "scatter-mul": partial(_scatter, operator.mul),
    "scatter-sub": partial(_scatter, operator.sub),
}
LOOKUPS: dict[str, Callable[..., Array]] = {"dynamic_slice": _dynamic_slice, "gather": _gather}
MOVES: dict[str, Callable[..., Array]] = {
    "broadcast_in_dim": _broadcast,
    "concatenate": _concatenate,
    "iota": _iota,
    "pad": _pad,
    "reshape": _reshape,
    "rev": _reverse,
    "slice": _slice,
    "squeeze": lambda p, shape, x, **_: _reshape(p, shape, x),
    "transpose": _transpose,
}
