"""What a simulation returns."""

import math
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np
import xarray as xr

from tdjax.problem.parameters import probability, whole
from tdjax.results import intervals, names, rates, selection
from tdjax.results.base import BaseResult
from tdjax.results.description import describe
from tdjax.results.exact import Exact
from tdjax.results.files import contents
from tdjax.results.inference import complexity, coverage, normality, theta
from tdjax.results.replay import replay
from tdjax.results.summary.worst import KEPT


@dataclass(frozen=True, eq=False, repr=False)
class Result(BaseResult):
    """Estimates are Datasets of `estimate`, `lower` and `upper`, by step and swept dimension.

    Their `diverged` coordinate counts the runs that overflowed, each of which counts as +inf.
    """

    def sel(self, **labels: Any) -> "Result":
        """Some of the variants, as a result like any other: `sel(mrp="boyan", method=["td"])`.

        One label drops its dimension, and a list keeps it. A number may be rounded to four digits.
        """
        picks = selection.picks_of(self.experiment, labels, "sel")
        return Result(*selection.selected(self.kept, self.origin, picks))

    def mean(self, statistic: str, confidence: float = 0.95) -> xr.Dataset:
        """The mean. Its limits are approximate, as they rest on the central limit theorem.

        That of "theta" or "last_theta" is by `coordinate`, and is NaN once a run has diverged.
        """
        self._warn_if_heavy_tailed(2 if statistic in self.experiment.errors else 1)
        if statistic in theta.VECTORS:
            return theta.mean(self, statistic, confidence)
        moments = self.kept.moments(self._known(statistic))
        limits = intervals.mean(moments, self.runs, probability("confidence", confidence))
        return self._labelled(limits, statistic, confidence).assign_attrs(estimand="mean")

    def covariance(self, statistic: str = "theta", confidence: float = 0.95) -> xr.Dataset:
        """That of "theta" or "last_theta" over the runs, by `coordinate` and `other_coordinate`.

        It needs `record="theta"`. Each entry has approximate limits of its own, as a mean has.
        """
        self._warn_if_heavy_tailed(2)
        return theta.covariance(self, statistic, confidence)

    def steps_to(
        self, statistic: str, epsilon: Any, delta: float = 0.05, confidence: float = 0.95
    ) -> xr.Dataset:
        """The first checkpoint from which P(statistic > ε) is at most δ at every checkpoint.

        It is infinite if the last one fails. `upper` is the first from which that is shown, and
        `lower` is one step past the last that is shown to fail. A list of ε gives a dimension.

        >>> import tdjax
        >>> steady, method = tdjax.MRP([[1.0]], [1.0], gamma=0), tdjax.methods.td(0.5, "last")
        >>> result = tdjax.simulate(steady, None, method, steps=8, checkpoints=[2, 4], runs=100)
        >>> result.steps_to("param_error", 0.02).to_array().values  # The error is 4^−t.
        array([4., 3., 4.])
        """
        return complexity.steps_to(self, statistic, epsilon, delta, confidence)

    def distance_to_normal(self, direction: Any, confidence: float = 0.95) -> xr.Dataset:
        """The Kolmogorov distance of √T vᵀ(θ̄ − θ*) from its limit, N(0, factor · vᵀΛv), by step.

        It needs `record="theta"`. The limits lie `floor` to each side: a distance below that may
        be all Monte Carlo error. A variant that the limit does not describe is NaN, with its
        `reason`; if it describes none, an `InputError` says why.

        Args:
            direction: the vector v.
        """
        return normality.distance(self, direction, confidence)

    def difference(
        self, statistic: str, q: Any = None, confidence: float = 0.95, **baseline: Any
    ) -> xr.Dataset:
        """The mean, or the q-quantile, of each variant's statistic less a baseline's, run by run.

        Name the baseline by its label, as in `method="td"` or `c=1.0`. Shared paths make the
        interval narrower than those of the two estimates suggest. Two diverged runs tie.
        """
        values = self.samples[self._known(statistic)]
        names.require_variant(self.experiment, baseline)
        paired = replace(self, kept=Exact(self.samples.copy()))
        vars(paired)["diverged"] = self.diverged
        with np.errstate(invalid="ignore"):
            paired.samples[statistic] = (values - values.sel(baseline, drop=True)).fillna(0)
        found = (
            paired.mean(statistic, confidence)
            if q is None
            else paired.quantile(statistic, q, confidence)
        )
        name = ", ".join(f"{dim} = {label}" for dim, label in baseline.items())
        return found.assign_attrs(estimand=f"{found.estimand} of the difference from {name}")

    def band(
        self, statistic: str | None = None, delta: float = 0.05, confidence: float = 0.95
    ) -> xr.Dataset:
        """A curve that a fresh run stays under at all checkpoints, with probability 1 − δ."""
        found = rates.band(self.samples[self._known(statistic)], delta, confidence)
        return found.assign_coords(diverged=self.diverged.variable)

    def worst_ratio(self, q: float, confidence: float = 0.95) -> xr.Dataset:
        """The q-quantile of each run's worst ratio of its potential to each of the rates."""
        potential = self.samples[self._known("potential")]
        return rates.worst_ratio(potential, self.experiment, q, confidence)

    def slope(
        self,
        statistic: str | None = None,
        q: float = 0.5,
        since: int | None = None,
        confidence: float = 0.95,
    ) -> xr.Dataset:
        """The log-log slope of a quantile from step `since` on; by default in the last decade."""
        samples = self.samples[self._known(statistic)]
        found = rates.slope(samples, self.experiment, q, since, confidence, self.origin.has_rules)
        return found.assign_coords(diverged=self.diverged.variable[..., -1])

    def coverage(
        self, kind: str, direction: Any = None, level: float = 0.95, confidence: float = 0.95
    ) -> xr.Dataset:
        """The share of runs whose own interval holds θ*, by step and coordinate.

        It needs `record="intervals"`. Its `width` coordinate is the intervals' median width.

        Args:
            kind: "batch_means" or "random_scaling".
            direction: a vector v, for the intervals of vᵀθ*. Unless `simulate` was given the same
                one, the runs are simulated again.
            level: what each run's interval aims to cover.
            confidence: that of the exact limits on the share.
        """
        coverage.options_of(self.origin)
        kept, confidence = Exact(self.samples), probability("confidence", confidence)
        found = coverage.coverage(self.origin, kept, kind, direction, level, confidence)
        return found.assign_coords(diverged=self.diverged)

    def interval_width(
        self, kind: str, direction: Any = None, level: float = 0.95, confidence: float = 0.95
    ) -> xr.Dataset:
        """The median width of the intervals that `coverage` describes, with exact limits."""
        coverage.options_of(self.origin)
        kept, confidence = Exact(self.samples), probability("confidence", confidence)
        found = coverage.width(self.origin, kept, kind, direction, level, confidence)
        return found.assign_coords(diverged=self.diverged)

    def worst_runs(self, statistic: str, count: int = 10) -> xr.DataArray:
        """At each step, the numbers of the runs with the largest `value`, by `rank` from 0."""
        count = min(whole("count", count, most=math.inf if self.exact else KEPT), self.runs)
        values, runs = self.kept.worst(self._known(statistic), count)
        dims = *self.diverged.dims, "rank"
        coords = {**self.diverged.coords, "rank": np.arange(count), "value": (dims, values)}
        return xr.DataArray(runs, coords, dims, "run")

    def replay(self, run: int, steps: int | None = None) -> xr.Dataset:
        """One run again, at every step up to `steps`: `state`, `reward`, `theta` and more."""
        return replay(self.origin.replayable(), self.seed, run, steps)

    def save(self, path: str | PathLike[str], overwrite: bool = False) -> None:
        """Write one netCDF file. Replacing one of another experiment takes `overwrite`."""
        contents.save(path, self.origin, self.kept, overwrite)

    def plot(self, statistic: str | None = None, figure: str | None = None, **options: Any) -> Any:
        """One of `tdjax.plots`, as a matplotlib Axes: by default the first error's quantiles."""
        from tdjax.views.plots import draw

        return draw(self, statistic, figure, **options)

    def __repr__(self) -> str:
        return describe(self)

    def _warn_if_heavy_tailed(self, power: int) -> None:
        intervals.warn_if_heavy_tailed((x.noise for x in self.experiment.mrps), power, stacklevel=3)
