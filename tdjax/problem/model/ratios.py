"""Importance ratios: ρ = π(a | s)/b(a | s), for a target policy π and a behaviour policy b."""

from collections.abc import Sequence

import numpy as np

from tdjax.problem.errors import InputError, warn
from tdjax.problem.model.advice import UNNOTICED
from tdjax.problem.model.outcomes import Outcomes
from tdjax.problem.model.states import ROUNDING, States

SAME = 1e-12  # Policies that differ by less are one policy, computed in two ways.


def with_ratios(
    outcomes: Outcomes,
    behaviour: np.ndarray,
    target: np.ndarray,
    terminal: np.ndarray,
    states: States,
    actions: Sequence[str],
) -> Outcomes:
    """The outcomes with the ratios of two (S, A) policies. Neither matters in a terminal state."""
    live = ~terminal & behaviour.any(axis=1)
    if (idle := np.flatnonzero(live & ~target.any(axis=1))).size:
        raise InputError(
            f"target_policy: state {states.names(idle)} has no action, but is not terminal. "
            "Give it one."
        )
    if (missed := np.argwhere(live[:, None] & (target > 0) & (behaviour == 0))).size:
        state, action = missed[0]
        raise InputError(
            f"target_policy: state {states.name(state)} takes action {actions[action]}, which the "
            "behaviour never takes there, so no run can learn its value. Give that action a "
            "positive probability in `policy`, or none in the target."
        )
    taken = live[:, None] & (behaviour > 0)
    ratios = np.divide(target, behaviour, np.ones_like(behaviour), where=taken)
    return outcomes._replace(ratio=ratios[outcomes.source, outcomes.action])


def checked_ratios(outcomes: Outcomes, states: States) -> Outcomes:
    """With Σ pρ = 1 in each state. Ratios that are all 1 but for rounding become exactly 1."""
    source, ratio = outcomes.source, outcomes.ratio
    if (ratio == 1).all():
        return outcomes
    if (bad := np.flatnonzero(~((ratio >= 0) & (ratio < np.inf)))).size:
        raise InputError(
            f"ratio: found {ratio[bad[0]]:g} on the move from state {states.name(source[bad[0]])} "
            f"to {states.name(outcomes.target[bad[0]])}. Give the action's probability under the "
            "target over that under the behaviour, which is finite and not negative."
        )
    mean = np.bincount(source, outcomes.probability * ratio)
    error = np.abs(mean - 1)
    if error[worst := int(error.argmax())] > UNNOTICED:
        found = f"ratio: its mean in state {states.name(worst)} is {mean[worst]:.7g}, not 1."
        if error[worst] > ROUNDING:
            raise UnbalancedRatios(
                f"{found} A ratio is the action's probability under the target over that under "
                "the behaviour, and the behaviour must take every action that the target does."
            )
        warn(f"{found} That looks like rounding, so it was rescaled.")
    ratio = ratio / np.where(error > SAME, mean, 1)[source]
    is_one_policy = np.allclose(ratio, 1, rtol=0, atol=SAME)
    return outcomes._replace(ratio=np.ones_like(ratio) if is_one_policy else ratio)


class UnbalancedRatios(InputError):
    """Some state's ratios do not average 1. A reader knows more of the likely causes."""
