"""The Markov chain under a model. Models that differ only in γ or noise share one."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from tdjax.problem.arrays import read_only
from tdjax.problem.errors import InputError, listing
from tdjax.problem.markov import mixing
from tdjax.problem.markov.classes import Classes, find_classes, find_period, reachable
from tdjax.problem.markov.mixing import Mixing
from tdjax.problem.markov.stationary import stationary_law
from tdjax.problem.model.outcomes import Outcomes, select
from tdjax.problem.model.states import States

NEGLIGIBLE = 1e-290  # a smaller π counts as 0, since its products would underflow


class Chain:
    """Checked outcomes, and all that follows from them alone. `MRP` documents the shared names.

    `merged` holds the same outcomes, summed over their actions.
    """

    def __init__(
        self,
        outcomes: Outcomes,
        states: States,
        terminal: np.ndarray,
        restart: np.ndarray | None,
        actions: Sequence[str] | None = None,
        merged: Outcomes | None = None,
    ):
        self.outcomes, self.states = outcomes, states
        self.terminal, self.restart = terminal, restart
        self.actions = None if actions is None else tuple(actions)
        self.merged = outcomes if merged is None else merged

    @cached_property
    def largest_reward(self) -> float:
        return float(np.abs(self.outcomes.reward).max())

    @cached_property
    def off_policy(self) -> bool:
        return bool((self.outcomes.ratio != 1).any())

    @property
    def under_target(self) -> "Chain":
        """The chain that the target policy would follow."""
        return self._reweighted if self.off_policy else self

    @cached_property
    def _reweighted(self) -> "Chain":
        source, target, probability, reward, continues, ratio, _ = self.merged
        outcomes = Outcomes.of(source, target, probability * ratio, reward, continues)
        return Chain(select(outcomes, ratio > 0), self.states, self.terminal, self.restart)

    @cached_property
    def available(self) -> np.ndarray | None:
        if self.actions is None:
            return None
        taken = np.zeros((self.states.count, len(self.actions)), dtype=bool)
        taken[self.outcomes.source, self.outcomes.action] = True
        return read_only(taken & ~self.terminal[:, None])

    @cached_property
    def continuing(self) -> sparse.csr_array:
        """(n, n): the probability of moving from s to s′ with the episode going on."""
        source, target, probability, _, goes_on, *_ = self.merged
        entries = probability[goes_on], (source[goes_on], target[goes_on])
        return sparse.csr_array(entries, shape=(self.states.count,) * 2)

    @cached_property
    def ending(self) -> np.ndarray:
        """(n,): the probability that the episode ends on leaving s."""
        source, _, probability, _, goes_on, *_ = self.merged
        return np.bincount(source, probability * ~goes_on)

    @cached_property
    def graph(self) -> sparse.csr_array:
        """The transition matrix. Restarts pass through one extra node, to keep it sparse."""
        if self.restart is None:
            return self.continuing
        blocks = [[self.continuing, self.ending[:, None]], [self.restart[None, :], None]]
        return sparse.block_array(blocks, format="csr")

    @cached_property
    def played(self) -> np.ndarray:
        """Mark the states that an episode can stand in; all states of a continuing task."""
        if self.restart is None:
            return np.ones(self.states.count, dtype=bool)
        source, target = self.continuing.nonzero()
        return reachable(source, target, self.restart > 0)

    @cached_property
    def endless(self) -> np.ndarray:
        """Mark the states from which an episode may never end."""
        source, target = self.continuing.nonzero()
        trapped = ~reachable(target, source, self.ending > 0)
        return reachable(target, source, trapped) if trapped.any() else trapped

    @cached_property
    def classes(self) -> Classes:
        return find_classes(self.graph, self.played)

    @cached_property
    def period(self) -> int:
        roots = [members[0] for members in self.classes.closed]
        return find_period(self.graph, roots, self.states.count)

    @cached_property
    def stationary(self) -> np.ndarray:
        members = self._only_closed_class()
        nodes = members
        if self.ending[members].any():
            nodes = np.append(members, self.states.count)
        whole = len(nodes) == self.graph.shape[0]
        law = stationary_law(self.graph if whole else self.graph[nodes][:, nodes])[: len(members)]
        pi = np.zeros(self.states.count)
        pi[members] = np.where(law < NEGLIGIBLE, 0, law / law.sum())
        return read_only(pi)

    @cached_property
    def mixing(self) -> Mixing:
        played = np.flatnonzero(self.played)
        pi, ending = self.stationary[played], self.ending[played]
        if self.period > 1 and self.restart is None:
            raise InputError(
                f"P: the chain has period {self.period}, so it never mixes and has no τ. Use the "
                "lazy chain (I + P)/2, pass tau=... yourself, or use a method that does not need τ."
            )
        moves = self.continuing[played][:, played]
        restart = np.zeros(len(played)) if self.restart is None else self.restart[played]
        if self.period > 1:  # Episodes of one length are periodic, so take the lazy chain's τ.
            moves, ending = (moves + sparse.eye_array(len(played))) / 2, ending / 2
        if len(played) <= mixing.DENSE_STATES:
            return mixing.dense_mixing(moves.toarray() + np.outer(ending, restart), pi)
        forward, work = moves.T.tocsr(), moves.nnz
        if work > len(played) ** 2 // 10:  # dense products are some ten times quicker per entry
            forward, work = forward.toarray(), len(played) ** 2 // 10

        def advance(laws: np.ndarray) -> np.ndarray:
            moved = forward @ laws
            return moved if self.restart is None else moved + np.outer(restart, ending @ laws)

        return mixing.scanned_mixing(advance, pi, work)

    @cached_property
    def mixing_if_computable(self) -> Mixing | None:
        """None for a chain that has no τ, or is too large for one to be found."""
        try:
            return self.mixing
        except InputError:
            return None

    def _only_closed_class(self) -> np.ndarray:
        """The states that the chain keeps visiting. Several closed classes have no single π."""
        closed, _, absorbing = self.classes
        problems, remedy = [], "Keep one class, or add transitions that join them."
        if len(closed) > 1:
            named = listing(closed, lambda members: f"{{{self.states.names(members)}}}")
            problems.append(
                f"the chain is reducible, with {len(closed)} closed classes, {named}, "
                "so it has no single stationary law"
            )
        if absorbing.size and self.restart is None and self.states.count > 1:
            verb = "state {} is" if absorbing.size == 1 else "states {} are"
            problems.append(f"{verb.format(self.states.names(absorbing))} absorbing")
            remedy = "Pass episodic=True to end an episode there and restart."
        if problems:
            raise InputError(f"P: {'; '.join(problems)}. {remedy}")
        return closed[0]
