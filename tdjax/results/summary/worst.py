"""The few largest values of each row, and the runs that had them."""

import numpy as np

KEPT = 16
NO_RUN = 2**62


class Worst:
    """Each row is sorted, largest first. Ties go to earlier runs, in whatever order they come."""

    def __init__(self, rows: int):
        self.values = np.full((rows, KEPT), -np.inf)
        self.runs = np.full((rows, KEPT), NO_RUN)

    def add(self, rows: np.ndarray, values: np.ndarray, runs: np.ndarray, most: np.ndarray) -> None:
        """`values` is (rows, count), `runs` broadcasts to that, and `most` is its maxima."""
        least_kept, last = self.values[rows, -1], self.runs[rows, -1]
        wins_tie = (most == least_kept) & (runs.min(-1) < last)
        changed = np.flatnonzero((most > least_kept) | wins_tie)
        if not changed.size:
            return
        runs = np.hstack([self.runs[rows[changed]], np.broadcast_to(runs, values.shape)[changed]])
        values = np.hstack([self.values[rows[changed]], values[changed]])
        chosen = np.arange(len(changed))[:, None], largest(values, runs, KEPT)
        self.values[rows[changed]], self.runs[rows[changed]] = values[chosen], runs[chosen]


def largest(values: np.ndarray, runs: np.ndarray, count: int) -> np.ndarray:
    """The columns of each row's `count` largest values, largest first. Ties go to earlier runs."""
    is_large = values >= np.partition(values, -count)[:, [-count]]
    row, column = np.divmod(np.flatnonzero(is_large), values.shape[1])
    tie_break = np.broadcast_to(runs, values.shape)[row, column]
    order = np.lexsort((tie_break, -values[row, column], row))
    firsts = np.searchsorted(row, np.arange(len(values)))
    return column[order[firsts[:, None] + np.arange(count)]]
