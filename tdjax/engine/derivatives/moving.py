"""Differentiating in only the arrays that move, and not in every table of the model."""

from collections.abc import Callable, Sequence

import jax
from jax import Array
from jax.custom_derivatives import SymbolicZero

from tdjax.kernel.loop import Tree

Tangents = Sequence[Array | None]  # one for each leaf of a pytree; None if that leaf is fixed


def tangents_in(tree: Tree) -> Tangents:
    """Of a pytree of tangents, as JAX gives it."""
    return [
        None if isinstance(x, SymbolicZero) or x.dtype == jax.dtypes.float0 else x
        for x in jax.tree.leaves(tree)
    ]


def jvp(function: Callable[..., Tree], arguments: tuple, tangents: Tangents) -> tuple[Tree, Tree]:
    """As `jax.jvp`."""
    leaves, structure = jax.tree.flatten(arguments)
    moving = {index: x for index, x in enumerate(tangents) if x is not None}

    def of(moved: dict[int, Array]) -> Tree:
        return function(*jax.tree.unflatten(structure, (dict(enumerate(leaves)) | moved).values()))

    return jax.jvp(of, ({index: leaves[index] for index in moving},), (moving,))
