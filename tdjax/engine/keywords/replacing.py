"""A job with checked keywords in place of its own numbers, and all that follows from them."""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from tdjax.engine import AnyArray, intervals
from tdjax.engine.job import Job
from tdjax.engine.keywords.replaceable import Replaceable
from tdjax.engine.sampling import noise
from tdjax.engine.statistics import MeanShift
from tdjax.methods.family import least_squares
from tdjax.methods.numerics.precision import default_promotion
from tdjax.problem.start import drawn_weights

# By statistic: whether it still has a value, as flags that broadcast to (matrices, variants).
Defined = dict[str, Array]
EVERY = ""  # the key of the flags that hold for every statistic


@default_promotion()
@jax.default_matmul_precision("highest")
def replaced(
    job: Job, replaceable: Replaceable, keywords: dict[str, Any], matrices: slice
) -> tuple[Job, Defined]:
    """The job with the keywords in place, and where each statistic still has a value.

    `matrices` selects the job's own from a keyword that has all of the plan's matrices.
    """
    theta0, phi = jax.tree.map(
        lambda x: x[matrices], (keywords.get("theta0"), keywords.get("features"))
    )
    if theta0 is not None:
        drawn = replaceable.drawn if phi is None else jax.vmap(drawn_weights)(phi)
        job = _with_start(job, drawn, *theta0)
    given = {} if phi is None else _defaults(job, replaceable, phi)
    for name in sorted(keywords.keys() & replaceable.recipe.arguments):
        given[name] = keywords[name][replaceable.positions.get(name, ())]
    numbers, defined = dict(replaceable.recipe.numbers), {}
    if given:
        numbers |= {name: jnp.broadcast_to(x, numbers[name].shape) for name, x in given.items()}
        job = job._replace(swept=replaceable.recipe.swept(numbers))
        defined[EVERY] = jnp.isfinite(jnp.stack(jax.tree.leaves(job.swept))).all(axis=0)
    if phi is not None and not job.shared.iterates:
        job = _lstd_resized(job, phi)
    if phi is not None or given.keys() & replaceable.movers:
        job, flags = _aimed(
            job, replaceable, phi, {name: numbers[name] for name in replaceable.movers}
        )
        defined |= flags
    return job, defined


def _with_start(job: Job, drawn: AnyArray | None, mean: Array, scale: Array | None) -> Job:
    if scale is not None and drawn is not None:
        kept = drawn | ~scale.any(axis=1, keepdims=True)  # A fixed start is taken as it is.
        mean, scale = mean * kept, scale * kept
    normal = None if scale is None else jnp.asarray(noise.quantile_table(), mean.dtype)
    return job._replace(shared=replace(job.shared, normal=normal), theta0=mean, theta0_scale=scale)


def _lstd_resized(job: Job, phi: Array) -> Job:
    """LSTD scales its features to one size. The new scales become a number of each variant."""
    rule, weight = job.shared.rule, jax.vmap(least_squares.size_weights)(abs(phi).max(axis=1))
    rule = replace(rule, algorithm=replace(rule.update, output=least_squares.SOLVED_WITH_WEIGHT))
    weight = jnp.repeat(weight[:, None], job.swept["scale"].shape[1], axis=1)
    swept = job.swept | {"numbers": job.swept["numbers"] | {"weight": weight}}
    return job._replace(shared=replace(job.shared, rule=rule), swept=swept)


def _defaults(job: Job, replaceable: Replaceable, phi: Array) -> dict[str, Array]:
    """The recipe's inputs that follow the features, each as (matrices, 1)."""
    assert replaceable.equations
    sampler, found = job.shared.sampler, {"phi_inf": jnp.sqrt((phi**2).sum(2).max(1))}
    if {"omega", "radius"} & {*replaceable.recipe.following}:
        omega = partial(replaceable.equations.omega, gamma=sampler.gamma, episodic=sampler.episodic)
        found["omega"] = jax.vmap(omega)(phi)
    if replaceable.omega is not None:  # The default radius is a constant over √ω.
        radius = replaceable.recipe.numbers["radius"][:, 0]
        found["radius"] = radius * jnp.sqrt(replaceable.omega / found["omega"])
    return {name: found[name][:, None] for name in replaceable.recipe.following}


def _aimed(
    job: Job, replaceable: Replaceable, phi: Array | None, movers: dict[str, Array]
) -> tuple[Job, Defined]:
    """The job with its errors measured from the new θ*. `phi` is None if the features stay."""
    assert replaceable.equations
    shared, bases = job.shared, replaceable.bases
    if phi is None:
        phi = job.features if replaceable.dense is None else replaceable.dense
    else:
        bases = jax.vmap(replaceable.equations.basis)(phi)
        job = job._replace(shared=replace(shared, sparse_step=False), features=phi)
    assert bases
    one_aim = not movers.keys() & replaceable.positions
    movers = {name: x[:, :1] if one_aim else x for name, x in movers.items()}
    by_variant = jax.vmap(
        replaceable.equations.aim, (None, None, 0), axis_size=1 if one_aim else None
    )
    aims, defined = jax.vmap(by_variant)(phi, bases, movers)

    if job.mean_shift:
        follow = jax.vmap(partial(_mean_shift, jnp.asarray(replaceable.equations.pi)))
        shift = follow(job.mean_shift, phi, aims.theta_star[:, 0])
        job = job._replace(mean_shift=shift)
    if shared.intervals:
        defined |= dict.fromkeys(intervals.VARIABLES, defined["param_error"])
    solved = defined.pop("theta_star")
    if job.aim.theta_star is not None:
        defined |= dict.fromkeys(shared.own.names, solved)
    else:
        aims = aims._replace(theta_star=None)
    matrix_aim = jax.tree.map(lambda x: x[:, 0], aims) if one_aim else None
    return job._replace(matrix_aim=matrix_aim, variant_aim=None if one_aim else aims), defined


def _mean_shift(pi: Array, old: MeanShift, phi: Array, theta_star: Array) -> MeanShift:
    fixed = pi @ phi @ theta_star
    moved = {name: (old.constants[name][0], fixed) for name in ("potential", "value_error")}
    return old._replace(mean_features=pi @ phi, constants=old.constants | moved)
