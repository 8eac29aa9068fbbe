"""Tables for people and JSON for programs."""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from tdjax.views.text import printable as printable

if TYPE_CHECKING:
    import xarray as xr

    from tdjax.problem.mrp import MRP

T = TypeVar("T")
Document = dict[str, Any]  # a JSON object, whose values may still be NumPy's


def print_json(document: Document) -> None:
    """Strict JSON: infinity is the string "inf", and NaN is null. A table's row takes one line."""
    encode = json.JSONEncoder(allow_nan=False).encode  # With `indent` it is far slower.

    def text(value: object) -> str:
        if isinstance(value, list) and value and isinstance(value[0], dict):
            return "[\n    " + ",\n    ".join(encode(_strict(row)) for row in value) + "\n  ]"
        return encode(_strict(value))

    print("{", ",\n".join(f"  {encode(k)}: {text(x)}" for k, x in document.items()), "}", sep="\n")


def _strict(value: object) -> object:
    if isinstance(value, float):
        return value if math.isfinite(value) else None if math.isnan(value) else str(value)
    if isinstance(value, dict):
        return {str(key): _strict(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [*map(_strict, value)]
    return _strict(value.tolist()) if hasattr(value, "tolist") else value


def reading(mrp: MRP) -> Document:
    """For JSON: how the model's file was read, if it came from one."""
    sizes = {"states": mrp.n_states, "outcomes": len(mrp.outcomes.source)}
    return {"reading": mrp.reading._asdict() | sizes} if mrp.reading else {}


def kind(mrp: MRP) -> Document:
    """For JSON: whether the model is off-policy, and its noise."""
    return {"off_policy": mrp.off_policy, "noise": mrp.noise and mrp.noise._asdict()}


def records(dataset: xr.Dataset, order: Sequence[str] | None = None) -> list[Document]:
    """One flat row for each cell of the Dataset, going through its dimensions in `order`."""
    frame = (
        (dataset if dataset.dims else dataset.expand_dims("_")).to_dataframe(order).reset_index()
    )
    return frame.drop(columns="_", errors="ignore").to_dict("records")


def one_or_all(values: list[T]) -> T | list[T]:
    """The one value, if all are the same."""
    return values if len(set(values)) > 1 else values[0]


def shown(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def with_interval(row: Mapping[str, float], digits: int = 3) -> str:
    return "{estimate:.{0}g} [{lower:.{0}g}, {upper:.{0}g}]".format(digits, **row)


def print_table(headers: Sequence[str] | None, rows: Iterable[Sequence[object]]) -> None:
    """Users' labels stay text: nothing in a cell is markup, a control code or cut short."""
    from rich.console import Console
    from rich.table import Table

    table = Table(box=None, show_header=headers is not None, pad_edge=False)
    for header in headers or ():
        table.add_column(header, overflow="fold")
    for row in rows:
        table.add_row(*(printable(shown(cell)) for cell in row))
    width = None if sys.stdout.isatty() else 10_000
    console = Console(markup=False, emoji=False, highlight=False, width=width)
    with console.capture() as capture:
        console.print(table)
    print("\n".join(line.rstrip() for line in capture.get().splitlines()))
