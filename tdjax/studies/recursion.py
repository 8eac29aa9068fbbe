"""The exact recursion for the first two moments of linear TD(0), split by the current state.

With x = (θ_t − Eθ_t, 1) and y = Σ w_i (θ_i − Eθ_i), a transition multiplies x by I + η φ uᵀ,
where uᵀx is ρ times the TD error.
Noise on the reward adds its variance along φ. Centring at every step keeps the digits of a tiny
covariance.
"""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from tdjax.methods.rule import Rule
from tdjax.problem.algebra import linear
from tdjax.problem.analysis import Facts


class Edges(NamedTuple):
    """One row for each outcome. The target n stands for a draw from `restart`."""

    source: Any
    target: Any
    probability: Any
    reward: Any  # this and the next two are weighted by ρ
    variance: Any  # of the reward's noise
    change: Any  # γφ(s′) − φ(s)
    phi: Any  # φ(s), and a 0 for the constant in x
    restart: Any

    @classmethod
    def of(cls, facts: Facts, iid: bool) -> Self:
        mrp, phi = facts.mrp, linear.dense(facts.phi)
        source, target, probability, reward, continues, ratio, _ = mrp.chain.merged
        change = mrp.gamma * continues[:, None] * phi[target] - phi[source]
        restart = mrp.stationary if iid else mrp.restart
        return cls(
            source,
            np.where(continues & (not iid), target, mrp.n_states),
            probability,
            ratio * reward,
            ratio**2 * (mrp.noise.variance if mrp.noise else 0),
            ratio[:, None] * change,
            np.pad(phi[source], ((0, 0), (0, 1))),
            np.zeros(mrp.n_states) if restart is None else restart,
        )


class Moments(NamedTuple):
    mean: Any  # Eθ_t
    xx: Any  # E[x xᵀ; s_t = s], by state
    yx: Any  # E[y xᵀ; s_t = s]
    yy: Any  # E[y yᵀ]
    total: Any  # Σ w_i Eθ_i
    weight: Any  # Σ w_i

    @classmethod
    def start(cls, theta0: np.ndarray, scale: np.ndarray, law: np.ndarray) -> "Moments":
        """For a θ_0 with this mean and these standard deviations."""
        xx = np.multiply.outer(law, np.diag(np.r_[scale**2, 1]))
        return cls(theta0, xx, None, None, None, None).with_empty_average()

    def with_empty_average(self) -> "Moments":
        n, d = len(self.xx), len(self.mean)
        yx, yy = np.zeros((n, d, d + 1)), np.zeros((d, d))
        return Moments(self.mean, self.xx, yx, yy, np.zeros(d), np.zeros(()))

    def last(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the covariance of θ_t."""
        return np.asarray(self.mean), np.asarray(self.xx).sum(0)[:-1, :-1]

    def average(self) -> tuple[np.ndarray, np.ndarray]:
        """Those of the weighted average; of θ_t while the average is empty."""
        if (weight := float(self.weight)) == 0:
            return self.last()
        return np.asarray(self.total) / weight, np.asarray(self.yy) / weight / weight


@jax.jit
def advance(edges: Edges, rule: Rule, moments: Moments, first: int, last: int) -> Moments:
    """Take the steps first ≤ t < last, for a staged rule with one scale."""

    def step(t: Array, moments: Moments) -> Moments:
        gains = rule.gains(jnp.asarray(t, float))
        eta, shrinkage = rule.scale * gains.stepsize, rule.shrinkage
        keep = 1.0 if shrinkage is None else 1 - eta * shrinkage
        return _moved(edges, _averaged(moments, gains.weight), eta, keep)

    return lax.fori_loop(first, last, step, moments)


def _averaged(moments: Moments, w: Array) -> Moments:
    """y ← y + w (θ − Eθ)."""
    mean, xx, yx, yy, total, weight = moments
    half = w * (yx + w / 2 * xx[:, :-1]).sum(0)[:, :-1]
    return Moments(mean, xx, yx + w * xx[:, :-1], yy + half + half.T, total + w * mean, weight + w)


def _moved(edges: Edges, moments: Moments, eta: Array, keep: Any) -> Moments:
    """θ ← keep · θ + η φ uᵀx along every outcome, and then x is centred again."""
    error_at_mean = edges.reward + edges.change @ moments.mean
    u = eta * jnp.concatenate([edges.change, error_at_mean[:, None]], 1)
    xx, yx = moments.xx[edges.source], moments.yx[edges.source]
    xu, yu = (xx * u[:, None]).sum(2), (yx * u[:, None]).sum(2)
    kept = jnp.full(u.shape[1], keep).at[-1].set(1)
    square = (xu * u).sum(1) + eta**2 * edges.variance * xx[:, -1, -1]
    xu = kept * xu + square[:, None] / 2 * edges.phi

    def arrived(along: Array) -> Array:
        along = edges.probability[:, None, None] * along
        at = jax.ops.segment_sum(along, edges.target, len(edges.restart) + 1)
        return at[:-1] + edges.restart[:, None, None] * at[-1]

    xx = arrived(xx * _outer(kept, kept) + _outer(xu, edges.phi) + _outer(edges.phi, xu))
    yx = arrived(yx * kept + _outer(yu, edges.phi))

    shift = xx[:, -1].sum(0).at[-1].set(0)
    x = xx[:, -1] - xx[:, -1, -1:] / 2 * shift
    xx, yx = xx - _outer(x, shift) - _outer(shift, x), yx - _outer(yx[..., -1], shift)
    return moments._replace(mean=keep * moments.mean + shift[:-1], xx=xx, yx=yx)


def _outer(a: Array, b: Array) -> Array:
    return a[..., :, None] * b[..., None, :]
