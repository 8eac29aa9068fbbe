"""The exact recursion for the first two moments of an affine step, split by the current state.

x is θ and then any learned memory. With e = (1, x − Ex) and y = Σ w_i (θ_i − Eθ_i), an outcome
adds Le to e, where the linear map L is read off the method's own step. Centring x again at every
step keeps the digits of a tiny covariance.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from tdjax.engine import AnyArray
from tdjax.limits.transitions import Transitions
from tdjax.limits.update import Update, homogeneous, slope
from tdjax.methods.algorithm import Transition
from tdjax.methods.numerics.indexing import take
from tdjax.methods.rule import Rule

# A CPU is quickest on batches of outcomes whose matrices fit its first cache. A GPU needs many.
CPU_BATCH_ENTRIES, GPU_BATCH_ENTRIES = 4000, 10**7
LEAST_BATCH = 6


class Edges(NamedTuple):
    """The outcomes, as (batches, outcomes in a batch)."""

    z: Transition
    target: AnyArray  # the next step's state; the count of states if that is drawn afresh
    probability: AnyArray  # 0 for what fills the last batch


class Chain(NamedTuple):
    """The model, as the arrays that `advance` reads."""

    edges: Edges
    fresh: AnyArray  # the law of a state that is drawn afresh
    noise: float | None  # the variance of the rewards' noise

    @classmethod
    def of(cls, transitions: Transitions, size: int) -> Self:
        """`size` is the length of x."""
        mrp, outcomes, count = transitions.facts.mrp, transitions.outcomes, len(transitions.goes_on)
        entries = GPU_BATCH_ENTRIES if jax.default_backend() == "gpu" else CPU_BATCH_ENTRIES
        batches = -(-count // max(LEAST_BATCH, entries // (size + 1) ** 2))
        places = np.arange(count + -count % batches)
        index = places % count
        edges = Edges(
            transitions.at(index),
            np.where(transitions.goes_on, outcomes.target, mrp.n_states)[index].astype(np.uint32),
            outcomes.probability[index] * (places < count),
        )
        edges = jax.tree.map(lambda x: x.reshape(batches, -1, *x.shape[1:]), edges)
        return cls(edges, transitions.fresh, mrp.noise.variance if mrp.noise else None)


class Moments(NamedTuple):
    mean: AnyArray  # Ex
    ee: AnyArray  # E[e eᵀ; s_t = s], by state
    ye: AnyArray  # E[y eᵀ; s_t = s]
    yy: AnyArray  # E[y yᵀ]
    total: AnyArray  # Σ w_i Eθ_i
    weight: AnyArray  # Σ w_i

    @classmethod
    def start(cls, theta0: np.ndarray, scale: np.ndarray, law: np.ndarray, size: int) -> Self:
        """For a θ_0 with this mean and these standard deviations. The memory starts at 0."""
        d, memory = len(theta0), np.zeros(size - len(theta0))
        ee = np.multiply.outer(law, np.diag(np.r_[1, scale**2, memory]))
        ye = np.zeros((len(law), d, size + 1))
        return cls(np.r_[theta0, memory], ee, ye, np.zeros((d, d)), np.zeros(d), np.zeros(()))

    def with_empty_average(self) -> "Moments":
        return Moments(self.mean, self.ee, *(np.zeros(sums.shape) for sums in self[2:]))

    def last(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the covariance of θ_t."""
        d = len(self.total)
        return np.asarray(self.mean)[:d], np.asarray(self.ee).sum(0)[1 : d + 1, 1 : d + 1]

    def average(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the covariance of the weighted average; of θ_t while that is empty."""
        if (weight := float(self.weight)) == 0:
            return self.last()
        return np.asarray(self.total) / weight, np.asarray(self.yy) / weight / weight


@jax.jit
def advance(chain: Chain, rule: Rule, moments: Moments, first: int, last: int) -> Moments:
    """Take the steps first ≤ t < last, for a staged rule with one variant's numbers."""
    update = Update.of(rule, len(moments.total), jax.tree.map(lambda x: x[0, 0], chain.edges.z))

    def step(t: Array, moments: Moments) -> Moments:
        gains = rule.gains(jnp.asarray(t, float))
        eta = rule.scale * gains.stepsize

        def increment(z: Transition, error: Array) -> Array:
            x = error + moments.mean
            move = rule.with_shrinkage(update.increment(x, z, eta), x, eta)
            return move if rule.thin is None else jnp.where(gains.kept, move, 0)

        return _centred(_moved(chain, _averaged(moments, gains.weight), increment))

    return lax.fori_loop(first, last, step, moments)


def _averaged(moments: Moments, w: Array) -> Moments:
    """y ← y + w (θ − Eθ)."""
    mean, ee, ye, yy, total, weight = moments
    theta = slice(1, len(total) + 1)
    half = w * (ye + w / 2 * ee[:, theta]).sum(0)[:, theta]
    total = total + w * mean[: len(total)]
    return Moments(mean, ee, ye + w * ee[:, theta], yy + half + half.T, total, weight + w)


def _moved(
    chain: Chain, moments: Moments, increment: Callable[[Transition, Array], Array]
) -> Moments:
    """e ← e + Le along every outcome. `increment` takes a transition and x − Ex."""

    def change(z: Transition, rows: Array) -> Array:
        """L applied to each row."""
        return jax.vmap(lambda e: jnp.append(0.0, homogeneous(partial(increment, z), e)))(rows)

    def along(z: Transition, p: AnyArray, ee: Array, ye: Array) -> tuple[Array, Array]:
        def moved(rows: Array) -> Array:
            return rows + change(z, rows)

        def per_reward(rows: Array) -> Array:
            return slope(lambda reward: change(z._replace(reward=reward), rows), z.reward, 1.0)

        after = moved(moved(ee).T)
        if chain.noise is not None:
            after += chain.noise * per_reward(per_reward(ee).T)
        # A user's step may be NaN in a state that no run is in, such as a terminal one.
        occupied = ee[0, 0] > 0
        return jnp.where(occupied, p * after, 0), jnp.where(occupied, p * moved(ye), 0)

    def add(sums: list[Array], edges: Edges) -> tuple[list[Array], None]:
        carried = jax.vmap(along)(
            edges.z, edges.probability, *(take(x, edges.z.state) for x in old)
        )
        return [total.at[edges.target].add(x) for total, x in zip(sums, carried, strict=True)], None

    old = moments.ee, moments.ye
    sums, _ = lax.scan(add, [jnp.zeros((len(x) + 1, *x.shape[1:])) for x in old], chain.edges)
    ee, ye = (total[:-1] + chain.fresh[:, None, None] * total[-1] for total in sums)
    return moments._replace(ee=ee, ye=ye)


def _centred(moments: Moments) -> Moments:
    """With the mean of e's later entries moved into Ex."""
    mean, ee, ye = moments[:3]
    shift = jnp.append(0.0, ee[:, 0, 1:].sum(0))
    half = ee[:, 0] - ee[:, 0, :1] / 2 * shift
    ee, ye = ee - _outer(half, shift) - _outer(shift, half), ye - _outer(ye[..., 0], shift)
    return moments._replace(mean=mean + shift[1:], ee=ee, ye=ye)


def _outer(a: AnyArray, b: AnyArray) -> AnyArray:
    return a[..., :, None] * b[..., None, :]
