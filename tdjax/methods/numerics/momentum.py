"""The optimiser of `sun`. It has Optax's interface, and also takes sparse gradients."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array, lax

from tdjax.methods.numerics.arithmetic import Sum
from tdjax.methods.numerics.lazy import Vector, Weights, squared_norm, zero_trace

State = tuple[Vector, Sum]  # m and v


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class AdaptiveMomentum:
    """m ← β m + (1 − β) g and v ← v + ‖g‖². The update is −m / √(v + ε)."""

    beta: Array
    epsilon: Array

    def init(self, theta: Weights) -> State:
        return zero_trace(theta), Sum.of(jnp.zeros((), theta.dtype))

    def update(self, gradient: Vector, state: State, theta: Weights) -> tuple[Vector, State]:
        m, v = state
        m, v = self.beta * m + (1 - self.beta) * gradient, v.plus(squared_norm(gradient))
        return -lax.rsqrt(v.value + self.epsilon) * m, (m, v)
