"""Where the batches of each checkpoint end, worked out on the host.

A run stores its running sum wherever a batch ends. The sum is needed only until that batch's
checkpoint, so a few slots serve in turn, however long the run is.
"""

import heapq
from typing import Any, NamedTuple, Self

import numpy as np

from tdjax.engine.clock import Clock

UNUSED = 0  # the slot that takes the sum at a stop where no batch ends


class BatchMark(NamedTuple):
    """What a stop does for the batches."""

    slot: Any  # to store the sum in
    ends: Any  # at a checkpoint: the slot of each of its batches
    length: Clock  # of those batches; 0 if there are too few iterates


class Batches(NamedTuple):
    times: np.ndarray  # at which some batch ends
    slot: np.ndarray  # that takes the sum at each of those times
    ends: np.ndarray  # (checkpoints, batches): the slot of each batch's end
    lengths: np.ndarray  # by checkpoint
    slots: int

    @classmethod
    def of(cls, checkpoints: np.ndarray, burn_in: int, count: int) -> Self:
        lengths = (checkpoints - burn_in).clip(0) // count
        times, index = np.unique(
            burn_in + np.outer(lengths, np.arange(1, count + 1)), return_inverse=True
        )
        index, needed_until = index.reshape(-1, count), np.zeros_like(times)
        np.maximum.at(needed_until, index, checkpoints[:, None])
        slot = _reused_slots(times, needed_until)
        # Rounded up, so that most horizons share their compiled code.
        return cls(times, slot, slot[index], lengths, 1 << int(slot.max()).bit_length())

    @property
    def number(self) -> int:
        return self.ends.shape[1]

    def marks(self, times: np.ndarray, row: np.ndarray) -> BatchMark:
        """The marks of the stops at `times`. `row` has the checkpoint at each, or −1."""
        nearest = np.searchsorted(self.times, times).clip(max=len(self.times) - 1)
        slot = np.where(self.times[nearest] == times, self.slot[nearest], UNUSED).astype(np.uint32)
        return BatchMark(slot, self.ends[row], Clock.at(self.lengths[row]))


def _reused_slots(times: np.ndarray, needed_until: np.ndarray) -> np.ndarray:
    """A slot for each time: one whose sum is no longer needed, or else a new one."""
    slots, held = [], list[tuple[int, int]]()
    for time, until in zip(times.tolist(), needed_until.tolist(), strict=True):
        is_free = held and held[0][0] < time
        slots.append(heapq.heappop(held)[1] if is_free else UNUSED + 1 + len(held))
        heapq.heappush(held, (until, slots[-1]))
    return np.array(slots, np.uint32)
