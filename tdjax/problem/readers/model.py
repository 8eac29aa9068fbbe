"""`read_mrp`: a matrix, an edge list or an MDP, with whatever goes with it."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from tdjax.problem.errors import InputError
from tdjax.problem.linear import dense
from tdjax.problem.mdp import policy_table, with_endings
from tdjax.problem.mrp import MRP
from tdjax.problem.outcomes import Outcomes
from tdjax.problem.readers import files
from tdjax.problem.readers.binary import Stored
from tdjax.problem.readers.cells import keyword
from tdjax.problem.readers.edges import REWARD, Edges, edge_columns, read_edges
from tdjax.problem.readers.files import Wanted
from tdjax.problem.readers.per_state import PerState
from tdjax.problem.readers.sheet import Sheet
from tdjax.problem.readers.tables import transition_matrix
from tdjax.problem.sources import edge_rewards
from tdjax.problem.states import ROUNDING, States, real_array
from tdjax.problem.validation import rescaled


class MissingRewards(InputError):
    """The model is sound, but nothing says what it pays."""


def read_mrp(
    source: Any,
    rewards: Any = None,
    *,
    gamma: float,
    policy: Any = None,
    normalize: bool = False,
    episodic: bool = False,
    restart: Any = None,
) -> MRP:
    """Read a Markov reward process from a file or a DataFrame; docs/formats.md has the layouts.

    Args:
        source: a matrix, an edge list or an MDP. "model.npz:P" names one of a file's arrays.
        rewards: a file, the name of an array in the model's file, a pandas object, an array, a
            number or "random". Leave it out if the model's file holds the rewards.
        policy: for an MDP, "uniform" (the default), or probabilities or actions given like rewards.
        restart: where episodes begin: a state, or a law given like rewards.

    Inputs that have labels are matched to the states by them. The other arguments are `MRP`'s.
    """
    found = files.load(source, _MODEL)
    commas = isinstance(found, Sheet) and found.uses_decimal_commas()
    transitions, states, actions = _transitions(found)
    inputs = PerState(states, source, actions, commas)

    if rewards is not None:
        rewards = inputs.rewards(rewards)
    elif not isinstance(transitions, Edges) or transitions.reward is None:
        rewards = _own_rewards(source)
    if actions:
        if policy is None:
            warnings.warn('The model is an MDP, so policy="uniform" is assumed.', stacklevel=2)
        policy = inputs.policy("uniform" if policy is None else policy)
    elif policy is not None:
        raise InputError("policy: the model has no actions to choose from. Leave the policy out.")
    options: dict[str, Any] = {"gamma": gamma, "labels": states, "normalize": normalize}
    options |= {"episodic": episodic, "restart": inputs.law(restart, "restart")}

    if isinstance(transitions, Edges):
        return _from_edges(transitions, rewards, policy, options)
    if actions:
        return _from_mdp(transitions, rewards, policy, options)
    return MRP(transitions, rewards, **options)


def _transitions(found: Any) -> tuple[Any, Sequence[str], Sequence[str] | None]:
    """An edge list or an array, with the labels of its states and of its actions, if any."""
    if isinstance(found, Sheet):
        if columns := edge_columns(found):
            edges = read_edges(found, columns)
            return edges, edges.states, edges.actions
        P, labels = transition_matrix(found)
        return P, labels or _numbered(P.shape[0]), None
    array: Any = found if hasattr(found, "shape") else real_array(found, "source")
    if not _is_model(array.shape):
        raise InputError(
            f"source: found shape {array.shape}. A transition matrix is square, and an MDP is "
            "(states, actions, states)."
        )
    if array.ndim == 2:
        return array, _numbered(array.shape[0]), None
    n, actions, _ = _by_action(array).shape
    return array, _numbered(n), _numbered(actions)


def _from_mdp(transitions: np.ndarray, rewards: Any, policy: Any, options: dict[str, Any]) -> MRP:
    rewards = dense(rewards)
    if np.shape(rewards) == transitions.shape:
        rewards = _by_action(np.asarray(rewards))
    elif np.shape(rewards) == (1, len(options["labels"])):  # MATLAB's row vector
        rewards = np.ravel(rewards)
    return MRP.from_mdp(_by_action(transitions), rewards, policy, **options)


def _from_edges(edges: Edges, rewards: Any, policy: Any, options: dict[str, Any]) -> MRP:
    source, target, probability = edges.source, edges.target, edges.probability
    states = States(len(edges.states), edges.states)
    actions, action = edges.actions or (), edges.action
    continues = edges.continues
    if rewards is None:
        reward: Any = edges.reward
    elif actions and np.shape(rewards) == (states.count, len(actions)):
        reward = real_array(rewards, "rewards")[source, action]
    else:
        reward = edge_rewards(rewards, source, target, states)
    if action is not None:
        available = np.zeros((states.count, len(actions)), dtype=bool)
        available[source, action] = True
        chance = policy_table(policy, available, states, options["normalize"])
        probability = chance[source, action] * rescaled(
            source * len(actions) + action,
            probability,
            "source",
            lambda row: (
                f'state {states.name(row // len(actions))}, action "{actions[row % len(actions)]}"'
            ),
            options["normalize"],
        )
        if options["episodic"] and continues is None:
            moves = (source != target) & (edges.probability > 0)
            can_leave = np.bincount(source[moves], minlength=states.count) > 0
            listed = Outcomes(source, target, probability, reward, np.ones(len(source), bool))
            ended = with_endings(listed, can_leave, chance, states, not isinstance(rewards, str))
            source, target, probability, reward, continues = ended
    return MRP.from_outcomes(source, target, probability, reward, continues=continues, **options)


def _own_rewards(source: Any) -> Any:
    arrays = files.arrays_in(source)
    named = [stored for name, stored in arrays.items() if keyword(name) in REWARD]
    if len(named) == 1:
        return named[0].load()
    raise MissingRewards(
        'rewards: the model does not say what they are. Pass a file, or rewards="random"'
        + (f", or name one of its arrays: {files.catalogue(arrays)}." if arrays else ".")
    )


def _by_action(array: np.ndarray) -> np.ndarray:
    """As (S, A, S), from that or from the (A, S, S) and (S, S, A) of the MDP toolboxes."""
    first, second, third = array.shape
    return array if first == third else np.moveaxis(array, 0 if second == third else 2, 1)


def _is_model(shape: tuple[int, ...]) -> bool:
    return len(shape) in (2, 3) and len(set(shape)) < len(shape)


def _may_be_transitions(name: str, stored: Stored) -> bool:
    if keyword(name) in REWARD:  # a reward of 1 for reaching a goal has rows that sum to 1
        return False
    array = stored.load()
    total = (_by_action(array) if array.ndim == 3 else array).sum(axis=-1)
    fine = (abs(total - 1) <= ROUNDING) | (total == 0)
    return bool(array.min() >= 0 and fine.all() and 2 * np.count_nonzero(total) > total.size)


def _numbered(count: int) -> list[str]:
    return list(map(str, range(count)))


_MODEL = Wanted(
    "source",
    lambda shape: _is_model(shape) and shape != (1, 1),  # MATLAB saves a number as 1 × 1
    {"p", "transition", "transitions", "transitionmatrix"},
    _may_be_transitions,
)
