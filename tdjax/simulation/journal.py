"""A simulation that keeps its progress in a file, and begins where that file left off."""

import time
from os import PathLike

from tdjax.engine.tasks import Bookmark
from tdjax.problem.errors import InputError, warn
from tdjax.results import room, spans
from tdjax.results.files import atomic, contents, netcdf
from tdjax.results.files.contents import KEEP_IT, Finished
from tdjax.results.files.progress import Unfinished, begun
from tdjax.results.identity.pooling import Source, require_reproduced
from tdjax.results.merging import joined
from tdjax.results.origin import Origin
from tdjax.results.result import Result
from tdjax.results.summary.summary import Summary
from tdjax.simulation import hosts
from tdjax.simulation.rescue import Unsaved, rescue
from tdjax.simulation.work import Hardware, Work

LEAST_INTERVAL = 10.0  # seconds between saves
WORK_PER_SAVE = 50  # A slow save is made rarer, so saving never takes over a 50th of the time.


class Journal:
    """The file of `out=`: its finished runs, and the bookmark of any that are under way."""

    def __init__(self, path: str | PathLike[str], origin: Origin, runs: range, overwrite: bool):
        self.file, self.origin, self.runs = atomic.destination("out", path), origin, runs
        self.interval, self._revision = LEAST_INTERVAL, netcdf.revision(self.file)
        self.bookmark: Bookmark | None = None
        self._done, self._engines = Finished(), frozenset[str]()
        self._unfinished: Unfinished | None = None
        if self._revision:
            with contents.unless_foreign(overwrite, "out: "), contents.opened(self.file) as found:
                self._read(found)

    def complete(self, hardware: Hardware) -> Result:
        """The result, after simulating the runs that the file lacks. The file loses no others."""
        hosts.meet("out is read")  # One host writes the file, and none may read it meanwhile.
        if not self._result():
            missing, exact = spans.without([self.runs], self._done.spans), self._stays_exact()
            if self._unfinished:
                missing = spans.without(missing, [self._unfinished.runs])
                self._finish(self._unfinished, hardware)
            for runs in missing:
                self._finish(begun(self.origin.experiment, runs, exact), hardware)
        hosts.meet("out is written")
        result = self._result()
        assert result is not None
        return result

    def write(self, bookmark: Bookmark) -> None:
        """Save the work so far. The engine calls this every `interval` seconds, and at Ctrl-C."""
        began = time.monotonic()
        self._write(self._work.at(bookmark))
        self.interval = max(LEAST_INTERVAL, WORK_PER_SAVE * (time.monotonic() - began))

    def _read(self, found: contents.Contents) -> None:
        found.require_same(self.origin)
        self._done, self._engines = Finished(found.samples(), found.summary()), found.origin.engines
        if found.pending and spans.without([self.runs], found.spans):
            self._require_resumable(found)
            self._unfinished = found.unfinished(self.origin.experiment)
        for kept in filter(None, [self._done.whole, self._unfinished and self._unfinished.tally]):
            source = Source(f"out: {self.file}", found.origin, kept)
            require_reproduced(source, self.origin, KEEP_IT)

    def _require_resumable(self, found: contents.Contents) -> None:
        about = f"out: {self.file} holds unfinished work on runs {spans.shown(found.pending)}"
        if spans.without(found.pending, [self.runs]):
            raise InputError(f"{about}. To carry on, ask for these at least.")

    def _require_all_asked_for(self) -> None:
        if spans.without(self._done.spans, [self.runs]):
            raise InputError(
                f"out: {self.file} holds runs {spans.shown(self._done.spans)}, and a summary "
                "cannot leave some out. Ask for all of them, or choose another file."
            )

    def _stays_exact(self) -> bool:
        """Whether the file will keep every sample, or a summary. A job too large is refused."""
        experiment = self.origin.experiment
        total = spans.count(spans.union([self.runs, *self._done.spans]))
        tally = self._unfinished and self._unfinished.tally
        summarised = self._done.summary or isinstance(tally, Summary)
        if not summarised and room.keeps_samples(experiment, total):
            if contents.is_writer():
                atomic.require_space("out", self.file, room.sample_bytes(experiment, total))
            return True
        self._require_all_asked_for()
        if self._done.samples and not self._done.summary:
            warn(
                f"With these runs, {self.file} becomes a summary. It also keeps the samples of "
                f"runs {spans.shown(self._done.spans)}, and a call for those reads them."
            )
        return False

    def _finish(self, unfinished: Unfinished, hardware: Hardware) -> None:
        self._work, self.bookmark = Work(self.origin, unfinished), unfinished.bookmark
        kept = self._work.finish(hardware, self)
        if self._done.whole:  # The join is a summary only if one of the two is.
            kept = joined(self.origin.experiment, [self._done.whole, kept], exact=True)
        self._done = self._done.grown_to(kept)
        self._write(None)

    def _result(self) -> Result | None:
        """The runs that were asked for, if the finished ones can give them."""
        (samples, summary), origin = self._done, self.origin.with_engines(self._engines)
        if samples and not spans.without([self.runs], samples.spans):
            return Result(samples.only(self.runs).labelled(origin.coordinates), origin)
        return Result(summary, origin) if summary and summary.spans == [self.runs] else None

    def _write(self, unfinished: Unfinished | None) -> None:
        self._engines |= self._work.engines
        if not contents.is_writer():
            return
        state = self.origin.with_engines(self._engines), self._done, unfinished
        try:
            self._revision = contents.write(self.file, self._revision, *state)
        except atomic.Overtaken as reason:
            kept = rescue(self.file, lambda other: contents.write(other, None, *state))
            raise InputError(f"out: {reason} Give each job a file of its own. {kept}") from None
        except OSError as reason:
            kept = rescue(self.file, lambda other: contents.write(other, None, *state))
            error = Unsaved(f"out: cannot write {self.file} ({reason.strerror or reason}). {kept}")
            error.result = self._result()
            raise error from None
