"""How a stepsize changes with the number of updates made."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tdjax.methods.inputs.arguments import Schedule
from tdjax.methods.own.staging import Staged
from tdjax.problem.errors import InputError

MAX_TABULATED = 10**7
Steps = TypeVar("Steps", Array, np.ndarray)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Decay:
    """Any built-in schedule: (t + 1)^−power log(t + 3)^−log_power exp(−rate t) (t + t0)^−nu."""

    power: float = field(default=0, metadata={"static": True})  # a multiple of ½
    log_power: int = field(default=0, metadata={"static": True})
    rate: float | None = None
    nu: float | None = None
    t0: float | None = None

    def __call__(self, t: Steps) -> Steps:
        xp = jnp if isinstance(t, Array) else np  # NumPy compiles nothing.
        decay = 1 / (xp.sqrt(t + 1) ** round(2 * self.power) * xp.log(t + 3) ** self.log_power)
        decay = decay if self.nu is None or self.t0 is None else decay * (t + self.t0) ** -self.nu
        return decay if self.rate is None else decay * xp.exp(-self.rate * t)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Tabulated:
    """The values of a function that JAX cannot trace."""

    values: np.ndarray

    def __call__(self, t: Array) -> Array:
        return jnp.take(self.values, t.astype(jnp.int32), mode="clip")


def staged_schedule(
    schedule: Schedule, updates: int, dtype: type[np.floating]
) -> Callable[[Array], Array]:
    """`schedule` as a pytree, after a check of its values.

    It receives t as a float, which does not wrap at 2³¹ as Optax's counter would.
    """
    if isinstance(schedule, Decay):
        return jax.tree.map(lambda number: np.asarray(number, dtype), schedule)
    try:
        staged = Staged.of(lambda t: jnp.asarray(schedule(t), dtype).reshape(()), dtype(0))
    except (TypeError, IndexError):  # It uses math, NumPy, `if` or a list.
        return _tabulated(schedule, updates, dtype)
    times = np.round(np.geomspace(1, updates, 64)) - 1
    _check(times, np.asarray(_evaluate(staged, times.astype(dtype))))
    return staged


@jax.jit
def _evaluate(schedule: Staged, times: Array) -> Array:
    return jax.vmap(schedule)(times)


def _tabulated(schedule: Schedule, updates: int, dtype: type[np.floating]) -> Tabulated:
    if updates > MAX_TABULATED:
        raise InputError(
            f"stepsize: JAX cannot trace this function, so it is tabulated, which works up to "
            f"{MAX_TABULATED:,} updates, not {updates:,}. Write it with jax.numpy."
        )
    try:
        values = np.fromiter(map(schedule, range(updates)), dtype, updates)
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"stepsize: the function raised {error!r}. It must give one number for each "
            f"t from 0 to {updates - 1}."
        ) from error
    _check(np.arange(updates), values)
    # Horizons share a few table sizes, and so their compiled code.
    size = max(2**17, 1 << (updates - 1).bit_length())
    return Tabulated(np.pad(values, (0, size - updates), mode="edge"))


def _check(times: np.ndarray, values: np.ndarray) -> None:
    finite = np.isfinite(values)
    rounding = 1e-6 * values.max(where=finite, initial=0)  # A decay to 0 may end just below it.
    if (bad := np.flatnonzero(~finite | (values < -rounding))).size:
        raise InputError(
            f"stepsize: found {values[bad[0]]:g} at t = {times[bad[0]]:.0f}. A stepsize is finite "
            "and not negative, and t starts at 0."
        )
