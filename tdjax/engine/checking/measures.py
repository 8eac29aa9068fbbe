"""Which errors an experiment measures: those that have a meaning for all of its variants."""

from collections.abc import Sequence

from tdjax.methods.method import Method
from tdjax.problem.quadratics import ERRORS, EXTRA_ERRORS
from tdjax.problem.solutions import Solution

MAX_UNASKED_BELLMAN = 1000  # weights; past that its dense matrix takes longer than most runs


def measured_errors(
    variants: Sequence[Method], solutions: Sequence[Sequence[Solution]], extra: bool
) -> tuple[tuple[str, ...], dict[str, str]]:
    """The names of the errors to measure, and why each other statistic is left out.

    `solutions` has a row for each problem. The true and the Bellman error are measured if `extra`,
    and also in place of a usual error that is left out.
    """

    def objections(names: tuple[str, ...]) -> dict[str, str]:
        found = (
            (name, variant, solution.objection(name))
            for name in names
            for row in solutions
            for variant, solution in zip(variants, row, strict=True)
        )
        reasons: dict[str, str] = {}
        for name, variant, reason in found:
            if reason and name not in reasons:
                reasons[name] = f"for {variant!r}, {reason}"
        return reasons

    names: tuple[str, ...] = ERRORS
    left_out = objections(names)
    if extra or left_out:
        names, left_out = ERRORS + EXTRA_ERRORS, left_out | objections(EXTRA_ERRORS)
        if not extra and max(row[0].dim for row in solutions) > MAX_UNASKED_BELLMAN:
            slow = f'past {MAX_UNASKED_BELLMAN:,} weights it is slow, and needs record="errors"'
            left_out.setdefault("bellman_error", slow)
    if idle := [variant for variant in variants if not variant.iterates]:
        left_out["sup_norm"] = f"{idle[0]!r} has no iterates between checkpoints"
    return tuple(name for name in names if name not in left_out), left_out
