"""The learner on sparse features, where a step costs by the non-zeros of two rows, not by d."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from tdjax.methods.algorithm import Memory, Transition
from tdjax.methods.learners.dense import projection, proposal
from tdjax.methods.learners.factored import Factored
from tdjax.methods.numerics.arithmetic import Sum
from tdjax.methods.numerics.lazy import Combination, LazyTrace, inner, read
from tdjax.methods.numerics.sparse_rows import RowPair
from tdjax.methods.rule import Gains, Rule


class SparseLearner(NamedTuple):
    """It has Learner's interface, and gives the same numbers up to rounding."""

    state: Factored
    weight: Sum  # Σ w_t
    peak: Array  # max ‖θ_t‖²
    optimiser: Memory  # This or the memory may have a LazyTrace, which stands for the state's.
    memory: Memory

    @classmethod
    def of(cls, rule: Rule, theta: Array) -> Self:
        lazy = Combination([None], [jnp.pad(theta, (0, 1))])
        optimiser, memory = rule.transform and rule.transform.init(lazy), rule.first_memory(lazy)
        state = Factored.of(
            theta,
            scales=rule.radius is not None or rule.shrinkage is not None,
            has_trace=_trace_in((optimiser, memory)) is not None,
            averages=rule.average != "last",
        )
        weight = Sum.of(jnp.zeros((), theta.dtype))
        return cls(state, weight, state.squared_norm.value, optimiser, memory)

    def step(self, rule: Rule, z: Transition, gains: Gains) -> "SparseLearner":
        """As `Learner.step`. Projection comes before the move, so that a huge one never enters."""
        state, weight, peak, optimiser, memory = self
        if rule.average != "last":
            state, weight = state.averaged(gains.weight), weight.plus(gains.weight)

        eta = rule.scale * gains.stepsize
        move, memory, optimiser = proposal(rule, state.theta, memory, optimiser, z, eta)
        if rule.shrinkage is not None:
            state = state.scaled(1 - eta * rule.shrinkage, eta * rule.shrinkage)
        to_trace = None
        if (trace := _trace_in((optimiser, memory))) and trace.row:  # The move is a LazyTrace too.
            state, to_trace = state.followed(move.factor, trace.factor), trace.row.factor
            move = move.row
        if isinstance(move, RowPair):
            state, move = state.moved(move.first), move.second

        if rule.radius is not None:
            gain = 2 * inner(move, state.theta) + move.squared_norm()
            # The gain can overflow to −∞, which must show as an overflow too.
            factor, squared_norm = projection(rule, abs(state.squared_norm.value + gain), gains)
            state, move = state.scaled(factor, 1 - factor), factor * move
        state = state.moved(move, to_trace)
        if rule.radius is None:
            squared_norm = state.squared_norm.value
        optimiser, memory = jax.tree.map(_renewed, (optimiser, memory), is_leaf=_is_trace)
        return SparseLearner(state, weight, jnp.maximum(peak, squared_norm), optimiser, memory)

    @property
    def weights(self) -> Combination:
        """θ_t, as a step receives it."""
        return self.state.theta

    @property
    def last(self) -> Array:
        return read(self.state.theta, lambda vector: vector[:-1])

    @property
    def iterate(self) -> Array:
        return self.last

    @property
    def sums(self) -> tuple[Array, Array]:
        return self.state.total.value[:-1], self.weight.value

    def restarted(self) -> Self:
        weight = jax.tree.map(jnp.zeros_like, self.weight)
        return self._replace(state=self.state.restarted(), weight=weight)


def _is_trace(node: object) -> bool:
    return isinstance(node, LazyTrace)


def _trace_in(memory: Memory) -> LazyTrace | None:
    return next(filter(_is_trace, jax.tree.leaves(memory, _is_trace)), None)


def _renewed(node: Memory) -> Memory:
    """The state has taken in what the step did to the trace."""
    return LazyTrace(jnp.ones_like(node.factor)) if _is_trace(node) else node
