"""Estimates with two-sided confidence limits, from independent runs on the last axis."""

import math
from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterable, Sequence

import numpy as np
from scipy import special

from tdjax.problem.errors import warn
from tdjax.problem.model.noise import Noise

LIMITS = "estimate", "lower", "upper"
TAIL, LEVEL = "probability of exceeding the level", "level exceeded with probability δ"  # estimands
Limits = tuple[np.ndarray, np.ndarray, np.ndarray]  # in that order
Arrays = dict[str, tuple[Sequence[Hashable], np.ndarray]]  # by name: dimensions, and values
TINY = 1e-300
BLOCK = 2**16  # values that are worked on at a time, so that they stay in cache
TOLERANCE = 1e-10  # of a limit, relative to its distance from 0 or 1


def variables(dims: Sequence[Hashable], limits: Iterable[np.ndarray]) -> Arrays:
    """The limits as the variables of a Dataset. Adding 0 turns −0 into 0."""
    return {name: (dims, values + 0) for name, values in zip(LIMITS, limits, strict=True)}


def quantile_ranks(runs: int, q: float, confidence: float) -> tuple[int, int, int]:
    """The ranks, from 1, of the estimate and its limits. 0 and runs + 1 stand for infinity."""
    miss, ranks = (1 - confidence) / 2, range(runs)
    estimate = max(1, math.ceil(q * runs * (1 - 1e-15)))  # 0.07 · 100 is a little over 7
    # With X ~ Binomial(runs, q) these are P(X ≤ k) and P(X > k), each exact in its own tail.
    lower = bisect_left(ranks, True, key=lambda k: special.betaincc(k + 1, runs - k, q) >= miss)
    upper = bisect_left(ranks, True, key=lambda k: special.betainc(k + 1, runs - k, q) < miss)
    return estimate, lower, upper + 1


def runs_needed(q: float, confidence: float) -> int:
    """The fewest runs that give a quantile two finite limits.

    >>> runs_needed(0.99, confidence=0.9)
    299
    """
    return runs_to_rule_out(min(q, 1 - q), confidence)


def runs_to_rule_out(p: float, confidence: float) -> int:
    """The fewest runs in which seeing no hit puts the upper limit of a probability below `p`."""
    miss = (1 - confidence) / 2
    nearest = max(1, round(math.log(miss) / math.log1p(-max(p, TINY))))
    return nearest + int(special.betaincc(1, float(nearest), p) >= miss)


def warn_if_too_few(runs: int, needed: int) -> None:
    if runs < needed:
        warn(
            f"{runs:,} runs leave a limit of this estimate infinite; runs={needed} would be enough."
        )


def warn_if_heavy_tailed(noises: Iterable[Noise | None], power: int) -> None:
    """For the mean of a statistic that grows as the noise to this `power`."""
    heavy = [noise for noise in noises if noise and noise.df and noise.df <= 2 * power]
    if heavy:
        warn(
            f"With noise {heavy[0]} on the rewards, this may have no finite mean or variance. The "
            "estimate and its limits can then look calm and be wrong. Use quantiles."
        )


def by_row(reduce: Callable[[np.ndarray], np.ndarray], samples: np.ndarray) -> np.ndarray:
    """`reduce` of each row of runs, with the samples' other axes after its own.

    `reduce` takes a copy of some rows, as (rows, runs), and returns (…, rows). Blocks of rows keep
    the memory flat, and spare short rows a call each.
    """
    *shape, runs = samples.shape
    rows, height = np.arange(math.prod(shape)), max(1, BLOCK // runs)
    blocks = (np.unravel_index(rows[top : top + height], (1, *shape)) for top in rows[::height])
    found = np.concatenate([reduce(samples[None][block]) for block in blocks], axis=-1)
    return found.reshape((*found.shape[:-1], *shape))


def order_statistics(samples: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """The samples of these ranks, on leading axes. No interpolation, which inf would break."""
    runs = samples.shape[-1]

    def ranked(rows: np.ndarray) -> np.ndarray:
        rows.sort()
        return rows.T[np.clip(ranks, 1, runs) - 1]

    found = by_row(ranked, samples).astype(float)
    found[ranks < 1], found[ranks > runs] = -np.inf, np.inf
    return found


def proportion(hits: np.ndarray, runs: int, confidence: float) -> Limits:
    """The share of hits, with Clopper and Pearson's exact limits."""
    miss = (1 - confidence) / 2
    counts, place = np.unique(np.ravel(hits).astype(float), return_inverse=True)  # Many repeat.
    lower, upper = np.zeros(len(counts)), np.ones(len(counts))
    some, not_all, place = counts > 0, counts < runs, place.reshape(np.shape(hits))
    lower[some] = _beta_quantile(counts[some], runs - counts[some] + 1, miss, upper=False)
    upper[not_all] = _beta_quantile(counts[not_all] + 1, runs - counts[not_all], miss, upper=True)
    return hits / runs, lower[place, ...], upper[place, ...]


def _beta_quantile(a: np.ndarray, b: np.ndarray, tail: float, upper: bool) -> np.ndarray:
    """The point with this much of Beta(a, b) below it, or above it if `upper`.

    SciPy's inverse is quick, but can be off by a factor of 2. Its distribution function is not,
    so that checks each answer and replaces a wrong one by bisection.
    """

    def too_high(a: np.ndarray, b: np.ndarray, x: np.ndarray) -> np.ndarray:
        return special.betaincc(a, b, x) < tail if upper else special.betainc(a, b, x) > tail

    x = (special.betainccinv if upper else special.betaincinv)(a, b, tail)
    margin = TOLERANCE * np.minimum(x, 1 - x) + np.spacing(x)
    wrong = too_high(a, b, x - margin) | ~too_high(a, b, x + margin)
    # Positive floats are in the order of their bits, so each halving settles one bit.
    low, high = (np.full(wrong.sum(), end).view(np.int64) for end in (0.0, 1.0))
    while (high - low > 1).any():
        middle = (low + high) // 2
        over = too_high(a[wrong], b[wrong], middle.view(float))
        low, high = np.where(over, low, middle), np.where(over, middle, high)
    x[wrong] = (high if upper else low).view(float)
    return x


def extremes_of(samples: np.ndarray) -> np.ndarray:
    return np.array([samples.min(-1), samples.max(-1)], float)


def sample_moments(samples: np.ndarray, extremes: np.ndarray | None = None) -> np.ndarray:
    """The mean, standard deviation and skewness, on a leading axis."""
    least, most = extremes_of(samples) if extremes is None else extremes
    unit = np.maximum(np.maximum(-least, most), TINY)  # Cubes of a large error would overflow.
    runs = samples.shape[-1]
    with np.errstate(all="ignore"):
        centred = samples * (1 / unit)[..., None]
        centre = np.einsum("...r->...", centred) / runs
        centred -= centre[..., None]
        squares = centred * centred
        second = np.einsum("...r->...", squares)
        third = np.einsum("...r,...r->...", squares, centred)
        return _standardised(centre, second / runs, third / runs, unit, least + most)


def pooled_moments(a: np.ndarray, b: np.ndarray, share: np.ndarray | float) -> np.ndarray:
    """The moments of two samples together, where `b` has this share of the runs."""
    unit = np.maximum(np.maximum(np.abs(a[:2]), np.abs(b[:2])).max(0), TINY)
    with np.errstate(all="ignore"):
        gap = b[0] / unit - a[0] / unit
        second, third = np.zeros((2, *gap.shape))
        sides = (a, 1 - share, -share * gap), (b, share, (1 - share) * gap)
        for (_, spread, skewness), weight, offset in sides:
            spread = spread / unit
            variance, square = spread * spread, offset * offset
            second += weight * (variance + square)
            third += weight * (skewness * spread * variance + offset * (3 * variance + square))
        return _standardised(a[0] / unit + share * gap, second, third, unit, a[0] + b[0])


def _standardised(
    centre: np.ndarray,
    second: np.ndarray,
    third: np.ndarray,
    unit: np.ndarray,
    infinite: np.ndarray,
) -> np.ndarray:
    """The mean, deviation and skewness, from central moments that are measured in `unit`s.

    Where `unit` is infinite, so is some sample, and the mean is `infinite`.
    """
    spread, finite = np.sqrt(second), unit < np.inf
    return np.stack(
        [
            np.where(finite, centre * unit, infinite),
            np.where(finite, spread * unit, 0),
            np.where(finite & (spread > 0), third / (second * spread), 0),
        ]
    )


def mean(moments: np.ndarray, runs: int, confidence: float) -> Limits:
    """Student's interval, widened on the long side by Hall's (1992) correction for skewness.

    Errors of TD(0) are skewed, and the plain interval would miss high too often.
    """
    centre, spread, skewness = moments
    if runs == 1:
        return centre, np.full_like(centre, -np.inf), np.full_like(centre, np.inf)
    t = -special.stdtrit(runs - 1, (1 - confidence) / 2)
    a = skewness / (6 * math.sqrt(runs))

    def reach(a: np.ndarray) -> np.ndarray:
        root = np.cbrt(1 - 6 * a * (t + a))
        return np.maximum(t, 3 * (t + a) / (root**2 + root + 1)) * spread / math.sqrt(runs - 1)

    return centre, np.fmax(centre - reach(-a), -np.inf), np.fmin(centre + reach(a), np.inf)
