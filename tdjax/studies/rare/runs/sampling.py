"""Running populations, and keeping what they say about high levels."""

import math
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple, Self, TypeVar

import jax
import numpy as np

from tdjax.engine.sampling import bits
from tdjax.studies.rare.cell.event import Event
from tdjax.studies.rare.cell.run import Run
from tdjax.studies.rare.device import host_float64, in_parallel, on_device, on_host
from tdjax.studies.rare.proposal.mixture import Mixture
from tdjax.studies.rare.proposal.widening import Jumps, WideStart
from tdjax.studies.rare.runs.learning import Course, Pupil
from tdjax.studies.rare.runs.population import SIZE, Batch, Setting
from tdjax.studies.rare.splitting.focus import MOST_RANK, Focus, Movement
from tdjax.studies.rare.splitting.forecast import MeanDynamics, stages_of, stops_of
from tdjax.studies.rare.splitting.regression import Regression, fitted

T = TypeVar("T")

LEAST_POPULATIONS = 4  # that are made even after a deadline
CROWD = 4  # times as many runs take a short opening that decides much
BATCH = 4  # populations in one device call
LIGHT = 2**20  # steps × the numbers that a run carries; past it, a batch is one population
REHEARSED = 4  # populations that a regression learns from
TILTED_UNIT = 32  # independent runs that count as one observation


class Crossings(NamedTuple):
    """Each says that a run first passed the levels `before` ≤ x < `after`, by `tick`."""

    before: np.ndarray
    after: np.ndarray
    weight: np.ndarray  # its part in its unit's estimate
    ratio: np.ndarray  # P over the mixture
    roamed: np.ndarray  # how many times likelier excursions make the path
    unit: np.ndarray  # units are independent
    tick: np.ndarray
    output: np.ndarray  # only split runs keep theirs

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def at(self, level: float) -> "Crossings":
        hit = np.flatnonzero((self.before <= level) & (level < self.after))
        return Crossings(*(x[hit] for x in self))


class Sample(NamedTuple):
    crossings: Crossings
    units: int

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        crossings, units = [], 0
        for part in parts:
            crossings.append(part.crossings._replace(unit=part.crossings.unit + units))
            units += part.units
        return cls(Crossings.joined(crossings), units)

    def probability(self, level: float) -> float:
        return float(self.crossings.at(level).weight.sum() / self.units)

    def level(self, probability: float) -> float:
        """The least level whose estimated tail is at most `probability`, or the highest seen."""
        before, after, weight, *_ = self.crossings
        levels, change = np.r_[after, before], np.r_[weight, -weight]
        order = np.argsort(-levels, kind="stable")
        passed = np.cumsum(change[order]) > probability * self.units
        # Between two records of one run, the sum is right only once both have been counted.
        passed &= np.r_[levels[order][1:] != levels[order][:-1], True]
        return float(levels[order][np.argmax(passed)] if passed.any() else after.min())


class Sampler:
    """Makes populations of runs, in whole batches. No two of them share a random number."""

    def __init__(self, event: Event, depth: np.ndarray, seed: int, untilted: Mixture):
        self.event, self.runs = event, 0
        run, scale = Run.of(event), event.experiment.theta0_scale
        guide = MeanDynamics.of(event) if event.modelled else Regression.of(event, run)
        stops = stops_of(event, depth, guide.width(run) if isinstance(guide, Regression) else 0)
        if isinstance(guide, Regression):
            stages = guide.blank(event, run, stops)
        else:
            stages = stages_of(event, stops)
        edges = event.padded_edges
        if not event.facts.mrp.off_policy:  # ρ is 1, and the step need not look it up.
            edges = edges._replace(ratio=None)  # type: ignore[arg-type]
        widening = Jumps.of(event, stops), None if scale is None else WideStart.of(scale[0][0])
        course, blank = on_device((Course(edges, run, guide, *widening), _blank(event, run)))
        setting = Setting(course, stages, depth, blank, bits.seed_words(seed))
        self.setting = setting._replace(engine=setting.usable_engine())
        if isinstance(guide, Regression):
            self.setting = self._rehearsed(guide, untilted)

    def pilot(
        self, mixture: Mixture, populations: int, floor: float
    ) -> tuple[Sample, Movement | None]:
        """Split runs at all levels, and how their forecasts moved, if a focus could use that."""
        stages, rank = len(self.setting.stages.last), self.event.norm.factor.shape[1]
        if not (self.event.is_error and stages > 1 and rank <= MOST_RANK):
            return self.split(mixture, populations, floor, -np.inf), None

        def observed(first: int) -> tuple[Sample, Movement]:
            batch, covariances = Batch(self.setting, mixture, first, floor), []
            start = before = np.average(batch.forecast, 0, batch.weight)
            for stage in range(stages):
                forecast, weight = batch.forecast, batch.weight
                moves = forecast - before
                covariances.append(moves.T * (weight / weight.sum()) @ moves)
                before = forecast[batch.split()]
                batch.advance(stage)
            # No forecast is made at the end, so the last stage counts as the one before it.
            movement = Movement(start, np.array([*covariances, covariances[-1]]))
            return _sample(batch, [_crossings(batch, -np.inf)]), movement

        samples, movements = zip(*self._each(observed, self._fresh(populations)), strict=True)
        mean = (np.mean(each, 0) for each in zip(*movements, strict=True))
        return Sample.joined([*samples]), Movement(*mean)

    def split(
        self,
        mixture: Mixture,
        populations: int,
        floor: float,
        least: float,
        deadline: float = math.inf,
        focus: Focus | None = None,
    ) -> Sample:
        """Splitting aimed at probabilities down to `floor`. Levels under `least` are dropped."""
        stages = len(self.setting.stages.last)
        if self.event.running:  # Each of many moments holds a small part of the probability.
            floor *= 8 / max(stages, 8)
        opening = focus.opening if focus else 0
        crowd = CROWD if opening else 1

        def run(batch: Batch, through: range) -> list[Crossings]:
            found = []
            for stage in through:
                batch.split(focus and focus.outlooks[stage])
                batch.advance(stage)
                if self.event.running or stage == stages - 1:
                    found.append(_crossings(batch, least))
            return found

        def sample(first: int) -> Sample:
            firsts = first + self.setting.runs * np.arange(crowd)
            batch, *others = (Batch(self.setting, mixture, x, floor) for x in firsts.tolist())
            if others:
                for each in batch, *others:
                    run(each, range(opening))
                batch.absorb(others)
            return _sample(batch, run(batch, range(opening, stages)))

        return Sample.joined(self._each(sample, self._fresh(populations, crowd), deadline))

    def tilted(
        self, mixture: Mixture, populations: int, least: float, deadline: float = math.inf
    ) -> Sample:
        """Independent runs from the mixture. Levels under `least` are dropped."""
        stages = range(len(self.setting.stages.last))

        def sample(first: int) -> Sample:
            batch, found = Batch(self.setting, mixture, first, 0.0), []
            for stage in stages if self.event.running else stages[-1:]:
                batch.advance(stage)
                found.append(_crossings(batch, least))
            return _sample(batch, found)

        return Sample.joined(self._each(sample, self._fresh(populations), deadline))

    def _each(self, work: Callable[[int], T], firsts: range, deadline: float = math.inf) -> list[T]:
        """What `work` returns for the batches that begin with these runs, and begin in time."""
        certain = firsts[: LEAST_POPULATIONS * SIZE // self.setting.runs]

        def in_time(first: int) -> T | None:
            return work(first) if first in certain or time.monotonic() < deadline else None

        # The scan may call LAPACK, which hangs if every thread does so at once.
        found = in_parallel(in_time, firsts, alone=self.setting.engine == "scan")
        return [each for each in found if each]

    def _fresh(self, populations: int, crowd: int = 1) -> range:
        """The number of each batch's first run, with room for `crowd` batches after each."""
        firsts = range(self.runs, self.runs + crowd * populations * SIZE, crowd * self.setting.runs)
        self.runs += len(firsts) * firsts.step
        return firsts

    def _rehearsed(self, guide: Regression, untilted: Mixture) -> Setting:
        """Plain runs teach the forecast, and show which axes of a random θ_0 matter."""
        course, stages = self.setting.course, self.setting.stages
        calm, start = Jumps(np.zeros(course.jumps.chance.shape)), course.wide_start
        plain = course._replace(jumps=calm, wide_start=start and start.everywhere())
        setting = self.setting._replace(course=on_device(plain))
        homebound = untilted._replace(roams=np.zeros(untilted.roams.shape))

        def regressors(batch: Batch) -> np.ndarray:
            return guide.numbers(*on_host((batch.pupil.carry, batch.paths.walker.state)))

        def history() -> Iterator[np.ndarray]:
            """The regressors at the start, and after each stage."""
            for stage in range(len(stages.last)):
                yield np.vstack([*map(regressors, batches)])
                for batch in batches:
                    batch.advance(stage)
            yield np.vstack([*map(regressors, batches)])

        with host_float64():
            batches = [Batch(setting, homebound, first, 0.0) for first in self._fresh(REHEARSED)]
            theta0 = np.vstack([on_host(x.pupil.carry).student.learner.last for x in batches])
            stages = fitted(stages, history())
        if start:
            statistic = np.hstack([batch.reading.value for batch in batches])
            start = on_host(start).turned(theta0 - self.event.theta0, statistic)
        return setting._replace(course=on_device(course._replace(wide_start=start)), stages=stages)


def _crossings(batch: Batch, least: float) -> Crossings:
    """The levels above `least` that the batch's runs have passed since the last call."""
    before, after, output = batch.seen, *map(np.asarray, batch.reading[:2])
    runs, batch.seen = np.flatnonzero((after > before) & (after > least)), after
    ratio = batch.ratio(runs)
    return Crossings(
        before=before[runs],
        after=after[runs],
        weight=(batch.weight[runs] if batch.floor else ratio) / _unit_size(batch),
        ratio=ratio,
        roamed=batch.paths.roamed[runs],
        unit=runs // _unit_size(batch),
        tick=np.full(len(runs), batch.tick),
        output=output[runs] if batch.floor else np.empty((len(runs), 0)),
    )


def _sample(batch: Batch, parts: list[Crossings]) -> Sample:
    return Sample(Crossings.joined(parts), batch.setting.runs // _unit_size(batch))


def _unit_size(batch: Batch) -> int:
    return SIZE if batch.floor else TILTED_UNIT


def _blank(event: Event, run: Run) -> Pupil:
    """Zeros in the shapes of one batch's runs."""
    number = jax.ShapeDtypeStruct((), np.float64)
    shapes = Pupil._make((run.shapes(), number, number))
    light = event.steps * sum(x.size for x in jax.tree.leaves(shapes)) <= LIGHT
    runs = SIZE * (BATCH if light else 1)
    return jax.tree.map(lambda x: np.zeros((runs, *x.shape), x.dtype), shapes)
