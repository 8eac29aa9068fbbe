"""The least of a function of one number, from a few grids of one size. Each grid is one sweep.

`rough` scores, from few runs, say where to look. `exact` ones, from all runs, decide.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

POINTS = 16
STRIDE = 10**0.5  # between neighbours, where the range is open
WIDENINGS = 2  # on each side, of eight decades each

Scores = Callable[[np.ndarray], np.ndarray]  # numbers → the function at each
Spacing = Callable[[float, float, int], np.ndarray]  # np.linspace or np.geomspace


class Best(NamedTuple):
    number: float
    score: float
    at_limit: bool  # whether an end of the range does as well


class Search(NamedTuple):
    rough: Scores
    exact: Scores
    rounding: float  # Scores within this share of each other are a tie.

    def within(self, low: float, high: float) -> Best:
        """The best from `low` to `high`, evenly in the logarithm if both are positive."""
        spaced: Spacing = np.geomspace if low > 0 else np.linspace
        numbers = _grid(spaced, low, high)
        return self._decided(numbers, self.rough(numbers), spaced)

    def around(self, guess: float) -> Best:
        """The best of all positive numbers. The grid grows while the best is at its edge."""

        def grid(shift: int) -> np.ndarray:
            return _rounded(guess * STRIDE ** (np.arange(POINTS) + (shift - 0.5) * POINTS))

        numbers, below, above = grid(0), 0, 0
        found = self.rough(numbers)
        while True:
            ties = self._ties(found)  # A flat stretch at an edge may hide a valley beyond it.
            if ties[-1] == len(found) - 1 and above < WIDENINGS:
                more = grid(above := above + 1)
                numbers, found = np.r_[numbers, more], np.r_[found, self.rough(more)]
            elif ties[0] == 0 and below < WIDENINGS:
                more = grid(-(below := below + 1))
                numbers, found = np.r_[more, numbers], np.r_[self.rough(more), found]
            else:
                return self._decided(numbers, found, np.geomspace)

    def _ties(self, scores: np.ndarray) -> np.ndarray:
        """The places of the least scores."""
        return np.flatnonzero(np.isclose(scores, scores.min(), rtol=self.rounding, atol=0))

    def _decided(self, coarse: np.ndarray, rough: np.ndarray, spaced: Spacing) -> Best:
        """Few runs can miss a shallow valley, so all runs check the grid before a limit wins."""
        best = self._refined(coarse, rough, spaced)
        if not best.at_limit:
            return best
        exact = np.concatenate([*map(self.exact, coarse.reshape(-1, POINTS))])
        if exact.min() >= best.score - self.rounding * abs(best.score):
            return best
        return self._refined(coarse, exact, spaced)

    def _refined(self, coarse: np.ndarray, rough: np.ndarray, spaced: Spacing) -> Best:
        """The best of a fine grid round the roughly best number.

        While that lies at an end of the fine grid, the grid moves on by one coarse step.
        """
        ties, last = self._ties(rough), len(coarse) - 1
        index, lowest, highest = ties[len(ties) // 2], 0, last
        # A flat stretch that reaches a limit counts as that limit. A valley may lie where it ends.
        if ties[0] == 0 and ties[-1] < last:
            index = lowest = ties[-1]
        elif ties[0] > 0 and ties[-1] == last:
            index = highest = ties[0]
        elif ties[0] == 0:
            lowest = highest = index

        seen = set()
        while index not in seen:
            seen.add(index)
            below, above = max(index - 1, 0), min(index + 1, last)
            numbers = _grid(spaced, coarse[below], coarse[above])
            ties = self._ties(found := self.exact(numbers))
            goes_down, goes_up = ties[0] == 0, ties[-1] == POINTS - 1
            if found.min() == np.inf:  # The few runs missed a divergence: go to the safer side.
                index = below if rough[0] <= rough[-1] else above
            elif goes_down and below <= lowest:
                return Best(numbers[ties[-1]].item(), found.min().item(), at_limit=True)
            elif goes_up and above >= highest:
                return Best(numbers[ties[0]].item(), found.min().item(), at_limit=True)
            elif goes_down != goes_up:
                index = below if goes_down else above
        best = _safest(found)
        return Best(numbers[best].item(), found[best].item(), at_limit=False)


def _safest(scores: np.ndarray) -> int:
    """The place of the least score that does not stand beside a cliff.

    Other paths put a cliff in a slightly different place. So each score counts as at least half of
    the worse of its neighbours'.
    """
    halved = np.pad(scores * np.where(scores > 0, 0.5, 1.5), 1, constant_values=-np.inf)
    return int(np.lexsort([scores, np.max([scores, halved[:-2], halved[2:]], axis=0)])[0])


def _grid(spaced: Spacing, low: float, high: float) -> np.ndarray:
    return np.r_[low, _rounded(spaced(low, high, POINTS))[1:-1], high]


def _rounded(numbers: np.ndarray) -> np.ndarray:
    """The numbers to three digits, if that is fine enough, so that what is printed is what ran."""
    short = np.array([float(f"{x:.3g}") for x in numbers])
    return short if np.abs(short - numbers).max() < np.diff(numbers).max() / 4 else numbers
