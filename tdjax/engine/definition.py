"""One run in plain JAX: at each step the clock ticks, the chain moves, and the method learns.

Both engines run these functions and nothing else. Runs share the clock, and all the feature
matrices and variants of a run share its walk.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from tdjax.engine.clock import Clock
from tdjax.engine.intervals import Running
from tdjax.engine.job import AXES, Job, Time
from tdjax.engine.proof import Terms
from tdjax.engine.sampling import bits, noise
from tdjax.engine.sampling.sampler import Move
from tdjax.engine.timeline.stops import Marks
from tdjax.engine.timeline.windows import WindowMark, Windows
from tdjax.kernel.loop import Loop, Stage
from tdjax.methods.algorithm import Transition, call
from tdjax.methods.learners.dense import Learner
from tdjax.methods.learners.extrapolated import Extrapolated
from tdjax.methods.learners.sparse import SparseLearner
from tdjax.methods.numerics.arithmetic import Sum, when
from tdjax.methods.numerics.indexing import row
from tdjax.methods.numerics.sparse_rows import SparseRow
from tdjax.methods.rule import Gains, Rule


class Walker(NamedTuple):
    """Where one run is on the chain."""

    state: Array
    spare: dict[int, Array]  # by stream. The generator makes two steps' words at a time.
    has_spare: Array
    rewards: Sum | None  # if the method adjusts the mean


class VariantState(NamedTuple):
    """All that one variant of one run remembers."""

    learner: Learner | SparseLearner | Extrapolated
    phi: Array | None  # φ of the walker's state, if the job carries it
    windows: Windows | None
    terms: Terms | None
    peaks: dict[str, Array]  # the running maxima of the user's own functions
    intervals: Running | None


Carries = tuple[Time, Walker, VariantState]


def tick(job: Job, time: Time, _: tuple) -> tuple[Time, tuple[Clock, Gains]]:
    rule, (now, phase) = job.shared.rule, time
    gains = rule.gains(now.as_float(job.shared.sampler.gamma.dtype), phase)
    return Time(now.next(), jnp.where(gains.kept, 0, phase + 1)), (now, gains)


def first_state(job: Job, _: tuple) -> Walker:
    shared, zero = job.shared, jnp.uint32(0)
    state, _ = shared.start.draw(_words_at(job, zero), bits.Stream.START)
    rewards = Sum.of(jnp.zeros_like(shared.sampler.gamma)) if shared.rule.adjust_mean else None
    return Walker(state, dict.fromkeys(shared.sampler.streams, zero), jnp.bool_(False), rewards)


def walk(job: Job, walker: Walker, earlier: tuple) -> tuple[Walker, Move]:
    key, run, ((now, _),) = job.key, job.run, earlier
    pairs = lax.cond(
        walker.has_spare,
        lambda: {stream: (word, word) for stream, word in walker.spare.items()},
        lambda: bits.word_pairs(key, [*walker.spare], run, now),
    )

    def words(stream: int) -> Array:
        return pairs[stream][0] if stream in pairs else bits.word(key, stream, run, now)

    move = job.shared.sampler.move(walker.state, words)
    spare = {stream: later for stream, (_, later) in pairs.items()}
    rewards = walker.rewards and walker.rewards.plus(move.reward)
    return Walker(move.next_state, spare, ~walker.has_spare, rewards), move


def first_iterate(job: Job, earlier: tuple[Time, Walker]) -> VariantState:
    shared, theta = job.shared, job.theta0
    if job.theta0_scale is not None:  # Coordinate k takes the words of step k.
        coordinates = jnp.arange(len(theta), dtype=jnp.uint32)
        draw = jax.vmap(lambda k: noise.draw(shared.normal, _words_at(job, k), bits.Stream.THETA0))
        theta += job.theta0_scale * draw(coordinates)
    learner = (SparseLearner if shared.sparse_step else Learner).of(job.rule, theta)
    return VariantState(
        Extrapolated.of(learner) if shared.rule.extrapolates else learner,
        row(job.features, earlier[1].state) if shared.carries_phi else None,
        Windows.of(shared.slots, theta) if shared.slots else None,
        job.poisson and Terms.start(theta),
        shared.own.higher_peaks(None, theta, job.aim.theta_star),
        Running.of(shared.intervals, theta) if shared.intervals else None,
    )


def learn(job: Job, variant: VariantState, earlier: tuple) -> tuple[VariantState, None]:
    """One update. `earlier` holds what `tick` and `walk` gave for this step."""
    (now, gains), move = earlier
    learner, phi, windows, terms, peaks, intervals = variant
    rule, z = job.rule, _transition(job, phi, move, now)
    if terms and (poisson := job.poisson):
        terms = terms.step(poisson, learner.last, z, move.next_state, rule.scale * gains.stepsize)
    if intervals and (design := job.shared.intervals):
        intervals = intervals.step(design, learner.iterate - job.aim.theta_star, now)
    learner, phi = learner.step(rule, z, gains), None if phi is None else z.next_phi
    peaks = job.shared.own.higher_peaks(peaks, learner.last, job.aim.theta_star)
    return VariantState(learner, phi, windows, terms, peaks, intervals), None


def pause(_: Job, carries: Carries, marks: Marks) -> VariantState:
    """Where a batch ends or the window of a tail average opens, the sums so far are put by."""
    variant, mark = carries[-1], marks.windows
    if variant.intervals and marks.batches:
        variant = variant._replace(intervals=variant.intervals.paused(marks.batches))
    if variant.windows is None or mark is None:
        return variant

    def open_window(both: tuple) -> tuple:
        learner, windows = both
        return learner.restarted(), windows.opened(mark, learner.sums)

    learner, windows = when(mark.opens, open_window, (variant.learner, variant.windows))
    return variant._replace(learner=learner, windows=windows.turned(mark))


def measure(job: Job, carries: Carries, marks: Marks) -> dict[str, Array]:
    """The statistics at a checkpoint."""
    (time, walker, variant), shared = carries, job.shared
    learner, output = variant.learner, _output(job.rule, variant, marks.windows)

    values = {name: form(output) for name, form in job.aim.errors.items()}
    if job.aim.concentric:
        values |= job.aim.concentric(output)
    if job.mean_shift and walker.rewards:
        mean = walker.rewards.value / jnp.maximum(time.now.as_float(output.dtype), 1)
        values = {name: job.mean_shift(name, x, output, mean) for name, x in values.items()}
    if shared.has_sup_norm:
        values["sup_norm"] = jnp.sqrt(learner.peak)
    ahead = walk(job, walker, ((time.now, None),))[1]  # for the martingale, and for a replay
    z = _transition(job, variant.phi, ahead, time.now)
    if variant.terms and job.poisson:
        values |= variant.terms.report(job.poisson, z, ahead.next_state)
    sound = jnp.isfinite(learner.peak)
    if shared.rule.update.output:
        sound &= jnp.isfinite(output).all()
    values = {name: jnp.where(sound & jnp.isfinite(x), x, jnp.inf) for name, x in values.items()}
    values |= shared.own.measured(output, job.aim.theta_star, variant.peaks, sound)
    if variant.intervals and shared.intervals and marks.batches:
        values |= variant.intervals.report(shared.intervals, marks.batches, time.now, sound)

    if "theta" in shared.record:
        values["theta"] = output
        values["last_theta"] = learner.last if shared.iterates else output
    if "path" in shared.record:
        values |= {"state": ahead.state, "next_state": ahead.target, "action": z.action}
        values |= {"reward": z.reward, "discount": z.discount, "ratio": jnp.asarray(z.ratio)}
    return values


def _output(rule: Rule, variant: VariantState, mark: WindowMark | None) -> Array:
    """What the errors are measured at: the method's own output, an average or the last iterate."""
    learner, windows = variant.learner, variant.windows
    if rule.update.output:
        return call(rule.update.output, learner.iterate, learner.memory, numbers=rule.numbers)
    if rule.average == "last":
        return learner.iterate
    total, weight = windows.sums(mark, learner.sums) if windows and mark else learner.sums
    # Even where it is not chosen, a product with 1/0 would make a gradient NaN.
    return jnp.where(weight > 0, total * (1 / jnp.where(weight > 0, weight, 1)), learner.iterate)


def _transition(job: Job, phi: Array | None, move: Move, now: Clock) -> Transition:
    """A move with its features looked up. `phi` is φ(s), if the last step has kept it."""
    shared, features, theta = job.shared, job.features, job.theta0

    def phi_of(state: Array) -> Any:
        if not isinstance(features, list):
            return row(features, state)
        sparse = SparseRow(features, state)
        is_optimised_td = shared.rule.algorithm is None and shared.rule.transform is not None
        return sparse if shared.sparse_step or is_optimised_td else sparse.dense_like(theta)

    next_state = move.target if shared.sampler.iid else move.next_state
    return Transition(
        phi=phi_of(move.state) if phi is None else phi,
        reward=move.reward,
        discount=shared.sampler.gamma if move.discount is None else move.discount,
        next_phi=phi_of(next_state),
        ratio=theta.dtype.type(1) if move.ratio is None else move.ratio,
        state=move.state,
        next_state=next_state,
        action=jnp.uint32(0) if move.action is None else move.action,
        next_actions=row(shared.available, next_state),
        t=now.as_integer(theta.dtype),
        uniform=move.uniform,
    )


def _words_at(job: Job, step: Array) -> bits.Words:
    return partial(bits.word, job.key, runs=job.run, time=Clock(jnp.uint32(0), step))


LOOP = Loop(
    inputs=AXES,
    stages=(
        Stage((), lambda job, _: job.time, tick),
        Stage(("run",), first_state, walk),
        Stage(("run", "matrix", "variant"), first_iterate, learn),
    ),
    pause=pause,
    record=measure,
)
