"""Excursions: at a random time, a run heads for an edge that it would seldom take.

On the way it follows the chain conditioned on getting there, so a route of many unlikely steps is
drawn whole, and in its true proportions. Then it goes on as before.
"""

from typing import NamedTuple, Self

import numpy as np

from tdjax.studies.rare.cell.event import Event
from tdjax.studies.rare.cell.grid import attention
from tdjax.studies.rare.cell.visits import Visits, affordable, sum_up_to, transitions, update_sizes

PER_RUN = 1.5
AT_THE_START = 0.1  # the chance of one at tick 0, since some routes are open only then
ONWARD = 0.5  # the chance of going on from one goal to another, since visits come in bursts
SELDOM = 1 / 256  # visits a step, below which an edge is a goal
NEGLIGIBLE = 1e-3  # of the probability sought: an edge with fewer visits cannot matter


class Excursions(NamedTuple):
    departure: np.ndarray  # by tick: the chance that one begins
    q: np.ndarray  # by edge: its probability during one
    arrival: np.ndarray  # by edge: the chance that one ends with it

    @classmethod
    def of(cls, event: Event, visits: Visits, floor: float) -> Self:
        """The excursions that can matter to an event of probability `floor` or more."""
        source, target, probability, *_ = event.edges
        goals = (visits.edge > NEGLIGIBLE * floor) & (visits.edge < SELDOM * event.steps)
        if not goals.any():
            return cls(np.zeros(event.steps + 1), probability, np.ones(len(source)))
        # The goal with the k-th largest effect on θ is chosen in proportion to 1/k.
        share = np.zeros(len(source))
        share[goals] = 1 / sum_up_to(-update_sizes(event)[goals], np.ones(goals.sum()))
        prize = np.divide(share, visits.edge, out=np.zeros(len(source)), where=goals)

        # A state's worth is the prizes expected from it, discounted over the length of a journey.
        length, P = _journey(event, visits, share), transitions(event)
        discount, at_once = 1 - 1 / length, np.bincount(source, probability * prize)
        worth = at_once
        for _ in range(affordable(event, 4 * length)):
            worth = at_once + discount * (P @ worth)
        pull = prize + discount * worth[target]
        total = np.bincount(source, probability * pull)[source]
        q = probability * np.divide(pull, total, out=np.ones(len(source)), where=total > 0)
        arrival = np.divide((1 - ONWARD) * prize, pull, out=np.ones(len(source)), where=pull > 0)
        departure = np.r_[AT_THE_START, np.minimum(PER_RUN * attention(event), 0.2)]
        return cls(drawable(departure), q, drawable(arrival))


def _journey(event: Event, visits: Visits, share: np.ndarray) -> int:
    """The steps that it takes to come from the likeliest first states to most of the goals."""
    forward, first = transitions(event).T, event.law_of(event.experiment.start_laws[0])
    law = np.where(first >= first.max() / 10, first, 0)
    law, wanted = law / law.sum(), np.bincount(event.edges.source, share)[:-1]
    reached, steps = np.zeros(len(wanted), bool), 2
    while steps < affordable(event, event.steps) and wanted[~reached].sum() > 0.1 * wanted.sum():
        reached |= (2 * event.steps * law >= visits.state)[:-1]
        law, steps = forward @ law, steps + 1
    return steps


def drawable(chance: np.ndarray) -> np.ndarray:
    """`chance` rounded to a multiple of 2⁻³², which a random word draws exactly."""
    return np.round(chance * 2.0**32) / 2.0**32
