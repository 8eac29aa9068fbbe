"""Turning the rows that lanes look up in a table into vectors that each hold one column."""

from collections.abc import Callable

import numpy as np

from tdjax.kernel.code import Value, joined

PIECE_BYTES = 16  # Processors shuffle fastest within pieces of a register that are this long.


def column_of(
    read: Callable[[int, int], list[Value]], column: int, length: int, lanes: int, itemsize: int
) -> Value:
    """One column of the lanes' rows, which have `length` numbers.

    `read(first, count)` loads some adjacent columns of each lane's row. Neighbouring columns ask
    for the same loads and share most shuffles, so LLVM keeps one copy of those.
    """
    size = min(PIECE_BYTES // itemsize, 1 << length.bit_length() - 1, lanes)  # of a piece
    if size == 1:
        return joined(read(column, 1)).shaped(lanes, 1)
    span = size * (2 if min(lanes, length) >= 4 * size else 1)  # Two at once halve the loads.
    first = min(column - column % span, length - span)
    loads, (piece, within) = read(first, span), divmod(column - first, size)
    if span == size:
        return _from_pieces(loads, within, size)
    low, high = (_from_pieces(x, within, size) for x in (loads[: lanes // 2], loads[lanes // 2 :]))
    picks = np.array([[k] for k in range(2 * lanes) if k // size % 2 == piece])
    return low.shuffled(picks, high)


def _from_pieces(loads: list[Value], column: int, size: int) -> Value:
    """The number at `column` in each piece of `size` numbers. Each round halves the candidates."""
    count = len(loads) * loads[0].size // size
    vectors = [joined(loads[k::size]) for k in range(size)]
    while len(vectors) > 1:
        halves = (start + side for start in range(0, count, size) for side in (0, count))
        picks = np.array([[half + k] for half in halves for k in range(column % 2, size, 2)])
        vectors = [x.shuffled(picks, y) for x, y in zip(vectors[::2], vectors[1::2], strict=True)]
        column //= 2
    return vectors[0].shaped(count, 1)
