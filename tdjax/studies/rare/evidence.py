"""One estimate from tilted and split runs, with an interval that a missed route cannot fool.

With W = P/mixture and any cap c, the probability is

    E_mixture[min(W, c); hit] + E_P[(1 − c/W)⁺; hit].

Tilted runs give the first term, from bounded samples. Split runs give the second: the part of the
event that the mixture draws too seldom. All the split runs together are the independent check.
"""

from bisect import bisect_left
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tdjax.results import intervals
from tdjax.results.rare.sheet import CONFIDENCE
from tdjax.studies.rare.runs.population import SIZE
from tdjax.studies.rare.runs.sampling import TILTED_UNIT, Crossings, Sample

CHECK_CONFIDENCE = 0.999
LARGEST_PART = 0.02  # of the estimate, that one tilted run can contribute
MOST_UNEASE = 1.5  # see `Weighing.unease`
VAGUE = 0.5  # the relative error past which splitting vouches for nothing


class Interval(NamedTuple):
    estimate: float
    lower: float
    upper: float

    @property
    def half_width(self) -> float:
        return (self.upper - self.lower) / 2


class Answer(NamedTuple):
    estimate: float
    lower: float
    upper: float
    estimator: str
    note: str = ""  # why the interval is wider than was asked


class Weighing(NamedTuple):
    """What the runs say about one level."""

    covered: Interval  # the part that tilted runs see
    missed: Interval  # the rest
    check: Interval  # the whole from splitting alone, at CHECK_CONFIDENCE
    total: Interval
    doubt: str  # why the check does not confirm `total`, or empty
    unease: float  # A doubt calls for more runs, as an interval so many times too wide would.
    uncovered: Crossings  # the split runs behind `missed`, with their parts in it

    @property
    def answer(self) -> Answer:
        estimate, lower, upper = self.total
        if self.doubt:
            lower, upper = min(lower, self.check.lower), max(upper, self.check.upper)
        if self.check.estimate == 0:  # Nothing bounds what the mixture has missed.
            upper = 1.0
        tilted = self.covered.estimate > self.missed.estimate
        estimator = "importance sampling" if tilted else "splitting"
        return Answer(min(estimate, 1.0), min(lower, 1.0), min(upper, 1.0), estimator, self.doubt)


class Evidence(NamedTuple):
    tilted: Sample
    split: Sample

    def weigh(self, level: float) -> Weighing:
        split = self.split.crossings.at(level)
        check = _mean(split, self.split.units)
        hits, units = self.tilted.crossings.at(level), self.tilted.units
        rough = max(check.estimate, hits.weight.sum() / units)

        def parts(largest: float) -> tuple[Interval, Interval, Crossings]:
            """Both terms, under a cap that lets one run add at most this share of the estimate."""
            cap = largest * units * TILTED_UNIT * rough
            capped = hits._replace(weight=hits.weight.clip(max=cap / TILTED_UNIT))
            rest = split._replace(weight=split.weight * (1 - cap / split.ratio.clip(cap)))
            seen = _mean(capped, units)
            # Too few of the heaviest runs make an interval both low and narrow, so allow one more.
            seen = seen._replace(upper=seen.upper + capped.weight.max(initial=0) / units)
            return seen, _mean(rest, self.split.units), rest

        covered, missed, uncovered = parts(LARGEST_PART)
        # Where splitting is precise, more of the heavy weights are left to it, unless the tilted
        # runs show that it overlooks them.
        noise = (check.half_width / 2 / check.estimate) ** 2 if check.estimate else np.inf
        if noise < LARGEST_PART:
            lighter = parts(noise)
            if lighter[0].estimate + lighter[1].estimate > covered.lower:
                covered, missed, uncovered = lighter
        estimate = covered.estimate + missed.estimate
        down, up = (np.hypot(covered[k] - covered[0], missed[k] - missed[0]) for k in (1, 2))
        total = Interval(estimate, max(estimate - down, 0), estimate + up)

        wide, doubt = _mean(split, self.split.units, CHECK_CONFIDENCE), ""
        unease = MOST_UNEASE
        if check.estimate == 0:
            doubt = "splitting never reached the level, so it could not check the estimate"
        elif total.lower > wide.upper or total.upper < wide.lower:
            doubt = f"splitting alone gave {check.estimate:.2g}, so the interval covers both"
        elif check.half_width > VAGUE * check.estimate:
            doubt = f"splitting was too noisy to vouch for it, at {check.estimate:.2g}"
            unease = min(check.half_width / (VAGUE * check.estimate), MOST_UNEASE)
        return Weighing(covered, missed, wide, total, doubt, unease * bool(doubt), uncovered)

    def level(self, delta: float, least: float) -> Interval:
        """Where the estimate and its limits fall to `delta`. Nothing is known below `least`."""
        levels = np.unique(np.concatenate([[least], *(s.crossings.after for s in self)]))

        def falls(k: int) -> bool:
            return self.weigh(levels[k]).total.estimate <= delta

        middle = bisect_left(range(len(levels) - 1), True, key=falls)
        doubted = self.weigh(levels[max(middle - 1, 0)]).doubt

        def limits(k: int) -> Interval | Answer:
            weighing = self.weigh(levels[k])
            return weighing.answer if doubted or not weighing.check.estimate else weighing.total

        # The limits are wide far from the estimate, so each search works outwards from it.
        lower = middle - _first(lambda k: limits(middle - 1 - k).lower > delta, middle)
        upper = middle + _first(lambda k: limits(middle + k).upper <= delta, len(levels) - middle)
        highest = levels[upper] if upper < len(levels) else np.inf
        return Interval(levels[middle], levels[lower] if lower else -np.inf, highest)

    @property
    def populations(self) -> tuple[int, int]:
        """How many populations' worth of tilted runs there are, and of split ones."""
        return self.tilted.units * TILTED_UNIT // SIZE, self.split.units


def _mean(hits: Crossings, units: int, confidence: float = CONFIDENCE) -> Interval:
    """The mean of the independent units' estimates."""
    moments = intervals.sample_moments(np.bincount(hits.unit, hits.weight, units))
    estimate, lower, upper = map(float, intervals.mean(moments, units, confidence))
    if estimate == 0:
        return Interval(0, 0, 0)
    # A few populations usually miss their own long upper tail, so a wide limit is stretched.
    return Interval(estimate, max(lower, 0), upper + (upper / estimate - 1) ** 2 * estimate / 2)


def _first(holds: Callable[[int], bool], count: int) -> int:
    """The first index at which `holds`, searched from 0 in growing strides; `count` if none."""
    stop = 1
    while stop < count and not holds(stop - 1):
        stop *= 2
    return bisect_left(range(min(stop, count)), True, lo=min(stop // 2, count), key=holds)
