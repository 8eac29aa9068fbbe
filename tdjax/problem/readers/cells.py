"""What one cell of a table means: a number, a gap or a label."""

import math
import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal

import numpy as np

from tdjax.problem.errors import InputError

TRUTH = {"false": "0", "true": "1", "no": "0", "yes": "1"}
MISSING = {"na", "n/a", "#n/a", "<na>", "nan", "null"}
_GAPS = MISSING | {"", "-", "–", "—", ".", "none"}
_INTEGER = re.compile(r"[+-]?\d+")
_WHOLE = re.compile(r"[+-]?\d+(\.0*)?|\d(\.\d+)?[eE]\+\d\d")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[,.]\d{3}")
_TOTAL = re.compile(r"(?i:(.*[ _])?(sub|row|col)?(total|sum)s?:?)|All")
_TWO_MARKS = (
    "may hold a decimal mark or a thousands separator. "
    "Use one decimal mark throughout, and no thousands separators."
)


def number(cell: str) -> float | None:
    """Read 0.5, 0,5, 50%, 1/2 or Fortran's 5.0D-01. An empty cell is NaN, and text is None."""
    text = cell.strip().replace("−", "-").replace(",", ".").replace("D-", "e-").replace("D+", "e+")
    try:
        if text.endswith("%"):
            return float(text[:-1]) / 100
        if "/" in text:
            numerator, denominator = text.split("/")
            return float(numerator) / float(denominator)
        return float(text or "nan")
    except (ValueError, ZeroDivisionError):
        return None


def is_text(cell: str) -> bool:
    return number(cell) is None


def is_gap(cell: str) -> bool:
    """Whether the cell says that a number is missing. As a label, NA is just a name."""
    return cell.strip().casefold() in _GAPS


def is_integer(cell: str) -> bool:
    """Whether the cell is written as an integer: 3, but not 3.0."""
    return cell.isdecimal() or _INTEGER.fullmatch(cell.strip()) is not None


def is_total(name: str) -> bool:
    return _TOTAL.fullmatch(name) is not None


def label(cell: object) -> str:
    """One spelling for a label, whatever its padding, its accents' encoding or its 3.0 for 3."""
    if (text := str(cell).strip()).isdigit() and text.isascii():
        return text
    if _WHOLE.fullmatch(text) and (exact := Decimal(text)) == int(exact):
        return str(int(exact))
    return unicodedata.normalize("NFC", text)


def numbers(cells: np.ndarray, where: Callable[[int], str], commas: bool) -> np.ndarray:
    """The cells' numbers, with NaN for gaps.

    `where(k)` names the kth cell in a message, and `commas` says that commas are decimal marks.
    """
    if not commas:
        with suppress(ValueError, TypeError):
            return cells.astype(float)
    flat = list(map(str, cells.flat))

    def fault(cell: str, problem: str) -> InputError:
        return InputError(f'{where(flat.index(cell))}: "{cell}" {problem}')

    try:
        values: list[float | None] = [float(cell.replace(",", ".") or "nan") for cell in flat]
    except ValueError:
        values = [math.nan if is_gap(cell) else number(cell) for cell in flat]
        if None in values:
            bad = flat[values.index(None)]
            raise fault(bad, "is not a number. Write it like 0.25, 25% or 1/4.") from None
    if doubtful := _doubtful_mark(flat, commas):
        raise fault(doubtful, _TWO_MARKS)
    return np.array(values, dtype=float).reshape(cells.shape)


def _doubtful_mark(cells: list[str], commas: bool) -> str | None:
    """A cell whose comma or point may be a decimal mark, or may separate thousands."""
    with_comma, with_point = ([cell for cell in cells if mark in cell] for mark in ",.")
    if with_comma and with_point:
        return with_comma[0]
    foreign = with_point if commas else with_comma
    if not foreign or not all(_GROUPED.fullmatch(cell.strip()) for cell in foreign):
        return None
    # A point is decimal unless whole numbers such as 300 stand beside 1.200.
    return foreign[0] if not commas or any(len(c) > 1 and c.isdigit() for c in cells) else None
