"""The exact mean and covariance of an affine method's output, with no Monte Carlo error."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple, Self

import jax
import numpy as np
import xarray as xr

from tdjax.engine.arguments import Checkpoints, Features, Methods, Models, Starts, Theta0s
from tdjax.engine.experiment import Experiment
from tdjax.limits.transitions import Transitions
from tdjax.limits.update import Update
from tdjax.methods.method import Method
from tdjax.methods.numerics.precision import default_promotion, float64_device
from tdjax.methods.rule import Rule
from tdjax.problem.algebra import linear
from tdjax.problem.errors import InputError
from tdjax.problem.quadratics import Quadratic
from tdjax.problem.solutions import Solution
from tdjax.results.labels import other_labels
from tdjax.simulation.progress import progress
from tdjax.studies.recursion import Chain, Moments, advance

MAX_ENTRIES = 5 * 10**7  # numbers in one step's arrays, and in the returned covariances
MAX_WORK = 1e13  # numbers that are updated, over all steps and variants
CALL_WORK = 10**8  # in one device call, so that Ctrl-C is heard
STEP_OVERHEAD = 5000  # a step's fixed cost, in numbers updated


def moments(
    mrp: Models,
    phi: Features,
    method: Methods,
    *,
    steps: int,
    checkpoints: Checkpoints = 40,
    theta0: Theta0s = None,
    start: Starts = "stationary",
    sampling: str = "markov",
) -> xr.Dataset:
    """The exact mean of each error, and the exact mean and covariance of θ, by step and sweep.

    The errors are those of `simulate(record="errors")`, and infinite once a moment overflows.
    `bias` and `variance` are the parts of the mean potential that come from the output's mean and
    from its covariance. `theta_mean` and `theta_cov` are the output's, and `last_theta_mean` and
    `last_theta_cov` those of θ_T.

    Args:
        method: one whose step is affine and has no trace, such as TD(0), or TDC with lam=0.
        mrp, phi, steps, checkpoints, theta0, start, sampling: as for `simulate`.

    >>> import tdjax
    >>> coin = tdjax.MRP([[0.5, 0.5], [0.5, 0.5]], [1, -1], gamma=0.5)
    >>> exact = moments(coin, [[1], [1]], tdjax.methods.td(0.5, "last"), steps=2)
    >>> exact.param_error.values
    array([0.25    , 0.390625])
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
    with float64_device(), default_promotion():
        places = np.ndindex(*experiment.grid[:2], len(experiment.methods))
        parts = [Part.of(experiment, *place) for place in places]
        _require_affine(parts, len(experiment.methods))
        with progress(_checked_work(experiment, parts)) as done:
            variants = [each for part in parts for each in _variants(experiment, part, done)]

    dims, variables = (*experiment.axes, "step", "coordinate", "other_coordinate"), {}
    for name in variants[0]:
        values = linear.padded([each[name] for each in variants])
        values = values.reshape(experiment.shape + values.shape[1:])
        variables[name] = dims[: values.ndim], values
    return xr.Dataset(
        variables, {**experiment.axes, **other_labels(experiment), "step": experiment.checkpoints}
    )


class Part(NamedTuple):
    """One method, with its sweep, on one problem."""

    method: Method
    rule: Rule
    solutions: list[Solution]  # by variant
    transitions: Transitions
    theta0: np.ndarray
    theta0_scale: np.ndarray
    start_law: np.ndarray
    size: int  # of θ and the memory together

    @classmethod
    def of(cls, experiment: Experiment, chain: int, matrix: int, index: int) -> Self:
        method, rule = experiment.methods[index], experiment.rules[chain][index][matrix]
        row, facts = experiment.solutions[chain][matrix], experiment.facts[chain][matrix]
        solutions = [row[k] for k in experiment.variants_by_method[index]]
        transitions = Transitions.of(facts, method, solutions[0], experiment.sampling == "iid")
        theta0, scales = experiment.theta0[chain][matrix], experiment.theta0_scale
        scale = scales[chain][matrix] if scales else 0 * theta0
        memory = jax.eval_shape(_variant(rule, 0).first_memory, theta0)
        size = len(theta0) + sum(leaf.size for leaf in jax.tree.leaves(memory))
        law = experiment.start_laws[chain]
        return cls(method, rule, solutions, transitions, theta0, scale, law, size)

    @property
    def entries(self) -> int:
        """The numbers that each state holds, and that each outcome updates."""
        return (self.size + 1 + len(self.theta0)) * (self.size + 1)

    @property
    def step_work(self) -> int:
        return len(self.transitions.goes_on) * self.entries + STEP_OVERHEAD


def _variant(rule: Rule, index: int) -> Rule:
    return rule.map_swept(lambda number: np.broadcast_to(number, rule.scale.shape)[index])


def _variants(
    experiment: Experiment, part: Part, done: Callable[[int], None]
) -> Iterator[dict[str, np.ndarray]]:
    """For each variant, the Dataset's variables by step."""
    chain = jax.device_put(Chain.of(part.transitions, part.size))
    staged = part.rule.staged(len(part.theta0), experiment.steps, np.float64)
    if staged.average != "stepsize":  # The other three weigh alike, so they share compiled code.
        staged = replace(staged, average="uniform")
    for index, solution in enumerate(part.solutions):
        rule = jax.device_put(_variant(staged, index))
        rows = _follow(part, chain, rule, experiment.checkpoints, done)
        forms = {name: solution.quadratic(name) for name in experiment.errors}
        yield _variables(forms, *map(np.array, zip(*rows, strict=True)))


def _follow(
    part: Part, chain: Chain, rule: Rule, times: np.ndarray, done: Callable[[int], None]
) -> Iterator[tuple[np.ndarray, ...]]:
    """At each checkpoint: the mean and the covariance of the output, and those of θ_T."""
    stride = max(1, CALL_WORK // part.step_work)

    def run(state: Moments, first: int, last: int) -> Moments:
        for t in range(first, last, stride):
            state = jax.block_until_ready(advance(chain, rule, state, t, min(t + stride, last)))
            done(part.step_work * min(stride, last - t))
        return state

    state, now = Moments.start(part.theta0, part.theta0_scale, part.start_law, part.size), 0
    for time in times.tolist():
        # Tail windows overlap, so each one branches off where it opens.
        opens = part.rule.first_averaged(time)
        state, now = run(state, now, opens or time), opens or time
        end = run(state.with_empty_average(), opens, time) if opens else state
        with np.errstate(all="ignore"):
            row = *end.average(), *end.last()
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


def _require_affine(parts: list[Part], methods: int) -> None:
    """Only the first problem's `methods` are traced: a step has one form on all problems."""
    noises = [noise for part in parts if (noise := part.transitions.facts.mrp.noise)]
    for part in parts[:methods]:
        if reason := _why_not_affine(part, bool(noises)):
            raise InputError(
                f"method: {part.method!r} {reason}, and exact moments need a linear update. "
                "Choose another method, or use result.mean on a simulation."
            )
    for noise in noises:
        if noise.variance == math.inf:
            raise InputError(
                f"mrp: its noise, {noise}, has infinite variance, so the mean errors are "
                "infinite too. Use df above 2, or simulate and look at quantiles."
            )


def _why_not_affine(part: Part, noisy: bool) -> str | None:
    rule, dim = _variant(part.rule, 0), len(part.theta0)
    if rule.radius is not None or rule.transform or rule.adjust_mean or rule.extrapolates:
        return "projects, transforms, adjusts or extrapolates its iterates"
    if rule.algorithm is None:  # TD(0) needs no tracing.
        return None
    if rule.update.output:
        return "has an output of its own"
    if part.method.own and part.size > dim:
        return "has a memory"
    if unknown := rule.update.reads & {"t", "uniform"}:
        return f"reads z.{min(unknown)}"
    update = Update.of(rule, dim, z := part.transitions.example)
    if update.width > 1:
        return "multiplies θ by a trace"
    if not update.is_affine(z):
        return "is not shown to be affine in θ"
    if noisy and update.reward_degree(z) > 1:
        return "is not shown to be affine in the noisy reward"
    return None


def _checked_work(experiment: Experiment, parts: list[Part]) -> int:
    """The numbers to update in all. This refuses what is too large."""
    times, work = experiment.checkpoints.tolist(), 0
    for part in parts:
        states, outcomes, dim = len(part.start_law), len(part.transitions.goes_on), len(part.theta0)
        if (held := max(states * part.entries, 2 * outcomes * dim)) > MAX_ENTRIES:
            raise InputError(
                f"phi: exact moments for {states:,} states, {outcomes:,} outcomes and {dim:,} "
                f"weights need {held:.2g} numbers at once; the limit is {MAX_ENTRIES:.0e}. Use "
                "fewer features, or simulate."
            )
        tails = sum(t - (part.rule.first_averaged(t) or t) for t in times[:-1])
        work += len(part.solutions) * (experiment.steps + tails) * part.step_work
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
