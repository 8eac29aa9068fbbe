"""Stepsizes on the host, and their sums to any horizon without a loop."""

from collections.abc import Callable
from functools import cache
from typing import TypeVar

import jax
import numpy as np
import numpy.typing as npt

from tdjax.methods.inputs.arguments import Schedule
from tdjax.methods.numerics.precision import float64_device
from tdjax.methods.rule import Rule
from tdjax.methods.schedules import MAX_TABULATED, Decay, staged_schedule

Steps = TypeVar("Steps", int, np.ndarray)
Terms = Callable[[np.ndarray], np.ndarray]

ADDED_TERMS = 2048  # past these, the Euler-Maclaurin formula is exact to rounding


def partial_sum(term: Terms, count: npt.ArrayLike, added: int = ADDED_TERMS) -> np.ndarray:
    """Σ term(t) over t < count, for counts up to 10³⁰⁰. Past `added`, the terms must be smooth."""
    count = np.asarray(count, float)
    head = np.r_[0, np.cumsum(term(np.arange(min(added, count.max()))))]
    total = np.array(head[np.minimum(count, added).astype(int)])
    if (far := count > added).any():
        nodes, weights = _quadrature()
        first, last = np.array([float(added)]), count[far]
        span = np.log((last - 0.5) / (first - 0.5))
        t = (first - 0.5) * np.exp(span[:, None] * nodes)
        bend = term(last) - term(last - 1) - term(first) + term(first - 1)
        total[far] += span * (t * term(t) @ weights) - bend / 24
    return total


@cache
def _quadrature() -> tuple[np.ndarray, np.ndarray]:
    nodes, weights = np.polynomial.legendre.leggauss(96)
    return (nodes + 1) / 2, weights / 2


def on_host(schedule: Schedule, updates: int = 1) -> Terms:
    """A schedule as a float64 NumPy function. A `Decay` compiles nothing."""
    if isinstance(schedule, Decay):
        return schedule
    with float64_device():
        staged = staged_schedule(schedule, updates, np.float64)

    def evaluate(t: np.ndarray) -> np.ndarray:
        with float64_device():
            return np.reshape(np.asarray(jax.vmap(staged)(jax.device_put(t.ravel()))), t.shape)

    return evaluate


def updates_in(rule: Rule, steps: Steps) -> Steps:
    """How many of the first `steps` transitions the rule updates on."""
    return steps // int(min(rule.thin or 1, 2**62))


def stepsize_sums(rule: Rule, steps: np.ndarray) -> np.ndarray:
    """S_T = Σ η_t over the updates that each of `steps` holds, as (variants, steps)."""
    updates = updates_in(rule, steps)
    added = ADDED_TERMS if isinstance(rule.schedule, Decay) else MAX_TABULATED
    schedule = on_host(rule.schedule, max(1, int(updates.max())))
    return np.outer(rule.scale, partial_sum(schedule, updates, added))
