"""Episodic tasks: which states are terminal, and where episodes begin."""

import numpy as np

from tdjax.problem.arrays import read_only
from tdjax.problem.errors import InputError, warn
from tdjax.problem.model.outcomes import Outcomes, canonical, select
from tdjax.problem.model.states import StateOrLaw, States

MAX_UNROLLED = 10_000_000


def with_episodes(
    outcomes: Outcomes, states: States, restart: StateOrLaw | None, name: str
) -> tuple[Outcomes, np.ndarray, np.ndarray]:
    """The outcomes with their endings marked, the terminal states and the restart law."""
    terminal = terminal_states(outcomes, states.count)
    require_endings(terminal.any() or not outcomes.continues.all(), name)
    notice_unpaid_rewards(outcomes, terminal, states)
    law = np.ones(states.count) if restart is None else states.law(restart, "restart")
    law = skipping_terminal(law, terminal, states, "restart")
    return ending_at(outcomes, terminal), terminal, read_only(law)


def terminal_states(outcomes: Outcomes, n_states: int) -> np.ndarray:
    """Mark the states in which nothing more happens."""

    def has(which: np.ndarray) -> np.ndarray:
        return np.bincount(outcomes.source[which], minlength=n_states) > 0

    absorbing = ~has(outcomes.source != outcomes.target)
    if outcomes.continues.all():
        return absorbing
    # The model says where episodes end, so a loop that no ending leads to is a trap, not an end.
    ends = ~outcomes.continues
    ended_in = np.bincount(outcomes.target[ends], minlength=n_states) > 0
    inert = ~has(outcomes.continues) & ~has(outcomes.reward != 0)
    return absorbing & (inert | (ended_in & ~has(ends)))


def ending_at(outcomes: Outcomes, terminal: np.ndarray) -> Outcomes:
    """End the episode on entering a terminal state, and give each one a single empty outcome."""
    kept = select(outcomes, ~terminal[outcomes.source])
    kept = kept._replace(continues=kept.continues & ~terminal[kept.target])
    state = np.flatnonzero(terminal)
    ones = np.ones(len(state))
    empty = Outcomes.of(state, state, ones, 0 * ones, ones == 0)
    return Outcomes(*map(np.concatenate, zip(kept, empty, strict=True)))


def notice_unpaid_rewards(outcomes: Outcomes, terminal: np.ndarray, states: States) -> None:
    """Warn of a reward for leaving a terminal state, unless every step pays the same."""
    unpaid = terminal[outcomes.source] & (outcomes.reward != 0)
    if unpaid.any() and np.ptp(outcomes.reward) > 0:
        named = states.names(np.unique(outcomes.source[unpaid]))
        warn(
            f"rewards: the reward of terminal state {named} is never paid, because no run leaves "
            "that state. To pay it on arrival, put it on the transitions into the state."
        )


def skipping_terminal(
    law: np.ndarray, terminal: np.ndarray, states: States, name: str
) -> np.ndarray:
    """`law`, given that the state is not terminal: an episode there has no step to take."""
    if not law[~terminal].any():
        raise InputError(
            f"{name}: state {states.names(np.flatnonzero(law))} is terminal, so nothing happens "
            "there. Begin in a state that is not."
        )
    return np.where(terminal, 0, law) / law[~terminal].sum()


def require_endings(found: bool | np.bool_, name: str) -> None:
    if not found:
        raise InputError(
            f"{name}: no state is absorbing, so no episode ever ends. Leave out episodic=True, or "
            "make each terminal state lead only to itself."
        )


def unrolled(outcomes: Outcomes, restart: np.ndarray) -> Outcomes:
    """Each ending outcome once per start state, with that state as its target."""
    starts = np.flatnonzero(restart)
    copies = np.where(outcomes.continues, 1, len(starts))
    if copies.sum() > MAX_UNROLLED:
        raise InputError(
            f"restart: {(~outcomes.continues).sum():,} endings times {len(starts):,} start states "
            f"are more than {MAX_UNROLLED:,} outcomes. Restart from fewer states."
        )
    outcomes = select(outcomes, np.repeat(np.arange(len(copies)), copies))
    ends = ~outcomes.continues
    outcomes.target[ends] = np.resize(starts, ends.sum())
    outcomes.probability[ends] *= restart[outcomes.target[ends]]
    return canonical(outcomes, len(restart))[0]
