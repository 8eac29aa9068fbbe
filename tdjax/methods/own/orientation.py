"""Whether an Optax transformation returns an update to add, or a gradient still to be negated.

Optax does not say, so we compare its answers to a gradient and to the opposite gradient. Their
difference leaves out what is not owed to the gradient, such as weight decay; their sum keeps it.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from tdjax.methods.own.staging import Staged
from tdjax.problem.errors import InputError

MAX_SILENT_STEPS = 10**6  # a warm-up or an accumulator answers 0 at first
ANSWERS = 256  # steps compared, from the first answer on
FAR = 1e12  # a θ outside any set that a constraint keeps to
# The sizes of θ and of the gradient. Two cases tell the sign, and two find a constraint.
THETAS, GRADIENTS = (0, 0, FAR, -FAR), (1, 1e6, FAR, FAR)


def orientation(init: Staged, update: Staged, theta: np.ndarray) -> int:
    """+1 for an optimiser such as adam(0.01), −1 for a stage such as clip(1.0); or a refusal."""
    descends, ascends, pulls_in = map(bool, _answers(init, update, theta))
    if descends and ascends:
        raise InputError(
            "transform: under a constant gradient some of its steps descend and others ascend, as "
            "those of optax.contrib.sam do, so its sign is unknown. Use one that keeps a direction."
        )
    if pulls_in and not descends:
        raise InputError(
            "transform: it constrains an update, as optax.keep_params_nonnegative does, but no "
            "optimiser comes before it. Write td(optax.chain(optax.sgd(stepsize), constraint))."
        )
    if not (descends or ascends):
        raise InputError(
            f"transform: for {MAX_SILENT_STEPS:,} steps it gave NaN or ignored the gradient, so "
            "its sign is unknown. Check its learning rate and its other numbers."
        )
    return 1 if descends else -1


@jax.jit
def _answers(init: Staged, update: Staged, theta: Array) -> Array:
    """Whether any step went against the gradient, went along it, or pulled a far θ towards 0."""
    direction = jnp.linspace(1, 2, len(theta), dtype=theta.dtype)
    thetas = jnp.outer(jnp.array(THETAS * 2, theta.dtype), direction)
    gradients = jnp.outer(jnp.array(GRADIENTS, theta.dtype), direction)

    def step(carry: tuple) -> tuple:
        count, answers, seen, states = carry
        moves, states = jax.vmap(update)(jnp.vstack([gradients, -gradients]), states, thetas)
        plus, minus = jnp.split((moves * direction).mean(axis=1), 2)
        along, inwards = (plus - minus)[:2], -(plus + minus)[2:] / jnp.array(THETAS[2:])
        seen |= jnp.array([(along < 0).any(), (along > 0).any(), (inwards > 1e-6).any()])
        return count + 1, answers + seen[:2].any(), seen, states

    def unfinished(carry: tuple) -> Array:
        count, answers, *_ = carry
        return (count < MAX_SILENT_STEPS) & (answers < ANSWERS)

    first = jnp.int32(0), jnp.int32(0), jnp.zeros(3, bool), jax.vmap(init)(thetas)
    return lax.while_loop(unfinished, step, first)[2]
