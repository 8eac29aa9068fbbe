"""Simulating one range of runs to the end, behind a progress bar."""

import math
import threading
from typing import TypedDict

from tdjax.engine.dispatch import dispatch
from tdjax.engine.tasks import Bookmark, Journal, Piece
from tdjax.results.exact import Exact
from tdjax.results.files.progress import Unfinished
from tdjax.results.origin import Origin
from tdjax.results.summary.summary import Summary
from tdjax.simulation.progress import progress


class Hardware(TypedDict):
    """Choices that change the speed, and no run's path."""

    threads: int | None
    engine: str


class Work:
    """One range of runs, and the tally that their values go into."""

    def __init__(self, origin: Origin, start: Unfinished):
        self._origin, self._start, self._updates = origin, start, start.updates
        self.engines: set[str] = set()  # that have run so far

    def finish(self, hardware: Hardware, journal: Journal | None = None) -> Exact | Summary:
        """Simulate what is left of the runs, and return all their values."""
        experiment, (runs, tally, *_) = self._origin.experiment, self._start
        total, lock = math.prod(experiment.grid) * experiment.steps * len(runs), threading.Lock()
        with progress(total, self._updates) as advance:

            def receive(piece: Piece) -> None:
                if piece.values:
                    tally.add(piece)
                with lock:
                    self._updates += piece.updates
                    self.engines.add(piece.engine)
                advance(piece.updates)

            dispatch(experiment, self._origin.seed, runs, receive, journal=journal, **hardware)
        return tally if isinstance(tally, Summary) else Exact(tally.labelled())

    def at(self, bookmark: Bookmark) -> Unfinished:
        """The work as it stands at the bookmark, for saving."""
        return self._start._replace(bookmark=bookmark, updates=self._updates)
