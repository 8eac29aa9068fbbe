"""What is left to simulate. It does not depend on the machine, so another can carry on from it."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from tdjax.engine.job import Place


class Task(NamedTuple):
    """Some runs of some variants, and how far they have come."""

    place: Place
    runs: range
    reported: int = -1  # The result has their checkpoints up to this step.
    done: int = -1  # steps; fewer than those reported if the runs had to begin again
    carries: list[Any] | None = None  # their state by then, with runs on the first axis

    def only(self, runs: slice) -> "Task":
        carries = self.carries and [x[runs] for x in self.carries]
        return self._replace(runs=self.runs[runs], carries=carries)

    def afresh(self) -> "Task":
        return self._replace(done=-1, carries=None)


class Piece(NamedTuple):
    """Finished values, and the indices of the whole result that they belong at."""

    place: tuple[int, slice, slice, slice, slice]  # chain, matrices, variants, steps, runs
    values: dict[str, np.ndarray]
    updates: int  # the work done for it
    engine: str


Bookmark = list[Task]


class Journal(Protocol):
    """Where `dispatch` saves what is left to do. It writes only while no thread is working."""

    bookmark: Bookmark | None  # the tasks to begin with; None for the whole experiment
    interval: float  # seconds until the next bookmark is wanted

    def write(self, bookmark: Bookmark) -> None: ...
