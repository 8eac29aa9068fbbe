"""Lee and Orabona's single stepsize. Elsewhere in tdjax, theirs is "the paper"."""

from tdjax.methods.inputs.arguments import Sweep, checked
from tdjax.methods.method import Inputs, Method
from tdjax.methods.rule import Rule
from tdjax.methods.schedules import Decay

CITATION = "Lee and Orabona 2026"


def single_stepsize(c: Sweep = 1.0, *, tau: float | None = None) -> Method:
    """TD(0) with Lee and Orabona's stepsize, and the η-weighted average.

        η_t = 1 / (c τ φ∞² √(t+1) log(t+3))

    Args:
        c: the constant; a list is a sweep. Their theorem needs about 9,000, where θ barely moves.
        tau: τ, in place of the chain's computed mixing time.

    >>> single_stepsize(c=[0.3, 1.0])
    single_stepsize(c=[0.3, 1])

    Reference: Lee and Orabona, arXiv:2606.24981, 2026, Theorem 7.
    """

    def recipe(given: Inputs) -> Rule:
        return Rule(1 / (given.c * given.tau * given.phi_inf**2), Decay(power=0.5, log_power=1))

    guarantee = "robust and fast rates, with high probability"
    return Method("single_stepsize", checked(c=c, tau=tau), recipe, CITATION, guarantee, "paper")


def single_stepsize_without_tau(c: Sweep = 1.0) -> Method:
    """`single_stepsize` with one more logarithm in place of the mixing time.

        η_t = 1 / (c φ∞² √(t+1) log²(t+3))

    Args:
        c: the constant; a list is a sweep.

    >>> single_stepsize_without_tau(0.5)
    single_stepsize_without_tau(c=0.5)

    Reference: Lee and Orabona, arXiv:2606.24981, 2026, Corollary 21.
    """

    def recipe(given: Inputs) -> Rule:
        return Rule(1 / (given.c * given.phi_inf**2), Decay(power=0.5, log_power=2))

    guarantee = "both rates, with constants doubly exponential in τ"
    return Method("single_stepsize_without_tau", checked(c=c), recipe, CITATION, guarantee, "paper")
