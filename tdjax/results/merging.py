"""Loading results, and joining those of one experiment."""

from collections.abc import Iterable
from os import PathLike
from typing import Any, overload

import xarray as xr

from tdjax.engine.experiment import Experiment
from tdjax.problem.errors import InputError, warn
from tdjax.problem.paths import FilePath, user_path
from tdjax.results import room, spans
from tdjax.results.exact import Exact
from tdjax.results.files import atomic, contents
from tdjax.results.identity.pooling import Source, common_origin
from tdjax.results.labels import is_labelled
from tdjax.results.origin import Origin
from tdjax.results.rare import files as rare
from tdjax.results.result import Result
from tdjax.results.summary.summary import Summary


def load(path: FilePath) -> Result | xr.Dataset:
    """The Result, or the Dataset of rare tails, that `save` or `out=` wrote to a file.

    No code in a file is ever run. Unfinished runs are left out, with a warning.

    Args:
        path: such as "run.nc".

    >>> import tempfile, tdjax
    >>> mrp, phi = tdjax.chains.garnet(states=20), tdjax.features.gaussian(20, dim=4)
    >>> method = tdjax.methods.td(0.1)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = tdjax.simulate(mrp, phi, method, steps=1000, runs=1000, out=f"{folder}/run.nc")
    ...     tdjax.load(f"{folder}/run.nc").runs
    1000
    """
    if not isinstance(path, str | PathLike):
        raise InputError(f"path: found {path!r:.60}. Pass a file's name, such as 'run.nc'.")
    if rare.holds_tails(path):
        return rare.merged([path])
    return _loaded_runs(path)


def _loaded_runs(path: FilePath) -> Result:
    with contents.opened(user_path(path)) as found:
        kept = found.whole()
    pending = f"{path}: runs {spans.shown(found.pending)} are unfinished"
    remedy = "Repeat the command that began them, and it will carry on."
    if kept is None:
        raise InputError(f"{pending}, and it holds no others. {remedy}")
    if found.pending:
        warn(f"{pending}, and are left out. {remedy}")
    return Result(kept, found.origin)


@overload
def merge(
    results: Iterable[Result], out: FilePath | None = None, overwrite: bool = False
) -> Result: ...
@overload
def merge(
    results: Iterable[Result | FilePath], out: FilePath | None = None, overwrite: bool = False
) -> Result | xr.Dataset: ...
def merge(
    results: Iterable[Result | FilePath], out: FilePath | None = None, overwrite: bool = False
) -> Result | xr.Dataset:
    """Different runs of one experiment as one Result, or files of rare tails as one Dataset.

    Args:
        results: Results or files, in any order. They may differ only in which runs they hold, and
            no run may be in two.
        out: a file to save the whole in.
        overwrite: whether to replace a file of another experiment.

    >>> import tdjax
    >>> mrp, phi = tdjax.chains.garnet(states=20), tdjax.features.gaussian(20, dim=4)
    >>> method = tdjax.methods.td(0.1)
    >>> first = tdjax.simulate(mrp, phi, method, steps=1000, runs=1000)
    >>> second = tdjax.simulate(mrp, phi, method, steps=1000, runs=1000, first_run=1000)
    >>> tdjax.merge([first, second]).runs
    2000
    """
    is_one = isinstance(results, Result | str | PathLike | xr.Dataset)
    items: list[Any] = [results] if is_one else list(results)
    if not items:
        raise InputError("results: found none. Pass a list of results, or of their files.")
    if any(isinstance(item, xr.Dataset) for item in items):
        raise InputError("results: found a Dataset. Save rare tails with out=, and pass the files.")
    if out is not None:
        atomic.destination("out", out)
    kinds = {isinstance(item, str | PathLike) and rare.holds_tails(item) for item in items}
    if kinds == {True, False}:
        raise InputError("results: found both rare tails and runs. Merge each kind apart.")
    if kinds == {True}:
        return rare.merged(items, out, overwrite)
    result = _merged_runs(items)
    if out is not None:
        result.save(out, overwrite)
    return result


def _merged_runs(items: list[Result | FilePath]) -> Result:
    names = [f"result {k}" if isinstance(x, Result) else str(x) for k, x in enumerate(items)]
    parts: list[Exact | Summary] = []
    seen: spans.Spans = []
    engines: set[str] = set()
    sources: list[Source] = []  # Each stands for the later results that it vouches for.
    labelled: Origin | None = None  # the first whose labels are more than positions
    for name, item in zip(names, items, strict=True):
        result = item if isinstance(item, Result) else _loaded_runs(item)
        _admit(Source(name, result.origin, result.kept), sources)
        experiment = sources[0].origin.experiment
        labelled = labelled or (result.origin if is_labelled(result.experiment) else None)
        engines |= result.origin.engines
        if twice := spans.common(result.kept.spans, seen):
            raise InputError(
                f"results: {name} overlaps those before it in runs {spans.shown(twice)}, which "
                "would count twice. Give each simulation runs of its own with first_run=..."
            )
        seen = spans.union(seen + result.kept.spans)
        if parts and isinstance(parts[0], Summary):  # This loop made it, so may change it.
            parts[0].absorb(result.kept)
            continue
        parts.append(result.kept)
        if not result.exact or not room.keeps_samples(experiment, spans.count(seen)):
            parts = [joined(experiment, parts, exact=False)]
    origin = common_origin(sources, "Leave it out, or simulate its runs again.")
    kept = parts[0] if len(parts) == 1 else joined(experiment, parts, exact=True)
    origin = origin.with_labels_of(labelled or sources[0].origin)
    kept = kept.labelled(origin.coordinates) if isinstance(kept, Exact) else kept
    return Result(kept, origin.with_engines(engines))


def _admit(new: Source, sources: list[Source]) -> None:
    """Refuse another experiment. Add `new` unless a source can stand for it, and for its code."""
    for source in sources:
        if differences := source.origin.differences(new.origin):
            raise InputError(
                f"results: {source.name} and {new.name} differ in {', '.join(differences)}. Only "
                "runs of one experiment merge: keep all else the same, and vary first_run=..."
            )
    if not any(
        source.origin.vouches_for(new.origin) and source.origin.has_code >= new.origin.has_code
        for source in sources
    ):
        sources.append(new)


def joined(experiment: Experiment, parts: list[Exact | Summary], exact: bool) -> Exact | Summary:
    """The runs of parts that have none in common: a summary, unless `exact` and none is one."""
    whole = [part for part in parts if isinstance(part, Exact)]
    if not exact or len(whole) < len(parts):
        summary = Summary(experiment, [])
        for part in parts:
            summary.absorb(part)
        return summary
    stretches = [part.only(span).samples for part in whole for span in part.spans]
    stretches.sort(key=lambda samples: samples["run"][0].item())
    return Exact(xr.concat(stretches, "run", "all", "minimal", "override", join="override"))
