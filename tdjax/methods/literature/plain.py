"""Methods that leave the update alone, and rest on a small enough stepsize."""

import math

import numpy as np

from tdjax.methods.inputs.arguments import Sweep, checked
from tdjax.methods.method import Inputs, Method
from tdjax.methods.numerics.arithmetic import smaller
from tdjax.methods.rule import Rule
from tdjax.methods.schedules import Decay
from tdjax.problem.errors import InputError

TO_A_FLOOR = "geometric decay to a noise floor, in mean square"


def srikant(
    *, tau: float | None = None, mu: float | None = None, b_max: float | None = None
) -> Method:
    """TD(0) with the largest constant stepsize that Srikant and Ying allow; the last iterate.

    With u = (1 + γ) φ∞², which bounds each sampled matrix, and b = b_max / u, η is ε / u for the
    largest ε with

        ε u μ (62 (1 + b) τ_ε + 1) ≤ 0.05        τ_ε = ⌈τ log₂(8 max{1, b} / ε)⌉

    Args:
        tau: τ, in place of the chain's computed mixing time.
        mu: μ. By default λ_max(M) for AᵀM + MA = I, or above 500 features its bound 1/(2ω).
        b_max: by default the largest ‖g(θ*, z)‖.

    >>> srikant(mu=10)
    srikant(mu=10)

    Reference: Srikant and Ying, PMLR 99, 2019, Theorem 7.
    """

    def recipe(given: Inputs) -> Rule:
        unit = (1 + given.gamma) * given.phi_inf**2  # In this unit, each ‖A(z)‖ is at most 1.
        mu, noise = given.mu * unit, given.b_max / unit
        # ε and τ_ε, after which the noise's conditional means are within ε, decide each other.
        wait, needed = 0.0, 1.0
        while wait < needed:
            wait = needed
            epsilon = 0.05 / (mu * (62 * (1 + noise) * wait + 1))
            needed = np.ceil(given.tau * np.log2(8 * max(1, noise) / epsilon))
        return Rule(epsilon / unit, average="last")

    arguments = checked(tau=tau, mu=mu, b_max=b_max)
    return Method("srikant", arguments, recipe, "Srikant and Ying 2019", TO_A_FLOOR, "paper")


def mitra(
    c: Sweep = 8.0,
    *,
    omega: Sweep | None = None,
    tau: float | None = None,
    phi_inf: float | None = None,
) -> Method:
    """TD(0) with Mitra's constant stepsize; the last iterate.

        η = min{ω / (c τ φ∞⁴), 1 / (8 τ φ∞²)}

    This is our reconstruction: the form follows a secondary source, which gives no value for c, and
    our τ stands in for Mitra's mixing time. The variant with a weighted average is not included.

    Args:
        c: the constant; a list is a sweep.
        omega: ω, in place of the problem's own; a list is a sweep.
        tau: τ, in place of the chain's computed mixing time.
        phi_inf: φ∞, in place of the largest norm of a state's features.

    >>> mitra(c=[8, 16])
    mitra(c=[8, 16])

    Reference: Mitra, 2024.
    """

    def recipe(given: Inputs) -> Rule:
        unit = given.phi_inf**2
        share = smaller(given.omega / (given.c * unit), 1 / 8)
        return Rule(share / (given.tau * unit), average="last")

    arguments = checked(c=c, omega=omega, tau=tau, phi_inf=phi_inf)
    return Method("mitra", arguments, recipe, "Mitra 2024", TO_A_FLOOR, "reconstruction")


def li(
    *, tuned_for: str = "markov", omega: Sweep | None = None, phi_inf: float | None = None
) -> Method:
    """TD(0) with the exponentially falling stepsize of Li et al.; the last iterate.

        η_t = η_0 T^(−t/T)

    Its guarantee needs T ≥ 1/η_0, for φ∞ = 1: on Markov data, about 5·10⁸ steps even at ω = 1. All
    of this follows a secondary source. Their regularised variant is not included.

    Args:
        tuned_for: the data. η_0 is ω / (2 φ∞⁴ (619523 log²T + 90)) for "markov", and
            (1 − γ) / (8 φ∞²) for "iid".
        omega: ω, in place of the problem's own; a list is a sweep.
        phi_inf: φ∞, in place of the largest norm of a state's features.

    >>> li(tuned_for="iid")
    li(tuned_for='iid')

    Reference: Li, Schmidt, Babanezhad and Vaswani, 2026.
    """
    if tuned_for not in ("markov", "iid"):
        raise InputError(f"tuned_for: found {tuned_for!r}. Choose from markov, iid.")
    if tuned_for == "iid" and omega is not None:
        raise InputError('omega: the stepsize of tuned_for="iid" does not use it. Leave it out.')

    def recipe(given: Inputs) -> Rule:
        log, unit = math.log(given.steps), given.phi_inf**2
        if tuned_for == "iid":
            first = (1 - given.gamma) / 8
        else:
            first = given.omega / (2 * unit * (619523 * log**2 + 90))
        return Rule(first / unit, Decay(rate=log / given.steps), average="last")

    arguments = {"tuned_for": tuned_for, **checked(omega=omega, phi_inf=phi_inf)}
    guarantee = "fast rate of the last iterate, in expectation, for T ≥ 1/η_0"
    return Method("li", arguments, recipe, "Li et al. 2026", guarantee, "secondary source")


def lee_2025(c: Sweep = 281.0, *, phi_inf: float | None = None) -> Method:
    """TD(0) with Lee and Orabona's earlier stepsize, and the η-weighted average.

        η_t = 1 / (c φ∞² log T √(t+1) log(t+3))

    The stepsize follows a secondary source; the average is our reconstruction.

    Args:
        c: the constant, which their proof needs to be at least 281; a list is a sweep.
        phi_inf: φ∞, in place of the largest norm of a state's features.

    >>> lee_2025()
    lee_2025(c=281)

    Reference: Lee and Orabona, 2025.
    """

    def recipe(given: Inputs) -> Rule:
        scale = 1 / (given.c * given.phi_inf**2 * math.log(given.steps))
        return Rule(scale, Decay(power=0.5, log_power=1))

    arguments, guarantee = checked(c=c, phi_inf=phi_inf), "robust rate, in expectation"
    return Method(
        "lee_2025", arguments, recipe, "Lee and Orabona 2025", guarantee, "reconstruction"
    )
