"""How often the intervals that runs build for themselves hold θ*, and how wide they are."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import scipy  # It loads scipy.integrate and scipy.optimize, which are slow to import, on first use.
import xarray as xr
from scipy import special

from tdjax.engine.dispatch import dispatch
from tdjax.engine.intervals import KINDS, Options
from tdjax.engine.own_statistics import Own
from tdjax.problem.errors import InputError
from tdjax.problem.parameters import direction_of, probability
from tdjax.results import intervals
from tdjax.results.exact import Exact
from tdjax.results.origin import Origin
from tdjax.results.samples import Samples


def coverage(
    origin: Origin, kept: Exact, kind: str, direction: Any, level: float, confidence: float
) -> xr.Dataset:
    error, half_width = _intervals(origin, kept, kind, direction, level)
    hits = ((abs(error) <= half_width) & np.isfinite(half_width)).sum("run")
    limits = intervals.proportion(hits.to_numpy(), error.sizes["run"], confidence)
    found = _labelled(limits, half_width, confidence).assign_attrs(estimand="coverage")
    return found.assign_coords(width=2 * half_width.median("run", skipna=False))


def width(
    origin: Origin, kept: Exact, kind: str, direction: Any, level: float, confidence: float
) -> xr.Dataset:
    _, half_width = _intervals(origin, kept, kind, direction, level)
    ranks = intervals.quantile_ranks(half_width.sizes["run"], 0.5, confidence)
    widths = 2 * half_width.transpose(..., "run").to_numpy()
    found = _labelled(intervals.order_statistics(widths, np.array(ranks)), half_width, confidence)
    return found.assign_attrs(estimand="median width")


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


def _intervals(
    origin: Origin, kept: Exact, kind: str, direction: Any, level: float
) -> tuple[xr.DataArray, xr.DataArray]:
    """Each run's centre less θ*, and its half-width."""
    options, level = options_of(origin), probability("level", level, least=0.01)
    if kind not in KINDS:
        raise InputError(f"kind: found {kind!r}. Choose from {', '.join(KINDS)}.")
    samples = kept.samples
    if direction is not None:
        direction = direction_of(direction, origin.experiment.dim)
        if options.direction is None or not np.array_equal(direction, options.direction):
            samples = _again_along(origin, kept, options._replace(direction=direction))
    if kind == "batch_means":
        point = -special.stdtrit(options.batches - 1, (1 - level) / 2)
    else:
        point = random_scaling_point(level)
    about = {"kind": kind, "level": level, "burn_in": options.burn_in, "batches": options.batches}
    return samples["average_error"], (point * samples[kind]).assign_attrs(about)


def _again_along(origin: Origin, kept: Exact, options: Options) -> xr.Dataset:
    """The same runs. Keeping every direction would take d² numbers at each checkpoint."""
    bare: dict[str, Any] = {"errors": (), "record": frozenset({"intervals"}), "own": Own({}, {})}
    experiment, parts = replace(origin.replayable(), intervals=options, **bare), []
    for runs in kept.spans:
        samples = Samples(experiment, runs)
        dispatch(experiment, origin.seed, runs, samples.add)
        parts.append(samples.labelled())
    return xr.concat(parts, "run", coords="minimal", compat="override")


def _labelled(limits: Any, half_width: xr.DataArray, confidence: float) -> xr.Dataset:
    """NaN at the checkpoints that come too early for an interval."""
    first = half_width.isel(run=0, drop=True)
    about = half_width.attrs | {"confidence": confidence, "runs": half_width.sizes["run"]}
    return xr.Dataset(intervals.variables(first.dims, limits), first.coords, about).where(
        first.notnull()
    )
