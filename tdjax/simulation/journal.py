"""A simulation that keeps its progress in a file, and begins where that file left off."""

import os
import time
import warnings
from os import PathLike
from pathlib import Path

import jax
from jax.experimental import multihost_utils

from tdjax import __version__
from tdjax.engine.bookmark import Bookmark
from tdjax.problem.errors import InputError
from tdjax.results import room, spans
from tdjax.results.exact import Exact
from tdjax.results.files import contents, netcdf
from tdjax.results.files.progress import Unfinished, begun
from tdjax.results.merging import joined
from tdjax.results.origin import Origin
from tdjax.results.summary.summary import Summary
from tdjax.simulation.work import Hardware, Work

LEAST_INTERVAL = 10.0  # seconds between saves
WORK_PER_SAVE = 50  # A slow save is made rarer, so saving never takes over a 50th of the time.


class Journal:
    def __init__(self, path: str | PathLike[str], origin: Origin, runs: range, overwrite: bool):
        self.file, self.origin, self.runs = netcdf.destination("out", path), origin, runs
        self.interval, self._stamp = LEAST_INTERVAL, _stamp(self.file)
        self.bookmark: Bookmark | None = None
        self._finished: Exact | Summary | None = None
        self._unfinished: Unfinished | None = None
        if netcdf.occupied(self.file):
            try:
                self._read()
            except ValueError as reason:
                if not overwrite:
                    raise InputError(f"out: {reason} {contents.REMEDY}") from None

    def complete(self, hardware: Hardware) -> Exact | Summary:
        """Simulate what the file lacks of the runs. It keeps any others that it has."""
        _meet_other_hosts("read")
        experiment, done = self.origin.experiment, self._finished.spans if self._finished else []
        if missing := spans.without([self.runs], done):
            exact = room.keeps_samples(experiment, spans.count(missing + done))
            if isinstance(self._finished, Exact) and not exact:
                warnings.warn(f"With these runs, {self.file} becomes a summary.", stacklevel=3)
            exact &= not isinstance(self._finished, Summary)
            netcdf.remove_drafts(self.file)
            if self._unfinished:
                missing = spans.without(missing, [self._unfinished.runs])
                self._finish(self._unfinished, exact, hardware)
            for runs in missing:
                self._finish(begun(experiment, runs, exact), exact, hardware)
        _meet_other_hosts("written")
        assert self._finished is not None
        kept = self._finished
        return kept.only(self.runs) if isinstance(kept, Exact) else kept

    def write(self, bookmark: Bookmark) -> None:
        began = time.monotonic()
        self._write(self._work.at(bookmark))
        self.interval = max(LEAST_INTERVAL, WORK_PER_SAVE * (time.monotonic() - began))

    def _finish(self, unfinished: Unfinished, exact: bool, hardware: Hardware) -> None:
        self._work, self.bookmark = Work(self.origin, unfinished), unfinished.bookmark
        kept = self._work.finish(hardware, self)
        if self._finished:
            kept = joined(self.origin.experiment, [self._finished, kept], exact)
        self._finished = kept
        self._write(None)

    def _read(self) -> None:
        with contents.opened(self.file) as found:
            found.require_same(self.origin)
            missing = spans.without([self.runs], found.spans)
            if found.exact and not missing:
                self._finished = found.finished()  # It has all the runs, and stays untouched.
                return
            if missing and found.pending:
                self._require_resumable(found)
            total = spans.count(spans.union([self.runs, *found.spans]))
            if total > len(self.runs) and not (
                found.exact and room.keeps_samples(self.origin.experiment, total)
            ):
                raise InputError(
                    f"{self.file} holds runs {spans.shown(found.spans)}, and a summary cannot "
                    "leave some out. Ask for all of them."
                )
            self._finished, self._unfinished = found.finished(), found.unfinished()

    def _require_resumable(self, found: contents.Contents) -> None:
        about = f"{self.file} holds unfinished work on runs {spans.shown(found.pending)}"
        if spans.without(found.pending, [self.runs]):
            raise InputError(f"{about}. To carry on, ask for these at least.")
        if found.version != __version__:
            raise InputError(f"{about}, which only tdjax {found.version} can carry on.")

    def _write(self, unfinished: Unfinished | None) -> None:
        if contents.is_writer() and _stamp(self.file) not in (self._stamp, None):
            spare = self.file.with_stem(f"{self.file.stem}-{self.runs.start}-{os.getpid()}")
            contents.write(spare, self.origin, self._finished, unfinished)
            raise InputError(
                f"out: something else wrote {self.file} meanwhile, so this job's work is in "
                f"{spare}. Give each job a file of its own, and merge them."
            )
        contents.write(self.file, self.origin, self._finished, unfinished)
        self._stamp = _stamp(self.file)


def _meet_other_hosts(point: str) -> None:
    """One host writes the file, and none may read it meanwhile."""
    if jax.process_count() > 1:
        multihost_utils.sync_global_devices(f"tdjax: out is {point}")


def _stamp(file: Path) -> tuple[int, int] | None:
    return (file.stat().st_ino, file.stat().st_mtime_ns) if file.exists() else None
