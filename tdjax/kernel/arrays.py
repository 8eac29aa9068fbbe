"""Arrays as the compiler holds them: a way to produce the element at any place."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from tdjax.kernel.code import BOOL, INT32, INT64, Code, Value, joined, type_of
from tdjax.kernel.transposing import column_of

Shape = tuple[int, ...]
# Up to this many indices stay in scalar registers, so that their lookups need not queue behind
# the vector arithmetic.
FEW_INDICES = 8


class Index(NamedTuple):
    """`offset + value` along one axis, and `count` − 1 further positions, `step` apart."""

    offset: int = 0
    value: Value | None = None  # known only at run time; an int32 vector if there are several
    step: int = 0
    count: int = 1  # type: ignore[assignment]

    def times(self, factor: int) -> "Index":
        value = self.value if self.value is None or factor == 1 else self.value * factor
        return Index(self.offset * factor, value, self.step * factor, self.count)

    def plus(self, other: "Index") -> "Index":
        value = self.value or other.value
        if self.value and other.value:
            dtype = INT32 if max(self.value.size, other.value.size) > 1 else INT64
            value = self.value.astype(dtype) + other.value.astype(dtype)
        count = max(self.count, other.count)
        return Index(self.offset + other.offset, value, self.step + other.step, count)

    @classmethod
    def clamped(cls, value: Value, most: int) -> "Index":
        """The nearest position from 0 to `most`. Every computed index comes through here."""
        if most == 0:
            return cls()
        if 1 < value.size <= FEW_INDICES:
            each = [_clamped(value.element(k), most).astype(INT32) for k in range(value.size)]
            return cls(value=joined(each).shaped(value.lanes, value.width))
        return cls(value=_clamped(value, most).astype(INT32 if value.size > 1 else INT64))


def _clamped(value: Value, most: int) -> Value:
    value = value.intrinsic("smax", 0) if value.dtype.kind == "i" else value
    return value.intrinsic("umin", min(most, np.iinfo(value.dtype).max))


Place = tuple[Index, ...]


def width_of(place: Place) -> int:
    """How many elements the place stands for."""
    return max((index.count for index in place), default=1)


@dataclass(eq=False)
class Array:
    """An array whose `at(place)` writes the code that produces its elements at that place.

    So a chain of operations needs no memory in between.
    """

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
    """An array in memory, row by row. With several `lanes`, each lane has a copy of its own.

    LLVM may neither merge nor move the loads and stores of a `pinned` buffer. Left alone, it keeps
    more in registers than fits, and then spills what the next instruction is waiting for.
    """

    code: Code
    pointer: str
    shape: Shape
    dtype: np.dtype
    stride: int = 1  # from an element to the next
    lanes: int = 1
    lane_stride: int = 1
    constant: bool = field(default=False, kw_only=True)
    pinned: bool = field(default=False, kw_only=True)

    def array(self) -> Array:
        reads = frozenset([] if self.constant else [self])
        return Array(self.shape, self.dtype, self.load, self.lanes > 1, reads=reads, buffer=self)

    def row(self, index: Index) -> "Buffer":
        """The part at one position of the first axis."""
        pointer = self._pointer(index.times(self.stride * math.prod(self.shape[1:])))
        return replace(self, pointer=pointer, shape=self.shape[1:])

    def load(self, place: Place) -> Value:
        pointers, lanes, width = self._addresses(place)
        is_a_column = width == 1 and place and place[-1] == Index(place[-1].offset)
        if is_a_column and self.constant and self.stride == 1 and len(pointers) > 1:
            column = place[-1].offset

            def read(first: int, count: int) -> list[Value]:
                return [
                    self._read(self._pointer(Index(first - column), x), count) for x in pointers
                ]

            return column_of(read, column, self.shape[-1], lanes, self.dtype.itemsize)
        if self.dtype.kind in "iu" and len(pointers) == width == 1 and lanes <= FEW_INDICES:
            pointers = [self._pointer(Index(lane), pointers[0]) for lane in range(lanes)]
        count = lanes * width // len(pointers)
        return joined([self._read(pointer, count) for pointer in pointers]).shaped(lanes, width)

    def store(self, place: Place, value: Value) -> None:
        pointers, lanes, width = self._addresses(place)
        value = value.astype(self._stored_dtype).spread(lanes, width)
        stretches = value.positions.reshape(len(pointers), 1, -1)
        for pointer, picks in zip(pointers, stretches, strict=True):
            piece = value.shuffled(picks) if len(pointers) > 1 else value
            self.code.write(self._access("store", str(piece), pointer))

    @property
    def _stored_dtype(self) -> np.dtype:
        return np.dtype(np.uint8) if self.dtype == BOOL else self.dtype

    def _access(self, instruction: str, operand: str, pointer: str) -> str:
        instruction += " volatile" * self.pinned
        return f"{instruction} {operand}, ptr {pointer}, align {self.dtype.itemsize}"

    def _read(self, pointer: str, count: int) -> Value:
        text = self._access("load", type_of(self._stored_dtype, count), pointer)
        text += ", !invariant.load !{}" * (self.constant and not self.pinned)
        return self.code.value(text, self._stored_dtype, count).astype(self.dtype)

    def _addresses(self, place: Place) -> tuple[list[str], int, int]:
        """A pointer to each stretch of adjacent elements at a place, and its lanes and width."""
        common, looked_up, stride = Index(), [], self.stride
        for size, index in zip(self.shape[::-1], place[::-1], strict=True):
            if index.value and index.value.size > 1:
                looked_up.append((index.value, stride))
                index = index._replace(value=None)
            common, stride = common.plus(index.times(stride)), stride * size
        lanes = max([self.lanes, *(value.lanes for value, _ in looked_up)])
        width = max([common.count, *(value.width for value, _ in looked_up)])
        start, lane_stride = self._pointer(common), self.lane_stride if self.lanes > 1 else 0
        in_rows = width == 1 or (common.step == 1 and all(x.width == 1 for x, _ in looked_up))
        if in_rows and not looked_up and (lanes == 1 or lane_stride == width):
            return [start], lanes, width
        pointers = []
        for lane, k in np.ndindex(lanes, 1 if in_rows else width):
            offset = Index(lane * lane_stride + k * common.step)
            for value, stride in looked_up:
                own = value.element(value.positions[lane % value.lanes, k % value.width])
                offset = offset.plus(Index(value=own.astype(INT64)).times(stride))
            pointers.append(self._pointer(offset, start))
        return pointers, lanes, width

    def _pointer(self, index: Index, base: str | None = None) -> str:
        pointer = base or self.pointer
        for offset in filter(None, (index.value, index.offset and f"i64 {index.offset}")):
            pointer = self.code.assign(
                f"getelementptr {type_of(self._stored_dtype)}, ptr {pointer}, {offset}"
            )
        return pointer
