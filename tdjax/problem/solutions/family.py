"""The fixed point of each method of the linear TD family."""

from tdjax.problem.analysis import Facts
from tdjax.problem.errors import InputError
from tdjax.problem.solutions.average import AverageReward, CentredValues
from tdjax.problem.solutions.gradient import TDRC, SameRoot
from tdjax.problem.solutions.projected import Emphatic, Implicit, Projected
from tdjax.problem.solutions.solution import LinearSolution, shared

_centred_values = shared(CentredValues)


@shared
def td(facts: Facts, lam: float = 0) -> Projected:
    return Projected(facts, lam)


@shared
def emphatic(facts: Facts, lam: float) -> LinearSolution:
    return Emphatic(facts, lam)


@shared
def tdrc(facts: Facts, lam: float, kappa: float, beta: float) -> LinearSolution:
    """TDC is beta = 0."""
    return TDRC(td(facts, lam), kappa, beta)


@shared
def always_stable(facts: Facts, lam: float) -> LinearSolution:
    """For GTD2 and LSTD, which reach TD(λ)'s fixed point even where TD(λ) diverges."""
    return SameRoot(td(facts, lam))


@shared
def implicit(facts: Facts, lam: float, stepsize: float | None) -> LinearSolution:
    """Implicit TD has a root of its own at λ = 0 and a constant `stepsize`; else TD(λ)'s."""
    _require_on_policy(facts, "implicit_td")
    return td(facts, lam) if lam > 0 or stepsize is None else Implicit(facts, stepsize)


@shared
def average_reward(facts: Facts, lam: float) -> AverageReward:
    _require_on_policy(facts, "average_reward_td")
    if lam >= 1:
        raise InputError(
            f"lam: found {lam:g}. Average-reward TD never clears its trace, so lam must be below 1."
        )
    return AverageReward(_centred_values(facts), lam)


def _require_on_policy(facts: Facts, method: str) -> None:
    if facts.mrp.off_policy:
        raise InputError(
            f"method: {method} is an on-policy method, and this model has a target policy. Use "
            "td, etd, gtd2, tdc, tdrc or lstd, or a model without a target policy."
        )
