"""How far √T vᵀ(θ̄ − θ*) is from the normal law that it tends to."""

import math

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy import special

from tdjax.limits import Limit, of_variant
from tdjax.problem.errors import InputError
from tdjax.problem.parameters import direction_of, probability
from tdjax.results import intervals, names
from tdjax.results.base import BaseResult
from tdjax.results.identity.rules import holds_own_code
from tdjax.results.inference import reasons, theta
from tdjax.results.origin import Origin

Place = tuple[int, ...]  # a variant's chain, feature matrix and method
ROUNDING = 1e-12  # A variance below this share of its terms may be 0.


def limit_of(origin: Origin, place: Place) -> tuple[Limit, float]:
    """The limit and its factor, or an `InputError` that says why it does not describe the runs."""
    method = origin.experiment.variants[place[-1]]
    if holds_own_code(method):
        origin.require_unchanged_code()
    limit = of_variant(origin.experiment, *place)
    if limit.factor is None:
        raise InputError(f"the limit does not describe {method!r}: {limit.why_not}.")
    return limit, limit.factor


def standardised(result: BaseResult, place: Place, direction: np.ndarray) -> np.ndarray:
    """√T vᵀ(θ̄ − θ*) over its limit's deviation, as (step, run). A diverged run is +inf."""
    limit, factor = limit_of(result.origin, place)
    if len(limit.theta_star) < len(direction):
        raise InputError("its θ is shorter than another variant's. Take it apart with `sel`.")
    variance, size = direction @ limit.covariance @ direction, abs(direction)
    terms = size @ abs(limit.covariance) @ size + ROUNDING * (size @ abs(limit.theta_star)) ** 2
    if variance <= ROUNDING * terms:
        raise InputError("the limit has no variance along this direction. Choose another.")
    experiment = result.experiment
    number = np.ravel_multi_index(place, experiment.grid)
    index = np.unravel_index(number, experiment.shape)
    with np.errstate(over="ignore", invalid="ignore"):
        by_step = theta.recorded(result, "theta")[index]
        errors = np.array([direction @ (each - limit.theta_star[:, None]) for each in by_step])
        errors *= np.sqrt(experiment.checkpoints / (factor * variance))[:, None]
    norms = result.samples[names.divergence_statistic(experiment)][index].T.to_numpy()
    return np.where(np.isfinite(norms) & np.isfinite(errors), errors, np.inf)


def floor(runs: int, confidence: float) -> float:
    """The distance of a sample from its own law stays below this (Massart's DKW inequality)."""
    return math.sqrt(math.log(2 / (1 - confidence)) / (2 * runs))


def kolmogorov(values: np.ndarray, confidence: float) -> intervals.Limits:
    """Each row's distance from N(0, 1). The limits follow from the triangle inequality."""
    runs = values.shape[-1]
    gaps = special.ndtr(np.sort(values)) - np.arange(runs) / runs
    distance, reach = np.maximum(gaps, 1 / runs - gaps).max(-1), floor(runs, confidence)
    return distance, np.maximum(distance - reach, 0), np.minimum(distance + reach, 1)


def distance(result: BaseResult, direction: ArrayLike, confidence: float) -> xr.Dataset:
    experiment, diverged = result.experiment, result.diverged
    theta.recorded(result, "theta")  # The plainest refusal comes first.
    vector = direction_of(direction, experiment.dim)
    confidence = probability("confidence", confidence)
    limits, why_not = np.zeros((3, *experiment.grid, diverged.sizes["step"])), []
    for place in np.ndindex(experiment.grid):
        try:
            limits[:, *place] = kolmogorov(standardised(result, place, vector), confidence)
            why_not.append("")
        except InputError as reason:
            why_not.append(str(reason))
    found = xr.Dataset(
        intervals.variables(diverged.dims, limits.reshape(3, *diverged.shape)),
        {**diverged.coords, "diverged": diverged, "floor": floor(result.runs, confidence)},
        {"estimand": "distance to the normal limit", "confidence": confidence, "runs": result.runs},
    )
    return reasons.masked(found, reasons.checked("distance_to_normal", experiment, why_not))
