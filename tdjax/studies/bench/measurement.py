"""Timing one engine at one size, and checking its mean against the exact one."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import tdjax
from tdjax.engine.arguments import SimulateOptions
from tdjax.problem.analysis import Facts
from tdjax.studies.bench.plain import plain
from tdjax.studies.moments import moments

CHECKED_STEP = 256
MAX_Z = 5.0  # standard errors: a right engine exceeds it once in a million checks or so
METHOD = tdjax.methods.single_stepsize()


class Size(NamedTuple):
    states: int
    dim: int
    runs: int


class Row(NamedTuple):
    states: int
    dim: int
    runs: int
    dtype: str
    engine: str
    steps: int
    updates_per_second: float
    compile_seconds: float
    z: float  # the mean potential less the exact one, in standard errors
    accurate: bool
    ratio_to_plain: float = 1.0


def exact_potential(facts: Facts) -> float:
    return moments(facts.mrp, facts.phi, METHOD, steps=CHECKED_STEP, checkpoints=1).potential.item()


def measure(facts: Facts, size: Size, dtype: str, engine: str, exact: float, seconds: float) -> Row:
    """One engine's row. The horizon grows, without recompiling, until a call takes `seconds`."""
    run = _runner(facts, size.runs, dtype, engine)

    def timed(steps: int) -> tuple[float, np.ndarray]:
        began = time.perf_counter()
        values = run(steps)
        return time.perf_counter() - began, values

    steps = 2 * CHECKED_STEP
    (first, _), (taken, values) = timed(steps), timed(steps)
    compiling = max(0.0, first - taken)
    while taken < seconds / 2:
        steps *= min(64, math.ceil(seconds / taken))
        taken, values = timed(steps)
    potentials = facts.potential(values) if engine == "plain" else values.astype(float)
    z = float((potentials.mean() - exact) / potentials.std(ddof=1) * math.sqrt(size.runs))
    return Row(*size, dtype, engine, steps, size.runs * steps / taken, compiling, z, abs(z) < MAX_Z)


def _runner(facts: Facts, runs: int, dtype: str, engine: str) -> Callable[[int], np.ndarray]:
    if engine == "plain":
        return plain(facts, runs, dtype, CHECKED_STEP)
    options = SimulateOptions(runs=runs, checkpoints=[CHECKED_STEP], dtype=dtype, engine=engine)

    def run(steps: int) -> np.ndarray:
        result = tdjax.simulate(facts.mrp, facts.phi, METHOD, steps=steps, **options)
        return result.samples.potential.sel(step=CHECKED_STEP).to_numpy()

    return run
