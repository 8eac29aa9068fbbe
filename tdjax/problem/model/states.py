"""Naming states in messages, and turning what a user says about states into arrays."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from tdjax.problem.arrays import is_pandas, real_array
from tdjax.problem.errors import InputError, listing

ROUNDING = 0.01 + 1e-9  # how far from 1 probabilities typed to two digits may sum

# An index, a label or "uniform"; or probabilities, in the order of the states or by label.
StateOrLaw: TypeAlias = ArrayLike | Mapping[str, float] | Mapping[int, float]


class States:
    """The states of one model: how many, and what they are called."""

    def __init__(self, count: int, labels: Iterable[object] | None = None):
        self.count = count
        self.given = None if labels is None else tuple(str(label) for label in labels)
        if self.given is None:
            return
        if len(self.given) != count:
            raise InputError(f"labels: found {len(self.given)} for {count} states. Give one each.")
        if repeated := [label for label, times in Counter(self.given).items() if times > 1]:
            raise InputError(f"labels: {listing(repeated, repr)} repeated. Labels must differ.")

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return self.given or tuple(map(str, range(self.count)))

    @cached_property
    def index(self) -> dict[str, int]:
        return {label: state for state, label in enumerate(self.labels)}

    def name(self, state: int) -> str:
        """`3`, or `3 ("fruit")` if the state has a label of its own."""
        if self.given is None or self.given[state] == str(state):
            return str(state)
        return f'{state} ("{self.given[state]}")'

    def names(self, states: np.ndarray) -> str:
        return listing(states, self.name)

    def find(self, label: object, name: str) -> int:
        if str(label) not in self.index:
            raise InputError(
                f"{name}: no state is called {label!r}. The states are {listing(self.labels)}."
            )
        return self.index[str(label)]

    def order(self, index: Collection[object], name: str) -> np.ndarray:
        """For each state, its position in a pandas `index`, which must name every state once."""
        if self._is_default(index):
            return np.arange(self.count)
        found = np.array([self.find(label, name) for label in index], dtype=np.int64)
        times = np.bincount(found, minlength=self.count)
        if (wrong := np.flatnonzero(times != 1)).size:
            raise InputError(
                f"{name}: state {self.name(wrong[0])} appears {times[wrong[0]]} times. "
                "Labelled input must name every state once."
            )
        return np.argsort(found)

    def _is_default(self, index: Collection[object]) -> bool:
        """Whether `index` is pandas' default, 0 to n − 1, and the states are called otherwise."""
        numbers = range(self.count)
        return list(index) == list(numbers) and any(str(i) not in self.index for i in numbers)

    def aligned(self, value: object, name: str) -> np.ndarray:
        """`value` as a float64 array. A pandas object's rows are put in the order of the states."""
        array = real_array(value, name)
        return array[self.order(value.index, name)] if is_pandas(value) else array

    def law(self, choice: StateOrLaw, name: str) -> np.ndarray:
        """The distribution meant by an index, a label, "uniform", a mapping or an array."""
        if isinstance(choice, str):
            if choice == "uniform" and choice not in self.index:
                return np.full(self.count, 1 / self.count)
            by_number = choice.isdecimal() and choice not in self.index
            choice = int(choice) if by_number else self.find(choice, name)
        if isinstance(choice, Mapping) or (
            is_pandas(choice) and choice.ndim == 1 and len(choice) < self.count
        ):
            law = np.zeros(self.count)
            for label, weight in choice.items():
                law[self.find(label, name)] += real_array(weight, name)
        else:
            law = self.aligned(choice, name)
        if law.ndim == 0:
            if not (0 <= law < self.count and law == int(law)):
                raise InputError(
                    f"{name}: {choice!r} is not a state. Give an index from 0 to "
                    f"{self.count - 1}, a label or a distribution."
                )
            return (np.arange(self.count) == law).astype(np.float64)
        return self._distribution(law, name)

    def _distribution(self, law: np.ndarray, name: str) -> np.ndarray:
        if law.shape not in {(self.count,), (self.count, 1), (1, self.count)}:
            raise InputError(
                f"{name}: found shape {law.shape}. A distribution has one probability for each "
                f"of the {self.count} states."
            )
        law = law.ravel()
        if (bad := np.flatnonzero(~(law >= 0))).size:
            raise InputError(
                f"{name}: state {self.name(bad[0])} has probability {law[bad[0]]:g}. "
                "Probabilities must be numbers from 0 to 1."
            )
        if abs(law.sum() - 1) > ROUNDING:
            raise InputError(f"{name}: sums to {law.sum():.6g}, not 1. Divide it by its sum.")
        return law / law.sum()
