"""The error that a user can put right."""


class InputError(ValueError):
    """Bad input. The message names the argument, what was found, and the remedy."""
