"""Inner products, running sums and rare branches, as the update needs them in either precision."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self, TypeVar

import jax.numpy as jnp
from jax import Array, lax

T = TypeVar("T")


def dot(a: Array, b: Array) -> Array:
    """⟨a, b⟩ over axis 0. A matrix product would round to TF32 or bfloat16 on accelerators."""
    return (a * b).sum(0)


def when(condition: Array, change: Callable[[T], T], value: T) -> T:
    """`change(value)` if the condition holds, and else `value`.

    It is a loop of one round or none. Unlike `lax.cond`, that edits large arrays in place, and
    under `vmap` it costs nothing while no run needs it.
    """
    first: tuple[Any, T] = condition, value
    return lax.while_loop(lambda x: x[0], lambda x: (False, change(x[1])), first)[1]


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

    def since(self, earlier: "Sum") -> Array:
        """What has been added to an earlier state of this sum."""
        if self.residue is None or earlier.residue is None:
            return self.value - earlier.value
        return (self.value - earlier.value) + (self.residue - earlier.residue)
