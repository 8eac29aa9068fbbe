"""Methods that drop transitions until the rest are nearly independent, and average the tail.

`delta` is the δ of each paper. Thinning can fail as well as the bound for i.i.d. data, so their
guarantees hold with a probability of 1 − 2δ or 1 − 3δ. Pass `thin` to set the gap yourself:
`thin=1` is the method for i.i.d. data.
"""

import math
from bisect import bisect_left
from typing import Any

from tdjax.methods.inputs.arguments import checked
from tdjax.methods.method import Inputs, Method
from tdjax.methods.rule import Rule

PATIL = "Patil et al. 2023"
THINNED = ("patil", "patil_regularised", "samsonov")


def patil(
    *,
    delta: float = 0.05,
    tau: float | None = None,
    thin: int | None = None,
    radius: Any = None,
    phi_inf: float | None = None,
) -> Method:
    """Patil, Prashanth, Nagaraj and Precup's η = (1 − γ) / ((1 + γ)² φ∞²): their Theorem 1.

    It projects only if given a `radius`, which their high-probability bound needs. That bound
    holds with probability 1 − 2δ on a trajectory.
    """

    def recipe(given: Inputs) -> Rule:
        stepsize = (1 - given.gamma) / ((1 + given.gamma) * given.phi_inf) ** 2
        ball = None if radius is None else given.radius
        gap = _patil_gap(given) if thin is None else given.thin
        return Rule(stepsize, radius=ball, thin=gap, average="tail")

    arguments = checked(delta=delta, tau=tau, thin=thin, radius=radius, phi_inf=phi_inf)
    guarantee = "fast rate, in expectation; with probability 1 − 2δ if projected"
    return Method("patil", arguments, recipe, PATIL, guarantee, "paper")


def patil_regularised(
    *,
    regularisation: float | None = None,
    delta: float = 0.05,
    tau: float | None = None,
    thin: int | None = None,
    radius: Any = None,
    phi_inf: float | None = None,
) -> Method:
    """Their Theorem 3: θ ← (1 − ηλ) θ + η g, with η = λ / (λ + (1 + γ) φ∞²)².

    λ is `regularisation`: by default 1/√N for N averaged iterates, as in their Corollary 2.
    """

    def recipe(given: Inputs) -> Rule:
        ball = None if radius is None else given.radius
        gap = _patil_gap(given) if thin is None else given.thin
        if regularisation is None:
            shrinkage = 1 / math.sqrt(max(1, given.steps // gap - given.steps // 2 // gap))
        else:
            shrinkage = given.regularisation
        stepsize = shrinkage / (shrinkage + (1 + given.gamma) * given.phi_inf**2) ** 2
        return Rule(stepsize, radius=ball, thin=gap, average="tail", shrinkage=shrinkage)

    arguments = checked(
        regularisation=regularisation,
        delta=delta,
        tau=tau,
        thin=thin,
        radius=radius,
        phi_inf=phi_inf,
    )
    guarantee = "fast rate in A's least eigenvalue, in expectation"
    return Method("patil_regularised", arguments, recipe, PATIL, guarantee, "paper")


def _patil_gap(given: Inputs) -> int:
    """The least K ≥ 1 + τ log₂(4n/δ) for n = ⌊T/K⌋ updates: their Lemma 3, in terms of our τ."""

    def needed(gap: int) -> int:
        return 1 + math.ceil(given.tau * math.log2(4 * max(1, given.steps // gap) / given.delta))

    gaps = range(1, given.steps + 1)
    return max(1 + bisect_left(gaps, True, key=lambda gap: gap >= needed(gap)), needed(given.steps))


def samsonov(
    *,
    delta: float = 0.05,
    tau: float | None = None,
    thin: int | None = None,
    phi_inf: float | None = None,
) -> Method:
    """Samsonov, Tiapkin, Naumov and Moulines's η = (1 − γ) / (128 φ∞² log(T/δ)): their Theorem 6.

    It keeps one transition in ⌈t′ log(T/δ) / log 4⌉. Their mixing time t′ must bring any two
    starts within ¼ of each other in total variation, which ⌈5τ⌉ − 1 steps do. The bound holds with
    probability 1 − 3δ, for δ < 1/3 and T ≥ max{log(1/δ) / (1 − γ)², 2t′ log(4/δ) / log 4}.
    """

    def recipe(given: Inputs) -> Rule:
        log = math.log(given.steps / given.delta)
        if thin is None:
            gap = math.ceil(samsonov_mixing_time(given.tau) * log / math.log(4))
        else:
            gap = given.thin
        return Rule((1 - given.gamma) / (128 * given.phi_inf**2 * log), thin=gap, average="tail")

    arguments = checked(delta=delta, tau=tau, thin=thin, phi_inf=phi_inf)
    guarantee = "fast rate, with probability 1 − 3δ for δ < 1/3"
    return Method("samsonov", arguments, recipe, "Samsonov et al. 2024", guarantee, "paper")


def samsonov_mixing_time(tau: float) -> int:
    return math.ceil(5 * tau) - 1
