"""A⁺b by Gram-Schmidt. In the kernel that is about four times as fast as through an SVD."""

import jax.numpy as jnp
from jax import Array, lax

from tdjax.methods.numerics.arithmetic import dot

Pair = tuple[Array, Array]


def least_norm(A: Array, b: Array) -> Array:
    """The shortest x that minimises ‖Ax − b‖.

    A column counts as dependent once less than 10 d ε of the longest one's length is left of it.
    """
    size = jnp.where(A.any(), abs(A).max(), 1)
    A, b = A / size, b / size
    floor = (10 * len(A) * jnp.finfo(A.dtype).eps) ** 2 * dot(A, A).max()

    def eliminate(carry: Pair, _: None) -> tuple[Pair, Pair]:
        """The longest column that is left gives one equation, row · x = right."""
        A, b = carry
        longest = A.T[dot(A, A).argmax()]
        unit = longest * _inverse_length(longest, floor)
        row, right = dot(A, unit[:, None]), dot(b, unit)
        return (A - jnp.outer(unit, row), b - right * unit), (row, right)

    def satisfy(carry: tuple[Array, Array, Array], k: Array) -> tuple:
        """Move along equation k's row, which the earlier ones no longer share."""
        rows, rights, x = carry
        factor = _inverse_length(rows[k], 0)
        unit, distance = factor * rows[k], factor * rights[k]
        along = dot(rows.T, unit[:, None])
        return (rows - jnp.outer(along, unit), rights - along * distance, x + distance * unit), None

    rows, rights = lax.scan(eliminate, (A, b), length=len(A))[1]
    return lax.scan(satisfy, (rows, rights, 0 * b), jnp.arange(len(A)))[0][2]


def _inverse_length(x: Array, floor: Array | float) -> Array:
    """0 if ‖x‖² is at most `floor`, with a finite gradient."""
    is_short = (square := dot(x, x)) <= floor
    return jnp.where(is_short, 0, lax.rsqrt(jnp.where(is_short, 1, square)))
