"""The Markov reward process: the one model that everything else works on."""

from collections.abc import Collection
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from tdjax.problem.algebra import MatrixLike, linear
from tdjax.problem.arrays import is_pandas, read_only
from tdjax.problem.errors import InputError
from tdjax.problem.markov.build import build_chain, checked_gamma
from tdjax.problem.markov.chain import Chain
from tdjax.problem.markov.classes import Classes
from tdjax.problem.markov.elimination import without_diagonal
from tdjax.problem.markov.mixing import Mixing
from tdjax.problem.model import episodes, sources
from tdjax.problem.model.mdp import Policy, mdp_outcomes, numbered_actions
from tdjax.problem.model.noise import Noise, checked_noise
from tdjax.problem.model.outcomes import Outcomes
from tdjax.problem.model.states import StateOrLaw, States
from tdjax.problem.readers.gym import gym_outcomes
from tdjax.problem.readers.reading import Reading

if TYPE_CHECKING:
    import gymnasium


class MRP:
    """A finite Markov reward process. It copies its inputs and never changes.

    Args:
        P: (n, n) transition probabilities: dense, sparse or a DataFrame. Row s is the law of the
            state after s.
        rewards: (n,) paid on leaving a state, (n, n) paid on a transition, one number for every
            step, or "random" for a fixed uniform draw from [0, 1) per state.
        gamma: the discount, from 0 to 1; 1 only for an episodic task.
        labels: a name for each state. pandas inputs are matched to the states by label.
        normalize: rescale rows that hold counts, weights or percentages.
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
        P: MatrixLike,
        rewards: MatrixLike | str,
        gamma: float,
        *,
        labels: Collection[object] | None = None,
        normalize: bool = False,
        episodic: bool = False,
        restart: StateOrLaw | None = None,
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
        source: ArrayLike,
        target: ArrayLike,
        probability: ArrayLike,
        reward: ArrayLike,
        *,
        gamma: float,
        continues: ArrayLike | None = None,
        ratio: ArrayLike | None = None,
        action: ArrayLike | None = None,
        n_states: int | None = None,
        labels: Collection[object] | None = None,
        normalize: bool = False,
        episodic: bool = False,
        restart: StateOrLaw | None = None,
    ) -> Self:
        """The model of an edge list, in any order. One value may stand for a whole column.

        Args:
            source, target: the state that each outcome leaves and the one that it enters, from 0.
            probability, reward: each outcome's. Outcomes may share both states and pay differently.
            continues: False where an outcome ends the episode, which makes the task episodic.
            ratio: each outcome's probability under a target policy over its `probability`. This
                makes the model off-policy.
            action: each outcome's action, from 0.
            n_states: the number of states, if the list does not reach the last.
            gamma, labels, normalize, episodic, restart: as for `MRP`.

        >>> MRP.from_outcomes([0, 0, 1], [1, 1, 0], [0.9, 0.1, 1], [0, -10, 0], gamma=0.9).r_inf
        10.0
        """
        optional = (continues, True), (ratio, 1), (action, 0)
        filled = (default if given is None else given for given, default in optional)
        columns = source, target, probability, reward, *filled
        raw, states = sources.listed_outcomes(columns, n_states, labels)
        actions = None if action is None else numbered_actions(raw.action.max(initial=0) + 1)
        chain = build_chain(raw, states, "P", normalize, episodic, restart, actions)
        return cls.of_chain(chain, gamma)

    @classmethod
    def from_mdp(
        cls,
        transitions: ArrayLike,
        rewards: ArrayLike | str,
        policy: Policy = "uniform",
        *,
        gamma: float,
        target_policy: Policy | None = None,
        labels: Collection[object] | None = None,
        normalize: bool = False,
        episodic: bool = False,
        restart: StateOrLaw | None = None,
    ) -> Self:
        """The model of a Markov decision process under a policy.

        Args:
            transitions: dense (S, A, S) probabilities, by state, action and next state.
            rewards: (S,), (S, A) or (S, A, S), one number, or "random".
            policy: (S, A) probabilities, (S,) actions, or "uniform" over the actions that have
                transitions.
            target_policy: in the same forms. It makes the model off-policy: runs follow `policy`,
                and values are this policy's.
            gamma, labels, normalize, episodic, restart: as for `MRP`.

        >>> stay_or_switch = [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]
        >>> MRP.from_mdp(stay_or_switch, [1, 0], gamma=0.5, target_policy=[0, 1]).value
        array([2., 1.])
        """
        raw, (states, actions, _) = mdp_outcomes(
            transitions, rewards, policy, target_policy, labels, normalize, episodic
        )
        chain = build_chain(raw, states, "transitions", normalize, episodic, restart, actions)
        return cls.of_chain(chain, gamma)

    @classmethod
    def from_gymnasium(
        cls,
        env: "gymnasium.Env | str",
        policy: Policy = "uniform",
        gamma: float = 0.99,
        *,
        target_policy: Policy | None = None,
    ) -> Self:
        """The model of a tabular Gymnasium environment under a policy, without its time limit.

        Args:
            env: the environment or its ID. Its states keep their numbers.
            policy, target_policy: as for `from_mdp`.
            gamma: the discount.

        >>> MRP.from_gymnasium("FrozenLake-v1").terminal.nonzero()
        (array([ 5,  7, 11, 12, 15]),)
        """
        raw, start, (states, actions, _) = gym_outcomes(env, policy, target_policy)
        restart = None if raw.continues.all() else start
        chain = build_chain(raw, states, "env", restart=restart, actions=actions)
        return cls.of_chain(chain, gamma)

    @classmethod
    def of_chain(
        cls, chain: Chain, gamma: float, reading: Reading | None = None, noise: Noise | None = None
    ) -> Self:
        """The model of a chain that is already checked. It shares that chain's π and τ.

        Args:
            chain: another model's `chain`.
            gamma: the discount.
            reading, noise: the new model's attributes of those names.

        >>> MRP.of_chain(MRP([[1]], 1, gamma=0.5).chain, gamma=0.75).value
        array([4.])
        """
        mrp = cls.__new__(cls)
        vars(mrp).update(
            chain=chain, gamma=checked_gamma(gamma, chain), reading=reading, noise=noise
        )
        return mrp

    def with_gamma(self, gamma: float) -> Self:
        """The same process with another discount. π and τ are not computed again.

        Args:
            gamma: the new discount.

        >>> MRP([[1]], 1, gamma=0.5).with_gamma(0.75).value
        array([4.])
        """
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
        """All that can happen in a step, as parallel arrays that are sorted by `source`."""
        return self.chain.outcomes

    @property
    def states(self) -> States:
        """The states' count and labels, with the means to look one up."""
        return self.chain.states

    @property
    def n_states(self) -> int:
        """The number of states, terminal ones included."""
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
        """Whether episodes end and the chain restarts."""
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
        """The chain's `closed` classes, and its `transient` and `absorbing` states."""
        return self.chain.classes

    @property
    def period(self) -> int:
        """The chain's period; with several closed classes, the least common multiple of theirs."""
        return self.chain.period

    @property
    def stationary(self) -> np.ndarray:
        """(n,) π, the stationary law of the chain that runs follow, with any restarts."""
        return self.chain.stationary

    @property
    def mixing(self) -> Mixing:
        """`tau` and `t_mix` together, and whether `tau` is `tight`: within 1% of the least."""
        return self.chain.mixing

    @property
    def tau_mix(self) -> float:
        """The paper's τ: after any k steps the distance to π is at most 4·2^(−(k+1)/τ)."""
        return self.mixing.tau

    @property
    def t_mix(self) -> int:
        """The usual mixing time: the first step at which the distance to π is at most 1/4."""
        return self.mixing.t_mix

    @property
    def r_inf(self) -> float:
        """The largest absolute reward; infinite with noise."""
        return np.inf if self.noise else self.chain.largest_reward

    @cached_property
    def mean_reward(self) -> np.ndarray:
        """(n,) r̄, the expected reward on leaving each state, under the target policy."""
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
        """(n,) V, the target policy's value; NaN where γ = 1 and an episode would never end."""
        defined = np.ones(self.n_states, dtype=bool)
        if self.gamma == 1:
            defined = ~self.chain.under_target.endless
        value = np.full(self.n_states, np.nan)
        matrix = self.bellman_matrix[defined][:, defined]
        value[defined] = linear.solve(matrix, self.mean_reward[defined], "value")
        return read_only(value)

    def start_law(self, start: StateOrLaw = "stationary") -> np.ndarray:
        """The (n,) law of a run's first state.

        Args:
            start: "stationary", "uniform", a state's index or label, or probabilities, as an array
                or by label. Any mass on terminal states is spread over the rest.

        >>> MRP([[0.2, 0.8], [0.4, 0.6]], 0, gamma=0.5, labels=["sun", "rain"]).start_law("rain")
        array([0., 1.])
        """
        if isinstance(start, str) and start == "stationary":
            return self.stationary
        law = self.states.law(start, "start")
        return episodes.skipping_terminal(law, self.terminal, self.states, "start")

    def unrolled_outcomes(self, actions: bool = True) -> Outcomes:
        """The outcomes, with each ending one split over the states that the restart leads to.

        Args:
            actions: if False, outcomes that differ only in their action are merged.

        >>> task = MRP([[0, 1, 0], [0, 0, 1], [0, 0, 1]], 1, gamma=1, episodic=True)
        >>> split = task.unrolled_outcomes()
        >>> split.target[split.source == 1], split.probability[split.source == 1]
        (array([0, 1]), array([0.5, 0.5]))
        """
        outcomes = self.outcomes if actions else self.chain.merged
        return outcomes if self.restart is None else episodes.unrolled(outcomes, self.restart)
