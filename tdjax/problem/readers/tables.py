"""Tables with a row per state: finding their labels, and ordering the cells by them."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from tdjax.problem.errors import InputError
from tdjax.problem.readers.cells import is_text, is_total, label
from tdjax.problem.readers.labels import counts_from, order, quoted
from tdjax.problem.readers.roles import keyword, role_of
from tdjax.problem.readers.sheet import Sheet

_ROW_NUMBER = {"stateid", "id", "index", "idx", "level0", "row", "rownumber"}
_LABEL = _ROW_NUMBER | {"state", "states", "label", "name", "from"}


class Table(NamedTuple):
    """The columns of a sheet that hold its numbers, and the column that labels its rows."""

    sheet: Sheet
    data: list[int]
    key: int | None

    @property
    def rows(self) -> list[str] | None:
        return None if self.key is None else self.sheet.labels(self.key)

    @property
    def heads(self) -> list[str] | None:
        return self.sheet.header and [self.sheet.header[j] for j in self.data]


def split(sheet: Sheet, known: Collection[str], first_is_labels: bool, notes: bool = True) -> Table:
    """Tell the numbers from the labels, which are expected to be among `known`.

    `notes` lets other columns of text be left out. That is safe where the width is checked later.
    """
    header = sheet.header or []
    text = sheet.text
    index = max(next((j for j, head in enumerate(header) if head), 0), sheet.indexed)
    words = set().union(*map(sheet.values, text))  # a state may be called "index"
    named = [j for j, head in enumerate(header) if keyword(head) in _LABEL and head not in words]
    # Further right, whole numbers called "label" or "name" are data.
    named = [j for j in named if j <= index or keyword(header[j]) not in ("label", "name")]
    named = [j for j in named if sheet.kind(j) != "numbers"]

    def merit(j: int) -> tuple[bool, int]:
        """How well a column would do as the row labels."""
        shared = len(sheet.values(j).intersection(known))
        return role_of(sheet.names[j]) == "from" and (shared > 0 or not text), shared

    fallback = max(index - 1, 0) if index or first_is_labels else None
    key = max(named + text, key=merit, default=fallback)
    counters = [j for j in named if keyword(header[j]) in _ROW_NUMBER]
    remarks = [j for j in text if header and (notes or role_of(header[j]) == "ignore")]
    skipped = [j for j in counters + remarks if j != key and j >= index]
    data = [j for j in range(index, sheet.width) if j != key and j not in skipped]
    if not data:
        raise InputError(f"{sheet.name}: found no column of numbers. Is it the right file?")
    if skipped:
        sheet.notice(f"column {quoted([header[j] for j in sorted(set(skipped))])}")
    return Table(sheet, data, key)


def by_state(sheet: Sheet, states: Sequence[str], widths: Collection[int] | None) -> Table:
    """The table of a sheet that has a row per state, and one of `widths` columns of numbers."""
    keys = sheet.width > 1 and sheet.values(0) == set(states)
    if widths is not None and sheet.width not in widths and len(sheet.body) > 1:
        bare = sheet.header is None and all(map(sheet.holds_integers, range(sheet.width)))
        if bare and not keys and sheet.width == 2 and sheet.delimiter == ",":
            raise InputError(
                f"{sheet.name}: found two columns of whole numbers. If those are decimal commas, "
                'write points; if the first column holds states, head it "state".'
            )
        table = split(sheet, states, sheet.width - 1 in widths and sheet.holds_integers(0))
    else:
        numbered = counts_from(sorted(sorted(states), key=len)) is not None
        table = split(sheet, states, keys and not numbered, notes=widths is not None)
        if table.key is None and sheet.width > 1 and (widths is None or sheet.width - 1 in widths):
            _refuse_state_numbers(sheet, states)
        if table.key and table.data[0] == 0 and len(table.data) > 1:
            _refuse_row_numbers(sheet)
    if (heads := table.heads) and len(heads) > 2 and heads[-1] not in states and has_totals(table):
        sheet.notice("the last column, which holds totals")
        return table._replace(data=table.data[:-1])
    return table


def has_totals(table: Table) -> bool:
    """Whether the last column is called a total, and is one."""
    if not is_total(table.sheet.names[table.data[-1]]):
        return False
    values = np.nan_to_num(table.sheet.numbers(table.data))
    return np.allclose(values[:, :-1].sum(axis=1), values[:, -1], rtol=0.011, atol=0)


def _refuse_row_numbers(sheet: Sheet) -> None:
    if len(sheet.body) > 2 and counts_from([str(c).strip() for c in sheet.body[:, 0]]) is not None:
        raise InputError(
            f"{sheet.name}: column {sheet.names[0]} counts the rows, so it may hold row numbers or "
            'data. Head it "index" to leave it out, or write 1.0, 2.0, … if it holds data.'
        )


def _refuse_state_numbers(sheet: Sheet, states: Sequence[str]) -> None:
    """Refuse a column that was read as data, but could as well say which state a row is for."""
    if (sheet.header and not is_text(sheet.header[0])) or len(sheet.body) != len(states):
        return
    for j in filter(sheet.holds_integers, range(sheet.width) if sheet.header else [0]):
        column = [label(cell) for cell in sheet.body[:, j]]
        counts = sheet.header is None and counts_from(column) is not None
        shuffled = set(column) == set(states) and (j == 0 or column != list(states))
        # With two states, a column 1, 0 is far more likely to be data.
        if (counts or shuffled) if len(states) > 2 else (j == 0 and column == list(states)):
            raise InputError(
                f"{sheet.name}: column {sheet.names[j]} has the states' numbers, so it may hold "
                'states or data. Head it "state" if it holds states, or write 0.0, 1.0, … if it '
                "holds data."
            )


def aligned(
    table: Table, states: Sequence[str], columns: Sequence[str] | None = None
) -> np.ndarray:
    """The `places` of the table's numbers, in the order of `states` and of `columns`."""
    sheet, rows, heads = table.sheet, table.rows, table.heads
    places, name = sheet.places[:, table.data], sheet.name
    if rows is None and sheet.blank and len(places) + len(sheet.blank) == len(states):
        raise InputError(f"{name}, line {sheet.blank[0]}: the row is empty. Fill it in.")
    if places.shape == (1, len(states)) and len(states) > 1:
        places, rows = places.T, heads
    elif columns and heads and len(heads) > 1:
        places = places[:, order(heads, columns, name, "column")]
    elif columns is states and places.shape[1] == len(states) and rows:
        places = places[:, order(rows, states, name, "row")]  # bare columns follow the rows
    if rows is None and len(places) != len(states):
        raise InputError(
            f"{name}: found {len(places)} rows of {places.shape[1]} numbers for {len(states)} "
            "states. Give one row for each state. If the first line is a header, put names in it."
        )
    return places[order(rows, states, name, "row")]
