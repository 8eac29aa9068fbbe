"""Keeping BLAS off the cores that a simulation is about to use."""

from contextlib import AbstractContextManager
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController


def one_blas_thread() -> AbstractContextManager[object]:
    """A context in which BLAS has one thread. More would spin for a tenth of a second after it."""
    return _controller().limit(limits=1, user_api="blas")


@cache
def _controller() -> "ThreadpoolController":
    from threadpoolctl import ThreadpoolController  # Importing it sets an environment variable.

    return ThreadpoolController()
