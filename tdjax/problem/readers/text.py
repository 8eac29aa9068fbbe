"""From a text file to the rows of its table, without the titles, comments and totals around it."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from tdjax.problem.errors import InputError
from tdjax.problem.readers.cells import is_integer, is_text
from tdjax.problem.readers.roles import role_of

MAX_BYTES = 300_000_000
# Latin-1 has a character for every byte, so labels in any other encoding at least stay distinct.
ENCODINGS = "utf-8", "windows-1252", "latin-1"
_SAMPLE = 20  # rows that are enough to see how a table is laid out
# "#1" is a label and "#DIV/0!" a spreadsheet's error; neither begins a comment. Markdown's rules
# and MATLAB's "P =" are skipped as comments are.
_COMMENT = re.compile(
    r"\s*(?:[#%]+(?![\d,;]|N/A|[A-Z/0]+[!?])|//|```|sep=|[-=+|: ]*---[-=+|: ]*$|\w+ =$)(.*)"
)
_BRACKETED = re.compile(  # P = [1 0; 0 1]; or array([[1, 0], [0, 1]], dtype=float32)
    r"\s*(?:\w+ *= *)?(?:[\w.]+\()?(\[\s*\[.*\]|\[[^\]]*\])(?:,\s*dtype=[\w.]+)?\)?;?\s*", re.DOTALL
)
_FACTOR = re.compile(r"^ *(1\.0+e[-+]\d+) +\* *$", re.MULTILINE)
_BLOCK = re.compile(r"^ *Columns? \d+.*$", re.MULTILINE)

# The garbage collector skips tuples of text. Scanning lists would double the time to read a file.
Row = tuple[str, ...]


class Rows(NamedTuple):
    """Rows of equal width, except that a header may lack the cell above the row labels."""

    name: str
    cells: list[Row]
    lines: list[int]
    above: Sequence[str]  # the comment or title just above, where NumPy and SNAP put a header
    blank: list[int]  # the lines of a row's width whose cells are all empty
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
    decoded = UnicodeDammit(path.read_bytes(), user_encodings=ENCODINGS)
    return decoded.unicode_markup or ""


def read_rows(path: Path, decimal_comma: bool = False) -> Rows:
    """Split a file into cells. With `decimal_comma`, a line such as 1,5 is one number."""
    lines = _plain(read_text(path).replace("\r\n", "\n").replace("\r", "\n")).split("\n")
    comments = {i: found[1] for i, line in enumerate(lines) if (found := _COMMENT.match(line))}
    for i in comments:
        lines[i] = ""
    content = [line for line in lines if line.strip(" \t,;")]
    if any("\0" in line for line in content[:_SAMPLE]):
        raise InputError(f"{path} is not text. Use CSV, .json, .xlsx, .npy, .npz, .mat or .mtx.")
    try:
        delimiter = _delimiter(content[-_SAMPLE:], decimal_comma)
        rows = table(str(path), _split(lines, delimiter), delimiter)
    except csv.Error as error:
        raise InputError(f"{path}: {error}. Look for a quote that is not closed.") from None
    if comment := comments.get(rows.lines[0] - 2, "").strip():
        return rows._replace(above=next(_split([comment], delimiter))[1])
    return rows


def table(name: str, numbered: Iterable[tuple[int, list[str]]], delimiter: str) -> Rows:
    """The table in rows of cells and their line numbers, without titles and empty rows."""
    cells, lines, blank = [], [], []
    for line, found in numbered:
        if any(map(str.strip, found)):
            cells.append(tuple(found))
            lines.append(line)
        elif found and delimiter != " ":
            blank.append(line)
    if not cells:
        raise InputError(f"{name} is empty. It must hold a table of numbers.")
    # A tie goes to the later rows, as titles come first.
    width = Counter(map(len, reversed(cells))).most_common(1)[0][0]
    start = _start(cells[:_SAMPLE], lines, width)
    for i, row in enumerate(cells):
        if len(row) > width and not any(map(str.strip, row[width:])):
            cells[i] = row = row[:width]
        if len(row) == width or (i == start and len(row) == width - 1):
            continue
        # Numbers above the table are no title, unless they give its size, as PRISM's do.
        is_size = all(map(is_integer, row)) and row[-1] == str(len(cells) - start)
        if i >= start or not (is_size or any(map(is_text, row))):
            raise InputError(
                f"{name}, line {lines[i]}: {len(row)} cells, where other lines have {width}. "
                "Every row needs as many. Is the file cut short, or does a label need quotes?"
            )
    above = cells[start - 1] if start and lines[start - 1] == lines[start] - 1 else ()
    blank = [line for line in blank if line > lines[start]]
    return Rows(name, cells[start:], lines[start:], above, blank, delimiter)


def _plain(text: str) -> str:
    """Undo the ways in which R, NumPy and MATLAB print a matrix."""
    start = text[:1000]
    if "[,1]" in start:
        return re.sub(r"\[,?(\d+),?\]", r"\1", text)
    if "[" in start and (printed := _BRACKETED.fullmatch(text)):
        nested = printed[1].count("]") > 1  # then a row may run over several lines
        rows = printed[1].replace("\n", " ") if nested else printed[1]
        return re.sub(r"[\[,]", " ", re.sub(r"[\];]", "\n", rows))
    if factor := _FACTOR.search(start):
        scale, below = Decimal(factor[1]), text[factor.end() :]
        scaled = re.sub(r"\d+\.\d+", lambda found: f"{Decimal(found[0]) * scale:f}", below)
        text = text[: factor.start()] + scaled
    if "Columns 1 through" in start:
        blocks = [block.strip().split("\n") for block in _BLOCK.split(text)[1:]]
        return "\n".join(map(" ".join, zip_longest(*blocks, fillvalue="")))
    return text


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
    # 1,200.5 may be two cells, even beside a model that has decimal commas.
    only_commas = decimal_comma and not any("." in line for line in with_comma)
    one_column = only_commas or len(numeric) > len(with_comma)
    may_be_cut = with_comma or sample[-2:]  # The last lines are below any header.
    if one_column and set(may_be_cut) <= set(numeric):
        # Neither cuts anything, and a semicolon marks commas as decimal.
        return ";" if decimal_comma else "\t"

    def score(delimiter: str) -> tuple[int, bool, int]:
        """Rows of one width; whether it is seldom inside a cell; and numbers less text."""
        rows = [row for _, row in _split(sample, delimiter)]
        even = max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)
        # Commas and spaces also stand inside cells; tabs and semicolons hardly ever do.
        telling = delimiter in "\t;" and f",{delimiter}" not in sample[-1]
        telling |= delimiter == "|" == sample[-1][0]
        cells = [cell for row in rows for cell in row if cell.strip()]
        return even, telling, len(cells) - 2 * sum(map(is_text, cells))

    used = [d for d in "\t;|, " if any(len(row) > 1 for _, row in _split(sample[-2:], d))]
    return max(used, key=score) if len(used) > 1 else (used or ["\t"])[0]


def _start(rows: list[Row], lines: list[int], width: int) -> int:
    """Where the table begins: at the fullest row of names above the data, or else at the data."""
    filled = [[j for j, cell in enumerate(row) if cell.strip()] for row in rows]
    used = min(width, max(columns[-1] for columns in filled[-2:]) + 1)
    full = used - min(columns[0] for columns in filled)  # a table may begin in any column
    headers, with_numbers = {}, []
    for i, (row, columns) in enumerate(zip(rows, filled, strict=True)):
        texts = sum(is_text(row[j]) for j in columns)
        side = [below[0] for below in rows[i + 1 :]]
        roles = len({role_of(row[j]) for j in columns} - {None}) if texts else 0
        # R writes no cell above its row labels, which are names or 1, 2, ...
        labelled = side[:2] == ["1", "2"] or all(map(is_text, side)) or bool(set(side) & set(row))
        labelled = roles > 1 or (labelled and len(set(side)) == len(side))
        fits = len(columns) <= width and (len(row) >= width or (len(row) == width - 1 and labelled))
        spans = len(row) < width or columns[-1] >= used - 1
        if fits and texts < len(columns):
            with_numbers.append(i)
            if texts == 0 or len(columns) >= full:
                break
        elif fits and columns != [used - full] and len(columns) >= full - 1 and spans:
            follows_a_gap = i > 0 and lines[i] > lines[i - 1] + 1  # which ends a title
            headers[i] = texts, roles > 1, follows_a_gap
    return max(headers, key=headers.__getitem__, default=min(with_numbers, default=0))
