"""The statistics of a tile at a checkpoint."""

from dataclasses import replace
from functools import partial
from typing import Any

import jax.numpy as jnp
from jax import Array

from tdjax.engine.block import Block
from tdjax.engine.indexing import row, take
from tdjax.engine.setting import Setting
from tdjax.engine.tile import Tile
from tdjax.methods.arithmetic import dot


def report(setting: Setting, tile: Tile, left_out: Any) -> dict[str, Array]:
    """Each as (variants, lanes), or (variants, d, lanes) for a vector.

    `left_out` is the part of Σ w θ and Σ w that lies before a tail average.
    """
    # The martingale and a replay look one transition ahead; otherwise this is never computed.
    short = setting._replace(layout=replace(setting.layout, block=2, fuse=False))
    ahead = Block.sample(short, tile, tile.now.after(jnp.uint32(1))).shaped(short)
    variants, layout = (tile.learners, tile.terms, left_out), setting.layout
    measure = partial(layout.map, partial(_variant, short, tile, ahead), variants)
    fusible = all(form.elementwise for form in setting.group.errors.values())
    return layout.fused(lambda _: measure(), None) if fusible else measure()


def _variant(setting: Setting, tile: Tile, block: Block, variant: Any) -> dict[str, Array]:
    index = block.first
    (job, group, *_), lanes = setting, setting.lanes
    learner, terms, left_out = variant
    theta = output = group.features.theta(learner)
    if job.rule.transform is not None:
        output = job.rule.transform.output(theta, learner.optimiser)
    if job.rule.average != "last":
        total, weight = group.features.total(learner), learner.weight.value
        if left_out is not None:
            total, weight = total - left_out[0], weight - left_out[1]
        output = jnp.where(weight > 0, total / weight, output)

    values = {name: form(output, setting.layout) for name, form in group.errors.items()}
    if group.mean_shift is not None and tile.rewards is not None:
        shift = group.mean_shift
        mean_reward = tile.rewards.value / jnp.maximum(tile.now.as_float(theta.dtype), 1)
        values = {name: shift(name, x, output, mean_reward) for name, x in values.items()}
    values["sup_norm"] = jnp.sqrt(learner.peak)
    if group.poisson is not None:
        z, change = block.transition(group.features, index), block.poisson_change(index)
        values |= terms.caught_up(group.poisson, z, change).report()
    sound = jnp.isfinite(learner.peak) & jnp.isfinite(dot(theta, theta))
    values = {name: jnp.where(sound & jnp.isfinite(x), x, jnp.inf) for name, x in values.items()}

    if "theta" in job.record:
        values |= {"theta": output, "last_theta": theta}
    if "path" in job.record:
        target = take(job.sampler.target, row(block.path.slots, index))
        values |= {"state": lanes.of_runs(tile.state), "next_state": lanes.of_runs(target)}
        values["reward"] = row(block.rewards, index)
    return values
