"""Lookups at indices that are known to be in range, which saves the work of plain indexing."""

from typing import Any

import jax
from jax import Array, lax


def take(table: Any, index: Array | tuple[Array, ...]) -> Array:
    return table.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def row(tree: Any, index: Array | int) -> Any:
    def of(array: Array) -> Array:
        return lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)

    return jax.tree.map(of, tree)


def with_row(tree: Any, index: Array | int, value: Any) -> Any:
    def of(array: Array, new: Array) -> Array:
        return lax.dynamic_update_index_in_dim(array, new, index, 0, allow_negative_indices=False)

    return jax.tree.map(of, tree, value)
