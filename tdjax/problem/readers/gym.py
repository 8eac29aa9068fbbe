"""Gymnasium's tabular environments, which publish their transition table as `P`."""

from typing import TYPE_CHECKING, Any

import numpy as np

from tdjax.problem.errors import InputError
from tdjax.problem.markov.classes import reachable
from tdjax.problem.model.episodes import ending_at
from tdjax.problem.model.mdp import Choices, Policy, numbered_actions
from tdjax.problem.model.outcomes import Outcomes
from tdjax.problem.model.ratios import with_ratios
from tdjax.problem.model.states import States

if TYPE_CHECKING:
    import gymnasium

# Gymnasium's classes whose `step` and `reset` leave the model alone. Time limits are no part of it.
TRANSPARENT = {
    *("Wrapper", "ObservationWrapper", "OrderEnforcing", "PassiveEnvChecker", "TimeLimit"),
    *("Autoreset", "RecordEpisodeStatistics", "RecordVideo", "RenderCollection", "HumanRendering"),
}


def gym_outcomes(
    env: Any, policy: Policy, target_policy: Policy | None
) -> tuple[Outcomes, np.ndarray, Choices]:
    """The outcomes of `env` under `policy`, the law of its first state, and its choices."""
    name = env if isinstance(env, str) else type(getattr(env, "unwrapped", env)).__name__
    env = _make(env) if isinstance(env, str) else env
    wrappers = []
    while env is not getattr(env, "unwrapped", env):
        wrappers.append(env)
        env = env.env
    if not (hasattr(env, "P") and hasattr(env, "initial_state_distrib")):
        raise InputError(
            f"env: {name} has no transition table `P` and start law `initial_state_distrib`. "
            "Use a tabular environment such as FrozenLake-v1, CliffWalking-v1 or Taxi."
        )
    if getattr(env, "fickle_passenger", False):
        raise InputError(
            f"env: {name}'s table leaves out the fickle passenger. Pass fickle_passenger=False."
        )
    _refuse_own_moves(env)
    n, actions = len(env.P), int(env.action_space.n)
    table = np.array(
        [(s, a, *outcome) for s in range(n) for a in range(actions) for outcome in env.P[s][a]],
        dtype=np.float64,
    )
    table = table[table[:, 2] != 0]
    source, action, target = table[:, [0, 1, 3]].T.astype(np.int64)
    probability, reward, continues = table[:, 2], table[:, 4], table[:, 5] == 0
    for wrapper in reversed(wrappers):
        reward = _wrapped_rewards(wrapper, reward)
    restart = np.array(env.initial_state_distrib, dtype=np.float64)

    # Tables list moves out of terminal states too; those states are the ones no play stands in.
    played = reachable(source[continues], target[continues], restart > 0)
    terminal = (np.bincount(target[~continues], minlength=n) > 0) & ~played
    choices = Choices(States(n), numbered_actions(actions), np.ones((n, actions), dtype=bool))
    chance, wanted = choices.policies(policy, target_policy)
    if (idle := np.flatnonzero(~chance.any(axis=1) & ~terminal)).size:
        raise InputError(
            f"policy: row {idle[0]} is all zeros, but the state is not terminal. Give it an action."
        )
    probability = probability * chance[source, action]
    outcomes = Outcomes.of(source, target, probability, reward, continues, action=action)
    if wanted is not None:
        outcomes = with_ratios(outcomes, chance, wanted, terminal, choices.states, choices.actions)
    return ending_at(outcomes, terminal), restart, choices


def _wrapped_rewards(wrapper: Any, reward: np.ndarray) -> np.ndarray:
    """The rewards as `wrapper` passes them on. An unknown one may be random or have a memory."""
    kind = type(wrapper)
    if _in_gymnasium(kind) and kind.__name__ == "ClipReward":
        return wrapper.reward(reward)
    authors = [_author(kind, method) for method in ("step", "reset")]
    if not all(_in_gymnasium(each) and each.__name__ in TRANSPARENT for each in authors):
        raise InputError(
            f"env: the wrapper {kind.__name__} may change rewards, actions or endings, and the "
            "table `P` does not show how. Write its changes into `env.unwrapped.P` and pass "
            "`env.unwrapped`, or build the model with MRP.from_outcomes."
        )
    return reward


def _refuse_own_moves(env: object) -> None:
    """Refuse a subclass with its own moves, which the table that it inherits may not describe."""
    kind = type(env)
    if any(base.__module__.startswith("gymnasium.envs.") for base in kind.__mro__):
        for method in ("step", "reset"):
            if not _in_gymnasium(_author(kind, method)):
                raise InputError(
                    f"env: {kind.__name__} has its own `{method}`, which the table that it "
                    "inherits may not describe. Make its changes in `P` and "
                    "`initial_state_distrib`, or build the model with MRP.from_outcomes."
                )


def _author(kind: type, method: str) -> type:
    """The class from which `kind` has this method."""
    return next((base for base in kind.__mro__ if method in vars(base)), kind)


def _in_gymnasium(kind: type) -> bool:
    return kind.__module__.startswith("gymnasium.")


def _make(name: str) -> "gymnasium.Env":
    try:
        import gymnasium
    except ImportError:
        raise InputError(
            f"env: {name!r} needs Gymnasium, which is not installed. Run: pip install gymnasium"
        ) from None
    try:
        return gymnasium.make(name)
    except (gymnasium.error.Error, ImportError, TypeError, ValueError) as error:
        raise InputError(f"env: Gymnasium cannot make {name!r}. {error}") from None
