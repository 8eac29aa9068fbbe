"""What a result holds, and the estimates that its other answers are built on."""

import pickle
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from tdjax.engine.experiment import Experiment
from tdjax.methods.pickling import pickled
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
        """What was simulated: the models, features, methods and options, as they were checked."""
        return self.origin.experiment

    @property
    def seed(self) -> int:
        """The seed that, with a run's number, decides that run's path."""
        return self.origin.seed

    @property
    def runs(self) -> int:
        """The number of runs."""
        return spans.count(self.kept.spans)

    @property
    def engines(self) -> frozenset[str]:
        """The engines that simulated the runs: "kernel", "scan" or both."""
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
        """For each of your statistics, the most runs at one step in which it is NaN or +inf.

        Diverged runs are not counted, and a statistic with no such runs is left out.
        """
        own = self.experiment.own.names
        counts = {name: (self._infinite(name) - self.diverged).max().item() for name in own}
        return {name: count for name, count in counts.items() if count > 0}

    @cached_property
    def theta_star(self) -> xr.DataArray | None:
        """Each variant's fixed point θ*, by `coordinate`. None if some variant has none."""
        return labels.theta_star(self.experiment)

    @property
    def inputs(self) -> xr.Dataset:
        """What each method needed to know, such as `tau`, `omega` or `radius`; else NaN."""
        return self.origin.inputs

    @cached_property
    def theorem(self) -> xr.Dataset:
        """For each variant, whether the paper's bound has it `covered`, and the `reason`."""
        return labels.covered(self.experiment)

    def quantile(self, statistic: str, q: ArrayLike, confidence: float = 0.95) -> xr.Dataset:
        """The q-quantile at each step: the ⌈qn⌉-th smallest of n runs, with exact limits.

        With too few runs a limit is infinite, and a warning says how many would do.

        Args:
            statistic: such as "potential", "sup_norm" or one of your own.
            q: a probability, or a list of them, which gives the dimension `quantile`.
            confidence: of the two-sided limits, which are order statistics.

        >>> import tdjax
        >>> mrp, phi = tdjax.chains.garnet(states=20), tdjax.features.gaussian(20, dim=4)
        >>> result = tdjax.simulate(mrp, phi, tdjax.methods.td(0.1), steps=1000, runs=1000)
        >>> high = result.quantile("potential", 0.99).sel(step=1000)
        >>> print(f"{high.estimate:.2g} in [{high.lower:.2g}, {high.upper:.2g}]")
        0.015 in [0.014, 0.017]
        """
        levels, confidence = probabilities("q", q), probability("confidence", confidence)
        ranks = [intervals.quantile_ranks(self.runs, level, confidence) for level in levels.flat]
        by_limit = np.transpose(ranks).reshape(3, *levels.shape)
        limits = self.kept.ranked(self._known(statistic), by_limit)
        needed = max(intervals.runs_needed(level, confidence) for level in levels.flat)
        intervals.warn_if_too_few(self.runs, needed)
        estimate = self._labelled(limits, statistic, confidence, quantile=levels)
        return estimate.assign_attrs(runs_needed=needed, estimand="quantile")

    def tail(self, statistic: str, level: ArrayLike, confidence: float = 0.95) -> xr.Dataset:
        """P(statistic > level) at each step, with Clopper and Pearson's exact limits.

        Args:
            statistic: such as "potential", "sup_norm" or one of your own.
            level: a number, or a list of them, which gives the dimension `level`.
            confidence: of the two-sided limits.

        >>> import tdjax
        >>> mrp, phi = tdjax.chains.garnet(states=20), tdjax.features.gaussian(20, dim=4)
        >>> result = tdjax.simulate(mrp, phi, tdjax.methods.td(0.1), steps=1000, runs=1000)
        >>> chance = result.tail("potential", 0.01).sel(step=1000)
        >>> print(f"{chance.estimate:.2g} in [{chance.lower:.2g}, {chance.upper:.2g}]")
        0.072 in [0.057, 0.09]
        """
        levels, statistic = finite_numbers("level", level), self._known(statistic)
        hits = self.kept.above(statistic, levels)
        by_count = intervals.proportion(hits, self.runs, probability("confidence", confidence))
        # A summary knows a count only within bounds: the fewest hits give the lower limit.
        limits = [limit[k] for k, limit in enumerate(by_count)]
        estimate = self._labelled(limits, statistic, confidence, level=levels)
        return estimate.assign_attrs(estimand=intervals.TAIL)

    def share_left(self, statistic: str | None = None, confidence: float = 0.95) -> xr.Dataset:
        """The share of the initial error that the median run has left, at each step.

        It is (median − floor) / (initial − floor), with those two as coordinates, and NaN where
        they are equal. `floor` is the least error of any θ. A random θ_0 has a median `initial`.

        Args:
            statistic: an error; by default the result's first.
            confidence: of the median's limits.

        >>> import tdjax
        >>> mrp, phi = tdjax.chains.garnet(states=20), tdjax.features.gaussian(20, dim=4)
        >>> result = tdjax.simulate(mrp, phi, tdjax.methods.td(0.1), steps=1000, runs=1000)
        >>> print(f"{result.share_left().estimate.sel(step=1000):.0%}")
        2%
        """
        medians = self.quantile(self._known(statistic), 0.5, confidence)
        return shares.share_left(self.experiment, medians)

    def __reduce__(self) -> tuple[Callable[..., Self], tuple[object, ...]]:
        """The origin holds closures. Samples hold none, and so are not copied on the way."""
        summary = None if self.exact else self.kept
        try:
            rest = pickled((self.origin, summary))
        except (TypeError, pickle.PicklingError) as error:
            raise pickle.PicklingError(
                f"This result's step, statistic, schedule or transformation refers to something "
                f"that cannot be pickled ({error}). Save the result, and pass the file's name."
            ) from None
        return self._unpickled, (rest, self.kept if self.exact else None)

    @classmethod
    def _unpickled(cls, rest: bytes, samples: Exact | None) -> Self:
        origin, summary = pickle.loads(rest)
        return cls(samples or summary, origin)

    def _known(self, statistic: str | None) -> str:
        return names.known_statistic(self.experiment, statistic)

    def _infinite(self, statistic: str) -> np.ndarray:
        return self.kept.above(statistic, np.array(OVERFLOW))[0].astype(int)

    def _labelled(
        self, limits: Iterable[np.ndarray], statistic: str, confidence: float, **asked: np.ndarray
    ) -> xr.Dataset:
        """`asked` holds the quantiles or levels. A list of them is the limits' first axis."""
        dims = (*(name for name, values in asked.items() if values.ndim), *self.diverged.dims)
        return xr.Dataset(
            intervals.variables(dims, limits),
            {**self.diverged.coords, **asked, "diverged": self.diverged},
            {"statistic": self._known(statistic), "confidence": confidence, "runs": self.runs},
        )


def at_last_step(result: BaseResult) -> BaseResult:
    """The result with only its last checkpoint, so that an estimate skips the others."""
    origin = result.origin.at_last_step()
    return BaseResult(result.kept.at_last_step(), origin)
