"""Linear TD(0) for one run, with its average and the largest norm that θ has had."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array

from tdjax.methods.arithmetic import Sum, dot
from tdjax.methods.rule import Gains, Rule
from tdjax.methods.transform import Transform


class Transition(NamedTuple):
    """Z = (s, s′) as the learner sees it. The discount is 0 where an episode ends."""

    phi: Any
    reward: Array
    discount: Array
    next_phi: Any


def td_error(theta: Array, z: Transition) -> Array:
    """r + γ φ(s′)ᵀθ − φ(s)ᵀθ. The paper's g(θ, Z) is this times φ(s)."""
    return z.reward + dot(z.discount * z.next_phi - z.phi, theta)


class Learner(NamedTuple):
    theta: Sum
    total: Sum  # Σ w_t θ_t
    weight: Sum  # Σ w_t
    peak: Array  # max ‖θ_t‖²
    optimiser: Any  # the state of the rule's Optax transformation, if it has one

    @classmethod
    def of(cls, rule: Rule, theta: Array) -> Self:
        total, weight = Sum.of(jnp.zeros_like(theta)), Sum.of(jnp.zeros((), theta.dtype))
        optimiser = rule.transform and rule.transform.start(theta)
        return cls(Sum.of(theta), total, weight, dot(theta, theta), optimiser)

    def step(self, rule: Rule, z: Transition, gains: Gains) -> "Learner":
        """θ_t joins the average, and then θ ← Π(θ + η g(θ, Z) − η λ θ)."""
        theta, total, weight, peak, optimiser = self
        if rule.average != "last":
            total, weight = total.plus(gains.weight * self.iterate), weight.plus(gains.weight)

        eta, error = rule.scale * gains.stepsize, td_error(theta.value, z)
        if rule.transform is None:
            move = eta * error * z.phi
        else:
            move, optimiser = rule.transform.apply(
                error * z.phi, optimiser, theta.value, gains.kept
            )
            move = eta * move
        if rule.shrinkage is not None:
            move = move - eta * rule.shrinkage * theta.value
        theta = theta.plus(move)

        squared_norm = dot(theta.value, theta.value)
        if rule.radius is not None:
            factor, squared_norm = projection(rule, squared_norm, gains)
            theta = theta.times(factor)
        return Learner(theta, total, weight, jnp.maximum(peak, squared_norm), optimiser)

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


def projection(rule: Rule, squared_norm: Array, gains: Gains) -> tuple[Array, Array]:
    """The factor that brings θ into the ball, and its squared norm there."""
    outside = squared_norm > rule.radius**2
    if rule.thin is not None:  # A dropped transition leaves even a θ_0 outside the ball alone.
        outside &= gains.kept
    factor = jnp.where(outside, rule.radius / jnp.sqrt(squared_norm), 1)
    # An overflow stays in the peak: it is how a diverged run is known.
    return factor, jnp.where(outside & (squared_norm < jnp.inf), rule.radius**2, squared_norm)
