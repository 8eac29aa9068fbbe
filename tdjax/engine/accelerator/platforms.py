"""What a platform can do."""

import warnings
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from tdjax.methods.precision import has_float64

# Whole loops become CUDA graphs, which the host need not drive from launch to launch.
COMMAND_BUFFERS = {"xla_gpu_enable_command_buffer": "FUSION,CONDITIONAL,WHILE"}


def supported(dtype: str) -> str:
    if dtype == "float32" or has_float64():
        return dtype
    warnings.warn(
        f"A {jax.default_backend().upper()} has no float64, so this runs in float32 with "
        'compensated sums. Pass dtype="float32" to say so yourself.',
        stacklevel=4,
    )
    return "float32"


def has_triton() -> bool:
    """It is the only Pallas back end that can look up a table at a vector of indices."""
    return find_spec("jax.experimental.pallas.triton") is not None


@cache
def command_buffers() -> dict[str, Any] | None:
    """The options for them, if this XLA and this driver then get a small nested loop right."""

    @partial(jax.jit, compiler_options=COMMAND_BUFFERS)
    def triangle(count: Array) -> Array:
        def add(n: Array, total: Array) -> Array:
            return lax.fori_loop(0, n, lambda _, x: x + 1, total)

        return lax.fori_loop(0, count, add, jnp.zeros(256, count.dtype))

    try:
        return COMMAND_BUFFERS if (np.asarray(triangle(np.int32(5))) == 10).all() else None
    except jax.errors.JaxRuntimeError:
        return None
