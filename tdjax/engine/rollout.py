"""The engine as a pure JAX function."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tdjax.engine import bits
from tdjax.engine.accelerator.choice import check_engine, require_kernel, with_kernel
from tdjax.engine.accelerator.platforms import has_float64
from tdjax.engine.experiment import Experiment
from tdjax.engine.job import Group, Job, parts_of
from tdjax.engine.layout import Layout
from tdjax.engine.scan import scan, tracing
from tdjax.engine.setting import Setting
from tdjax.engine.stops import Stops
from tdjax.engine.tile import Tile
from tdjax.engine.tuning import layout_for
from tdjax.problem.errors import InputError

MAX_RUNS = 2**32


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Plan:
    """A checked experiment, as a pytree of arrays."""

    parts: list[tuple[Job, Group, Stops, Any]]  # the last says which stops are checkpoints
    steps: Any  # at the checkpoints, as floats
    places: tuple[tuple[int, range, range], ...] = field(metadata={"static": True})
    grid: tuple[int, int, int] = field(metadata={"static": True})
    shape: tuple[int, ...] = field(metadata={"static": True})
    pallas: bool = field(metadata={"static": True})
    platform: str = field(metadata={"static": True})  # that it is laid out for


def prepare(
    mrp: Any,
    phi: Any,
    method: Any,
    *,
    steps: int,
    checkpoints: Any = 40,
    theta0: Any = None,
    start: Any = "stationary",
    sampling: str = "markov",
    dtype: Any = None,
    record: Any = (),
    engine: str = "auto",
) -> Plan:
    """Check and solve a problem on the host, for `rollout`. The arguments are `simulate`'s.

    The default precision is float64 if JAX has it enabled, and compensated float32 if not.
    A traced function cannot put the Pallas kernel on trial, so here "auto" is the scan.
    """
    platform, pallas = jax.default_backend(), check_engine(engine) == "pallas"
    widest = jax.dtypes.canonicalize_dtype(float if has_float64() else np.float32)
    experiment = Experiment.of(
        mrp,
        phi,
        method,
        steps=steps,
        checkpoints=checkpoints,
        theta0=theta0,
        start=start,
        sampling=sampling,
        dtype=widest if dtype is None else dtype,
        record=record,
    )
    if np.dtype(experiment.dtype) > widest:
        raise InputError("dtype: JAX has float64 disabled. Work inside `with jax.enable_x64():`.")
    parts = parts_of(experiment)
    for part in parts if pallas else ():
        require_kernel(part.job, part.groups, platform)
    arrays = [
        (p.job, p.groups, p.timeline.leg(), np.flatnonzero(p.timeline.checkpoint >= 0).astype("i4"))
        for p in parts
    ]
    places = tuple((p.mrp, p.matrices, p.variants) for p in parts)
    times = experiment.checkpoints.astype(widest)
    plan = Plan(arrays, times, places, experiment.grid, experiment.shape, pallas, platform)
    return jax.device_put(plan)


def rollout(plan: Plan, seed: Any, runs: Any) -> dict[str, Array]:
    """Each statistic of the runs numbered `runs`, with axes (…, run, step), in one device call.

    `seed`, `runs` and `plan` may all be traced. The leading axes are those of `simulate`'s
    samples, and `plan.steps` labels the last.
    """
    runs = runs if isinstance(runs, Array) else np.asarray(runs)
    if runs.ndim != 1 or not runs.size or runs.dtype.kind not in "iu":
        raise InputError(
            f"runs: found {runs.dtype}{runs.shape}. Pass run numbers, such as jnp.arange(4096)."
        )
    if isinstance(runs, np.ndarray) and not 0 <= runs.min() <= runs.max() < MAX_RUNS:
        raise InputError(f"runs: run numbers go from 0 to {MAX_RUNS - 1:,}.")
    if plan.steps.dtype != jax.dtypes.canonicalize_dtype(plan.steps.dtype):
        raise InputError("plan: it is in float64. Call rollout inside `with jax.enable_x64():`.")
    return _rollout(plan, bits.seed_words(seed), runs.astype(np.uint32))


@jax.jit
@tracing()
def _rollout(plan: Plan, seed: Array, runs: Array) -> dict[str, Array]:
    whole: dict[str, Array] = {}
    for part, (mrp, matrices, variants) in zip(plan.parts, plan.places, strict=True):
        layout = layout_for(*part[:2], len(runs), plan.platform, fuse=False)
        layout = with_kernel(layout, plan.platform) if plan.pallas else layout
        for name, values in _part(*part, bits.key_of(seed), runs, layout).items():
            if name not in whole:
                whole[name] = jnp.zeros(plan.grid + values.shape[2:], values.dtype)
            place = mrp, slice(matrices.start, matrices.stop), slice(variants.start, variants.stop)
            whole[name] = whole[name].at[place].set(values[: len(matrices)])
    return {name: x.reshape(plan.shape + x.shape[3:]) for name, x in whole.items()}


def _part(
    job: Job,
    groups: Group,
    stops: Stops,
    reported: Array,
    key: bits.Key,
    runs: Array,
    layout: Layout,
) -> dict[str, Array]:
    """Statistics as (matrices, variants, run, step)."""
    tiles = jnp.pad(runs, (0, -len(runs) % layout.runs)).reshape(-1, layout.runs)

    def tile(group: Group, runs: Array) -> dict[str, Array]:
        setting = Setting.of(job, group, key, runs, layout)
        values = scan(setting, Tile.first(setting), stops)[1]
        return {name: setting.lanes.split(x[reported]) for name, x in values.items()}

    def arranged(x: Array) -> Array:
        x = jnp.einsum("gtsv...rm->gmvtrs...", x)  # group, tile, step, variant, run, matrix
        return x.reshape(-1, x.shape[2], tiles.size, *x.shape[5:])[:, :, : len(runs)]

    values = layout.map(lambda group: layout.map(lambda runs: tile(group, runs), tiles), groups)
    return jax.tree.map(arranged, values)
