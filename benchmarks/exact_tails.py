"""Exact tails of TD(0) by dynamic programming, for the problems in which θ has few values."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

import tdjax

NEGLIGIBLE = 1e-30
GRID, GRID_ERROR = 2**15, 0.005


class Chain(NamedTuple):
    source: np.ndarray
    target: np.ndarray
    probability: np.ndarray
    reward: np.ndarray
    start: int | str = "stationary"

    @classmethod
    def of(cls, outcomes, start="stationary"):
        """From rows of (source, target, probability, reward)."""
        return cls(*map(np.array, zip(*outcomes, strict=True)), start)

    def mrp(self, gamma=0.0):
        return tdjax.MRP.from_outcomes(*self[:4], gamma=gamma)

    @property
    def states(self):
        return self.source.max() + 1

    @property
    def first_law(self):
        stationary = self.start == "stationary"
        return self.mrp().stationary if stationary else np.eye(self.states)[self.start]


class Problem(NamedTuple):
    question: dict  # the arguments that rare_tail, rare_level and rare_curve share
    tail: Callable[[float], float]
    values: np.ndarray  # with `masses`, a law from which to choose levels
    masses: np.ndarray
    coarser: Callable[[float], float] | None = None  # the tail on half the grid, if it needs one

    def level(self, probability):
        """A level between two values, whose tail is the first to pass `probability`."""
        values, index = np.unique(self.values.astype(np.float32), return_inverse=True)
        above = np.bincount(index, self.masses)[::-1].cumsum()[::-1]
        last = max(np.flatnonzero(above > probability)[-1], 1)
        level = float(values[last - 1 : last + 1].astype(float).mean())
        while self.coarser and abs(self.coarser(level) / self.tail(level) - 1) > GRID_ERROR:
            level *= 0.99  # off a cliff that the grid blurs
        return level


def mean_reward(chain, steps, statistic="potential", delay=0):
    """With one feature, γ = 0 and η = 1/(t + 1 + delay), θ_t is Σ rewards / (t + delay).

    The rewards are whole numbers, so the law of (state, Σ rewards) is a small table.
    """
    moves = {}
    for reward in np.unique(chain.reward).tolist():
        paid = chain.reward == reward
        entries = chain.probability[paid], (chain.target[paid], chain.source[paid])
        moves[reward - min(chain.reward)] = sparse.csr_array(entries, (chain.states,) * 2)

    def evolve(barrier):
        law, least, stopped = chain.first_law[:, None], 0, 0.0
        for t in range(1, steps + 1):
            after = np.zeros((chain.states, law.shape[1] + max(moves)))
            for shift, move in moves.items():
                after[:, shift : shift + law.shape[1]] += move @ law
            least += chain.reward.min()
            theta = (least + np.arange(after.shape[1])) / (t + delay)
            stopped += after[:, abs(theta) > barrier].sum()
            kept = np.flatnonzero((after.sum(0) > NEGLIGIBLE) & (abs(theta) <= barrier))
            if not len(kept):
                return theta, 0 * theta, stopped
            span = slice(kept[0], kept[-1] + 1)
            law, least = after[:, span], least + kept[0]
        return theta[span], law.sum(0), stopped

    method = tdjax.methods.td(lambda t: 1 / (t + 1.0 + delay), "last")
    return _one_feature(chain, 0.0, np.ones(chain.states), method, statistic, steps, evolve)


def constant_stepsize(chain, steps, statistic, stepsize, gamma=0.0, phi=None):
    """With one feature, a step is θ ← aθ + b. Its law is kept on a grid, finest near 0.

    A value between two points of the grid is shared between them so as to keep its mean.
    """
    phi = np.ones(chain.states) if phi is None else phi
    here, there = phi[chain.source], phi[chain.target]
    a, b = 1 + stepsize * here * (gamma * there - here), stepsize * here * chain.reward
    assert (abs(a) < 1).all(), "θ must stay between the steps' fixed points"
    low, high = min((b / (1 - a)).min(), 0), max((b / (1 - a)).max(), 0)

    def evolve(grid, barrier):
        theta = np.sinh(np.linspace(*np.arcsinh(np.clip([low, high], -barrier, barrier)), grid))
        law, stopped = np.zeros((chain.states, grid)), 0.0
        law[:, 0], after = chain.first_law, b[:, None] + np.zeros(grid)
        for t in range(steps):
            if t < 2:  # θ_0 = 0 need not be on the grid, so the first step has its own matrix.
                after = after + t * a[:, None] * theta
                inside = abs(after) <= barrier
                place = np.interp(after, theta, np.arange(grid)).clip(max=grid - 1 - 1e-9)
                rows = (chain.target[:, None] * grid + place.astype(int)).ravel()
                columns = (chain.source[:, None] * grid + np.arange(grid)).ravel()
                mass, part = (chain.probability[:, None] * inside).ravel(), place.ravel() % 1
                entries = np.r_[mass * (1 - part), mass * part]
                where = np.r_[rows, rows + 1], np.r_[columns, columns]
                move = sparse.csr_array((entries, where), (law.size,) * 2)
                leaves = np.bincount(columns, (chain.probability[:, None] * ~inside).ravel())
            stopped += (leaves * law.ravel()).sum()
            law = (move @ law.ravel()).reshape(law.shape)
        return theta, law.sum(0), stopped

    method = tdjax.methods.td(stepsize, "last")
    fine, coarse = (
        _one_feature(chain, gamma, phi, method, statistic, steps, cache(partial(evolve, grid)))
        for grid in (GRID, GRID // 2)
    )
    return fine._replace(coarser=coarse.tail)


def visit_counts(chain, steps, stepsize, group, pay):
    """Three groups of states, each with its own feature and reward, and γ = 0.

    After n visits a group's θ is pay × (1 − (1 − η)ⁿ), so two counts decide the whole of θ.
    """
    chain = chain._replace(reward=pay[group[chain.source]])
    move = sparse.csr_array((chain.probability, (chain.target, chain.source)))
    law = np.zeros((chain.states, steps + 1, steps + 1))
    law[:, 0, 0] = chain.first_law
    for _ in range(steps):
        for axis in (1, 2):
            law[group == axis] = np.roll(law[group == axis], 1, axis)
        law = (move @ law.reshape(chain.states, -1)).reshape(law.shape)
    counts = np.array(np.nonzero(law.sum(0)))
    theta = pay * (1 - (1 - stepsize) ** np.c_[steps - counts.sum(0), counts.T])
    problem = chain.mrp(), np.eye(3)[group], tdjax.methods.td(stepsize, "last")
    law = np.linalg.norm(theta, axis=1), law.sum(0)[*counts]  # No |θ_i| ever falls.
    return _problem(*problem, "sup_norm", steps, chain.start, *law)


def _one_feature(chain, gamma, phi, method, statistic, steps, evolve):
    """`evolve(barrier)` gives θ_T's values, their masses, and the chance that |θ_t| passed it."""
    theta, masses, _ = evolve(np.inf)
    mrp, phi = chain.mrp(gamma), phi[:, None]
    question = mrp, phi, method, statistic, steps, chain.start
    if statistic == "sup_norm":
        return _problem(*question, abs(theta), masses)._replace(tail=lambda x: evolve(x)[2])
    errors = getattr(tdjax.analyze(mrp, phi), statistic)(theta[:, None])
    return _problem(*question, errors, masses)


def _problem(mrp, phi, method, statistic, steps, start, values, masses):
    question = {"mrp": mrp, "phi": phi, "method": method, "statistic": statistic}
    question |= {"steps": steps, "start": start}
    return Problem(question, lambda level: masses[values > level].sum(), values, masses)
