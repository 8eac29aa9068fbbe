"""Answers from every run's own values."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import xarray as xr

from tdjax.results import intervals, spans
from tdjax.results.summary.worst import largest


@dataclass(frozen=True, eq=False)
class Exact:
    """`Summary` answers the same questions. Each answer has the axes (…, step), after its own."""

    samples: xr.Dataset

    @cached_property
    def spans(self) -> spans.Spans:
        return spans.of_numbers(self.samples["run"].to_numpy())

    def values(self, statistic: str) -> np.ndarray:
        """The samples of one statistic, as (…, step, run)."""
        return self.samples.variables[statistic].transpose(..., "step", "run").to_numpy()

    def ranked(self, statistic: str, ranks: np.ndarray) -> np.ndarray:
        """The values of these ranks. The first axis has an estimate and its two limits."""
        return intervals.order_statistics(self.values(statistic), ranks)

    def above(self, statistic: str, levels: np.ndarray) -> np.ndarray:
        """How many runs lie above each level, on a first axis of estimate, fewest and most."""
        values = self.values(statistic)
        hits = [np.count_nonzero(values > np.float64(level), axis=-1) for level in levels.flat]
        return np.stack([hits] * 3).reshape(3, *levels.shape, *values.shape[:-1])

    def moments(self, statistic: str) -> np.ndarray:
        """The mean, standard deviation and skewness, on the first axis."""
        return intervals.by_row(intervals.sample_moments, self.values(statistic))

    def worst(self, statistic: str, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The largest values and their runs, on a last axis. Of equal ones, the first runs."""
        values = self.values(statistic)
        order = np.arange(values.shape[-1])
        by_rank = intervals.by_row(lambda rows: largest(rows, order, count).T, values)
        places = np.moveaxis(by_rank, 0, -1)
        return np.take_along_axis(values, places, -1), self.samples["run"].to_numpy()[places]

    def labelled(self, coordinates: xr.Coordinates) -> Self:
        """The same runs under other labels, which are no part of an experiment's identity."""
        bare = self.samples.drop_vars([name for name in self.samples.coords if name != "run"])
        return type(self)(bare.assign_coords(coordinates))

    def only(self, runs: range) -> Self:
        return type(self)(self.samples.sel(run=slice(runs[0], runs[-1])))

    def at_last_step(self) -> Self:
        return type(self)(self.samples.isel(step=slice(-1, None)))
