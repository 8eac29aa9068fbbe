"""Arrays as the compiler holds them: a way to produce the element at any place."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from tdjax.kernel.code import BOOL, INT32, INT64, Code, Value, joined, type_of

Shape = tuple[int, ...]
PIECE_BYTES = 16  # of a table's row, which one instruction both loads and puts in its place


class Index(NamedTuple):
    """`offset + value` along one axis, and `count` − 1 further positions, `step` apart."""

    offset: int = 0
    value: Value | None = None  # known only at run time; an int32 vector if lanes differ in it
    step: int = 0
    count: int = 1  # type: ignore[assignment]

    def times(self, factor: int) -> "Index":
        value = self.value if self.value is None or factor == 1 else self.value * factor
        return Index(self.offset * factor, value, self.step * factor, self.count)

    def plus(self, other: "Index") -> "Index":
        value = self.value or other.value
        if self.value and other.value:
            dtype = INT32 if max(self.value.lanes, other.value.lanes) > 1 else INT64
            value = self.value.astype(dtype) + other.value.astype(dtype)
        count = max(self.count, other.count)
        return Index(self.offset + other.offset, value, self.step + other.step, count)

    @classmethod
    def clamped(cls, value: Value, most: int) -> "Index":
        """The nearest position from 0 to `most`. Every computed index comes through here."""
        if most == 0:
            return cls()
        most, signed = min(most, np.iinfo(value.dtype).max), value.dtype.kind == "i"
        value = (value.intrinsic("smax", 0) if signed else value).intrinsic("umin", most)
        return cls(value=value.astype(INT32 if value.lanes > 1 else INT64))


Place = tuple[Index, ...]


def width_of(place: Place) -> int:
    """How many elements it stands for."""
    return max((index.count for index in place), default=1)


@dataclass(eq=False)
class Array:
    """`at` writes the code for one place. So a chain of operations needs no memory in between."""

    shape: Shape
    dtype: np.dtype
    at: Callable[[Place], Value]
    varying: bool = False  # whether the lanes differ in it
    cost: int = 0  # of producing an element again, in simple instructions
    reads: frozenset["Buffer"] = frozenset()  # the changeable memory that `at` loads from
    aligned: bool = True  # whether it reads that memory only at the place that is asked for
    buffer: "Buffer | None" = None  # if it is simply the contents of one

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @classmethod
    def full(cls, shape: Shape, value: Value) -> "Array":
        return cls(shape, value.dtype, lambda _: value, value.lanes > 1)

    @classmethod
    def derived(
        cls, shape: Shape, dtype: np.dtype, at: Callable[[Place], Value], *sources: "Array"
    ) -> "Array":
        varying, cost = any(x.varying for x in sources), sum(x.cost for x in sources)
        reads = frozenset[Buffer]().union(*(x.reads for x in sources))
        return cls(shape, dtype, at, varying, cost, reads, all(x.aligned for x in sources))

    def moved(self, shape: Shape, origin: Callable[[Place], Place], *indices: "Array") -> "Array":
        """The array whose element at a place is this one's at `origin(place)`."""
        array = Array.derived(shape, self.dtype, lambda p: self.at(origin(p)), self, *indices)
        return replace(array, aligned=not array.reads)

    def stretched(self, shape: Shape, axes: Sequence[int] | None = None) -> "Array":
        """Broadcast to `shape`, in which its own axes are `axes`, or else the first."""
        own = list(zip(axes or range(len(self.shape)), self.shape, strict=True))
        return self.moved(
            shape, lambda place: tuple(place[k] if n > 1 else Index() for k, n in own)
        )


@dataclass(frozen=True, eq=False)
class Buffer:
    """An array in memory, row by row. With several `lanes`, each lane has a copy of its own."""

    code: Code
    pointer: str
    shape: Shape
    dtype: np.dtype
    stride: int = 1  # from an element to the next
    lanes: int = 1
    lane_stride: int = 1
    constant: bool = field(default=False, kw_only=True)

    def array(self) -> Array:
        reads = frozenset([] if self.constant else [self])
        return Array(self.shape, self.dtype, self.load, self.lanes > 1, reads=reads, buffer=self)

    def row(self, index: Index) -> "Buffer":
        """The part at one position of the first axis."""
        pointer = self._pointer(index.times(self.stride * math.prod(self.shape[1:])))
        return replace(self, pointer=pointer, shape=self.shape[1:])

    def load(self, place: Place) -> Value:
        start, pointers, count = self._address(place)
        if not pointers:
            return self._read(start, count)
        if self.constant and self.stride == 1 and place and place[-1] == Index(place[-1].offset):
            column, length = place[-1].offset, self.shape[-1]
            size = min(PIECE_BYTES // self.dtype.itemsize, 1 << length.bit_length() - 1, count)
            if size > 1 and width_of(place) == 1:
                span = size * (2 if min(count, length) >= 4 * size else 1)  # for half the loads
                within = column - min(column - column % span, length - span)
                pieces = [self._read(self._pointer(Index(-within), p), span) for p in pointers]
                return (_column_of if span == size else _column_of_pairs)(pieces, within, size)
        return joined([self._read(pointer, 1) for pointer in pointers])

    def store(self, place: Place, value: Value) -> None:
        start, pointers, count = self._address(place)
        value = value.astype(self._kept)
        values = map(value.lane, range(count)) if pointers else [value.spread(count)]
        for pointer, each in zip(pointers or [start], values, strict=True):
            self.code.write(f"store {each}, ptr {pointer}, align {self.dtype.itemsize}")

    @property
    def _kept(self) -> np.dtype:
        return np.dtype(np.uint8) if self.dtype == BOOL else self.dtype

    def _read(self, pointer: str, count: int) -> Value:
        text = f"load {type_of(self._kept, count)}, ptr {pointer}, align {self.dtype.itemsize}"
        text += ", !invariant.load !{}" * self.constant
        return self.code.value(text, self._kept, count).astype(self.dtype)

    def _address(self, place: Place) -> tuple[str, list[str], int]:
        """Where the elements start, a pointer to each unless they are adjacent, and their count."""
        common = Index(0, None, self.lane_stride, self.lanes) if self.lanes > 1 else Index()
        by_lane, stride = [], self.stride
        for size, index in zip(self.shape[::-1], place[::-1], strict=True):
            if index.value and index.value.lanes > 1:
                by_lane.append((index.value, stride))
                index = index._replace(value=None)
            common, stride = common.plus(index.times(stride)), stride * size
        count = max([common.count, *(value.lanes for value, _ in by_lane)])
        start = self._pointer(common)
        if not by_lane and (count == 1 or common.step == 1):
            return start, [], count
        pointers = []
        for lane in range(count):
            offset = Index(common.step * lane)
            for value, stride in by_lane:
                offset = offset.plus(Index(value=value.lane(lane).astype(INT64)).times(stride))
            pointers.append(self._pointer(offset, start))
        return start, pointers, count

    def _pointer(self, index: Index, base: str | None = None) -> str:
        pointer = base or self.pointer
        for offset in filter(None, (index.value, index.offset and f"i64 {index.offset}")):
            pointer = self.code.assign(
                f"getelementptr {type_of(self._kept)}, ptr {pointer}, {offset}"
            )
        return pointer


def _column_of_pairs(pairs: list[Value], column: int, size: int) -> Value:
    """As `_column_of`, where each lane has loaded two neighbouring pieces of its row at once."""
    halves = pairs[: len(pairs) // 2], pairs[len(pairs) // 2 :]
    first, second = (_column_of(half, column % size, size) for half in halves)
    picks = [k for k in range(2 * len(pairs)) if k // size % 2 == column // size]
    return first.shuffled(picks, second)


def _column_of(pieces: list[Value], column: int, size: int) -> Value:
    """One element of each lane's piece of a row. Neighbouring columns share all but the last step.

    Each shuffle stays within 16 bytes of a register, which is what processors do fastest.
    """
    count = len(pieces) * pieces[0].lanes // size
    vectors = [joined(pieces[k::size]) for k in range(size)]
    while len(vectors) > 1:
        halves = (start + side for start in range(0, count, size) for side in (0, count))
        picks = [half + k for half in halves for k in range(column % 2, size, 2)]
        vectors = [x.shuffled(picks, y) for x, y in zip(vectors[::2], vectors[1::2], strict=True)]
        column //= 2
    return vectors[0]
