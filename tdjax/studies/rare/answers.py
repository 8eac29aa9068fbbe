"""Which estimator answers which level."""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np

from tdjax.studies.rare import plain
from tdjax.studies.rare.budget import Budget
from tdjax.studies.rare.cell.event import Event
from tdjax.studies.rare.evidence import Answer, Evidence, Interval
from tdjax.studies.rare.search import Search, pilot_floor

COMMON = 5e-3  # from here up, plain runs cost no more and their interval is exact
SPAN = 300  # the ratio of the probabilities that one fit serves
LEVELS_PER_DECADE = 2.5


def tails(event: Event, levels: np.ndarray, budget: Budget, seed: int) -> list[Answer]:
    return _tails(Search(event, seed), levels, budget, seed)


def curve(event: Event, delta: float, budget: Budget, seed: int) -> tuple[np.ndarray, list[Answer]]:
    search = Search(event, seed, pilot_floor(delta))
    end = delta / 2  # The pilot's levels are rough.
    falling = np.geomspace(0.5, end, 2 + int(LEVELS_PER_DECADE * np.log10(0.5 / end)))
    # Each level lies just above a run's value, so that rounding cannot part runs that share it.
    reached = np.unique([search.pilot.level(p) for p in (0.99, 0.9, 0.7, *falling)])
    levels = np.array([x + event.rounding(x) for x in reached])
    levels = levels.clip(max=np.finfo(float).max)  # Only a diverged run lies above.
    if search.pilot.probability(levels[-1]) == 0:  # It may be the statistic's largest value.
        levels[-1] = reached[-1] - event.rounding(reached[-1])
    levels = np.unique(levels)
    return levels, _tails(search, levels, budget, seed)


def levels(event: Event, deltas: Sequence[float], budget: Budget, seed: int) -> list[Answer]:
    """The level for each δ. They share a pilot, yet each is what it would be if asked alone."""
    search, found = cache(partial(Search, event, seed)), []
    for done, delta in enumerate(deltas):
        share = budget.share(len(deltas) - done)
        if delta >= COMMON:
            found.append(plain.level(event, delta, share, seed))
        else:
            found.append(_level(search(pilot_floor(delta)).fork(), delta, share))
    return found


def _level(search: Search, delta: float, budget: Budget) -> Answer:
    aim = _just_below(search.pilot.level(delta))
    least = _just_below(search.pilot.level(min(1e4 * delta, 0.5)))

    def is_settled(evidence: Evidence, limits: Interval) -> bool:
        """Whether the level is pinned to one value of the statistic, so more runs cannot help."""
        slack = search.event.rounding(limits.estimate)
        if not limits.estimate - limits.lower <= 2 * slack:
            return False
        sides = _just_below(limits.estimate - slack), limits.estimate + slack
        below, above = (evidence.weigh(level).answer for level in sides)
        tight = limits.upper - limits.lower <= 2 * slack
        # Twice the usual margins, since the question is asked again after each round.
        little_above = above.estimate == 0 or (tight and 2 * above.upper - above.estimate <= delta)
        return little_above and delta < 2 * below.lower - below.estimate

    def watch(evidence: Evidence) -> list[float]:
        limits = evidence.level(delta, least)
        return [] if is_settled(evidence, limits) else [_just_below(limits.estimate)]

    evidence = search.gather([aim], least, budget, watch)
    limits = evidence.level(delta, least)
    tail = _noted(evidence.weigh(_just_below(limits.estimate)).answer, budget)
    tail = tail._replace(note="") if is_settled(evidence, limits) else tail
    unbounded = limits.estimate < limits.upper == np.inf
    note = "no run went high enough for an upper limit" if unbounded else ""
    limits = limits._replace(lower=max(limits.lower, search.event.least))
    return Answer(*limits, tail.estimator, tail.note or note)


def _tails(search: Search, levels: np.ndarray, budget: Budget, seed: int) -> list[Answer]:
    rough = {x: search.pilot.probability(x) for x in sorted(levels.tolist())}
    common = [x for x, p in rough.items() if p >= COMMON]
    groups: list[list[float]] = []
    for x in (x for x in rough if x not in common):
        if groups and rough[x] * SPAN > rough[groups[-1][0]]:
            groups[-1].append(x)
        else:
            groups.append([x])

    found: dict[float, Answer] = {}
    if common:
        about, share = min(*map(rough.__getitem__, common), 1), budget.share(len(groups) + 1)
        found |= zip(common, plain.tails(search.event, common, about, share, seed), strict=True)
    for done, group in enumerate(groups):
        share = budget.share(len(groups) - done)
        evidence = search.gather(group, group[0], share)
        found |= {x: _noted(evidence.weigh(x).answer, budget) for x in group}

    # Where splitting found nothing, only plain runs can give an upper limit.
    if unbounded := [x for x in rough if x not in common and found[x].upper == 1]:
        limits = plain.tails(search.event, unbounded, 0, budget, seed)
        for x, limit in zip(unbounded, limits, strict=True):
            seen = found[x].estimate > 0 and limit.estimate == 0
            found[x] = (
                found[x]._replace(upper=max(limit.upper, found[x].estimate)) if seen else limit
            )
    return [found[x] for x in levels.tolist()]


def _noted(answer: Answer, budget: Budget) -> Answer:
    return answer._replace(note=answer.note or budget.shortfall(*answer[:3]))


def _just_below(level: float) -> float:
    """The next lower float, so that runs which equal `level` count as hits."""
    return float(np.nextafter(level, -np.inf))
