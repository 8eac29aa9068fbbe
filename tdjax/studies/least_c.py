"""How small can c be? The paper leaves this open; up to a horizon, simulation can answer."""

import math
import warnings
from dataclasses import dataclass

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from tdjax.engine.arguments import FeatureMatrix, Start
from tdjax.methods import single_stepsize
from tdjax.methods.guarantees import theorem
from tdjax.problem.analysis import analyze
from tdjax.problem.errors import InputError
from tdjax.problem.mrp import MRP
from tdjax.problem.parameters import between, probability, whole
from tdjax.problem.start import checked_theta0
from tdjax.results import intervals
from tdjax.simulation.forecast import SlowLearningWarning
from tdjax.simulation.simulate import simulate

SEARCHED = 1e-5, 1e6  # the range of c τ
SEARCH_SHARES = 8, 8, 2  # each round of the search divides the runs by one of these
# The confirmation tries the estimate times these.
LADDER = np.exp([-0.4, -0.12, -0.04, 0, 0.02, 0.04, 0.07, 0.12, 0.2, 0.4, 1, 3])
ESCAPES = 200  # expected at the answer, with the default number of runs


@dataclass(frozen=True, eq=False, repr=False)
class LeastC:
    """A finite-horizon estimate. It says nothing of the steps after `steps`."""

    c: float  # the least value that fresh runs confirmed; infinite if they confirmed none
    estimate: float  # where the search saw the escape probability cross δ
    too_small: float  # the largest value that fresh runs refuted; 0 if they refuted none
    escape: xr.Dataset  # P(sup ‖θ_t‖ > radius · r_base) on the fresh runs, by c
    c_min: float  # Theorem 6's threshold, which is for all steps
    c_theorem: float  # what Theorem 6 needs for this radius; infinite unless that is above 2
    failures: list[str]  # the theorem's assumptions that the problem breaks
    delta: float
    radius: float
    r_base: float
    steps: int

    def __repr__(self) -> str:
        goal = (
            f"sup ‖θ_t‖ ≤ {self.radius:g} R_base = {self.radius * self.r_base:.4g} for "
            f"{self.steps:,} steps with probability {1 - self.delta:.10g}"
        )
        fresh = f"{self.escape.attrs['runs']:,} fresh runs"
        found = f"Estimated {self.estimate:.3g}, but {fresh} confirmed no c. Pass more runs=..."
        if self.c < math.inf:
            at = self.escape.sel(c=self.c)
            found = (
                f"c = {self.c:.4g}, confirmed: {100 * float(at['estimate']):.2g}% of {fresh} "
                f"escaped (at most {100 * float(at['upper']):.3g}%); "
            )
            found += f"c = {self.too_small:.4g} fails." if self.too_small else "none tried fails."
        proven = f"c ≥ {self.c_theorem:,.0f}" if self.c_theorem < math.inf else "no c"
        proven = f"and {proven} for this radius"
        if self.failures:
            proven = f"but it does not apply: {'; '.join(self.failures)}"
        return (
            f"Least c with {goal} (a finite-horizon estimate)\n  {found}\n"
            f"  Theorem 6, for all steps: c_min = {self.c_min:,.0f}, {proven}."
        )


def least_c(
    mrp: MRP,
    phi: FeatureMatrix = None,
    *,
    steps: int,
    delta: float = theorem.DELTA,
    radius: float = 2.0,
    seed: int = 0,
    runs: int | None = None,
    confidence: float = 0.95,
    theta0: ArrayLike | None = None,
    start: Start = "stationary",
    tau: float | None = None,
) -> LeastC:
    """The least c at which runs of `single_stepsize(c)` stay in a ball, with probability 1 − δ.

    Three sweeps over c find an estimate. Then fresh runs test values around it from the largest
    down, and stop at the first whose upper limit is above δ. So the answer is wrong no more often
    than one such limit is.

    Args:
        mrp, phi: the model, and one matrix of features; tabular by default.
        steps: the horizon, past which the answer says nothing.
        delta: δ, the share of runs that may leave the ball.
        radius: the ball's, as a multiple of the paper's R_base.
        runs: how many fresh runs confirm the answer; 200/δ by default.
        confidence: that of the limits on each escape probability.
        seed, theta0, start: as for `simulate`, with a fixed θ_0.
        tau: a mixing time of your own, for the stepsize.

    >>> import tdjax
    >>> mrp, phi = tdjax.chains.garnet(states=20), tdjax.features.gaussian(20, dim=4)
    >>> found = least_c(mrp, phi, steps=100)
    >>> found.too_small < found.c < 1 < found.c_min
    True
    """
    delta, radius = probability("delta", delta), between("radius", radius, 0, 1e100)
    needed = intervals.runs_needed(min(delta, 0.5), probability("confidence", confidence))
    runs = whole("runs", math.ceil(ESCAPES / delta) if runs is None else runs, least=needed)
    facts = analyze(mrp, phi, tau=tau)
    theta0 = checked_theta0(theta0, 1, facts.dim)[0]
    if facts.why_unbounded:
        raise InputError(
            f"mrp: {facts.why_unbounded}, as is R_base, of which the radius is a multiple. Use the "
            'model without noise, or simulate a sweep of c and ask for result.tail("sup_norm", x).'
        )
    r_base = theorem.base_radius(facts, theta0)
    if r_base == 0:
        raise InputError("mrp: its rewards and θ_0 are 0, so θ never moves. Pass theta0=...")
    if (norm := np.linalg.norm(theta0)) > radius * r_base:
        raise InputError(
            f"radius: found {radius:g}, but θ_0 already has a norm of {norm / r_base:.4g} R_base. "
            "Pass a larger radius=..."
        )

    def escape(values: np.ndarray, first_run: int, count: int) -> xr.Dataset:
        method = single_stepsize(values, tau=tau)
        options = {"steps": steps, "seed": seed, "theta0": theta0, "start": start, "checkpoints": 1}
        with warnings.catch_warnings(action="ignore", category=SlowLearningWarning):
            result = simulate(mrp, phi, method, runs=count, first_run=first_run, **options)
        return result.tail("sup_norm", radius * r_base, confidence).isel(step=-1)

    # The search's runs are numbered after the fresh ones, which `simulate` then repeats by default.
    (low, high), first_run = np.divide(SEARCHED, facts.tau_mix), runs
    for share in SEARCH_SHARES:
        values, count = np.geomspace(low, high, len(LADDER)), -(-runs // share)
        seen = escape(values, first_run, count)["estimate"].to_numpy()
        if first_run == runs and seen[-1] > delta:
            raise InputError(
                f"radius: found {radius:g}, which runs leave even at c={high:.3g}. "
                "Pass a larger radius=..."
            )
        estimate, first_run = _crossing(values, seen, delta), first_run + count
        reach = values[1] / values[0]
        low, high = estimate / reach, estimate * reach

    fresh = escape(estimate * LADDER, 0, runs)
    confirmed = np.logical_and.accumulate(fresh["upper"].to_numpy()[::-1] <= delta)[::-1]
    constants = theorem.Constants.of("Theorem 6", delta)
    failures = theorem.failed_assumptions(facts, tau)
    return LeastC(
        c=float(fresh["c"].to_numpy().min(where=confirmed, initial=np.inf)),
        estimate=estimate,
        too_small=float(fresh["c"].to_numpy().max(where=fresh["lower"].values > delta, initial=0)),
        escape=fresh,
        c_min=constants.c_min,
        c_theorem=math.inf if failures else constants.c_for(radius),
        failures=failures,
        delta=delta,
        radius=radius,
        r_base=r_base,
        steps=int(steps),
    )


def _crossing(values: np.ndarray, escape: np.ndarray, delta: float) -> float:
    """The c at which the escape probability last falls through δ; it need not fall steadily."""
    failing = np.flatnonzero(escape > delta)
    if not failing.size or failing[-1] == len(values) - 1:
        return float(values[-1 if failing.size else 0])
    pair = failing[-1] + np.array([1, 0])
    # The probability falls about as a power of c, and a count of 0 only says that it is small.
    logs = np.log(np.maximum(escape[pair], delta / 100))
    return float(np.exp(np.interp(math.log(delta), logs, np.log(values[pair]))))
