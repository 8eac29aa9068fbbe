"""Matching states by their labels."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from tdjax.problem.errors import InputError
from tdjax.problem.states import listing


def counts_from(labels: Sequence[str]) -> int | None:
    """0 for the labels 0, 1, 2, ..., 1 for 1, 2, 3, ..., and None for any others."""
    for first in (0, 1):
        if all(label == str(i) for i, label in enumerate(labels, first)):
            return first
    return None


def respell(labels: Sequence[str], known: Sequence[str]) -> list[str]:
    """Spell labels as `known` does, where they differ from just one of those in case alone."""
    folded = Counter(name.casefold() for name in known)
    spelling = {name.casefold(): name for name in known if folded[name.casefold()] == 1}
    present = set(labels)
    respelled = (spelling.get(label.casefold(), label) for label in labels)
    return [old if new in present else new for old, new in zip(labels, respelled, strict=True)]


def check_distinct(labels: Sequence[str], name: str, axis: str) -> None:
    if repeated := [label for label, count in Counter(labels).items() if count > 1]:
        raise InputError(
            f"{name}: more than one {axis} is labelled {quoted(repeated)}. "
            f"Each state has one {axis}: merge or rename them."
        )


def order(labels: Sequence[str] | None, states: Sequence[str], name: str, axis: str) -> np.ndarray:
    """For each state, the position of its label. A default index stands for no labels."""
    if labels is None:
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
    if counts_from(states) == 0 and set(labels) == {str(i + 1) for i in range(len(states))}:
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
    numbered = any(other.isdigit() for other in others)
    return first == 0 or (first == 1 and (not numbered or labels[0] == "V1"))


def quoted(labels: Sequence[str]) -> str:
    return listing(labels, '"{}"'.format)
