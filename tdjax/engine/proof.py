"""The terms of the proof's decomposition of ‖θ_t − θ*‖², tracked along a run.

With e = θ − θ*, the noise h(Z) = ⟨g(θ, Z) − ḡ(θ), e⟩ is quadratic in e. So is the solution
u(s, s′) = h(s, s′) + w(s′) of its Poisson equation, and w(s) is a row of coefficients, one for
each product of coordinates, that is solved for once.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from tdjax.engine.sampler import Move
from tdjax.methods.algorithm import Transition, td_error
from tdjax.methods.numerics.arithmetic import Sum, dot
from tdjax.problem.algebra import linear
from tdjax.problem.analysis import Facts
from tdjax.problem.errors import InputError

TERMS = ("quadratic", "drift", "markov_noise", "martingale", "remainder", "sup_martingale")
MAX_STATES, MAX_FEATURES = 5000, 64


class Poisson(NamedTuple):
    theta_star: Any
    potential: Any  # the coefficients of eᵀAe
    solution: Any  # (states, coefficients): those of w

    @classmethod
    def of(cls, facts: Facts, iid: bool) -> "Poisson":
        mrp, pi = facts.mrp, facts.stationary
        if mrp.n_states > MAX_STATES or facts.dim > MAX_FEATURES:
            raise InputError(
                f'record: "proof" works up to {MAX_STATES:,} states and {MAX_FEATURES} features; '
                f"found {mrp.n_states:,} and {facts.dim:,}. Use a smaller problem."
            )
        phi = linear.dense(facts.phi)
        change = mrp.bellman_matrix @ phi  # E[ρ (φ(s) − γφ(s′)) | s]
        at_fixed_point = (mrp.mean_reward - change @ facts.theta_star)[:, None] * phi
        potential = _coefficients(linear.dense(facts.A), np.zeros(facts.dim))
        noise = potential - _coefficients(phi[:, :, None] * change[:, None], -at_fixed_point)
        if iid:  # The next transition forgets this one.
            return cls(facts.theta_star, potential, np.zeros_like(noise))
        P = mrp.chain.continuing.toarray()
        if mrp.restart is not None:
            P += np.outer(mrp.chain.ending, mrp.restart)
            P[mrp.chain.endless & ~mrp.chain.played] = pi  # no episode leads into these traps
        return cls(facts.theta_star, potential, np.linalg.solve(np.eye(len(P)) - P + pi, noise))


def _coefficients(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """Those of vectorᵀe + eᵀ matrix e: of e_i, then of e_i e_{i+k} for k = 0..d/2, cyclically."""
    dim = vector.shape[-1]
    i, parts = np.arange(dim), [vector]
    for k in range(dim // 2 + 1):
        pair = matrix[..., i, (i + k) % dim] + matrix[..., (i + k) % dim, i]
        parts.append(pair / 2 if 2 * k % dim == 0 else pair)  # These pairs come round twice.
    return np.concatenate(parts, -1)


def _evaluated(coefficients: Array, twice: Array) -> Array:
    """`twice` is e followed by e again, so that each cyclic shift is a slice."""
    dim = len(twice) // 2
    linear_part, *bands = jnp.split(coefficients, len(coefficients) // dim)
    shifted = (band * twice[k : k + dim] for k, band in enumerate(bands))
    return dot(sum(shifted, linear_part), twice[:dim])


class Terms(NamedTuple):
    """Sums over the steps so far. The martingale lags by one, as step i needs Z_{i+1}."""

    quadratic: Sum
    drift: Sum
    markov_noise: Sum
    martingale: Sum
    sup_martingale: Array
    theta: Array  # these four are of the previous step
    eta: Array
    errors: Array  # e, twice over
    potential: Array

    @classmethod
    def start(cls, theta: Array) -> "Terms":
        zero = jnp.zeros_like(theta[0])
        total = Sum.of(zero)
        return cls(total, total, total, total, zero, theta, zero, jnp.tile(theta, 2), zero)

    def caught_up(self, poisson: Poisson, z: Transition, move: Move) -> "Terms":
        """Add η_i (u_i(Z_{i+1}) − w_i(s_{i+1})), given Z_{i+1}."""
        w_change = poisson.solution[move.next_state] - poisson.solution[move.state]
        noise = z.ratio * td_error(self.theta, z) * dot(z.phi, self.theta - poisson.theta_star)
        change = noise + self.potential + _evaluated(w_change, self.errors)
        martingale = self.martingale.plus(self.eta * change)
        peak = jnp.maximum(self.sup_martingale, jnp.abs(martingale.value))
        return self._replace(martingale=martingale, sup_martingale=peak)

    def step(self, poisson: Poisson, theta: Array, z: Transition, eta: Array) -> "Terms":
        error, delta = theta - poisson.theta_star, z.ratio * td_error(theta, z)
        errors = jnp.concatenate([error, error])
        potential = _evaluated(poisson.potential, errors)
        return self._replace(
            quadratic=self.quadratic.plus((eta * delta) ** 2 * dot(z.phi, z.phi)),
            drift=self.drift.plus(-eta * potential),
            markov_noise=self.markov_noise.plus(eta * (delta * dot(z.phi, error) + potential)),
            theta=theta,
            eta=eta,
            errors=errors,
            potential=potential,
        )

    def report(self) -> dict[str, Array]:
        quadratic, drift, noise, martingale = (total.value for total in self[:4])
        values = quadratic, drift, noise, martingale, noise - martingale, self.sup_martingale
        return dict(zip(TERMS, values, strict=True))
