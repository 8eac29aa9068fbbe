"""The definition of a run, with each number carried beside its slope along `job.direction`."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
from jax import Array

from tdjax.engine.definition import LOOP, first_iterate, learn, measure, pause
from tdjax.engine.derivatives.finite import with_finite_slopes
from tdjax.engine.derivatives.moving import Tangents, jvp, tangents_in
from tdjax.engine.job import Job
from tdjax.engine.sampling.bits import key_of
from tdjax.engine.timeline.stops import Marks
from tdjax.kernel import call as kernel
from tdjax.kernel.loop import Control, Stops, Tree
from tdjax.methods.numerics.precision import default_promotion


class Dual(NamedTuple):
    value: Tree
    slopes: Tangents


@partial(jax.jit, static_argnums=0)
@default_promotion()
def by_kernel(rows: int, job: Job, stops: Stops, seed: Array, runs: Array) -> Dual:
    """The records, with their slopes."""
    job, carries = job.with_runs(key_of(seed), runs), (None,) * len(LOOP.stages)
    return kernel.run(DUAL_LOOP, job, stops, rows, carries, Control.afresh(len(runs)))[1]


def _dual(function: Callable[[Job, Tree], Tree], job: Job, variant: Dual) -> Dual:
    """`function(job, variant)`, with its slopes."""

    def of(theta0: Array, swept: dict[str, Array], variant: Tree) -> Tree:
        return with_finite_slopes(function, job._replace(theta0=theta0, swept=swept), variant)

    arguments = job.theta0, job.swept, variant.value
    value, slopes = jvp(of, arguments, [*job.direction, *variant.slopes])
    return Dual(value, tangents_in(slopes))


def _begin(job: Job, earlier: tuple) -> Dual:
    return _dual(lambda job, _: first_iterate(job, earlier), job, Dual(None, []))


def _learn(job: Job, variant: Dual, earlier: tuple) -> tuple[Dual, None]:
    return _dual(lambda job, x: learn(job, x, earlier)[0], job, variant), None


def _at_stop(function: Callable[..., Tree], job: Job, carries: tuple, marks: Marks) -> Dual:
    return _dual(lambda job, x: function(job, (*carries[:-1], x), marks), job, carries[-1])


DUAL_LOOP = LOOP._replace(
    stages=(*LOOP.stages[:-1], LOOP.stages[-1]._replace(begin=_begin, step=_learn)),
    pause=partial(_at_stop, pause),
    record=partial(_at_stop, measure),
)
