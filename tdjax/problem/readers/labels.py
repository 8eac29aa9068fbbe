"""Matching states by their labels."""

import itertools
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from tdjax.problem.errors import InputError, listing
from tdjax.problem.readers import cells


class Column(NamedTuple):
    """A column of labels. Each distinct cell is read once, which is what makes long lists quick."""

    labels: list[str]  # of the distinct cells, in order of appearance; 3 and 3.0 both give "3"
    of_row: np.ndarray  # each row's position in `labels`
    first_missing: int | None  # the first row without a label

    @classmethod
    def of(cls, column: np.ndarray) -> Self:
        position: dict[object, int] = defaultdict(itertools.count().__next__)
        of_row = np.fromiter(map(position.__getitem__, column), np.int64, len(column))
        labels = [cells.label(cell) for cell in position]
        missing = (k for k, c in enumerate(position) if not labels[k] or c is None or c != c)
        return cls(labels, of_row, next((int(np.argmax(of_row == k)) for k in missing), None))

    def codes(self, known: Sequence[str], name: str) -> np.ndarray:
        """The position of each row's label among `known`."""
        return codes(self.labels, known, name)[self.of_row]


def counts_from(labels: Sequence[str]) -> int | None:
    """0 for the labels 0, 1, 2, ..., 1 for 1, 2, 3, ..., and None for any others."""
    for first in (0, 1):
        if all(label == str(i) for i, label in enumerate(labels, first)):
            return first
    return None


def numbered(count: int, first: int = 0) -> list[str]:
    return list(map(str, range(first, first + count)))


def distinct(labels: Sequence[str]) -> list[str]:
    """Each label once. Numbers are sorted, and names keep the order of their first appearance."""
    found = list(dict.fromkeys(labels))
    return sorted(found, key=int) if all(map(cells.is_integer, found)) else found


def codes(labels: Sequence[str], known: Sequence[str], name: str) -> np.ndarray:
    """The position of each label among `known`."""
    position = {label: i for i, label in enumerate(known)}
    try:
        return np.fromiter(map(position.__getitem__, labels), np.int64, len(labels))
    except KeyError as error:
        raise InputError(f'{name}: "{error.args[0]}" must be one of {quoted(known)}.') from None


def matched(labels: Sequence[str], known: Sequence[str], name: str) -> np.ndarray:
    """`codes` for labels from another file, which may differ in case or count from 1."""
    if counts_from(known) == 0 and set(labels) == set(shifted := numbered(len(known), 1)):
        return codes(labels, shifted, name)
    return codes(respell(labels, known), known, name)


def check_spelling(labels: Sequence[str], name: str) -> None:
    """Refuse distinct labels that differ in nothing but case, spacing or leading zeros."""
    seen: dict[str, str] = {}
    for label in labels:
        folded = re.sub(r"[\s\0_\u200b]|\.$|^0+", "", unicodedata.normalize("NFKC", label))
        if (other := seen.setdefault(folded.casefold(), label)) != label:
            raise InputError(
                f'{name}: "{other}" and "{label}" may be one label spelled two ways. Spell them '
                "alike, or give one of them a clearly different name."
            )


def respell(labels: Sequence[str], known: Sequence[str]) -> list[str]:
    """Spell labels as `known` does, where they differ from just one of those in case alone."""
    if set(labels) <= set(known):
        return list(labels)
    folded = Counter(name.casefold() for name in known)
    spelling = {name.casefold(): name for name in known if folded[name.casefold()] == 1}
    present = set(labels)
    respelled = (spelling.get(label.casefold(), label) for label in labels)
    return [old if new in present else new for old, new in zip(labels, respelled, strict=True)]


def check_distinct(labels: Sequence[str], name: str, axis: str, hint: str = "") -> None:
    if repeated := [label for label, count in Counter(labels).items() if count > 1]:
        raise InputError(
            f"{name}: more than one {axis} is labelled {quoted(repeated)}. "
            f"Each state has one {axis}: merge or rename them.{hint}"
        )


def order(labels: Sequence[str] | None, states: Sequence[str], name: str, axis: str) -> np.ndarray:
    """For each state, the position of its label. A default index stands for no labels."""
    if labels is None or list(labels) == list(states):
        return np.arange(len(states))
    check_distinct(labels, name, axis)
    position = {label: i for i, label in enumerate(respell(labels, states))}
    missing = [state for state in states if state not in position]
    known = set(states)
    unknown = [label for label in position if label not in known]
    if not missing and not unknown:
        return np.array([position[state] for state in states])
    if len(labels) == len(states) and is_default(labels, states):
        return np.arange(len(states))
    if counts_from(states) == 0 and set(labels) == set(numbered(len(states), 1)):
        return np.argsort(list(map(int, labels)))  # numbered from 1, as in MATLAB and .mtx files
    faults = [f"there is no {axis} for {quoted(missing)}"] if missing else []
    faults += [f"the model has no {quoted(unknown)}"] if unknown else []
    raise InputError(
        f"{name}: {', and '.join(faults)}. {axis.title()}s are matched by label, so give one for "
        f"each of {quoted(states)}, or no labels at all."
    )


def is_default(labels: Sequence[str], others: Sequence[str]) -> bool:
    """Whether labels only count positions, as pandas does from 0 and R does from 1 or V1."""
    first = counts_from([label.removeprefix("V") for label in labels])
    digits = any(other.isdigit() for other in others)
    return first == 0 or (first == 1 and (not digits or labels[0] == "V1"))


def quoted(labels: Sequence[str]) -> str:
    return listing(labels, '"{}"'.format, most=12)
