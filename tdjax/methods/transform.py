"""An Optax transformation as the update rule."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from tdjax.methods.staging import Staged
from tdjax.problem.errors import InputError

PROBE_STEPS = 10**6


class Transform(NamedTuple):
    init: Staged
    update: Staged
    sign: Any  # −1 if the transformation leaves the turn from gradient to descent to its caller

    @classmethod
    def of(cls, transformation: Any, dim: int, steps: int, dtype: Any) -> Self:
        theta = np.zeros(dim, dtype)
        # JAX's widest integer, in place of Optax's 32-bit counters.
        counter = jax.dtypes.canonicalize_dtype(int)

        def settled(state: Any) -> Any:
            def cast(leaf: Array) -> Array:
                wanted = {"i": counter, "f": dtype}.get(leaf.dtype.kind, leaf.dtype)
                return leaf.astype(wanted)

            return jax.tree.map(lambda leaf: cast(jnp.asarray(leaf)), state)

        def update(gradient: Array, state: Any, theta: Array) -> tuple[Array, Any]:
            move, state = transformation.update(gradient, state, theta)
            return move.astype(dtype), settled(state)

        init = Staged.of(lambda theta: settled(transformation.init(theta)), theta)
        state = jax.eval_shape(init, theta)
        if steps >= 2**31 and any(leaf.dtype == np.int32 for leaf in jax.tree.leaves(state)):
            raise InputError(
                f"transform: its 32-bit step counter cannot reach {steps:,}. "
                'Use dtype="float64", which widens it.'
            )
        staged = Staged.of(update, theta, state, theta)
        response = float(_first_response(init, staged, theta))
        if not abs(response) > 0:
            raise InputError(
                f"transform: it answered a constant gradient with {response:g} for "
                f"{PROBE_STEPS:,} steps, so its sign is unknown. Check its learning rate."
            )
        return cls(init, staged, np.asarray(-np.sign(response), dtype))

    def start(self, theta: Array) -> Any:
        return _over_lanes(self.init, theta.ndim)(theta)

    def apply(self, g: Array, state: Any, theta: Array, kept: Array) -> tuple[Array, Any]:
        """Optax descends, and TD(0) moves along g: its gradient is −g."""
        move, after = _over_lanes(self.update, theta.ndim)(-g, state, theta)
        return self.sign * move, jax.tree.map(lambda a, b: jnp.where(kept, a, b), after, state)


def _over_lanes(function: Any, ndim: int) -> Any:
    """Norms and states belong to one run each."""
    return function if ndim == 1 else jax.vmap(function, in_axes=-1, out_axes=-1)


@jax.jit
def _first_response(init: Staged, update: Staged, theta: Array) -> Array:
    """Negative for an optimiser such as adam(1e-3); positive for a stage such as clip(1.0).

    A warm-up or an accumulator answers 0 at first. The large gradient drowns any added noise.
    """

    def probe(carry: tuple[Array, Array, Any]) -> tuple[Array, Array, Any]:
        count, _, state = carry
        move, state = update(jnp.full_like(theta, 1e6), state, theta)
        return count + 1, move.sum(), state

    first = jnp.int32(0), jnp.zeros((), theta.dtype), init(theta)
    return lax.while_loop(lambda c: (c[0] < PROBE_STEPS) & (c[1] == 0), probe, first)[1]
