"""The terms of the proof's decomposition of ‖θ_t − θ*‖², tracked along a run.

With e = θ − θ*, the noise h(Z) = ⟨g(θ, Z) − ḡ(θ), e⟩ is quadratic in e. So is the solution
u(s, s′) = h(s, s′) + w(s′) of its Poisson equation, and w(s) is a row of coefficients, one for
each product of coordinates, that is solved for once. Looking up a row is much of the cost, so a
step looks up only one, and evaluates it at the errors before and after the previous update.
"""

import operator
from functools import reduce
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from tdjax.engine import AnyArray
from tdjax.methods.algorithm import Transition, td_error
from tdjax.methods.mean_update import mean_transitions, td_direction, td_matrices
from tdjax.methods.numerics.arithmetic import Sum, dot
from tdjax.methods.numerics.indexing import row
from tdjax.problem.algebra import linear
from tdjax.problem.analysis import Facts
from tdjax.problem.errors import InputError

TERMS = ("quadratic", "drift", "markov_noise", "martingale", "remainder", "sup_martingale")
MAX_STATES, MAX_FEATURES = 5000, 64
MOST_UNBLOCKED, BLOCK = 16, 8  # With more features, a function's coefficients go in blocks of 8.


class Poisson(NamedTuple):
    theta_star: AnyArray
    potential: AnyArray  # the coefficients of eᵀAe
    solution: AnyArray | None  # those of w, by state; None if the transitions are independent

    @classmethod
    def of(cls, facts: Facts, iid: bool) -> "Poisson":
        mrp, pi = facts.mrp, facts.stationary
        if mrp.n_states > MAX_STATES or facts.dim > MAX_FEATURES:
            raise InputError(
                f'record: "proof" works up to {MAX_STATES:,} states and {MAX_FEATURES} features; '
                f"found {mrp.n_states:,} and {facts.dim:,}. Use a smaller problem."
            )
        potential = _coefficients(linear.dense(facts.A), np.zeros(facts.dim))
        if iid:
            return cls(facts.theta_star, potential, None)
        z = mean_transitions(facts)
        at_fixed_point = td_direction(facts.theta_star[:, None], z).T
        noise = potential - _coefficients(np.moveaxis(td_matrices(z), -1, 0), -at_fixed_point)
        P = mrp.chain.continuing.toarray()
        if mrp.restart is not None:
            P += np.outer(mrp.chain.ending, mrp.restart)
            P[mrp.chain.endless & ~mrp.chain.played] = pi  # no episode leads into these traps
        solution = np.linalg.solve(np.eye(len(P)) - P + pi, noise.reshape(len(P), -1))
        return cls(facts.theta_star, potential, solution.reshape(noise.shape))


def _block_width(dim: int) -> int:
    """A register of the kernel holds one coordinate of several runs, or several of one run."""
    return 1 if dim <= MOST_UNBLOCKED else BLOCK


def _coefficients(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """Those of vectorᵀe + eᵀ matrix e, in the order in which `_evaluated` reads them.

    The matrix is folded into a lower triangle, whose columns are cut into blocks. Each block has
    its part of the vector, and then its rows from the diagonal down.
    """
    dim, width = vector.shape[-1], _block_width(vector.shape[-1])
    triangle = np.tril(matrix) + np.tril(matrix.swapaxes(-1, -2), -1)
    rows = np.concatenate([vector[..., None, :], triangle], -2)
    rows = np.pad(rows, [(0, 0)] * (rows.ndim - 1) + [(0, -dim % width)])
    blocks = [rows[..., [0, *range(k + 1, dim + 1)], k : k + width] for k in range(0, dim, width)]
    joined = np.concatenate(blocks, -2)
    return joined[..., 0] if width == 1 else joined


def _evaluated(coefficients: AnyArray, *errors: Array) -> Array:
    """The function at each of the errors, in one pass over its coefficients."""
    e, dim = jnp.stack(errors), len(errors[0])
    terms, start, width = [], 0, _block_width(dim)
    for k in range(0, dim, width):
        block = coefficients[start : (start := start + 1 + dim - k)].reshape(-1, width)
        if width == 1:  # Written out as one chain, so that every product fuses with a sum.
            slopes = sum((e[:, j, None] * block[1 + j - k] for j in range(k, dim)), block[0])
        else:
            slopes = block[0] + (e[:, k:, None] * block[1:]).sum(1)
        terms.append((slopes[:, : dim - k] * e[:, k : k + width]).sum(1))
    return reduce(operator.add, terms)


class Terms(NamedTuple):
    """Sums over the steps so far. The martingale lags by one, as its step i needs Z_{i+1}."""

    quadratic: Sum
    drift: Sum
    markov_noise: Sum
    martingale: Sum
    sup_martingale: Array
    theta: Array  # θ_i, of the step that the martingale still lacks
    eta: Array  # η_i
    known: Array  # e_iᵀAe_i − w_i(s_{i+1}): the part of that step which needs no Z_{i+1}

    @classmethod
    def start(cls, theta: Array) -> "Terms":
        zero = jnp.zeros_like(theta[0])
        total = Sum.of(zero)
        return cls(total, total, total, total, zero, theta, zero, zero)

    def step(
        self, poisson: Poisson, theta: Array, z: Transition, next_state: Array, eta: Array
    ) -> "Terms":
        """The martingale gains η_i (u_i(Z_{i+1}) − w_i(s_{i+1})), and the others step i + 1."""
        earlier, error = self.theta - poisson.theta_star, theta - poisson.theta_star
        change = self.known + z.ratio * td_error(self.theta, z) * dot(z.phi, earlier)
        size = eta * z.ratio * td_error(theta, z)  # θ moves by this times φ.
        quadratic = self.quadratic.plus(size**2 * dot(z.phi, z.phi))
        progress = size * dot(z.phi, error)
        w_earlier = w = -0.0
        if poisson.solution is not None:
            w_earlier, w = _evaluated(row(poisson.solution, next_state), earlier, error)
        martingale = self.martingale.plus(self.eta * (change + w_earlier))
        (potential,) = _evaluated(poisson.potential, error)
        return Terms(
            quadratic=quadratic,
            drift=self.drift.plus(-eta * potential),
            markov_noise=self.markov_noise.plus(progress + eta * potential),
            martingale=martingale,
            sup_martingale=jnp.maximum(self.sup_martingale, jnp.abs(martingale.value)),
            theta=theta,
            eta=eta,
            known=potential - w,
        )

    def report(self, poisson: Poisson, z: Transition, next_state: Array) -> dict[str, Array]:
        """The terms by name. `z` is the transition to come, which completes the martingale."""
        ahead = self.step(poisson, self.theta, z, next_state, self.eta)
        quadratic, drift, noise = (total.value for total in self[:3])
        martingale = ahead.martingale.value
        values = quadratic, drift, noise, martingale, noise - martingale, ahead.sup_martingale
        return dict(zip(TERMS, values, strict=True))
