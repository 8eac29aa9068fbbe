"""Why rows do not sum to 1, or a state has no row.

`normalize` and `episodic` make almost any table a model, so they are advised only once the other
causes are ruled out.
"""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher

import numpy as np

from tdjax.problem.model.states import ROUNDING

UNNOTICED = 1e-6  # rows this close to 1 are rescaled without a notice


def near(sums: np.ndarray, whole: float = 1) -> np.ndarray:
    return np.abs(sums - whole) <= ROUNDING * whole


def is_stochastic(sums: np.ndarray) -> bool:
    """Whether the sums that are not 0 are those of probabilities, or of percentages."""
    sums = sums[sums != 0]
    return bool(sums.size and (near(sums).all() or near(sums, 100).all()))


def is_transposed(rows: np.ndarray, columns: np.ndarray) -> bool:
    """Whether, by these sums, the columns hold the probabilities and the rows do not."""
    if not is_stochastic(columns):
        return False
    whole = 1 if columns.max() < 2 else 100
    if not is_stochastic(rows):
        return bool(2 * np.count_nonzero(columns) > len(columns))
    # A transposed sticky chain has rows within rounding of 1; its exact columns give it away.
    exact = np.abs(columns / whole - 1).max() <= 1e-12
    return bool(exact and np.abs(rows / whole - 1).max() > UNNOTICED)


def on_negative(row: np.ndarray, weight: np.ndarray) -> str:
    """The remedy for weights of which some are negative or not finite."""
    if (np.abs(np.bincount(row, weight)) <= ROUNDING * np.bincount(row, np.abs(weight))).all():
        return (
            "Each row sums to 0, as the rates Q of a chain in continuous time do. Give the "
            "probabilities over one step h, scipy.linalg.expm(Q * h)."
        )
    return "Probabilities must be finite and not negative."


def on_sums(row: np.ndarray, column: np.ndarray, weight: np.ndarray) -> str:
    """The remedy for positive weights whose rows do not all sum to 1."""
    row = np.unique(row, return_inverse=True)[1]
    sums = np.bincount(row, weight)
    by_row = weight[np.lexsort((column, row))]
    ends = np.cumsum(np.bincount(row)) - 1
    last, rises = by_row[ends], np.delete(np.diff(by_row) >= 0, ends[:-1]).all()
    counts = (weight == np.round(weight)).all()
    if near(sums, 100).all():
        return "Every row sums to 100: pass normalize=True to read percentages."
    if rises and is_stochastic(last) and np.ptp(weight) > 0:
        return "Each row rises to its whole, so it looks cumulative. Give the differences."
    if len(sums) > 1 and len(weight) > 2 * len(sums) and np.allclose(2 * last, sums):
        return "Each row ends with the sum of its other entries. Remove those totals."
    if not counts and weight.max() <= 1 and np.allclose(sums, np.round(sums), rtol=0, atol=1e-3):
        return (
            "Every row sums to a whole number, as when several chains or actions are listed "
            "together. Keep one chain, or say which action each row is for."
        )
    if 2 * near(sums, 100).sum() >= len(sums) or (not counts and 2 * near(sums).sum() >= len(sums)):
        return "Other rows are complete, so look there for an entry that is wrong or missing."
    if counts:
        return "If these whole numbers are counts, pass normalize=True to rescale the rows."
    if near(sums.sum()):
        return "The whole table sums to 1. For the joint law of two states, pass normalize=True."
    if sums.max() <= 1 + ROUNDING:
        return "Part of each row is missing. If it goes to a state that was left out, add that."
    return (
        "Rates and costs are no probabilities. Only if the chances are in proportion to these "
        "numbers, pass normalize=True."
    )


def twin(label: str, others: Iterable[str]) -> str | None:
    """Another label that may be this one misspelled. Those whose digits differ are not."""
    digits, folded = re.findall(r"\d", label), label.casefold()
    for other in others:
        if other != label and re.findall(r"\d", other) == digits:
            shorter, longer = sorted((folded, other.casefold()), key=len)
            begins = len(shorter) > 2 and longer.startswith(shorter)
            if begins or SequenceMatcher(None, shorter, longer).ratio() >= 0.75:
                return other
    return None


def on_twins(label: str, other: str) -> str:
    return (
        f'state "{label}" has no row, and may be "{other}" spelled another way. If it is, spell '
        "them alike. If it is a state where the chain stops, give it a row that leads to itself."
    )
