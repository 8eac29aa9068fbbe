"""The Threefry generator, and the primitives of `jax.random` in terms of it.

The compiler holds a key as one uint64, so that arrays of keys move about like any others.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.random import threefry_prng_impl as generator

from tdjax.kernel.batching import batched

KEY_DTYPE = "key<fry>"
ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))


@jax.jit
def threefry(key: Any, left: Array, right: Array) -> tuple[Array, Array]:
    """Threefry-2x32 of Salmon et al. (2011), unrolled so that it compiles to one vector loop."""
    schedule = (key[0], key[1], key[0] ^ key[1] ^ np.uint32(0x1BD11BDA))
    left, right = left + schedule[0], right + schedule[1]
    for injection in range(1, 6):
        for bits in ROTATIONS[(injection - 1) % 2]:
            left += right
            right = (right << bits | right >> (32 - bits)) ^ left
        left += schedule[injection % 3]
        right += schedule[(injection + 1) % 3] + injection
    return left, right


def packed(words: Any) -> Any:
    """Keys, from their two words on the last axis."""
    return words[..., 0].astype(np.uint64) << 32 | words[..., 1].astype(np.uint64)


def _words(keys: Array) -> Array:
    return jnp.stack([keys >> 32, keys], -1).astype(np.uint32)


def _each(function: Callable[..., Array], *arrays: Array) -> Array:
    return batched(0, function, *jnp.broadcast_arrays(*arrays))


def _counters(shape: tuple[int, ...], **_: object) -> tuple[Array, Array]:
    """High and low words. No array in a kernel is long enough to need the high one."""
    low = jnp.arange(math.prod(shape), dtype=np.uint32).reshape(shape)
    return jnp.zeros_like(low), low


RANDOM: dict[str, Callable[..., Any]] = {
    "iota_2x32_shape": _counters,
    "random_bits": lambda keys, bit_width, shape, **_: _each(
        lambda key: generator.random_bits(_words(key), bit_width, shape), keys
    ),
    "random_fold_in": partial(_each, lambda key, x: packed(generator.fold_in(_words(key), x))),
    "random_seed": lambda seeds, **_: packed(_each(generator.seed, seeds)),
    "random_split": lambda keys, shape, **_: packed(
        _each(lambda key: generator.split(_words(key), shape), keys)
    ),
    "random_unwrap": _words,
    "random_wrap": lambda words, **_: packed(words),
    "threefry2x32": lambda high, low, *counters: threefry((high, low), *counters),
}
