"""The intervals for θ* that one run builds as it goes, round its average since the burn-in.

With e = θ − θ*, S_n is the sum of the first n errors after the burn-in. Random scaling needs
Σ (S_n − n S_N / N)², and expanding that square would cancel. So a run fits the line S_n ≈ slope · n
as it goes, and keeps the fit's squared residuals, which only grow.
"""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jax import Array

from tdjax.engine import AnyArray
from tdjax.engine.clock import Clock
from tdjax.engine.timeline.batches import BatchMark
from tdjax.methods.numerics.arithmetic import Sum, dot
from tdjax.methods.numerics.indexing import take, with_row
from tdjax.problem.errors import InputError
from tdjax.problem.parameters import direction_of, whole

KINDS = ("batch_means", "random_scaling")  # Each is recorded as its standard error.
VARIABLES = ("average_error", *KINDS)
BATCHES = 20
MAX_BATCH_ENDS = 200_000  # of all checkpoints together


class Options(NamedTuple):
    """The arguments of `simulate` that shape the intervals, checked."""

    burn_in: int
    batches: int
    direction: np.ndarray | None  # None for an interval in each coordinate

    @classmethod
    def of(
        cls,
        record: Set[str],
        left_out: Mapping[str, str],
        times: np.ndarray,
        dim: int,
        burn_in: int | None = None,
        batches: int | None = None,
        direction: npt.ArrayLike | None = None,
    ) -> Self | None:
        """None unless intervals are recorded. `left_out` says why a statistic has no meaning."""
        if "intervals" not in record:
            given = {"burn_in": burn_in, "batches": batches, "direction": direction}
            if stray := [name for name, value in given.items() if value is not None]:
                raise InputError(
                    f'{stray[0]}: it shapes only the intervals of record="intervals". Record them, '
                    "or leave it out."
                )
            return None
        if reason := left_out.get("param_error"):
            raise InputError(f'record: "intervals" need one θ* to cover, but {reason}.')
        burn_in = whole("burn_in", 0 if burn_in is None else burn_in, least=0)
        batches = whole("batches", BATCHES if batches is None else batches, least=2, most=1000)
        if times[-1] < burn_in + batches:
            raise InputError(
                f"steps: {times[-1]:,} leave no iterate for each of {batches} batches after a "
                f"burn-in of {burn_in:,}. Take more steps, or lower burn_in or batches."
            )
        if len(times) * batches > MAX_BATCH_ENDS:
            raise InputError(
                f"checkpoints: {len(times):,} with {batches} batches each are over the limit of "
                f"{MAX_BATCH_ENDS:,} batches. Use fewer of either."
            )
        return cls(burn_in, batches, None if direction is None else direction_of(direction, dim))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Design:
    """The options, as a device reads them."""

    burn_in: Clock
    direction: AnyArray | None
    batches: int = field(metadata={"static": True})
    slots: int = field(metadata={"static": True})

    @classmethod
    def of(cls, options: Options, slots: int, dtype: npt.DTypeLike) -> Self:
        direction = None if options.direction is None else options.direction.astype(dtype)
        return cls(Clock.at(options.burn_in), direction, options.batches, slots)

    def along(self, error: Array) -> Array:
        return error if self.direction is None else dot(error, jnp.asarray(self.direction))

    def blank_mark(self) -> BatchMark:
        return BatchMark(np.uint32(0), np.zeros(self.batches, np.uint32), Clock.at(0))


class Running(NamedTuple):
    """What a run keeps for its intervals."""

    total: Sum  # S_n
    slope: Sum
    residuals: Sum
    batch_ends: Array  # S_n, by slot

    @classmethod
    def of(cls, design: Design, theta: Array) -> Self:
        zero = Sum.of(jnp.zeros_like(design.along(theta)))
        return cls(zero, zero, zero, jnp.zeros((design.slots, *zero.value.shape), theta.dtype))

    def step(self, design: Design, error: Array, now: Clock) -> "Running":
        counts, earlier = now.since(design.burn_in, error.dtype)
        total, n = self.total.plus(counts * design.along(error)), earlier + 1
        miss, gain = total.value - n * self.slope.value, 6 / ((n + 1) * (2 * n + 1))
        residuals = self.residuals.plus((1 - n * gain) * miss * miss)
        return Running(total, self.slope.plus(gain * miss), residuals, self.batch_ends)

    def paused(self, mark: BatchMark) -> "Running":
        return self._replace(batch_ends=with_row(self.batch_ends, mark.slot, self.total.value))

    def report(self, design: Design, mark: BatchMark, now: Clock, sound: Array) -> dict[str, Array]:
        """The `VARIABLES`: NaN until each batch has an iterate, and +inf after divergence."""
        dtype, count = self.total.value.dtype, design.batches
        n, length = now.since(design.burn_in, dtype)[1], mark.length.as_float(dtype)
        # Dividing by 0 would make every statistic's gradient NaN.
        is_early, n, length = length == 0, jnp.maximum(n, 1), jnp.maximum(length, 1)
        mean, ends = self.total.value * (1 / n), take(self.batch_ends, mark.ends)
        sums = jnp.concatenate([ends[:1], ends[1:] - ends[:-1]]) - ends[-1] * (1 / count)
        batch_means = jnp.sqrt(dot(sums, sums)) * ((count * (count - 1)) ** -0.5 / length)
        tilt = (n + 1) / n * (2 * n + 1) / (6 * n) * (self.slope.value - mean) ** 2
        random_scaling = jnp.sqrt(self.residuals.value * (1 / n) * (1 / n) * (1 / n) + tilt)
        return {
            name: jnp.where(is_early, jnp.nan, jnp.where(sound & jnp.isfinite(x), x, jnp.inf))
            for name, x in zip(VARIABLES, (mean, batch_means, random_scaling), strict=True)
        }
