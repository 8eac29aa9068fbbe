"""The error and the warning for input that a user can put right."""

import inspect
import traceback
import warnings
from collections.abc import Callable, Collection
from itertools import islice, takewhile


class InputError(ValueError):
    """Bad input. The message names the argument, what was found, the rule and the remedy.

    >>> import tdjax
    >>> try:
    ...     tdjax.chains.garnet(gamma=2)
    ... except tdjax.InputError as error:
    ...     print(error)
    gamma: found 2. The discount must be a number from 0 to 1.
    """


def warn(message: str) -> None:
    """Warn at the line of the user's code that called tdjax."""
    frames = traceback.walk_stack(inspect.currentframe())
    modules = (frame.f_globals.get("__name__", "") for frame, _ in frames)
    ours = takewhile(lambda module: module.startswith("tdjax."), modules)
    warnings.warn(message, stacklevel=1 + len(list(ours)))


def listing(items: Collection[object], show: Callable[..., str] = str, most: int = 8) -> str:
    """The first few items, for a message."""
    shown = ", ".join(map(show, islice(items, most)))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"
