"""A table for people, before it is put into Markdown or LaTeX."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from tdjax.views.estimates import NAMES, is_number, texts


class Number(str):
    """One number as Python writes it, or an estimate with its limits: "1.2e-9 [1.1e-9, inf]"."""


class Mark(str):
    """The letter of a note."""


Cell = list[str]  # words, Numbers and Marks in a row


class Table(NamedTuple):
    headers: list[Cell]
    rows: list[list[Cell]]
    labels: int  # the first so many columns say what a row is, and the others hold its values
    notes: list[Cell]


def words(values: np.ndarray) -> list[str]:
    return [*map(Number if is_number(values) else str, texts(values))]


def first_word(values: xr.DataArray) -> str:
    return words(values.to_numpy().ravel()[:1])[0]


def named(name: str, label: str) -> Cell:
    """Such as "c = 0.2". A label in words needs no name before it."""
    speaks = not isinstance(label, Number) and label not in {"yes", "no"}
    return [label] if speaks else [f"{NAMES.get(name, name)} = ", label]


def listed(parts: list[Cell]) -> Cell:
    return [piece for part in parts for piece in (", ", *part)][1:]
