"""What a simulation returns."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from tdjax.problem.parameters import probability, whole
from tdjax.problem.paths import FilePath
from tdjax.results import intervals, names, rates, selection
from tdjax.results.base import BaseResult
from tdjax.results.description import describe
from tdjax.results.exact import Exact
from tdjax.results.files import contents
from tdjax.results.inference import complexity, normality, theta
from tdjax.results.inference.coverage import RunIntervals
from tdjax.results.replay import replay
from tdjax.results.summary.worst import KEPT

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Result(BaseResult):
    """The runs that `simulate` made, and the estimates that they give.

    An estimate is a Dataset of `estimate`, `lower` and `upper`, by step and swept dimension. Its
    `diverged` coordinate counts the runs that overflowed, each of which counts as +inf.

    Printed, it shows the last step's quantiles, what is left out and whether the theorem covers it.
    """

    def sel(self, **labels: ArrayLike) -> "Result":
        """A result with only some of the variants.

        Args:
            labels: by swept dimension, as in `mrp="boyan", method=["td"]`. One label drops its
                dimension, and a list keeps it. A number need match to only 0.1%.

        >>> import tdjax
        >>> mrp, phi = tdjax.chains.garnet(states=20), tdjax.features.gaussian(20, dim=4)
        >>> method = tdjax.methods.td([0.05, 0.1])
        >>> result = tdjax.simulate(mrp, phi, method, steps=1000, runs=1000)
        >>> result.samples.potential.dims, result.sel(stepsize=0.1).samples.potential.dims
        (('stepsize', 'run', 'step'), ('run', 'step'))
        """
        picks = selection.picks_of(selection.choices(self.experiment), labels, "sel")
        return Result(*selection.selected(self.kept, self.origin, picks))

    def mean(self, statistic: str, confidence: float = 0.95) -> xr.Dataset:
        """The mean at each step, with approximate limits from the central limit theorem.

        Args:
            statistic: any statistic; or with `record="theta"`, "theta" or "last_theta". Their
                means are by `coordinate`, and are NaN once a run has diverged.
            confidence: of the two-sided limits.

        >>> import tdjax
        >>> mrp, phi = tdjax.chains.garnet(states=20), tdjax.features.gaussian(20, dim=4)
        >>> result = tdjax.simulate(mrp, phi, tdjax.methods.td(0.1), steps=1000, runs=1000)
        >>> print(f"{result.mean('potential').estimate.sel(step=1000):.2g}")
        0.0042
        """
        self._warn_if_heavy_tailed(2 if statistic in self.experiment.errors else 1)
        if statistic in theta.VECTORS:
            return theta.mean(self, statistic, confidence)
        moments = self.kept.moments(self._known(statistic))
        limits = intervals.mean(moments, self.runs, probability("confidence", confidence))
        return self._labelled(limits, statistic, confidence).assign_attrs(estimand="mean")

    def covariance(self, statistic: str = "theta", confidence: float = 0.95) -> xr.Dataset:
        """The covariance of θ over the runs at each step. It needs `record="theta"`.

        Args:
            statistic: "theta" for the method's output, or "last_theta" for its last iterate.
            confidence: of each entry's own limits, which are approximate, as a mean's are.

        >>> import tdjax
        >>> mrp, phi = tdjax.chains.garnet(states=20), tdjax.features.gaussian(20, dim=4)
        >>> method = tdjax.methods.td(2, "tail", decay=0.6)
        >>> result = tdjax.simulate(mrp, phi, method, steps=1000, runs=1000, record="theta")
        >>> dict(result.covariance().sel(step=1000).sizes)
        {'coordinate': 4, 'other_coordinate': 4}
        """
        self._warn_if_heavy_tailed(2)
        return theta.covariance(self, statistic, confidence)

    def steps_to(
        self, statistic: str, epsilon: ArrayLike, delta: float = 0.05, confidence: float = 0.95
    ) -> xr.Dataset:
        """The first checkpoint from which P(statistic > ε) is at most δ at every checkpoint.

        It is infinite if the last one fails. `upper` is the first from which that is shown, and
        `lower` is one step past the last that is shown to fail.

        Args:
            statistic: such as "potential".
            epsilon: the level ε, or a list of them, which gives the dimension `epsilon`.
            delta: the probability δ with which a run may exceed it.
            confidence: of the two-sided limits.

        >>> import tdjax
        >>> mrp, phi = tdjax.chains.garnet(states=20), tdjax.features.gaussian(20, dim=4)
        >>> result = tdjax.simulate(mrp, phi, tdjax.methods.td(0.1), steps=1000, runs=1000)
        >>> print(result.steps_to("potential", 0.05).to_array().values)  # estimate, lower, upper
        [242. 171. 242.]
        """
        return complexity.steps_to(self, statistic, epsilon, delta, confidence)

    def distance_to_normal(self, direction: ArrayLike, confidence: float = 0.95) -> xr.Dataset:
        """The Kolmogorov distance of √T vᵀ(θ̄ − θ*) from its limit, N(0, factor · vᵀΛv), by step.

        It needs `record="theta"`. A variant that the limit does not describe is NaN, with its
        `reason`; if it describes none, an `InputError` says why.

        Args:
            direction: the vector v.
            confidence: of the limits. They lie `floor` to each side, so a distance below `floor`
                may be all Monte Carlo error.

        >>> import tdjax
        >>> mrp, phi = tdjax.chains.garnet(states=20), tdjax.features.gaussian(20, dim=4)
        >>> method = tdjax.methods.td(2, "tail", decay=0.6)
        >>> result = tdjax.simulate(mrp, phi, method, steps=1000, runs=1000, record="theta")
        >>> distance = result.distance_to_normal([1, 0, 0, 0]).sel(step=1000)
        >>> print(f"{distance.estimate:.2f} ± {distance.floor:.2f}")
        0.08 ± 0.04
        """
        return normality.distance(self, direction, confidence)

    def difference(
        self,
        statistic: str,
        q: ArrayLike | None = None,
        confidence: float = 0.95,
        **baseline: str | float,
    ) -> xr.Dataset:
        """The mean, or a quantile, of each variant's statistic less a baseline's, run by run.

        The variants share their paths, so the limits are closer than those of two separate
        estimates suggest. Two diverged runs tie.

        Args:
            statistic: such as "potential".
            q: a probability, or a list of them, for quantiles in place of the mean.
            confidence: of the two-sided limits.
            baseline: its label, as in `method="td"` or `c=1.0`.

        >>> import tdjax
        >>> mrp, phi = tdjax.chains.garnet(states=20), tdjax.features.gaussian(20, dim=4)
        >>> method = tdjax.methods.td([0.05, 0.1])
        >>> result = tdjax.simulate(mrp, phi, method, steps=1000, runs=1000)
        >>> result.difference("potential", stepsize=0.1).estimate.sel(step=1000).values.round(3)
        array([0.003, 0.   ])
        """
        values = self.samples[self._known(statistic)]
        names.require_variant(self.experiment, baseline)
        with np.errstate(invalid="ignore"):
            gaps = (values - values.sel(baseline, drop=True)).fillna(0)
        paired = replace(self, kept=Exact(self.samples.assign({statistic: gaps})))
        vars(paired)["diverged"] = self.diverged  # The gaps no longer show which runs diverged.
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
        """A curve that a fresh run stays under at all checkpoints, with probability 1 − δ.

        Args:
            statistic: by default the result's first error.
            delta: the probability δ that a run crosses the curve somewhere.
            confidence: with which `upper` keeps that promise, given these runs.

        >>> import tdjax
        >>> mrp, phi = tdjax.chains.garnet(states=20), tdjax.features.gaussian(20, dim=4)
        >>> result = tdjax.simulate(mrp, phi, tdjax.methods.td(0.1), steps=1000, runs=1000)
        >>> band = result.band("potential", delta=0.05).estimate
        >>> stays_under = (result.samples.potential <= band).all("step")
        >>> print(f"{stays_under.mean():.2f}")
        0.95
        """
        found = rates.band(self.samples[self._known(statistic)], delta, confidence)
        return found.assign_coords(diverged=self.diverged.variable)

    def worst_ratio(self, q: float, confidence: float = 0.95) -> xr.Dataset:
        """A quantile of each run's largest ratio, over the steps, of its potential to each `rate`.

        The rates are the paper's bounds without their constants: "fast", "robust" and "combined".

        Args:
            q: the quantile's probability.
            confidence: of the two-sided limits.

        >>> import tdjax
        >>> mrp, phi = tdjax.chains.garnet(states=20), tdjax.features.gaussian(20, dim=4)
        >>> result = tdjax.simulate(mrp, phi, tdjax.methods.td(0.1), steps=1000, runs=1000)
        >>> print(f"{result.worst_ratio(0.99).estimate.sel(rate='robust'):.2g}")
        1.3
        """
        potential = self.samples[self._known("potential")]
        return rates.worst_ratio(potential, self.experiment, q, confidence)

    def slope(
        self,
        statistic: str | None = None,
        q: float = 0.5,
        since: int | None = None,
        confidence: float = 0.95,
    ) -> xr.Dataset:
        """The slope of a quantile against the step, on log axes.

        The coordinates `fast_slope` and `robust_slope` are those of the paper's two rates.

        Args:
            statistic: by default the result's first error.
            q: the quantile's probability.
            since: the first step to fit; by default a tenth of the last.
            confidence: of the two-sided limits, which are asymptotic.

        >>> import tdjax
        >>> mrp, phi = tdjax.chains.garnet(states=20), tdjax.features.gaussian(20, dim=4)
        >>> result = tdjax.simulate(mrp, phi, tdjax.methods.td(0.1), steps=1000, runs=1000)
        >>> print(f"{result.slope('potential').estimate:.1f}")
        -1.3
        """
        samples = self.samples[self._known(statistic)]
        found = rates.slope(samples, self.experiment, q, since, confidence)
        return found.assign_coords(diverged=self.diverged.variable[..., -1])

    def coverage(
        self,
        kind: str,
        direction: ArrayLike | None = None,
        level: float = 0.95,
        confidence: float = 0.95,
    ) -> xr.Dataset:
        """The share of runs whose own interval holds θ*, by step and coordinate.

        It needs `record="intervals"`. Its `width` coordinate is the intervals' median width.

        Args:
            kind: "batch_means" or "random_scaling".
            direction: a vector v, for the intervals of vᵀθ*. Unless `simulate` was given the same
                one, the runs are simulated again.
            level: the coverage that each run's interval aims for.
            confidence: of the exact limits on the share.

        >>> import tdjax
        >>> mrp, phi = tdjax.chains.garnet(states=20), tdjax.features.gaussian(20, dim=4)
        >>> method = tdjax.methods.td(2, "tail", decay=0.6)
        >>> result = tdjax.simulate(mrp, phi, method, steps=1000, runs=1000, record="intervals")
        >>> result.coverage("random_scaling").estimate.sel(step=1000).values.round(2)
        array([0.81, 0.8 , 0.84, 0.83])
        """
        return RunIntervals.of(self, [kind], direction, level, confidence)[kind].coverage()

    def interval_width(
        self,
        kind: str,
        direction: ArrayLike | None = None,
        level: float = 0.95,
        confidence: float = 0.95,
    ) -> xr.Dataset:
        """The median width of the runs' own intervals for θ*, by step and coordinate.

        Args:
            kind, direction, level: which intervals, as for `coverage`.
            confidence: of the exact limits on the median.

        >>> import tdjax
        >>> mrp, phi = tdjax.chains.garnet(states=20), tdjax.features.gaussian(20, dim=4)
        >>> method = tdjax.methods.td(2, "tail", decay=0.6)
        >>> result = tdjax.simulate(mrp, phi, method, steps=1000, runs=1000, record="intervals")
        >>> result.interval_width("batch_means").estimate.sel(step=1000).values.round(2)
        array([0.14, 0.14, 0.13, 0.12])
        """
        return RunIntervals.of(self, [kind], direction, level, confidence)[kind].width()

    def worst_runs(self, statistic: str, count: int = 10) -> xr.DataArray:
        """At each step, the numbers of the runs with the largest `value`, by `rank` from 0.

        Args:
            statistic: the one to rank the runs by.
            count: how many runs; at most 16 from a summary.

        >>> import tdjax
        >>> mrp, phi = tdjax.chains.garnet(states=20), tdjax.features.gaussian(20, dim=4)
        >>> result = tdjax.simulate(mrp, phi, tdjax.methods.td(0.1), steps=1000, runs=1000)
        >>> result.worst_runs("potential", count=3).sel(step=1000).values
        array([748, 623, 987])
        """
        count = min(whole("count", count, most=math.inf if self.exact else KEPT), self.runs)
        values, runs = self.kept.worst(self._known(statistic), count)
        dims = *self.diverged.dims, "rank"
        coords = {**self.diverged.coords, "rank": np.arange(count), "value": (dims, values)}
        return xr.DataArray(runs, coords, dims, "run")

    def replay(self, run: int, steps: int | None = None) -> xr.Dataset:
        """One run, simulated again, with its transition, θ and statistics at every step.

        The transition has `state`, `action`, `next_state`, `reward`, `discount` and `ratio`.
        `theta` is the iterate, and `output` what the method reports, such as their average.

        Args:
            run: its number, which may lie outside this result's runs.
            steps: replay only so many. At most 10⁷ are kept.

        >>> import tdjax
        >>> mrp, phi = tdjax.chains.garnet(states=20), tdjax.features.gaussian(20, dim=4)
        >>> result = tdjax.simulate(mrp, phi, tdjax.methods.td(0.1), steps=1000, runs=1000)
        >>> result.replay(run=17, steps=4).state.values
        array([11, 17, 11,  1, 16])
        """
        return replay(self.origin.replayable(), self.seed, run, steps)

    def save(self, path: FilePath, overwrite: bool = False) -> None:
        """Write the result to one netCDF file, which `tdjax.load` reads.

        A file of the same experiment is replaced only if this result has all its runs.

        Args:
            path: such as "run.nc".
            overwrite: whether to replace a file of another experiment.

        >>> import tdjax
        >>> mrp, phi = tdjax.chains.garnet(states=20), tdjax.features.gaussian(20, dim=4)
        >>> result = tdjax.simulate(mrp, phi, tdjax.methods.td(0.1), steps=1000, runs=1000)
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     result.save(f"{folder}/run.nc")
        """
        contents.save(path, self.origin, self.kept, overwrite)

    def plot(
        self, statistic: str | None = None, figure: str | None = None, **options: object
    ) -> "Axes":
        """The matplotlib Axes of a figure: by default, of the first error's quantiles.

        Args:
            statistic: the one to draw.
            figure: the name of a function in `tdjax.plots`, such as "survival".
            options: that function's.

        >>> import tdjax
        >>> mrp, phi = tdjax.chains.garnet(states=20), tdjax.features.gaussian(20, dim=4)
        >>> result = tdjax.simulate(mrp, phi, tdjax.methods.td(0.1), steps=1000, runs=1000)
        >>> result.plot("sup_norm", "survival").get_ylabel()
        'probability of exceeding it'
        """
        from tdjax.views.plots import draw

        return draw(self, statistic, figure, **options)

    def __repr__(self) -> str:
        return describe(self)

    def _warn_if_heavy_tailed(self, power: int) -> None:
        intervals.warn_if_heavy_tailed((x.noise for x in self.experiment.mrps), power)
