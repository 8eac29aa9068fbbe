"""What a file holds: an experiment, its finished runs, and perhaps unfinished ones."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import jax
import numpy as np
import xarray as xr

from tdjax import __version__
from tdjax.problem.errors import InputError
from tdjax.results import room, spans
from tdjax.results.exact import Exact
from tdjax.results.files import netcdf, origins, progress
from tdjax.results.files.progress import Unfinished
from tdjax.results.origin import Origin
from tdjax.results.summary.summary import Summary

REMEDY = "Choose another file, or pass overwrite=True to replace it."


class Contents:
    """Of an open file. The runs' values are read only when asked for."""

    def __init__(self, file: Path, header: dict[str, Any], group: Callable[[str], xr.Dataset]):
        self.file, self._header, self._group = file, header, group
        self.origin = origins.restored(header, group)
        self.version, self.exact = header["versions"]["tdjax"], header["kept"] != "summary"
        self.spans = [range(*span) for span in header["runs"]]
        self.pending = [range(*header["unfinished"]["runs"])] if header["unfinished"] else []

    def finished(self) -> Exact | Summary | None:
        experiment = self.origin.experiment
        if not self.spans:
            return None
        if not self.exact:
            summary = Summary(experiment, self.spans)
            summary.restore(self._group(netcdf.ROOT))
            return summary
        room.require(room.sample_bytes(experiment, spans.count(self.spans)), "the samples")
        samples = self._group(netcdf.ROOT)
        for name in experiment.statistics:  # Runs side by side, as quantiles read them.
            samples[name].data = np.ascontiguousarray(samples[name].to_numpy().mT).mT
        return Exact(samples)

    def unfinished(self) -> Unfinished | None:
        header = self._header["unfinished"]
        return header and progress.restored(header, self._group, self.origin.experiment)

    def require_same(self, origin: Origin) -> None:
        if differences := self.origin.differences(origin):
            raise InputError(
                f"{self.file} holds an experiment that differs in {', '.join(differences)}."
            )


@contextmanager
def opened(file: Path) -> Iterator[Contents]:
    with netcdf.reading(file) as (header, group):
        yield Contents(file, header, group)


def is_writer() -> bool:
    """Several hosts all hold the same result, and only the first writes it."""
    return jax.process_index() == 0


def write(
    file: Path, origin: Origin, kept: Exact | Summary | None, work: Unfinished | None = None
) -> None:
    if not is_writer():
        return
    about, groups = origins.stored(origin)
    unfinished, more = progress.stored(work) if work else (None, {})
    if isinstance(kept, Exact):
        root = kept.samples
    else:
        root = (xr.Dataset() if kept is None else kept.state()).assign_coords(origin.coordinates)
    header = {
        "versions": {"tdjax": __version__, "jax": jax.__version__, "numpy": np.__version__},
        "kept": "summary" if isinstance(kept, Summary) else "samples",
        "runs": [[span.start, span.stop] for span in kept.spans] if kept else [],
        **about,
        "unfinished": unfinished,
    }
    netcdf.write(file, header, {netcdf.ROOT: root, **groups, **more})


def save(path: str | PathLike[str], origin: Origin, kept: Exact | Summary, overwrite: bool) -> None:
    """Unasked, it replaces only a file from which nothing would be lost."""
    file = netcdf.destination("path", path)
    if netcdf.occupied(file) and not overwrite:
        try:
            with opened(file) as old:
                old.require_same(origin)
            if lost := spans.without(old.spans + old.pending, kept.spans):
                raise InputError(f"{file} holds runs {spans.shown(lost)}, which this result lacks.")
            if old.spans and old.exact and isinstance(kept, Summary):
                raise InputError(f"{file} holds samples, and this result only a summary.")
        except ValueError as reason:
            raise InputError(f"{reason} {REMEDY}") from None
    write(file, origin, kept)
