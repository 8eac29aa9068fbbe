"""On a GPU, "auto" takes the kernel only if it is right and faster on the job's first steps."""

import time
import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tdjax.engine.scheduling.runner import Runner

TRIAL_STEPS = 1025
TOLERANCE = {"float32": 1e-3, "float64": 1e-8}


class Trial(NamedTuple):
    records: dict[str, np.ndarray]
    seconds: float

    @classmethod
    def of(cls, runner: Runner, runs: range) -> "Trial":
        """Time the first steps, in the job's own shapes so that the winner compiles only once."""
        runner = replace(runner, timeline=runner.timeline.until(TRIAL_STEPS))
        runner.call(runs, -1, TRIAL_STEPS, None)
        began = time.perf_counter()
        _, records = runner.call(runs, -1, TRIAL_STEPS, None)
        return cls(records, time.perf_counter() - began)

    def agrees_with(self, other: "Trial") -> bool:
        """Whether every run's values are the same, to rounding."""

        def close(ours: np.ndarray, theirs: np.ndarray) -> bool:
            tolerance = TOLERANCE.get(theirs.dtype.name, 0)
            finite = np.abs(theirs[np.isfinite(theirs)])
            typical = np.median(finite) if finite.size else 0
            return np.allclose(ours, theirs, tolerance, tolerance * typical, equal_nan=True)

        return all(close(x, other.records[name]) for name, x in self.records.items())


def after_trial(scan: Runner, runs: range) -> Runner:
    """The better runner for a job that `scan` can do."""
    first = runs[: scan.capacity]
    calls = -(-len(runs) // len(first))
    if calls * int(scan.timeline.checkpoints[-1]) <= scan.stretch_steps(len(first)):
        return scan  # So little work would not repay a second compilation.
    kernel = scan.with_engine("auto")
    wins = kernel.engine == "kernel" and scan.devices.agreed(_wins(kernel, scan, first))
    return kernel if wins else scan


def _wins(kernel: Runner, scan: Runner, runs: range) -> bool:
    reference = Trial.of(scan, runs)
    try:
        trial = Trial.of(kernel, runs)
    except Exception as error:  # Whatever the driver or the card objects to, the scan has worked.
        warnings.warn(f"The kernel failed, so the scan runs: {error!r:.200}", stacklevel=1)
        return False
    if not trial.agrees_with(reference):
        warnings.warn("The kernel differed from the scan, so the scan runs.", stacklevel=1)
        return False
    return trial.seconds < reference.seconds
