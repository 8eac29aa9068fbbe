"""Where float64 arithmetic can run, and how dtypes mix."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import jax
import numpy as np
import numpy.typing as npt


def has_float64() -> bool:
    """Whether JAX's default backend computes in float64. A TPU does not."""
    return jax.default_backend() in {"cpu", "gpu"}


def supported(dtype: str) -> str:
    """`dtype` if the default backend has it, and else float32, with a notice."""
    if dtype == "float32" or has_float64():
        return dtype
    warnings.warn(
        f"A {jax.default_backend().upper()} has no float64, so this runs in float32 with "
        'compensated sums. Pass dtype="float32" to say so yourself.',
        stacklevel=4,
    )
    return "float32"


def in_precision(dtype: npt.DTypeLike, array: np.ndarray) -> np.ndarray:
    """`array`, narrowed to `dtype` if it holds wider floats."""
    is_wider = array.dtype.kind == "f" and array.itemsize > np.dtype(dtype).itemsize
    return array.astype(dtype) if is_wider else array


@contextmanager
def float64_device() -> Iterator[None]:
    """In this thread, compute in float64: on the host's CPU if the default backend cannot."""
    device = nullcontext() if has_float64() else jax.default_device("cpu")
    with jax.enable_x64(True), device:
        yield


@contextmanager
def default_promotion() -> Iterator[None]:
    """Mix numbers, vectors and dtypes as NumPy does, whatever the user's own settings are."""
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        yield
