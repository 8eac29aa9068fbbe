"""A method's step on two flat vectors, and the matrices that differentiating it gives.

x is what is learned: θ, and then any memory that moves with the stepsize, such as TDC's w.
m is a 1 and then the traces, which advance as m′ = Nm. A step adds η times its drift to x.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from tdjax.limits.structure import degrees, plainly
from tdjax.methods.algorithm import Transition
from tdjax.methods.numerics.sparse_rows import SparseRow
from tdjax.methods.rule import Rule


def _static(default: Any = None) -> Any:
    return field(default=default, metadata={"static": True})


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Update:
    rule: Rule  # with only its algorithm and one variant's numbers
    dim: int = _static()  # of θ
    sizes: tuple[int, ...] = _static(())  # of the memory's arrays
    learned: tuple[bool, ...] = _static(())  # for each of those: whether it is in x, or in m
    proportional: bool = _static(True)  # whether the increment is η times the drift and no more

    @classmethod
    def of(cls, rule: Rule, dim: int, z: Transition) -> Self:
        """`z` is any transition."""
        bare, theta = Rule(1.0, algorithm=rule.algorithm, numbers=rule.numbers), np.zeros(dim)
        memory = jax.tree.map(
            lambda kind: np.zeros(kind.shape), jax.eval_shape(bare.first_memory, theta)
        )
        in_eta = jax.tree.leaves(degrees(partial(_step, bare, theta, memory, z), 0.0))
        sizes = tuple(leaf.size for leaf in jax.tree.leaves(memory))
        return cls(bare, dim, sizes, tuple(map(bool, in_eta[1:])), max(in_eta) <= 1)

    @property
    def size(self) -> int:
        """Of x."""
        return self.dim + sum(self._sizes(learned=True))

    @property
    def blocks(self) -> list[slice]:
        """Where m has its 1, and each trace."""
        ends = np.cumsum([0, 1, *self._sizes(learned=False)]).tolist()
        return [*map(slice, ends, ends[1:])]

    @property
    def width(self) -> int:
        """Of m."""
        return self.blocks[-1].stop

    def step(self, x: Any, traces: Any, z: Transition, eta: Any) -> tuple[Array, Array]:
        """The increment of x, and the next traces."""
        theta, rest = x[: self.dim], {True: x[self.dim :], False: traces}
        first, form = jax.tree.flatten(self.rule.first_memory(theta))
        before = []
        for like, learned in zip(first, self.learned, strict=True):
            leaf, rest[learned] = jnp.split(rest[learned], [like.size])
            before.append(leaf.reshape(like.shape))
        memory = jax.tree.unflatten(form, before)
        move, memory = plainly(partial(_step, self.rule), theta, memory, z, eta)
        leaves = [*zip(before, jax.tree.leaves(memory), self.learned, strict=True)]
        moves = [move, *(new - old for old, new, learned in leaves if learned)]
        later = [traces[:0], *(new for _, new, learned in leaves if not learned)]
        return ravel_pytree(moves)[0], ravel_pytree(later)[0]

    def drift(self, x: Array, m: Array, z: Transition) -> Array:
        """The increment over η, as η tends to 0."""

        def given(traces: Array) -> Array:
            return _slope(lambda eta: self.step(x, traces, z, eta)[0], 0.0, 1.0)

        return _homogeneous(given, m)

    def _sizes(self, learned: bool) -> list[int]:
        return [n for n, kind in zip(self.sizes, self.learned, strict=True) if kind == learned]


# Each reading is of one transition.


def trace_matrix(update: Update, x: Array, z: Transition) -> Array:
    """N."""

    def advanced(m: Array) -> Array:
        return jnp.append(m[0], _homogeneous(lambda traces: update.step(x, traces, z, 0.0)[1], m))

    return jax.vmap(advanced, out_axes=1)(jnp.eye(update.width))


def noise_matrix(update: Update, x: Array, z: Transition) -> Array:
    """J, with which the drift at x is Jm."""
    return jax.vmap(lambda m: update.drift(x, m, z), out_axes=1)(jnp.eye(update.width))


def reward_matrix(update: Update, x: Array, z: Transition) -> Array:
    """∂J/∂r."""
    return _slope(lambda r: noise_matrix(update, x, z._replace(reward=r)), z.reward, 1.0)


def equations(update: Update, x: Array, z: Transition, m: Array) -> tuple[Array, ...]:
    """The sampled A and b, with which the drift at x + e is b − Ae; and then their sizes."""
    A, b = -jax.jacfwd(update.drift)(x, m, z), update.drift(x, m, z)
    return A, b, abs(A), abs(b)


def pull(update: Update, x: Array, z: Transition, errors: Array) -> Array:
    """Σ A_i e_i, where the sampled matrix is Σ m_i A_i and e_i is a column of `errors`."""

    def one(m: Array, error: Array) -> Array:
        return -_slope(lambda x: update.drift(x, m, z), x, error)

    return jax.vmap(one)(jnp.eye(update.width), errors.T).sum(0)


def second_order(update: Update, x: Array, z: Transition) -> Array:
    """The increment's term in η², without traces."""

    def increment(eta: Array) -> Array:
        return update.step(x, jnp.zeros(update.width - 1), z, eta)[0]

    return _slope(lambda eta: _slope(increment, eta, 1.0), 0.0, 1.0) / 2


def equations_at(update: Update, x: Array, z: Transition, eta: Array) -> tuple[Array, Array]:
    """A and b, with which the increment at x + e is exactly η(b − Ae), without traces."""
    if update.proportional:
        A, b, *_ = equations(update, x, z, jnp.eye(update.width)[0])
        return A, b

    def direction(x: Array) -> Array:
        return update.step(x, jnp.zeros(update.width - 1), z, eta)[0] / eta

    return -jax.jacfwd(direction)(x), direction(x)


def _step(rule: Rule, theta: Any, memory: Any, z: Transition, eta: Any) -> tuple[Array, Any]:
    move, memory = rule.step(theta, memory, z, jnp.asarray(eta, float))
    return move.dense_like(theta) if isinstance(move, SparseRow) else move, memory


def _slope(function: Callable[[Any], Array], at: Any, direction: Any) -> Array:
    return jax.jvp(function, (at,), (direction,))[1]


def _homogeneous(affine: Callable[[Array], Array], m: Array) -> Array:
    """An affine function of the traces, as a linear one of m."""
    value, slope = jax.jvp(affine, (jnp.zeros_like(m[1:]),), (m[1:],))
    return m[0] * value + slope
