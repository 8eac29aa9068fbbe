"""A job's records by loops of static length, which JAX can differentiate in any way."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from tdjax.engine import scan
from tdjax.engine.definition import LOOP, VariantState
from tdjax.engine.derivatives.finite import with_finite_slopes
from tdjax.engine.job import Job
from tdjax.engine.sampling.bits import key_of
from tdjax.kernel.loop import Control, Stops, Tree
from tdjax.methods.numerics.precision import default_promotion

Records = dict[str, Array]  # each as (run, matrix, variant, row, …)


@partial(jax.jit, static_argnums=(0, 1))
@default_promotion()
def by_static_scan(rows: int, horizon: int, *arguments: Tree) -> Records:
    """`arguments` are a job, its stops, the seed and the runs. `horizon` bounds the steps."""
    *earlier, last = LOOP.stages
    loop = LOOP._replace(stages=(*earlier, last._replace(step=_learn_until_diverged)))

    def run(job: Job, stops: Stops, seed: Array, runs: Array) -> Records:
        job, carries = job.with_runs(key_of(seed), runs), (None,) * len(loop.stages)
        return scan.run(loop, job, stops, rows, carries, Control.afresh(len(runs)), horizon)[1]

    return with_finite_slopes(run, *arguments)


def _learn_until_diverged(
    job: Job, variant: VariantState, earlier: tuple
) -> tuple[VariantState, None]:
    """A run stops once ‖θ‖² overflows, or its infinities would spoil the other runs' gradient."""
    after, _ = LOOP.stages[-1].step(job, variant, earlier)
    if_sound = partial(jnp.where, jnp.isfinite(variant.learner.peak))
    return after._replace(learner=jax.tree.map(if_sound, after.learner, variant.learner)), None
