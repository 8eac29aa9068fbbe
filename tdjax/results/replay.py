"""One run again, step by step. Nothing was stored: its seed and its number decide it."""

import numpy as np
import xarray as xr

from tdjax.engine.experiment import Experiment
from tdjax.engine.rollout import MAX_RUNS
from tdjax.problem.errors import InputError
from tdjax.problem.parameters import whole
from tdjax.results.room import PATH
from tdjax.results.samples import simulated

MAX_REPLAY = 10**7


def replay(experiment: Experiment, seed: int, run: int, steps: int | None) -> xr.Dataset:
    """At each step: the transition that leaves `state`, θ, and every statistic."""
    run = whole("run", run, least=0, most=MAX_RUNS - 1)
    steps = experiment.steps if steps is None else whole("steps", steps, most=experiment.steps)
    if steps > MAX_REPLAY:
        raise InputError(
            f"steps: a replay keeps every step, up to {MAX_REPLAY:,}, and this run has {steps:,}. "
            f"Pass steps=... for its beginning, or simulate with first_run={run}, runs=1 and the "
            "checkpoints that you need."
        )
    every_step = experiment.part(
        checkpoints=np.arange(steps + 1),
        stops=0,
        record=experiment.record - {"intervals"} | {"theta", "path"},
        intervals=None,
    )
    samples = simulated(every_step, seed, range(run, run + 1))
    replayed = samples.isel(run=0).rename(theta="output").rename(last_theta="theta")
    shared = {name: 0 for name in experiment.axes if name != "mrp"}
    return replayed.assign({name: replayed[name].isel(shared, drop=True) for name in PATH})
