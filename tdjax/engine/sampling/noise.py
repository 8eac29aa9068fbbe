"""Draws from a normal or a Student law, through a table of its quantiles.

The size of a draw is the quantile at a tail probability p ≤ ½. A float's exponent and leading bits
cut p into pieces that shrink with it, and on each piece a cubic gives the quantile to about 10⁻⁸.
So the far tail is as accurate as the middle, and any symmetric law costs one lookup.
"""

from functools import lru_cache
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike
from scipy import special

from tdjax.engine.sampling.bits import Stream, Words
from tdjax.methods.numerics.indexing import row

PIECE_BITS = 5  # 32 pieces for each power of two
PLACE_BITS = 23 - PIECE_BITS  # the rest of a float32's digits give the place within a piece
LEAST_EXPONENT = -33  # of 2³² p, with 64 random bits
FIRST_PIECE = (127 + LEAST_EXPONENT) << PIECE_BITS
COARSE = 2**16  # With 2³² p below this, one word is too coarse, and a second adds its digits.


@lru_cache(maxsize=64)
def quantile_table(df: float | None = None) -> np.ndarray:
    """A cubic's coefficients for each piece: of the standard normal, or of t with `df`."""
    pieces = FIRST_PIECE + np.arange(((31 - LEAST_EXPONENT) << PIECE_BITS) + 2, dtype=np.uint32)
    edges = (pieces << PLACE_BITS).view(np.float32).astype(float) / 2**32
    nodes = (1 + np.polynomial.chebyshev.chebpts2(4)) / 2
    p = edges[:-1] + np.outer(nodes, np.diff(edges))
    sizes = -(special.ndtri(p) if df is None else special.stdtrit(df, p))
    return np.ascontiguousarray(np.polynomial.polynomial.polyfit(nodes, sizes, 3).T)


def draw(table: Any, words: Words, stream: Stream) -> Array:
    """One draw. The lowest bit of a word is its sign, and the others are p's first digits."""
    word = words(stream)
    rank = (word >> 1).astype(jnp.int32)

    def more_digits() -> Array:
        return (words(stream + 1).astype(jnp.float32) + 0.5) / 2.0**32

    fraction = lax.cond(rank < COARSE, more_digits, lambda: np.float32(0.5))
    scaled = rank.astype(jnp.float32) + fraction
    bits = lax.bitcast_convert_type(scaled, jnp.uint32)
    place = (bits % 2**PLACE_BITS).astype(jnp.int32).astype(table.dtype) / 2**PLACE_BITS
    a, b, c, d = row(table, (bits >> PLACE_BITS) - FIRST_PIECE)
    size = a + place * (b + place * (c + place * d))
    return jnp.where(word & 1 == 1, size, -size)


def uniform(word: Array, dtype: DTypeLike) -> Array:
    """Strictly between 0 and 1, in either precision."""
    digits = min(32, np.finfo(dtype).nmant)
    return ((word >> (32 - digits)).astype(dtype) + 0.5) / 2**digits
