"""Running loops in float64, on every core of the host, which also resamples between them."""

import math
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

import jax
import numpy as np

from tdjax.engine import scan
from tdjax.kernel import call as kernel
from tdjax.kernel.cpu import cores
from tdjax.kernel.loop import Control, Loop, Stage, Stops, Tree
from tdjax.methods.numerics.precision import default_promotion

T = TypeVar("T")
Item = TypeVar("Item")

ALIGNMENT = 64  # bytes. XLA reads an array that is aligned so where it lies, with no copy.
# The first stage of a loop whose inputs hold its first tick.
TICKS = Stage((), lambda inputs, _: inputs.tick, lambda _, tick, __: (tick + 1, tick))


@contextmanager
def host_float64() -> Iterator[None]:
    with jax.enable_x64(True), jax.default_device("cpu"):
        yield


@partial(jax.jit, static_argnums=(0, 1, 2))
@default_promotion()
def run_loop(
    loop: Loop, engine: str, rows: int, inputs: Tree, stops: Stops, carries: tuple, resume: np.bool_
) -> tuple[tuple, Tree]:
    """The carries of the stages after `TICKS`, and the records."""
    run = scan.run if engine == "scan" else partial(kernel.run, threads=1)
    control = Control(np.int32(len(inputs.run)), resume, np.True_)
    last, records = run(loop, inputs, stops, rows, (None, *carries), control)
    return last[1:], records


def one_stop(ticks: int, recorded: bool = True, marks: Tree = None) -> Stops:
    return Stops(np.full(1, ticks, np.uint32), np.full(1, 0 if recorded else -1, np.int32), marks)


def in_parallel(
    function: Callable[[Item], T], items: Iterable[Item], alone: bool = False
) -> list[T]:
    def call(item: Item) -> T:
        # Both settings belong to the thread. A fit or a run that overflows is dealt with later.
        with host_float64(), np.errstate(all="ignore"):
            return function(item)

    with ThreadPoolExecutor(1 if alone else cores()) as pool:
        return list(pool.map(call, items))


def on_device(tree: T) -> T:
    with host_float64():
        return jax.device_put(tree)


def on_host(tree: T) -> T:
    return jax.tree.map(np.asarray, tree)


def rows_for(count: int, least: int = 1) -> int:
    """The next power of two."""
    return max(least, 1 << (count - 1).bit_length())


def padded(array: np.ndarray | jax.Array, least: int = 1) -> np.ndarray:
    """`array` with zeros up to a power of two of rows, so that other sizes share compiled code.

    On a CPU, rows that nothing reads take neither time nor memory.
    """
    shape = rows_for(len(array), least), *array.shape[1:]
    size = math.prod(shape) * array.itemsize
    memory = np.zeros(size + ALIGNMENT, np.uint8)
    whole = memory[-memory.ctypes.data % ALIGNMENT :][:size].view(array.dtype).reshape(shape)
    whole[: len(array)] = array
    return whole
