"""What a file holds: an experiment, its finished runs, and perhaps unfinished ones."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import xarray as xr

from tdjax.engine.experiment import Experiment
from tdjax.problem.errors import InputError
from tdjax.problem.paths import FilePath
from tdjax.results import room, spans
from tdjax.results.exact import Exact
from tdjax.results.files import atomic, netcdf, origins, progress
from tdjax.results.files.progress import Unfinished
from tdjax.results.identity.pooling import Source, common_origin
from tdjax.results.origin import Origin
from tdjax.results.summary.summary import Summary

KEEP_IT = "Choose another file, or delete this one if you no longer need its runs."
RARE = "rare"  # the part of a header that only a file of rare tails has


class Finished(NamedTuple):
    """A file that has outgrown its samples keeps them, beside a summary of all its runs."""

    samples: Exact | None = None
    summary: Summary | None = None

    @property
    def whole(self) -> Exact | Summary | None:
        return self.summary or self.samples

    @property
    def spans(self) -> spans.Spans:
        return self.whole.spans if self.whole else []

    def grown_to(self, kept: Exact | Summary) -> "Finished":
        """What the file is to hold once `kept` has all the runs so far."""
        return self._replace(summary=kept) if isinstance(kept, Summary) else Finished(kept)


class Contents:
    """What an open file holds. The runs' values are read only when asked for."""

    def __init__(self, file: Path, header: netcdf.Header, group: netcdf.GroupReader):
        self.file, self._header, self._group = file, header, group
        self.origin = origins.restored(header, group)
        self.spans = [range(*span) for span in header["runs"]]
        self.pending = [range(*header["unfinished"]["runs"])] if header["unfinished"] else []

    def samples(self) -> Exact | None:
        if not self.spans or self._header["kept"] == "summary":
            return None
        experiment = self.origin.experiment
        count = self._header.get("samples", spans.count(self.spans))
        room.require(room.sample_bytes(experiment, count), "the samples")
        samples = self._group(netcdf.ROOT)
        for name in experiment.statistics:  # Make runs adjacent in memory, for fast quantiles.
            samples[name].data = np.ascontiguousarray(samples[name].to_numpy().mT).mT
        return Exact(samples)

    def summary(self) -> Summary | None:
        if self._header["kept"] == "samples":
            return None
        summary = Summary(self.origin.experiment, self.spans)
        summary.restore(self._group("summary" if self._header["kept"] == "both" else netcdf.ROOT))
        return summary

    def whole(self) -> Exact | Summary | None:
        return self.summary() or self.samples()

    def unfinished(self, experiment: Experiment) -> Unfinished | None:
        """The work in progress. `experiment` is the live one, which has the user's code."""
        header = self._header["unfinished"]
        return header and progress.restored(header, self._group, experiment)

    def require_same(self, origin: Origin) -> None:
        if differences := self.origin.differences(origin):
            raise netcdf.Foreign(
                f"{self.file} holds an experiment that differs in {', '.join(differences)}."
            )


@contextmanager
def opened(file: Path) -> Iterator[Contents]:
    with netcdf.reading(file) as (header, group):
        if RARE in header:
            raise netcdf.Foreign(f"{file} holds rare tails, and no runs.")
        yield Contents(file, header, group)


@contextmanager
def unless_foreign(overwrite: bool, prefix: str = "") -> Iterator[None]:
    """`overwrite` waives one refusal: that of a file which holds nothing of this experiment."""
    try:
        yield
    except netcdf.Foreign as reason:
        if not overwrite:
            remedy = "Choose another file, or pass overwrite=True to replace it."
            raise InputError(f"{prefix}{reason} {remedy}") from None


def is_writer() -> bool:
    """Several hosts all hold the same result, and only the first writes it."""
    return jax.process_index() == 0


def write(
    file: Path, replaces: str | None, origin: Origin, done: Finished, work: Unfinished | None = None
) -> str:
    """Replace that revision of the file, and return the new one."""
    about, groups = origins.stored(origin)
    unfinished, more = progress.stored(work) if work else (None, {})
    state = done.summary.state() if done.summary else xr.Dataset()
    summary = state.assign_coords(origin.coordinates)
    samples = done.samples and done.samples.labelled(origin.coordinates)
    groups[netcdf.ROOT] = samples.samples if samples else summary
    header: netcdf.Header = {"kept": "summary" if done.summary else "samples"}
    if done.samples and done.summary:
        groups["summary"] = summary
        header = {"kept": "both", "samples": spans.count(done.samples.spans)}
    header |= {"runs": [[span.start, span.stop] for span in done.spans], "unfinished": unfinished}
    return netcdf.write(file, header | about, groups | more, replaces)


def save(path: FilePath, origin: Origin, kept: Exact | Summary, overwrite: bool) -> None:
    """Write a result. No run or sample of the same experiment is lost, even with `overwrite`."""
    file = atomic.destination("path", path)
    if not is_writer():
        return
    revision, before = netcdf.revision(file), Finished()
    if revision:
        with unless_foreign(overwrite), opened(file) as old:
            old.require_same(origin)
            if lost := spans.without(old.spans + old.pending, kept.spans):
                raise InputError(
                    f"{file} holds runs {spans.shown(lost)}, which this result lacks. {KEEP_IT}"
                )
            if not origin.vouches_for(old.origin) and (stored := old.whole()):
                sources = [
                    Source("this result", origin, kept),
                    Source(str(file), old.origin, stored),
                ]
                common_origin(sources, KEEP_IT)
            before = Finished(old.samples() if isinstance(kept, Summary) else None)
    try:
        write(file, revision, origin, before.grown_to(kept))
    except atomic.Overtaken as reason:
        raise InputError(f"{reason} Save this result under another name.") from None
    except OSError as error:
        raise OSError(
            f"Cannot write {file} ({error.strerror or error}), so it is as it was. Make room, or "
            "save this result on another disk."
        ) from None
