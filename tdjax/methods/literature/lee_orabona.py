"""The paper's method."""

from typing import Any

from tdjax.methods.inputs.arguments import checked
from tdjax.methods.method import Inputs, Method
from tdjax.methods.rule import Rule
from tdjax.methods.schedules import Decay

CITATION = "Lee and Orabona 2026"


def single_stepsize(c: Any = 1.0, *, tau: float | None = None) -> Method:
    """Lee and Orabona's η_t = 1 / (c τ φ∞² √(t+1) log(t+3)), with the η-weighted average.

    A list of values of `c` is a sweep. `tau` replaces the computed mixing time.

    >>> single_stepsize(c=[0.3, 1.0])
    single_stepsize(c=[0.3, 1])
    """

    def recipe(given: Inputs) -> Rule:
        return Rule(1 / (given.c * given.tau * given.phi_inf**2), Decay(power=0.5, log_power=1))

    guarantee = "robust and fast rates, with high probability"
    return Method("single_stepsize", checked(c=c, tau=tau), recipe, CITATION, guarantee, "paper")


def single_stepsize_without_tau(c: Any = 1.0) -> Method:
    """Their Corollary 21: η_t = 1 / (c φ∞² √(t+1) log²(t+3)), which needs no mixing time."""

    def recipe(given: Inputs) -> Rule:
        return Rule(1 / (given.c * given.phi_inf**2), Decay(power=0.5, log_power=2))

    guarantee = "both rates, with constants doubly exponential in τ"
    return Method("single_stepsize_without_tau", checked(c=c), recipe, CITATION, guarantee, "paper")
