"""The learner on sparse features, where a step costs by the non-zeros of two rows, not by d."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from tdjax.methods.algorithm import Transition
from tdjax.methods.learners.dense import projection
from tdjax.methods.numerics.arithmetic import Sum, dot, when
from tdjax.methods.numerics.indexing import take
from tdjax.methods.rule import Gains, Rule


class SparseLearner(NamedTuple):
    """A coordinate joins the average only when it moves, with all the weight since it last did."""

    theta: Sum  # with the spare coordinate, as the next two have
    total: Sum  # Σ w_t θ_t, up to each coordinate's last move
    stamp: Sum  # Σ w_t at that move
    weight: Sum  # Σ w_t
    squared_norm: Sum  # Its error is relative to the peak, and so never shows in the peak.
    peak: Array

    @classmethod
    def of(cls, rule: Rule, theta: Array) -> Self:
        theta, norm = jnp.pad(theta, (0, 1)), dot(theta, theta)
        zeros, zero = Sum.of(jnp.zeros_like(theta)), Sum.of(jnp.zeros_like(norm))
        return cls(Sum.of(theta), zeros, zeros, zero, Sum.of(norm), norm)

    def step(self, rule: Rule, z: Transition, gains: Gains) -> "SparseLearner":
        learner = self
        if rule.average != "last":
            learner = self._replace(weight=self.weight.plus(gains.weight))
        eta = rule.scale * gains.stepsize
        move, _ = rule.step(self.theta.value, None, z, eta)
        if rule.shrinkage is not None:
            learner = learner._rescaled(1 - eta * rule.shrinkage, eta * rule.shrinkage)
        learner = move.visit(lambda columns, values, x: x._moved(columns, values), learner)

        squared_norm = learner.squared_norm.value
        if rule.radius is not None:
            factor, squared_norm = projection(rule, squared_norm, gains)
            learner = learner._rescaled(factor, 1 - factor)
        return learner._replace(peak=jnp.maximum(self.peak, squared_norm))

    def _moved(self, columns: Array, move: Array) -> "SparseLearner":
        theta, total, stamp = jax.tree.map(lambda x: take(x, columns), self[:3])
        part = self._replace(theta=theta, total=total, stamp=stamp)._settled()
        norm = self.squared_norm.plus(dot(move, 2 * part.theta.value + move))
        parts = part.theta.plus(move), part.total, part.stamp
        theta, total, stamp = jax.tree.map(
            lambda x, new: x.at[columns].set(new, mode="clip", wrap_negative_indices=False),
            self[:3],
            parts,
        )
        return SparseLearner(theta, total, stamp, self.weight, norm, self.peak)

    def _settled(self) -> "SparseLearner":
        """With every coordinate's total brought up to date."""
        total = self.total.plus(self.weight.since(self.stamp) * self.theta.value)
        stamp = jax.tree.map(lambda x: jnp.full_like(total.value, x), self.weight)
        return self._replace(total=total, stamp=stamp)

    def _rescaled(self, factor: Array, loss: Array) -> "SparseLearner":
        """θ ← factor · θ = θ − loss · θ, by whichever is accurate. It touches all of θ."""

        def rescale(learner: SparseLearner) -> SparseLearner:
            theta, slight = learner.theta, loss < 0.5
            move = jnp.where(slight, -loss, 0) * theta.value
            theta = theta.times(jnp.where(slight, 1, factor)).plus(move)
            norm = Sum.of(dot(theta.value, theta.value))
            return learner._settled()._replace(theta=theta, squared_norm=norm)

        return when(loss > 0, rescale, self)

    @property
    def last(self) -> Array:
        return self.theta.value[:-1]

    @property
    def iterate(self) -> Array:
        return self.last

    @property
    def memory(self) -> None:
        """A sparse step has none."""

    @property
    def sums(self) -> tuple[Array, Array]:
        return self._settled().total.value[:-1], self.weight.value

    def restarted(self) -> "SparseLearner":
        total, stamp, weight = jax.tree.map(jnp.zeros_like, (self.total, self.stamp, self.weight))
        return self._replace(total=total, stamp=stamp, weight=weight)
