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
_EITHER_MARK = re.compile(r"\s*[+−-]?[1-9]\d{0,2}[,.]\d{3}\s*")  # 1.200 is 1.2 or 1200
_THOUSANDS = re.compile(
    r"[+−-]?[1-9]\d{0,2}([,.'’\xa0\u202f])\d{3}(\1\d{3})*(?P<fraction>(?!\1)[,.]\d+)?"
)
_TOTAL = re.compile(r"(?i:(.*[ _])?(sub|row|col)?(total|sum)s?:?)|All")
_TWO_MARKS = (
    "may hold a decimal mark or a thousands separator. "
    "Use one decimal mark throughout, and write 1.200 as 1200, or as 1.2 or 1.2000."
)


def number(cell: str) -> float | None:
    """Read 0.5, 0,5, 1,200.5, 50%, 1/2 or Fortran's 5.0D-01. An empty cell is NaN; text is None."""
    text = cell.strip().replace("−", "-").replace(",", ".").replace("D-", "e-").replace("D+", "e+")
    try:
        if text.endswith("%"):
            return float(text[:-1]) / 100
        if "/" in text:
            numerator, denominator = text.split("/")
            return float(numerator) / float(denominator)
        return float(text or "nan")
    except (ValueError, ZeroDivisionError):
        plain = _without_thousands(cell)
        return None if plain == cell else number(plain)


def is_text(cell: str) -> bool:
    return number(cell) is None


def is_gap(cell: str) -> bool:
    """Whether the cell says that a number is missing. As a label, NA is just a name."""
    return cell.strip().casefold() in _GAPS


def is_integer(cell: str) -> bool:
    """Whether the cell is written as an integer: 3, but not 3.0."""
    return cell.isdecimal() or _INTEGER.fullmatch(cell.strip()) is not None


def shows_decimal(mark: str, cell: str) -> bool:
    """Whether the cell is a number in which `mark` can only be the decimal mark."""
    if mark not in cell or _EITHER_MARK.fullmatch(cell):
        return False
    return mark in _without_thousands(cell) and not is_text(cell)


def is_total(name: str) -> bool:
    return _TOTAL.fullmatch(name) is not None


def label(cell: object) -> str:
    """One spelling for a label, whatever its padding, its accents' encoding or its 3.0 for 3."""
    if (text := str(cell).strip()).isdigit() and text.isascii():
        return text
    if _WHOLE.fullmatch(text) and (exact := Decimal(text)) == int(exact):
        return str(int(exact))
    return unicodedata.normalize("NFC", text)


def numbers(cells: np.ndarray, where: Callable[[int], str], decimal: str | None) -> np.ndarray:
    """The cells' numbers, with NaN for gaps.

    `where(k)` names the kth cell in a message, and `decimal` is the decimal mark, if it is known.
    """
    if decimal == ".":
        with suppress(ValueError, TypeError):
            return cells.astype(float)
    flat = list(map(str, cells.flat))

    def fault(cell: str, problem: str) -> InputError:
        return InputError(f'{where(flat.index(cell))}: "{cell}" {problem}')

    try:
        values: list[float | None] = [float(cell.replace(",", ".") or "nan") for cell in flat]
    except ValueError:
        flat = list(map(_without_thousands, flat))
        values = [math.nan if is_gap(cell) else number(cell) for cell in flat]
        if None in values:
            bad = flat[values.index(None)]
            raise fault(bad, "is not a number. Write it like 1200, 0.25, 25% or 1/4.") from None
    if doubtful := _doubtful_mark(flat, decimal):
        raise fault(doubtful, _TWO_MARKS)
    return np.array(values, dtype=float).reshape(cells.shape)


def _without_thousands(cell: str) -> str:
    """Turn 1,200.5 into 1200.5. A comma or point with no other mark after it may be decimal."""
    found = _THOUSANDS.fullmatch(cell.strip())
    if found and (found["fraction"] or found[1] not in ",."):
        return cell.replace(found[1], "")
    return cell


def _doubtful_mark(cells: list[str], decimal: str | None) -> str | None:
    """A cell whose comma or point may be a decimal mark, or may separate thousands."""
    with_comma, with_point = ([cell for cell in cells if mark in cell] for mark in ",.")
    if with_comma and with_point:
        return with_comma[0]
    marked, mark = (with_comma, ",") if with_comma else (with_point, ".")
    if marked and mark != decimal and all(map(_EITHER_MARK.fullmatch, marked)):
        return marked[0]
    return None
