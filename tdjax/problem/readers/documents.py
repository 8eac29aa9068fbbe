"""The tables and arrays in workbooks and JSON files."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from tdjax.problem.arrays import real_array
from tdjax.problem.errors import InputError
from tdjax.problem.readers.binary import Stored, refusing
from tdjax.problem.readers.cells import is_text, label
from tdjax.problem.readers.roles import role_of
from tdjax.problem.readers.sheet import Sheet, from_frame, from_rows
from tdjax.problem.readers.text import read_text, table

Labels = Sequence[str] | None
Json: TypeAlias = Any  # whatever `json.loads` returns
MAX_OMITTED = 1_000_000  # zeros of a nested object that are filled in; past this it stays sparse


def workbook(path: Path, states: Labels) -> dict[str, Stored]:
    """The sheets that hold a table, by name."""
    from python_calamine import CalamineWorkbook

    def load(name: str, cells: list[list[str]]) -> Sheet:
        return from_rows(table(f"{path}:{name}", enumerate(cells, 1), "\t"), states)

    found = {}
    with refusing(path), CalamineWorkbook.from_path(path) as book:
        for name in book.sheet_names:
            rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(
                skip_empty_area=False
            )
            cells = [[label(c) if isinstance(c, float) else str(c) for c in row] for row in rows]
            if cells:
                shape = len(cells), len(cells[0])
                has_numbers = any(cell and not is_text(cell) for row in cells for cell in row)
                found[name] = Stored(shape, partial(load, name, cells), is_table=has_numbers)
    return found


def json_file(path: Path, states: Labels) -> dict[str, Stored]:
    """One table or array, or the members of an object that holds several."""
    text = read_text(path)
    try:
        if path.suffix.lower() == ".jsonl":
            value = [json.loads(line) for line in text.splitlines() if line.strip()]
        else:
            value = json.loads(text)
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}. Mend it there.") from None
    if isinstance(value, dict) and {"schema", "data"} <= value.keys():  # pandas' "table"
        value = value["data"]
    members = {"": value}
    if isinstance(value, dict) and not {"columns", "data"} <= value.keys():
        depths = {_depth(each) for each in value.values() if each != {}}
        if len(depths) > 1 or any(_is_array(each) and _depth(each) > 1 for each in value.values()):
            members = {key: each for key, each in value.items() if _depth(each)}
    return {
        key: Stored(_shape(each), partial(_content, each, str(path), states), not _is_array(each))
        for key, each in members.items()
    }


def _content(value: Json, name: str, states: Labels) -> Sheet | np.ndarray:
    import pandas as pd

    if _is_array(value):
        return real_array(value, name)
    if isinstance(value, dict) and {"columns", "data"} <= value.keys():  # pandas' "split"
        frame = pd.DataFrame(value["data"], value.get("index"), value["columns"])
        return from_frame(frame, name, states)
    if not isinstance(value, dict) and not isinstance(value[0], dict):
        cells = [list(map(str, row)) if isinstance(row, list) else [str(row)] for row in value]
        return from_rows(table(name, enumerate(cells, 1), "\t"), states)
    if _depth(value) < 2:
        return from_frame(pd.Series(value, name="value"), name, states)
    members = list(value.values()) if isinstance(value, dict) else value
    if _depth(value) > 2 or len(set(map(type, members))) > 1:
        found = f"is nested {_depth(value)} deep" if _depth(value) > 2 else "mixes kinds of rows"
        raise InputError(
            f"{name} {found}, and does not say what each level is. Save a list of records, such "
            'as {"state": 0, "action": 1, "next_state": 2, "probability": 1}.'
        )
    if isinstance(value, dict):
        return _nested(value, name, states)
    return from_frame(pd.DataFrame(members, dtype=object), name, states)


def _nested(value: dict[str, Json], name: str, states: Labels) -> Sheet:
    """The table in an object of objects or of lists. Its keys may be the rows or the columns."""
    import pandas as pd

    members = list(value.values())
    are_lists, widths = isinstance(members[0], list), set(map(len, members))
    keys = set(map(label, value))
    inner = set(map(label, range(max(widths)) if are_lists else set().union(*members)))
    square = keys == inner or (are_lists and len(keys) == len(inner))
    if states is not None:
        keys_are_rows = not keys.isdisjoint(states)
    else:
        keys_are_rows = not _are_roles(keys) and bool(square or keys & inner or _are_roles(inner))
        omitted = len(keys) * len(inner) - sum(map(len, members))
        only_states = not (are_lists or any(map(role_of, inner - keys)))
        if keys_are_rows and only_states and omitted > MAX_OMITTED:
            return _entries(value, name)
    if keys_are_rows:
        frame = pd.DataFrame(members, index=list(value), dtype=object)
    else:
        frame = pd.DataFrame({key: pd.Series(each, dtype=object) for key, each in value.items()})
    sheet = from_frame(frame, name, states)
    # A person writes a matrix row by row, and pandas writes every cell, column by column.
    return replace(sheet, unoriented=square and bool(frame.notna().to_numpy().all()))


def _entries(rows: dict[str, Json], name: str) -> Sheet:
    """A sparse matrix by entry. An empty row gets a 0, so that its state keeps its place."""
    cells = [(key, *entry) for key, row in rows.items() for entry in (row or {key: 0}).items()]
    places = np.array([f'"{key}", entry "{head}"' for key, head, _ in cells], dtype=object)
    body = np.column_stack([np.fromiter(column, object) for column in zip(*cells, strict=True)])
    return Sheet(name, ["row", "entry", "value"], body, places, indexed=True, by_entry=True)


def _are_roles(names: set[str]) -> bool:
    return {"from", "to"} <= set(map(role_of, names))


def _first(value: Json) -> Json:
    return next(iter(value.values() if isinstance(value, dict) else value), None)


def _shape(value: Json) -> tuple[int, ...]:
    return (len(value), *_shape(_first(value))) if isinstance(value, dict | list) else ()


def _depth(value: Json) -> int:
    return len(_shape(value))


def _is_array(value: Json) -> bool:
    return (
        _is_array(_first(value)) if isinstance(value, list) else not isinstance(value, dict | str)
    )


FORMATS = {".json": json_file, ".jsonl": json_file}
FORMATS |= dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), workbook)
