"""A job's records over its whole horizon: by its own engine, or by the scan if differentiated."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_derivatives import SymbolicZero

from tdjax.engine import scan
from tdjax.engine.advance import advance
from tdjax.engine.definition import LOOP, VariantState
from tdjax.engine.job import Job
from tdjax.engine.sampling.bits import key_of
from tdjax.engine.slopes import with_finite_slopes
from tdjax.kernel.loop import Control, Stops, Tree
from tdjax.methods.numerics.precision import default_promotion

Records = dict[str, Array]  # each as (run, matrix, variant, row, …)


@partial(jax.custom_jvp, nondiff_argnums=(0, 1, 2))
def records(
    rows: int, engine: str, horizon: int, job: Job, stops: Stops, seed: Array, runs: Array
) -> Records:
    """The records of `runs`. `horizon` bounds the steps, for the static loops of a derivative."""
    return by_engine(job, stops, seed, runs, rows, engine)


@partial(jax.jit, static_argnames=("rows", "engine"))
def by_engine(job: Job, stops: Stops, seed: Array, runs: Array, rows: int, engine: str) -> Records:
    key, control = key_of(seed), _afresh(runs)
    return advance(job, stops, key, runs, (None, None), control, rows=rows, engine=engine)[1]


@partial(records.defjvp, symbolic_zeros=True)
def _records_jvp(
    rows: int, _: str, horizon: int, primals: tuple, tangents: tuple
) -> tuple[Records, Records]:
    """Only the arrays that move are differentiated, and not every table of the model."""
    leaves, structure = jax.tree.flatten(primals)
    moving = {
        index: tangent
        for index, tangent in enumerate(jax.tree.leaves(tangents))
        if not isinstance(tangent, SymbolicZero) and tangent.dtype != jax.dtypes.float0
    }

    def of(moved: dict[int, Array]) -> Records:
        arguments = jax.tree.unflatten(structure, [moved.get(i, x) for i, x in enumerate(leaves)])
        return _by_static_scan(rows, horizon, *arguments)

    return jax.jvp(of, ({index: leaves[index] for index in moving},), (moving,))


@partial(jax.jit, static_argnums=(0, 1))
@default_promotion()
def _by_static_scan(rows: int, horizon: int, *arguments: Tree) -> Records:
    """The same records by loops of static length, which JAX can differentiate in reverse."""
    *earlier, last = LOOP.stages
    loop = LOOP._replace(stages=(*earlier, last._replace(step=_learn_until_diverged)))

    def run(job: Job, stops: Stops, seed: Array, runs: Array) -> Records:
        job, carries = job.with_runs(key_of(seed), runs), (None,) * len(loop.stages)
        return scan.run(loop, job, stops, rows, carries, _afresh(runs), horizon)[1]

    return with_finite_slopes(run, *arguments)


def _learn_until_diverged(
    job: Job, variant: VariantState, earlier: tuple
) -> tuple[VariantState, None]:
    """A run stops once ‖θ‖² overflows, or its infinities would spoil the other runs' gradient."""
    after, _ = LOOP.stages[-1].step(job, variant, earlier)
    if_sound = partial(jnp.where, jnp.isfinite(variant.learner.peak))
    return after._replace(learner=jax.tree.map(if_sound, after.learner, variant.learner)), None


def _afresh(runs: Array) -> Control:
    return Control(np.int32(len(runs)), np.False_, np.False_)
