"""A method's step on two flat vectors, and the matrices that differentiating the step gives.

x is what is learned: θ, and then any memory that moves with the stepsize, such as TDC's w.
m is a 1 and then the traces, which advance as m′ = Nm. A step adds η times its drift to x.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike

from tdjax.engine import AnyArray
from tdjax.limits.structure import degrees, inlined
from tdjax.methods.algorithm import Memory, Transition
from tdjax.methods.numerics.sparse_rows import SparseRow
from tdjax.methods.rule import Rule

STATIC = {"static": True}


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Update:
    rule: Rule  # with only its algorithm and one variant's numbers
    dim: int = field(metadata=STATIC)  # of θ
    sizes: tuple[int, ...] = field(metadata=STATIC)  # of the memory's arrays
    learned: tuple[bool, ...] = field(metadata=STATIC)  # for each array: in x, or else in m
    proportional: bool = field(metadata=STATIC)  # whether the increment is exactly η × the drift

    @classmethod
    def of(cls, rule: Rule, dim: int, z: Transition) -> Self:
        """`z` is any transition."""
        bare, theta = Rule(1.0, algorithm=rule.algorithm, numbers=rule.numbers), np.zeros(dim)
        memory = jax.tree.map(
            lambda kind: np.zeros(kind.shape), jax.eval_shape(bare.first_memory, theta)
        )
        in_eta = degrees(lambda eta: inlined(_step, bare, theta, memory, z, eta), 0.0)
        sizes = tuple(leaf.size for leaf in jax.tree.leaves(memory))
        return cls(bare, dim, sizes, tuple(map(bool, in_eta[1:])), max(in_eta) <= 1)

    @property
    def size(self) -> int:
        """The length of x."""
        return self.dim + sum(self._sizes(learned=True))

    @property
    def blocks(self) -> list[slice]:
        """Where m has its 1, and each trace."""
        ends = np.cumsum([0, 1, *self._sizes(learned=False)]).tolist()
        return [*map(slice, ends, ends[1:])]

    @property
    def width(self) -> int:
        """The length of m."""
        return self.blocks[-1].stop

    def step(
        self, x: AnyArray, traces: AnyArray, z: Transition, eta: ArrayLike
    ) -> tuple[Array, Array]:
        """The increment of x, and the next traces."""
        theta, rest = jnp.asarray(x[: self.dim]), {True: x[self.dim :], False: traces}
        first, form = jax.tree.flatten(self.rule.first_memory(theta))
        before = []
        for like, learned in zip(first, self.learned, strict=True):
            leaf, rest[learned] = jnp.split(rest[learned], [like.size])
            before.append(leaf.reshape(like.shape))
        memory = jax.tree.unflatten(form, before)
        move, memory = inlined(_step, self.rule, theta, memory, z, eta)
        leaves = [*zip(before, jax.tree.leaves(memory), self.learned, strict=True)]
        moves = [move, *(new - old for old, new, learned in leaves if learned)]
        later = [traces[:0], *(new for _, new, learned in leaves if not learned)]
        return ravel_pytree(moves)[0], ravel_pytree(later)[0]

    def increment(self, x: AnyArray, z: Transition, eta: ArrayLike) -> Array:
        """The increment of x while any traces are 0."""
        return self.step(x, np.zeros(self.width - 1), z, eta)[0]

    def drift(self, x: Array, m: Array, z: Transition) -> Array:
        """The increment over η, as η tends to 0."""

        def given(traces: Array) -> Array:
            return slope(lambda eta: self.step(x, traces, z, eta)[0], 0.0, 1.0)

        return homogeneous(given, m)

    def is_affine(self, z: Transition) -> bool:
        """Whether the step's operations show that its increment is affine in x."""
        return degrees(lambda x: self.increment(x, z, 1.0), np.zeros(self.size))[0] <= 1

    def reward_degree(self, z: Transition) -> float:
        """A bound on the increment's degree as a polynomial in the reward, or else infinity."""
        x = np.zeros(self.size)
        return degrees(lambda reward: self.increment(x, z._replace(reward=reward), 1.0), 0.0)[0]

    def _sizes(self, learned: bool) -> list[int]:
        return [n for n, kind in zip(self.sizes, self.learned, strict=True) if kind == learned]


# The readings: each differentiates the step at one transition, and `Walk` maps it over all.


def trace_matrix(update: Update, x: Array, z: Transition) -> Array:
    """N, with m′ = Nm."""

    def advanced(m: Array) -> Array:
        return jnp.append(m[0], homogeneous(lambda traces: update.step(x, traces, z, 0.0)[1], m))

    return jax.vmap(advanced, out_axes=1)(jnp.eye(update.width))


def noise_matrix(update: Update, x: Array, z: Transition) -> Array:
    """J, with which the drift at x is Jm."""
    return jax.vmap(lambda m: update.drift(x, m, z), out_axes=1)(jnp.eye(update.width))


def reward_matrix(update: Update, x: Array, z: Transition) -> Array:
    """∂J/∂r."""
    return slope(lambda r: noise_matrix(update, x, z._replace(reward=r)), z.reward, 1.0)


def equations(update: Update, x: Array, z: Transition, m: Array) -> tuple[Array, ...]:
    """The sampled A and b, with which the drift at x + e is b − Ae; then |A| and |b|."""
    A, b = -jax.jacfwd(update.drift)(x, m, z), update.drift(x, m, z)
    return A, b, abs(A), abs(b)


def pull(update: Update, x: Array, z: Transition, errors: Array) -> Array:
    """Σ A_i e_i, where the sampled matrix is Σ m_i A_i and e_i is a column of `errors`."""

    def one(m: Array, error: Array) -> Array:
        return -slope(lambda x: update.drift(x, m, z), x, error)

    return jax.vmap(one)(jnp.eye(update.width), errors.T).sum(0)


def second_order(update: Update, x: Array, z: Transition) -> Array:
    """The increment's term in η², without traces."""
    return slope(lambda eta: slope(partial(update.increment, x, z), eta, 1.0), 0.0, 1.0) / 2


def equations_at(update: Update, x: Array, z: Transition, eta: Array) -> tuple[Array, Array]:
    """A and b, with which the increment at x + e is exactly η(b − Ae), without traces."""
    if update.proportional:
        A, b, *_ = equations(update, x, z, jnp.eye(update.width)[0])
        return A, b
    return -jax.jacfwd(update.increment)(x, z, eta) / eta, update.increment(x, z, eta) / eta


def slope(function: Callable[[Array], Array], at: ArrayLike, direction: ArrayLike) -> Array:
    return jax.jvp(function, (at,), (direction,))[1]


def homogeneous(affine: Callable[[Array], Array], vector: Array) -> Array:
    """The linear function of `vector` that equals `affine(u)` at the vector (1, u)."""
    value, change = jax.jvp(affine, (jnp.zeros_like(vector[1:]),), (vector[1:],))
    return vector[0] * value + change


def _step(
    rule: Rule, theta: Array, memory: Memory, z: Transition, eta: ArrayLike
) -> tuple[Array, Memory]:
    move, memory = rule.step(theta, memory, z, jnp.asarray(eta, float))
    return move.dense_like(theta) if isinstance(move, SparseRow) else move, memory
