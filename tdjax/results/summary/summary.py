"""Answers from a histogram, three moments, the least value and the worst runs of each row.

A row is one statistic at one step of one variant.
"""

import math
import threading
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import xarray as xr

from tdjax.engine.experiment import Experiment
from tdjax.engine.tasks import Piece
from tdjax.results import intervals, spans
from tdjax.results.exact import Exact
from tdjax.results.summary.histogram import Histograms, bins_of, edges
from tdjax.results.summary.worst import Worst

CHUNK_RUNS, BLOCK_ROWS = 2**12, 32  # taken at a time, so that they stay in cache
MOMENTS = "mean", "deviation", "skewness"


class Bins(NamedTuple):
    """The bins that are not empty, of some rows laid end to end."""

    firsts: np.ndarray  # where each row begins
    lower: np.ndarray  # the least value that each bin may hold
    upper: np.ndarray
    counts: np.ndarray


class Summary:
    """It answers as `Exact` does, and fills as `Samples` does."""

    def __init__(self, experiment: Experiment, runs: spans.Spans):
        """An empty summary, which `add` or `restore` is to fill with `runs`."""
        self.experiment, self.spans = experiment, list[range]()
        shape = len(experiment.statistics), *experiment.grid, len(experiment.checkpoints)
        self._rows = np.arange(rows := math.prod(shape)).reshape(shape)
        self._histograms, self._worst = Histograms(rows), Worst(rows)
        self._seen, self._moments = np.zeros(rows, np.int64), np.zeros((3, rows))
        self._least, self._lock = np.full(rows, np.inf), threading.Lock()
        self._cover(runs)

    def add(self, piece: Piece) -> None:
        """Take in what the engine reports. Any thread may call it."""
        rows, runs = self._rows[:, *piece.place[:4]].ravel(), self.spans[0][piece.place[4]]
        values = np.stack([piece.values[name] for name in self.experiment.statistics])
        self._add(rows, values.reshape(len(rows), len(runs)), np.arange(runs.start, runs.stop))

    def absorb(self, other: "Exact | Summary") -> None:
        """Take in other runs of the same experiment."""
        self._cover(other.spans)
        if isinstance(other, Summary):
            return self.restore(other.state())
        runs = other.samples["run"].to_numpy()
        for rows, name in zip(self._rows, self.experiment.statistics, strict=True):
            self._add(rows.ravel(), other.values(name).reshape(rows.size, -1), runs)
        return None

    def of_variants(self, part: Experiment, positions: tuple[list[int], ...]) -> "Summary":
        """The summary of `part`, which has the chains, matrices and variants at these positions."""
        return self._of_rows(part, self._rows[np.ix_(range(len(self._rows)), *positions)])

    def at_last_step(self) -> "Summary":
        last = self.experiment.part(checkpoints=self.experiment.checkpoints[-1:])
        return self._of_rows(last, self._rows[..., -1])

    def ranked(self, statistic: str, ranks: np.ndarray) -> np.ndarray:
        """The middle of the estimate's bin, and the outer edges of the limits' bins."""
        runs, blocks = spans.count(self.spans), []
        for firsts, lower, upper, counts in self._bins(statistic):
            wanted = np.add.outer(np.clip(ranks, 1, runs), runs * np.arange(len(firsts)))
            at = np.searchsorted(counts.cumsum(), wanted)  # Each row counts every run once.
            blocks.append([lower[at[0]] / 2 + upper[at[0]] / 2, lower[at[1]], upper[at[2]]])
        limits = self._shaped(np.concatenate(blocks, axis=-1))
        limits[ranks < 1], limits[ranks > runs] = -np.inf, np.inf
        return limits

    def above(self, statistic: str, levels: np.ndarray) -> np.ndarray:
        """Only the runs in a level's own bin are in doubt. The estimate spreads them evenly."""

        def hits(bins: Bins, level: float) -> list[np.ndarray]:
            firsts, lower, upper, counts = bins
            surely, perhaps = counts * (lower > level), counts * (upper > level)
            estimate, own = surely.astype(float), perhaps > surely
            estimate[own] = counts[own] * ((upper[own] - level) / (upper[own] - lower[own]))
            return [np.add.reduceat(each, firsts) for each in (estimate, surely, perhaps)]

        blocks = [[hits(bins, level) for level in levels.flat] for bins in self._bins(statistic)]
        by_limit = np.concatenate(blocks, axis=-1).swapaxes(0, 1)
        return self._shaped(by_limit.reshape(3, *levels.shape, -1))

    def moments(self, statistic: str) -> np.ndarray:
        return self._shaped(self._moments[:, self._rows_of(statistic)])

    def worst(self, statistic: str, count: int) -> tuple[np.ndarray, np.ndarray]:
        rows = self._shaped(self._rows_of(statistic))
        return self._worst.values[rows, :count], self._worst.runs[rows, :count]

    def state(self) -> xr.Dataset:
        """All that has been added so far, for `restore`."""
        dims = "statistic", *self.experiment.axes, "step"
        rows = self._shaped(self._rows.reshape(len(self._rows), -1))
        numbers = {"runs": self._seen, "least": self._least}
        numbers |= dict(zip(MOMENTS, self._moments, strict=True))
        octaves, counts = self._histograms.filled()
        variables = {name: (dims, values[rows]) for name, values in numbers.items()}
        variables |= {
            "worst_value": ((*dims, "rank"), self._worst.values[rows]),
            "worst_run": ((*dims, "rank"), self._worst.runs[rows]),
            "octave": (("page",), octaves),
            "counts": (("page", "bin"), counts),
        }
        return xr.Dataset(variables, {"statistic": list(self.experiment.statistics)})

    def restore(self, state: xr.Dataset) -> None:
        """Add a state to this one."""
        rows = self._rows.ravel()
        self._histograms.absorb(state["octave"].to_numpy(), state["counts"].to_numpy())
        values, runs, seen, least, *moments = (
            state[name].to_numpy().reshape(len(rows), -1)
            for name in ("worst_value", "worst_run", "runs", "least", *MOMENTS)
        )
        self._worst.add(rows, values, runs, values[:, 0])
        self._pool(rows, np.hstack(moments).T, seen.ravel(), least.ravel())

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_lock": None}  # A lock cannot be pickled.

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def _cover(self, runs: spans.Spans) -> None:
        """Add `runs` to the spans, and widen the counts if they could then overflow."""
        self.spans = spans.union([*self.spans, *runs])
        if spans.count(self.spans) > np.iinfo(self._histograms.counts.dtype).max:
            self._histograms.counts = self._histograms.counts.astype(np.uint64)

    def _add(self, rows: np.ndarray, values: np.ndarray, runs: np.ndarray) -> None:
        for first in range(0, len(runs) if len(rows) else 0, CHUNK_RUNS):
            some = slice(first, first + CHUNK_RUNS)
            block = np.ascontiguousarray(values[:, some], np.float64)
            least, most = extremes = intervals.extremes_of(block)
            height, moments = intervals.BLOCK // block.shape[1], []
            for band in (slice(top, top + height) for top in range(0, len(rows), height)):
                moments.append(intervals.sample_moments(block[band], extremes[:, band]))
                bins = bins_of(block[band], signed=least[band].min() <= 0)
                with self._lock:
                    self._histograms.add(rows[band], bins)
            with self._lock:
                self._worst.add(rows, block, runs[some], most)
                self._pool(rows, np.hstack(moments), block.shape[1], least)

    def _pool(
        self, rows: np.ndarray, moments: np.ndarray, runs: np.ndarray | int, least: np.ndarray
    ) -> None:
        """Take in the moments and the least value of so many more `runs`."""
        self._seen[rows] += runs
        share = runs / np.maximum(self._seen[rows], 1)
        self._moments[:, rows] = intervals.pooled_moments(self._moments[:, rows], moments, share)
        self._least[rows] = np.minimum(self._least[rows], least)

    def _of_rows(self, part: Experiment, rows: np.ndarray) -> "Summary":
        found, rows = Summary(part, self.spans), rows.ravel()
        found._histograms.absorb(*self._histograms.filled(rows))
        found._worst.values, found._worst.runs = self._worst.values[rows], self._worst.runs[rows]
        found._seen, found._least = self._seen[rows], self._least[rows]
        found._moments = self._moments[:, rows]
        return found

    def _bins(self, statistic: str) -> Iterator[Bins]:
        every = self._rows_of(statistic)
        for rows in np.split(every, range(BLOCK_ROWS, len(every), BLOCK_ROWS)):
            place, bins, counts = self._histograms.occupied(rows)
            lower, upper = edges(bins)
            lower = np.where(lower < upper, np.nextafter(lower, np.inf), lower)
            extremes = self._least[rows][place], self._worst.values[rows, 0][place]
            firsts = np.searchsorted(place, np.arange(len(rows)))
            yield Bins(firsts, lower.clip(*extremes), upper.clip(*extremes), counts)

    def _rows_of(self, statistic: str) -> np.ndarray:
        return self._rows[self.experiment.statistics.index(statistic)].ravel()

    def _shaped(self, by_row: np.ndarray) -> np.ndarray:
        return by_row.reshape(*by_row.shape[:-1], *self.experiment.shape, -1)
