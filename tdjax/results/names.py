"""Checks on the names that users give to statistics, swept numbers and variants."""

from collections.abc import Mapping

from tdjax.engine import proof
from tdjax.engine.experiment import Experiment
from tdjax.problem.errors import InputError, listing
from tdjax.problem.quadratics import EXTRA_ERRORS

GROUPS = {"problem", "methods", "inputs", "labels", "summary", "unfinished", "carries"}  # of a file
# What summaries, estimates and figures' tables put beside the swept dimensions.
COLUMNS = {
    *("mean", "deviation", "skewness", "least", "worst_value", "worst_run", "octave", "counts"),
    *("page", "bin", "value", "q", "delta", "rate", "fast_slope", "robust_slope", "covered"),
    *("reason", "series", "label", "probability", "level_lower", "level_upper", "kind"),
    *("probability_lower", "probability_upper", "epsilon", "floor", "other_coordinate", "normal"),
    "initial",
}


def require_free_names(experiment: Experiment) -> None:
    """Refuse a statistic or a swept number whose name files or tables use for something else."""
    swept = {name for x in experiment.methods if x.own for name in x.sweep} & {*experiment.axes}
    if taken := (GROUPS & {*experiment.own.names}) | ((GROUPS | COLUMNS) & swept):
        kind = "a swept number" if min(taken) in swept else "a statistic"
        raise InputError(
            f"{min(taken)}: results use this name themselves, so {kind} cannot. Choose another."
        )


def known_statistic(experiment: Experiment, statistic: str | None) -> str:
    """`statistic`, which must have been measured. None stands for the first error."""
    if statistic is None or statistic in experiment.statistics:
        return statistic or experiment.statistics[0]
    records = dict.fromkeys(proof.TERMS, "proof") | dict.fromkeys(EXTRA_ERRORS, "errors")
    remedy = f"Choose from {', '.join(experiment.statistics)}."
    if reason := experiment.left_out.get(str(statistic)):
        raise InputError(f"statistic: {statistic} is left out: {reason}. {remedy}")
    if str(statistic) in records:
        remedy = f'Simulate with record="{records[statistic]}" to get it.'
    raise InputError(f"statistic: this result has no {statistic!r}. {remedy}")


def divergence_statistic(experiment: Experiment) -> str:
    """A statistic that is infinite exactly where a run has diverged."""
    return "sup_norm" if "sup_norm" in experiment.statistics else experiment.statistics[0]


def require_variant(experiment: Experiment, baseline: Mapping[str, object]) -> None:
    """Refuse a baseline that is not given by labels of this experiment."""
    axes = {name: values.tolist() for name, values in experiment.axes.items()}
    if not baseline or any(label not in axes.get(name, ()) for name, label in baseline.items()):
        choices = "; ".join(f"{name}= one of {listing(axis, repr)}" for name, axis in axes.items())
        remedy = f"Pass {choices}." if axes else "Simulate a list of methods or a sweep first."
        raise InputError(f"baseline: found {baseline}. {remedy}")
