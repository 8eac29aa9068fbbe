"""Before a run: how much of the initial error will remain, and what would help."""

import math
import warnings
from bisect import bisect_left
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tdjax.engine.experiment import Experiment
from tdjax.methods.guarantees.theorem import STATEMENTS
from tdjax.methods.method import Method
from tdjax.methods.rule import Rule
from tdjax.methods.schedules import Decay
from tdjax.problem.algebra.blas import one_blas_thread
from tdjax.problem.analysis import Facts
from tdjax.simulation.mean_dynamics import Blocks, MeanDynamics

if TYPE_CHECKING:
    import xarray as xr

MOST, LITTLE = 0.5, 0.1  # shares of the initial potential
HORIZONS = [digit * 10**power for power in range(16) for digit in (1, 2, 5)]
KRYLOV_SIZE, QUICK_KRYLOV_SIZE = 256, 64

# The warning must cost little beside the simulation. Work and costs are counted in updates.
LONG_WORK = 6e8  # Less takes under a second or so, and gets no warning.
LEAST_RUNS = 16  # Fewer runs take as long as these.
SAMPLED = 3  # problems of a stack, and values of a sweep, that are looked at
ENTRY_COST = 1_000  # for each entry of A, or of a Krylov vector
SCHEDULE_COST = 1e10  # for compiling a user's schedule


class SlowLearningWarning(UserWarning):
    """Most of the initial error will remain at the horizon."""


class Advice(NamedTuple):
    """What `forecast` says of one variant. NaN is for what is unknown, or would not help."""

    remaining: float = math.nan
    speedup: float = math.nan
    helpful_c: float = math.nan
    remaining_with_speedup: float = math.nan
    helpful_steps: float = math.nan


def forecast(experiment: Experiment) -> "xr.Dataset":
    """By variant, what the update would do without its noise.

    `remaining` is the share of the initial potential left in the output. `speedup` is a factor on
    the stepsize that leaves a tenth, or else the largest that cannot overshoot; `helpful_c` is the
    paper's c for it, and `remaining_with_speedup` what it leaves. `helpful_steps` is a round
    horizon that leaves a tenth as it is. All are NaN unless the method is plain linear TD(0), the
    model is on-policy and θ_0 is fixed.
    """
    import xarray as xr  # `simulate` imports this module, and xarray only later.

    rows = []
    with one_blas_thread():
        for chain, matrix in np.ndindex(experiment.grid[:2]):
            facts = experiment.facts[chain][matrix]
            if not _can_follow(experiment, chain, matrix):
                rows += [Advice()] * len(experiment.variants)
                continue
            dynamics = MeanDynamics(facts, experiment.theta0[chain][matrix], KRYLOV_SIZE)
            rows += [_advice(dynamics, facts, v, experiment.steps) for v in experiment.variants]
    columns = zip(Advice._fields, np.transpose(rows), strict=True)
    variables = {name: (list(experiment.axes), x.reshape(experiment.shape)) for name, x in columns}
    return xr.Dataset(variables, experiment.axes)


def warn_if_slow(experiment: Experiment, runs: int) -> None:
    """Warn before long work in which even the best variant leaves most of the error."""
    chains, matrices, _ = experiment.grid
    work = math.prod(experiment.grid) * experiment.steps * max(runs, LEAST_RUNS)
    if work < LONG_WORK:
        return
    problems = [divmod(index, matrices) for index in _sample(chains * matrices)]
    if any(work < _cost(experiment, *problem) for problem in problems):
        return
    found = []
    with one_blas_thread():
        for chain, matrix in problems:
            facts, best = experiment.facts[chain][matrix], []
            dynamics = MeanDynamics(facts, experiment.theta0[chain][matrix], QUICK_KRYLOV_SIZE)
            for method, rules in zip(experiment.methods, experiment.rules[chain], strict=True):
                rule = rules[matrix]
                chosen = np.argsort(rule.scale)[_sample(len(rule.scale))]
                shares = dynamics.share(Blocks.of(rule, experiment.steps), rule.scale[chosen])
                # A share well above 1 is divergence, which users come here to study.
                if not ((shares > MOST) & (shares < 1.5)).all():
                    return
                best.append((shares.min(), method, chosen[shares.argmin()], dynamics, facts))
            found.append(min(best, key=lambda row: row[0]))
        _, method, index, dynamics, facts = min(found, key=lambda row: row[0])
        variant = method.variants[index]
        advice = _advice(dynamics, facts, variant, experiment.steps)
    warnings.warn(_message(variant, experiment.steps, advice), SlowLearningWarning, stacklevel=3)


def _sample(count: int) -> list[int]:
    """The first, the middle and the last of `count` places."""
    return np.unique(np.linspace(count - 1, 0, SAMPLED).astype(int)).tolist()


def _cost(experiment: Experiment, chain: int, matrix: int) -> float:
    """The least work, in updates, that is worth a forecast; inf if there can be none."""
    facts = experiment.facts[chain][matrix]
    rules = [row[matrix] for row in experiment.rules[chain]]
    if not (_can_follow(experiment, chain, matrix) and all(map(_plain, rules))):
        return math.inf
    entries = facts.A.size + facts.dim * min(facts.dim, QUICK_KRYLOV_SIZE)
    schedules = sum(not isinstance(rule.schedule, Decay) for rule in rules)
    return ENTRY_COST * entries + SCHEDULE_COST * schedules


def _can_follow(experiment: Experiment, chain: int, matrix: int) -> bool:
    """Whether the mean dynamics apply: they need a fixed θ_0 and TD(0)'s on-policy potential."""
    takes_features = all(method.takes_features for method in experiment.methods)
    on_policy = not experiment.facts[chain][matrix].mrp.off_policy
    return takes_features and on_policy and experiment.theta0_scale is None


def _plain(rule: Rule) -> bool:
    return rule.linear and not rule.adjust_mean


def _advice(dynamics: MeanDynamics, facts: Facts, variant: Method, steps: int) -> Advice:
    rule = variant.rule(facts, steps)[0]
    if not _plain(rule):
        return Advice()
    blocks = Blocks.of(rule, steps)
    advice = Advice(remaining=dynamics.share(blocks, rule.scale).item())
    if not advice.remaining > LITTLE:
        return advice

    # Advise no step past η φ∞² = 1 / log 3, the first step at c = 1/τ: larger ones can overshoot.
    largest = rule.scale.item() * blocks.stepsize.max() * facts.phi_inf**2 * math.log(3)
    if 0 < largest < 0.9:
        factors = np.geomspace(1, 1 / largest, 16)[1:]
        shares = dynamics.share(blocks, rule.scale * factors)
        index = np.argmax(shares <= LITTLE) if (shares <= LITTLE).any() else -1
        advice = advice._replace(speedup=factors[index], remaining_with_speedup=shares[index])
        if variant.name in STATEMENTS:
            advice = advice._replace(helpful_c=variant.on(facts).arguments["c"] / advice.speedup)

    def share_after(horizon: int) -> float:
        tuned = variant.rule(facts, horizon)[0]
        return dynamics.share(Blocks.of(tuned, horizon), tuned.scale).item()

    if isinstance(rule.schedule, Decay):  # A user's schedule may end with this horizon.
        longer = [horizon for horizon in HORIZONS if horizon > steps]
        index = bisect_left(longer, True, key=lambda horizon: not share_after(horizon) > LITTLE)
        if index < len(longer) and share_after(longer[index]) <= LITTLE:
            advice = advice._replace(helpful_steps=longer[index])
    return advice


def _message(variant: Method, steps: int, advice: Advice) -> str:
    remedies = []
    if advice.remaining_with_speedup < advice.remaining:
        change = f"a stepsize {float(f'{advice.speedup:.2g}'):g} times as large"
        if math.isfinite(advice.helpful_c):
            change = f"c={advice.helpful_c:.2g}"
        remedies.append(f"{change} would leave {advice.remaining_with_speedup:.0%}")
    if math.isfinite(advice.helpful_steps):
        remedies.append(f"steps={advice.helpful_steps:.0e} would leave under {LITTLE:.0%}")
    return (
        f"About {advice.remaining:.0%} of the initial potential will remain after {steps:,} steps "
        f"of {variant!r}, by the mean dynamics. "
        + (f"Instead, {', and '.join(remedies)}." if remedies else "Try other features or steps.")
    )
