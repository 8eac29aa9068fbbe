"""Continuous draws, made wider than they are, since splitting cannot build up to one huge draw.

Each comes with its density over the true one.
"""

from functools import partial
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from tdjax.engine import AnyArray
from tdjax.engine.clock import Clock
from tdjax.engine.sampling import bits, noise
from tdjax.engine.sampling.bits import Stream
from tdjax.engine.sampling.sampler import Move, Sampler
from tdjax.methods.numerics.indexing import take
from tdjax.studies.rare.cell.event import TICKS_ROOM, Event
from tdjax.studies.rare.cell.grid import attention
from tdjax.studies.rare.device import padded
from tdjax.studies.rare.proposal.excursions import drawable

JUMPS_PER_RUN = 1.0
MOST_CHANCE, JUMPS_PER_STAGE = 0.25, 0.5
# A jump halves a draw's tail probability k < HALVINGS times, with log k about uniform.
HALVINGS = 60
# So a jump's density is this, by the most halvings that could have given the draw.
JUMP_DENSITY = np.cumsum(
    [0, *(2**k * np.log(1 + 1 / k) / np.log(HALVINGS) for k in range(1, HALVINGS))]
)
SPREADS = 8, 32  # the variance that a wide θ_0 gains, over all of its widened axes
FAR = 1 / 32  # the share of some wide starts, by their statistic, that shows which axes matter


class Jumps(NamedTuple):
    """Now and then, a step's noise or its uniform draw comes from far out in its tail."""

    chance: AnyArray  # (ticks, 2): for a run that is never split, and for one that is

    @classmethod
    def of(cls, event: Event, stops: np.ndarray) -> Self:
        """A run makes about one jump; a split run, one in the time that θ takes to forget."""
        chance = split = np.r_[0, JUMPS_PER_RUN * attention(event)]
        if event.running or (event.last_weight and not event.rule.update.output):
            lengths = np.repeat(np.diff(stops), np.diff(stops))
            split = np.maximum(chance, np.minimum(event.pace, JUMPS_PER_STAGE / lengths))
        return cls(padded(drawable(np.c_[chance, split].clip(max=MOST_CHANCE)), TICKS_ROOM))

    def added(
        self, sampler: Sampler, key: bits.Key, tick: Array, split: np.bool_, move: Move, run: Array
    ) -> tuple[Move, Array]:
        """`move` with its continuous draws, and their density in an unsplit run and a split one."""
        chance, now, density = take(self.chance, tick), Clock(jnp.uint32(0), 2 * tick), jnp.ones(2)

        def words(stream: int) -> tuple[Array, Array, Array]:
            """A sign and 63 digits, in two words as `noise.draw` reads them."""
            (high, low), (whether, far) = (
                bits.word_pair(key, stream + k, run, now) for k in (0, 1)
            )
            jumps = whether < jnp.where(split, chance[1], chance[0]) * 2.0**32
            halvings = jumps * jnp.exp(np.log(HALVINGS) * noise.uniform(far, float))
            digits = ((high >> 1).astype(jnp.uint64) << 32 | low) >> halvings.astype(jnp.uint64)
            jumped = take(jnp.asarray(JUMP_DENSITY), _leading_zeros(digits).clip(1, HALVINGS) - 1)
            high = (digits >> 32).astype(jnp.uint32) << 1 | high & 1
            return high, digits.astype(jnp.uint32), 1 - chance + chance * jumped

        if sampler.noise is not None:
            *both, density = words(Stream.NOISE)
            reward = sampler.with_noise(move.reward, lambda stream: both[stream - Stream.NOISE])
            move = move._replace(reward=reward)
        if sampler.draws_uniform:
            high, _, factor = words(Stream.UNIFORM)
            word = jnp.where(high & 1 == 1, ~(high >> 1), high >> 1)  # near either end
            move, density = move._replace(uniform=sampler.uniform(lambda _: word)), density * factor
        return move, density


def _leading_zeros(digits: Array) -> Array:
    """The leading zeros of 64 bits, from a float's exponent: the kernel cannot count them."""
    exponent = lax.bitcast_convert_type(digits.astype(float), jnp.int64) >> 52
    return 63 - (exponent - 1023)


class WideStart(NamedTuple):
    """A random θ_0, from a mixture of normal laws that are wider along some axes."""

    scale: np.ndarray
    axes: np.ndarray  # orthonormal columns
    width: np.ndarray  # (components, axes)
    share: np.ndarray  # by component

    @classmethod
    def of(cls, scale: np.ndarray) -> Self:
        """Half of the mixture is the true law. The rest widens the first 1, 2, 4, … axes."""
        dim = len(scale)
        counts = np.unique(np.minimum(2 ** np.arange(dim.bit_length() + 1), dim))
        width = [1 + spread / k * (np.arange(dim) < k) for k in counts for spread in SPREADS]
        share = np.r_[0.5, np.full(len(width), 0.5 / len(width))]
        return cls(scale, np.eye(dim), np.sqrt([np.ones(dim), *width]), share)

    def everywhere(self) -> Self:
        """Three times as wide along every axis, to see which of them matter."""
        return self._replace(width=np.full_like(self.width, 3))

    def turned(self, offsets: np.ndarray, statistic: np.ndarray) -> Self:
        """With new axes: first those along which the starts with the highest `statistic` lay."""
        far = offsets[np.argsort(-statistic)[: int(FAR * len(offsets))]]
        far = far / np.where(self.scale > 0, self.scale, np.inf)
        return self._replace(axes=np.linalg.eigh(far.T @ far).eigenvectors[:, ::-1].copy())

    def draw(self, table: Array, key: bits.Key, run: Array) -> tuple[Array, Array]:
        """One run's offset from the mean, and its density. `table` has the normal's quantiles."""

        def words(index: Array) -> bits.Words:
            return partial(bits.word, key, runs=run, time=Clock(jnp.uint32(0), index))

        normal = jax.vmap(lambda k: noise.draw(table, words(k), Stream.THETA0))
        chance = noise.uniform(words(jnp.uint32(0))(Stream.START), float)
        component = (chance >= jnp.cumsum(self.share)[:-1]).sum()
        x = take(self.width, component) * normal(jnp.arange(len(self.scale), dtype=jnp.uint32))
        exponents = ((x**2 - (x / self.width) ** 2) / 2 - jnp.log(self.width)).sum(1)
        offset = self.scale * jnp.matmul(self.axes, x, precision="highest")
        return offset, (self.share * jnp.exp(exponents)).sum()
