"""A text file or a DataFrame as one thing: a header, if there is one, above a block of cells."""

import re
import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tdjax.problem.errors import InputError
from tdjax.problem.readers.cells import is_integer, is_text, keyword, label, numbers
from tdjax.problem.readers.labels import counts_from
from tdjax.problem.readers.text import Rows

_SAMPLE = 50
_TOTAL = re.compile(r"(?i:(grand )?totals?|sum):?|All")
_KEEP_NA = "pandas.read_csv keeps a state called NA if given keep_default_na=False"
SOURCE = {"from", "fromstate", "fromnodeid", "source", "src", "origin", "state", "s", "i", "u"}
TARGET = {"to", "tostate", "tonodeid", "target", "dst", "dest", "destination", "j", "v"}
TARGET |= {"next", "nextstate", "statenext", "snext", "s'", "s′", "sprime"}


@dataclass(frozen=True)
class Sheet:
    """`header` has "" above row labels that have no name. `lines` numbers a text file's rows."""

    name: str
    header: list[str] | None
    body: np.ndarray
    lines: Sequence[int] | None = None
    delimiter: str = ","

    @property
    def width(self) -> int:
        return self.body.shape[1]

    def where(self, row: int, column: int) -> str:
        place = f"row {row}" if self.lines is None else f"line {self.lines[row]}"
        named = self.header and self.header[column]
        return f"{self.name}, {place}, column " + (f'"{named}"' if named else str(column + 1))

    def find(self, names: Collection[str]) -> int | None:
        """The first column that is called by one of these keywords."""
        return next((j for j, name in enumerate(self.header or ()) if keyword(name) in names), None)

    def holds_text(self, column: int) -> bool:
        """Whether most cells are text. One bad cell leaves it a column of numbers."""
        filled = [cell for cell in self._sample(column) if cell.strip()]
        return 2 * sum(map(is_text, filled)) > len(filled)

    def holds_integers(self, column: int) -> bool:
        return all(map(is_integer, self._sample(column)))

    def uses_decimal_commas(self) -> bool:
        return any("," in c and not is_text(c) for j in range(self.width) for c in self._sample(j))

    def labels(self, column: int) -> list[str]:
        cells = self.body[:, column].tolist()
        spelled = {cell: label(cell) for cell in set(cells)}
        for cell, text in spelled.items():
            if not text or cell is None or cell != cell:
                remedy = "Give every row one" if self.lines else _KEEP_NA
                place = self.where(cells.index(cell), column)
                raise InputError(f"{place}: a label is missing. {remedy}.")
        return [spelled[cell] for cell in cells]

    def numbers(self, columns: Sequence[int]) -> np.ndarray:
        cells = self.body[:, columns]
        return numbers(cells, lambda i, j: self.where(i, columns[j]), self.delimiter == ";")

    def _sample(self, column: int) -> list[str]:
        return [str(cell) for cell in self.body[:_SAMPLE, column]]


def from_frame(frame: Any, name: str) -> Sheet:
    """A pandas DataFrame or Series, laid out as `to_csv` would write it."""
    if frame.ndim == 1:
        frame = frame.to_frame()
    if frame.index.nlevels > 1:
        frame = frame.reset_index()
    if frame.empty:
        raise InputError(f"{name} is empty. It must hold a table of numbers.")
    if hasattr(frame, "sparse"):
        raise InputError(f"{name}: a sparse DataFrame would be made dense. Pass .sparse.to_coo().")
    header = ["", *map(_heading, frame.columns)]
    if keyword(str(frame.index.name)) in SOURCE and TARGET.intersection(map(keyword, header)):
        header[0] = "from"
    body = np.column_stack([frame.index.to_numpy(object), frame.to_numpy(object)])
    return _without_totals(Sheet(name, header, body))


def from_rows(rows: Rows, states: Sequence[str] | None) -> Sheet:
    """Tell the header from the data. `states` is None for the model, which defines them."""
    first, rest = rows.cells[0], rows.cells[1:]
    if rest and len(first) < len(rest[0]):  # R writes no cell above the row labels
        first = ["", *first]
    cells = np.array([first, *rest], dtype=object)
    sheet = _without_totals(Sheet(rows.name, None, cells, rows.lines, rows.delimiter))
    cells = sheet.body
    used = [j for j in range(sheet.width) if any(map(str.strip, cells[:, j]))]
    header = [_heading(first[j]) for j in used]
    below = replace(sheet, header=header, body=cells[1:, used], lines=rows.lines[1:])
    if _has_header(below, states):
        if not rest:
            raise InputError(f"{rows.name} has a header but no rows. It must hold numbers.")
        return _without_totals(below)

    named = replace(sheet, header=[label(cell) for cell in rows.comment])
    if len(rows.comment) == sheet.width and (
        None not in (named.find(SOURCE), named.find(TARGET))
        or (sheet.holds_text(0) and set(map(label, cells[:, 0])) <= set(named.header or ()))
    ):
        return named
    # An empty last column is a stray delimiter, unless a square matrix needs it for zeros.
    square = len(cells) + sheet.holds_text(0)
    return replace(sheet, body=cells[:, : max(used[-1] + 1, square * (square <= sheet.width))])


def _without_totals(sheet: Sheet) -> Sheet:
    """Leave out a last row and a last column of totals, as spreadsheets and crosstab add."""
    body, header = sheet.body, sheet.header
    if len(body) > 1 and any(_TOTAL.fullmatch(label(cell)) for cell in body[-1, [0, -1]]):
        warnings.warn(f"{sheet.name}: left out the last row, which holds totals.", stacklevel=2)
        body = body[:-1]
    if header and len(header) > 3 and _TOTAL.fullmatch(header[-1]):
        warnings.warn(f"{sheet.name}: left out the last column, which holds totals.", stacklevel=2)
        body, header = body[:, :-1], header[:-1]
    return replace(sheet, header=header, body=body)


def _has_header(sheet: Sheet, states: Sequence[str] | None) -> bool:
    """Whether the first row, which `sheet` has as its header, really is one."""
    first = sheet.header or []
    if not len(sheet.body):
        return all(is_text(cell) for cell in first if cell)
    # A name above a column of numbers. A lone one may be a bad cell in a row of data.
    above = [is_text(c) for j, c in enumerate(first) if c and not sheet.holds_text(j)]
    if all(above) and any(map(is_text, first)):
        return bool(above) or (all(first[1:]) and first[0] not in (states or ()))

    # Numbers that name columns: pandas' 0, 1, 2, ..., or the states themselves.
    corner = first[0] == "" or is_text(first[0])
    names = first[1:] if corner else first
    side = [label(cell) for cell in sheet.body[:, 0]]
    if "" in names or len(set(names)) < len(names):
        return False
    if corner and (first[0] == "" or not sheet.holds_text(0)):
        related = set(names) <= set(side) or set(side) <= set(names) or counts_from(names) == 0
        related |= set(names) == set(states or ())
        return related and "" not in side and len(set(side)) == len(side) > 1
    if counts_from(names) is None and set(names) != set(states or (side if corner else ())):
        return False
    decimals = not any(sheet.holds_integers(j) for j in range(corner, sheet.width))
    if len(sheet.body) == len(states or names):
        return len(names) > 1 or (decimals and names == ["0"])
    return decimals and len(names) > 2 and names[0] == "0" and not corner


def _heading(cell: object) -> str:
    return "" if str(cell).startswith("Unnamed: ") else label(cell)  # pandas' word for no name
