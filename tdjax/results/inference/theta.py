"""The mean and covariance of θ over the runs. Where a run has diverged, neither has a value."""

from collections.abc import Callable

import numpy as np
import xarray as xr

from tdjax.engine.experiment import VECTORS
from tdjax.problem.errors import InputError
from tdjax.problem.parameters import probability
from tdjax.results import intervals, room
from tdjax.results.base import BaseResult

COORDINATES = ("coordinate", "other_coordinate")


def recorded(result: BaseResult, name: str) -> np.ndarray:
    """The runs' "theta" or "last_theta", as (…, step, coordinate, run)."""
    if name not in VECTORS:
        raise InputError(f"statistic: found {name!r}. Choose from {', '.join(VECTORS)}.")
    if "theta" not in result.experiment.record:
        raise InputError('record: these runs did not keep θ. Simulate with record="theta".')
    return result.samples[name].transpose(..., "step", "coordinate", "run").to_numpy()


def mean(result: BaseResult, name: str, confidence: float) -> xr.Dataset:
    found = _estimated(result, name, confidence, intervals.sample_moments, COORDINATES[:1])
    return found.assign_attrs(estimand="mean")


def covariance(result: BaseResult, name: str, confidence: float) -> xr.Dataset:
    if result.runs == 1:
        raise InputError("runs: found 1, and a covariance compares runs. Simulate more.")
    found = _estimated(result, name, confidence, _product_moments, COORDINATES)
    least = np.where(np.eye(result.experiment.dim), 0, -np.inf)  # A variance is not negative.
    return found.assign(lower=np.maximum(found["lower"], least)).assign_attrs(estimand="covariance")


def _product_moments(theta: np.ndarray) -> np.ndarray:
    """The moments of each product of two centred coordinates. Its mean is their covariance."""
    runs = theta.shape[-1]
    centred = theta - theta.mean(-1, keepdims=True)
    unit = np.maximum(abs(centred).max(-1, keepdims=True), intervals.TINY)  # Powers would overflow.
    x = centred / unit
    first, second, third = (power @ power.T / runs for power in (x, x * x, x * x * x))
    # The last term allows for the estimated mean. Without it, a fair coin would get no interval.
    variance = np.maximum(second - first**2, 0)
    variance += (first**2 + np.outer(first.diagonal(), first.diagonal())) / (runs - 1)
    cubes = third - 3 * first * second + 2 * first**3
    skewness = np.divide(cubes, variance**1.5, out=np.zeros_like(cubes), where=variance > 0)
    scale = unit * unit.T * (runs / (runs - 1))
    return np.stack([first * scale, np.sqrt(variance) * scale, skewness])


def _estimated(
    result: BaseResult,
    name: str,
    confidence: float,
    moments_of: Callable[[np.ndarray], np.ndarray],
    dims: tuple[str, ...],
) -> xr.Dataset:
    """Limits for a mean, from `moments_of` each variant's (coordinate, run) array at each step."""
    values, diverged = recorded(result, name), result.diverged
    confidence = probability("confidence", confidence)
    shape = 3, *diverged.shape, *[result.experiment.dim] * len(dims)
    room.require(8 * int(np.prod(shape, dtype=float)), f"the estimates for {name}")
    limits = np.empty(shape)
    limits[0], limits[1], limits[2] = np.nan, -np.inf, np.inf
    for cell in map(tuple, np.argwhere(diverged.to_numpy() == 0)):
        with np.errstate(over="ignore", invalid="ignore"):
            moments = moments_of(values[cell].astype(float))
            limits[:, *cell] = intervals.mean(moments, result.runs, confidence)
    experiment = result.experiment
    by_variant = limits.reshape(3, *experiment.grid, *shape[-len(dims) - 1 :])
    for chain, matrix in np.ndindex(experiment.grid[:2]):
        dim = len(experiment.theta0[chain][matrix])
        for axis in range(-len(dims), 0):  # Past the end of a shorter θ there are no limits either.
            by_variant[:, chain, matrix].swapaxes(axis, 0)[dim:] = np.nan
    return xr.Dataset(
        intervals.variables((*diverged.dims, *dims), limits),
        {**diverged.coords, "diverged": diverged},
        {"statistic": name, "confidence": confidence, "runs": result.runs},
    )
