"""The learner that suits any algorithm. Each of its steps touches all of θ."""

from functools import partial
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from tdjax.methods.algorithm import Memory, Transition
from tdjax.methods.numerics.arithmetic import Sum, dot, when
from tdjax.methods.numerics.lazy import Combination, Vector, Weights
from tdjax.methods.numerics.sparse_rows import SparseRow
from tdjax.methods.own.transform import Transform
from tdjax.methods.rule import Gains, Rule

NEAR = 0.7  # of the squared radius


class Learner(NamedTuple):
    """One run's θ, with all that its method keeps beside θ."""

    theta: Sum
    total: Sum  # Σ w_t θ_t
    weight: Sum  # Σ w_t
    peak: Array  # max ‖θ_t‖²
    optimiser: Memory  # the state of the rule's Optax transformation, if it has one
    memory: Memory

    @classmethod
    def of(cls, rule: Rule, theta: Array) -> Self:
        total, weight = Sum.of(jnp.zeros_like(theta)), Sum.of(jnp.zeros((), theta.dtype))
        optimiser = rule.transform and rule.transform.init(theta)
        memory = rule.first_memory(theta)
        return cls(Sum.of(theta), total, weight, dot(theta, theta), optimiser, memory)

    def step(self, rule: Rule, z: Transition, gains: Gains) -> "Learner":
        """θ_t joins the average, and then θ ← Π(θ + increment − η λ θ)."""
        theta, total, weight, peak, optimiser, _ = self
        eta = rule.scale * gains.stepsize
        move, memory, optimiser = proposal(rule, theta.value, self.memory, optimiser, z, eta)
        if rule.thin is not None:  # A dropped transition changes nothing.
            idle = jnp.zeros_like(move), self.memory, self.optimiser
            move, memory, optimiser = jax.tree.map(
                partial(jnp.where, gains.kept), (move, memory, optimiser), idle
            )
        move = rule.with_shrinkage(move, theta.value, eta)
        # Written here, the sums keep the processor busy while it waits for the TD error.
        if rule.average != "last":
            total, weight = total.plus(gains.weight * self.iterate), weight.plus(gains.weight)
        theta = theta.plus(move)

        squared_norm = dot(theta.value, theta.value)
        if rule.radius is not None:
            # A branch on being near the sphere is well predicted; one on being outside it is not.
            is_near = squared_norm > NEAR * rule.radius**2
            project = partial(_projected, rule, gains)
            theta, squared_norm = when(is_near, project, (theta, squared_norm))
        return Learner(theta, total, weight, jnp.maximum(peak, squared_norm), optimiser, memory)

    @property
    def weights(self) -> Array:
        """θ_t, as a step receives it."""
        return self.theta.value

    @property
    def last(self) -> Array:
        """θ_t."""
        return self.theta.value

    @property
    def iterate(self) -> Array:
        """What is measured and averaged. It is θ_t, unless the optimiser is schedule-free."""
        return Transform.output(self.theta.value, self.optimiser)

    @property
    def sums(self) -> tuple[Array, Array]:
        """Σ w_t θ_t and Σ w_t."""
        return self.total.value, self.weight.value

    def restarted(self) -> "Learner":
        """With both sums back at zero."""
        total, weight = jax.tree.map(jnp.zeros_like, (self.total, self.weight))
        return self._replace(total=total, weight=weight)


def proposal(
    rule: Rule, theta: Weights, memory: Memory, optimiser: Memory, z: Transition, eta: Array
) -> tuple[Vector, Memory, Memory]:
    """θ's increment, from the algorithm and any optimiser, and the next state of each."""

    def step(eta: Array) -> tuple[Vector, Memory]:
        move, later = rule.step(theta, memory, z, eta)
        if isinstance(move, SparseRow) and not isinstance(theta, Combination):
            return move.dense_like(theta), later
        return move, later

    move, later = step(eta)
    if rule.transform is not None:  # An optimiser descends, and TD moves along g.
        move, optimiser = rule.transform.update(-1 * step(jnp.ones_like(eta))[0], optimiser, theta)
        move = eta * move
    return move, later, optimiser


def _projected(rule: Rule, gains: Gains, state: tuple[Sum, Array]) -> tuple[Sum, Array]:
    theta, squared_norm = state
    factor, squared_norm = projection(rule, squared_norm, gains)
    return theta.shrunk(factor, 1 - factor), squared_norm


def projection(rule: Rule, squared_norm: Array, gains: Gains) -> tuple[Array, Array]:
    """The factor that brings θ into the ball, and its squared norm there."""
    outside = squared_norm > rule.radius**2
    if rule.thin is not None:  # A dropped transition leaves even a θ_0 outside the ball alone.
        outside &= gains.kept
    factor = jnp.where(outside, rule.radius / jnp.sqrt(squared_norm), 1)
    # An overflow stays in the peak: it is how a diverged run is known.
    return factor, jnp.where(outside & (squared_norm < jnp.inf), rule.radius**2, squared_norm)
