"""From a text file to the rows of its table, without the titles, comments and totals around it."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from tdjax.problem.errors import InputError
from tdjax.problem.readers.cells import is_text

MAX_BYTES = 300_000_000
_SAMPLE = 20  # rows that are enough to see how a table is laid out
# "#1" is a label and "#DIV/0!" a spreadsheet's error; neither begins a comment.
_COMMENT = re.compile(r"\s*(?:[#%]+(?![\d,;]|N/A|[A-Z/0]+[!?])|//|```|sep=)(.*)")


class Rows(NamedTuple):
    """Rows of equal width, except that a header may lack the cell above the row labels."""

    name: str
    cells: list[list[str]]
    lines: list[int]
    comment: list[str]  # the cells of the comment just above, where NumPy and SNAP put a header
    delimiter: str


def read_text(path: Path) -> str:
    from bs4 import UnicodeDammit

    if (size := path.stat().st_size) > MAX_BYTES:
        raise InputError(
            f"{path}: {size / 1e6:,.0f} MB is past the limit of {MAX_BYTES / 1e6:.0f} MB for "
            "text. Save it as .npy or .npz."
        )
    if size == 0:
        return ""
    decoded = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"])
    return decoded.unicode_markup or ""


def read_rows(path: Path, decimal_comma: bool = False) -> Rows:
    """Split a file into cells. With `decimal_comma`, a line such as 1,5 is one number."""
    lines = read_text(path).replace("\r\n", "\n").replace("\r", "\n").split("\n")
    comments = {i: found[1] for i, line in enumerate(lines) if (found := _COMMENT.match(line))}
    for i in comments:
        lines[i] = ""
    content = [line for line in lines if line.strip(" \t,;")]
    if any("\0" in line for line in content[:_SAMPLE]):
        raise InputError(f"{path} is not text. Use CSV, TSV, .npy, .npz, .mat or .mtx.")
    try:
        delimiter = _delimiter(content[-_SAMPLE:], decimal_comma)
        split = _split(lines, delimiter)
        rows = {line: row for line, row in split if any(map(str.strip, row))}
    except csv.Error as error:
        raise InputError(f"{path}: {error}. Look for a quote that is not closed.") from None
    if not rows:
        raise InputError(f"{path} is empty. It must hold a table of numbers.")

    numbered, cells = list(rows), list(rows.values())
    # A tie goes to the later rows, as titles come first.
    width = Counter(map(len, reversed(cells))).most_common(1)[0][0]
    start = _start(cells[:_SAMPLE], numbered, width)
    numbered, cells = numbered[start:], cells[start:]
    for i, row in enumerate(cells):
        if len(row) > width and not any(map(str.strip, row[width:])):
            del row[width:]
        elif len(row) != width and (i, len(row)) != (0, width - 1):
            raise InputError(
                f"{path}, line {numbered[i]}: {len(row)} cells, where other lines have {width}. "
                "Every row needs as many. Is the file cut short, or does a label need quotes?"
            )
    above = comments.get(numbered[0] - 2, "").strip()
    return Rows(str(path), cells, numbered, next(_split([above], delimiter))[1], delimiter)


def _split(lines: Iterable[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row with its line number. The delimiter " " stands for any run of white space."""
    if delimiter == " ":
        lines = (" ".join(line.split()) for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    return ((reader.line_num, row) for row in reader)


def _delimiter(sample: list[str], decimal_comma: bool) -> str:
    """Of the delimiters in the last lines, the one that cuts them most evenly into numbers."""
    numeric = [line for line in sample if not is_text(line) and not line.startswith(",")]
    with_comma = [line for line in sample if "," in line]
    one_column = decimal_comma or len(numeric) > len(with_comma)
    if with_comma and set(with_comma) <= set(numeric) and one_column:
        return ";"

    def score(delimiter: str) -> tuple[int, bool, int]:
        rows = [row for _, row in _split(sample, delimiter)]
        even = max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)
        # Commas and spaces also stand inside cells; tabs and semicolons hardly ever do.
        telling = delimiter in "\t;" and f",{delimiter}" not in sample[-1]
        cells = [cell for row in rows for cell in row if cell.strip()]
        return even, telling, len(cells) - 2 * sum(map(is_text, cells))

    used = [d for d in "\t;, " if any(len(row) > 1 for _, row in _split(sample[-2:], d))]
    return max(used, key=score) if len(used) > 1 else (used or ["\t"])[0]


def _start(rows: list[list[str]], lines: list[int], width: int) -> int:
    """Where the table begins: at the fullest row of names above the data, or else at the data."""
    filled = [[j for j, cell in enumerate(row) if cell.strip()] for row in rows]
    used = min(width, max(columns[-1] for columns in filled[-2:]) + 1)
    headers, with_numbers = {}, []
    for i, (row, columns) in enumerate(zip(rows, filled, strict=True)):
        texts = sum(is_text(row[j]) for j in columns)
        side = [below[0] for below in rows[i + 1 :]]
        # R writes no cell above its row labels, which are names or 1, 2, ...
        labelled = side[:2] == ["1", "2"] or all(map(is_text, side)) or set(side) & set(row)
        fits = len(columns) <= width and (len(row) >= width or (len(row) == width - 1 and labelled))
        spans = len(row) < width or columns[-1] >= used - 1
        if fits and texts < len(columns):
            with_numbers.append(i)
            if texts == 0 or len(columns) >= used:
                break
        elif fits and columns != [0] and len(columns) >= used - 1 and spans:
            headers[i] = (texts, i > 0 and lines[i] > lines[i - 1] + 1)  # a gap ends a title
    return max(headers, key=headers.__getitem__, default=min(with_numbers, default=0))
