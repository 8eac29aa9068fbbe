"""The one form that every model takes: per state, a list of what can happen next."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class Outcomes(NamedTuple):
    """Parallel arrays with one entry per outcome, sorted by `source`.

    Every state has an outcome, every probability is positive, and a state's probabilities sum
    to 1. Two outcomes with one target and different rewards, ratios or actions stay two: merging
    them would keep the mean and change the tails.
    """

    source: np.ndarray
    target: np.ndarray
    probability: np.ndarray  # under the behaviour policy
    reward: np.ndarray
    continues: np.ndarray  # False ends the episode: no bootstrap, and the chain restarts
    ratio: np.ndarray  # ρ, the action's probability under the target over that under the behaviour
    action: np.ndarray  # its position; 0 in a model without actions

    @classmethod
    def of(cls, *columns: np.ndarray, ratio: ArrayLike = 1.0, action: ArrayLike = 0) -> "Outcomes":
        """From the first five columns. One ratio or action for all outcomes takes no memory."""
        return cls(*columns, *(np.broadcast_to(x, len(columns[0])) for x in (ratio, action)))
