"""How one run's arrays map to vector registers, and where they go when they must be stored."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from tdjax.kernel.arrays import Array, Buffer, Index, Place, Shape
from tdjax.kernel.code import Code, Unsupported, Value

UNROLLED = 32  # pieces of an array that are written out in full; more take a loop
STACK_BYTES = 2**12  # A larger buffer goes in the thread's scratch memory.


def pitch_of(size: int, width: int) -> int:
    """From one member's array to the next one's, so that each begins on a whole register."""
    return size + -size % width if size > 1 else size


class Memory:
    """Hands out room on the stack, which LLVM turns into registers where it can, or in scratch."""

    def __init__(self, code: Code, scratch: str):
        self.code, self.scratch, self.scratch_bytes = code, scratch, 0

    def reserve(self, count: int, dtype: np.dtype) -> str:
        if count >= 2**31:
            raise Unsupported(f"an array of {count:,} numbers")
        size = count * dtype.itemsize
        if size <= STACK_BYTES:
            return self.code.allocate(f"[{size} x i8]")
        offset, self.scratch_bytes = self.scratch_bytes, self.scratch_bytes + size + -size % 64 + 64
        return self.code.assign(f"getelementptr i8, ptr {self.scratch}, i64 {offset}")


@dataclass(frozen=True)
class Packing:
    """Each instruction works on `width` adjacent numbers of each of `lanes` members."""

    memory: Memory
    lanes: int = 1
    width: int = 1
    unrolled: int = UNROLLED

    @property
    def code(self) -> Code:
        return self.memory.code

    def is_small(self, shape: Shape) -> bool:
        """Whether the code for an array of this shape is written out without a loop."""
        *outer, last = shape or (1,)
        return math.prod(outer) * -(-last // self.width) <= self.unrolled

    def batches(self, shape: Shape, most: int = 0, width: int = 0) -> Iterator[list[Place]]:
        """An array's places, `most` at a time. A batch is yielded inside any loop that it needs."""
        if not shape or 0 in shape:
            yield [] if shape else [()]
            return
        outer, size = shape[:-1], shape[-1]
        most, width = most or self.unrolled, width or self.width

        def pieces(start: int, stop: int, value: Value | None = None) -> list[Index]:
            """As wide as they can be. The end of a row is cut into powers of two."""
            if start == stop:
                return []
            count = min(width, 1 << (stop - start).bit_length() - 1)
            return [Index(start, value, int(count > 1), count), *pieces(start + count, stop, value)]

        if size <= most * width:
            row = pieces(0, size)
            for places in self.batches(outer, max(most // len(row), 1), 1):
                yield [(*place, piece) for place in places for piece in row]
            return
        stride = min(most, 4) * width
        rest = size - size % stride
        for (place,) in self.batches(outer, 1, 1):
            with self.code.loop(rest, stride) as start:
                yield [(*place, piece) for piece in pieces(0, stride, start)]
            if rest < size:
                yield [(*place, piece) for piece in pieces(rest, size)]

    def places(self, shape: Shape, most: int = 0, width: int = 0) -> Iterator[Place]:
        for batch in self.batches(shape, most, width):
            yield from batch

    def buffer(self, shape: Shape, dtype: np.dtype, varying: bool) -> Buffer:
        lanes = self.lanes if varying else 1
        pitch = pitch_of(math.prod(shape), self.width)
        pointer = self.memory.reserve(lanes * pitch, dtype)
        strides = (lanes, 1) if self.width == 1 else (1, pitch)
        return Buffer(self.code, pointer, shape, dtype, strides[0], lanes, strides[1])

    def copy(self, array: Array, varying: bool = False) -> Buffer:
        buffer = self.buffer(array.shape, array.dtype, varying or array.varying)
        self.write([(buffer, array)])
        return buffer

    def computed(self, array: Array) -> Array:
        """The same array, worked out here and now, so that it reads no memory that may change."""
        if not array.shape:
            return Array.full((), array.at(()))
        if not self.is_small(array.shape):
            return self.copy(array).array()
        values = {place: array.at(place) for place in self.places(array.shape)}
        spare = self.buffer(array.shape, array.dtype, array.varying)  # LLVM drops it if unread.
        for place, value in values.items():
            spare.store(place, value)
        return Array(
            array.shape, array.dtype, lambda p: values.get(p) or spare.load(p), array.varying
        )

    def write(self, pairs: Iterable[tuple[Buffer, Array]]) -> None:
        """Store each array in its buffer, as if all were read before any is written."""
        pairs = [(buffer, array) for buffer, array in pairs if array.buffer is not buffer]
        written, by_shape = (
            {buffer for buffer, _ in pairs},
            dict[Shape, list[tuple[Buffer, Array]]](),
        )
        for buffer, array in pairs:
            if array.reads & written and not array.aligned:
                array = self.computed(array)
            by_shape.setdefault(array.shape, []).append((buffer, array))
        # Arrays of one shape share a loop, and with it their loads and their common terms.
        for shape, group in by_shape.items():
            for place in self.places(shape):
                values = [array.at(place) for _, array in group]
                for (buffer, _), value in zip(group, values, strict=True):
                    buffer.store(place, value)

    def where(self, condition: Value, chosen: Array, otherwise: Array) -> Array:
        def at(place: Place) -> Value:
            return condition.where(chosen.at(place), otherwise.at(place))

        array = Array.derived(chosen.shape, chosen.dtype, at, chosen, otherwise)
        return replace(array, varying=array.varying or condition.lanes > 1)
