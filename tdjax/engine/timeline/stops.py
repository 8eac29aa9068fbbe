"""Where a run pauses: at checkpoints, where a tail average starts, and where a batch ends."""

from typing import NamedTuple, Self

import jax
import numpy as np

from tdjax.engine.arguments import Checkpoints
from tdjax.engine.timeline.batches import Batches, BatchMark
from tdjax.engine.timeline.windows import Segments, WindowMark
from tdjax.kernel.loop import Stops
from tdjax.problem.errors import InputError
from tdjax.problem.parameters import whole

MAX_STEPS = 2**53  # floats count exactly up to here
MAX_CHECKPOINTS = 10**6
LONGEST = 2**31  # steps from a stop to the next


class Marks(NamedTuple):
    """What happens at a stop."""

    windows: WindowMark | None
    batches: BatchMark | None


class Timeline(NamedTuple):
    """All the stops of a job, on the host."""

    checkpoints: np.ndarray
    rows: int  # of records to compile for, so that a short horizon compiles nothing
    windows: Segments | None  # of a tail average
    batches: Batches | None  # of a run's own intervals

    @classmethod
    def of(
        cls, checkpoints: np.ndarray, rows: int, tail: bool, batches: Batches | None = None
    ) -> Self:
        windows = Segments.of(checkpoints) if tail else None
        return cls(checkpoints, max(rows, len(checkpoints)), windows, batches)

    def until(self, steps: int) -> "Timeline":
        """A timeline with one checkpoint, at `steps`, that needs no other compiled code."""
        only, batches = np.array([steps]), self.batches
        if batches is not None:
            batches = Batches.of(only, 0, batches.number)._replace(slots=batches.slots)
        return self.of(only, self.rows, self.windows is not None, batches)

    def due(self, after: int, until: int) -> slice:
        """The checkpoints t with `after` < t ≤ `until`."""
        return slice(*np.searchsorted(self.checkpoints, [after, until], "right").tolist())

    def stops(self, after: int, until: int) -> Stops:
        """The stops in (`after`, `until`], padded with idle ones so that every call has as many."""
        checkpoints, start = self.checkpoints, max(after, 0)
        windows, batches = self.windows, self.batches
        openings = windows.openings if windows else checkpoints[:0]
        ends = batches.times if batches else checkpoints[:0]
        rests = np.arange(start + LONGEST, until, LONGEST)
        times = np.r_[checkpoints, openings, ends, rests, until]
        times = np.unique(times[(after < times) & (times <= until)])
        row = np.searchsorted(checkpoints, times)
        row[checkpoints[row] != times] = -1
        for_each_row = 1 + bool(windows) + (batches.number if batches else 0)
        spare = 0, max(0, self.rows * for_each_row + 1 - len(times))
        marks = jax.tree.map(
            lambda x: np.pad(x, [spare] + [(0, 0)] * (x.ndim - 1)),
            Marks(windows and windows.marks(times, row), batches and batches.marks(times, row)),
        )
        steps = np.pad(np.diff(times, prepend=start), spare).astype(np.uint32)
        return Stops(steps, np.pad(row, spare, constant_values=-1).astype(np.int32), marks)


def checkpoint_steps(checkpoints: Checkpoints, steps: int) -> np.ndarray:
    """Sorted steps that end at `steps`: at most so many, log-spaced, or the ones listed."""
    if np.ndim(checkpoints) == 0:
        count = min(whole("checkpoints", checkpoints, most=MAX_CHECKPOINTS), steps)
        spaced = np.round(np.geomspace(steps, 1, count)[::-1]).astype(np.int64)
        spaced[-1] = steps
        # Early ones would round to the same step, so they follow each other instead.
        index = np.arange(count)
        return np.maximum.accumulate(spaced - index) + index
    if np.ndim(checkpoints) > 1 or not 0 < np.size(checkpoints) <= MAX_CHECKPOINTS:
        raise InputError(
            f"checkpoints: found shape {np.shape(checkpoints)}. Pass a count, or a list of 1 to "
            f"{MAX_CHECKPOINTS:,} steps."
        )
    listed = np.asarray(checkpoints).tolist()
    return np.unique([steps, *(whole("checkpoints", t, least=0, most=steps) for t in listed)])
