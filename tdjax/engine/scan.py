"""The plain engine: a scan of one run, vmapped over the grid. It defines what the kernel gives."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from tdjax.kernel.call import platform
from tdjax.kernel.loop import Control, Loop, Stops, Tree
from tdjax.methods.numerics.arithmetic import repeat, static_loops, when

GPU_BLOCK = 16  # steps that a stage takes at a time, written out, which saves launches


def run(
    loop: Loop,
    inputs: Tree,
    stops: Stops,
    rows: int,
    carries: tuple,
    control: Control,
    horizon: int | None = None,
) -> tuple[tuple, Tree]:
    """As `kernel.call.run`, on any platform.

    Given a `horizon` that the steps do not exceed, it makes loops of static length, which JAX can
    differentiate in reverse.
    """
    longest = None
    if horizon is not None:
        # Reverse mode keeps a carry for each stop, and the steps of one stop at a time.
        longest = -(-horizon // max(math.isqrt(horizon), len(stops.steps)))
        stops = _cut(stops, longest, len(stops.steps) + horizon // longest)
    first = tuple(
        fresh if old is None else jax.tree.map(partial(jnp.where, control.resume), old, fresh)
        for old, fresh in zip(carries, first_state(loop, inputs)[0], strict=True)
    )
    one_run = partial(_one_run, loop, stops, rows, longest)
    with static_loops(horizon is not None):
        last, records = _over_grid(loop, one_run, inputs, first)
    return tuple(None if old is None else x for old, x in zip(carries, last, strict=True)), records


def first_state(loop: Loop, inputs: Tree, mark: Tree = None) -> tuple[tuple, Tree]:
    """Each stage's first carry, over the grid; and given a `mark`, the record at that point."""

    def begin(inputs: Tree, _: None) -> tuple[tuple, Tree]:
        carries: tuple = ()
        for stage in loop.stages:
            carries += (stage.begin(inputs, carries),)
        return carries, mark and loop.record(inputs, carries, mark)

    return _over_grid(loop, begin, inputs, (None,) * len(loop.stages))


def _cut(stops: Stops, longest: int, count: int) -> Stops:
    """The same steps in `count` stops, none over `longest`. Nothing happens at the added ones."""
    pieces = jnp.maximum(1, (stops.steps + (longest - 1)) // longest).astype(jnp.int32)
    ends, index = jnp.cumsum(pieces) - 1, jnp.arange(count)
    rest = stops.steps - (pieces - 1).astype(jnp.uint32) * longest

    def spread(values: Array, between: int | Array) -> Array:
        return jnp.full((count, *values.shape[1:]), between, values.dtype).at[ends].set(values)

    steps = spread(rest, jnp.where(index < ends[-1], longest, 0))
    return Stops(steps, spread(stops.row, -1), jax.tree.map(lambda x: spread(x, 0), stops.marks))


def _one_run(
    loop: Loop, stops: Stops, rows: int, longest: int | None, inputs: Tree, first: tuple
) -> tuple[tuple, Tree]:
    def steps(count: int, _: Array, carries: tuple) -> tuple:
        after, ys = [], list[Tree]()
        for stage, carry in zip(loop.stages, carries, strict=True):
            step = partial(stage.step, inputs)
            scanned: Any = lax.scan(step, carry, tuple(ys), count, unroll=True)
            after.append(scanned[0])
            # The barrier keeps XLA from dealing the block out again into a launch for each step.
            ys.append(lax.optimization_barrier(scanned[1]) if count > 1 else scanned[1])
        return tuple(after)

    def visit(state: tuple[tuple, Tree], stop: Stops) -> tuple[tuple[tuple, Tree], None]:
        carries = _repeated(stop.steps, longest, steps, state[0])
        carries = *carries[:-1], loop.pause(inputs, carries, stop.marks)

        def write(records: Tree) -> Tree:
            put = partial(lax.dynamic_update_index_in_dim, index=stop.row, axis=0)
            return jax.tree.map(put, records, loop.record(inputs, carries, stop.marks))

        return (carries, when(stop.row >= 0, write, state[1])), None

    shapes = jax.eval_shape(loop.record, inputs, first, jax.tree.map(lambda x: x[0], stops.marks))
    blank = jax.tree.map(lambda x: jnp.zeros((rows, *x.shape), x.dtype), shapes)
    return lax.scan(visit, (first, blank), stops)[0]


def _over_grid(loop: Loop, function: Callable[..., Tree], inputs: Tree, carries: tuple) -> Tree:
    """`function(inputs, carries)`, which gives carries and records, with a vmap for each axis."""
    for axis in reversed(loop.axes):
        given = inputs._make(0 if axis in axes else None for axes in loop.inputs)
        carried = tuple(0 if axis in stage.axes else None for stage in loop.stages)
        function = jax.vmap(function, (given, carried), (carried, 0))
    return function(inputs, carries)


def _repeated(
    count: Array, longest: int | None, steps: Callable[[int, Array, Tree], Tree], carry: Tree
) -> Tree:
    """The carry after `count` steps. `longest` is the static bound, if there must be one."""
    if longest is not None:
        stretch = partial(repeat, count, longest, partial(steps, 1))
        return jax.checkpoint(partial(when, count > 0, stretch), prevent_cse=False)(carry)
    if platform() == "gpu":
        carry = lax.fori_loop(np.uint32(0), count // GPU_BLOCK, partial(steps, GPU_BLOCK), carry)
        count %= GPU_BLOCK
    return lax.fori_loop(np.uint32(0), count, partial(steps, 1), carry)
