"""The standard test problems of the TD literature.

A list in place of one number, as in `two_state(tau=[1, 10])`, gives a list of models. A result
labels them with those numbers.
"""

import numpy as np

from tdjax.problem.model.validation import MAX_STATES, check_size
from tdjax.problem.mrp import MRP
from tdjax.problem.parameters import between, whole
from tdjax.problem.sweeps import sweepable

__all__ = [
    "baird",
    "birth_death",
    "boyan",
    "collision",
    "garnet",
    "grid_world",
    "lazy_ring",
    "random_walk",
    "two_state",
]


@sweepable
def garnet(states: int = 50, branching: int = 5, gamma: float = 0.9, seed: int = 0) -> MRP:
    """A random sparse chain, with a reward in [0, 1) for leaving each state.

    One successor of each state lies on a random cycle through all states, so the chain is
    irreducible. A periodic draw is discarded.

    Args:
        states: the number of states.
        branching: the number of successors of each.
        gamma: the discount.
        seed: chooses the chain.

    >>> garnet(100, branching=3)
    MRP(100 states, 300 outcomes, gamma=0.9)
    """
    states = whole("states", states, 2, MAX_STATES)
    branching = whole("branching", branching, 2, states)
    check_size(states, states * branching, "garnet")
    rng = np.random.default_rng(whole("seed", seed, 0))
    while True:
        cycle = rng.permutation(states)
        following = np.empty(states, dtype=np.int64)
        following[cycle] = np.roll(cycle, -1)
        others = 1 + _distinct_draws(rng, states, branching - 1, states - 1)
        target = np.sort(np.c_[following, (following[:, None] + others) % states] % states)
        source = np.repeat(np.arange(states), branching)
        probability = rng.dirichlet(np.ones(branching), states)
        reward = rng.uniform(size=states)[source]
        mrp = MRP.from_outcomes(source, target.ravel(), probability.ravel(), reward, gamma=gamma)
        if mrp.period == 1:
            return mrp


def _distinct_draws(rng: np.random.Generator, rows: int, count: int, choices: int) -> np.ndarray:
    """In each row, a uniformly random set of `count` numbers below `choices`."""
    if count > choices // 4:
        return rng.random((rows, choices)).argsort(axis=1)[:, :count]
    draws = rng.integers(choices, size=(rows, count))
    while True:
        draws.sort(axis=1)
        repeated = draws[:, 1:] == draws[:, :-1]
        if not repeated.any():
            return draws
        draws[:, 1:][repeated] = rng.integers(choices, size=repeated.sum())


@sweepable
def boyan(states: int = 13, gamma: float = 1.0) -> MRP:
    """Boyan's chain: from state 0, one or two forward at a cost of 3, until the last state.

    The single step from the last but one costs 2, so that V is linear at γ = 1.

    Args:
        states: the number of states, with the terminal one.
        gamma: the discount.

    >>> boyan(4).value
    array([-6., -4., -2.,  0.])
    """
    last = whole("states", states, 3, MAX_STATES) - 1
    far = np.arange(last - 1)
    source, target = np.r_[far, far, last - 1], np.r_[far + 1, far + 2, last]
    probability, reward = np.where(source < last - 1, 0.5, 1), np.where(source < last - 1, -3, -2)
    return MRP.from_outcomes(
        source, target, probability, reward, gamma=gamma, episodic=True, restart=0
    )


@sweepable
def random_walk(states: int = 5, gamma: float = 1.0, left_reward: float | None = None) -> MRP:
    """Sutton and Barto's walk: from the middle, left or right until it falls off an end.

    Args:
        states: the number of states between the two ends.
        gamma: the discount.
        left_reward: the left end's reward, where the right end's is 1. As in their book, the
            default is −1 for 19 states and otherwise 0.

    >>> random_walk(3).value
    array([0.25, 0.5 , 0.75])
    """
    states = whole("states", states, 1, MAX_STATES)
    if left_reward is None:
        left_reward = -1 if states == 19 else 0
    source = np.repeat(np.arange(states), 2)
    target = source + np.tile([-1, 1], states)
    reward = np.select([target < 0, target == states], [left_reward, 1], 0)
    inside = target.clip(0, states - 1)
    return MRP.from_outcomes(
        source, inside, 0.5, reward, continues=target == inside, gamma=gamma, restart=states // 2
    )


@sweepable
def two_state(tau: float = 10.0, gamma: float = 0.9) -> MRP:
    """A symmetric switch between two states. Leaving state 0 pays 1.

    Args:
        tau: its least valid mixing time, from 1 up.
        gamma: the discount.

    >>> round(two_state(tau=30).tau_mix)
    30
    """
    switch = -np.expm1(-np.log(2) / between("tau", tau, 1 - 1e-12, 1e250)) / 2
    return MRP([[1 - switch, switch], [switch, 1 - switch]], [1, 0], gamma)


@sweepable
def lazy_ring(states: int = 20, gamma: float = 0.9) -> MRP:
    """A slow walk on a circle, which stays put half the time. Leaving s pays cos(2πs/n).

    Args:
        states: the number of states, n.
        gamma: the discount.

    >>> lazy_ring(4).stationary
    array([0.25, 0.25, 0.25, 0.25])
    """
    states = whole("states", states, 2, MAX_STATES)
    source = np.repeat(np.arange(states), 3)
    target = (source + np.tile([-1, 0, 1], states)) % states
    probability = np.tile([0.25, 0.5, 0.25], states)
    reward = np.cos(2 * np.pi * source / states)
    return MRP.from_outcomes(source, target, probability, reward, gamma=gamma)


@sweepable
def birth_death(states: int = 20, up: float = 0.3, down: float = 0.35, gamma: float = 0.9) -> MRP:
    """A queue, in which a step at length s costs s/(n − 1).

    Args:
        states: the number of states, n, which are the lengths from 0 to n − 1.
        up, down: the probabilities that the queue grows and that it shrinks.
        gamma: the discount.

    >>> birth_death(3, up=0.2, down=0.4).stationary * 7
    array([4., 2., 1.])
    """
    states = whole("states", states, 2, MAX_STATES)
    up = between("up", up, 0, 1)
    down = between("down", down, 0, 1 - up + 1e-12)
    source = np.repeat(np.arange(states), 3)
    target = (source + np.tile([-1, 0, 1], states)).clip(0, states - 1)
    probability = np.tile([down, max(0, 1 - up - down), up], states)
    return MRP.from_outcomes(source, target, probability, -source / (states - 1), gamma=gamma)


@sweepable
def grid_world(rows: int = 4, columns: int = 4, gamma: float = 1.0) -> MRP:
    """Sutton and Barto's grid: random moves at a cost of 1 until the first or last corner.

    States are numbered row by row, and a move into a wall stays put.

    Args:
        rows, columns: the size of the grid.
        gamma: the discount.

    >>> grid_world().value[:4]
    array([  0., -14., -20., -22.])
    """
    rows, columns = whole("rows", rows, 2), whole("columns", columns, 2)
    check_size(rows * columns, 4 * rows * columns, "grid_world")
    inner = np.arange(1, rows * columns - 1)
    row, column = np.divmod(inner[:, None], columns)
    row, column = row + np.array([-1, 1, 0, 0]), column + np.array([0, 0, -1, 1])
    target = np.ravel_multi_index((row, column), (rows, columns), mode="clip").ravel()
    return MRP.from_outcomes(np.repeat(inner, 4), target, 0.25, -1, gamma=gamma, episodic=True)


@sweepable
def baird(states: int = 7, gamma: float = 0.99) -> MRP:
    """Baird's counterexample, on which off-policy TD diverges. No move pays anything.

    Action 0 leads to any state but the last, evenly, and action 1 to the last. The target always
    takes action 1, and the behaviour so seldom that its next state is uniform. Use it with
    `features.baird()` and `theta0=features.baird_theta0()`.

    Args:
        states: the number of states.
        gamma: the discount.

    >>> baird()
    MRP(7 states, 49 outcomes, gamma=0.99, off-policy)
    """
    states = whole("states", states, 2, MAX_STATES)
    check_size(states, states**2, "baird")
    source, target = np.divmod(np.arange(states**2), states)
    to_last = target == states - 1
    return MRP.from_outcomes(
        source, target, 1 / states, 0, gamma=gamma, ratio=states * to_last, action=to_last
    )


@sweepable
def collision(gamma: float = 0.9) -> MRP:
    """Ghiassian and Sutton's Collision task: eight states in a row, that lead up to a wall.

    An episode begins in one of the first four. The target always goes forward (action 0), and
    hitting the wall pays 1. In the last four states the behaviour turns away half the time
    (action 1), which also ends the episode. Use it with `features.collision()` and θ₀ = 0.

    Args:
        gamma: the discount.

    >>> collision(gamma=0.5).value[-3:]
    array([0.25, 0.5 , 1.  ])
    """
    source, turns = np.r_[0:8, 4:8], np.repeat([False, True], [8, 4])
    hits, probability = ~turns & (source == 7), np.where(source < 4, 1, 0.5)
    continues = ~turns & ~hits
    return MRP.from_outcomes(
        source,
        np.where(continues, source + 1, 0),  # After an ending the next state is drawn afresh.
        probability,
        reward=hits,
        gamma=gamma,
        continues=continues,
        ratio=~turns / probability,
        action=turns,
        restart=np.repeat([0.25, 0], 4),
    )
