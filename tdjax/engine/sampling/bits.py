"""Random bits that depend on the seed, the run and the step, and on nothing else."""

from collections.abc import Callable
from enum import IntEnum
from inspect import unwrap
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from tdjax.engine import AnyArray
from tdjax.engine.clock import Clock
from tdjax.kernel.threefry import threefry
from tdjax.problem.errors import InputError
from tdjax.problem.parameters import whole

Key = tuple[Array, Array]
Words = Callable[[int], Array]  # one step's random words, by stream


class Stream(IntEnum):
    """Independent uses of a step's bits. Stream + 1 holds the extra bits of a fine draw."""

    MOVE = 0
    RESTART = 2
    START = 4
    ACTION = 6
    NOISE = 8
    UNIFORM = 10
    THETA0 = 12


STREAMS = 16  # The rare-event estimators use the last two.
KEY_SHAPES = (2,), (4,)  # of the words in a key of threefry, and of rbg


def seed_words(seed: Any) -> Any:
    """A seed or a PRNG key, which may be traced, as a high and a low word."""
    if isinstance(seed, Array) and jnp.issubdtype(seed.dtype, jax.dtypes.prng_key):
        if seed.shape:
            raise InputError(f"seed: found keys of shape {seed.shape}. Pass one, or use jax.vmap.")
        seed = jax.random.key_data(seed)
    if getattr(seed, "dtype", None) == np.uint32 and seed.shape in KEY_SHAPES:
        return seed[:2]
    if not isinstance(seed, Array):
        return np.array(divmod(whole("seed", seed, least=0, most=2**63 - 1), 2**32), np.uint32)
    if seed.shape != () or not jnp.issubdtype(seed.dtype, jnp.integer):
        raise InputError(
            f"seed: found an array of {seed.dtype}{seed.shape}. Pass one integer or one PRNG key."
        )
    return jnp.stack([seed >> 16 >> 16, seed]).astype(jnp.uint32)


def key_of(words: AnyArray) -> Key:
    """Hashed, so that the streams of neighbouring seeds do not overlap."""
    # NumPy hashes its own words, since XLA takes 40 ms to compile the hash into each program.
    hashed = unwrap(threefry) if isinstance(words, np.ndarray) else threefry
    with np.errstate(over="ignore"):
        return hashed(np.zeros(2, np.uint32), words[0], words[1])


def word_pair(key: Key, stream: ArrayLike, runs: Array, time: Clock) -> tuple[Array, Array]:
    """The words of the even and of the odd step in the pair that `time` falls in."""
    offset = time.high * STREAMS + np.asarray(stream, np.uint32)
    return threefry((key[0], key[1] + offset), runs, time.low >> 1)


def word_pairs(
    key: Key, streams: list[int], run: Array, time: Clock
) -> dict[int, tuple[Array, Array]]:
    """One run's `word_pair` on each stream. Made in one call, their rounds overlap."""
    return dict(zip(streams, zip(*word_pair(key, streams, run, time), strict=True), strict=True))


def word(key: Key, stream: int, runs: Array, time: Clock) -> Array:
    even, odd = word_pair(key, stream, runs, time)
    return jnp.where(time.low & 1 == 1, odd, even)
