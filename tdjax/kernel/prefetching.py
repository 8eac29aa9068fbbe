"""Asking for the rows of large tables a few steps before they are read.

An earlier stage has taken a whole block of steps already, so the indices that it gives are known.
"""

import math

from tdjax.kernel.arrays import Array, Buffer, Index
from tdjax.kernel.code import Value
from tdjax.kernel.program import Node, Program

STEPS_AHEAD = 3
CACHED = 2**21  # bytes. The rows of a smaller table come soon enough unasked.
LINE = 64  # bytes that the processor fetches at once
MOST_LINES = 48  # for one lookup; more would hold up the step's own loads


def prefetch_rows(step: Program, known: dict[Node, Array]) -> None:
    """For each lookup in `step` whose table and index are both among the `known` inputs."""
    for name, inputs, _, _ in step.operations:
        if name == "dynamic_slice" and len(inputs) > 1 and {*inputs[:2]} <= known.keys():
            table, index = (known[x] for x in inputs[:2])
            if table.buffer and table.shape[0] * _row_bytes(table.buffer) > CACHED:
                _prefetch(table.buffer, index.at(()))


def _prefetch(table: Buffer, indices: Value) -> None:
    code, size = table.code, _row_bytes(table)
    offsets = [*range(0, size, LINE)]
    if size % LINE and LINE % size:  # Such a row may reach into one more line.
        offsets.append(size - 1)
    if indices.size * len(offsets) > MOST_LINES:
        return
    code.declarations["prefetch"] = "declare void @llvm.prefetch.p0(ptr, i32, i32, i32)"
    for lane in range(indices.size):
        row = table.row(Index.clamped(indices.element(lane), table.shape[0] - 1))
        for offset in offsets:
            line = code.assign(f"getelementptr i8, ptr {row.pointer}, i64 {offset}")
            code.write(f"call void @llvm.prefetch.p0(ptr {line}, i32 0, i32 3, i32 1)")


def _row_bytes(table: Buffer) -> int:
    return table.stride * math.prod(table.shape[1:]) * table.dtype.itemsize
