"""The loop that takes the engine's own step along given paths. It knows no mixture."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from tdjax.engine import AnyArray
from tdjax.engine.sampling import bits
from tdjax.engine.sampling.sampler import Move
from tdjax.kernel.loop import Loop, Stage
from tdjax.methods.numerics.indexing import row, take
from tdjax.studies.rare.cell.event import Edges
from tdjax.studies.rare.cell.run import Carry, Run
from tdjax.studies.rare.device import TICKS
from tdjax.studies.rare.proposal.widening import Jumps, WideStart
from tdjax.studies.rare.splitting.forecast import MeanDynamics, Scores, Stages
from tdjax.studies.rare.splitting.regression import Regression


class Course(NamedTuple):
    """What all the runs of an event share."""

    edges: Edges
    run: Run
    guide: MeanDynamics | Regression
    jumps: Jumps
    wide_start: WideStart | None  # if θ_0 is random


class Inputs(NamedTuple):
    course: Course
    seed: np.ndarray
    split: np.bool_  # whether these runs are split
    path: AnyArray  # (runs, ticks): the edges from `tick` on
    states: AnyArray  # by run: the state at the end of its path
    tick: np.uint32
    run: Array  # its number

    def own(self, table: AnyArray, *index: Array) -> Array:
        """This run's entry. The numbers of a batch begin at a multiple of its length."""
        return take(table, (self.run % len(table), *index))

    @property
    def key(self) -> bits.Key:
        """The seed hashed twice, since plain runs read the streams of the continuous draws too."""
        return bits.key_of(jnp.stack(bits.key_of(self.seed)))


class Pupil(NamedTuple):
    """One run's learner, and its weights."""

    carry: Carry
    weight: AnyArray  # from splitting, and from the continuous draws
    widened: (
        AnyArray  # the density of those draws in a run that is never split, over their true one
    )


class Reading(NamedTuple):
    value: Array  # of the statistic; before the end, only a running maximum's is of use
    output: Array  # or before the end a running maximum's θ, with the mean reward appended
    scores: Scores


def _begin(inputs: Inputs, _: tuple) -> Pupil:
    run, start = inputs.course.run, inputs.course.wide_start
    theta0, widened = run.job.theta0, jnp.ones(())
    if start is not None:
        offset, widened = start.draw(run.job.shared.normal, inputs.key, inputs.run)
        theta0 += offset
    return Pupil(run.begin(theta0), 1 / widened, widened)


def _step(inputs: Inputs, pupil: Pupil, earlier: tuple) -> tuple[Pupil, None]:
    (tick,), (edges, run, _, jumps, _) = earlier, inputs.course
    e = row(edges, inputs.own(inputs.path, tick - inputs.tick))
    move = Move(e.left, e.reward, e.discount, e.entered, e.entered, e.ratio, e.action)
    sampler = run.job.shared.sampler
    move, density = jumps.added(sampler, inputs.key, tick, inputs.split, move, inputs.run)
    carry = run.step(tick, pupil.carry, move)
    return Pupil(carry, pupil.weight / density[1], pupil.widened * density[0]), None


def _read(inputs: Inputs, carries: tuple, ahead: Stages) -> Reading:
    (tick, (carry, *_)), (_, run, guide, *_) = carries, inputs.course

    def so_far() -> tuple[Array, Array]:
        return run.peak(carry), carry.student.learner.last

    if run.running:
        value, output = lax.cond(tick > run.steps, lambda: run.measure(carry), so_far)
    else:
        value, output = run.measure(carry)
    scores = guide.scores(run, ahead, carry, inputs.own(inputs.states), (value, output))
    return Reading(value, jnp.append(output, run.mean_reward(carry)), scores)


LOOP = Loop(
    inputs=((),) * 6 + (("run",),),
    stages=(TICKS, Stage(("run",), _begin, _step)),
    pause=lambda _, carries, __: carries[-1],
    record=_read,
)
