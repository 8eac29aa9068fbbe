"""An Optax transformation as the update rule."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tdjax.methods.algorithm import Memory
from tdjax.methods.inputs.arguments import Optimiser
from tdjax.methods.own.orientation import orientation
from tdjax.methods.own.staging import Staged
from tdjax.problem.errors import InputError


class Transform(NamedTuple):
    """A transformation, traced and checked, whose updates always descend."""

    first: Staged
    step: Staged
    sign: np.ndarray  # −1 for a stage such as optax.clip, whose answer is still a gradient

    @classmethod
    def of(cls, transformation: Optimiser, dim: int, steps: int, dtype: type[np.floating]) -> Self:
        theta = np.zeros(dim, dtype)
        types = _state_types(transformation, theta)
        if steps >= 2**31 and np.dtype(np.int32) in jax.tree.leaves(types):
            raise InputError(
                f"transform: its 32-bit step counter cannot reach {steps:,}. "
                'Use dtype="float64", which widens it.'
            )

        def init(theta: Array) -> Memory:
            return jax.tree.map(jnp.asarray, transformation.init(theta), types)

        def update(gradient: Array, state: Memory, theta: Array) -> tuple[Array, Memory]:
            move, state = transformation.update(gradient, state, theta)
            return move.astype(dtype), jax.tree.map(jnp.asarray, state, types)

        with _refusing_failures():
            start = Staged.of(init, theta)
            step = Staged.of(update, theta, jax.eval_shape(start, theta), theta)
        return cls(start, step, np.asarray(orientation(start, step, theta), dtype))

    def init(self, theta: Array) -> Memory:
        return self.first(theta)

    def update(self, gradient: Array, state: Memory, theta: Array) -> tuple[Array, Memory]:
        """The move that descends, and the next state."""
        move, after = self.step(gradient, state, theta)
        return self.sign * move, after

    @staticmethod
    def output(theta: Array, state: Memory) -> Array:
        """The iterate to measure and to average. It is θ, unless the optimiser is schedule-free."""
        for part in _parts(state, "ScheduleFreeState"):
            if jax.tree.leaves(part.z):  # A masked optimiser holds no iterate.
                return (theta - (1 - part.b1) * part.z) / part.b1
        return theta


def _parts(state: Memory, kind: str) -> list[Memory]:
    """The states of one Optax class, however they are nested. A name spares importing Optax."""

    def matches(node: object) -> bool:
        return any(base.__name__ == kind for base in type(node).__mro__)

    return [*filter(matches, jax.tree.leaves(state, is_leaf=matches))]


@contextmanager
def _refusing_failures() -> Iterator[None]:
    """The transformation is the user's code, so its errors are errors of input."""
    try:
        yield
    except Exception as error:
        raise InputError(
            f"transform: it failed with {type(error).__name__}: {error}\nIt must be traceable, and "
            "work from a gradient, its state and the vector θ alone. TD(0) descends no loss, so it "
            "has no value for a line search or a plateau, and no Hessian. Choose another one."
        ) from error


def _state_types(transformation: Optimiser, theta: np.ndarray) -> Memory:
    """The dtype of each leaf of the running state. This refuses what no compiled run can follow."""
    with _refusing_failures():
        first = jax.eval_shape(transformation.init, theta)
    if _parts(first, "LookaheadState"):
        raise InputError(
            "transform: optax.lookahead needs a pair of fast and slow parameters, and θ is one "
            'vector. Pass its fast optimiser, with average="tail" to smooth the iterates.'
        )
    with _refusing_failures():
        trace = jax.make_jaxpr(transformation.update, return_shape=True)
        program, (move, later) = trace(theta, first, theta)
    if "random_bits" in str(program):
        raise InputError(
            "transform: it draws random numbers from a key of its own, so all runs would share "
            "one noise and would not be independent. Leave out the noise."
        )
    if jax.tree.map(np.shape, (theta, first)) != jax.tree.map(np.shape, (move, later)):
        raise InputError(
            "transform: its update is not of θ's shape, or its state changes shape as it runs, "
            "which a compiled loop cannot hold. Choose another one."
        )
    # JAX's widest integer, in place of Optax's 32-bit counters.
    counter = jax.dtypes.canonicalize_dtype(int)
    return jax.tree.map(lambda leaf: counter if leaf.dtype == np.int32 else leaf.dtype, later)
