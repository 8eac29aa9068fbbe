"""Estimates of a curve that never rises, made to agree with that.

A tail falls as its level rises, and a level falls as its δ rises. The least of several upper limits
would miss more often than any one of them, so where two intervals disagree they are widened. The
exception is an interval that is open on one side. It cannot miss on that side, and spends that
chance on the limits of its nearest closed neighbours.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

WIDENED = "the interval was widened to agree with those beside it"
NOTABLE = 2  # times its own width


class Estimate(NamedTuple):
    estimate: float
    lower: float
    upper: float
    estimator: str
    note: str
    exact: bool


def falling(found: Sequence[Estimate], least: float) -> list[Estimate]:
    """`found`, changed so that no estimate or limit rises. No value can lie below `least`."""
    found = _borrowed(found, least)
    estimate, lower, upper = np.array([each[:3] for each in found], float).reshape(-1, 3).T
    with np.errstate(invalid="ignore"):  # A diverged level has no width.
        width = upper - lower
        lower, upper = np.minimum.accumulate(lower), np.maximum.accumulate(upper[::-1])[::-1]
        widened = upper - lower > NOTABLE * width

    # The most precise estimates stand, and each of the others gives way to those before it.
    floor, ceiling = lower.copy(), upper.copy()
    for k in np.argsort(width, kind="stable"):
        estimate[k] = np.clip(estimate[k], floor[k], ceiling[k])
        floor[:k], ceiling[k:] = floor[:k].clip(min=estimate[k]), ceiling[k:].clip(max=estimate[k])
    return [
        Estimate(estimate[k], lower[k], upper[k], x.estimator, x.note or WIDENED * wide, x.exact)
        for k, (x, wide) in enumerate(zip(found, widened.tolist(), strict=True))
    ]


def _borrowed(found: Sequence[Estimate], least: float) -> list[Estimate]:
    """`found`, with each open interval narrowed to its closed neighbours' limits."""
    closed = np.flatnonzero([least < each.lower and each.upper < math.inf for each in found])

    def narrowed(k: int, own: Estimate) -> Estimate:
        if k in closed:
            return own
        for before in (found[j] for j in closed[closed < k][-1:]):
            if (upper := max(before.upper, own.estimate)) < own.upper:
                own = own._replace(upper=upper, exact=own.exact and before.exact)
        for after in (found[j] for j in closed[closed > k][:1]):
            if (lower := min(after.lower, own.upper)) > own.lower:
                own = own._replace(lower=lower, exact=own.exact and after.exact)
        return own

    return [narrowed(k, each) for k, each in enumerate(found)]
