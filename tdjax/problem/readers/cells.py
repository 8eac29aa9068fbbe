"""What one cell of a text table means: a number or a label."""

import re
import unicodedata
from collections.abc import Callable

import numpy as np

from tdjax.problem.errors import InputError

_INTEGER = re.compile(r"[+-]?\d+")
_WHOLE = re.compile(r"[+-]?\d+(\.0*)?|\d\.\d+e\+\d\d")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def number(cell: str) -> float | None:
    """Read 0.5, 0,5, 50% or 1/2. An empty cell is 0, and anything else is None."""
    text = cell.strip().replace("−", "-").replace(",", ".")
    try:
        if text.endswith("%"):
            return float(text[:-1]) / 100
        if "/" in text:
            numerator, denominator = text.split("/")
            return float(numerator) / float(denominator)
        return float(text or 0)
    except (ValueError, ZeroDivisionError):
        return None


def is_text(cell: str) -> bool:
    return number(cell) is None


def is_integer(cell: str) -> bool:
    """Whether the cell is written as an integer: 3, but not 3.0."""
    return _INTEGER.fullmatch(cell.strip()) is not None


def label(cell: object) -> str:
    """One spelling for a label, whatever its padding, its accents' encoding or its 3.0 for 3."""
    text = unicodedata.normalize("NFC", str(cell).strip())
    if not text.isdigit() and _WHOLE.fullmatch(text) and float(text).is_integer():
        return str(int(float(text)))
    return text


def keyword(cell: str) -> str:
    """A column's name without case, punctuation or units: "Next state (id)" gives nextstate."""
    return re.sub(r"\(.*\)|\[.*\]|[\s_.-]", "", cell).casefold()


def numbers(cells: np.ndarray, where: Callable[[int, int], str], commas: bool) -> np.ndarray:
    """Read a block of cells. `where` locates one, and `commas` says that a comma is decimal."""
    try:
        return cells.astype(float)
    except (ValueError, TypeError):
        flat = [str(cell) for cell in cells.flat]

    def fault(cell: str, problem: str) -> InputError:
        return InputError(f'{where(*divmod(flat.index(cell), cells.shape[1]))}: "{cell}" {problem}')

    values = list(map(number, flat))
    if None in values:
        raise fault(flat[values.index(None)], "is not a number. Write it like 0.25, 25% or 1/4.")
    if with_comma := [cell for cell in flat if "," in cell]:
        grouped = not commas and all(_GROUPED.fullmatch(cell.strip()) for cell in with_comma)
        if grouped or any("." in cell for cell in flat):
            raise fault(
                with_comma[0],
                "may hold a decimal comma or a thousands separator. "
                "Use one decimal mark throughout, and no thousands separators.",
            )
    return np.array(values, dtype=float).reshape(cells.shape)
