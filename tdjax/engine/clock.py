"""A step count in two 32-bit words, exact whether or not JAX has 64-bit types enabled."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jax import Array


class Clock(NamedTuple):
    high: Any  # uint32, as is `low`: NumPy's scalars or arrays on the host, JAX's on a device
    low: Any

    @classmethod
    def at(cls, steps: npt.ArrayLike) -> "Clock":
        wide = np.asarray(steps, np.uint64)
        return cls((wide >> 32).astype(np.uint32), wide.astype(np.uint32))

    def next(self) -> "Clock":
        low = self.low + 1
        return Clock(self.high + (low == 0).astype(jnp.uint32), low)

    def since(self, start: "Clock", dtype: npt.DTypeLike) -> tuple[Array, Array]:
        """Whether `start` has come, and the steps since then as a float: 0 if it has not."""
        borrows = self.low < start.low
        has_come = (self.high > start.high) | ((self.high == start.high) & ~borrows)
        gap = Clock(self.high - start.high - borrows.astype(jnp.uint32), self.low - start.low)
        return has_come, jnp.where(has_come, gap.as_float(dtype), 0)

    def as_integer(self, dtype: npt.DTypeLike) -> Array:
        """The step, as an integer with as many bits as the floats of `dtype`."""
        if dtype == np.float32:
            return self.low.astype(jnp.int32)
        return self.high.astype(jnp.int64) << 32 | self.low.astype(jnp.int64)

    def as_float(self, dtype: npt.DTypeLike) -> Array:
        return self.high.astype(dtype) * 2.0**32 + self.low.astype(dtype)
