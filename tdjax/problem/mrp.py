"""The Markov reward process: the one model that everything else works on."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from tdjax.problem.algebra import linear
from tdjax.problem.arrays import is_pandas, read_only
from tdjax.problem.errors import InputError
from tdjax.problem.markov.build import build_chain, checked_gamma
from tdjax.problem.markov.chain import Chain
from tdjax.problem.markov.classes import Classes
from tdjax.problem.markov.elimination import without_diagonal
from tdjax.problem.markov.mixing import Mixing
from tdjax.problem.model import episodes, sources
from tdjax.problem.model.mdp import mdp_outcomes, numbered_actions
from tdjax.problem.model.noise import Noise, checked_noise
from tdjax.problem.model.outcomes import Outcomes
from tdjax.problem.model.states import States
from tdjax.problem.readers.gym import gym_outcomes
from tdjax.problem.readers.reading import Reading


class MRP:
    """A finite Markov reward process. It copies its inputs and never changes.

    Args:
        P: (n, n) transition probabilities, dense or sparse; row s is the law of the next state.
        rewards: (n,) paid on leaving a state, (n, n) paid on a transition, one number for every
            step, or "random" for a fixed uniform draw from [0, 1) per state.
        gamma: the discount, from 0 to 1; 1 only for an episodic task.
        labels: a name for each state. pandas inputs are matched to the states by label.
        normalize: rescale rows that hold counts or weights.
        episodic: absorbing states end an episode, and the chain restarts.
        restart: where episodes begin: an index, a label or a distribution. The default is
            uniform over the states that are not terminal.

    >>> MRP([[0.2, 0.8], [0.4, 0.6]], [1, 0], gamma=0.5).value * 11
    array([14.,  4.])
    """

    gamma: float
    chain: Chain
    reading: Reading | None = None  # how `read_mrp` understood its source
    noise: Noise | None = None  # added to every reward

    def __init__(
        self,
        P: Any,
        rewards: Any,
        gamma: float,
        *,
        labels: Sequence[Any] | None = None,
        normalize: bool = False,
        episodic: bool = False,
        restart: Any = None,
    ):
        if is_pandas(P):
            from tdjax.problem.readers.model import read_chain  # Arrays need none of the readers.

            chain, reading = read_chain(
                P, rewards, normalize=normalize, episodic=episodic, restart=restart
            )
            vars(self).update(reading=reading)
            if labels is not None and tuple(map(str, labels)) != chain.states.labels:
                raise InputError(
                    "labels: a DataFrame names its own states. Omit them, or pass P.to_numpy()."
                )
        else:
            raw, states = sources.matrix_outcomes(P, rewards, labels, episodic)
            chain = build_chain(raw, states, "P", normalize, episodic, restart)
        vars(self).update(chain=chain, gamma=checked_gamma(gamma, chain))

    @classmethod
    def from_outcomes(
        cls,
        source: Any,
        target: Any,
        probability: Any,
        reward: Any,
        *,
        gamma: float,
        continues: Any = None,
        ratio: Any = None,
        action: Any = None,
        n_states: int | None = None,
        labels: Sequence[Any] | None = None,
        normalize: bool = False,
        episodic: bool = False,
        restart: Any = None,
    ) -> Self:
        """From an edge list in any order. A False in `continues` makes the task episodic.

        `ratio` makes the model off-policy: it holds each outcome's ρ, its probability under the
        target policy over `probability`. `action` holds each one's action, counted from 0.
        """
        optional = (continues, True), (ratio, 1), (action, 0)
        columns = source, target, probability, reward, *(d if x is None else x for x, d in optional)
        raw, states = sources.listed_outcomes(columns, n_states, labels)
        actions = None if action is None else numbered_actions(raw.action.max(initial=0) + 1)
        chain = build_chain(raw, states, "P", normalize, episodic, restart, actions)
        return cls.of_chain(chain, gamma)

    @classmethod
    def from_mdp(
        cls,
        transitions: Any,
        rewards: Any,
        policy: Any = "uniform",
        *,
        gamma: float,
        target_policy: Any = None,
        labels: Sequence[Any] | None = None,
        normalize: bool = False,
        episodic: bool = False,
        restart: Any = None,
    ) -> Self:
        """From (S, A, S) transitions and (S,), (S, A) or (S, A, S) rewards, under a policy.

        The policy is "uniform" over the actions that have transitions, (S, A) probabilities or
        (S,) actions. With a `target_policy`, given in the same way, the model is off-policy:
        paths follow `policy`, and values are the target's.
        """
        raw, (states, actions, _) = mdp_outcomes(
            transitions, rewards, policy, target_policy, labels, normalize, episodic
        )
        chain = build_chain(raw, states, "transitions", normalize, episodic, restart, actions)
        return cls.of_chain(chain, gamma)

    @classmethod
    def from_gymnasium(
        cls, env: Any, policy: Any = "uniform", gamma: float = 0.99, *, target_policy: Any = None
    ) -> Self:
        """From a tabular Gymnasium environment or its ID. Time limits are not part of the model.

        The policies are as in `from_mdp`.
        """
        raw, start, (states, actions, _) = gym_outcomes(env, policy, target_policy)
        restart = None if raw.continues.all() else start
        chain = build_chain(raw, states, "env", restart=restart, actions=actions)
        return cls.of_chain(chain, gamma)

    @classmethod
    def of_chain(
        cls, chain: Chain, gamma: float, reading: Reading | None = None, noise: Noise | None = None
    ) -> Self:
        """Around a chain that is already checked, whose π and τ it shares."""
        mrp = cls.__new__(cls)
        vars(mrp).update(
            chain=chain, gamma=checked_gamma(gamma, chain), reading=reading, noise=noise
        )
        return mrp

    def with_gamma(self, gamma: float) -> Self:
        """The same process with another discount. π and τ are not computed again."""
        return self.of_chain(self.chain, gamma, self.reading, self.noise)

    def with_noise(self, scale: float, df: float | None = None) -> Self:
        """The same process with independent, centred noise on every reward, in place of any it had.

        Values and fixed points stay as they are, and r∞ becomes infinite.

        Args:
            scale: the standard deviation of normal noise; 0 for none.
            df: if given, the noise is `scale` times Student's t with df > 1 degrees of freedom.

        >>> MRP([[0.2, 0.8], [0.4, 0.6]], [1, 0], gamma=0.5).with_noise(2, df=4).noise.variance
        8.0
        """
        noisy = copy(self)  # with all that is cached, none of which depends on the noise
        vars(noisy).update(noise=checked_noise(scale, df))
        return noisy

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"An MRP never changes. To alter {name}, build another.")

    def __repr__(self) -> str:
        sizes = f"{self.n_states} states, {len(self.outcomes.source)} outcomes"
        read = f"; read as {self.reading}" if self.reading else ""
        kind = ", episodic" * self.episodic + ", off-policy" * self.off_policy
        noise = f", noise={self.noise}" if self.noise else ""
        return f"MRP({sizes}, gamma={self.gamma:g}{kind}{noise}{read})"

    @property
    def outcomes(self) -> Outcomes:
        return self.chain.outcomes

    @property
    def states(self) -> States:
        return self.chain.states

    @property
    def n_states(self) -> int:
        return self.states.count

    @property
    def labels(self) -> tuple[str, ...]:
        """The states' names, as text; "0", "1", … if none were given."""
        return self.states.labels

    @property
    def restart(self) -> np.ndarray | None:
        """The law of an episode's first state; None for a continuing task."""
        return self.chain.restart

    @property
    def terminal(self) -> np.ndarray:
        """(n,) bool: the states that end an episode and in which no run ever stands."""
        return self.chain.terminal

    @property
    def episodic(self) -> bool:
        return self.restart is not None

    @property
    def off_policy(self) -> bool:
        """Whether the values are those of another policy than the one that paths follow."""
        return self.chain.off_policy

    @property
    def actions(self) -> tuple[str, ...] | None:
        """The actions' names, by position; None for a model without actions."""
        return self.chain.actions

    @property
    def available(self) -> np.ndarray | None:
        """(S, A) bool: the pairs that the behaviour takes; None for a model without actions."""
        return self.chain.available

    @property
    def classes(self) -> Classes:
        return self.chain.classes

    @property
    def period(self) -> int:
        """With several closed classes, the least common multiple of their periods."""
        return self.chain.period

    @property
    def stationary(self) -> np.ndarray:
        return self.chain.stationary

    @property
    def mixing(self) -> Mixing:
        return self.chain.mixing

    @property
    def tau_mix(self) -> float:
        """The paper's τ, valid at every step; `mixing.tight` says if it is the least, to 1%."""
        return self.mixing.tau

    @property
    def t_mix(self) -> int:
        """The usual mixing time, t_mix(1/4)."""
        return self.mixing.t_mix

    @property
    def r_inf(self) -> float:
        """The largest absolute reward; infinite with noise."""
        return np.inf if self.noise else self.chain.largest_reward

    @cached_property
    def mean_reward(self) -> np.ndarray:
        """r̄(s), the expected reward on leaving s, under the target policy."""
        source, _, probability, reward, *_ = self.chain.under_target.merged
        return read_only(np.bincount(source, probability * reward))

    @cached_property
    def bellman_matrix(self) -> sparse.csr_array:
        """I − γP, where P is the target policy's, less the outcomes that end an episode."""
        chain = self.chain.under_target
        moves = without_diagonal(chain.continuing)
        # 1 − γP(s,s), written as a sum so that a sticky state's small leak survives.
        diagonal = (1 - self.gamma) + self.gamma * (chain.ending + moves.sum(axis=1))
        return sparse.csr_array(sparse.diags_array(diagonal) - self.gamma * moves)

    @cached_property
    def weighted_bellman_matrix(self) -> sparse.csr_array:
        """D(I − γP), with D = diag(π) the behaviour's."""
        return sparse.diags_array(self.stationary) @ self.bellman_matrix

    @cached_property
    def value(self) -> np.ndarray:
        """The target policy's value; NaN where γ = 1 and an unreachable state never terminates."""
        defined = np.ones(self.n_states, dtype=bool)
        if self.gamma == 1:
            defined = ~self.chain.under_target.endless
        value = np.full(self.n_states, np.nan)
        matrix = self.bellman_matrix[defined][:, defined]
        value[defined] = linear.solve(matrix, self.mean_reward[defined], "value")
        return read_only(value)

    def start_law(self, start: Any = "stationary") -> np.ndarray:
        """The (n,) law of a run's first state: "stationary", an index, a label or a law."""
        if isinstance(start, str) and start == "stationary":
            return self.stationary
        law = self.states.law(start, "start")
        return episodes.skipping_terminal(law, self.terminal, self.states, "start")

    def unrolled_outcomes(self, actions: bool = True) -> Outcomes:
        """The outcomes, with each ending one split over the states that the restart leads to.

        With `actions=False`, those that differ only in their action are merged.
        """
        outcomes = self.outcomes if actions else self.chain.merged
        return outcomes if self.restart is None else episodes.unrolled(outcomes, self.restart)
