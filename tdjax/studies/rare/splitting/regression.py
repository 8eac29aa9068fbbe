"""Where a run of any method is heading, by regression on plain runs. It only steers.

Each stage's change in a run's numbers is regressed on those numbers. The product of these linear
maps forecasts the run's carry, which is then measured as a true one would be.
"""

from collections.abc import Iterator
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tdjax.engine import AnyArray
from tdjax.methods.numerics.indexing import row
from tdjax.studies.rare.cell.event import Event
from tdjax.studies.rare.cell.run import Carry, Run
from tdjax.studies.rare.splitting.forecast import HORIZONS, Scores, Stages, due_horizons

MOST_NUMBERS = 256  # of a carry; a larger one is ranked as it stands
MOST_CODED = 64  # states, or else features, that tell the regression where a run is
RIDGE = 1e-5
DIVERGED = 1e100


class Regression(NamedTuple):
    codes: (
        np.ndarray | None
    )  # the regressors that stand for each state; None if nothing is forecast
    centre: AnyArray  # of the norm that steers
    factor: AnyArray

    @classmethod
    def of(cls, event: Event, run: Run) -> Self:
        codes = np.zeros((event.states, 0))
        if event.states <= MOST_CODED:
            codes = np.eye(event.states)
        elif event.takes_features and event.dim <= MOST_CODED:
            codes = event.phi
        fits = _count(run.shapes()) <= MOST_NUMBERS
        centre, factor = (x[:-1] for x in event.norm[:2])
        return cls(np.c_[codes, np.ones(len(codes))] if fits else None, centre, factor)

    def width(self, run: Run) -> int:
        """How many regressors there are."""
        return 0 if self.codes is None else _count(run.shapes()) + self.codes.shape[1]

    def blank(self, event: Event, run: Run, stops: np.ndarray) -> Stages:
        """Stages that forecast nothing yet. A running maximum needs only θ, which comes first."""
        rows = (HORIZONS, event.dim) if event.running else (1, _count(run.shapes()))
        ticks, shape = stops.astype(np.uint32), (len(stops) - 2, *rows, self.width(run))
        return Stages(ticks[1:-1], ticks[2:], np.zeros(shape), None)

    def numbers(self, carry: Carry, state: AnyArray) -> np.ndarray:
        """The regressors of some runs, as (runs, numbers)."""
        if self.codes is None:
            return np.zeros((len(state), 0))
        leaves = [np.reshape(x, (len(state), -1)) for x in _moving(carry)]
        return np.hstack([*leaves, self.codes[state]], dtype=float)

    def scores(
        self, run: Run, stage: Stages, carry: Carry, state: Array, measured: tuple[Array, Array]
    ) -> Scores:
        """The statistic of the forecast, and as it stands.

        Near the largest values, a run does better to stay where it is than to do what is expected.
        """
        ahead = None
        if self.codes is not None:
            numbers = [*map(jnp.ravel, _moving(carry)), row(self.codes, state)]
            ahead = jnp.matmul(stage.slope, jnp.hstack(numbers, dtype=float), precision="highest")
        if run.running:

            def of_theta(theta: Array) -> Array:
                return run.peak(run.begin(theta))

            present = of_theta(carry.student.learner.last)
            return Scores([present if ahead is None else jax.vmap(of_theta)(ahead).max(), present])
        both = [measured] if ahead is None else [run.measure(_with(carry, ahead[0])), measured]
        values, outputs = zip(*both, strict=True)
        return Scores(
            [*values], jnp.matmul(outputs[0] - self.centre, self.factor, precision="highest")
        )


def fitted(blank: Stages, history: Iterator[np.ndarray]) -> Stages:
    """Stages with forecasts, from some runs' regressors at each stage's start and at the end."""
    before, maps = next(history), []
    for after in history:
        maps.append(_linear_map(before, after))
        before = after
    slopes, (count, horizons, rows, width) = np.empty_like(blank.slope), blank.slope.shape
    slope = np.zeros((horizons, rows, width))
    for stage in reversed(range(count)):
        slope[due_horizons(count, stage, horizons)] = np.eye(rows, width)
        slopes[stage] = slope = slope @ maps[stage]
    return blank._replace(slope=np.nan_to_num(slopes))


def _linear_map(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """M with after ≈ M before; the last number is 1. What did not vary is expected to persist."""
    sound = (abs(before) < DIVERGED).all(1) & (abs(after) < DIVERGED).all(1)
    identity = np.eye(before.shape[1])
    if not sound.any():
        return identity
    before, change = before[sound], (after - before)[sound]
    mean, spread, drift = before.mean(0), before.std(0), change.mean(0)
    spread[spread <= 1e-12 * abs(mean)] = np.inf  # That much is rounding.
    x = (before - mean) / spread
    slope = np.linalg.solve(x.T @ x + RIDGE * len(x) * identity, x.T @ (change - drift)).T / spread
    slope[:, -1:] = (drift - slope @ mean)[:, None]
    return identity + slope


def _moving(carry: Carry) -> list[Array]:
    """The carry's arrays of numbers, θ first."""
    return [leaf for leaf in jax.tree.leaves(_without_peaks(carry)) if _is_number(leaf)]


def _without_peaks(carry: Carry) -> Carry:
    """The carry without its running maxima, which no later step reads."""
    learner = carry.student.learner._replace(peak=None)  # type: ignore[arg-type]
    return carry._replace(student=carry.student._replace(learner=learner, peaks={}))


def _is_number(leaf: Array) -> bool:
    return jnp.issubdtype(leaf.dtype, jnp.floating) or jnp.issubdtype(leaf.dtype, jnp.integer)


def _count(carry: Carry) -> int:
    return sum(x.size for x in _moving(carry))


def _with(carry: Carry, numbers: Array) -> Carry:
    """This carry, with other numbers in the places of its own."""
    used = 0

    def replaced(leaf: Array) -> Array:
        nonlocal used
        if not _is_number(leaf):
            return leaf
        first, used = used, used + leaf.size
        return numbers[first:used].reshape(leaf.shape).astype(leaf.dtype)

    student, rewards = jax.tree.map(replaced, _without_peaks(carry))
    learner = student.learner._replace(peak=carry.student.learner.peak)
    return Carry(student._replace(learner=learner, peaks=carry.student.peaks), rewards)
