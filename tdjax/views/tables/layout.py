"""Where each part of an estimate goes: into rows, columns, marks on a cell, or the notes below."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from tdjax.problem.errors import InputError
from tdjax.results.intervals import LIMITS
from tdjax.results.labels import shown_by
from tdjax.views import estimates
from tdjax.views.estimates import (
    ASKED,
    NAMES,
    Index,
    is_constant,
    is_number,
    item,
    ordered,
    points,
    texts,
)
from tdjax.views.tables.cells import Cell, Number, Table, first_word, listed, named, words
from tdjax.views.tables.digits import shown
from tdjax.views.tables.notes import SPOKEN_FOR, Notes

MOST_ACROSS = 4  # columns of estimates, by default
MOST_CELLS = 100_000

Across = str | Sequence[str] | None  # the dimensions that give columns; None for the usual ones


def laid_out(dataset: xr.Dataset, across: Across, digits: int | None) -> Table:
    if (size := np.prod([*dataset.sizes.values()], dtype=float)) > MOST_CELLS:
        raise InputError(
            f"estimate: found {size:,.0f} values, and a table to read has up to {MOST_CELLS:,}. "
            "Select some, as with .isel(step=-1), or write CSV."
        )
    wide = _usual_across(dataset) if across is None else checked_across(dataset, across)
    down = [dim for dim in ordered(dataset) if dim not in wide and dataset.sizes[dim] > 1]
    naming = {name for dim in dataset.dims for name in (dim, shown_by(dataset, str(dim)))}
    others = {str(x): c for x, c in dataset.coords.items() if x not in naming | SPOKEN_FOR}
    fixed = {name: c for name, c in others.items() if is_constant(c)}
    lone = (shown_by(dataset, dim) for dim in ordered(dataset) if dim not in down + wide)
    notes = Notes(dataset, {name: dataset[name] for name in lone} | fixed)

    # A coordinate of the columns alone stands in their headers, and any other has a column.
    varying = {
        name: c.squeeze([x for x in c.dims if x not in down + wide])
        for name, c in others.items()
        if name not in fixed
    }
    above = {name: c for name, c in varying.items() if set(c.dims) <= set(wide)}
    beside = {name: c for name, c in varying.items() if name not in above}
    by_row = [name for name, c in beside.items() if set(c.dims) <= set(down)]
    values = _values(dataset) + [(name,) for name in beside if name not in by_row]
    columns = [(group, at) for at in points(dataset, wide) for group in values]
    names = {dim: words(estimates.labels(dataset, dim)) for dim in down + wide}
    column = {group: _Column(dataset, group, digits) for group in [*values, *zip(by_row)]}

    def header(group: tuple[str, ...], at: Index) -> Cell:
        parts = [named(shown_by(dataset, dim), names[dim][i]) for dim, i in at.items()]
        if "name" not in at:  # The user's own names say what differs.
            parts += [
                named(name, first_word(c.isel(at, missing_dims="ignore")))
                for name, c in above.items()
            ]
        if group != values[0] or not parts or (len(group) == 1 and len(values) > 1):
            parts.append([NAMES.get(group[0], group[0])])
        return listed(parts)

    def row(place: Index) -> list[Cell]:
        found = [[names[dim][i]] for dim, i in place.items()]
        found += [[column[name,].text(place)] for name in by_row]
        for group, at in columns:
            marks = notes.on(place | at) if group == values[0] else []
            found.append([column[group].text(place | at), *marks])
        return found

    headers = [[estimates.title(dataset, dim)] for dim in down]
    headers += [[NAMES.get(name, name)] for name in by_row] + [header(*x) for x in columns]
    rows = [row(place) for place in points(dataset, down) if not _is_padding(dataset, place)]
    return Table(headers, rows, len(down), notes.lines())


def _is_padding(dataset: xr.Dataset, place: Index) -> bool:
    """Whether a row lies past the end of its rare curves."""
    return place.get("point", 0) > 0 and bool(dataset["estimate"].isel(place).isnull().all())


def checked_across(dataset: xr.Dataset, across: object) -> list[str]:
    known = {name: dim for dim in ordered(dataset) for name in (dim, shown_by(dataset, dim))}
    wanted: list[object] = [*across] if isinstance(across, list | tuple) else [across]
    if not all(isinstance(name, str) and name in known for name in wanted):
        choices = f"Choose from {', '.join(known)}." if known else "Leave it out."
        raise InputError(f"across: found {across!r}, which is no dimension here. {choices}")
    return [*dict.fromkeys(known[str(name)] for name in wanted)]


def _usual_across(dataset: xr.Dataset) -> list[str]:
    """What was asked for, such as quantiles, or else the methods, if they make few columns."""
    if "point" in dataset.dims:  # Rare curves share no levels, so they share no rows.
        return []
    sizes, found = {dim: dataset.sizes[dim] for dim in ordered(dataset)}, list[str]()
    for dim in (x for x in ASKED if sizes.get(x, 1) > 1):
        if np.prod([sizes[x] for x in [*found, dim]]) <= MOST_ACROSS:
            found.append(dim)
    has_rows = sum(size > 1 for size in sizes.values()) > 1
    beside = (x for name, x in dataset.coords.items() if name not in {"method", *SPOKEN_FOR})
    width = sizes.get("method", 0) * (
        len(_values(dataset)) + sum("method" in x.dims for x in beside)
    )
    return found or ["method"] * (has_rows and 1 < width <= MOST_ACROSS)


def _values(dataset: xr.Dataset) -> list[tuple[str, ...]]:
    """The variables that share a cell."""
    groups: list[tuple[str, ...]] = [tuple(LIMITS)] if {*LIMITS} <= {*dataset.data_vars} else []
    return groups + [(str(x),) for x in dataset.data_vars if not (groups and x in LIMITS)]


class _Column:
    """The variables that share a column, and how to write them."""

    def __init__(self, dataset: xr.Dataset, names: tuple[str, ...], digits: int | None):
        self.variables, self.digits = [dataset[name].compute().variable for name in names], digits
        self.is_number = is_number(self.variables[0])
        self.is_label = names in {("gamma",), ("level",)}  # They are set, and not estimated.
        self.counts = self.is_number and all(_are_counts(x.data) for x in self.variables)

    def text(self, at: Index) -> str:
        values = [item(variable, at) for variable in self.variables]
        if self.is_number and not self.is_label:
            return shown(values, self.digits, self.counts)
        if self.is_number:
            return Number(f"{values[0]:.8g}".replace("nan", "NaN"))
        return texts(np.array(values))[0]


def _are_counts(numbers: np.ndarray) -> bool:
    finite = numbers[np.isfinite(numbers)]
    return bool(((finite == finite.round()) & (abs(finite) < 1e15)).all())
