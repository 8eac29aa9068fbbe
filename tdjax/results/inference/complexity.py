"""Sample complexity: the first checkpoint from which P(statistic > ε) stays at most δ.

The upper limit is too low only if the last checkpoint that truly fails seems to pass. That is one
fixed checkpoint, so it needs no union bound. The lower limit is too high if any of the later ones
seems to fail, so the checkpoints share its chance of a miss.
"""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from tdjax.engine.experiment import Experiment
from tdjax.problem.parameters import finite_numbers, probability
from tdjax.results import intervals
from tdjax.results.base import BaseResult
from tdjax.results.inference import reasons


def steps_to(
    result: BaseResult, statistic: str, epsilon: ArrayLike, delta: float, confidence: float
) -> xr.Dataset:
    levels, delta = finite_numbers("epsilon", epsilon), probability("delta", delta)
    confidence = probability("confidence", confidence)
    why_not = reasons.checked(
        "steps_to", result.experiment, tuned(result.experiment, result.inputs)
    )
    steps = result.experiment.checkpoints
    each = result.tail(statistic, levels, confidence)
    all_at_once = result.tail(statistic, levels, 1 - (1 - confidence) / len(steps))

    def after_last(tail: xr.DataArray) -> np.ndarray:
        """The place after the last checkpoint at which `tail` is above δ; 0 if there is none."""
        return ((tail.to_numpy() > delta) * np.arange(1, len(steps) + 1)).max(-1)

    following, next_step = np.r_[steps, np.inf], np.r_[0.0, steps + 1]
    limits = (
        following[after_last(each["estimate"])],
        next_step[after_last(all_at_once["lower"])],
        following[after_last(each["upper"])],
    )
    needed = intervals.runs_to_rule_out(delta, confidence)
    intervals.warn_if_too_few(result.runs, needed)
    last = each.drop_vars("interim").isel(step=-1, drop=True).assign_attrs(runs_needed=needed)
    found = last.copy(data=dict(zip(intervals.LIMITS, limits, strict=True)))
    found = found.assign_attrs(estimand="steps until P(statistic > ε) stays at most δ")
    return reasons.masked(found.rename(level="epsilon").assign_coords(delta=delta), why_not)


def tuned(experiment: Experiment, inputs: xr.Dataset) -> list[str]:
    """For each variant that is tuned to the horizon, why it has no answer; "" for the others."""
    horizons = np.broadcast_to(inputs.get("steps", np.nan), experiment.shape)
    return [
        f"{experiment.variants[place[-1]]!r} is tuned to the horizon, so a run that stopped at an "
        "earlier checkpoint would differ. Simulate each horizon, and read `tail` at its last step."
        if np.isfinite(horizon)
        else ""
        for place, horizon in np.ndenumerate(horizons.reshape(experiment.grid))
    ]
