"""Methods that drop transitions until the rest are nearly independent, and average the tail."""

import math
from bisect import bisect_left

from tdjax.methods.inputs.arguments import Sweep, checked
from tdjax.methods.method import Inputs, Method
from tdjax.methods.rule import Rule, tail_start

PATIL = "Patil et al. 2023"
THINNED = ("patil", "patil_regularised", "samsonov")


def patil(
    *,
    delta: float = 0.05,
    tau: float | None = None,
    thin: int | None = None,
    radius: Sweep | None = None,
    phi_inf: float | None = None,
) -> Method:
    """TD(0) on thinned data with the constant stepsize of Patil et al., and the tail average.

        η = (1 − γ) / ((1 + γ)² φ∞²)

    It keeps one transition in K, the least K ≥ 1 + τ log₂(4n/δ) for n = ⌊T/K⌋ updates.

    Args:
        delta: δ. Their bound holds with probability 1 − δ for i.i.d. data, and 1 − 2δ when thinned.
        tau: τ, in place of the chain's computed mixing time.
        thin: the gap, in place of the paper's. 1 gives the method for i.i.d. data.
        radius: project on this ball, which the high-probability bound needs; a list is a sweep.
        phi_inf: φ∞, in place of the largest norm of a state's features.

    >>> patil(radius=20)
    patil(delta=0.05, radius=20)

    Reference: Patil, Prashanth, Nagaraj and Precup, PMLR 206, 2023, Theorems 1 and 2, and Remark 8.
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
    radius: Sweep | None = None,
    phi_inf: float | None = None,
) -> Method:
    """`patil`, with weights that shrink at each update.

        θ ← (1 − ηλ) θ + η g        η = λ / (λ + (1 + γ) φ∞²)²

    θ approaches (A + λI)⁻¹b, and its errors are still measured from θ*.

    Args:
        regularisation: λ. By default 1/√N, for N averaged iterates.
        delta, tau, thin, radius, phi_inf: as for `patil`.

    >>> patil_regularised(regularisation=0.1, thin=1)
    patil_regularised(regularisation=0.1, delta=0.05, thin=1)

    Reference: Patil, Prashanth, Nagaraj and Precup, PMLR 206, 2023, Theorem 3 and Corollary 2.
    """

    def recipe(given: Inputs) -> Rule:
        ball = None if radius is None else given.radius
        gap = _patil_gap(given) if thin is None else given.thin
        if regularisation is None:
            shrinkage = 1 / math.sqrt(max(1, given.steps // gap - tail_start(given.steps) // gap))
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
    """TD(0) on thinned data with the constant stepsize of Samsonov et al., and the tail average.

        η = (1 − γ) / (128 φ∞² log(T/δ))

    It keeps one transition in ⌈t′ log(T/δ) / log 4⌉. Their mixing time t′ must bring any two starts
    within ¼ of each other in total variation, which ⌈5τ⌉ − 1 steps do.

    Args:
        delta: δ. Their bound holds with probability 1 − 3δ, for δ < 1/3 and
            T ≥ max{log(1/δ) / (1 − γ)², 2t′ log(4/δ) / log 4}.
        tau, thin, phi_inf: as for `patil`.

    >>> samsonov(delta=0.01)
    samsonov(delta=0.01)

    Reference: Samsonov, Tiapkin, Naumov and Moulines, PMLR 247, 2024, Theorem 6.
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
