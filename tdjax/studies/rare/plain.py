"""Plain Monte Carlo, for events that are common and for events that nothing reaches.

The number of runs is fixed before any is seen, so the intervals are exact.
"""

import numpy as np

from tdjax.results import intervals
from tdjax.results.planning import runs_needed
from tdjax.simulation.simulate import simulate
from tdjax.studies.rare.budget import Budget
from tdjax.studies.rare.cell.event import Event
from tdjax.studies.rare.evidence import CONFIDENCE, Answer

ESTIMATOR = "plain Monte Carlo"
LEAST_RUNS = 4096
BATCH_UPDATES = 2**26  # between looks at the clock
MARGIN = 0.6  # a pilot's probability may read high


def tails(
    event: Event, levels: list[float], about: float, budget: Budget, seed: int
) -> list[Answer]:
    """With runs for a probability of `about`; 0 if only an upper limit is to be had."""
    values = _values(
        event, _runs(about * MARGIN, budget) if about else 4 * LEAST_RUNS, budget, seed
    )
    hits = np.array([np.count_nonzero(values > level) for level in levels])
    limits = np.transpose(intervals.proportion(hits, len(values), CONFIDENCE)).tolist()
    none = "no run reached the level, so only the upper limit is known"
    return [
        Answer(p, lower, upper, ESTIMATOR, budget.shortfall(p, lower, upper) if p else none)
        for p, lower, upper in limits
    ]


def level(event: Event, delta: float, budget: Budget, seed: int) -> Answer:
    values = _values(event, _runs(delta, budget), budget, seed)
    ranks = intervals.quantile_ranks(len(values), 1 - delta, CONFIDENCE)
    estimate, lower, upper = intervals.order_statistics(values, np.array(ranks)).tolist()
    tail = intervals.proportion(np.array(delta * len(values)), len(values), CONFIDENCE)
    note = budget.shortfall(*map(float, tail))
    return Answer(estimate, max(lower, event.least), upper, ESTIMATOR, note)


def _runs(probability: float, budget: Budget) -> int:
    if budget.relative_error is None:
        return budget.runs
    needed = runs_needed(tail=probability, relative_error=budget.relative_error)
    return min(max(needed, LEAST_RUNS), budget.runs)


def _values(event: Event, runs: int, budget: Budget, seed: int) -> np.ndarray:
    batch, parts = min(max(BATCH_UPDATES // event.steps, LEAST_RUNS), 2**18), []
    for first in range(0, runs, batch):
        count = max(min(batch, runs - first), LEAST_RUNS)  # Fewer could compile another layout.
        result = simulate(**event.arguments, runs=count, first_run=first, seed=seed)
        parts.append(result.samples[event.statistic].to_numpy().ravel())
        if budget.seconds_left <= 0:
            break
    return np.concatenate(parts)
