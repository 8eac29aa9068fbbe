"""How seldom a run comes to each state and edge."""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from tdjax.methods.algorithm import Transition, td_error
from tdjax.results.identity.rules import holds_own_code
from tdjax.studies.rare.cell.event import STATISTICS, Event

MOST_WORK = 2**26  # edges × steps, in one pass over time
MOST_STEPS = 4096
DEEPEST = 15
STAY = 8  # steps. States hold the chain if it stays so long with an even chance at each.
OUTSIZED = 1.25  # times the largest update elsewhere


class Visits(NamedTuple):
    state: np.ndarray  # the expected number in one run
    edge: np.ndarray
    depth: np.ndarray  # by state: k if under 10^−(k + 1) of a run is spent in states as rare

    @classmethod
    def of(cls, event: Event) -> Self:
        """Exact over the first steps. The rest of a long run is taken to be stationary."""
        forward, steps = transitions(event).T, affordable(event, event.steps)
        law = np.eye(1, event.states, event.states - 1)[0]
        state = law + (event.steps - steps) * event.law_of(event.facts.stationary)
        for _ in range(steps):
            law = forward @ law
            state += law
        share = sum_up_to(state, state) / state.sum()
        depth = (-np.log10(share + 1e-300) - 1).clip(0, DEEPEST).astype(np.uint32)
        depth[-1] = 0  # No run is ever resampled in the extra state.
        if _are_ordinary(event, depth > 0):
            depth[:] = 0
        return cls(state, state[event.edges.source] * event.edges.probability, depth)

    @property
    def unusual(self) -> np.ndarray:
        """Marks the rarest edges, which together are taken less than once in a run."""
        return sum_up_to(self.edge, self.edge) < 0.99


def _are_ordinary(event: Event, rare: np.ndarray) -> bool:
    """Whether the `rare` states neither hold the chain nor move θ more than the others do.

    Most large chains have such states, and splitting need not follow them.
    """
    # A user's code, a ratio or a table of its own may single out a state in ways unseen here.
    is_on_features = event.takes_features and not event.facts.mrp.off_policy
    is_built_in = event.statistic in STATISTICS and not holds_own_code(event.experiment.methods[0])
    if not (event.modelled or (is_on_features and is_built_in)):
        return False
    stays, P = rare.astype(float), transitions(event)
    for _ in range(STAY):
        stays = rare * (P @ stays)
    touching = rare[event.edges.source] | rare[event.edges.target]
    sizes = np.c_[update_sizes(event), np.linalg.norm(event.phi, axis=1)[event.edges.left]]
    largest_rare, largest_other = (sizes[x].max(0, initial=0) for x in (touching, ~touching))
    return stays.max() < 0.5**STAY and (largest_rare <= OUTSIZED * largest_other).all()


def update_sizes(event: Event) -> np.ndarray:
    """By edge: the size of TD(0)'s update, at θ_0 and at θ*; for another method, of its reward."""
    *_, reward, discount, ratio, _, left, entered = event.edges
    if not event.modelled:
        return abs(ratio * reward)
    # A state's value serves as its one feature, so that no array has edges × features.
    values = (event.phi @ np.c_[event.theta0, event.facts.theta_star]).T[None]
    z = Transition(values[..., left], reward, discount, values[..., entered])
    errors = td_error(np.ones(1), z)  # type: ignore[arg-type]
    reach = np.linalg.norm(event.phi @ event.norm.factor[:-1], axis=1)
    return np.linalg.norm(errors, axis=0) * reach[left]


def transitions(event: Event) -> sparse.csr_array:
    source, target, probability, *_ = event.edges
    return sparse.csr_array((probability, (source, target)), (event.states,) * 2)


def affordable(event: Event, steps: int) -> int:
    """As many of these steps as the chain's law can be followed for."""
    return min(steps, MOST_STEPS, max(MOST_WORK // len(event.edges.source), 16))


def sum_up_to(keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each key, the sum of the values whose keys are no greater."""
    _, index = np.unique(keys, return_inverse=True)
    return np.bincount(index, values).cumsum()[index]
