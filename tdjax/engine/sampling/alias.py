"""Alias tables in exact integers: one comparison draws from any row of a chain.

A row is cut into a power of two of equal buckets. The top bits of a random word choose the bucket,
and the bucket's threshold chooses between its two slots.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from tdjax.engine import AnyArray
from tdjax.methods.numerics.indexing import take
from tdjax.problem.errors import InputError

COARSE_BITS, FINE_BITS = 32, 62
TOLERANCE = 5e-5  # the relative error in a probability past which a chain gets fine draws
WIDTH_BITS = 5
MAX_BUCKETS = 2 ** (32 - WIDTH_BITS)


class AliasTable(NamedTuple):
    threshold: AnyArray  # (buckets,): the high word
    fine: AnyArray | None  # (buckets,): the low word, or None if 32 bits are enough
    rows: AnyArray  # first bucket << WIDTH_BITS | log₂ width; only log₂ width if all share it


def bucket(rows: AnyArray, row: Array, word: Array) -> Array:
    """The bucket that a random word chooses in `row`. `rows` is that field of an AliasTable."""
    if rows.ndim:
        packed = take(rows, row)
        first, log_width = packed >> WIDTH_BITS, packed & (2**WIDTH_BITS - 1)
    else:
        first, log_width = row << rows, rows
    return first + (word >> (32 - log_width))


def is_below(words: Sequence[Array], threshold: Sequence[Array]) -> Array:
    """Whether one random word, or two, choose a bucket's second slot. High words come first."""
    below = words[0] < threshold[0]
    if len(words) > 1:
        below |= (words[0] == threshold[0]) & (words[1] < threshold[1])
    return below


def draw(table: AliasTable, row: Array, word: Array, fine_word: Array | None) -> Array:
    """The slot that random words choose in `row`."""
    index = bucket(table.rows, row, word)
    threshold = [take(x, index) for x in (table.threshold, table.fine) if x is not None]
    words = [x for x in (word, fine_word) if x is not None][: len(threshold)]
    return 2 * index + is_below(words, threshold).astype(jnp.uint32)


def alias_table(
    row: np.ndarray, probability: np.ndarray, may_widen: bool = True
) -> tuple[AliasTable, np.ndarray]:
    """The table for outcomes sorted by `row`, and the index of the outcome in each slot."""
    counts = np.bincount(row)
    starts = np.cumsum(counts) - counts
    log_widths = np.ceil(np.log2(np.maximum(counts, 2))).astype(np.int64)
    # Equal widths save a lookup at every step, and are worth some padding.
    affordable = max(4 * (1 << log_widths).sum(), 2**14)
    equal = may_widen and len(counts) << log_widths.max() <= affordable
    if equal:
        log_widths[:] = log_widths.max()
    widths = 1 << log_widths
    firsts = np.cumsum(widths) - widths
    if widths.sum() > MAX_BUCKETS:
        raise InputError(
            f"mrp: its {len(row):,} outcomes need {widths.sum():,} table entries; the limit is "
            f"{MAX_BUCKETS:,}. Drop its least likely transitions or merge states."
        )

    bits = COARSE_BITS
    mass = _masses(probability, row, starts, bits)
    if np.abs(mass / 2**bits / probability - 1).max() > TOLERANCE:
        mass = _masses(probability, row, starts, bits := FINE_BITS)

    threshold = np.empty(widths.sum(), np.uint64)
    slots = np.empty((widths.sum(), 2), np.int64)
    for width in np.unique(widths).tolist():
        rows, column = np.flatnonzero(widths == width)[:, None], np.arange(width)
        own = starts[rows] + np.minimum(column, counts[rows] - 1)
        capacity = 2**bits // width
        kept, alias = _pair_up(np.where(column < counts[rows], mass[own], 0), capacity)
        threshold[firsts[rows] + column] = (column * capacity + kept).astype(np.uint64) << 64 - bits
        slots[firsts[rows] + column] = np.stack([np.take_along_axis(own, alias, 1), own], -1)

    packed = log_widths[0] if equal else firsts << WIDTH_BITS | log_widths
    fine = threshold.astype(np.uint32) if bits == FINE_BITS else None
    table = AliasTable((threshold >> 32).astype(np.uint32), fine, np.asarray(packed, np.uint32))
    return table, slots.ravel()


def _masses(probability: np.ndarray, row: np.ndarray, starts: np.ndarray, bits: int) -> np.ndarray:
    """Integers that sum to 2^bits in each row. The likeliest outcome absorbs the rounding."""
    mass = np.round(probability * 2.0**bits).astype(np.int64)
    likeliest = np.flatnonzero(mass == np.maximum.reduceat(mass, starts)[row])
    mass[likeliest[np.searchsorted(likeliest, starts)]] += 2**bits - np.add.reduceat(mass, starts)
    return mass


def _pair_up(mass: np.ndarray, capacity: int) -> tuple[np.ndarray, np.ndarray]:
    """For each bucket of each row, the mass that it keeps and the column that fills the rest.

    This is the left-to-right sweep in which a heavy column fills light buckets until it turns
    light itself and the next heavy one tops it up. Running sums tell where each turn falls.
    """
    deficit, surplus = np.maximum(capacity - mass, 0), np.maximum(mass - capacity, 0)
    asked, offered = deficit.cumsum(1), surplus.cumsum(1)
    overdrawn = np.take_along_axis(asked, _first_above(asked, offered - 1), 1) - offered
    kept = np.where(surplus > 0, capacity - overdrawn, mass)
    alias = _first_above(offered, np.where(surplus > 0, offered, asked - deficit))
    # A full bucket's threshold could overflow, so it is an empty one aliased to itself.
    full = kept == capacity
    return np.where(full, 0, kept), np.where(full, np.arange(mass.shape[1]), alias)


def _first_above(ascending: np.ndarray, level: np.ndarray) -> np.ndarray:
    """A binary search in every row at once; the last column if nothing is above."""
    index, stride = np.zeros(level.shape, np.int64), ascending.shape[1]
    while stride := stride // 2:
        index += stride * (np.take_along_axis(ascending, index + stride - 1, 1) <= level)
    return index
