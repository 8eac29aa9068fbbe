"""Q*, the fixed point of tabular Q-learning, by policy iteration."""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from tdjax.problem.algebra import linear
from tdjax.problem.analysis import Facts
from tdjax.problem.arrays import read_only
from tdjax.problem.errors import InputError
from tdjax.problem.mrp import MRP
from tdjax.problem.quadratics import Quadratic
from tdjax.problem.solutions.solution import Solution, shared

LOOKAHEAD = 100
TIE = 1e-9  # of the largest value


class Optimal(Solution):
    """θ is Q over the available pairs, by state and then by action."""

    def __init__(self, mrp: MRP, available: np.ndarray):
        self.mrp, self.available, self.dim = mrp, available, int(available.sum())
        self.state = np.nonzero(available)[0]  # of each pair
        outcomes = mrp.outcomes
        taken = available[outcomes.source, outcomes.action]
        number = np.cumsum(available).reshape(available.shape) - 1
        pair = number[outcomes.source, outcomes.action][taken]
        chosen = np.bincount(pair, outcomes.probability[taken])
        chance, goes_on = outcomes.probability[taken] / chosen[pair], outcomes.continues[taken]
        self.stationary = mrp.stationary[self.state] * chosen  # μ, the law of the pairs
        self.reward = np.bincount(pair, chance * outcomes.reward[taken])
        self.ends = np.bincount(pair, ~goes_on) > 0
        # From here on, only the states that have a pair are numbered: a terminal one has none.
        states, self.first, self.owner = np.unique(self.state, True, True)
        entries = chance[goes_on], (pair[goes_on], outcomes.target[taken][goes_on])
        self.moves = mrp.gamma * sparse.csr_array(entries, (self.dim, mrp.n_states))[:, states]

    @cached_property
    def theta_star(self) -> np.ndarray:
        undiscounted = self.mrp.gamma == 1
        policy = self._way_out(np.arange(self.dim)) if undiscounted else self._greedy(self.reward)
        values = self._values(policy)
        while not np.array_equal(better := self._improved(values), policy):
            if undiscounted:
                self._way_out(better)
            higher = self._values(better)
            if (higher - values).sum() <= 0:  # The two differ only in how they break ties.
                break
            policy, values = better, higher
        q = self._q(values)
        if undiscounted:
            self._require_endings(q >= values[self.owner] - TIE * np.abs(values).max())
        return read_only(q)

    def _q(self, values: np.ndarray) -> np.ndarray:
        return self.reward + self.moves @ values

    def _values(self, policy: np.ndarray) -> np.ndarray:
        """The states' values under a policy, which is one pair for each state."""
        bellman = sparse.eye_array(len(policy)) - self.moves[policy]
        return linear.solve(bellman, self.reward[policy], "theta_star")

    def _improved(self, values: np.ndarray) -> np.ndarray:
        """A better policy, from looking many steps ahead, so that a far goal needs few solves."""
        for _ in range(LOOKAHEAD):
            values = np.maximum.reduceat(self._q(values), self.first)
        return self._greedy(self._q(values))

    def _greedy(self, q: np.ndarray) -> np.ndarray:
        return np.lexsort((-q, self.owner))[self.first]

    def _way_out(self, pairs: np.ndarray) -> np.ndarray:
        """For each state, one of `pairs` that may bring the episode's end a step nearer."""
        n, k = len(self.first), len(pairs)
        owners = sparse.csr_array((np.ones(k), (np.arange(k), self.owner[pairs])), (k, n))
        # The search runs backwards: from the end to a pair, to its state, to a pair that enters it.
        blocks = [
            [None, self.moves[pairs].T, sparse.csr_array((n, 1))],
            [owners, None, None],
            [None, self.ends[None, pairs], None],
        ]
        before = csgraph.breadth_first_order(sparse.block_array(blocks, format="csr"), n + k)[1][:n]
        self._refuse_endless(before < 0)
        return pairs[before - n]

    def _require_endings(self, greedy: np.ndarray) -> None:
        """Refuse a loop of greedy pairs. It would keep any value too high, so Q* is not unique."""
        looping, entering = greedy & ~self.ends, self.moves.tocsc()
        choices = np.bincount(self.owner, looping)
        leaving = np.flatnonzero(choices == 0).tolist()
        for state in leaving:  # The list grows: a pair that may enter such a state is in no loop.
            for pair in entering.indices[entering.indptr[state] : entering.indptr[state + 1]]:
                if looping[pair]:
                    looping[pair] = False
                    choices[self.owner[pair]] -= 1
                    if not choices[self.owner[pair]]:
                        leaving.append(self.owner[pair])
        self._refuse_endless(choices > 0)

    def _refuse_endless(self, endless: np.ndarray) -> None:
        if endless.any():
            named = self.mrp.states.names(self.state[self.first[endless]])
            raise InputError(
                f"gamma: found 1, and from state {named} an episode can go on for ever at no "
                "loss, so Q-learning has no single fixed point. Use a gamma below 1."
            )

    @property
    def cautions(self) -> list[str]:
        if not (unvisited := np.flatnonzero(self.stationary == 0)).size:
            return []
        return [
            f"In the long run the behaviour never takes {len(unvisited):,} of the {self.dim:,} "
            f"pairs, those of states {self.mrp.states.names(np.unique(self.state[unvisited]))}. "
            "Their Q is not learned, so param_error does not fall to 0; value_error ignores them."
        ]

    def objection(self, statistic: str) -> str | None:
        if statistic in ("potential", "bellman_error"):
            return "Q-learning's update is not linear, so it has no matrix A"
        return None

    def _quadratic(self, statistic: str) -> Quadratic:
        weights = sparse.diags_array(self.stationary, format="csr")
        return Quadratic(None if statistic == "param_error" else weights, self.theta_star)


@shared
def q_learning(facts: Facts) -> Optimal:
    if facts.mrp.available is None:
        raise InputError(
            "mrp: Q-learning needs actions, and this model has none. Build it with MRP.from_mdp "
            "or MRP.from_gymnasium, or pass action=... to MRP.from_outcomes."
        )
    return Optimal(facts.mrp, facts.mrp.available)
