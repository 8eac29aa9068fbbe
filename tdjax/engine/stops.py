"""Where a run pauses: at each checkpoint, and half way to it if a tail average starts there."""

from typing import Any, NamedTuple, Self

import numpy as np

from tdjax.engine.clock import Clock
from tdjax.problem.errors import InputError
from tdjax.problem.parameters import whole

MAX_STEPS = 2**53  # floats count exactly up to here
MAX_CHECKPOINTS = 10**6
LEAST_SLOTS = 16


class Stops(NamedTuple):
    """What the scan scans over."""

    time: Clock
    due: Any  # whether to measure here
    save: Any  # the slot to bank the running sums in; None without a tail average
    load: Any  # the slot of the sums that the tail average leaves out


class Timeline(NamedTuple):
    """All the stops of a job, on the host."""

    time: np.ndarray
    checkpoint: np.ndarray  # its index, or −1 at a stop that measures nothing
    save: np.ndarray | None
    load: np.ndarray | None
    slots: int

    @classmethod
    def of(cls, checkpoints: np.ndarray, tail: bool, size: int = 0) -> Self:
        """Idle stops pad it to `size` checkpoints, so that a short horizon compiles nothing."""
        index = np.arange(max(size, len(checkpoints)))
        times = checkpoints[np.minimum(index, len(checkpoints) - 1)]
        measured = np.where(index < len(checkpoints), index, -1)
        if not tail:
            return cls(times, measured, None, None, 0)
        # Windows close in the order in which they open, so a ring holds them. Slot 0 is a bin.
        open_windows = (
            np.searchsorted(checkpoints // 2, checkpoints, "right") - index[measured >= 0]
        )
        slots = max(LEAST_SLOTS, 1 << int(open_windows.max()).bit_length())
        slot, none = np.where(measured < 0, 0, 1 + index % (slots - 1)), np.zeros_like(index)
        columns = (times // 2, times), (none - 1, measured), (slot, none), (none, slot)
        time, checkpoint, save, load = map(np.concatenate, columns)
        order = np.argsort(time, kind="stable")
        return cls(time[order], checkpoint[order], save[order], load[order], slots)

    def leg(self, after: int = -1, until: int = MAX_STEPS) -> Stops:
        """The stops of the stretch `after` < t ≤ `until`. The others stay, but do nothing."""
        inside = (after < self.time) & (self.time <= until)
        time = Clock.at(np.minimum(self.time, until))
        due = inside & (self.checkpoint >= 0)
        if self.save is None or self.load is None:
            return Stops(time, due, None, None)
        return Stops(time, due, (self.save * inside).astype(np.uint32), self.load.astype(np.uint32))


def checkpoint_steps(checkpoints: Any, steps: int) -> np.ndarray:
    """Sorted steps that end at `steps`: at most so many, log-spaced, or the ones listed."""
    if np.ndim(checkpoints) == 0:
        count = min(whole("checkpoints", checkpoints, most=MAX_CHECKPOINTS), steps)
        spaced = np.round(np.geomspace(steps, 1, count)[::-1]).astype(np.int64)
        spaced[-1] = steps
        # Early ones would round to the same step, so they follow each other instead.
        index = np.arange(count)
        return np.maximum.accumulate(spaced - index) + index
    if np.ndim(checkpoints) > 1 or not 0 < len(checkpoints) <= MAX_CHECKPOINTS:
        raise InputError(
            f"checkpoints: found shape {np.shape(checkpoints)}. Pass a count, or a list of 1 to "
            f"{MAX_CHECKPOINTS:,} steps."
        )
    listed = np.asarray(checkpoints).tolist()
    return np.unique([steps, *(whole("checkpoints", t, least=0, most=steps) for t in listed)])
