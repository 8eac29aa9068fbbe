"""Tail averages: the sum over [t/2, t) at every checkpoint t, without a subtraction.

A difference of two running sums would cancel after a large transient. So the run is cut into
segments wherever a window opens, and a window adds up its segments. They form a queue made of two
stacks: the older ones are kept as sums from each to a pivot, and the newer ones as one sum. When a
window opens past the pivot, the queue turns: the pivot moves to the newest segment.
"""

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from tdjax.methods.numerics.arithmetic import Sum, repeat, when
from tdjax.methods.rule import tail_start

LEAST_SLOTS = 16  # so that most horizons share their compiled code


class WindowMark(NamedTuple):
    """What happens to the windows at a stop."""

    opens: Any  # whether a segment begins
    turns: Any  # whether the queue turns
    oldest: Any  # the first segment of the window that ends here
    newest: Any  # the segment that is under way


class Segments(NamedTuple):
    """Where the segments begin and the queue turns, worked out on the host."""

    openings: np.ndarray  # the step at which each segment begins
    oldest: np.ndarray  # by checkpoint: the first segment of its window
    turns: np.ndarray  # by checkpoint: whether the queue turns there
    slots: int

    @classmethod
    def of(cls, checkpoints: np.ndarray) -> Self:
        openings, oldest = np.unique(tail_start(checkpoints), return_inverse=True)
        newest = np.searchsorted(openings, checkpoints, "right") - 1
        turns, index = np.zeros(len(checkpoints), bool), 0
        while index < len(checkpoints):
            turns[index] = True
            index = max(index + 1, int(np.searchsorted(oldest, newest[index])))
        slots = 1 << int((newest - oldest).max()).bit_length()
        return cls(openings, oldest, turns, max(slots, LEAST_SLOTS))

    def marks(self, times: np.ndarray, row: np.ndarray) -> WindowMark:
        """The marks of the stops at `times`. `row` has the checkpoint at each, or −1."""
        newest = np.searchsorted(self.openings, times, "right") - 1
        opens, turns = self.openings[newest] == times, self.turns[row] & (row >= 0)
        return WindowMark(
            opens, turns, self.oldest[row].astype(np.uint32), newest.astype(np.uint32)
        )


class Windows(NamedTuple):
    """The queue that one run keeps. A segment is one vector: Σ w θ, followed by Σ w."""

    ring: Array  # of segments; before the pivot, each holds its sum with those up to the pivot
    newer: Sum  # of the finished segments since the pivot

    @classmethod
    def of(cls, slots: int, theta: Array) -> Self:
        ring = jnp.zeros((slots, len(theta) + 1), theta.dtype)
        return cls(ring, Sum.of(ring[0]))

    def opened(self, mark: WindowMark, sums: tuple[Array, Array]) -> "Windows":
        """With a new segment begun. `sums` are those of the segment that ends here."""
        segment, slots = jnp.append(*sums), len(self.ring)
        ring = self.ring.at[(mark.newest - 1) % slots].set(segment).at[mark.newest % slots].set(0)
        return Windows(ring, self.newer.plus(segment))

    def turned(self, mark: WindowMark) -> "Windows":
        def add(count: Array, carry: Windows) -> Windows:
            slot = (mark.newest - 1 - count) % len(self.ring)
            total = carry.newer.plus(carry.ring[slot])
            return Windows(carry.ring.at[slot].set(total.value), total)

        def turn(windows: Windows) -> Windows:
            empty, count = Sum.of(jnp.zeros_like(self.newer.value)), mark.newest - mark.oldest
            ring, _ = repeat(count, len(self.ring), add, Windows(windows.ring, empty))
            return Windows(ring, empty)

        return when(mark.turns, turn, self)

    def sums(self, mark: WindowMark, sums: tuple[Array, Array]) -> tuple[Array, Array]:
        """Σ w θ and Σ w of the window that ends here, given those of the segment under way."""
        finished = self.ring[mark.oldest % len(self.ring)] + self.newer.value
        return finished[:-1] + sums[0], finished[-1] + sums[1]
