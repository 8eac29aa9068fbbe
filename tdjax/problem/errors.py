"""The error that a user can put right, and lists for its messages."""

from collections.abc import Callable, Collection
from itertools import islice


class InputError(ValueError):
    """Bad input. The message names the argument, what was found, and the remedy."""


def listing(items: Collection[object], show: Callable[..., str] = str, most: int = 8) -> str:
    """The first few items, for a message."""
    shown = ", ".join(map(show, islice(items, most)))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"
