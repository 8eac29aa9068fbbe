"""Gymnasium's tabular environments, which publish their transition table as `P`."""

from typing import Any

import numpy as np

from tdjax.problem.episodes import ending_at
from tdjax.problem.errors import InputError
from tdjax.problem.markov.classes import reachable
from tdjax.problem.mdp import policy_table
from tdjax.problem.outcomes import Outcomes
from tdjax.problem.states import States


def gym_outcomes(env: Any, policy: Any) -> tuple[Outcomes, np.ndarray]:
    """The outcomes of `env` under `policy`, and the law of its first state."""
    name = env if isinstance(env, str) else type(getattr(env, "unwrapped", env)).__name__
    env = _make(env) if isinstance(env, str) else env
    env = getattr(env, "unwrapped", env)
    if not (hasattr(env, "P") and hasattr(env, "initial_state_distrib")):
        raise InputError(
            f"env: {name} has no transition table `P` and start law `initial_state_distrib`. "
            "Use a tabular environment such as FrozenLake-v1, CliffWalking-v1 or Taxi."
        )
    if getattr(env, "fickle_passenger", False):
        raise InputError(
            f"env: {name}'s table leaves out the fickle passenger. Pass fickle_passenger=False."
        )
    n, actions = len(env.P), int(env.action_space.n)
    table = np.array(
        [(s, a, *outcome) for s in range(n) for a in range(actions) for outcome in env.P[s][a]],
        dtype=np.float64,
    )
    table = table[table[:, 2] != 0]
    source, action, target = table[:, [0, 1, 3]].T.astype(np.int64)
    probability, reward, continues = table[:, 2], table[:, 4], table[:, 5] == 0
    restart = np.array(env.initial_state_distrib, dtype=np.float64)

    # Tables list moves out of terminal states too; those states are the ones no play stands in.
    played = reachable(source[continues], target[continues], restart > 0)
    terminal = (np.bincount(target[~continues], minlength=n) > 0) & ~played
    chance = policy_table(policy, np.ones((n, actions), dtype=bool), States(n), normalize=False)
    if (idle := np.flatnonzero(~chance.any(axis=1) & ~terminal)).size:
        raise InputError(
            f"policy: row {idle[0]} is all zeros, but the state is not terminal. Give it an action."
        )
    outcomes = Outcomes(source, target, probability * chance[source, action], reward, continues)
    return ending_at(outcomes, terminal), restart


def _make(name: str) -> Any:
    try:
        import gymnasium
    except ImportError:
        raise InputError(
            f"env: {name!r} needs Gymnasium, which is not installed. Run: pip install gymnasium"
        ) from None
    try:
        return gymnasium.make(name)
    except (gymnasium.error.Error, ImportError) as error:
        raise InputError(f"env: Gymnasium cannot make {name!r}. {error}") from None
