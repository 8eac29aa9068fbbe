"""Keeping BLAS off the cores that a simulation is about to use."""

from functools import cache
from typing import Any


def one_blas_thread() -> Any:
    """A context for set-up. OpenBLAS's threads would spin for a tenth of a second after it."""
    return _controller().limit(limits=1, user_api="blas")


@cache
def _controller() -> Any:
    from threadpoolctl import ThreadpoolController  # Importing it sets an environment variable.

    return ThreadpoolController()
