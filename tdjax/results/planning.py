"""What an answer will cost in plain runs, before any is made."""

import math
from bisect import bisect_left

import numpy as np

from tdjax.problem.errors import InputError
from tdjax.problem.parameters import between, probability
from tdjax.results import intervals

LEAST_PROBABILITY = 1e-100
POISSON_LIMIT = 1e-7  # below it, the runs needed are inversely proportional to the probability


def runs_needed(
    *,
    quantile: float | None = None,
    tail: float | None = None,
    relative_error: float | None = None,
    confidence: float = 0.95,
) -> int:
    """The runs that `simulate` needs for a quantile, or for a tail of about this probability.

    Args:
        quantile: such as 0.99. Without `relative_error`: the fewest runs for two finite limits.
        tail: such as 1e-6. Without `relative_error`: the fewest runs in which seeing no hit puts
            the upper limit below it.
        relative_error: the half-width of the exact interval over the probability, at the expected
            number of hits. For a quantile, it is that of the probability beyond it.
        confidence: of the two-sided interval.

    >>> runs_needed(quantile=0.99)
    368
    >>> runs_needed(tail=0.01, relative_error=0.1)
    39053
    """
    if (quantile is None) == (tail is None):
        raise InputError("quantile, tail: pass exactly one, such as quantile=0.99 or tail=1e-6.")
    confidence = probability("confidence", confidence, LEAST_PROBABILITY)
    if quantile is None:
        p = probability("tail", tail, LEAST_PROBABILITY)
    else:
        p = min(probability("quantile", quantile, LEAST_PROBABILITY), 1 - quantile)
    if relative_error is None:
        return intervals.runs_to_rule_out(p, confidence)
    target = between("relative_error", relative_error, 1e-5, 1)
    modelled = max(p, POISSON_LIMIT)

    def enough(runs: int) -> bool:
        _, lower, upper = intervals.proportion(np.array(runs * modelled), runs, confidence)
        return bool(upper - lower <= 2 * target * modelled)

    most = 1
    while not enough(most):
        most *= 2
    return math.ceil(bisect_left(range(most), True, lo=1, key=enough) * (modelled / p))
