"""Calling a compiled loop from JAX, on XLA's own buffers."""

import math
from functools import lru_cache

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.experimental.buffer_callback import Buffer as DeviceBuffer
from jax.experimental.buffer_callback import ExecutionContext, buffer_callback

from tdjax.kernel import cpu, tuning
from tdjax.kernel.code import Unsupported
from tdjax.kernel.gpu import GpuKernel
from tdjax.kernel.loop import (
    Axes,
    Control,
    Loop,
    Stops,
    Traced,
    Tree,
    require_same,
    shapes_of,
    sizes_of,
)
from tdjax.kernel.source import Source
from tdjax.kernel.tiles import Operands


def run(
    loop: Loop,
    inputs: Tree,
    stops: Stops,
    rows: int,
    carries: tuple,
    control: Control,
    threads: int | None = None,
) -> tuple[tuple, Tree]:
    """The last carries and `rows` records of each member. It raises Unsupported if it cannot.

    `carries` has an item for each stage. Where that is None, the stage begins afresh, and its
    last carry is dropped. Rows that no stop writes are undefined.
    """
    kernel = _kernel_for(loop, inputs, stops, rows, carries, threads := threads or cpu.cores())
    source, sizes = kernel.source, sizes_of(loop, inputs)
    first, lanes = loop.axes[0], source.tiling.stops
    # A tile may begin at any whole register of runs, and its earlier stages read further ahead.
    padded = {first: sizes[first] + -sizes[first] % (lanes.lanes if lanes.axis == first else 1)}
    padded |= source.sizes
    ahead = padded | {first: padded[first] + source.tiling.extents[first] - 1}
    inputs = inputs._make(
        _interleaved(_resized(item, axes, ahead), axes, lanes if lanes.axis != first else None)
        for item, axes in zip(inputs, loop.inputs, strict=True)
    )
    control = control._replace(runs=jnp.clip(control.runs, 0, sizes[first]))
    axes = [stage.axes for stage in loop.stages]
    # The compiled code checks no sizes, so they must be those that it was written for.
    require_same(source.shapes.resumed, tuple(map(shapes_of, carries, map(len, axes))))
    require_same(source.shapes.control, shapes_of(control))
    carries = tuple(_resized(x, own, padded) for x, own in zip(carries, axes, strict=True))
    grid = tuple(padded.values())
    records = jax.tree.map(lambda x: x.update(shape=grid + x.shape), source.shapes.records)
    results: Tree = shapes_of(carries), records
    if isinstance(kernel, GpuKernel):
        threads = math.prod(grid)  # one for each member
        scratch = kernel.threads(threads), max(kernel.thread_bytes, 1)
        results += (jax.ShapeDtypeStruct(scratch, np.uint8),)

    def launch(context: ExecutionContext, results: Tree, *arguments: DeviceBuffer) -> None:
        kernel.launch(context, jax.tree.leaves((arguments, results)), threads)

    call = buffer_callback(launch, results, vmap_method="sequential")
    # Only leaves, since each call would otherwise rebuild their containers.
    carries, records, *_ = call(*jax.tree.leaves((inputs, stops, control, carries)))
    carries = tuple(_resized(x, own, sizes) for x, own in zip(carries, axes, strict=True))
    return carries, _resized(records, loop.axes, sizes)


def platform() -> str:
    """Where JAX puts a computation that no argument ties to a device."""
    device = jax.default_device.value
    return getattr(device, "platform", device) or jax.default_backend()


def _kernel_for(
    loop: Loop, inputs: Tree, stops: Stops, rows: int, carries: tuple, threads: int
) -> cpu.CpuKernel | GpuKernel:
    """Its code is written, and compiled on first use. One kernel serves any count of runs."""
    own = inputs._make(shapes_of(x, len(axes)) for x, axes in zip(inputs, loop.inputs, strict=True))
    leaves, structure = jax.tree.flatten((own, shapes_of(stops)))
    sizes, kept = (*sizes_of(loop, inputs).items(),)[1:], tuple(x is not None for x in carries)
    few_runs = sizes_of(loop, inputs)[loop.axes[0]] <= tuning.FEW_RUNS * threads
    machine = platform(), cpu.host(), jax.dtypes.canonicalize_dtype(float)
    return _kernel(loop, structure, tuple(leaves), sizes, rows, kept, few_runs, machine)


@lru_cache(maxsize=256)
def _kernel(
    loop: Loop,
    structure: jax.tree_util.PyTreeDef,
    leaves: tuple,
    grid: tuple[tuple[str, int], ...],
    rows: int,
    kept: tuple[bool, ...],
    few_runs: bool,
    machine: tuple,
) -> cpu.CpuKernel | GpuKernel:
    if (kind := machine[0]) not in ("cpu", "gpu"):
        raise Unsupported(f"code for a {kind.upper()}")
    (inputs, stops), sizes = jax.tree.unflatten(structure, leaves), dict(grid)
    traced = Traced.of(loop, inputs, shapes_of(stops.marks, 1))
    records = jax.tree.map(lambda x: x.update(shape=(rows, *x.shape)), traced.records)
    if kind == "gpu":
        tiling = tuning.one_at_a_time(traced)
    else:
        tiling = tuning.for_vectors(traced, records, sizes, cpu.register_bytes(), few_runs)
    if tiling.stops.axis in sizes:
        sizes[tiling.stops.axis] += -sizes[tiling.stops.axis] % tiling.stops.lanes
    carries = tuple(x if wanted else None for x, wanted in zip(traced.carries, kept, strict=True))
    control = shapes_of(Control.afresh(0))
    source = Source(
        traced, tiling, sizes, Operands(inputs, stops, control, carries, carries, records)
    )
    return GpuKernel(source) if kind == "gpu" else cpu.CpuKernel(source)


def _resized(tree: Tree, axes: Axes, sizes: dict[str, int]) -> Tree:
    """Cut short, or extended by copies of the last member."""

    def resized(x: Array) -> Array:
        for index, axis in enumerate(axes):
            if (extra := sizes[axis] - x.shape[index]) < 0:
                x = jax.lax.slice_in_dim(x, 0, sizes[axis], axis=index)
            elif extra:
                last = jax.lax.index_in_dim(x, x.shape[index] - 1, index)
                x = jnp.concatenate([x, jnp.repeat(last, extra, index)], index)
        return x

    return jax.tree.map(resized, tree)


def _interleaved(tree: Tree, axes: Axes, sweep: tuning.Sweep | None) -> Tree:
    """With the members that share a register on a last axis, so that one load fetches them."""
    if sweep is None or sweep.axis not in axes:
        return tree
    index = axes.index(sweep.axis)

    def interleaved(x: Array) -> Array:
        groups = x.reshape(*x.shape[:index], -1, sweep.lanes, *x.shape[index + 1 :])
        return jnp.moveaxis(groups, index + 1, -1)

    return jax.tree.map(interleaved, tree)
