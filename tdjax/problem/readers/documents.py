"""The tables and arrays in workbooks and JSON files."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from tdjax.problem.arrays import real_array
from tdjax.problem.errors import InputError
from tdjax.problem.readers.binary import Stored, refusing
from tdjax.problem.readers.cells import is_text, label
from tdjax.problem.readers.roles import role_of
from tdjax.problem.readers.sheet import Sheet, from_frame, from_rows
from tdjax.problem.readers.text import read_text, table

Labels = Sequence[str] | None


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


def _content(value: Any, name: str, states: Labels) -> Any:
    import pandas as pd

    if not isinstance(value, dict):
        if _is_array(value):
            return real_array(value, name)
        cells = [list(map(str, row)) if isinstance(row, list) else [str(row)] for row in value]
        if not isinstance(value[0], dict):
            return from_rows(table(name, enumerate(cells, 1), "\t"), states)
        value = dict(enumerate(value))  # records
    elif {"columns", "data"} <= value.keys():  # pandas' "split"
        frame = pd.DataFrame(value["data"], value.get("index"), value["columns"])
        return from_frame(frame, name, states)
    if _depth(value) < 2:
        return from_frame(pd.Series(value, name="value"), name, states)
    if _depth(value) > 2:
        raise InputError(
            f"{name} is nested {_depth(value)} deep, and does not say what each level is. Save a "
            'list of records, such as {"state": 0, "action": 1, "next_state": 2, "probability": 1}.'
        )
    by_key = {key: pd.Series(each, dtype=object) for key, each in value.items()}
    frame = pd.DataFrame(by_key)
    keys, inner = set(map(label, frame.columns)), set(map(label, frame.index))
    lists = isinstance(_first(value), list)
    square = keys == inner or (lists and len(keys) == len(inner))
    if states is None:
        keys_are_rows = not _are_roles(keys) and (square or keys & inner or _are_roles(inner))
    else:
        keys_are_rows = keys.intersection(states)
    sheet = from_frame(frame.T if keys_are_rows or 0 in value else frame, name, states)
    # A person writes a matrix row by row, and pandas writes every cell, column by column.
    return replace(sheet, unoriented=square and bool(frame.notna().to_numpy().all()))


def _are_roles(names: set[str]) -> bool:
    return {"from", "to"} <= set(map(role_of, names))


def _first(value: Any) -> Any:
    return next(iter(value.values() if isinstance(value, dict) else value), None)


def _shape(value: Any) -> tuple[int, ...]:
    return (len(value), *_shape(_first(value))) if isinstance(value, dict | list) else ()


def _depth(value: Any) -> int:
    return len(_shape(value))


def _is_array(value: Any) -> bool:
    return (
        _is_array(_first(value)) if isinstance(value, list) else not isinstance(value, dict | str)
    )


FORMATS = {".json": json_file, ".jsonl": json_file}
FORMATS |= dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), workbook)
