"""What the paper guarantees for one problem, with its explicit constants."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tdjax.engine.arguments import FeatureMatrix, Theta0s
from tdjax.methods.guarantees import theorem
from tdjax.methods.inputs.arguments import positive
from tdjax.problem.analysis import analyze
from tdjax.problem.arrays import real_array
from tdjax.problem.errors import InputError
from tdjax.problem.mrp import MRP
from tdjax.problem.start import checked_theta0
from tdjax.studies.bounds import Bounds, base_radius_without_tau, corollary_21, theorem_7

MAX_HORIZON = 1e300
SHOWN_HORIZONS = (10**6, 10**12, 10**18)


class Ball(NamedTuple):
    """If c > c_min, then sup_t ‖θ_t‖ ≤ r_max = ρ R_base with probability 1 − δ."""

    c_min: float
    rho: float
    r_max: float


@dataclass(frozen=True, repr=False)
class Certificate:
    """With probability 1 − δ, ‖θ_t‖ ≤ `r_max` and potential ≤ `bound(T)` for all t and T.

    Unless it is `covered`, `reason` says why not, and `rho`, `r_max` and the bounds are infinite.
    """

    statement: str  # "Theorem 7" or "Corollary 21"
    covered: bool
    reason: str
    c: float
    delta: float
    tau: float | None  # the paper's τ; None if the chain has none
    t_mix: int | None  # the usual t_mix(1/4); None if it cannot be computed
    omega: float | None  # this and r_base are None off-policy, and for dependent features
    initial_potential: float | None  # None off-policy, where the potential may be no error
    r_base: float | None
    c_min: float
    rho: float
    r_max: float
    theorem_6: Ball | None  # the iterates alone, for which a smaller c is enough
    bounds: Bounds | None

    @property
    def c_fast(self) -> float:
        """The constant of the fast bound."""
        return self.bounds.c_fast if self.bounds else math.inf

    @property
    def c_robust(self) -> float:
        """The constant of the robust bound."""
        return self.bounds.c_robust if self.bounds else math.inf

    def bound(self, steps: ArrayLike) -> np.ndarray:
        """The lesser of the fast and the robust bound on the potential.

        Args:
            steps: the horizon T, from 1 to 1e300, or an array of them.

        >>> cert = certify(MRP([[0.5, 0.5], [0.5, 0.5]], [1, 0], gamma=0.5), c=2e4)
        >>> cert.bound([1e6, 1e12]).round(2)
        array([1248.4 ,    2.83])
        """
        return np.minimum(*self._both(steps))

    def fast(self, steps: ArrayLike) -> np.ndarray:
        """The fast bound, C_fast² / (ω S_T²).

        Args:
            steps: as for `bound`.

        >>> certify(MRP([[0.5, 0.5], [0.5, 0.5]], [1, 0], gamma=0.5)).fast([1e12]).round(2)
        array([18.82])
        """
        return self._both(steps)[0]

    def robust(self, steps: ArrayLike) -> np.ndarray:
        """The robust bound, C_robust / S_T.

        Args:
            steps: as for `bound`.

        >>> certify(MRP([[0.5, 0.5], [0.5, 0.5]], [1, 0], gamma=0.5)).robust([1e12]).round(2)
        array([2.86])
        """
        return self._both(steps)[1]

    @cached_property
    def crossover(self) -> float:
        """The horizon from which the fast bound is the lesser one."""
        return self._first(lambda fast, robust: fast < robust)

    @cached_property
    def informative_from(self) -> float:
        """The horizon from which the bound is below the initial potential."""
        initial = self.initial_potential or 0
        return self._first(lambda fast, robust: np.minimum(fast, robust) < initial)

    def as_dict(self) -> dict[str, Any]:
        """The certificate as plain numbers and text, with None for what the paper does not give.

        >>> certify(MRP([[0.5, 0.5], [0.5, 0.5]], [1, 0], gamma=0.5), c=1).as_dict()["covered"]
        False
        """
        given = "statement covered reason c delta c_min tau t_mix omega initial_potential r_base"
        derived = "rho r_max c_fast c_robust crossover informative_from"
        numbers = {name: getattr(self, name) for name in given.split()}
        numbers |= {name: getattr(self, name) if self.covered else None for name in derived.split()}
        numbers["bounds"] = [
            {"steps": T, **{f.__name__: float(f(T)) for f in (self.fast, self.robust, self.bound)}}
            for T in SHOWN_HORIZONS * self.covered
        ]
        return numbers | {"theorem_6": self.theorem_6 and self.theorem_6._asdict()}

    def __repr__(self) -> str:
        known = {"c": self.c, "c_min": self.c_min, "τ": self.tau, "t_mix(1/4)": self.t_mix}
        known |= {"ω": self.omega, "R_base": self.r_base}
        lines = [
            self.reason,
            ", ".join(f"{k} = {v:.6g}" for k, v in known.items() if v is not None),
        ]
        if self.covered:
            bounds = ", ".join(f"{self.bound(T):.3g} at T = {T:.0e}" for T in SHOWN_HORIZONS)
            lines += [
                f"sup ‖θ_t‖ ≤ R_max = {self.r_max:.4g} (ρ = {self.rho:.4g})",
                f"potential ≤ {bounds}",
                f"That is below the initial potential, {self.initial_potential:.3g}, from "
                f"T = {self.informative_from:.3g}; fast beats robust from {self.crossover:.3g}.",
            ]
        elif self.theorem_6 and self.theorem_6.rho < math.inf:
            lines.append(f"Theorem 6 still gives sup ‖θ_t‖ ≤ {self.theorem_6.r_max:.4g}.")
        return "\n  ".join(lines)

    def _both(self, steps: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        T = real_array(steps, "steps")
        if not (T.size and ((T >= 1) & (T <= MAX_HORIZON) & (np.floor(T) == T)).all()):
            raise InputError(f"steps: found {steps!r:.60}. Pass whole numbers from 1 to 1e300.")
        if self.bounds is None:
            warnings.warn(f"There is no bound. {self.reason}", stacklevel=3)
            return (T * math.inf)[()], (T * math.inf)[()]
        return self.bounds(T)

    def _first(self, holds: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> float:
        """The least horizon at which `holds(fast, robust)`, which must stay true from then on."""
        low, high = 1.0, MAX_HORIZON
        if self.bounds is None or not holds(*self.bounds(np.array(high))):
            return math.inf
        for _ in range(12):  # each round gains six of a float's bits
            grid = np.round(np.geomspace(low, high, 65)).clip(low, high)
            index = int(np.argmax(holds(*self.bounds(grid))))
            low, high = grid[max(index - 1, 0)], grid[index]
        return float(high)


def certify(
    mrp: MRP,
    phi: FeatureMatrix = None,
    c: float | None = None,
    delta: float = theorem.DELTA,
    *,
    theta0: Theta0s = None,
    tau: float | None = None,
    without_tau: bool = False,
) -> Certificate:
    """What the paper guarantees for `methods.single_stepsize(c)` here, as a `Certificate`.

    Args:
        mrp, phi: the model, and one matrix of features; tabular by default.
        c: by default twice c_min, which about minimises the robust bound.
        delta: the probability that the guarantee fails.
        theta0: the first iterate, a fixed vector; 0 by default.
        tau: a mixing time of your own. It is checked wherever τ can be computed.
        without_tau: certify `methods.single_stepsize_without_tau(c)`, by Corollary 21.

    >>> cert = certify(MRP([[0.5, 0.5], [0.5, 0.5]], [1, 0], gamma=0.5), c=2e4)
    >>> cert.covered, round(cert.rho, 4)
    (True, 2.7003)
    """
    statement = "Corollary 21" if without_tau else "Theorem 7"
    constants = theorem.Constants.of(statement, delta)
    c = positive("c", c, sweep=False) or 2 * constants.c_min
    tau = positive("tau", tau, least=1, sweep=False)
    facts = analyze(mrp, phi, tau=tau)
    theta0 = checked_theta0(theta0, 1, facts.dim)[0]

    failures, mixing = [], mrp.chain.mixing_if_computable
    if tau is None and mixing is None and (mrp.period == 1 or mrp.episodic):
        failures.append("τ cannot be computed for this chain, so pass a tau=... known to be valid")
    failures += theorem.failed_assumptions(facts, tau)
    covered, reason = theorem.verdict(statement, c, delta, failures, mrp, tau)

    if theorem.why_no_rates(facts) or (without_tau and not (tau or mixing)):
        r_base = math.inf
    elif without_tau:
        r_base = base_radius_without_tau(facts, theta0, c)
    else:
        r_base = theorem.base_radius(facts, theta0)

    def ball(constants: theorem.Constants) -> Ball:
        rho = math.inf if failures else constants.rho(c)
        return Ball(constants.c_min, rho, rho * r_base if rho < math.inf else math.inf)

    c_min, rho, r_max = ball(constants)
    bounds = corollary_21 if without_tau else theorem_7
    return Certificate(
        statement=statement,
        covered=covered,
        reason=reason,
        c=c,
        delta=float(delta),
        tau=tau or (float(mixing.tau) if mixing else None),
        t_mix=int(mixing.t_mix) if mixing else None,
        omega=None if facts.why_no_omega else float(facts.omega),
        initial_potential=None if mrp.off_policy else float(facts.potential(theta0)),
        r_base=None if facts.why_no_omega else r_base,
        c_min=c_min,
        rho=rho,
        r_max=r_max,
        theorem_6=None if without_tau else ball(theorem.Constants.of("Theorem 6", delta)),
        bounds=bounds(facts, c, constants, r_max) if covered else None,
    )
