"""One question for each cell of a grid, in turn, with each answer saved as it comes."""

import time
import warnings
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from os import PathLike
from typing import Any

import numpy as np
import numpy.typing as npt
import xarray as xr

from tdjax.engine import subsets
from tdjax.engine.cautions import DivergenceWarning, warn_of_divergence
from tdjax.problem.algebra.blas import one_blas_thread
from tdjax.problem.errors import InputError
from tdjax.problem.parameters import whole
from tdjax.results.origin import Origin
from tdjax.results.rare import files
from tdjax.results.rare.monotone import Estimate
from tdjax.results.rare.question import CURVE, LEVEL, Question, Terms
from tdjax.results.rare.sheet import MISSING, Cell, Sheet
from tdjax.simulation import hosts
from tdjax.simulation.progress import progress
from tdjax.simulation.rescue import Unsaved, rescue
from tdjax.studies.rare import answers, plain
from tdjax.studies.rare.budget import Budget
from tdjax.studies.rare.cell.event import MAX_STEPS, Event, checked_experiment
from tdjax.studies.rare.cell.run import Run
from tdjax.studies.rare.splitting.forecast import require_room

MOMENT = 1e-3  # seconds, for a cell whose time the others have spent


def estimated(
    function: str,
    given: np.ndarray,
    *,
    statistic: str,
    steps: npt.ArrayLike,
    seed: int,
    relative_error: float | None,
    seconds: float | None,
    out: str | PathLike[str] | None,
    overwrite: bool,
    part: tuple[int, int] | None,
    **arguments: Any,
) -> xr.Dataset:
    """What `function` returns for the levels or δs `given`. `arguments` are those of `simulate`."""
    began, horizons, share = time.monotonic(), _horizons(steps), _share(part)
    experiment = checked_experiment(statistic=statistic, steps=horizons[-1], **arguments)
    origin = Origin.of(experiment, whole("seed", seed, least=0))
    delta = given.item() if function == CURVE else None
    terms = Terms(function, statistic, delta, *Budget.checked(relative_error, seconds))
    question = Question(origin, terms, {horizons[-1]: origin.rules}).at(horizons)

    lone = {"step"} if np.ndim(steps) == 0 else set()
    is_labelled = any(isinstance(arguments[name], Mapping) for name in ("mrp", "phi", "method"))
    if lone and experiment.grid == (1, 1, 1) and not is_labelled:  # A list of one is no sweep.
        lone |= {*experiment.axes}
    if function != CURVE and given.ndim == 0:
        lone.add(question.along)
    sheet = Sheet(question, [] if function == CURVE else given.ravel().tolist(), frozenset(lone))
    _require_room(sheet)
    warn_of_divergence(experiment, stacklevel=4)

    store = None if out is None else files.Store(out, sheet, overwrite)
    hosts.meet("out is read")  # One host writes the file, and none may read it meanwhile.
    sheet = sheet.with_answers(store.sheet.answers) if store else sheet
    todo = [cell for cell in sheet.cells[share] if not sheet.is_done(cell)]
    with progress(len(todo)) as advance:
        for done, cell in enumerate(todo):
            left = terms.seconds and max(began + terms.seconds - time.monotonic(), MOMENT)
            found = {cell: _answers(sheet, cell, left and left / (len(todo) - done))}
            sheet = sheet.with_answers(found)
            if store:
                _save(store, found)
            advance(1)
    if store and not sheet.cells[share]:  # More jobs than cells: each still leaves its file.
        _save(store, {})
    hosts.meet("out is written")
    return _with_warnings(sheet.dataset())


def _horizons(steps: npt.ArrayLike) -> list[int]:
    listed = np.atleast_1d(np.array(steps, object)).tolist() or [steps]
    return sorted({whole("steps", each, most=MAX_STEPS) for each in listed})


def _share(part: tuple[int, int] | None) -> slice:
    """This job's cells. Cells are sorted by horizon, so each job gets long ones and short."""
    with suppress(TypeError, ValueError):
        index, count = (0, 1) if part is None else part
        return slice(whole("part", index, least=0, most=count - 1), None, whole("part", count))
    raise InputError(
        f"part: found {part!r}. Give this job's number, counted from 0, and how many jobs there "
        "are: the last of 8 is (7, 8)."
    )


def _event(question: Question, cell: Cell) -> Event:
    """One cell as an experiment of its own, so that no other cell has a part in its answer."""
    experiment = question.origin.experiment
    arguments = subsets.arguments_of(experiment, *cell.place) | experiment.own._asdict()
    arguments |= {"steps": cell.steps, "sampling": experiment.sampling}
    return Event.of(statistic=question.terms.statistic, **arguments)


def _require_room(sheet: Sheet) -> None:
    """Refuse any cell that is too large before the work begins. Plain runs take any size."""
    if sheet.question.terms.function == LEVEL and min(sheet.given) >= answers.COMMON:
        return
    experiment = sheet.question.origin.experiment
    firsts = np.cumsum([0, *(len(method.variants) for method in experiment.methods[:-1])])
    for chain, matrix, method in np.ndindex(*experiment.grid[:2], len(firsts)):
        place = chain, matrix, int(firsts[method])  # A method's variants are of one size.
        require_room(event := _event(sheet.question, Cell(sheet.question.horizons[0], place)))
        if not event.modelled:
            Run.of(event).shapes()


def _answers(sheet: Sheet, cell: Cell, seconds: float | None) -> dict[float, Estimate]:
    terms, seed, given = sheet.question.terms, sheet.question.origin.seed, sheet.lacking(cell)
    event = _event(sheet.question, cell)
    budget = Budget.of(event, terms.relative_error, seconds)
    with one_blas_thread(), np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", DivergenceWarning)  # `estimated` has warned already.
        if terms.delta is not None:
            levels, found = answers.curve(event, terms.delta, budget, seed)
            given = levels.tolist()
        elif terms.function == LEVEL:
            found = answers.levels(event, given, budget, seed)
        else:
            found = answers.tails(event, np.array(given), budget, seed)
    return {
        x: Estimate(float(a), float(b), float(c), estimator, note, estimator == plain.ESTIMATOR)
        for x, (a, b, c, estimator, note) in zip(given, found, strict=True)
    }


def _save(store: files.Store, found: dict[Cell, dict[float, Estimate]]) -> None:
    store.sheet = store.sheet.with_answers(found)
    try:
        store.save()
    except (InputError, OSError) as reason:
        kept = rescue(store.file, partial(files.write, replaces=None, sheet=store.sheet))
        if isinstance(reason, InputError):
            raise InputError(f"out: {reason} Give each job a file of its own. {kept}") from None
        cause = reason.strerror or reason
        raise Unsaved(f"out: cannot write {store.file} ({cause}). {kept}") from None


def _with_warnings(found: xr.Dataset) -> xr.Dataset:
    notes = found["note"].to_numpy().ravel().tolist()
    for note, count in Counter(notes).items():
        if note not in {"", MISSING.note}:
            where = f", in {count:,} of {len(notes):,} estimates" * (len(notes) > 1)
            warnings.warn(f"{found.attrs['statistic']}{where}: {note}.", stacklevel=4)
    return found
