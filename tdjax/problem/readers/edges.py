"""Edge lists: a row per outcome, with its from, its to and whatever else is known of it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from tdjax.problem.errors import InputError
from tdjax.problem.readers.cells import is_integer, is_text, keyword, label
from tdjax.problem.readers.labels import quoted
from tdjax.problem.readers.sheet import SOURCE, TARGET, Sheet

REWARD = {"reward", "rewards", "r", "rmat", "rewardmatrix"}
ACTION = {"action", "a"}
PROBABILITY = {"probability", "prob", "p", "pr", "weight", "w", "count", "n", "frequency"}
_TRUTH = ("0", "1", "false", "true", "no", "yes")
_ROLES = {
    "from": SOURCE,
    "to": TARGET,
    "probability": PROBABILITY,
    "reward": REWARD,
    "action": ACTION,
    "done": {"done", "terminated", "terminal"},
}


class Edges(NamedTuple):
    states: Sequence[str]
    source: np.ndarray
    target: np.ndarray
    probability: np.ndarray
    reward: np.ndarray | None
    continues: np.ndarray | None
    actions: Sequence[str] | None
    action: np.ndarray | None


def edge_columns(sheet: Sheet) -> dict[str, int] | None:
    """Which column plays which role, or None if the sheet is not an edge list."""
    header = sheet.header or []
    columns = [j for j in range(sheet.width) if not header or header[j]]
    if len(columns) > 20:
        return None
    heads = {head.casefold() for head in header}
    for j in range(sheet.width):
        cells = {label(cell).casefold() for cell in sheet.body[:20, j]}
        if header and sheet.holds_text(j) and 2 * len(cells & heads) > len(cells):
            return None  # rows and columns bear the same labels, as in a matrix
    found = {role: at for role, names in _ROLES.items() if (at := sheet.find(names)) is not None}
    square = len(sheet.body) == len(columns)
    if {"from", "to"} <= found.keys():
        kind = _kind(sheet, found["to"])
        if not square or kind == "names" or (kind == "whole" and len(found) > 2):
            return _with_probability(sheet, found, columns)
    kinds = {_kind(sheet, j) for j in columns[:2]}
    if not 2 <= len(columns) <= 4 or kinds not in ({"names"}, {"whole"}):
        return None
    if kinds == {"whole"}:
        counts = all(_kind(sheet, j) == "whole" for j in columns)
        if counts and header and all(map(is_integer, header)):
            _refuse_ambiguous(sheet)
        if any(map(is_integer, header)) or (counts and len(sheet.body) <= len(columns)):
            return None
    # Unknown names follow the usual order.
    named = {
        role: j for role, j in found.items() if j in columns[2:] and role not in ("from", "to")
    }
    rest = [j for j in columns if j not in named.values()]
    return dict(zip((role for role in _ROLES if role not in named), rest, strict=False)) | named


def read_edges(sheet: Sheet, columns: dict[str, int]) -> Edges:
    """Numbered states are sorted; named ones come in the order of the from column."""
    source, target = sheet.labels(columns["from"]), sheet.labels(columns["to"])
    states = _distinct([*source, *target])

    def numbers(role: str) -> np.ndarray:
        return sheet.numbers([columns[role]])[:, 0]

    probability = numbers("probability") if "probability" in columns else np.ones(len(source))
    reward = numbers("reward") if "reward" in columns else None
    continues = actions = action = None
    if "done" in columns:
        done = codes([keyword(cell) for cell in sheet.labels(columns["done"])], _TRUTH, sheet.name)
        continues = done % 2 == 0
    if "action" in columns:
        taken = sheet.labels(columns["action"])
        actions = _distinct(taken)
        action = codes(taken, actions, sheet.name)
    ends = (codes(end, states, sheet.name) for end in (source, target))
    return Edges(states, next(ends), next(ends), probability, reward, continues, actions, action)


def pivot(
    sheet: Sheet, columns: tuple[int, int, int], rows: Sequence[str], heads: Sequence[str]
) -> sparse.csr_array:
    """The matrix that three columns list as row, head and value. What is not listed is 0."""
    row, head, value = columns
    where = codes(sheet.labels(row), rows, sheet.name), codes(sheet.labels(head), heads, sheet.name)
    matrix = sparse.csr_array((sheet.numbers([value])[:, 0], where), shape=(len(rows), len(heads)))
    if matrix.nnz < len(sheet.body):
        raise InputError(
            f"{sheet.name}: a pair is listed twice, and each takes one value. Several rewards for "
            "one transition go in the model's edge list, with their probabilities."
        )
    return matrix


def codes(labels: Sequence[str], known: Sequence[str], name: str) -> np.ndarray:
    position = {label: i for i, label in enumerate(known)}
    try:
        return np.array([position[label] for label in labels], dtype=np.int64)
    except KeyError as error:
        raise InputError(f'{name}: "{error.args[0]}" must be one of {quoted(known)}.') from None


def _distinct(labels: list[str]) -> list[str]:
    distinct = list(dict.fromkeys(labels))
    return sorted(distinct, key=int) if all(map(is_integer, distinct)) else distinct


def _kind(sheet: Sheet, column: int) -> str:
    """Whether a column holds "names" or "whole" numbers, as labels do, or other "numbers"."""
    cells = [label(cell) for cell in sheet.body[:50, column]]
    if any(map(is_text, cells)):
        return "names"
    return "whole" if all(map(is_integer, cells)) else "numbers"


def _refuse_ambiguous(sheet: Sheet) -> None:
    """The lines 0,1 / 1,2 / 2,0 are a triangle, or a header above a matrix of counts."""
    values = sheet.numbers(range(sheet.width))
    if values[:, :2].max() <= len(values) + 1 and (values.sum(axis=1) != 1).any():
        raise InputError(
            f"{sheet.name}: the first line may be an edge, or a header above a matrix. Put the "
            'header "from,to" above an edge list, or delete the first line of a matrix.'
        )


def _with_probability(sheet: Sheet, found: dict[str, int], columns: list[int]) -> dict[str, int]:
    """Take the one unknown column of numbers for the probability, if no name says which it is."""
    spare = [j for j in columns if j not in found.values() and not sheet.holds_text(j)]
    if "probability" in found or not spare:
        return found
    if len(spare) > 1:
        names = quoted([(sheet.header or [])[j] for j in spare])
        raise InputError(
            f'{sheet.name}: which of {names} is the probability? Head it "probability".'
        )
    return found | {"probability": spare[0]}
