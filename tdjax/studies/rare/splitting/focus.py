"""Where splitting should spend its runs, if the output is roughly normal.

Ranks give each power of ten of the tail the same number of runs, in every direction and at every
stage. The pilot shows how much each stage moves the forecast, and a normal law with those
covariances tells which runs can still reach the level. This only steers, and it uses no tilt, so
splitting remains an independent check of the fit.
"""

from typing import NamedTuple, Self

import numpy as np

MOST_RANK = 128
INFLATIONS = np.geomspace(1 / 2, 4, 13)  # of the variance; a tail that needs another is not normal
MARGIN = 1.2  # on the variance, since a law that is too narrow discards runs that matter
CHERNOFF = 15  # about how many times Chernoff's bound exceeds a rare normal tail
OPENING_STAGES, OPENING_VARIANCE, OPENING_STEPS = 12, 0.5, 1 / 16
MULTIPLIERS = np.geomspace(1 / 4, 6, 16)  # around the best one for the whole run


class Movement(NamedTuple):
    """How a run's forecast moves, under P."""

    start: np.ndarray  # (rank,): the mean forecast
    covariance: np.ndarray  # (stages + 1, rank, rank): from the first state, then from each stage


class Outlook(NamedTuple):
    """Chernoff's bound on P(‖forecast + normal noise‖ > radius), at some multipliers λ."""

    axes: np.ndarray  # (rank, rank): the noise's principal axes
    slope: np.ndarray  # (multipliers, rank)
    offset: np.ndarray  # (multipliers,)

    @classmethod
    def of(cls, covariance: np.ndarray, radius: float, multipliers: np.ndarray) -> Self:
        variance, axes = np.linalg.eigh(covariance)
        room = 1 - multipliers[:, None] * variance
        offset = -(multipliers * radius**2 + np.log(room).sum(1)) / 2
        return cls(axes, multipliers[:, None] / (2 * room), offset)

    def log_bounds(self, forecast: np.ndarray) -> np.ndarray:
        """The bounds' logarithms, as (multipliers, runs), for forecasts of (runs, rank)."""
        return self.slope @ (self.axes.T @ forecast.T) ** 2 + self.offset[:, None]

    def log_chance(self, forecast: np.ndarray) -> np.ndarray:
        return np.fmin(self.log_bounds(forecast).min(0), 0)  # A diverged run has arrived.


class Focus(NamedTuple):
    outlooks: list[Outlook]  # by stage
    opening: int  # the first stages, if they are short and decide much: they get more runs

    @classmethod
    def of(
        cls, movement: Movement, ends: np.ndarray, radius: float, probability: float
    ) -> Self | None:
        """None unless a normal law explains `probability`. `ends` are the stages' last ticks."""
        start, covariance = movement
        variance = np.trace(covariance, axis1=1, axis2=2)
        if not (0 < variance.sum() < np.inf and 0 < radius < np.inf and probability > 0):
            return None
        whole, *remaining = covariance[::-1].cumsum(0)[::-1]
        bounds = [_tightest(x * whole, start, radius)[0] for x in INFLATIONS]
        fitting = np.searchsorted(bounds, np.log(min(CHERNOFF * probability, 0.5)))
        if fitting in (0, len(bounds)):
            return None
        inflation = MARGIN * max(INFLATIONS[fitting], 1)
        _, multiplier = _tightest(inflation * whole, start, radius)

        def outlook(stage: int) -> Outlook:
            left = inflation * remaining[stage]
            largest = np.linalg.eigvalsh(left)[-1]
            return Outlook.of(
                left, radius, 1 / (largest + (1 / multiplier - largest) * MULTIPLIERS)
            )

        done = variance.cumsum() / variance.sum()  # by the start of each stage, and by the end
        opening = min(OPENING_STAGES, len(ends) - 1)
        if done[opening] < OPENING_VARIANCE or ends[opening] > OPENING_STEPS * ends[-1]:
            opening = 0
        return cls([*map(outlook, range(len(ends)))], opening)


def _tightest(covariance: np.ndarray, forecast: np.ndarray, radius: float) -> tuple[float, float]:
    """The logarithm of the least bound, and its multiplier."""
    multipliers = 1 / (np.linalg.eigvalsh(covariance)[-1] * (1 + np.geomspace(1e-3, 1e13, 512)))
    bounds = Outlook.of(covariance, radius, multipliers).log_bounds(forecast[None])[:, 0]
    return bounds.min(), multipliers[bounds.argmin()]
