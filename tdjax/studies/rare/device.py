"""Compiling and calling in float64, on every core."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import numpy as np

from tdjax.engine.dispatch import cores
from tdjax.engine.kernels import CPU_OPTIONS
from tdjax.engine.scan import tracing
from tdjax.methods.precision import float64_device, has_float64

T = TypeVar("T")


def on_cpu() -> bool:
    return jax.default_backend() == "cpu" or not has_float64()


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    return jax.jit(
        tracing()(function), compiler_options=CPU_OPTIONS if on_cpu() else None, **options
    )


def in_parallel(function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    def call(item: Any) -> T:
        # Both settings belong to the thread. A fit or a run that overflows is dealt with later.
        with float64_device(), np.errstate(all="ignore"):
            return function(item)

    with ThreadPoolExecutor(cores()) as pool:
        return list(pool.map(call, items))


def on_device(tree: T) -> T:
    with float64_device():
        return jax.device_put(tree)
