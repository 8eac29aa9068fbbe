"""Splitting on ranks: equally many runs for every power of ten of the tail, down to a floor."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from tdjax.engine.indexing import take

GROUP_BITS = 5
DEEP_SHARE = 1 / 3  # of the runs that a power of ten gets, if they are in rare states


class Standing(NamedTuple):
    """Where each run stands. Scores are not negative."""

    score: Array  # for its rank among all runs
    second: Array  # for its rank among those of its depth and side
    depth: Array  # how rare its state is
    side: Array  # a Boolean


def resample(standing: Standing, weight: Array, floor: Array, chance: Array) -> tuple[Array, Array]:
    """Each child's parent, and the factor on its weight. A run's expected weight is unchanged.

    A run is as rare as the rarer of its ranks. `chance` is uniform on (0, 1).
    """
    size, (score, second, depth, side) = len(weight), standing
    order, overall = _ranked(score, jnp.zeros_like(depth), weight)
    grouped_order, in_group = _ranked(second, 2 * depth + side, weight)
    in_group = jnp.zeros_like(in_group).at[grouped_order].set(in_group) + floor
    in_group /= jnp.where(depth > 0, DEEP_SHARE, 1)
    rarity, weight = jnp.minimum(overall + floor, take(in_group, order)), take(weight, order)
    claims = jnp.cumsum(weight / rarity)
    spacing = claims[-1] / size
    chosen = jnp.searchsorted(claims, (jnp.arange(size) + chance) * spacing).clip(0, size - 1)
    return take(order, chosen), spacing * take(rarity, chosen) / take(weight, chosen)


def _ranked(score: Array, group: Array, weight: Array) -> tuple[Array, Array]:
    """The runs from the highest group and score down, and the probability at or above each
    within its group."""
    size = len(score)
    index_bits = (size - 1).bit_length()
    # Sorting one array of integers is several times faster than sorting pairs.
    ranks = lax.bitcast_convert_type(score, jnp.uint64) >> GROUP_BITS
    ranks = ~(group.astype(jnp.uint64) << 64 - GROUP_BITS | ranks) >> index_bits
    keys = lax.sort(ranks << index_bits | jnp.arange(size, dtype=jnp.uint64), is_stable=False)
    order, ranks = (keys & (2**index_bits - 1)).astype(jnp.uint32), keys >> index_bits
    above, group = jnp.cumsum(take(weight, order)) / size, keys >> 64 - GROUP_BITS
    earlier = lax.cummax(jnp.append(0, jnp.where(group[:-1] != group[1:], above[:-1], 0)))
    # Tied runs are alike, so each counts all the others as above it.
    last_of_tie = jnp.append(ranks[:-1] != ranks[1:], True)
    above = lax.cummin(jnp.where(last_of_tie, above, jnp.inf), reverse=True)
    return order, jnp.maximum(above - earlier, 1e-15 * earlier)  # Less than that is rounding.
