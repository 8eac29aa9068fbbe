"""Derivatives in θ_0 and a method's numbers, from one pass of the kernel for each number.

A variant reads only its own numbers, so one pass serves a whole sweep. The slopes are constants
to JAX, and so `jax.grad` need not run any loop backwards.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from tdjax.engine.derivatives.dual import Dual, by_kernel
from tdjax.engine.derivatives.moving import Tangents, jvp, tangents_in
from tdjax.engine.derivatives.reverse import Records, by_static_scan
from tdjax.engine.job import Job
from tdjax.kernel.loop import Tree

MOST_PASSES = 16  # Each keeps a copy of the records.


def suits(job: Job, *others: Tree) -> bool:
    """Whether these tangents move only a few numbers, and nothing else of the job."""
    moves = jax.tree.leaves(_moves(job))
    is_all = len(moves) == len(jax.tree.leaves(tangents_in((job, others))))
    return is_all and 0 < sum(x[0, 0].size for x in moves) <= MOST_PASSES


def records_jvp(rows: int, horizon: int, arguments: tuple, tangent: Job) -> tuple[Records, Records]:
    """The records of a job, and how they change with its `tangent`."""
    moves, structure = jax.tree.flatten(_moves(tangent))
    ends = np.cumsum([x[0, 0].size for x in moves])
    # Along so short a direction, a diverging run's slopes overflow no sooner than its values.
    length = jnp.finfo(moves[0].dtype).eps
    columns = np.split(length * np.eye(ends[-1], dtype=length.dtype), ends[:-1], 1)
    directions = [x.reshape(-1, *move.shape[2:]) for x, move in zip(columns, moves, strict=True)]
    values, slopes = _slopes(rows, horizon, jax.tree.unflatten(structure, directions), *arguments)
    amounts = jnp.concatenate([x.reshape(*x.shape[:2], -1) for x in moves], -1) / length

    def change(value: Array, slope: Array | None) -> Array | np.ndarray:
        if slope is None:
            return np.zeros(value.shape, jax.dtypes.float0)
        slope = jnp.where(jnp.isfinite(value), slope, 0)  # Or 0 × ∞ would spoil the other runs'.
        return jnp.einsum("krmv...,mvk->rmv...", slope, amounts, precision="highest")

    leaves, structure = jax.tree.flatten(values)
    return values, jax.tree.unflatten(structure, map(change, leaves, slopes))


def _moves(tangent: Job) -> Tangents:
    """The tangents of θ_0 and of the numbers, each as (matrix, variant, …)."""
    theta0, *numbers = tangents_in((tangent.theta0, tangent.swept))
    if theta0 is not None:
        theta0 = jnp.repeat(theta0[:, None], tangent.swept["scale"].shape[1], 1)
    return [theta0, *numbers]


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _slopes(rows: int, horizon: int, *arguments: Tree) -> Dual:
    return _each_direction(partial(by_kernel, rows), *arguments)


@partial(_slopes.defjvp, symbolic_zeros=True)
def _higher_derivative(rows: int, horizon: int, arguments: tuple, tangents: tuple) -> tuple:
    def by_scan(job: Job, *others: Tree) -> Dual:
        def of(theta0: Array, swept: dict[str, Array]) -> Records:
            return by_static_scan(rows, horizon, job._replace(theta0=theta0, swept=swept), *others)

        pairs = zip(jax.tree.leaves(own := (job.theta0, job.swept)), job.direction, strict=True)
        direction = [None if way is None else jnp.broadcast_to(way, x.shape) for x, way in pairs]
        values, slopes = jvp(of, own, direction)
        return Dual(values, tangents_in(slopes))

    return jvp(partial(_each_direction, by_scan), arguments, tangents_in(tangents))


def _each_direction(
    one_pass: Callable[..., Dual], directions: Tangents, job: Job, *others: Tree
) -> Dual:
    """The records, and their slopes with a first axis for the directions."""
    values, slopes = lax.map(lambda x: one_pass(job._replace(direction=x), *others), directions)
    return Dual(jax.tree.map(lambda x: x[0], values), slopes)
