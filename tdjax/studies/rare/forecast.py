"""Where a run is heading, given its iterate and its state. Splitting ranks runs by this."""

from typing import Any, NamedTuple

import numpy as np

from tdjax.problem.errors import InputError
from tdjax.studies.rare.event import Event
from tdjax.studies.rare.grid import Grid, block_bounds
from tdjax.studies.rare.visits import transitions

HORIZONS = 6  # that a running maximum looks ahead to
LEAST_STAGES, MOST_STAGES = 32, 4096
DEEP = 2  # the depth of states that call for more stages
MOST_NUMBERS = 2**25
MOST_WORK = 2**35


class Stages(NamedTuple):
    """Stretches of ticks. From the start of each, the rest of the run is expected to add
    `slope @ θ + offset[state]` to the vector whose norm is the statistic."""

    first: Any
    last: Any
    slope: Any  # (stages, horizons, rank, d)
    offset: Any  # (stages, states, horizons, rank)


def stages_of(event: Event, depth: np.ndarray) -> Stages:
    """From the mean dynamics of θ, and the chain's exact pull on them about the mean path."""
    stops = block_bounds(event, _stage_count(event, depth))
    facts, (centre, factor, _) = event.facts, event.norm
    horizons = HORIZONS if event.running else 1
    cost = horizons * facts.dim * (facts.dim * sum(facts.phi.shape) + len(event.edges.source))
    fine = int(np.clip(min(MOST_WORK // cost, 2**22 // facts.dim**2), 3, 1024))
    bounds = np.union1d(stops, block_bounds(event, fine))
    grid, blocks = Grid.of(event, bounds), len(bounds) - 1

    states, A, P = facts.mrp.n_states, event.drift, transitions(event)[:-1, :-1]
    phi, rewards = event.phi[:-1], facts.mrp.mean_reward
    bellman, mean_reward = facts.mrp.bellman_matrix @ phi, facts.stationary @ rewards
    leap = grid.repeat * grid.stepsize[:, None, None]
    path = [event.theta0]
    for block in range(blocks):
        path.append(path[-1] + leap[block] @ (facts.b - A @ path[-1]))

    # A maximum looks to the next multiple of each period, so one pass serves every stage.
    periods = np.geomspace(blocks, 1, horizons).round()
    reads, reads_reward = factor[:-1].T, factor[-1]
    slope = np.zeros((horizons, *reads.shape))
    offset = np.zeros((states, horizons, len(reads))) - centre @ factor
    slopes, offsets, wanted = [], [], set(stops.tolist())
    for block in range(blocks - 1, 0, -1):
        if event.running:
            due = (blocks - 1 - block) % periods == 0
            slope[due], offset[:, due] = reads, 0
        else:
            slope = slope + grid.late[block] * reads
        theta, eta = path[block], grid.stepsize[block]
        pull = phi * (rewards - bellman @ theta)[:, None] - (facts.b - facts.A @ theta)
        move = eta * pull + leap[block] @ facts.b
        paid = (rewards + (grid.length[block] - 1) * mean_reward) * grid.reward_weight[block]
        ahead = P @ offset.reshape(states, -1) + move @ slope.reshape(-1, facts.dim).T
        offset = ahead.reshape(offset.shape) + paid[:, None, None] * reads_reward
        slope = slope - slope @ (leap[block] @ A) + grid.early[block] * reads
        if bounds[block] in wanted:
            slopes.append(slope.copy())
            offsets.append(offset.copy())
    ticks = stops.astype(np.uint32)
    return Stages(ticks[1:-1], ticks[2:], np.array(slopes[::-1]), np.array(offsets[::-1]))


def _stage_count(event: Event, depth: np.ndarray) -> int:
    """A maximum can be reached at any time, so its stages keep up with the moves of θ."""
    count = 128 if event.last_weight else 64
    if event.running:
        travel = event.rule.scale[0] * event.gains.stepsize.sum() * event.facts.phi_inf**2
        count = 64 + int(min(2 * travel, MOST_STAGES))
    if depth.max() >= DEEP:  # A stay in a rare state is followed only if it spans some stages.
        count = max(count, min(event.steps // 8, 512))
    states, dim = event.facts.phi.shape
    size, limit = (states + dim) * dim, MOST_NUMBERS // (HORIZONS if event.running else 1)
    if size > limit // LEAST_STAGES:
        raise InputError(
            f"phi: found {states:,} states and {dim:,} features. A rare tail of {event.statistic} "
            f"needs (states + features) × features ≤ {limit // LEAST_STAGES:,}. Use fewer "
            "features, or simulate for the tails that plain runs reach."
        )
    return min(count, MOST_STAGES, limit // size)
