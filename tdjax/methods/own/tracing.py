"""Tracing a user's functions, with a message that names the cause if one cannot run in a loop."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tdjax.methods.algorithm import Transition
from tdjax.methods.own.staging import Staged
from tdjax.problem.errors import InputError

PURE = (
    "It is traced once, and must be a pure function. A step keeps its state in the memory, and "
    "draws from z.uniform."
)
OWN_KEY = (
    "All runs would share the noise of a key of its own, and would not be independent. A step "
    "draws from z.uniform, or from jax.random.key((z.uniform * 2.0**31).astype(int))."
)
NO_VALUES = (
    "JAX traces it, so its arguments have no values yet. Write jnp.where for `if`, jnp.maximum for "
    "`max`, jax.numpy for NumPy or math, and jnp.asarray(table)[index]. Bind a size or a count "
    "with functools.partial."
)
UNTRACEABLE = (
    jax.errors.ConcretizationTypeError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
    jax.errors.NonConcreteBooleanIndexError,
)
# Python and JAX raise plain errors for these mistakes, so only their words tell them apart.
REMEDIES = {
    "'Transition' object": f"z has {', '.join(Transition._fields)}.",
    "'NoneType'": "The memory is None without memory=..., and θ* is None without a fixed point.",
    "PRNGKey": OWN_KEY,
    "not a valid JAX": "Use numbers and arrays, in tuples, NamedTuples or dicts.",
    "Tracer": NO_VALUES,
    "scalar index": NO_VALUES,
}


def traced(
    role: str, function: Callable[..., object], /, *examples: object, **named: object
) -> Staged:
    """`function`, staged. Two traces must agree, or a counter or NumPy's draw would be frozen."""
    with blaming(role):
        staged = Staged.of(function, *examples, **named)
        try:
            again = Staged.of(function, *examples, **named)
        except Exception:
            again = None
    if again is None or _constants(again) != _constants(staged):
        raise InputError(f"{role}: it computes something else when it is called again. {PURE}")
    return staged


def _constants(staged: Staged) -> list[bytes]:
    return [number.tobytes() for number in staged.numbers]


@contextmanager
def blaming(role: str) -> Iterator[None]:
    """Turn an error in the user's function `role` into an InputError, with a remedy."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        remedies = (remedy for words, remedy in REMEDIES.items() if words in cause)
        remedy = NO_VALUES if isinstance(error, UNTRACEABLE) else next(remedies, "")
        message = f"{role}: it raised {type(error).__name__}: {cause}. {remedy}"
        raise InputError(message.strip()) from error


def checked_array(role: str, noun: str, value: Any, like: Array | np.ndarray) -> Array:
    """`value`, in the dtype of `like`, whose shape it must have."""
    is_array = isinstance(value, Array | np.ndarray | np.generic | float | int)
    if not is_array or np.shape(value) != np.shape(like) or jnp.iscomplexobj(value):
        found = f"{jnp.result_type(value)} of shape {np.shape(value)}" if is_array else repr(value)
        wanted = f"of θ's shape, {np.shape(like)}" if np.ndim(like) else "one number"
        raise InputError(f"{role}: it returns {noun} {found:.60}. That must be real, and {wanted}.")
    return jnp.asarray(value, like.dtype)
