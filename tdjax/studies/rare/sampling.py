"""Running populations, and keeping what they say about high levels."""

from functools import cache
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from tdjax.engine import bits
from tdjax.studies.rare.device import compiled, in_parallel, on_device
from tdjax.studies.rare.event import Event
from tdjax.studies.rare.forecast import Stages, stages_of
from tdjax.studies.rare.mixture import Mixture
from tdjax.studies.rare.population import SIZE, Walk

LEG = 16  # stages in one device call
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

    def plus(self, other: "Sample") -> "Sample":
        later = other.crossings._replace(unit=other.crossings.unit + self.units)
        return Sample(Crossings.joined([self.crossings, later]), self.units + other.units)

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
    """No two of its populations share a random number."""

    def __init__(self, event: Event, depth: np.ndarray, seed: int):
        self.event, self.seed, self.populations = event, bits.seed_words(seed), 0
        stages = stages_of(event, depth)
        self.stages = len(stages.first)
        spare = -self.stages % LEG
        stages = Stages(*(np.pad(x, [(spare, 0)] + [(0, 0)] * (x.ndim - 1)) for x in stages))
        legs = [Stages(*(x[k : k + LEG] for x in stages)) for k in range(0, len(stages.first), LEG)]
        self.walk, self.legs = on_device((Walk.of(event, depth), legs))
        self.ends = stages.last.reshape(-1, LEG)

    def split(self, mixture: Mixture, populations: int, floor: float, least: float) -> Sample:
        """Splitting aimed at probabilities down to `floor`. Levels under `least` are dropped."""
        if self.event.running:  # Each of many moments holds a small part of the probability.
            floor *= 8 / max(self.stages, 8)
        return Sample(self._run(mixture, populations, floor, least), populations)

    def tilted(self, mixture: Mixture, populations: int, least: float) -> Sample:
        crossings = self._run(mixture, populations, 0.0, least)
        return Sample(crossings, populations * SIZE // TILTED_UNIT)

    def _run(self, mixture: Mixture, count: int, floor: float, least: float) -> Crossings:
        begin, advance = _kernels()
        first, self.populations = self.populations, self.populations + count
        unit_size = SIZE if floor else TILTED_UNIT

        def population(index: int) -> Crossings:
            runs = np.arange(SIZE, dtype=np.uint32) + np.uint32((first + index) * SIZE)
            inputs = self.walk, mixture, self.seed, runs
            now, parts = begin(*inputs, np.uint32(not floor)), []
            for leg, ends in zip(self.legs, self.ends, strict=True):
                now, report = advance(*inputs, float(floor), leg, now)
                if not self.event.running and leg is not self.legs[-1]:
                    jax.block_until_ready(now)
                    continue
                before, after, weight, ratio, roamed, output = map(np.asarray, report)
                stage, run = where = np.nonzero((after > before) & (after > least))
                weights = (weight if floor else ratio)[where] / unit_size
                units = (index * SIZE + run) // unit_size
                outputs = output[stage, :, run] if floor else np.empty((len(run), 0))
                ticks = ends[stage - len(after)]
                passed, ratios = (before[where], after[where]), (ratio[where], roamed[where])
                parts.append(Crossings(*passed, weights, *ratios, units, ticks, outputs))
            return Crossings.joined(parts)

        return Crossings.joined(in_parallel(population, range(count)))


@cache
def _kernels() -> tuple[Any, Any]:
    return compiled(Walk.begin), compiled(Walk.advance, donate_argnums=6)
