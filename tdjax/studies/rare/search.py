"""The order of work: a pilot, a fit, then runs until the interval is tight and checked."""

import math
import time
from collections.abc import Callable
from copy import copy, deepcopy
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from tdjax.studies.rare.budget import Budget
from tdjax.studies.rare.cell.event import Event
from tdjax.studies.rare.cell.visits import Visits
from tdjax.studies.rare.device import on_device
from tdjax.studies.rare.evidence import Evidence, Weighing
from tdjax.studies.rare.fit.tilts import Fitter, Starts, Tilts
from tdjax.studies.rare.proposal.excursions import Excursions
from tdjax.studies.rare.proposal.mixture import Components, Mixture
from tdjax.studies.rare.runs.population import SIZE
from tdjax.studies.rare.runs.sampling import Crossings, Sample, Sampler
from tdjax.studies.rare.splitting.focus import Focus
from tdjax.studies.rare.splitting.forecast import require_room

PILOT, TILTED, SPLIT = 4, 8, 16  # populations to begin with
PILOT_FLOOR = 1e-14
REFITS = 2
QUICK_FIT = 0.5  # seconds; such a fit is made however little time is left
ROUNDS_LEFT = 2  # the time that another fit needs, over that of the runs which called for it
ASTRAY = 100  # how much rarer than the fit's aim a level may be
MUCH_MISSED = 0.1  # the share of the estimate, left to splitting, that calls for another fit
ROAMED = 10  # A path that excursions make so many times likelier went through a rare edge.
MOST_ROAMING_EDGES = 2**20

Watch = Callable[[Evidence], list[float]]  # the levels at which the interval must be tight


class Routes(NamedTuple):
    """What is known of the ways to a level."""

    level: float
    tilts: Tilts | None
    roaming: bool = False  # whether rare edges matter
    usual: Tilts | None = None  # tilts that do without rare edges


def pilot_floor(least_probability: float) -> float:
    return min(PILOT_FLOOR, least_probability / 100)


class Search:
    """The pilot only steers: no estimate reuses a run that chose a tilt."""

    def __init__(self, event: Event, seed: int, floor: float = PILOT_FLOOR):
        require_room(event)
        self.event, self.visits, self.fitter = event, Visits.of(event), Fitter(event)
        self.random = np.random.default_rng(seed)
        self.floor = floor
        self.untilted = self._mixture(Routes(np.inf, None), self.floor)
        self.sampler = Sampler(event, self.visits.depth, seed, self.untilted)
        self.pilot, self.movement = self.sampler.pilot(self.untilted, PILOT, self.floor)

    def fork(self) -> Self:
        """A search that goes on from here, and leaves this one's random numbers unused."""
        other = copy(self)
        other.random, other.sampler = deepcopy(self.random), copy(self.sampler)
        return other

    def gather(
        self, levels: list[float], least: float, budget: Budget, watch: Watch | None = None
    ) -> Evidence:
        """Evidence about the statistic above `least`, from runs that are aimed at `levels`.

        The levels ascend, and their tails lie within a few powers of ten. Runs are added until the
        intervals are tight at them, or at the levels that `watch` names.
        """
        watch = watch or (lambda _: levels)
        aim, floor = levels[len(levels) // 2], self.pilot.probability(levels[-1])
        # A fit cannot be cut short, so without the time for one, splitting does all the work.
        may_fit = self.fitter.seconds < max(budget.seconds_left / 2, QUICK_FIT)
        hits = self.pilot.crossings.at(aim)
        routes = Routes(aim, self._fit(self.fitter, aim, hits) if may_fit else None)
        floor = floor or (np.exp(-routes.tilts.cost.min()) if routes.tilts else self.floor**2)
        for refits_left in reversed(range(REFITS * may_fit + 1)):
            began, mixture = time.monotonic(), self._mixture(routes, floor)
            tilted = self.sampler.tilted(mixture, TILTED, least, budget.share(3).deadline)
            floor = max(each.probability(levels[-1]) for each in (self.pilot, tilted)) or self.floor
            focus = self._focus(routes.level, tilted)
            split = self.sampler.split(mixture, SPLIT, floor, least, budget.deadline, focus)
            evidence = Evidence(tilted, split)
            excess, level, worst = _worst(evidence, watch, budget)
            astray = worst.total.estimate * ASTRAY < evidence.weigh(routes.level).total.estimate
            little_missed = worst.missed.estimate <= MUCH_MISSED * worst.total.estimate
            if excess <= 1 or (little_missed and not astray):
                break
            if not refits_left or budget.seconds_left < ROUNDS_LEFT * (time.monotonic() - began):
                break
            known = Routes(level, None, routes.roaming) if astray else routes
            better = self._refit(known, level, worst.uncovered)
            if better is None:
                break
            routes = better

        tilted_runs = partial(self.sampler.tilted, mixture, least=least)
        split_runs = partial(self.sampler.split, mixture, floor=floor, least=least, focus=focus)
        return _tightened(evidence, watch, budget, tilted_runs, split_runs)

    def _focus(self, level: float, tilted: Sample) -> Focus | None:
        """None where a normal law is no guide, as when rare states matter."""
        if self.movement is None or self.visits.depth.any():
            return None
        about = max(each.probability(level) for each in (self.pilot, tilted))
        ends = self.sampler.setting.stages.last
        return Focus.of(self.movement, ends, self.event.radius(level), about)

    def _mixture(self, routes: Routes, floor: float) -> Mixture:
        kinds = [kind for kind in (routes.tilts, routes.usual) if kind]
        parts = [Components.untilted(self.event), *map(Components.tilted, kinds)]
        if routes.roaming:
            parts += Components.roaming(self.event, self.visits.depth, kinds)
        excursions, bounds = Excursions.of(self.event, self.visits, floor), self.fitter.bounds
        return on_device(Mixture.of(self.event, bounds, Components.joined(parts), excursions))

    def _refit(self, known: Routes, level: float, missed: Crossings) -> Routes | None:
        """`known` with the routes of the runs that the mixture `missed`; None if none is new."""
        through_rare_edges = missed.weight[missed.roamed > ROAMED].sum() > missed.weight.sum() / 10
        affordable = len(self.event.edges.source) <= MOST_ROAMING_EDGES
        roaming, usual = known.roaming or (through_rare_edges and affordable), known.usual
        tilts = self._fit(self.fitter, level, missed, known.tilts, roaming)
        same = tilts is None or (known.tilts and np.array_equal(tilts.cost, known.tilts.cost))
        if same and roaming == known.roaming:
            return None
        if roaming:  # A tilt strong enough for a route without them may be swamped by rare edges.
            usual = self._fit(Fitter(self.event, self.visits.unusual), level, missed, usual, True)
        return Routes(level, tilts, roaming, usual)

    def _fit(
        self,
        fitter: Fitter,
        level: float,
        hits: Crossings,
        known: Tilts | None = None,
        roaming: bool = False,
    ) -> Tilts | None:
        """Tilts fitted from where `hits` ended and, the first time, from random directions."""
        if not fitter.possible or not np.isfinite(level):
            return known
        event, (centre, factor, _) = self.event, self.event.norm
        count, starts = 64 if event.running else 16, []
        if known is None:
            directions = self.random.normal(size=(count // 2, factor.shape[1]))
            ticks = np.tile(np.geomspace(min(2, event.steps), event.steps, count // 2) + 1, 2)
            starts.append(
                Starts(np.r_[directions, -directions], ticks.round(), np.ones(count, bool))
            )
        if (total := hits.weight.sum()) > 0:
            count *= 1 + (known is not None)
            order = np.argsort(hits.tick, kind="stable")
            spots = (np.arange(count) + 0.5) * total / count
            chosen = order[np.searchsorted(np.cumsum(hits.weight[order]), spots)]
            directions = (hits.output[chosen] - centre) @ factor
            starts.append(Starts(directions, hits.tick[chosen], np.zeros(count, bool)))
        if not starts:
            return known
        merged = Starts(*map(np.concatenate, zip(*starts, strict=True)))
        most = 26 if roaming else 62 if event.running else 30  # to fill 64 or 32 components
        return fitter.fit(level, self.pilot.probability(level), merged, most, known)


def _tightened(
    evidence: Evidence,
    watch: Watch,
    budget: Budget,
    tilted_runs: Callable[..., Sample],
    split_runs: Callable[..., Sample],
) -> Evidence:
    """`evidence` with more runs of either kind, until it is precise enough or the budget ends."""
    first_counts, deadline = evidence.populations, budget.deadline
    while (began := time.monotonic()) < deadline:
        excess, _, worst = _worst(evidence, watch, budget)
        # The runs must leave time to be weighed, when there are up to four times as many.
        weighing, counts = time.monotonic() - began, evidence.populations
        deadline, room = budget.deadline - 4 * weighing, budget.runs // SIZE - sum(counts)
        if excess <= 1 or room <= 0 or time.monotonic() >= deadline:
            break
        tilting = _tilting_helps_more(worst, *counts)
        count, first_count = counts[not tilting], first_counts[not tilting]
        # The first interval overstates the need when one heavy run has stretched it.
        growth = min(max(1.2 * excess**2 - 1, 0.5), 1 if count == first_count else 3)
        more = min(math.ceil(count * growth), room)
        if tilting:
            tilted = tilted_runs(more, deadline=deadline)
            evidence = evidence._replace(tilted=Sample.joined([evidence.tilted, tilted]))
        else:
            split = split_runs(more, deadline=deadline)
            evidence = evidence._replace(split=Sample.joined([evidence.split, split]))
    return evidence


def _tilting_helps_more(weighing: Weighing, tilted: int, split: int) -> bool:
    """Whether more tilted runs help more than split ones, after so many populations of each."""
    covered, missed = weighing.covered.half_width, weighing.missed.half_width
    # Tilted runs also relieve splitting, by raising the cap, so they never fall far behind.
    behind = tilted < split and 0 < covered < missed
    return behind or (covered**2 * split > missed**2 * tilted and not weighing.doubt)


def _worst(evidence: Evidence, watch: Watch, budget: Budget) -> tuple[float, float, Weighing]:
    """How many times too wide the widest interval is, its level, and what lies behind it."""

    def judged(level: float) -> tuple[float, float, Weighing]:
        weighing = evidence.weigh(level)
        if weighing.total.estimate == 0:  # More of the same would find nothing either.
            return 0.0, level, weighing
        return max(budget.excess(*weighing.total), weighing.unease), level, weighing

    if not (levels := watch(evidence)):
        return 0.0, np.inf, evidence.weigh(np.inf)
    return max(map(judged, levels), key=lambda each: each[0])
