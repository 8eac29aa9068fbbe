"""One method on one problem, taken through the recursion from checkpoint to checkpoint."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple, Self

import jax
import numpy as np

from tdjax.engine.experiment import Experiment
from tdjax.limits.transitions import Transitions
from tdjax.methods.method import Method
from tdjax.methods.rule import Rule
from tdjax.problem.solutions import Solution
from tdjax.studies.moments.recursion import Chain, Moments, advance

CALL_WORK = 10**8  # in one device call, so that Ctrl-C is heard
STEP_OVERHEAD = 5000  # a step's fixed cost, in numbers updated


class Part(NamedTuple):
    """One method, with its sweep, on one problem."""

    method: Method
    rule: Rule
    solutions: list[Solution]  # by variant
    transitions: Transitions
    theta0: np.ndarray
    theta0_scale: np.ndarray
    start_law: np.ndarray
    size: int  # of θ and the memory together

    @classmethod
    def of(cls, experiment: Experiment, chain: int, matrix: int, index: int) -> Self:
        method, rule = experiment.methods[index], experiment.rules[chain][index][matrix]
        row, facts = experiment.solutions[chain][matrix], experiment.facts[chain][matrix]
        solutions = [row[k] for k in experiment.variants_by_method[index]]
        transitions = Transitions.of(facts, method, solutions[0], experiment.sampling == "iid")
        theta0, scales = experiment.theta0[chain][matrix], experiment.theta0_scale
        scale = scales[chain][matrix] if scales else 0 * theta0
        memory = jax.eval_shape(variant_of(rule, 0).first_memory, theta0)
        size = len(theta0) + sum(leaf.size for leaf in jax.tree.leaves(memory))
        law = experiment.start_laws[chain]
        return cls(method, rule, solutions, transitions, theta0, scale, law, size)

    @property
    def entries(self) -> int:
        """The numbers that each state holds, and that each outcome updates."""
        return (self.size + 1 + len(self.theta0)) * (self.size + 1)

    @property
    def step_work(self) -> int:
        return len(self.transitions.goes_on) * self.entries + STEP_OVERHEAD

    def follow(
        self, times: list[int], done: Callable[[int], None]
    ) -> Iterator[list[tuple[np.ndarray, ...]]]:
        """For each variant, by checkpoint: the mean and covariance of the output, and of θ_T."""
        chain = jax.device_put(Chain.of(self.transitions, self.size))
        staged = self.rule.staged(len(self.theta0), times[-1], np.float64)
        if staged.average != "stepsize":  # The other three weigh alike, and share compiled code.
            staged = replace(staged, average="uniform")
        for index in range(len(self.solutions)):
            yield [*self._rows(chain, jax.device_put(variant_of(staged, index)), times, done)]

    def _rows(
        self, chain: Chain, rule: Rule, times: list[int], done: Callable[[int], None]
    ) -> Iterator[tuple[np.ndarray, ...]]:
        stride = max(1, CALL_WORK // self.step_work)

        def run(state: Moments, first: int, last: int) -> Moments:
            for t in range(first, last, stride):
                state = jax.block_until_ready(advance(chain, rule, state, t, min(t + stride, last)))
                done(self.step_work * min(stride, last - t))
            return state

        state, now = Moments.start(self.theta0, self.theta0_scale, self.start_law, self.size), 0
        for time in times:
            # Tail windows overlap, so each one branches off where it opens.
            opens = self.rule.first_averaged(time)
            state, now = run(state, now, opens or time), opens or time
            end = run(state.with_empty_average(), opens, time) if opens else state
            with np.errstate(all="ignore"):
                row = *end.average(), *end.last()
            yield row


def variant_of(rule: Rule, index: int) -> Rule:
    return rule.map_swept(lambda number: np.broadcast_to(number, rule.scale.shape)[index])
