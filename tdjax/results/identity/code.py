"""A user's code as what it computes: its trace, as nested lists of words and arrays."""

import re
from collections.abc import Callable, Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal, Var
from jax.typing import ArrayLike

from tdjax.methods.own.staging import Staged


class Opaque(Exception):
    """No trace shows what this code does, as with a Python callback."""


def of_staged(tree: object) -> list[object]:
    """The traces of the functions in a pytree, which are staged already."""
    leaves = jax.tree.leaves(tree, lambda node: isinstance(node, Staged))
    return [_equations(leaf.program.jaxpr, leaf.numbers) for leaf in leaves]


def of_function(function: Callable[..., object], *examples: object) -> object:
    """The trace of a function on these arguments."""
    # Without jit, and through a new object, as JAX's caches would miss a changed global variable.
    with jax.disable_jit():
        return _written_out(jax.make_jaxpr(partial(function))(*examples))


def _written_out(value: object) -> object:
    """A jaxpr, or a parameter of one of its equations, as nested lists of words and arrays."""
    if isinstance(value, ClosedJaxpr):
        return _equations(value.jaxpr, value.consts)
    if isinstance(value, Jaxpr):
        return _equations(value, [])
    if isinstance(value, list | tuple):
        return [*map(_written_out, value)]
    return re.sub(r" at 0x\w+", "", repr(value))


def _equations(jaxpr: Jaxpr, constants: Sequence[ArrayLike]) -> list[object]:
    numbers: dict[Var, int] = {}  # Variables are named by the order in which they appear.

    def named(atoms: Sequence[Var | Literal]) -> list[object]:
        return [
            _array(atom.val)
            if isinstance(atom, Literal)
            else numbers.setdefault(atom, len(numbers))
            for atom in atoms
        ]

    lines: list[object] = [[*map(_array, constants)], named([*jaxpr.constvars, *jaxpr.invars])]
    for eqn in jaxpr.eqns:
        if "callback" in eqn.params:
            raise Opaque
        # Names and rules of differentiation change no value.
        params = sorted(key for key in eqn.params if not re.search("name|jvp|fwd|bwd|trees", key))
        settings = [(key, _written_out(eqn.params[key])) for key in params]
        lines.append([eqn.primitive.name, settings, named(eqn.invars), named(eqn.outvars)])
    return [*lines, named(jaxpr.outvars)]


def _array(constant: ArrayLike) -> np.ndarray:
    kind = jax.typeof(constant).dtype
    if jnp.issubdtype(kind, jax.dtypes.prng_key):
        return np.asarray(jax.random.key_data(constant))
    return np.asarray(constant, float if jnp.issubdtype(kind, jnp.floating) else None)
