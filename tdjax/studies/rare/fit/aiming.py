"""Repeated sweeps, each with a corrected pull, until the tilted mean output reaches the level."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from tdjax.engine import AnyArray
from tdjax.kernel.loop import Loop, Stage
from tdjax.methods.numerics.arithmetic import dot
from tdjax.studies.rare.device import TICKS, on_host, one_stop, run_loop
from tdjax.studies.rare.fit.sweep import CANDIDATES, Flow, Model, sweep

PROBES, SWEEPS = 2, 24  # The probes find the mean without a tilt, and its answer to a weak one.
SETTLED, USABLE = 0.5, 4.0  # in nats: a fit that is done, and one that is of use


class Target(NamedTuple):
    """(output − centre) @ factor should be `radius` long on average."""

    centre: AnyArray
    factor: AnyArray
    radius: np.float64
    direction: Array  # (rank, candidates), to begin with
    free: AnyArray  # whether each may turn towards a likelier one


class Aim(NamedTuple):
    """The search for each candidate's pull, which is strength × direction."""

    direction: Array
    rest: Array  # the mean output without a tilt
    strength: Array
    stride: Array  # of the logarithm of the strength
    longest: Array  # that the stride may be
    missed: Array  # how far short the last sweep fell, in nats
    usable: Array
    settled: Array  # for all the candidates at once


class Inputs(NamedTuple):
    model: Model
    target: Target
    blank: Flow
    tick: np.uint32
    run: AnyArray


def converged(model: Model, target: Target, blank: Flow) -> list[np.ndarray]:
    """The tilted chains q, their laws over states, and which of these candidates are usable."""
    inputs = Inputs(model, target, blank, np.uint32(0), np.zeros(1, np.uint32))
    _, found = run_loop(LOOP, "kernel", 1, inputs, one_stop(0), (None,), np.False_)
    return [x[0, 0] for x in on_host(found)]


def _converge(inputs: Inputs, _carries: tuple, _marks: None) -> tuple[AnyArray, AnyArray, Array]:
    model, (centre, factor, radius, direction, free), blank, *_ = inputs

    def at_rest(aim: Aim, y: Array, _: Array) -> Aim:
        return aim._replace(rest=y, strength=0.01 / (radius - dot(aim.direction, y)))

    def probed(aim: Aim, y: Array, _: Array) -> Aim:
        gap = radius - dot(aim.direction, aim.rest)
        variance = dot(aim.direction, y - aim.rest) / aim.strength
        strength = jnp.minimum(gap / variance, 6 / jnp.sqrt(variance))
        return aim._replace(strength=jnp.nan_to_num(strength).clip(0))

    def corrected(aim: Aim, y: Array, index: Array) -> Aim:
        direction, rest, strength, stride, longest, missed, *_ = aim
        gap, short = (radius - dot(direction, x) for x in (rest, y))
        miss, length = strength * short, jnp.sqrt(dot(y, y))
        turn = free * strength * (length - (radius - short))
        usable = (abs(miss) < USABLE) & (gap > 0) & (short < gap / 4)
        settled = ~(jnp.maximum(abs(miss), turn) > SETTLED).any()
        # Near the edge of what is reachable, the strength must grow by many powers of ten.
        stalled = (miss * missed > 0) & (abs(miss) > 0.7 * abs(missed))
        proportional = 0.7 * abs(jnp.log(((gap - short) / gap).clip(0.4, 2.5)))
        stride = jnp.where(stalled, 2 * stride, stride / 2)
        stride = jnp.where(miss * missed < 0, stride, jnp.maximum(stride, proportional))
        # Where a rare state begins to hold the chain, the mean leaps, and only bisection helps.
        longest = jnp.where(miss * missed < 0, stride, jnp.minimum(1.2 * longest, 3))
        stride = jnp.minimum(stride, longest)
        strength *= jnp.exp(jnp.sign(miss) * stride * (abs(miss) > SETTLED / 2))
        direction = jnp.where(free & (index > PROBES), y / length, direction)
        return Aim(direction, rest, strength, stride, longest, miss, usable, settled)

    def again(state: tuple[Array, Flow, Aim]) -> tuple[Array, Flow, Aim]:
        index, flow, aim = state
        pull = jnp.matmul(factor, aim.strength * aim.direction, precision="highest")
        flow = sweep(model, flow, pull)
        y = jnp.matmul(factor.T, flow.output - centre[:, None], precision="highest")
        return index + 1, flow, lax.switch(index, [at_rest, probed, corrected], aim, y, index)

    none = jnp.zeros(CANDIDATES)
    aim = Aim(direction, direction, none, none, none + 3, none, none > 0, jnp.bool_(False))
    state = jnp.int32(0), blank.filled(), aim
    _, flow, aim = lax.while_loop(lambda x: (x[0] < PROBES + SWEEPS) & ~x[2].settled, again, state)
    return flow.q, flow.law, aim.usable


# This loop takes no steps, and its record does all the work: the kernel compiles that much sooner
# than XLA does.
LOOP = Loop(
    inputs=((),) * 4 + (("run",),),
    stages=(TICKS, Stage(("run",), lambda inputs, _: inputs.run, lambda _, run, __: (run, None))),
    pause=lambda _, carries, __: carries[-1],
    record=_converge,
)
