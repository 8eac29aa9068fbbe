"""Linear TD(0), written once.

A vector is (d,) for one run. Several runs go side by side as (d, lanes), with scalars as (lanes,).
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from tdjax.methods.arithmetic import Sum, dot
from tdjax.methods.rule import Gains, Rule
from tdjax.methods.transform import Transform


class Transition(NamedTuple):
    """Z = (s, s′) as the learner sees it. The discount is 0 where an episode ends."""

    phi: Array
    reward: Array
    discount: Array
    next_phi: Array


class Learner(NamedTuple):
    theta: Sum
    total: Sum  # Σ w_t θ_t
    weight: Sum  # Σ w_t
    peak: Array  # max ‖θ_t‖²
    optimiser: Any  # the state of the rule's Optax transformation, if it has one


def td_error(theta: Array, z: Transition) -> Array:
    """r + γ φ(s′)ᵀθ − φ(s)ᵀθ. The paper's g(θ, Z) is this times φ(s)."""
    return z.reward + dot(z.discount * z.next_phi - z.phi, theta)


def start(rule: Rule, theta: Any) -> Learner:
    total, weight = Sum.of(jax.tree.map(jnp.zeros_like, theta)), Sum.of(jnp.zeros((), theta.dtype))
    optimiser = rule.transform and rule.transform.start(theta)
    return Learner(Sum.of(theta), total, weight, dot(theta, theta), optimiser)


def accumulate(learner: Learner, weight: Array) -> Learner:
    """θ_t joins the average. This comes before step t."""
    total = learner.total.plus(weight * Transform.output(learner.theta.value, learner.optimiser))
    return learner._replace(total=total, weight=learner.weight.plus(weight))


def step(rule: Rule, learner: Learner, z: Transition, gains: Gains) -> Learner:
    """θ ← Π(θ + η g(θ, Z) − η λ θ)."""
    theta, total, weight, peak, optimiser = learner
    eta, error = rule.scale * gains.stepsize, td_error(theta.value, z)
    if rule.transform is None:
        move = eta * error * z.phi
    else:
        move, optimiser = rule.transform.apply(error * z.phi, optimiser, theta.value, gains.kept)
        move = eta * move
    if rule.shrinkage is not None:
        move = move - eta * rule.shrinkage * theta.value
    theta = theta.plus(move)

    squared_norm = dot(theta.value, theta.value)
    if rule.radius is not None:
        factor, squared_norm = projection(rule, squared_norm, gains)
        theta = theta.times(factor)
    return Learner(theta, total, weight, jnp.maximum(peak, squared_norm), optimiser)


def projection(rule: Rule, squared_norm: Array, gains: Gains) -> tuple[Array, Array]:
    """The factor that brings θ into the ball, and its squared norm there."""
    outside = squared_norm > rule.radius**2
    if rule.thin is not None:  # A dropped transition leaves even a θ_0 outside the ball alone.
        outside &= gains.kept
    factor = jnp.where(outside, rule.radius / jnp.sqrt(squared_norm), 1)
    # An overflow stays in the peak: it is how a diverged run is known.
    return factor, jnp.where(outside & (squared_norm < jnp.inf), rule.radius**2, squared_norm)
