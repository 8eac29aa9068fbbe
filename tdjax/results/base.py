"""What a result holds, and the estimates that its other answers are built on."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from tdjax.engine.experiment import Experiment
from tdjax.problem.errors import InputError
from tdjax.problem.parameters import finite_numbers, probabilities, probability
from tdjax.results import intervals, labels, names, shares, spans
from tdjax.results.exact import Exact
from tdjax.results.origin import Origin
from tdjax.results.summary.summary import Summary

OVERFLOW = 2.0**1023  # A finite norm lies far below, since its square is finite too.


@dataclass(frozen=True, eq=False, repr=False)
class BaseResult:
    """The part of `Result` that its description and its further estimates read."""

    kept: Exact | Summary
    origin: Origin

    @property
    def experiment(self) -> Experiment:
        return self.origin.experiment

    @property
    def seed(self) -> int:
        return self.origin.seed

    @property
    def runs(self) -> int:
        return spans.count(self.kept.spans)

    @property
    def engines(self) -> frozenset[str]:
        """Those that simulated its runs: "kernel", "scan" or both."""
        return self.origin.engines

    @property
    def exact(self) -> bool:
        """Whether every run's values were kept, rather than a summary of them."""
        return isinstance(self.kept, Exact)

    @property
    def samples(self) -> xr.Dataset:
        """Every run's values: one variable for each statistic."""
        if isinstance(self.kept, Summary):
            raise InputError(
                f"samples: this needs every run's values, and these {self.runs:,} runs were too "
                "many to keep, so they are summarised. Use quantile, tail, mean or worst_runs, or "
                "simulate fewer runs, checkpoints or variants."
            )
        return self.kept.samples

    @cached_property
    def diverged(self) -> xr.DataArray:
        """How many runs have overflowed by each step."""
        counts = self._infinite(names.divergence_statistic(self.experiment))
        dims = *self.experiment.axes, "step"
        return xr.DataArray(counts, self.origin.coordinates, dims, "diverged")

    @cached_property
    def undefined(self) -> dict[str, int]:
        """For each of your statistics that was NaN or +inf in runs that had not diverged, the
        most such runs at any one step. They count as +inf."""
        own = self.experiment.own.names
        counts = {name: (self._infinite(name) - self.diverged).max().item() for name in own}
        return {name: count for name, count in counts.items() if count > 0}

    @cached_property
    def theta_star(self) -> xr.DataArray | None:
        """What each variant is measured from, by `coordinate`. None if some variant has none."""
        return labels.theta_star(self.experiment)

    @property
    def inputs(self) -> xr.Dataset:
        """What each method needed to know, such as `tau`, `omega` or `radius`; else NaN."""
        return self.origin.inputs

    @cached_property
    def theorem(self) -> xr.Dataset:
        """For each variant, whether the paper's bound has it `covered`, and the `reason`."""
        return labels.coverage(self.experiment)

    def quantile(self, statistic: str, q: Any, confidence: float = 0.95) -> xr.Dataset:
        """The q-quantile, or several, with exact limits from order statistics."""
        levels, confidence = probabilities("q", q), probability("confidence", confidence)
        ranks = [intervals.quantile_ranks(self.runs, level, confidence) for level in levels.flat]
        by_limit = np.transpose(ranks).reshape(3, *levels.shape)
        limits = self.kept.ranked(self._known(statistic), by_limit)
        needed = max(intervals.runs_needed(level, confidence) for level in levels.flat)
        intervals.warn_if_too_few(self.runs, needed, stacklevel=2)
        estimate = self._labelled(limits, statistic, confidence, quantile=levels)
        return estimate.assign_attrs(runs_needed=needed, estimand="quantile")

    def tail(self, statistic: str, level: Any, confidence: float = 0.95) -> xr.Dataset:
        """P(statistic > level), for one level or several, with exact Clopper-Pearson limits."""
        levels, statistic = finite_numbers("level", level), self._known(statistic)
        hits = np.stack([self.kept.above(statistic, x) for x in levels.flat], axis=1)
        hits = hits.reshape(3, *levels.shape, *hits.shape[2:])
        by_count = intervals.proportion(hits, self.runs, probability("confidence", confidence))
        limits = [limit[k] for k, limit in enumerate(by_count)]  # each of its own count
        estimate = self._labelled(limits, statistic, confidence, level=levels)
        return estimate.assign_attrs(estimand=intervals.TAIL)

    def share_left(self, statistic: str | None = None, confidence: float = 0.95) -> xr.Dataset:
        """How much of the initial error the median run has left; by default of the first error.

        It is (median − floor) / (initial − floor), with those two as coordinates, and NaN where
        they are equal. `floor` is the least error of any θ. A random θ_0 has a median `initial`.
        """
        medians = self.quantile(self._known(statistic), 0.5, confidence)
        return shares.share_left(self.experiment, medians)

    def _known(self, statistic: str | None) -> str:
        return names.known_statistic(self.experiment, statistic)

    def _infinite(self, statistic: str) -> np.ndarray:
        return self.kept.above(statistic, OVERFLOW)[0].astype(int)

    def _labelled(self, limits: Any, statistic: str, confidence: float, **at: Any) -> xr.Dataset:
        dims = (*(name for name, values in at.items() if values.ndim), *self.diverged.dims)
        return xr.Dataset(
            intervals.variables(dims, limits),
            {**self.diverged.coords, **at, "diverged": self.diverged},
            {"statistic": self._known(statistic), "confidence": confidence, "runs": self.runs},
        )
