"""The one form that every model takes: per state, a list of what can happen next."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tdjax.problem.arrays import read_only


class Outcomes(NamedTuple):
    """Parallel arrays with one entry per outcome, sorted by `source`.

    Every state has an outcome, every probability is positive, and a state's probabilities sum
    to 1. Two outcomes with one target and different rewards, ratios or actions stay two: merging
    them would keep the mean and change the tails.
    """

    source: np.ndarray
    target: np.ndarray
    probability: np.ndarray  # under the behaviour policy
    reward: np.ndarray
    continues: np.ndarray  # False ends the episode: no bootstrap, and the chain restarts
    ratio: np.ndarray  # ρ, the action's probability under the target over that under the behaviour
    action: np.ndarray  # its position; 0 in a model without actions

    @classmethod
    def of(cls, *columns: np.ndarray, ratio: ArrayLike = 1.0, action: ArrayLike = 0) -> "Outcomes":
        """From the first five columns. One ratio or action for all outcomes takes no memory."""
        return cls(*columns, *(np.broadcast_to(x, len(columns[0])) for x in (ratio, action)))


def select(outcomes: Outcomes, which: np.ndarray) -> Outcomes:
    *columns, ratio, action = outcomes
    # A column of stride 0 is one number for all outcomes, and stays so.
    ratio, action = (x[0] if len(x) and x.strides == (0,) else x[which] for x in (ratio, action))
    return Outcomes.of(*(column[which] for column in columns), ratio=ratio, action=action)


def canonical(outcomes: Outcomes, n_states: int) -> tuple[Outcomes, Outcomes]:
    """The outcomes sorted, read-only and with equal ones merged: by action, and ignoring actions.

    The second is not summed from the first. That would round differently, and a last bit can
    change an alias table, so a model's paths would depend on whether it names its actions.
    """
    off_policy, has_actions = (outcomes.ratio != 1).any(), outcomes.action.any()
    ratio, action = outcomes.ratio if off_policy else 1.0, outcomes.action if has_actions else 0
    outcomes = Outcomes.of(*outcomes[:5], ratio=ratio, action=action)
    merged = Outcomes.of(*outcomes[:5], ratio=ratio)
    edge = outcomes.source * n_states + outcomes.target
    if not (edge[1:] > edge[:-1]).all():
        keys = [outcomes.ratio] * bool(off_policy) + [outcomes.continues, outcomes.reward, edge]
        outcomes = select(outcomes, np.lexsort(keys))
        merged, place = without_actions(outcomes)
        outcomes = _by_action(outcomes, place) if has_actions else merged
    return Outcomes(*map(read_only, outcomes)), Outcomes(*map(read_only, merged))


def without_actions(outcomes: Outcomes) -> tuple[Outcomes, np.ndarray]:
    """Sorted outcomes merged over their actions, and the merged position of each given one."""
    source, target, _, reward, continues, ratio, _ = outcomes
    is_first = _begins_a_run(source, target, reward, continues, ratio)
    return _summed(Outcomes.of(*outcomes[:5], ratio=ratio), is_first), np.cumsum(is_first) - 1


def _by_action(outcomes: Outcomes, place: np.ndarray) -> Outcomes:
    """The outcomes, merged where they share both `place` and action."""
    pair = place * (outcomes.action.max() + 1) + outcomes.action
    if (pair[1:] > pair[:-1]).all():
        return outcomes
    order = np.argsort(pair, kind="stable")
    return _summed(select(outcomes, order), _begins_a_run(pair[order]))


def _begins_a_run(*keys: np.ndarray) -> np.ndarray:
    return np.r_[True, np.any([key[1:] != key[:-1] for key in keys], axis=0)]


def _summed(outcomes: Outcomes, is_first: np.ndarray) -> Outcomes:
    """The first outcome of each run, with the probability of the whole run."""
    if is_first.all():
        return outcomes
    total = np.add.reduceat(outcomes.probability, np.flatnonzero(is_first))
    return select(outcomes, is_first)._replace(probability=total)
