"""Families of problems whose tails are known exactly. Each draws one problem from a generator.

Within a family the numbers of states and outcomes are fixed, so its problems compile once.
"""

from itertools import pairwise

import numpy as np
from exact_tails import Chain, constant_stepsize, mean_reward, visit_counts


def spread(random, low, high):
    """Uniform on a logarithmic scale."""
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def whole(random, low, high):
    return round(spread(random, low, high))


def noisy(random, moves, start="stationary"):
    """Each move of (source, target, probability, reward) also pays a bent coin's 0 or 1."""
    heads = random.uniform(0.2, 0.8)
    coin = (0, 1 - heads), (1, heads)
    return Chain.of([(s, t, p * q, r + x) for s, t, p, r in moves for x, q in coin], start)


def line(pay, up, down=None):
    """A walk on a line that pays by state. It rests with what `up` and `down` leave over."""
    last, up = len(pay) - 1, np.broadcast_to(up, len(pay))
    moves = [(s, min(s + 1, last), up[s], r) for s, r in enumerate(pay)]
    if down is None:
        return moves + [(s, max(s - 1, 0), 1 - up[s], r) for s, r in enumerate(pay)]
    moves += [(s, max(s - 1, 0), down, r) for s, r in enumerate(pay)]
    return moves + [(s, s, 1 - up[s] - down, r) for s, r in enumerate(pay)]


def rungs(states, climb, pay):
    """From state 0 up through `states`, falling back to 0 at any slip. The top pays once."""
    moves = [(s, t, climb, 0) for s, t in pairwise(states)]
    return moves + [(s, 0, 1 - climb, 0) for s in states[:-1]] + [(states[-1], 0, 1, pay)]


def full_queue(random, least, most):
    return noisy(random, line([0] * 6 + [whole(random, least, most)], spread(random, 0.02, 0.15)))


def gated_trap(random, least_exit):
    gate, leave = spread(random, 0.005, 0.08), spread(random, least_exit, 0.4)
    pay = whole(random, 1, 8)
    moves = [*rungs(range(5), gate, 0)[:-1], (4, 4, 1 - leave, pay), (4, 0, leave, pay)]
    return noisy(random, moves, 0)


def queue(random):
    """A queue that pays when it is full."""
    return mean_reward(full_queue(random, 10, 150), whole(random, 100, 250))


def ladder(random):
    """Six unlikely steps in a row pay once. The level may need several climbs and some luck."""
    moves = rungs(range(7), spread(random, 0.04, 0.25), whole(random, 8, 80))
    return mean_reward(noisy(random, moves, 0), whole(random, 100, 250))


def jackpots(random):
    """Three prizes, each a single unlikely outcome."""
    prizes = [(spread(random, 1e-11, 1e-4), whole(random, 5, 200)) for _ in range(3)]
    moves = [(0, 0, p, r) for p, r in prizes] + [(0, 0, 1 - sum(p for p, _ in prizes), 0)]
    return mean_reward(noisy(random, moves), whole(random, 100, 250))


def trap(random):
    """Four unlikely steps lead to a state that pays a little and is slow to let go."""
    return mean_reward(gated_trap(random, 0.03), whole(random, 100, 250))


def two_sided(random):
    """A walk that is pulled to its middle, with a loss at one end and a gain at the other."""
    left, right = spread(random, 0.005, 0.1), spread(random, 0.005, 0.1)
    pay = [-whole(random, 10, 80), *[0] * 7, whole(random, 10, 80)]
    moves = line(pay, [1 - left] * 4 + [0.5] + [right] * 4)
    return mean_reward(noisy(random, moves), whole(random, 100, 200))


def slow_ring(random):
    """A lazy ring with uneven rewards, which a run goes round a few times at most."""
    move, pay = spread(random, 0.02, 0.2), random.integers(0, 4, 8)
    steps = (-1, move), (0, 1 - 2 * move), (1, move)
    moves = [(s, (s + k) % 8, p, pay[s]) for s in range(8) for k, p in steps]
    return mean_reward(noisy(random, moves, 0), whole(random, 150, 250))


def queue_peak(random):
    """The largest iterate on the queue, at a constant stepsize."""
    chain, stepsize = full_queue(random, 3, 40), spread(random, 0.03, 0.3)
    return constant_stepsize(chain, whole(random, 60, 120), "sup_norm", stepsize)


def long_queue(random):
    """The queue over a horizon at which a whole climb fits between two resamplings."""
    return mean_reward(full_queue(random, 30, 300), whole(random, 1200, 2000))


def decoys(random):
    """Four ladders from one state. The two that are easiest to climb pay little or nothing."""
    climbs = np.sort([spread(random, 0.01, 0.2) for _ in range(4)])
    pays = whole(random, 100, 300), whole(random, 15, 80), -whole(random, 1, 10), 0
    moves = [(0, 0, 1 - climbs.sum(), 0)]
    for first, climb, pay in zip(range(1, 21, 5), climbs, pays, strict=True):
        moves += [(0, first, climb, 0), *rungs(range(first, first + 5), climb, pay)]
    return mean_reward(noisy(random, moves), whole(random, 100, 200))


def tandem(random):
    """Two queues in series. Each waiting job costs 1, and a full second queue costs much more."""
    rates = np.array([spread(random, 0.03, 0.2), *random.uniform(0.5, 1, 2)])
    fine, moves = whole(random, 10, 100), []
    for a, b in np.ndindex(5, 5):
        passed = (a - 1, b + 1) if a > 0 and b < 4 else (a, b)
        after = (min(a + 1, 4), b), passed, (a, max(b - 1, 0))
        for (x, y), p in zip(after, rates / rates.sum(), strict=True):
            moves.append((5 * a + b, 5 * x + y, p, a + b + fine * (b == 4)))
    return mean_reward(Chain.of(moves, 0), whole(random, 100, 200))


def deep_queue(random):
    """Twenty places and a gentle drift, so the way to the top is long and wandering."""
    down = random.uniform(0.4, 0.65)
    moves = line([0] * 19 + [whole(random, 5, 60)], down * random.uniform(0.3, 0.52), down)
    return mean_reward(noisy(random, moves), whole(random, 200, 300))


def bootstrapped(random):
    """The last iterate with γ > 0 and an uneven feature, so that the noise also multiplies θ."""
    pay = [*random.normal(size=5), random.choice([-1, 1]) * spread(random, 5, 60)]
    chain, phi = noisy(random, line(pay, spread(random, 0.02, 0.2))), random.uniform(0.7, 1, 6)
    stepsize, gamma = spread(random, 0.05, 0.4), random.uniform(0.3, 0.65)
    return constant_stepsize(chain, whole(random, 60, 200), "potential", stepsize, gamma, phi)


def three_features(random):
    """The norm of three values, one of which is learnt only at the far end of a queue."""
    chain = Chain.of(line([0] * 8, spread(random, 0.04, 0.25)), 0)
    pay = np.array([1, -spread(random, 1, 4), spread(random, 3, 40)])
    group = np.array([0, 0, 1, 1, 1, 1, 1, 2])
    return visit_counts(chain, whole(random, 60, 120), spread(random, 0.02, 0.2), group, pay)


def opening(random):
    """The largest running mean, with a ladder that can be climbed only at the very start."""
    climb, stay, pay = spread(random, 0.02, 0.2), random.uniform(0.1, 0.8), whole(random, 3, 30)
    moves = [*rungs(range(1, 7), climb, 0)[:-1], (6, 6, stay, pay), (6, 0, 1 - stay, pay)]
    chain = noisy(random, [*moves, (0, 7, 1, 0), (7, 0, 1, 0)], 1)
    return mean_reward(chain, whole(random, 60, 120), "sup_norm", delay=whole(random, 10, 60))


def tangle(random):
    """A random graph whose probabilities span powers of ten. Its rarest states pay the most."""
    targets = [[(s + 1) % 16, *random.choice(min(s + 3, 16), 2)] for s in range(16)]
    odds = np.c_[10 ** random.uniform(-1.7, 0, 16), random.uniform(0.2, 1, (16, 2))]
    odds /= odds.sum(1, keepdims=True)
    pay = (random.normal(size=16) * np.geomspace(1, 60, 16)).round().astype(int)
    moves = [(s, targets[s][k], odds[s, k], pay[s] + k) for s, k in np.ndindex(16, 3)]
    return mean_reward(Chain.of(moves), whole(random, 100, 200))


def long_trap(random):
    """The trap over a horizon at which a whole stay fits between two resamplings."""
    chain = gated_trap(random, 0.1)
    chain = chain._replace(reward=chain.reward + whole(random, 3, 12) * (chain.source == 4))
    return mean_reward(chain, whole(random, 1200, 2000))


HALVES = {
    "tuning": [queue, ladder, jackpots, trap, two_sided, slow_ring, queue_peak, long_queue],
    "held-out": [
        *(decoys, tandem, deep_queue, bootstrapped),
        *(three_features, opening, tangle, long_trap),
    ],
}
