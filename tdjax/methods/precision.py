"""Where float64 arithmetic can run."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import jax


def has_float64() -> bool:
    """Whether JAX's default backend computes in float64. A TPU does not."""
    return jax.default_backend() in {"cpu", "gpu"}


@contextmanager
def float64_device() -> Iterator[None]:
    """In this thread, compute in float64: on the host's CPU if the default backend cannot."""
    device = nullcontext() if has_float64() else jax.default_device("cpu")
    with jax.enable_x64(True), device:
        yield
