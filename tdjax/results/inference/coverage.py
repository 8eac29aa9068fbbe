"""How often the intervals that runs build for themselves hold θ*, and how wide they are."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import scipy  # It loads scipy.integrate and scipy.optimize, which are slow to import, on first use.
import xarray as xr
from numpy.typing import ArrayLike
from scipy import special

from tdjax.engine.intervals import KINDS, Options
from tdjax.engine.own_statistics import Own
from tdjax.problem.errors import InputError
from tdjax.problem.parameters import direction_of, probability
from tdjax.results import intervals
from tdjax.results.base import BaseResult
from tdjax.results.origin import NO_CODE, Origin
from tdjax.results.samples import simulated


class RunIntervals(NamedTuple):
    """Each run's intervals of one kind."""

    error: xr.DataArray  # the centre less θ*
    half_width: xr.DataArray  # NaN at the checkpoints that come too early for an interval
    diverged: xr.DataArray
    about: dict[str, str | float]  # the attributes of an estimate
    confidence: float

    @classmethod
    def of(
        cls,
        result: BaseResult,
        kinds: Sequence[str],
        direction: ArrayLike | None,
        level: float,
        confidence: float,
    ) -> dict[str, "RunIntervals"]:
        """By kind. A direction that was not recorded is simulated once, for all the kinds."""
        options, confidence = options_of(result.origin), probability("confidence", confidence)
        level, samples = probability("level", level, least=0.01), result.samples
        if unknown := [kind for kind in kinds if kind not in KINDS]:
            raise InputError(f"kind: found {unknown[0]!r}. Choose from {', '.join(KINDS)}.")
        if direction is not None:
            vector = direction_of(direction, result.experiment.dim)
            if options.direction is None or not np.array_equal(vector, options.direction):
                samples = _simulated_again(result, options._replace(direction=vector))

        def of_kind(kind: str) -> RunIntervals:
            if kind == "batch_means":
                point = -special.stdtrit(options.batches - 1, (1 - level) / 2)
            else:
                point = random_scaling_point(level)
            about: dict[str, str | float] = {"kind": kind, "level": level}
            about |= {"burn_in": options.burn_in, "batches": options.batches}
            half_width = point * samples[kind]
            return cls(samples["average_error"], half_width, result.diverged, about, confidence)

        return {kind: of_kind(kind) for kind in kinds}

    def coverage(self) -> xr.Dataset:
        hits = ((abs(self.error) <= self.half_width) & np.isfinite(self.half_width)).sum("run")
        limits = intervals.proportion(hits.to_numpy(), self.error.sizes["run"], self.confidence)
        width = 2 * self.half_width.median("run", skipna=False)
        return self._labelled(limits, "coverage").assign_coords(width=width)

    def width(self) -> xr.Dataset:
        ranks = intervals.quantile_ranks(self.error.sizes["run"], 0.5, self.confidence)
        half_widths = self.half_width.transpose(..., "run").to_numpy()
        limits = 2 * intervals.order_statistics(half_widths, np.array(ranks))
        return self._labelled(limits, "median width")

    def _labelled(self, limits: Iterable[np.ndarray], estimand: str) -> xr.Dataset:
        first, runs = self.half_width.isel(run=0, drop=True), self.error.sizes["run"]
        about = self.about | {"confidence": self.confidence, "runs": runs, "estimand": estimand}
        found = xr.Dataset(intervals.variables(first.dims, limits), first.coords, about)
        return found.where(first.notnull()).assign_coords(diverged=self.diverged)


def options_of(origin: Origin) -> Options:
    if origin.experiment.intervals is None:
        raise InputError('record: these runs built no intervals. Simulate with record="intervals".')
    return origin.experiment.intervals


@cache
def random_scaling_point(level: float) -> float:
    """The x with P(|Z| ≤ x √Q) = `level`, where Q is the integral of a squared Brownian bridge.

    Craig's formula writes a normal tail as an average of exponentials, and E exp(−u²Q/2) is
    √(u / sinh u).

    >>> round(random_scaling_point(0.95), 3)
    6.747
    """

    def transform(angle: float, x: float) -> float:
        u = x / np.sin(angle)
        return np.sqrt(2 * u / -np.expm1(-2 * u)) * np.exp(-u / 2)

    def excess(x: float) -> float:
        integral, _ = scipy.integrate.quad(transform, 0, np.pi / 2, (x,), epsabs=0)
        return 2 / np.pi * integral - (1 - level)

    return scipy.optimize.brentq(excess, 1e-6, 200)


def _simulated_again(result: BaseResult, options: Options) -> xr.Dataset:
    """The runs' intervals along a new direction. To keep every direction would take d² numbers."""
    experiment = replace(
        result.origin.replayable(NO_CODE),
        intervals=options,
        errors=(),
        record=frozenset({"intervals"}),
        own=Own({}, {}),
    )
    parts = [simulated(experiment, result.seed, runs) for runs in result.kept.spans]
    return xr.concat(parts, "run", coords="minimal", compat="override")
