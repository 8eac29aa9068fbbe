"""What one cell of a table means: a number, a gap or a label."""

import math
import re
import unicodedata
from collections.abc import Callable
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
    return _INTEGER.fullmatch(cell.strip()) is not None


def is_total(name: str) -> bool:
    return _TOTAL.fullmatch(name) is not None


def label(cell: object) -> str:
    """One spelling for a label, whatever its padding, its accents' encoding or its 3.0 for 3."""
    text = unicodedata.normalize("NFC", str(cell).strip())
    if (
        not (text.isdigit() and text.isascii())
        and _WHOLE.fullmatch(text)
        and (exact := Decimal(text)) == int(exact)
    ):
        return str(int(exact))
    return text


def numbers(cells: np.ndarray, where: Callable[[int], str], commas: bool) -> np.ndarray:
    """Read cells, with NaN for gaps. `where` locates the kth; `commas` says they are decimal."""
    if commas and (grouped := _grouped_by_points(cells)):
        raise InputError(f'{where(list(cells.flat).index(grouped))}: "{grouped}" {_TWO_MARKS}')
    try:
        return cells.astype(float)
    except (ValueError, TypeError):
        flat = [str(cell) for cell in cells.flat]

    def fault(cell: str, problem: str) -> InputError:
        return InputError(f'{where(flat.index(cell))}: "{cell}" {problem}')

    values = list(map(number, flat))
    if None in values:
        values = [math.nan if is_gap(c) else value for c, value in zip(flat, values, strict=True)]
    if None in values:
        raise fault(flat[values.index(None)], "is not a number. Write it like 0.25, 25% or 1/4.")
    if with_comma := [cell for cell in flat if "," in cell]:
        thousands = not commas and all(_GROUPED.fullmatch(cell.strip()) for cell in with_comma)
        if thousands or any("." in cell for cell in flat):
            raise fault(with_comma[0], _TWO_MARKS)
    return np.array(values, dtype=float).reshape(cells.shape)


def _grouped_by_points(cells: np.ndarray) -> str | None:
    """A cell such as 1.200 among others such as 300, where no point is clearly decimal."""
    if not all(_GROUPED.fullmatch(cell.strip()) for cell in cells.flat if "." in cell):
        return None
    tens = any(len(cell) > 1 and cell.isdigit() for cell in cells.flat)
    return next((cell for cell in cells.flat if "." in cell), None) if tens else None
