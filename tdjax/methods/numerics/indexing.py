"""Lookups at indices that are known to be in range, which saves the work of plain indexing."""

from typing import Any, TypeVar

import jax
from jax import Array, lax

Arrays = TypeVar("Arrays")  # an array, or a pytree of them


def take(table: Any, index: Array | tuple[Array, ...]) -> Array:
    return table.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def entries(tree: Arrays, indices: Array) -> Arrays:
    """Each array at `indices`."""
    return jax.tree.map(lambda array: take(array, indices), tree)


def with_entries(tree: Arrays, indices: Array, values: Arrays) -> Arrays:
    """An index may repeat only for padding, which nothing reads and which stays 0."""

    def of(array: Array, new: Array) -> Array:
        # Unless told that the indices are unique, a derivative goes through the whole array.
        return array.at[indices].set(
            new, mode="clip", unique_indices=True, wrap_negative_indices=False
        )

    return jax.tree.map(of, tree, values)


def row(tree: Any, index: Array | int) -> Any:
    """Each array at one position of its first axis."""

    def of(array: Array) -> Array:
        return lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)

    return jax.tree.map(of, tree)


def with_row(tree: Arrays, index: Array | int, value: object) -> Arrays:
    def of(array: Array, new: Array) -> Array:
        return lax.dynamic_update_index_in_dim(array, new, index, 0, allow_negative_indices=False)

    return jax.tree.map(of, tree, value)
