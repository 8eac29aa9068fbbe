"""Coarse time, so that steering a long run costs no more than steering a short one."""

from typing import NamedTuple, Self

import numpy as np

from tdjax.engine import AnyArray
from tdjax.studies.rare.cell.event import Event

EARLY = 10  # steps before the spacing starts to grow


class Grid(NamedTuple):
    """Blocks of ticks. A block is modelled by one tick, whose mean increment is extrapolated.

    Blocks of one tick make the model exact. It only steers, so its errors add no bias.
    """

    length: np.ndarray
    stepsize: np.ndarray  # the mean over the block
    repeat: np.ndarray  # Σ_{k<length} (I − ηA)^k, which turns one tick's increment into the block's
    early: np.ndarray  # the weight in the output of θ at the block's start
    late: np.ndarray  # and at its end
    reward_weight: np.ndarray  # of one tick's reward in the mean reward

    @classmethod
    def of(cls, event: Event, bounds: np.ndarray) -> Self:
        starts, length = bounds[:-1], np.diff(bounds)
        # No linear model follows an optimiser, so its θ is expected to stay where it is.
        scale = event.rule.scale[0] if event.rule.transform is None else 0
        stepsize = scale * np.add.reduceat(event.gains.stepsize, starts) / length
        weight = np.asarray(event.gains.weight)
        offset = np.arange(bounds[-1]) - np.repeat(starts, length)
        late = np.add.reduceat(weight * offset, starts) / length
        early = np.add.reduceat(weight, starts) - late
        late[-1] += event.last_weight
        A = event.drift
        repeat = _geometric_sums(np.eye(len(A)) - stepsize[:, None, None] * A, length)
        return cls(length.astype(float), stepsize, repeat, early, late, (starts > 0) / event.steps)


def attention(event: Event) -> np.ndarray:
    """A law over the steps, which is high where a few of them can matter much."""
    t = np.arange(event.steps)
    shapes: list[AnyArray] = [1 / (t + EARLY), event.gains.stepsize[1:] + 1e-300]
    if event.last_weight:
        shapes.append(1 / (t[::-1] + EARLY))
    return np.mean([shape / shape.sum() for shape in shapes], axis=0)


def block_bounds(event: Event, count: int) -> np.ndarray:
    """Tick 0 alone, then about `count` − 1 blocks, each with an equal share of attention."""
    if event.steps < count:
        return np.arange(event.steps + 2)
    density = attention(event)
    for _ in range(8):  # No block is shorter than a tick; what that saves goes to the others.
        density = np.minimum(density * (count - 2) / density.sum(), 1)
    inner = 2 + np.flatnonzero(np.diff(np.floor(np.cumsum(density)), prepend=0))
    return np.unique(np.r_[0, 1, inner, event.steps + 1])


def _geometric_sums(matrices: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """I + B + … for each matrix B, with its own number of terms, by doubling."""
    identity = np.eye(matrices.shape[-1])
    total, power = np.zeros_like(matrices), np.broadcast_to(identity, matrices.shape)
    for bit in reversed(range(int(terms.max()).bit_length())):
        total, power = total + power @ total, power @ power
        odd = (terms >> bit & 1).astype(bool)[:, None, None]
        total, power = np.where(odd, total + power, total), np.where(odd, power @ matrices, power)
    return total
