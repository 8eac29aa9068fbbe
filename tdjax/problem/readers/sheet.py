"""Any table as one thing: a header, if there is one, above a block of cells."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from tdjax.problem.errors import InputError, warn
from tdjax.problem.model.advice import near
from tdjax.problem.readers.cells import (
    is_gap,
    is_integer,
    is_text,
    is_total,
    label,
    number,
    numbers,
    shows_decimal,
)
from tdjax.problem.readers.labels import Column, counts_from, numbered
from tdjax.problem.readers.roles import role_of
from tdjax.problem.readers.text import Row, Rows

if TYPE_CHECKING:
    import pandas as pd

_SAMPLE = 50  # rows that are enough to see what a column holds
_LABEL_EACH = "Give every row one, and delete subtotals"
_KEEP_NA = " pandas.read_csv keeps a state called NA if given keep_default_na=False."


@dataclass(frozen=True)
class Sheet:
    """A table's cells, as text or as a DataFrame's objects, with what messages need to find one."""

    name: str
    header: list[str] | None  # "" above row labels that have no name
    body: np.ndarray
    lines: Sequence[int] | np.ndarray  # what a message calls each row: its line, in a file
    delimiter: str = ","
    above: Sequence[str] = ()  # the comment or title just above the table
    blank: Sequence[int] = ()  # the lines whose cells are all empty
    indexed: bool = False  # a DataFrame, whose first column is its index
    unoriented: bool = False  # whether its rows may be the source's columns
    by_entry: bool = False  # a sparse matrix, as the row, column and value of each entry
    _columns: dict[int, Column] = field(default_factory=dict, init=False)

    @property
    def width(self) -> int:
        return self.body.shape[1]

    @cached_property
    def text(self) -> list[int]:
        """The columns that mostly hold text. One bad cell leaves a column of numbers."""
        filled = ([c for c in self.sample(j) if not is_gap(c)] for j in range(self.width))
        return [j for j, cells in enumerate(filled) if 2 * sum(map(is_text, cells)) > len(cells)]

    @cached_property
    def names(self) -> list[str]:
        """What to call each column: its name, or else its number from 1."""
        return [head or str(j + 1) for j, head in enumerate(self.header or [""] * self.width)]

    @cached_property
    def named(self) -> list[int]:
        """The columns other than an index that the header leaves without a name."""
        return [j for j in range(self.width) if not self.header or self.header[j]]

    @property
    def places(self) -> np.ndarray:
        """A number for each cell, so that cells can be picked and ordered before they are read."""
        return np.arange(self.body.size).reshape(self.body.shape)

    def where(self, row: int, column: int) -> str:
        """A cell's place, in the words of a message."""
        named = self.header and self.header[column]
        place = f"{self.name}, {'row' if self.indexed else 'line'} {self.lines[row]}, column "
        return place + (f'"{named}"' if named else str(column + 1))

    def rows(self, which: np.ndarray) -> Self:
        return replace(self, body=self.body[which], lines=np.asarray(self.lines)[which])

    def without(self, rows: Sequence[int]) -> Self:
        return self.rows(np.delete(np.arange(len(self.body)), rows)) if rows else self

    def kind(self, column: int) -> str:
        """Whether a column holds "names" or "whole" numbers, as labels do, or other "numbers"."""
        cells = [label(cell) for cell in self.sample(column) if not is_gap(cell)]
        if any(map(is_text, cells)):
            return "names"
        return "whole" if all(map(is_integer, cells)) else "numbers"

    def holds_integers(self, column: int) -> bool:
        return all(map(is_integer, self.sample(column)))

    def shows_decimal(self, mark: str, labels: Collection[str] = ()) -> bool:
        """Whether a number has `mark` as its decimal mark. `labels` such as 1,2 are not numbers."""
        cells = (cell for j in range(self.width) for cell in self.sample(j))
        return any(shows_decimal(mark, cell) and label(cell) not in labels for cell in cells)

    @cached_property
    def decimal(self) -> str | None:
        """The decimal mark, which settles what 1.200 or 1,200 is, as the other cells suggest it."""
        if self.shows_decimal("."):
            return "."
        if self.delimiter == ";":
            return ","
        roles = [role_of(name) for name in self.names]
        roles[0] = roles[0] or "from"  # Row labels often have no name.
        keys = [j for j, role in enumerate(roles) if role in ("from", "to", "action")]
        labels = {label(cell) for j in keys for cell in self.sample(j)}
        return None if self.shows_decimal(",", labels) else "."

    def sample(self, column: int) -> list[str]:
        return [str(cell) for cell in self.body[:_SAMPLE, column]]

    def values(self, column: int) -> set[str]:
        """The distinct labels in a column."""
        return set(self._column(column).labels)

    def labelled(self, column: int, remedy: str = _LABEL_EACH) -> Column:
        """A column of labels, none of which may be missing."""
        found = self._column(column)
        if (row := found.first_missing) is not None:
            place, hint = self.where(row, column), _KEEP_NA * self.indexed
            raise InputError(f"{place}: a label is missing. {remedy}.{hint}")
        return found

    def labels(self, column: int) -> list[str]:
        """The label in each row of a column."""
        labels, of_row, _ = self.labelled(column)
        return np.array(labels, dtype=object)[of_row].tolist()

    def numbers(self, columns: Sequence[int]) -> np.ndarray:
        """These columns' numbers, with NaN for gaps."""

        def where(k: int) -> str:
            return self.where(k // len(columns), columns[k % len(columns)])

        return numbers(self.body[:, columns], where, self.decimal)

    def filled(self, places: np.ndarray, columns: Sequence[int]) -> np.ndarray:
        """The numbers at these places, which lie in `columns`. None of them may be a gap."""
        values = np.zeros(self.body.shape)
        values[:, columns] = self.numbers(columns)
        found = values.ravel()[places]
        if np.isnan(found).any():
            raise self.gap(*divmod(places[np.isnan(found)][0], self.width))
        return found

    def gap(self, row: int, column: int) -> InputError:
        """The error for a cell that needs a number and has none."""
        cell = str(self.body[row, column]).strip()
        found = f'"{cell}" is not a number' if cell else "the cell is empty"
        return InputError(
            f"{self.where(row, column)}: {found}. Fill it in, with 0 if that is meant."
        )

    def notice(self, what: str) -> None:
        warn(f"{self.name}: left out {what}.")

    def _column(self, column: int) -> Column:
        if column not in self._columns:
            self._columns[column] = Column.of(self.body[:, column])
        return self._columns[column]


def from_frame(
    frame: "pd.DataFrame | pd.Series", name: str, states: Sequence[str] | None = None
) -> Sheet:
    """A pandas DataFrame or Series, laid out as `to_csv` would write it."""
    if frame.ndim == 1:
        frame = frame.to_frame()
    if frame.index.nlevels > 1:
        frame = frame.reset_index()
    if frame.empty:
        raise InputError(f"{name} is empty. It must hold a table of numbers.")
    if hasattr(frame, "sparse"):
        raise InputError(f"{name}: a sparse DataFrame would be made dense. Pass .sparse.to_coo().")
    header = [_heading(head) for head in (frame.index.name or "", *frame.columns)]
    body = np.column_stack([frame.index.to_numpy(object), frame.to_numpy(object)])
    return _without_totals(Sheet(name, header, body, np.arange(len(body)), indexed=True), states)


def from_rows(rows: Rows, states: Sequence[str] | None) -> Sheet:
    """A sheet with its header told from its data. `states` is None while the model is read."""
    first, rest = rows.cells[0], rows.cells[1:]
    if rest and len(first) < len(rest[0]):
        first = _widened(rows)
    cells = np.array([first, *rest], dtype=object)
    sheet = Sheet(rows.name, None, cells, rows.lines, rows.delimiter, rows.above, rows.blank)
    used = [j for j in range(sheet.width) if any(map(str.strip, cells[:, j]))]
    header = [_heading(first[j]) for j in used]
    below = replace(sheet, header=header, body=cells[1:, used], lines=rows.lines[1:])
    if _has_header(below.without([-1] * _ends_with_totals(below, states)), states):
        if not rest:
            raise InputError(f"{rows.name} has a header but no rows. It must hold numbers.")
        return _without_totals(below, states)

    above = [label(cell) for cell in rows.above]
    if len(above) == sheet.width and (
        len(set(map(role_of, above)) - {None}) > 1
        or (0 in sheet.text and sheet.values(0) <= set(above))
    ):
        return _without_totals(replace(sheet, header=above), states)
    if states and len(above) == 1 and sheet.width == 2 and _may_be_cut(rows.cells, rows.delimiter):
        raise InputError(
            f'{rows.name}: "{above[0]}" stands alone above two columns. If they are one, write '
            "its numbers without commas, such as 1200.5. Otherwise name both columns."
        )
    sheet = _without_totals(sheet, states)
    # An empty last column is a stray delimiter, unless a square matrix needs it for zeros.
    square = (len(sheet.body) + (0 in sheet.text)) * (states is None)
    return replace(sheet, body=sheet.body[:, : max(used[-1] + 1, square * (square <= sheet.width))])


def _widened(rows: Rows) -> Row:
    """The header with its one missing cell put back: R writes none above the row labels."""
    first, rest = rows.cells[0], rows.cells[1:]
    if not any(row[-1].strip() for row in rest):
        return (*first, "")
    side = [row[0] for row in rest]
    cut = _may_be_cut(rest, rows.delimiter)
    if len(set(side)) < len(side) or (cut and not set(side) <= set(first)):
        raise InputError(
            f"{rows.name}, line {rows.lines[0]}: {len(first)} names stand above {len(first) + 1} "
            "columns. Name every column, and write any decimal commas as points."
        )
    return ("", *first)


def _may_be_cut(rows: Sequence[Row], delimiter: str) -> bool:
    """Whether the last two cells of every row may be one number that was cut at its comma."""
    return delimiter == "," and not any(is_text(",".join(row[-2:])) for row in rows)


def _ends_with_totals(sheet: Sheet, states: Sequence[str] | None) -> bool:
    """Whether the last row is called a total, and no state or column has that name."""
    last = [label(cell) for cell in sheet.body[-1]] if len(sheet.body) > 1 else [""]
    name = next(filter(is_total, (last[0], last[-1])), None)
    if name is None or name in (states or sheet.header or ()):
        return False
    if states is None and not sheet.header and near(np.nansum([number(c) or 0 for c in last])):
        return False  # the last state of a matrix
    others = sheet.without([-1])
    return not any(name in others.values(j) for j in others.text)


def _without_totals(sheet: Sheet, states: Sequence[str] | None) -> Sheet:
    if not _ends_with_totals(sheet, states):
        return sheet
    sheet.notice("the last row, which holds totals")
    return sheet.without([-1])


def _has_header(sheet: Sheet, states: Sequence[str] | None) -> bool:
    """Whether the first row, which `sheet` has as its header, really is one."""
    first = sheet.header or []
    if not len(sheet.body):
        return all(is_text(cell) for cell in first if cell)
    # A name above a column of numbers. A lone one may be a bad cell in a row of data.
    above = [is_text(c) for j, c in enumerate(first) if c and j not in sheet.text]
    if all(above) and any(map(is_text, first)):
        if above or len(set(map(role_of, first)) - {None}) > 1:
            return True
        labels = states or set().union(*map(sheet.values, range(sheet.width)))
        return all(first[1:]) and not any(cell in labels for cell in first)

    # Numbers that name columns: pandas' 0, 1, 2, ..., or the states themselves.
    corner = first[0] == "" or is_text(first[0])
    names = first[1:] if corner else first
    side = [label(cell) for cell in sheet.body[:, 0]]
    if "" in names or len(set(names)) < len(names):
        return False
    if [*map(role_of, first[:2])] == ["from", "action"] and first[0] not in side:
        return counts_from(first[2:4]) is not None  # an MDP with a column for each state
    if corner and (first[0] == "" or 0 not in sheet.text):
        related = set(names) <= set(side) or set(side) <= set(names) or counts_from(names) == 0
        related |= set(names) == set(states or ()) or side == numbered(len(names))
        return related and "" not in side and len(set(side)) == len(side) > 1
    if counts_from(names) is None and set(names) != set(states or (side if corner else ())):
        return False
    decimals = not any(sheet.holds_integers(j) for j in range(corner, sheet.width))
    if len(states or names) in (len(sheet.body), len(sheet.body) + len(sheet.blank)):
        return len(names) > 1 or (decimals and names == ["0"])
    return decimals and len(names) > 2 and names == numbered(sheet.width)


def _heading(cell: object) -> str:
    return "" if str(cell).startswith("Unnamed: ") else label(cell)  # pandas' word for no name
