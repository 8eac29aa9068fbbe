"""One run in plain JAX: at each step the clock ticks, the chain moves, and the method learns.

Both engines run these functions and nothing else. Runs share the clock, and all the feature
matrices and variants of a run share its walk.
"""

from functools import partial
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
from jax import Array, lax

from tdjax.engine import bits, noise
from tdjax.engine.clock import Clock
from tdjax.engine.intervals import Running
from tdjax.engine.job import Aim, Job, Matrix, Shared
from tdjax.engine.proof import Terms
from tdjax.engine.sampler import Move
from tdjax.engine.stops import Marks
from tdjax.engine.windows import Mark, Windows
from tdjax.kernel.loop import Loop, Stage
from tdjax.methods.algorithm import Transition, call
from tdjax.methods.learners.dense import Learner
from tdjax.methods.learners.extrapolated import Extrapolated
from tdjax.methods.learners.sparse import SparseLearner
from tdjax.methods.numerics.arithmetic import Sum, when
from tdjax.methods.numerics.indexing import row
from tdjax.methods.numerics.sparse_rows import SparseRow
from tdjax.methods.rule import Gains, Rule


class Time(NamedTuple):
    now: Clock
    phase: Any  # the step, modulo the thinning


class Inputs(NamedTuple):
    job: Shared
    start: Time
    key: Any
    run: Any  # its number
    matrix: Matrix
    swept: dict[str, Any]  # the rule's numbers, for this matrix and variant
    own_aim: Aim | None  # if the variants have different fixed points

    @classmethod
    def of(cls, job: Job, start: Time, seed: Array, runs: Array) -> "Inputs":
        return cls(job.shared, start, bits.key_of(seed), runs, *job[1:])

    @property
    def rule(self) -> Rule:
        return self.job.rule.with_swept(self.swept)

    @property
    def aim(self) -> Aim:
        return cast(Aim, self.own_aim or self.matrix.aim)


class Walker(NamedTuple):
    state: Array
    spare: dict[int, Array]  # by stream. The generator makes two steps' words at a time.
    has_spare: Array
    rewards: Sum | None  # if the method adjusts the mean


class Student(NamedTuple):
    """All that one variant of one run remembers."""

    learner: Learner | SparseLearner | Extrapolated
    phi: Array | None  # of the walker's state
    windows: Windows | None
    terms: Terms | None
    peaks: dict[str, Array]  # the user's own
    intervals: Running | None


Carries = tuple[Time, Walker, Student]


def tick(inputs: Inputs, time: Time, _: tuple) -> tuple[Time, tuple[Clock, Gains]]:
    rule, (now, phase) = inputs.job.rule, time
    gains = rule.gains(now.as_float(inputs.job.sampler.gamma.dtype), phase)
    return Time(now.next(), jnp.where(gains.kept, 0, phase + 1)), (now, gains)


def first_state(inputs: Inputs, _: tuple) -> Walker:
    job, zero = inputs.job, jnp.uint32(0)
    state, _ = job.start.draw(_words_at(inputs, zero), bits.Stream.START)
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
    job, matrix, theta = inputs.job, inputs.matrix, inputs.matrix.theta0
    if matrix.theta0_scale is not None:  # Coordinate k takes the words of step k.
        coordinates = jnp.arange(len(theta), dtype=jnp.uint32)
        draw = jax.vmap(lambda k: noise.draw(job.normal, _words_at(inputs, k), bits.Stream.THETA0))
        theta += matrix.theta0_scale * draw(coordinates)
    kind = Extrapolated if job.rule.extrapolates else SparseLearner if job.sparse_step else Learner
    return Student(
        kind.of(inputs.rule, theta),
        row(matrix.features, earlier[1].state) if job.carries_phi else None,
        Windows.of(job.slots, theta) if job.slots else None,
        matrix.poisson and Terms.start(theta),
        job.own.higher_peaks(None, theta, inputs.aim.theta_star),
        Running.of(job.intervals, theta) if job.intervals else None,
    )


def learn(inputs: Inputs, student: Student, earlier: tuple) -> tuple[Student, None]:
    (now, gains), move = earlier
    learner, phi, windows, terms, peaks, intervals = student
    rule, z = inputs.rule, _transition(inputs, phi, move, now)
    if terms and (poisson := inputs.matrix.poisson):
        terms = terms.caught_up(poisson, z, move)
        terms = terms.step(poisson, learner.last, z, rule.scale * gains.stepsize)
    if intervals and (design := inputs.job.intervals):
        intervals = intervals.step(design, learner.iterate - inputs.aim.theta_star, now)
    learner, phi = learner.step(rule, z, gains), None if phi is None else z.next_phi
    peaks = inputs.job.own.higher_peaks(peaks, learner.last, inputs.aim.theta_star)
    return Student(learner, phi, windows, terms, peaks, intervals), None


def pause(_: Inputs, carries: Carries, marks: Marks) -> Student:
    """Where a batch ends or the window of a tail average opens, the sums so far are put by."""
    student, mark = carries[-1], marks.windows
    if student.intervals and marks.batches:
        student = student._replace(intervals=student.intervals.paused(marks.batches))
    if student.windows is None or mark is None:
        return student

    def open_window(both: Any) -> Any:
        learner, windows = both
        return learner.restarted(), windows.opened(mark, learner.sums)

    learner, windows = when(mark.opens, open_window, (student.learner, student.windows))
    return student._replace(learner=learner, windows=windows.turned(mark))


def measure(inputs: Inputs, carries: Carries, marks: Marks) -> dict[str, Array]:
    """The statistics at a checkpoint."""
    (time, walker, student), job, matrix = carries, inputs.job, inputs.matrix
    learner, output = student.learner, _output(inputs.rule, student, marks.windows)

    values = {name: form(output) for name, form in inputs.aim.errors.items()}
    if matrix.mean_shift and walker.rewards:
        mean = walker.rewards.value / jnp.maximum(time.now.as_float(output.dtype), 1)
        values = {name: matrix.mean_shift(name, x, output, mean) for name, x in values.items()}
    if job.has_sup_norm:
        values["sup_norm"] = jnp.sqrt(learner.peak)
    ahead = walk(inputs, walker, ((time.now, None),))[1]  # for the martingale, and for a replay
    z = _transition(inputs, student.phi, ahead, time.now)
    if student.terms and matrix.poisson:
        values |= student.terms.caught_up(matrix.poisson, z, ahead).report()
    sound = jnp.isfinite(learner.peak)
    if job.rule.update.output:
        sound &= jnp.isfinite(output).all()
    values = {name: jnp.where(sound & jnp.isfinite(x), x, jnp.inf) for name, x in values.items()}
    values |= job.own.measured(output, inputs.aim.theta_star, student.peaks, sound)
    if student.intervals and job.intervals and marks.batches:
        values |= student.intervals.report(job.intervals, marks.batches, time.now, sound)

    if "theta" in job.record:
        values["theta"] = output
        values["last_theta"] = learner.last if job.iterates else output
    if "path" in job.record:
        values |= {"state": ahead.state, "next_state": ahead.target, "action": z.action}
        values |= {"reward": z.reward, "discount": z.discount, "ratio": jnp.asarray(z.ratio)}
    return values


def _output(rule: Rule, student: Student, mark: Mark | None) -> Array:
    learner, windows = student.learner, student.windows
    if rule.update.output:
        return call(rule.update.output, learner.iterate, learner.memory, numbers=rule.numbers)
    if rule.average == "last":
        return learner.iterate
    total, weight = windows.sums(mark, learner.sums) if windows and mark else learner.sums
    return jnp.where(weight > 0, total * (1 / weight), learner.iterate)


def _transition(inputs: Inputs, phi: Array | None, move: Move, now: Clock) -> Transition:
    job, features, theta = inputs.job, inputs.matrix.features, inputs.matrix.theta0

    def phi_of(state: Array) -> Any:
        if not isinstance(features, list):
            return row(features, state)
        sparse = SparseRow(features, state)
        return sparse if job.sparse_step else sparse.dense_like(theta)

    next_state = move.target if job.sampler.iid else move.next_state
    return Transition(
        phi=phi_of(move.state) if phi is None else phi,
        reward=move.reward,
        discount=job.sampler.gamma if move.discount is None else move.discount,
        next_phi=phi_of(next_state),
        ratio=theta.dtype.type(1) if move.ratio is None else move.ratio,
        state=move.state,
        next_state=next_state,
        action=jnp.uint32(0) if move.action is None else move.action,
        next_actions=row(job.available, next_state),
        t=now.as_integer(theta.dtype),
        uniform=move.uniform,
    )


def _words_at(inputs: Inputs, step: Array) -> bits.Words:
    return partial(bits.word, inputs.key, runs=inputs.run, time=Clock(jnp.uint32(0), step))


LOOP = Loop(
    inputs=((), (), (), ("run",), ("matrix",), ("matrix", "variant"), ("matrix", "variant")),
    stages=(
        Stage((), lambda inputs, _: inputs.start, tick),
        Stage(("run",), first_state, walk),
        Stage(("run", "matrix", "variant"), first_iterate, learn),
    ),
    pause=pause,
    record=measure,
)
