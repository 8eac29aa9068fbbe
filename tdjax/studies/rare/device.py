"""Compiling and calling in float64, on every core."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import numpy as np

from tdjax.kernel.cpu import cores
from tdjax.methods.precision import default_promotion, float64_device, has_float64

T = TypeVar("T")

# These loops are XLA's, on small arrays, one to a core. Threads and library calls only slow them.
CPU_OPTIONS = {
    "xla_cpu_experimental_ynn_fusion_type": "",
    "xla_cpu_prefer_vector_width": 512,
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
}


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    on_cpu = jax.default_backend() == "cpu" or not has_float64()
    tuned: Any = CPU_OPTIONS if on_cpu else None
    return jax.jit(default_promotion()(function), compiler_options=tuned, **options)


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
