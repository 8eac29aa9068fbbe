"""A model's outcomes, as the transitions that one method's step receives."""

from typing import NamedTuple, Self

import jax
import numpy as np

from tdjax.methods.algorithm import Transition
from tdjax.methods.method import Method
from tdjax.problem.algebra import linear
from tdjax.problem.analysis import Facts
from tdjax.problem.model.outcomes import Outcomes
from tdjax.problem.solutions import Solution
from tdjax.problem.solutions.average import AverageReward
from tdjax.problem.solutions.optimal import Optimal


class Transitions(NamedTuple):
    """The outcomes that a method tells apart. Their features are looked up only by `at`."""

    facts: Facts
    has_features: bool
    iid: bool
    outcomes: Outcomes  # split by action and by restart state only if the step may read those
    goes_on: np.ndarray  # by outcome: whether the next step starts at its target

    @classmethod
    def of(cls, facts: Facts, method: Method, solution: Solution, iid: bool) -> Self:
        mrp, reads_actions = facts.mrp, method.own or isinstance(solution, Optimal)
        if (method.own or isinstance(solution, AverageReward)) and not iid:
            outcomes = mrp.unrolled_outcomes(reads_actions)
            goes_on = np.ones_like(outcomes.continues)
        else:
            outcomes = mrp.outcomes if reads_actions else mrp.chain.merged
            goes_on = outcomes.continues & (not iid)
        return cls(facts, method.takes_features, iid, outcomes, goes_on)

    @property
    def fresh(self) -> np.ndarray:
        """The law of the next step's state, after an outcome that does not go on."""
        mrp = self.facts.mrp
        return mrp.stationary if self.iid or mrp.restart is None else mrp.restart

    @property
    def example(self) -> Transition:
        """A single transition, to trace a step with."""
        return jax.tree.map(lambda field: field[0], self.at(np.arange(1)))

    def at(self, index: np.ndarray) -> Transition:
        """The transitions of these outcomes, along the first axis."""
        source, target, _, reward, continues, ratio, action = (x[index] for x in self.outcomes)
        mrp, phi = self.facts.mrp, self.facts.phi
        available = ~mrp.terminal[:, None] if mrp.available is None else mrp.available
        return Transition(
            phi=linear.dense(phi[source]) if self.has_features else None,
            reward=reward,
            discount=mrp.gamma * continues,
            next_phi=linear.dense(phi[target]) if self.has_features else None,
            ratio=ratio.astype(float),
            state=source.astype(np.uint32),
            next_state=target.astype(np.uint32),
            action=action.astype(np.uint32),
            next_actions=available[target],
            t=np.zeros(len(source), np.int64),
            uniform=np.zeros(len(source)),
        )
