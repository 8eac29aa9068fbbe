"""One run in plain JAX: at each step the clock ticks, the chain moves, and the method learns.

Both engines run these functions and nothing else. Runs share the clock, and all the feature
matrices and variants of a run share its walk.
"""

from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from tdjax.engine import bits
from tdjax.engine.clock import Clock
from tdjax.engine.job import Job, Matrix, Shared
from tdjax.engine.proof import Terms
from tdjax.engine.sampler import Move
from tdjax.engine.windows import Mark, Windows
from tdjax.kernel.loop import Loop, Stage
from tdjax.methods.arithmetic import Sum, when
from tdjax.methods.indexing import row
from tdjax.methods.rule import Gains
from tdjax.methods.sparse_update import SparseLearner, SparseRow
from tdjax.methods.update import Learner, Transition


class Time(NamedTuple):
    now: Clock
    phase: Any  # the step, modulo the thinning


class Inputs(NamedTuple):
    job: Shared
    start: Time
    key: Any
    run: Any  # its number
    matrix: Matrix
    numbers: dict[str, Array]  # the rule's, for this matrix and variant

    @classmethod
    def of(cls, job: Job, start: Time, seed: Array, runs: Array) -> "Inputs":
        return cls(job.shared, start, bits.key_of(seed), runs, job.matrices, job.numbers)


class Walker(NamedTuple):
    state: Array
    spare: dict[int, Array]  # by stream. The generator makes two steps' words at a time.
    has_spare: Array
    rewards: Sum | None  # if the method adjusts the mean


class Student(NamedTuple):
    """All that one variant of one run remembers."""

    learner: Learner | SparseLearner
    phi: Array | None  # of the walker's state
    windows: Windows | None
    terms: Terms | None


def tick(inputs: Inputs, time: Time, _: tuple) -> tuple[Time, tuple[Clock, Gains]]:
    rule, (now, phase) = inputs.job.rule, time
    gains = rule.gains(now.as_float(inputs.job.sampler.gamma.dtype), phase)
    return Time(now.next(), jnp.where(gains.kept, 0, phase + 1)), (now, gains)


def first_state(inputs: Inputs, _: tuple) -> Walker:
    job, zero = inputs.job, jnp.uint32(0)
    words = partial(bits.word, inputs.key, runs=inputs.run, time=Clock(zero, zero))
    state, _ = job.start.draw(words, bits.Stream.START)
    rewards = Sum.of(jnp.zeros_like(job.sampler.gamma)) if job.rule.adjust_mean else None
    return Walker(state, dict.fromkeys(job.sampler.streams, zero), jnp.bool_(False), rewards)


def walk(inputs: Inputs, walker: Walker, earlier: tuple) -> tuple[Walker, Move]:
    key, run, ((now, _),) = inputs.key, inputs.run, earlier
    pairs = lax.cond(
        walker.has_spare,
        lambda: {stream: (word, word) for stream, word in walker.spare.items()},
        lambda: {stream: bits.word_pair(key, stream, run, now) for stream in walker.spare},
    )

    def words(stream: int) -> Array:
        return pairs[stream][0] if stream in pairs else bits.word(key, stream, run, now)

    move = inputs.job.sampler.move(walker.state, words)
    spare = {stream: later for stream, (_, later) in pairs.items()}
    rewards = walker.rewards and walker.rewards.plus(move.reward)
    return Walker(move.next_state, spare, ~walker.has_spare, rewards), move


def first_iterate(inputs: Inputs, earlier: tuple[Time, Walker]) -> Student:
    job, (features, theta, *_, poisson) = inputs.job, inputs.matrix
    is_sparse = isinstance(features, list)
    return Student(
        (SparseLearner if is_sparse else Learner).of(job.rule, theta),
        row(features, earlier[1].state) if job.carries_phi else None,
        Windows.of(job.slots, theta) if job.slots else None,
        poisson and Terms.start(theta),
    )


def learn(inputs: Inputs, student: Student, earlier: tuple) -> tuple[Student, None]:
    (_, gains), move = earlier
    learner, phi, windows, terms = student
    rule, z = inputs.job.rule.with_swept(inputs.numbers), _transition(inputs, phi, move)
    if terms and (poisson := inputs.matrix.poisson):
        terms = terms.caught_up(poisson, z, move)
        terms = terms.step(poisson, learner.last, z, rule.scale * gains.stepsize)
    learner, phi = learner.step(rule, z, gains), None if phi is None else z.next_phi
    return Student(learner, phi, windows, terms), None


def pause(_: Inputs, carries: tuple[Time, Walker, Student], mark: Mark) -> Student:
    """Where the window of a tail average opens, the learner's sums go to the windows."""
    student = carries[-1]
    if student.windows is None:
        return student

    def open_window(both: Any) -> Any:
        learner, windows = both
        return learner.restarted(), windows.opened(mark, learner.sums)

    learner, windows = when(mark.opens, open_window, (student.learner, student.windows))
    return student._replace(learner=learner, windows=windows.turned(mark))


def measure(inputs: Inputs, carries: tuple[Time, Walker, Student], mark: Mark) -> dict[str, Array]:
    """The statistics at a checkpoint."""
    (time, walker, (learner, phi, windows, terms)), matrix = carries, inputs.matrix
    output = learner.iterate
    if inputs.job.rule.average != "last":
        total, weight = windows.sums(mark, learner.sums) if windows else learner.sums
        output = jnp.where(weight > 0, total / weight, output)

    values = {name: form(output) for name, form in matrix.errors.items()}
    if matrix.mean_shift and walker.rewards:
        mean = walker.rewards.value / jnp.maximum(time.now.as_float(output.dtype), 1)
        values = {name: matrix.mean_shift(name, x, output, mean) for name, x in values.items()}
    values["sup_norm"] = jnp.sqrt(learner.peak)
    ahead = walk(inputs, walker, ((time.now, None),))[1]  # for the martingale, and for a replay
    if terms and matrix.poisson:
        values |= terms.caught_up(matrix.poisson, _transition(inputs, phi, ahead), ahead).report()
    sound = jnp.isfinite(learner.peak)
    values = {name: jnp.where(sound & jnp.isfinite(x), x, jnp.inf) for name, x in values.items()}

    if "theta" in inputs.job.record:
        values |= {"theta": output, "last_theta": learner.last}
    if "path" in inputs.job.record:
        values |= {"state": ahead.state, "next_state": ahead.target, "reward": ahead.reward}
    return values


def _transition(inputs: Inputs, phi: Array | None, move: Move) -> Transition:
    sampler, features = inputs.job.sampler, inputs.matrix.features

    def phi_of(state: Array) -> Any:
        return SparseRow(features, state) if isinstance(features, list) else row(features, state)

    # Where an episode ends the discount is 0, so the features of the fresh state serve as well.
    next_phi = phi_of(move.target if sampler.iid else move.next_state)
    discount = sampler.gamma if move.discount is None else move.discount
    return Transition(phi_of(move.state) if phi is None else phi, move.reward, discount, next_phi)


LOOP = Loop(
    inputs=((), (), (), ("run",), ("matrix",), ("matrix", "variant")),
    stages=(
        Stage((), lambda inputs, _: inputs.start, tick),
        Stage(("run",), first_state, walk),
        Stage(("run", "matrix", "variant"), first_iterate, learn),
    ),
    pause=pause,
    record=measure,
)
