"""What a recipe may ask of the problem, unless the user has given it by the same name."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import solve_continuous_lyapunov

from tdjax.methods.algorithm import Transition, td_error
from tdjax.problem.algebra import linear
from tdjax.problem.algebra.blas import one_blas_thread
from tdjax.problem.analysis import Facts
from tdjax.problem.errors import InputError

MAX_LYAPUNOV = 500  # features
FASTEST = 1e-8  # the shortest time scale that counts, as a share of the longest


def _radius(facts: Facts) -> float:
    """A bound on ‖θ*‖ that does not need θ*: Lemma 7 of Bhandari et al."""
    _refuse("radius", facts.why_no_omega or facts.why_unbounded)
    return 2 * facts.r_inf / (np.sqrt(_omega(facts)) * (1 - facts.mrp.gamma))


def _mu(facts: Facts) -> float:
    """λ_max(M) for AᵀM + MA = I, or an upper bound where solving for M would be slow."""
    _refuse("mu", facts.why_no_omega)
    if facts.live.sum() > MAX_LYAPUNOV:
        return 1 / (2 * facts.omega)
    A = linear.dense(linear.block(facts.A, facts.live))
    with one_blas_thread():
        # The slow modes decide λ_max(M), and only B = A⁻¹ keeps their digits: MB + BᵀM = BᵀB.
        weight = 1 / np.sqrt(A.diagonal())
        B = linear.scaled(np.linalg.inv(linear.scaled(A, weight)), weight)
        size = np.abs(B).max()
        # Modes so fast that they are lost in B's rounding are slowed; they add nothing to M.
        B = B / size + max(0, FASTEST - 1 / (size * np.abs(A).max())) * np.eye(len(B))
        return size * np.linalg.eigvalsh(solve_continuous_lyapunov(B.T, B.T @ B))[-1]


def _omega(facts: Facts) -> float:
    _refuse("omega", facts.why_no_omega)
    with one_blas_thread():
        return facts.omega


def _b_max(facts: Facts) -> float:
    """The largest ‖g(θ*, z)‖."""
    _refuse("b_max", facts.why_unbounded)
    mrp, values = facts.mrp, facts.phi @ facts.theta_star
    source, target, _, reward, continues, ratio, _ = mrp.outcomes
    # A state's value stands in for its features, as one feature with a weight of 1.
    z = Transition(values[None, source], reward, mrp.gamma * continues, values[None, target])
    errors = ratio * td_error(np.ones(1), z)  # type: ignore[arg-type]
    norms = np.sqrt((facts.phi * facts.phi).sum(axis=1)) * mrp.chain.played
    return (np.abs(errors) * norms[source]).max()


def _refuse(name: str, reason: str | None) -> None:
    if reason:
        raise InputError(
            f"{name}: {reason}, so this method's default {name} does not exist, and neither does "
            f"its paper's guarantee. Pass {name}=... to run it all the same, or use another method."
        )


DERIVED: dict[str, Callable[[Facts], float]] = {
    "b_max": _b_max,
    "gamma": lambda facts: facts.mrp.gamma,
    "mu": _mu,
    "omega": _omega,
    "phi_inf": lambda facts: facts.phi_inf,
    "radius": _radius,
    "tau": lambda facts: facts.tau_mix,
}
