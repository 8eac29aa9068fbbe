"""The exact mean and covariance of TD(0)'s output, with no Monte Carlo error."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import jax
import numpy as np
import xarray as xr

from tdjax.engine.experiment import Experiment
from tdjax.methods.numerics.precision import default_promotion, float64_device
from tdjax.methods.rule import Rule
from tdjax.problem.algebra import linear
from tdjax.problem.errors import InputError
from tdjax.problem.quadratics import Quadratic
from tdjax.results.labels import other_labels
from tdjax.simulation.progress import progress
from tdjax.studies.recursion import Edges, Moments, advance

MAX_ENTRIES = 5 * 10**7  # numbers in one step's arrays, and in the returned covariances
MAX_WORK = 1e13  # those of a step, times the steps
CALL_WORK = 10**8  # of one device call, so that Ctrl-C is heard
STEP_OVERHEAD = 5000


def moments(
    mrp: Any,
    phi: Any,
    method: Any,
    *,
    steps: int,
    checkpoints: Any = 40,
    theta0: Any = None,
    start: Any = "stationary",
    sampling: str = "markov",
) -> xr.Dataset:
    """What the means of `simulate` tend to as the runs grow. The arguments are the same.

    Returns, by step and swept dimension, the mean of `potential` and of the other errors; `bias`
    and `variance`, the parts of the mean potential that come from the output's mean and from its
    covariance; `theta_mean` and `theta_cov` of the output; and `last_theta_mean` and
    `last_theta_cov` of θ_T. An error that has no meaning on the problem is left out, as `simulate`
    leaves it out. Once a moment overflows, the errors are infinite. The update must be TD(0)'s.
    """
    experiment = Experiment.of(
        mrp,
        phi,
        method,
        steps=steps,
        checkpoints=checkpoints,
        theta0=theta0,
        start=start,
        sampling=sampling,
        record="errors",
    )
    _require_recursion(experiment)
    times, scales, variants = experiment.checkpoints, experiment.theta0_scale, []
    with float64_device(), default_promotion(), progress(_checked_work(experiment)) as done:
        for chain, matrix in np.ndindex(experiment.grid[:2]):
            facts = experiment.facts[chain][matrix]
            edges = jax.device_put(Edges.of(facts, sampling == "iid"))
            law, solution = experiment.start_laws[chain], experiment.solutions[chain][matrix][0]
            theta0 = experiment.theta0[chain][matrix]
            first = Moments.start(theta0, scales[chain][matrix] if scales else 0 * theta0, law)
            forms = {name: solution.quadratic(name) for name in experiment.errors}
            for rules in experiment.rules[chain]:
                staged = rules[matrix].staged(len(theta0), experiment.steps, np.float64)
                for scale in staged.scale:
                    rows = _follow(edges, replace(staged, scale=scale), first, times, done)
                    variants.append(_variables(forms, *map(np.array, zip(*rows, strict=True))))

    dims, variables = (*experiment.axes, "step", "coordinate", "other_coordinate"), {}
    for name in variants[0]:
        values = linear.padded([each[name] for each in variants])
        values = values.reshape(experiment.shape + values.shape[1:])
        variables[name] = dims[: values.ndim], values
    return xr.Dataset(variables, {**experiment.axes, **other_labels(experiment), "step": times})


def _follow(
    edges: Edges, rule: Rule, state: Moments, times: np.ndarray, done: Callable[[int], None]
) -> Iterator[tuple[np.ndarray, ...]]:
    """At each checkpoint: the mean and the covariance of the output, and those of θ_T."""
    cost = _entries(*edges.change.shape) + STEP_OVERHEAD
    stride, rule = max(1, CALL_WORK // cost), jax.device_put(rule)

    def run(state: Moments, first: int, last: int) -> Moments:
        for t in range(first, last, stride):
            state = jax.block_until_ready(advance(edges, rule, state, t, min(t + stride, last)))
            done(cost * min(stride, last - t))
        return state

    now = 0
    for time in times.tolist():
        # Tail windows overlap, so each one branches off where it opens.
        trunk = time // 2 if rule.average == "tail" else time
        state, now = run(state, now, trunk), trunk
        end = run(state.with_empty_average(), trunk, time) if trunk < time else state
        with np.errstate(all="ignore"):
            row = *(end.last() if rule.average == "last" else end.average()), *end.last()
        yield row


def _variables(
    forms: dict[str, Quadratic],
    mean: np.ndarray,
    cov: np.ndarray,
    last_mean: np.ndarray,
    last_cov: np.ndarray,
) -> dict[str, np.ndarray]:
    errors, parts = {}, {}
    with np.errstate(all="ignore"):
        for name, form in forms.items():
            matrix, error = form.dense(), mean - form.centre
            bias = (error @ matrix * error).sum(1) + form.floor
            variance = (cov * matrix).sum((1, 2))
            errors[name] = bias + variance
            if name == "potential":
                parts = {"bias": bias, "variance": variance}
    errors = {k: np.where(np.isfinite(x), x.clip(0), np.inf) for k, x in (errors | parts).items()}
    vectors = {"theta_mean": mean, "theta_cov": cov}
    return errors | vectors | {"last_theta_mean": last_mean, "last_theta_cov": last_cov}


def _entries(outcomes: int, dim: int) -> int:
    return outcomes * (2 * dim + 1) * (dim + 1)


def _require_recursion(experiment: Experiment) -> None:
    for method, (rule, *_) in zip(experiment.methods, experiment.rules[0], strict=True):
        if rule.algorithm is not None:
            raise InputError(
                f"method: {method!r} is not TD(0), whose update is the only one that exact moments "
                "follow. Use result.mean on a simulation."
            )
        if rule.radius is not None or rule.transform or rule.adjust_mean:
            raise InputError(
                f"method: {method!r} projects, transforms or adjusts its iterates, and exact "
                "moments need a linear update. Choose another method, or simulate."
            )
    for mrp in experiment.mrps:
        if mrp.noise and mrp.noise.variance == math.inf:
            raise InputError(
                f"mrp: its noise, {mrp.noise}, has infinite variance, so the mean errors are "
                "infinite too. Use df above 2, or simulate and look at quantiles."
            )


def _checked_work(experiment: Experiment) -> int:
    """Refuse what is too large."""
    times, work = experiment.checkpoints, 0
    for facts, by_method in zip(experiment.facts, experiment.rules, strict=True):
        outcomes, dim = len(facts[0].mrp.chain.merged.source), max(each.dim for each in facts)
        if (entries := _entries(outcomes, dim)) > MAX_ENTRIES:
            raise InputError(
                f"phi: exact moments for {outcomes:,} outcomes and {dim:,} features need "
                f"{entries:.2g} numbers a step; the limit is {MAX_ENTRIES:.0e}. Use fewer "
                "features, or simulate."
            )
        for rules in by_method:
            tails = sum(times.tolist()[:-1]) // 2 if rules[0].average == "tail" else 0
            variants = len(rules) * len(rules[0].scale)
            work += variants * (experiment.steps + tails) * (entries + STEP_OVERHEAD)
    if (kept := 2 * math.prod(experiment.grid) * len(times) * experiment.dim**2) > MAX_ENTRIES:
        raise InputError(
            f"checkpoints: the covariances would hold {kept:.2g} numbers; the limit is "
            f"{MAX_ENTRIES:.0e}. Ask for fewer checkpoints or variants."
        )
    if work > MAX_WORK:
        raise InputError(
            f"steps: these exact moments would update {work:.2g} numbers; the limit is "
            f"{MAX_WORK:.0e}, some hours' work. Ask for fewer steps or variants, or simulate."
        )
    return work
