"""A Markov decision process under a policy, as a list of outcomes."""

from collections.abc import Collection, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from tdjax.problem.arrays import is_pandas, real_array
from tdjax.problem.errors import InputError
from tdjax.problem.model.episodes import (
    ending_at,
    notice_unpaid_rewards,
    require_endings,
    terminal_states,
)
from tdjax.problem.model.outcomes import Outcomes, select
from tdjax.problem.model.ratios import with_ratios
from tdjax.problem.model.sources import edge_rewards
from tdjax.problem.model.states import States
from tdjax.problem.model.validation import check_rows, rescaled

Policy: TypeAlias = ArrayLike | str  # (S, A) probabilities, (S,) actions or "uniform"


class Policies(NamedTuple):
    """The (S, A) probabilities of the actions under each policy."""

    behaviour: np.ndarray
    target: np.ndarray | None  # None if on-policy


class Choices(NamedTuple):
    """What a policy chooses from."""

    states: States
    actions: Sequence[str]
    possible: np.ndarray  # (S, A) bool: the pairs that have transitions

    def policies(
        self, policy: Policy, target_policy: Policy | None, normalize: bool = False
    ) -> Policies:
        behaviour = self.table(policy, "policy", normalize)
        if target_policy is None:
            return Policies(behaviour, None)
        return Policies(behaviour, self.table(target_policy, "target_policy", normalize))

    def table(self, policy: Policy, name: str, normalize: bool) -> np.ndarray:
        """(S, A) probabilities from "uniform", one action per state, or a table. Zero rows stay."""
        states, possible = self.states, self.possible
        n, actions = possible.shape
        if isinstance(policy, str):
            if policy != "uniform":
                raise InputError(f'{name}: found {policy!r}. Give "uniform" or an array.')
            return possible / np.maximum(possible.sum(axis=1, keepdims=True), 1)
        table = _by_state(policy, states, name)
        if table.shape != (n, actions) and table.shape in {(n,), (n, 1)}:
            chosen, table = table.ravel(), (table.reshape(n, 1) == np.arange(actions)).astype(float)
            if (bad := np.flatnonzero(~table.any(axis=1))).size:
                raise InputError(
                    f"{name}: state {states.name(bad[0])} takes action {chosen[bad[0]]:g}. "
                    f"Actions are whole numbers from 0 to {actions - 1}."
                )
        if table.shape != (n, actions):
            raise InputError(
                f"{name}: found shape {table.shape}. Give ({n}, {actions}) probabilities, "
                f'({n},) actions or "uniform".'
            )
        state, action = np.nonzero(table)
        table[state, action] = rescaled(
            state,
            action,
            table[state, action],
            name,
            lambda row: f"row {states.name(row)}",
            normalize,
        )
        state, action = np.nonzero((table > 0) & ~possible & possible.any(axis=1, keepdims=True))
        if state.size:
            raise InputError(
                f"{name}: state {states.name(state[0])} takes action {self.actions[action[0]]}, "
                "which has no transitions there. Give that action probability 0."
            )
        return table


def numbered_actions(count: int) -> list[str]:
    """The names of actions that have none of their own."""
    return list(map(str, range(count)))


def mdp_outcomes(
    transitions: ArrayLike,
    rewards: ArrayLike,
    policy: Policy,
    target_policy: Policy | None,
    labels: Collection[object] | None,
    normalize: bool,
    episodic: bool,
) -> tuple[Outcomes, Choices]:
    T = real_array(transitions, "transitions")
    if T.ndim != 3 or T.shape[0] != T.shape[2]:
        swapped = T.ndim == 3 and T.shape[1] == T.shape[2]
        raise InputError(
            f"transitions: found shape {T.shape}. It must be (states, actions, states)."
            + (" Swap its first two axes." if swapped else "")
        )
    n, actions, _ = T.shape
    states = States(n, labels)
    choices = Choices(states, numbered_actions(actions), np.count_nonzero(T, axis=2) > 0)
    policies = choices.policies(policy, target_policy, normalize)
    source, action, target = np.nonzero(T)
    if isinstance(rewards, str):
        reward = edge_rewards(rewards, source, target, states)
    else:
        table = _by_state(rewards, states, "rewards")
        table = table[:, 0] if table.shape == (n, 1) else table
        if table.shape != T.shape[: table.ndim]:
            raise InputError(
                f"rewards: found shape {table.shape}. Give ({n},), {T.shape[:2]} or {T.shape}."
            )
        reward = np.broadcast_to(table[(source, action, target)[: table.ndim]], len(source))
    probability, continues = T[source, action, target], np.ones(len(source), bool)
    listed = Outcomes.of(source, target, probability, reward, continues, action=action)
    notice = not isinstance(rewards, str)
    outcomes = under_policies(listed, choices, policies, "transitions", normalize, episodic, notice)
    return outcomes, choices


def under_policies(
    listed: Outcomes,
    choices: Choices,
    policies: Policies,
    name: str,
    normalize: bool,
    absorbing_ends: bool,
    notice: bool,
) -> Outcomes:
    """The outcomes of the behaviour, from those `listed` for each state and action.

    With `absorbing_ends`, absorbing states are terminal, and `notice` warns if one has a reward.
    """
    (states, actions, _), (behaviour, target) = choices, policies

    def describe(pair: int) -> str:
        return f"state {states.name(pair // len(actions))}, action {actions[pair % len(actions)]}"

    share = behaviour[listed.source, listed.action]
    taken = select(listed, share > 0)
    pair = taken.source * len(actions) + taken.action
    given = rescaled(pair, taken.target, taken.probability, name, describe, normalize)
    outcomes = taken._replace(probability=share[share > 0] * given)
    terminal = np.zeros(states.count, dtype=bool)
    if absorbing_ends:
        terminal = _terminal_in_mdp(listed, behaviour, states)
        if notice:
            notice_unpaid_rewards(outcomes, terminal, states)
        outcomes = ending_at(outcomes, terminal)
    elif target is not None and not outcomes.continues.all():
        terminal = terminal_states(listed, states.count) & terminal_states(outcomes, states.count)
    if target is None:
        return outcomes
    return with_ratios(outcomes, behaviour, target, terminal, states, actions)


def _terminal_in_mdp(listed: Outcomes, behaviour: np.ndarray, states: States) -> np.ndarray:
    """Mark the states that no action leaves, or in which the behaviour takes none.

    A policy that only walks into a wall has not finished, so every action counts.
    """
    check_rows(listed, states, "transitions", episodic=True)
    exits = np.bincount(listed.source[listed.source != listed.target], minlength=states.count)
    terminal = (exits == 0) | (behaviour.sum(axis=1) == 0)
    require_endings(terminal.any(), "transitions")
    return terminal


def _by_state(table: ArrayLike, states: States, name: str) -> np.ndarray:
    if is_pandas(table) and table.ndim == 2 and table.columns.dtype.kind in "iu":
        table = table.sort_index(axis=1)  # numbered actions
    return states.aligned(table, name)
