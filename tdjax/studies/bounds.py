"""The bounds on the potential, as the paper states them. Each is for all T ≥ 1 at once."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tdjax.methods.guarantees.stepsize_sums import partial_sum
from tdjax.methods.guarantees.theorem import SHAPE, SHAPE_WITHOUT_TAU, Constants
from tdjax.problem.analysis import Facts

LARGEST_LOG = 690  # of a count that `partial_sum` reaches


class Bounds(NamedTuple):
    """The fast bound C_fast² / (ω S_T²) and the robust bound C_robust / S_T."""

    c_fast: float
    c_robust: float
    omega: float
    scale: float  # S_T = scale · shape_sum(T)
    shape_sum: Callable[[np.ndarray], np.ndarray]

    def __call__(self, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        with np.errstate(over="ignore", divide="ignore"):
            total = self.scale * self.shape_sum(steps)
            return (self.c_fast / total) ** 2 / self.omega, self.c_robust / total


def theorem_7(facts: Facts, c: float, constants: Constants, r_max: float) -> Bounds:
    tau, (Q, L) = facts.tau_mix, constants
    # φ∞² η_0 and φ∞² √H, in which φ∞ cancels.
    first, root = 1 / (c * tau * math.log(3)), math.sqrt(Q) / (c * tau)
    fast = 2 + 2 * tau * (264 * first + 176 * root * L) + 192 * tau * root**2
    robust = 0.5 + 2 * tau * (288 * first + 192 * root * L) + (672 * tau + 4.5) * root**2
    scale = 1 / (c * tau * facts.phi_inf**2)
    return Bounds(r_max * fast, r_max * r_max * robust, facts.omega, scale, _shape_sum)


def corollary_21(facts: Facts, c: float, constants: Constants, r_max: float) -> Bounds:
    """The corollary has the theorem's form, with a closed lower bound in the place of S_T."""
    tau, (Q, L) = facts.tau_mix, constants
    first, noise = tau / (c * math.log(3) ** 2), math.sqrt(Q) * tau * L / c
    squares = 1 / (c * c * math.log(2))
    fast = 2 * (1 + 264 * first + 176 * noise + 288 * tau * squares)
    robust = (1 + 1152 * first + 768 * noise + (4032 * tau + 27) * squares) / 2
    scale = 1 / (c * facts.phi_inf**2)
    return Bounds(r_max * fast, r_max * r_max * robust, facts.omega, scale, _least_shape_sum)


def _shape_sum(steps: np.ndarray) -> np.ndarray:
    return partial_sum(SHAPE, steps)


def _least_shape_sum(steps: np.ndarray) -> np.ndarray:
    return 2 * (np.sqrt(steps + 1) - 1) / np.log(steps + 2) ** 2


def base_radius_without_tau(facts: Facts, theta0: np.ndarray, c: float) -> float:
    """Corollary 21's R_base. Lemma 20 bounds the m ≈ e^τ steps before log(t + 3) passes τ."""
    gamma, tau = facts.mrp.gamma, facts.tau_mix
    beta = facts.r_inf / ((1 + gamma) * facts.phi_inf)
    reach = float(np.linalg.norm(theta0))
    if reach + beta > 0:
        if tau > LARGEST_LOG:
            return math.inf
        m = max(0, math.ceil(math.exp(tau) - 3))
        growth = partial_sum(lambda t: np.log1p((1 + gamma) / c * SHAPE_WITHOUT_TAU(t)), m)
        with np.errstate(over="ignore"):
            reach += float((reach + beta) * np.expm1(growth))
    return max(reach + float(np.linalg.norm(facts.theta_star)), facts.r_inf / facts.phi_inf)
