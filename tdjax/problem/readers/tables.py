"""Tables with a row per state: finding their labels, and ordering the numbers by them."""

import warnings
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from tdjax.problem.errors import InputError
from tdjax.problem.readers.cells import is_text, keyword, label
from tdjax.problem.readers.labels import (
    check_distinct,
    counts_from,
    is_default,
    order,
    quoted,
    respell,
)
from tdjax.problem.readers.sheet import Sheet

_LABEL = {"state", "states", "stateid", "id", "index", "label", "name", "from"}


class Table(NamedTuple):
    name: str
    values: np.ndarray
    rows: Sequence[str] | None
    columns: Sequence[str] | None


def transition_matrix(sheet: Sheet) -> tuple[Any, Sequence[str] | None]:
    """The square matrix and its states: those of the rows, then any that only a column names."""
    header = sheet.header
    if header is None:
        labelled = sheet.width == len(sheet.body) + 1 and sheet.holds_integers(0)
    else:
        labelled = is_text(header[0]) and not _cells(sheet, 0).isdisjoint(header[1:])
    name, values, rows, columns = _table(sheet, header or (), labelled)
    for axis, labels in (("row", rows), ("column", columns)):
        check_distinct(labels or (), name, axis)

    square = values.shape[0] == values.shape[1]
    if rows and columns:
        columns = respell(columns, rows)
        if square and set(rows) != set(columns):
            if is_default(columns, rows):
                return values, rows
            if is_default(rows, columns):
                return values, columns
        if set(rows).isdisjoint(columns):
            raise InputError(
                f"{name}: the rows are labelled {quoted(rows)}, but the columns {quoted(columns)}. "
                "States are matched by label, so both must use the same names."
            )
        position = {state: i for i, state in enumerate(dict.fromkeys([*rows, *columns]))}
        if len(position) > 2 * len(columns):
            raise _not_square(name, values)
        entries = sparse.coo_array(values)
        target = np.array([position[state] for state in columns])[entries.col]
        shape = (len(position), len(position))
        return sparse.coo_array((entries.data, (entries.row, target)), shape), list(position)
    if not square:
        raise _not_square(name, values)
    return values, rows or columns


def by_state(sheet: Sheet, states: Sequence[str], widths: Collection[int] | None) -> Table:
    """The table of a sheet that has a row per state, and one of `widths` columns of numbers."""
    keys = sheet.width > 1 and _cells(sheet, 0) == set(states)
    if widths is not None and sheet.width not in widths and len(sheet.body) > 1:
        bare = sheet.header is None and all(map(sheet.holds_integers, range(sheet.width)))
        if bare and not keys and sheet.width == 2 and sheet.delimiter == ",":
            raise InputError(
                f"{sheet.name}: found two columns of whole numbers. If those are decimal commas, "
                'write points; if the first column holds states, head it "state".'
            )
        return _table(sheet, states, sheet.width - 1 in widths and sheet.holds_integers(0))
    numbered = counts_from(sorted(states, key=lambda state: (len(state), state))) is not None
    table = _table(sheet, states, keys and not numbered, notes=widths is not None)
    fits_without = sheet.width > 1 and (widths is None or sheet.width - 1 in widths)
    if table.rows is None and fits_without and _may_number_states(sheet, states):
        raise InputError(
            f"{sheet.name}: the first column has the states' numbers, so it may hold states or "
            'data. Head it "state" if it holds states, or write 0.0, 1.0, … if it holds data.'
        )
    return table


def _may_number_states(sheet: Sheet, states: Sequence[str]) -> bool:
    """Whether a first column that was read as data could as well say which state a row is for."""
    numbered_columns = sheet.header is not None and not is_text(sheet.header[0])
    if numbered_columns or len(sheet.body) != len(states) or not sheet.holds_integers(0):
        return False
    column = [label(cell) for cell in sheet.body[:, 0]]
    if len(states) <= 2:  # A column 1, 0 is far more likely to be data.
        return column == list(states)
    return set(column) == set(states) or (sheet.header is None and counts_from(column) is not None)


def aligned(
    table: Table,
    states: Sequence[str],
    columns: Sequence[str] | None = None,
    names: Collection[str] = (),
) -> np.ndarray:
    """Rows in the order of `states`. Columns are matched to `columns`, unless one of them has a
    name from `names` and so is all that is wanted."""
    name, values, rows, heads = table
    named = [j for j, head in enumerate(heads or ()) if keyword(head) in names]
    if named and not set(heads or ()) <= set(columns or ()):
        values = values[:, named[:1]]
    elif values.shape == (1, len(states)) and len(states) > 1:
        values, rows = values.T, heads
    elif columns and heads and len(heads) > 1:
        values = values[:, order(heads, columns, name, "column")]
    elif columns is states and values.shape[1] == len(states) and rows:
        values = values[:, order(rows, states, name, "row")]  # bare columns follow the rows
    if rows is None and len(values) != len(states):
        raise InputError(
            f"{name}: found {len(values)} rows of {values.shape[1]} numbers for {len(states)} "
            "states. Give one row for each state. If the first line is a header, put names in it."
        )
    return values[order(rows, states, name, "row")]


def _table(sheet: Sheet, known: Sequence[str], first_is_labels: bool, notes: bool = True) -> Table:
    """Split a sheet into numbers and labels, which are expected to be among `known`.

    `notes` lets other columns of text be left out. That is safe where the width is checked later.
    """
    header = sheet.header
    text = [j for j in range(sheet.width) if sheet.holds_text(j)]
    unnamed = next((j for j, head in enumerate(header or ()) if head), 0)  # leading index columns
    key = sheet.find(_LABEL)
    if key is None or (text and key not in text and _cells(sheet, key).isdisjoint(known)):
        key = max(text, key=lambda j: len(_cells(sheet, j).intersection(known)), default=None)
    if key is None and (unnamed or first_is_labels):
        key = max(unnamed - 1, 0)
    skipped = [j for j in text if j != key and j >= unnamed] if header and notes else []
    data = [j for j in range(unnamed, sheet.width) if j != key and j not in skipped]
    if not data:
        raise InputError(f"{sheet.name}: found no column of numbers. Is it the right file?")
    if header and skipped:
        names = quoted([header[j] for j in skipped])
        warnings.warn(f"{sheet.name}: left out the text in column {names}.", stacklevel=2)
    rows = None if key is None else sheet.labels(key)
    return Table(sheet.name, sheet.numbers(data), rows, header and [header[j] for j in data])


def _cells(sheet: Sheet, column: int) -> set[str]:
    return set(map(label, sheet.body[:, column]))


def _not_square(name: str, values: np.ndarray) -> InputError:
    return InputError(
        f"{name}: found {values.shape[0]} rows of {values.shape[1]} numbers. A transition matrix "
        'is square, and an edge list has the header "from,to,probability".'
    )
