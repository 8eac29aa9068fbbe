"""Simulating stored runs again, to learn whether this code would give the same values.

They may differ if an earlier version had a fault, or if a file cannot tell whose method it holds.
"""

from itertools import chain

import numpy as np

from tdjax.engine import proof
from tdjax.engine.experiment import Experiment
from tdjax.problem.algebra.blas import one_blas_thread
from tdjax.problem.analysis import analyze
from tdjax.results.exact import Exact
from tdjax.results.identity.rules import holds_own_code
from tdjax.results.origin import Origin
from tdjax.results.samples import Samples, simulated
from tdjax.results.summary.summary import Summary
from tdjax.results.summary.worst import KEPT

ROUNDING = {np.float64: 1e-6, np.float32: 1e-3}  # the relative gap that two engines may leave
NUDGE = 16  # units in the last place, added to the features to see how a run amplifies rounding
MARGIN = 100  # how much further than that nudge two engines may take a run apart
# Runs to check per statistic of a summary, which knows a run only where it was among the worst.
SUMMARY_RUNS = 4


def discrepancy(origin: Origin, kept: Exact | Summary | Samples) -> str | None:
    """In words, a value in `kept` that simulating `origin` does not give, if there is one."""
    experiment, first = origin.experiment, 0
    statistics = tuple(name for name in experiment.statistics if name not in proof.TERMS)
    if isinstance(kept, Samples):  # Mark its unreached values, 0, as a summary does: −inf.
        filled = kept.labelled()[list(statistics)]
        kept = Exact(filled.where(filled != 0, -np.inf))
    # The errors rise together, so the first stands for the others.
    ranked_by = [statistics[0], *statistics[len(experiment.errors) :]]
    worst = [_worst(kept, name, experiment) for name in ranked_by]
    for index, method in enumerate(experiment.methods):
        variants = slice(first, first := first + len(method.variants))
        alone = _alone(experiment, index)
        suspects = (runs[:, :, variants] for runs in worst)
        most = 1 if isinstance(kept, Exact) else SUMMARY_RUNS
        for run in sorted({run for each in suspects for run in _most_frequent(each, most)}):
            stored = np.array([_stored(kept, name, run) for name in statistics])
            stored = stored.reshape(len(statistics), *experiment.grid, -1)[:, :, :, variants]
            if found := _worst_gap(alone, origin.seed, run, stored, statistics):
                return f"run {run:,} of {method!r} has {found}"
    return None


def _worst(kept: Exact | Summary, statistic: str, experiment: Experiment) -> np.ndarray:
    """Each variant's worst run at the last step that it has reached, or else −1.

    Faults of arithmetic show most in these runs.
    """
    values, runs = (x.reshape(*experiment.grid, -1) for x in kept.worst(statistic, 1))
    reached = values > -np.inf
    last = (reached * np.arange(values.shape[-1])).argmax(axis=-1, keepdims=True)
    return np.take_along_axis(np.where(reached, runs, -1), last, axis=-1)


def _most_frequent(runs: np.ndarray, count: int) -> list[int]:
    numbers, times = np.unique(runs[runs >= 0], return_counts=True)
    return numbers[np.argsort(-times)[:count]].tolist()


def _stored(kept: Exact | Summary, statistic: str, run: int) -> np.ndarray:
    """One run's stored values, with NaN for those that are not known."""
    if isinstance(kept, Exact):
        values = kept.only(range(run, run + 1)).values(statistic)[..., 0]
    else:
        worst, runs = kept.worst(statistic, KEPT)
        values = worst.max(axis=-1, where=runs == run, initial=-np.inf)
    return np.where(values > -np.inf, values, np.nan)


def _alone(experiment: Experiment, index: int) -> Experiment:
    """One of the methods, measured at step 0 too, which shows the scale of each statistic."""
    method, steps = experiment.methods[index], np.union1d(0, experiment.checkpoints)
    sizes = *experiment.grid[:2], len(method.variants)
    axes = dict(zip(("mrp", "features", "method"), map(np.arange, sizes), strict=True))
    return experiment.part(methods=[method], axes=axes, checkpoints=steps, stops=len(steps))


def _worst_gap(
    experiment: Experiment, seed: int, run: int, stored: np.ndarray, statistics: tuple[str, ...]
) -> str | None:
    """In words, the stored value of this run that is furthest beyond rounding, if any is."""
    again = _values(experiment, seed, run, statistics)
    steps = slice(-stored.shape[-1], None)
    gaps = _gaps(stored, again[..., steps], again[..., :1], experiment.dtype)
    allowed = np.full(gaps.shape, ROUNDING[experiment.dtype])
    if (gaps > allowed).any():
        # A run that has amplified rounding by some step is in doubt from then on, in every value.
        nudged = _values(_nudged(experiment), seed, run, statistics)
        moved = _gaps(nudged, again, again[..., :1], experiment.dtype)
        allowed += MARGIN * np.maximum.accumulate(moved.max(axis=0), axis=-1)[..., steps]
        if holds_own_code(experiment.methods[0]):  # Some value must show that it is the same code.
            allowed[..., 0] = ROUNDING[experiment.dtype]
    if not (gaps > allowed).any():
        return None
    at = np.unravel_index(np.nanargmax(gaps - allowed), gaps.shape)
    return (
        f"{statistics[at[0]]} {stored[at]:.7g} at step {experiment.checkpoints[steps][at[-1]]:,}, "
        f"where this tdjax gives {again[..., steps][at]:.7g}"
    )


def _gaps(a: np.ndarray, b: np.ndarray, scale: np.ndarray, dtype: type) -> np.ndarray:
    """Relative gaps between square roots, since rounding moves θ and errors are quadratic in θ.

    Values near overflow all count as one, since engines may overflow a step apart.
    """
    huge = float(np.finfo(dtype).max) ** 0.45
    a, b, scale = (
        np.sign(x) * np.sqrt(np.abs(x, dtype=float).clip(0, huge)) for x in (a, b, scale)
    )
    scale = np.where(np.abs(scale) < huge**0.5, np.abs(scale), 0)  # A user's may be NaN at θ_0.
    return np.abs(a - b) / (np.maximum(np.abs(a), np.abs(b)) + scale + np.finfo(float).tiny)


def _nudged(experiment: Experiment) -> Experiment:
    """The experiment with its features changed in their last few bits."""
    factor = 1 + NUDGE * float(np.finfo(experiment.dtype).eps)
    with one_blas_thread():
        facts = [[analyze(each.mrp, each.phi * factor) for each in row] for row in experiment.facts]
    for nudged, each in zip(chain(*facts), chain(*experiment.facts), strict=True):
        vars(nudged)["digest"] = each.digest  # It is still the problem that a method was tuned on.
    return experiment.part(facts=facts)


def _values(experiment: Experiment, seed: int, run: int, statistics: tuple[str, ...]) -> np.ndarray:
    """One run, simulated again, as (statistic, chain, matrix, variant, step)."""
    samples = simulated(experiment, seed, range(run, run + 1))
    return samples[list(statistics)].isel(run=0).to_dataarray().to_numpy()
