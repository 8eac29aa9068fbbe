"""Average-reward TD, which learns values only up to a constant."""

from functools import cached_property

import numpy as np
from scipy import sparse

from tdjax.problem.algebra import linear
from tdjax.problem.algebra.span import Span
from tdjax.problem.markov.elimination import without_diagonal
from tdjax.problem.solutions import traces
from tdjax.problem.solutions.formulas import centred
from tdjax.problem.solutions.projected import Projected
from tdjax.problem.solutions.values import Values


class CentredValues(Values):
    """The differential values, against features whose mean under π is taken off."""

    @cached_property
    def gain(self) -> float:
        """g*, the reward of an average step."""
        return float(self.facts.stationary @ self.facts.mrp.mean_reward)

    @cached_property
    def excess(self) -> np.ndarray:
        """r̄ − g*."""
        return self.facts.mrp.mean_reward - self.gain

    @cached_property
    def laplacian(self) -> sparse.csr_array:
        """I − P, where P includes the restarts."""
        outcomes, n = self.facts.mrp.unrolled_outcomes(), self.facts.mrp.n_states
        P = sparse.csr_array((outcomes.probability, (outcomes.source, outcomes.target)), (n, n))
        moves = without_diagonal(P)
        return sparse.csr_array(sparse.diags_array(moves.sum(axis=1)) - moves)

    @cached_property
    def span(self) -> Span:
        pi, visited = self.facts.stationary, self.facts.span.visited
        phi = np.zeros((len(pi), self.facts.dim))
        phi[visited] = centred(traces.dense_rows(self.facts, "average-reward TD"), pi[visited])
        return Span(phi, pi)

    @cached_property
    def true(self) -> np.ndarray:
        """The h with h = r̄ − g* + Ph and mean 0, found by holding one state's at 0."""
        pi, h = self.facts.stationary, np.zeros(self.facts.mrp.n_states)
        free = (pi > 0) & (np.arange(len(pi)) != pi.argmax())
        h[free] = linear.solve(linear.block(self.laplacian, free), self.excess[free], "true_error")
        return h - pi @ h

    @property
    def why_many_weights(self) -> str | None:
        spans_constants = self.span.basis.sum() < self.facts.span.basis.sum()
        if spans_constants:
            return "the features span the constants, which average-reward TD leaves undetermined"
        return super().why_many_weights


class AverageReward(Projected):
    """TD(λ)'s equations with P for K, and r̄ − g* for r̄."""

    values: CentredValues

    def __init__(self, values: CentredValues, lam: float):
        super().__init__(values.facts, lam)
        self.values = values

    @property
    def bellman(self) -> sparse.csr_array:
        return self.values.laplacian

    @property
    def reward(self) -> np.ndarray:
        return self.values.excess

    @cached_property
    def equations(self) -> tuple[np.ndarray, np.ndarray]:
        rows = self.values.span.phi[self.W > 0]  # A and b ignore a constant added to a feature.
        return traces.equations(rows, self.bellman, self.reward, self.W, self.lam)
