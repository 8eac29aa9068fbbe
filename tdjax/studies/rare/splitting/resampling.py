"""Splitting on ranks: equally many runs for every power of ten of the tail, down to a floor.

Arrays are (populations, runs), and a run's index counts through them all.
"""

import numpy as np

from tdjax.studies.rare.cell.visits import DEEPEST

DEPTH_BITS = DEEPEST.bit_length()
SIGN = np.uint64(2**63)
PROMISED_SHARE = 1 / 3  # of the children
DEEP_SHARE = 1 / 3  # of the runs that a power of ten gets, if they are in rare states


def resample(
    scores: list[np.ndarray],
    depth: np.ndarray,
    weight: np.ndarray,
    floor: float,
    chance: np.ndarray,
    promise: np.ndarray | None = None,
    children: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Each child's parent, and the factor on its weight. A run's expected weight is unchanged.

    Each score ranks a run among all, but the last among those whose states are as rare as its own,
    so that progress through the chain is kept before it shows in θ. The run is as rare as its
    rarest rank. `chance` is uniform on (0, 1), one for each population.

    With `promise`, the logarithm of each run's chance to reach the level, some of the children are
    shared out by that. A population gets as many `children` as it has runs, by default.
    """
    size, rarest = weight.shape[1], np.full(weight.size, np.inf)
    depths = [None] * (len(scores) - 2) + [depth if depth.any() else None]
    for score, own_depth in zip(scores[1:], depths, strict=True):
        order, above = _ranked(score, own_depth, weight)
        rarity = np.empty(weight.size)
        rarity[order] = above + floor
        if own_depth is not None:
            rarity[depth.ravel() > 0] /= DEEP_SHARE
        rarest = np.minimum(rarest, rarity)

    order, overall = _ranked(scores[0], None, weight)
    claim = weight.take(order) / np.minimum(overall + floor, rarest.take(order))
    if promise is not None:
        promised = (weight * np.exp(promise - promise.max(1, keepdims=True))).take(order)
        odds = PROMISED_SHARE / (1 - PROMISED_SHARE)
        claim += promised * np.nan_to_num(odds * claim.sum(1) / promised.sum(1), posinf=0)[:, None]
    claims, children = claim.cumsum(1), children or size
    total = claims[:, -1:]
    spots = (np.arange(children) + chance[:, None]) * (total / children)
    chosen = np.array([*map(np.searchsorted, claims[:, :-1], spots)]) + _firsts(weight)
    return order.take(chosen).ravel(), (total / size / claim.take(chosen)).ravel()


def _ranked(
    score: np.ndarray, depth: np.ndarray | None, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The runs in falling order, and the probability at or above each among those of its depth."""
    size = score.shape[1]
    index_bits = (size - 1).bit_length()
    # Sorting one array of integers is several times faster than sorting pairs.
    ranks = np.fmin(score, np.inf).view(np.uint64)  # NaN counts as infinite.
    ranks = np.where(ranks >= SIGN, ~ranks, ranks | SIGN) >> DEPTH_BITS  # in the floats' order
    if depth is not None:
        ranks |= depth.astype(np.uint64) << 64 - DEPTH_BITS
    keys = np.sort(~ranks >> index_bits << index_bits | np.arange(size, dtype=np.uint64))
    order, ranks = (keys & 2**index_bits - 1).view(np.int64) + _firsts(score), keys >> index_bits
    above = weight.take(order).cumsum(1) / size
    # Tied runs are alike, so each counts all the others as above it.
    if (tied := ranks[:, :-1] == ranks[:, 1:]).any():
        above[:, :-1][tied] = np.inf
        above = np.minimum.accumulate(above[:, ::-1], 1)[:, ::-1]
    if depth is None:
        return order, above
    depth, earlier = keys >> 64 - DEPTH_BITS, np.zeros_like(above)
    earlier[:, 1:] = np.where(depth[:, :-1] != depth[:, 1:], above[:, :-1], 0)
    earlier = np.maximum.accumulate(earlier, 1)
    return order, np.maximum(above - earlier, 1e-15 * earlier)  # Less than that is rounding.


def _firsts(array: np.ndarray) -> np.ndarray:
    """The index of each population's first run."""
    return np.arange(0, array.size, array.shape[1])[:, None]
