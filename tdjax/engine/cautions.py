"""Saying before a simulation that its runs will not settle."""

import warnings

from tdjax.engine.experiment import Experiment
from tdjax.methods.method import Method
from tdjax.methods.rule import Rule

MOST_SHOWN = 3


class DivergenceWarning(UserWarning):
    """Warns before a simulation that the mean dynamics diverge, or a trace has infinite variance.

    The runs still go ahead. To study divergence without the warning, filter it:

    >>> import warnings
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("ignore", DivergenceWarning)
    """


def warn_of_divergence(experiment: Experiment, stacklevel: int = 3) -> None:
    """Warn once for all variants. A user's own step is skipped, as its dynamics are unknown."""
    found: dict[str, Method] = {}
    for rows, rules in zip(experiment.solutions, experiment.rules, strict=True):
        by_method = zip(experiment.methods, rules, strict=True)
        notes = [_added_by(rule) for method, (rule, *_) in by_method for _ in method.variants]
        for row in rows:
            for variant, solution, note in zip(experiment.variants, row, notes, strict=True):
                for caution in [] if variant.own else solution.cautions:
                    found.setdefault(caution + note, variant)
    if found:
        lines = [f"{variant!r}: {caution}" for caution, variant in found.items()]
        more = [f"And {len(lines) - MOST_SHOWN:,} more of the kind."] * (len(lines) > MOST_SHOWN)
        warnings.warn("\n".join(lines[:MOST_SHOWN] + more), DivergenceWarning, stacklevel)


def _added_by(rule: Rule) -> str:
    """A caution is about the bare update, so name what this rule adds to it."""
    parts = {
        "its ball, which keeps θ bounded but need not bring it to θ*": rule.radius,
        "its shrinkage, which may steady θ but moves its limit": rule.shrinkage,
        "its Optax transformation, which changes the dynamics": rule.transform,
    }
    added = [words for words, part in parts.items() if part is not None]
    return f" All this is without {', and '.join(added)}." if added else ""
