"""One round of the search for the chain q that maximises aimᵀE_q[output] − KL(q‖P).

The backward pass finds the best q against the current means, and the forward pass the means under
that q. Candidates lie on the last axis. The passes take one edge at a time, which the kernel
compiles quickly and for no particular number of edges.
"""

from collections.abc import Callable
from typing import NamedTuple, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from tdjax.engine import AnyArray
from tdjax.kernel.loop import Tree
from tdjax.methods.algorithm import Transition
from tdjax.methods.mean_update import td_direction
from tdjax.methods.numerics.indexing import row, with_row
from tdjax.studies.rare.cell.event import Edges
from tdjax.studies.rare.cell.grid import Grid
from tdjax.studies.rare.device import rows_for

T = TypeVar("T")

CANDIDATES = 16  # in one device call
LEAST_ROWS = 2**15  # of q. With so many, the kernel keeps room for one flow and not for a tile.


class Model(NamedTuple):
    """What a sweep reads of an event, in padded tables."""

    edges: Edges
    first_edge: AnyArray  # by state, and then the count of edges
    log_probability: AnyArray  # by edge
    phi: AnyArray
    theta0: AnyArray
    shrinkage: np.float64
    grid: Grid  # with the output's weights by candidate
    blocks: Array  # how many there are
    states: Array

    @property
    def edge_count(self) -> Array:
        return row(self.first_edge, self.states)

    def transition(self, index: Array) -> tuple[Edges, Transition]:
        edge = row(self.edges, index)
        phi, next_phi = (row(self.phi, state)[:, None] for state in (edge.left, edge.entered))
        return edge, Transition(phi, edge.reward, edge.discount, next_phi)

    def direction(self, theta: Array, z: Transition) -> Array:
        """θ's increment at a stepsize of 1."""
        return td_direction(theta, z) - self.shrinkage * theta


class Flow(NamedTuple):
    """Tilted chains and the means under them."""

    q: AnyArray  # (blocks × edges, candidates)
    law: AnyArray  # ((blocks + 1) × states, candidates), at each block's start
    theta: AnyArray  # (the same, d, candidates): E[θ | state]
    shift: AnyArray  # (blocks, d, candidates): what the block adds beyond its one modelled tick
    output: AnyArray  # (d + 1, candidates): its mean, with the mean reward appended

    @classmethod
    def blank(cls, blocks: int, states: int, edges: int, dim: int) -> Self:
        """A flow with no candidates, which only gives the padded shapes."""
        by_edge, by_state = rows_for(blocks * edges, LEAST_ROWS), rows_for((blocks + 1) * states)
        shapes = (by_edge,), (by_state,), (by_state, dim), (rows_for(blocks), dim), (dim + 1,)
        return cls(*(np.zeros((*shape, 0)) for shape in shapes))

    def filled(self) -> "Flow":
        return Flow(*(jnp.zeros((*x.shape[:-1], CANDIDATES)) for x in self))


def sweep(model: Model, flow: Flow, aim: Array) -> Flow:
    """The next flow, for a pull `aim` that has the shape of its output."""
    return _forward(model, flow._replace(q=_backward(model, flow, aim)))


def _forward(model: Model, flow: Flow) -> Flow:
    """The laws and means under the flow's q."""
    states, none = model.states, jnp.zeros(CANDIDATES)
    theta0 = model.theta0[:, None] + none

    def advance(block: Array, carry: Tree) -> Tree:
        (q, *means, shifts, output), mean = carry
        grid, here, there = row(model.grid, block), block * states, (block + 1) * states

        def cleared(state: Array, means: list) -> list:
            return with_row(means, state, [none, jnp.zeros_like(mean)])

        def along(index: Array, carry: Tree) -> Tree:
            (edge, z), (means, increment, paid) = model.transition(index), carry
            (law, before), sums = row(means, here + edge.source), row(means, there + edge.target)
            mass = row(q, block * model.edge_count + index) * law
            move = grid.stepsize * model.direction(before, z)
            sums = [sums[0] + mass, sums[1] + mass * (before + move)]
            means = with_row(means, there + edge.target, sums)
            return means, increment + mass * move, paid + mass * z.reward

        means = lax.fori_loop(there, there + states, cleared, means)
        means, increment, paid = _each(model.edge_count, along, (means, jnp.zeros_like(mean), none))
        leap = jnp.matmul(grid.repeat, increment, precision="highest")

        def conditioned(state: Array, thetas: Array) -> Array:
            law, moment = row([means[0], thetas], state)
            theta = jnp.where(law > 1e-200, moment * (1 / law), mean + increment)
            return with_row(thetas, state, theta + leap - increment)

        thetas = lax.fori_loop(there, there + states, conditioned, means[1])
        paid *= grid.length * grid.reward_weight
        output += jnp.vstack([grid.early * mean + grid.late * (mean + leap), paid])
        shifts = with_row(shifts, block, leap - increment)
        return Flow(q, means[0], thetas, shifts, output), mean + leap

    def begun(state: Array, means: list) -> list:
        return with_row(means, state, [none + (state == states - 1), theta0])

    law, theta = _each(states, begun, [flow.law, flow.theta])
    flow = flow._replace(law=law, theta=theta, output=jnp.zeros_like(flow.output))
    return _each(model.blocks, advance, (flow, theta0))[0]


def _backward(model: Model, flow: Flow, aim: Array) -> AnyArray:
    """The best q against the flow's means.

    The objective from a block on is value[state] + slope[state]ᵀθ, and some constant. Those two
    tables have a half for even blocks and a half for odd ones.
    """
    states, none, flat = model.states, jnp.zeros(CANDIDATES), jnp.zeros_like(aim[:-1])

    def retreat(done: Array, carry: Tree) -> Tree:
        block = model.blocks - 1 - done
        grid, shift = row((model.grid, flow.shift), block)
        now, later = block % 2 * states, (block + 1) % 2 * states
        late, first_row = grid.late * aim[:-1], block * model.edge_count

        def add_slope(state: Array, total: Array) -> Array:
            law = row(flow.law, (block + 1) * states + state)
            return total + law * row(carry[2], later + state)

        mean_slope = _each(states, add_slope, late)
        extra = jnp.matmul(grid.repeat.T, mean_slope, precision="highest") - mean_slope

        def tilted(state: Array, carry: Tree) -> Tree:
            (q, values, slopes), theta = carry, row(flow.theta, block * states + state)
            edges = row(model.first_edge, state), row(model.first_edge, state + 1)

            def gain(theta: Array, edge: Edges, z: Transition) -> Array:
                """The part of the objective after this edge that depends on θ before it."""
                ahead = row(slopes, later + edge.target) + late
                move = grid.stepsize * model.direction(theta, z)
                return (ahead * (theta + shift) + (ahead + extra) * move).sum(0)

            def valued(index: Array, carry: Tree) -> Tree:
                edge, z = model.transition(index)
                worth = row(values, later + edge.target) - row(values, later) + gain(theta, edge, z)
                worth = worth / grid.length + aim[-1] * grid.reward_weight * z.reward
                worth += row(model.log_probability, index)
                return with_row(carry[0], first_row + index, worth), jnp.maximum(carry[1], worth)

            def weighed(index: Array, carry: Tree) -> Tree:
                (edge, z), (q, total, slope) = model.transition(index), carry
                odds = jnp.exp(row(q, first_row + index) - best)
                slope += jax.vjp(lambda theta: gain(theta, edge, z), theta)[1](odds)[0]
                return with_row(q, first_row + index, odds), total + odds, slope

            def normalised(index: Array, q: Array) -> Array:
                return with_row(q, first_row + index, row(q, first_row + index) / total)

            q, best = lax.fori_loop(*edges, valued, (q, none - jnp.inf))
            q, total, slope = lax.fori_loop(*edges, weighed, (q, none, flat))
            q, slope = lax.fori_loop(*edges, normalised, q), slope * (1 / total)
            value = grid.length * (best + jnp.log(total)) - (slope * theta).sum(0)
            found = value, slope + grid.early * aim[:-1]
            return q, *with_row((values, slopes), now + state, found)

        return _each(states, tilted, carry)

    blank = (jnp.zeros((2 * len(model.first_edge), *x.shape)) for x in (none, flat))
    return _each(model.blocks, retreat, (flow.q, *blank))[0]


def _each(count: Array, change: Callable[[Array, T], T], value: T) -> T:
    return lax.fori_loop(jnp.uint32(0), count, change, value)
