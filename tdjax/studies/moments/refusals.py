"""The methods whose moments obey no closed recursion, and the problems that are too large."""

import math

from tdjax.engine.experiment import Experiment
from tdjax.limits.update import Update
from tdjax.problem.errors import InputError
from tdjax.studies.moments.part import Part, variant_of

MAX_ENTRIES = 5 * 10**7  # numbers in one step's arrays, and in the returned covariances
MAX_WORK = 1e13  # numbers that are updated, over all steps and variants


def require_recursion(parts: list[Part]) -> None:
    """Refuse a step that is not affine, and noise of infinite variance."""
    noises = [noise for part in parts if (noise := part.transitions.facts.mrp.noise)]
    # Problems of one size share a method's algorithm, which is then traced once.
    for part in {(part.method, part.rule.algorithm): part for part in parts}.values():
        if reason := _why_not_affine(part, bool(noises)):
            raise InputError(
                "method: exact moments need a linear update that the transition alone decides, "
                f"and {part.method!r} {reason}. Use result.mean on a simulation."
            )
    for noise in noises:
        if noise.variance == math.inf:
            raise InputError(
                f"mrp: its noise, {noise}, has infinite variance, so the mean errors are "
                "infinite too. Use df above 2, or simulate and look at quantiles."
            )


def _why_not_affine(part: Part, noisy: bool) -> str | None:
    rule, dim = variant_of(part.rule, 0), len(part.theta0)
    if (
        rule.radius is not None
        or rule.transform is not None
        or rule.adjust_mean
        or rule.extrapolates
    ):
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


def checked_work(experiment: Experiment, parts: list[Part]) -> int:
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
