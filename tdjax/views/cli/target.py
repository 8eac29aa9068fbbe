"""The options --epsilon, --delta and --statistic, which ask for the steps to an accuracy."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Self

from tdjax.problem.errors import InputError
from tdjax.views.cli import options
from tdjax.views.cli.inputs import Problem

if TYPE_CHECKING:
    from tdjax.engine.arguments import Methods

DELTA = 0.05


class Target(NamedTuple):
    """The arguments of `Result.steps_to`."""

    statistic: str
    epsilon: list[float]
    delta: float

    @classmethod
    def of(
        cls,
        problem: Problem,
        methods: "Methods",
        steps: int,
        record: Sequence[str],
        statistic: str | None,
        epsilon: list[str] | None,
        delta: float | None,
    ) -> Self | None:
        """None without --epsilon. The options are checked now, so that no work is wasted."""
        if epsilon is None:
            if (statistic, delta) != (None, None):
                raise InputError(
                    "epsilon: --delta and --statistic ask when P(statistic > ε) falls to δ. Pass "
                    "--epsilon too, or leave them out."
                )
            return None
        from tdjax.engine.experiment import Experiment
        from tdjax.problem.parameters import finite_numbers, probability
        from tdjax.results import labels, names
        from tdjax.results.inference import complexity, reasons

        experiment = Experiment.of(problem.mrp, problem.phi, methods, steps=steps, record=record)
        reasons.require_some("epsilon", complexity.tuned(experiment, labels.inputs(experiment)))
        return cls(
            names.known_statistic(experiment, statistic),
            finite_numbers("epsilon", options.numbers("epsilon", epsilon)).tolist(),
            probability("delta", DELTA if delta is None else delta),
        )
