"""Where a run of TD(0) is heading, given its iterate and state. Splitting ranks runs by this."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import sparse

from tdjax.engine import AnyArray
from tdjax.methods.algorithm import Transition
from tdjax.methods.mean_update import mean_transitions, td_direction, td_matrices
from tdjax.methods.numerics.arithmetic import dot
from tdjax.methods.numerics.indexing import row
from tdjax.problem.algebra import linear
from tdjax.problem.errors import InputError
from tdjax.studies.rare.cell.event import STATES_ROOM, Edges, Event
from tdjax.studies.rare.cell.grid import Grid, block_bounds
from tdjax.studies.rare.cell.run import Carry, Run
from tdjax.studies.rare.cell.visits import transitions
from tdjax.studies.rare.device import padded

HORIZONS = 6  # that a running maximum looks ahead to
LEAST_STAGES, MOST_STAGES = 32, 4096
DEEP = 2  # the depth of states that call for more stages
MOST_NUMBERS = 2**25
MOST_WORK, MOST_WORK_BY_EDGE = 2**35, 2**30
LARGE_STEP = 0.25  # η φ∞², from which the forecast's slope depends on the state

# From a block and the slope after it: what its first step adds to the slope and to the offset,
# beyond the mean dynamics, at a stepsize of 1.
Deviation = Callable[[int, np.ndarray], tuple[np.ndarray, np.ndarray]]


class Stages(NamedTuple):
    """Stretches of ticks. From the start of each, the rest of the run is expected to add
    `slope[state] @ θ + offset[state]` to the vector whose norm is the statistic."""

    first: np.ndarray
    last: np.ndarray  # the tick after its last
    slope: np.ndarray  # (stages, states or 1, horizons, rank, d)
    offset: np.ndarray | None  # (stages, states, horizons, rank); a regression has none


class Scores(NamedTuple):
    """What a run is ranked by."""

    values: Sequence[AnyArray]
    forecast: AnyArray | None = (
        None  # the forecast output, as the vector whose norm is the statistic
    )

    def ranked(self, weight: np.ndarray) -> list[np.ndarray]:
        """The scores for `resample`: the values, and how far each forecast is from the mean one.

        The last is needed since a run may pass through small errors to large ones on the far side.
        """
        values = [np.reshape(x, weight.shape) for x in self.values]
        if self.forecast is None:
            return values
        forecast = np.reshape(self.forecast, (*weight.shape, -1))
        away = forecast - (weight / weight.sum(1, keepdims=True))[:, None] @ forecast
        return [*values, np.einsum("prd,prd->pr", away, away)]


class MeanDynamics(NamedTuple):
    factor: AnyArray  # of the norm that steers
    means: list[AnyArray]  # by state: the features, the mean reward and the mean of γφ(s′)

    @classmethod
    def of(cls, event: Event) -> Self:
        z = mean_transitions(event.facts)
        means = z.phi.T, z.reward, z.next_phi.T
        return cls(event.norm.factor, [padded(event.by_state(x), STATES_ROOM) for x in means])

    def scores(self, run: Run, stage: Stages, carry: Carry, state: Array, _: tuple) -> Scores:
        """The forecast's squared norm; for a running maximum, the next iterate's as well."""
        learner = carry.student.learner
        so_far = jnp.append(learner.sums[0], run.mean_reward(carry))
        ahead = jnp.matmul(row(stage.slope, state), learner.last, precision="highest")
        ahead += row(stage.offset, state) + jnp.matmul(so_far, self.factor, precision="highest")
        value = (ahead**2).sum(1).max()
        if not run.running:
            return Scores([value], ahead[0])
        # An early leap can matter, and yet be forecast to fade.
        phi, reward, next_phi = row(self.means, state)
        z = Transition(phi, reward, 1.0, next_phi)
        theta = learner.step(run.job.rule, z, row(run.gains, jnp.asarray(stage.first))).last
        return Scores([value, dot(theta, theta)])


def stages_of(event: Event, stops: np.ndarray) -> Stages:
    """The forecast from each stop, by one backward pass over blocks of steps.

    Each block moves θ by its mean dynamics, and by how its first step differs from their mean.
    """
    facts, (centre, factor, _) = event.facts, event.norm
    horizons = HORIZONS if event.running else 1
    cost = horizons * facts.dim * (facts.dim * sum(facts.phi.shape) + len(event.edges.source))
    fine = int(np.clip(min(MOST_WORK // cost, 2**22 // facts.dim**2), 3, 1024))
    bounds = np.union1d(stops, block_bounds(event, fine))
    grid, blocks = Grid.of(event, bounds), len(bounds) - 1

    states, A, P = event.states - 1, event.drift, transitions(event)[:-1, :-1]
    leap = grid.repeat * grid.stepsize[:, None, None]
    rewards = event.by_state(facts.mrp.mean_reward)
    mean_reward = facts.stationary @ facts.mrp.mean_reward
    by_edge = (
        grid.stepsize.max() * facts.phi_inf**2 > LARGE_STEP
        and horizons * blocks * len(event.edges.source) * (facts.dim + 1) ** 3 <= MOST_WORK_BY_EDGE
        and horizons * len(stops) * states * facts.dim**2 <= MOST_NUMBERS
    )
    deviation = _deviation_by_edge(event) if by_edge else _deviation_on_mean_path(event, leap)

    def expected(table: np.ndarray) -> np.ndarray:
        """At the next state. A table with one row is the same in every state."""
        return table if len(table) == 1 else (P @ table.reshape(states, -1)).reshape(table.shape)

    reads, reads_reward = factor[:-1].T, factor[-1]
    slope = np.zeros((states if by_edge else 1, horizons, *reads.shape))
    offset = np.zeros((states, horizons, len(reads))) - centre @ factor
    slopes, offsets, wanted = [], [], set(stops.tolist())
    for block in range(blocks - 1, 0, -1):
        if event.running:
            due = due_horizons(blocks, block, horizons)
            slope[:, due], offset[:, due] = reads, 0
        else:
            slope = slope + grid.late[block] * reads
        more_slope, more_offset = (grid.stepsize[block] * x for x in deviation(block, slope))
        paid = (rewards + (grid.length[block] - 1) * mean_reward) * grid.reward_weight[block]
        slope = expected(slope)
        offset = expected(offset) + more_offset + slope @ (leap[block] @ facts.b)
        offset += paid[:, None, None] * reads_reward
        slope = slope + more_slope - slope @ (leap[block] @ A) + grid.early[block] * reads
        if bounds[block] in wanted:
            slopes.append(slope.copy())
            offsets.append(offset.copy())
    ticks = stops.astype(np.uint32)
    return Stages(ticks[1:-1], ticks[2:], np.array(slopes[::-1]), np.array(offsets[::-1]))


def _deviation_on_mean_path(event: Event, leap: np.ndarray) -> Deviation:
    """For small steps, which keep θ near its mean. The slope is then the same in every state."""
    facts, z, path = event.facts, mean_transitions(event.facts), [event.theta0]
    for each in leap:
        path.append(path[-1] + each @ (facts.b - event.drift @ path[-1]))

    def deviation(block: int, slope: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        direction = td_direction(path[block][:, None], z).T
        pull = event.by_state(direction) - facts.stationary @ direction
        offset = pull @ slope.reshape(-1, facts.dim).T
        return np.zeros(()), offset.reshape(-1, *slope.shape[1:-1])

    return deviation


def _deviation_by_edge(event: Event) -> Deviation:
    """For large steps, where the next few states decide how much of θ is kept. It is exact."""
    facts, dim, states = event.facts, event.dim, event.states - 1
    edges = Edges(*(x[event.edges.source < states] for x in event.edges))
    phi, next_phi = event.phi[edges.left].T, event.phi[edges.entered].T
    z = Transition(phi, edges.reward, edges.discount, next_phi)
    linear_part = linear.dense(facts.A) - td_matrices(z).transpose(2, 0, 1)
    constant = td_direction(np.zeros((dim, 1)), z).T - facts.b
    # The operator takes each state's slope to the expected (slope, offset) of the states before it.
    blocks = np.dstack([linear_part, constant]).swapaxes(1, 2) * edges.probability[:, None, None]
    first_edge = np.searchsorted(edges.source, np.arange(states + 1))
    shape = states * (dim + 1), states * dim
    operator = sparse.bsr_array((blocks, edges.target.astype(int), first_edge), shape).tocsr()

    def deviation(_: int, slope: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        both = operator @ np.moveaxis(slope, -1, 1).reshape(states * dim, -1)
        both = np.moveaxis(both.reshape(states, dim + 1, *slope.shape[1:-1]), 1, -1)
        return both[..., :-1], both[..., -1]

    return deviation


def due_horizons(count: int, index: int, horizons: int) -> np.ndarray:
    """Which horizons end with this one of `count` stretches; the first ends only with the last.

    Each looks to the next multiple of its period, so one backward pass serves every stage.
    """
    return (count - 1 - index) % np.geomspace(count, 1, horizons).round() == 0


def stops_of(event: Event, depth: np.ndarray, regressors: int) -> np.ndarray:
    """The ticks between stages. A maximum can be reached at any time, so it gets more."""
    count = 128 if event.last_weight else 64
    if event.rule.update.output:  # Each stage computes the output, which may solve a system.
        count = 48
    if event.running:
        count = 64 + int(min(2 * event.pace.sum(), MOST_STAGES))
    # A stay in a rare state is followed only if it spans some stages.
    if depth.max() >= DEEP:
        count = max(count, min(event.steps // 8, 512))
    size, limit = _size_and_limit(event)
    return block_bounds(event, min(count, MOST_STAGES, limit // max(size, regressors**2)))


def require_room(event: Event) -> None:
    size, limit = _size_and_limit(event)
    if size > limit // LEAST_STAGES:
        raise InputError(
            f"phi: found {event.facts.mrp.n_states:,} states and {event.dim:,} weights. A rare "
            f"tail of {event.statistic} needs (states + weights) × weights ≤ "
            f"{limit // LEAST_STAGES:,}. Use fewer, or simulate for the tails that plain runs "
            "reach."
        )


def _size_and_limit(event: Event) -> tuple[int, int]:
    """The numbers in one stage, and the most in all."""
    size = (event.facts.mrp.n_states + event.dim) * event.dim
    return size, MOST_NUMBERS // (HORIZONS if event.running else 1)
