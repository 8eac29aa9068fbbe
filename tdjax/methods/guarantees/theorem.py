"""The constants of Lee and Orabona's theorems, and the runs that the theorems cover."""

import math
from decimal import ROUND_CEILING, Context
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from tdjax.methods.guarantees.stepsize_sums import on_host, partial_sum
from tdjax.methods.method import Method
from tdjax.methods.schedules import Decay
from tdjax.problem.analysis import Facts
from tdjax.problem.mrp import MRP
from tdjax.problem.parameters import probability

DELTA = 0.05
SHAPE = on_host(Decay(power=0.5, log_power=1))  # the paper's a_t
SHAPE_WITHOUT_TAU = on_host(Decay(power=0.5, log_power=2))
STATEMENTS = {"single_stepsize": "Theorem 7", "single_stepsize_without_tau": "Corollary 21"}


@cache
def squared_sum() -> float:
    """Q = Σ a_t² over all t. The terms past any horizon T still add 1 / log T.

    >>> round(squared_sum(), 6)
    1.888002
    """
    far = 1e18
    return float(partial_sum(lambda t: SHAPE(t) ** 2, far)) + 1 / math.log(far)


class Constants(NamedTuple):
    """The paper's Q and L for one statement, from which c_min and the radius follow.

    >>> round(Constants.of("Theorem 7", delta=0.05).c_min, 2)
    9028.65
    """

    Q: float
    L: float

    @classmethod
    def of(cls, statement: str, delta: float) -> Self:
        events = 2 if statement == "Theorem 6" else 8
        Q = 3 / math.log(2) if statement == "Corollary 21" else squared_sum()
        return cls(Q, math.sqrt(2 * (math.log(events) - math.log(probability("delta", delta)))))

    @property
    def A1(self) -> float:
        return 1536 * math.sqrt(self.Q) * self.L + 2304

    @property
    def A2(self) -> float:
        return 2706 * self.Q

    @property
    def c_min(self) -> float:
        return self.c_for(math.inf)

    def rho(self, c: float) -> float:
        """R_max / R_base. It falls from infinity at c_min towards 2."""
        room = 1 - (self.A1 + self.A2 / c) / c
        return 2 / math.sqrt(room) if c > self.c_min and room > 0 else math.inf

    def c_for(self, rho: float) -> float:
        """The c that gives this ρ; infinite if none does."""
        if rho <= 2:
            return math.inf
        share = 1 - (2 / rho) ** 2
        return (self.A1 + math.sqrt(self.A1**2 + 4 * share * self.A2)) / (2 * share)


def base_radius(facts: Facts, theta0: np.ndarray) -> float:
    """R_base = max{‖θ_0 − θ*‖, ‖θ*‖, r∞/φ∞}."""
    norms = np.linalg.norm([theta0 - facts.theta_star, facts.theta_star], axis=1)
    return float(max(*norms, facts.r_inf / facts.phi_inf))


class Coverage(NamedTuple):
    covered: bool
    reason: str  # a sentence that names the statement, or all that stands in its way


def coverage(
    method: Method,
    facts: Facts,
    sampling: str = "markov",
    delta: float = DELTA,
    random_start: bool = False,
) -> Coverage:
    """Whether the paper's bound covers one variant.

    A user's τ is checked only if nothing else stands in the way, as that can take seconds.
    """
    if method.name not in STATEMENTS:
        return Coverage(
            False, f"Not covered: the paper is about single_stepsize, not {method.name}."
        )
    statement, c = STATEMENTS[method.name], method.on(facts).arguments["c"]
    tau = method.arguments.get("tau") or facts.given_tau
    matters = c > Constants.of(statement, delta).c_min
    failures = failed_assumptions(facts, tau if matters else None, sampling, random_start)
    return verdict(statement, c, delta, failures, facts.mrp, tau)


def verdict(
    statement: str, c: float, delta: float, failures: list[str], mrp: MRP, tau: float | None
) -> Coverage:
    """The coverage at this c, given the assumptions that fail. `tau` is the user's, or None."""
    if c <= (c_min := Constants.of(statement, delta).c_min):
        failures = [f"c={c:g} is not above c_min = {c_min:,.2f} (δ = {delta:g})", *failures]
    if failures:
        return Coverage(False, f"Not covered by {statement}: {'; '.join(failures)}.")
    proven = tau is None or mrp.chain.mixing_if_computable is not None
    proviso = "" if proven else f", if tau={tau:g} is a valid mixing time"
    return Coverage(True, f"Covered by {statement} at δ = {delta:g}{proviso}.")


def why_no_rates(facts: Facts, random_start: bool = False) -> list[str]:
    """What leaves R_base or ω without a value, so that the paper's rates cannot even be stated."""
    reasons = [reason for reason in (facts.why_no_omega, facts.why_unbounded) if reason]
    return reasons + ["θ_0 is random"] * random_start


def failed_assumptions(
    facts: Facts, tau: float | None = None, sampling: str = "markov", random_start: bool = False
) -> list[str]:
    """Where a problem, a user's τ, the sampling or the start lies outside the paper's setting."""
    mrp, failures = facts.mrp, why_no_rates(facts, random_start)
    failures += ["the transitions are i.i.d., not one trajectory"] * (sampling != "markov")
    if mrp.episodic:
        return [*failures, "the task is episodic"]
    if (transient := mrp.classes.transient).size:
        failures.append(f"the chain has transient states ({mrp.states.names(transient)})")
    if mrp.period > 1:
        failures.append(f"the chain has period {mrp.period}")
    if not mrp.off_policy and len(mrp.chain.merged.source) > mrp.chain.continuing.nnz:
        failures.append("a reward is random, not a function of the two states")
    if tau is not None and not failures and (mixing := mrp.chain.mixing_if_computable):
        proven = min(mixing.tau, mixing.t_mix + 1)
        if tau < proven:
            # Rounded up, so that the number shown passes this test.
            shown = Context(6, ROUND_CEILING).create_decimal(float(proven))
            failures.append(f"tau={tau:g} is below the chain's proven mixing time, {shown:g}")
    return failures
