"""Inner products, running sums and rare branches, as the update needs them in either precision."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

T = TypeVar("T")
# JAX cannot run a loop of unknown length backwards. Inside `with static_loops(True)`, none is made.
static_loops = jax.make_user_context(False)


def dot(a: Array, b: Array) -> Array:
    """⟨a, b⟩ over axis 0. A matrix product would round to TF32 or bfloat16 on accelerators."""
    return (a * b).sum(0)


def smaller(a: Array | np.ndarray, b: float) -> Array | np.ndarray:
    """The minimum, for a recipe: in float64 on the host, unless `a` is traced."""
    return (jnp if isinstance(a, Array) else np).minimum(a, b)


def when(condition: Array, change: Callable[[T], T], value: T) -> T:
    """`change(value)` if the condition holds, and else `value`.

    It is a loop of one round or none. Unlike `lax.cond`, that edits large arrays in place, and
    under `vmap` it costs nothing while no run needs it.
    """
    if static_loops.value:
        return lax.cond(condition, change, lambda same: same, value)
    first: tuple[Array | bool, T] = condition, value
    return lax.while_loop(lambda x: x[0], lambda x: (False, change(x[1])), first)[1]


def repeat(count: Array, most: int, change: Callable[[Array, T], T], value: T) -> T:
    """`value = change(i, value)` for each i below `count`. A static loop has `most` rounds."""
    if not static_loops.value:
        return lax.fori_loop(np.uint32(0), count, change, value)

    def if_due(value: T, i: Array) -> tuple[T, None]:
        return when(i < count, partial(change, i), value), None

    return lax.scan(if_due, value, jnp.arange(most, dtype=jnp.uint32))[0]


class Sum(NamedTuple):
    """A running sum. In float32 it keeps what rounding drops (Kahan), so tiny steps add up."""

    value: Array
    residue: Array | None

    @classmethod
    def of(cls, value: Array) -> Self:
        return cls(value, jnp.zeros_like(value) if value.dtype == jnp.float32 else None)

    def plus(self, term: Array) -> "Sum":
        if self.residue is None:
            return Sum(self.value + term, None)
        term = term + self.residue
        value = self.value + term
        return Sum(value, term - (value - self.value))

    def times(self, factor: Array) -> "Sum":
        return Sum(self.value * factor, None if self.residue is None else self.residue * factor)

    def shrunk(self, factor: Array, loss: Array) -> "Sum":
        """factor · sum = sum − loss · sum. In float32, a factor near 1 would round the loss."""
        if self.residue is None:
            return self.times(factor)
        slight = abs(loss) < 0.5
        move = jnp.where(slight, -loss, 0) * self.value
        return self.times(jnp.where(slight, 1, factor)).plus(move)

    def since(self, earlier: "Sum") -> Array:
        """What has been added to an earlier state of this sum."""
        if self.residue is None or earlier.residue is None:
            return self.value - earlier.value
        return (self.value - earlier.value) + (self.residue - earlier.residue)
