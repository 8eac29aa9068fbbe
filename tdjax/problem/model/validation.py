"""The checks that every model passes, whatever it was built from."""

from collections.abc import Callable

import numpy as np

from tdjax.problem.errors import InputError, warn
from tdjax.problem.model import advice
from tdjax.problem.model.outcomes import Outcomes, select
from tdjax.problem.model.states import ROUNDING, States

MAX_STATES = 10_000_000
MAX_OUTCOMES = 50_000_000
MAX_ACTIONS = 1_000_000
MAX_PAIRS = 1_000_000_000  # of a state and an action
_COMPARED = 8  # states without a row whose spelling is compared with the others'


def check_size(states: int, outcomes: int, name: str) -> None:
    if not 0 < states <= MAX_STATES or outcomes > MAX_OUTCOMES:
        raise InputError(
            f"{name}: found {states:,} states and {outcomes:,} outcomes. A model has from 1 to "
            f"{MAX_STATES:,} states and at most {MAX_OUTCOMES:,} outcomes."
        )


def rescaled(
    row: np.ndarray,
    column: np.ndarray,
    weight: np.ndarray,
    name: str,
    describe: Callable[[int], str],
    normalize: bool,
) -> np.ndarray:
    """`weight`, scaled to sum to 1 in each row. Without `normalize`, it must be close already."""
    if (bad := np.flatnonzero(~((weight >= 0) & (weight < np.inf)))).size:
        found = f"{name}: {describe(row[bad[0]])} holds {weight[bad[0]]:g}."
        raise InputError(f"{found} {advice.on_negative(row, weight)}")
    total = np.bincount(row, weight)[row]
    error = np.abs(total - 1)
    if not normalize and error.max(initial=0) > advice.UNNOTICED:
        refused = error > ROUNDING
        worst = refused.argmax() if refused.any() else error.argmax()
        found = f"{name}: {describe(row[worst])} sums to {total[worst]:.7g}, not 1."
        if refused.any():
            raise InputError(f"{found} {advice.on_sums(row, column, weight)}")
        warn(f"{found} That looks like rounding, so the rows were rescaled.")
    return weight / total


def checked_outcomes(raw: Outcomes, states: States, name: str, normalize: bool) -> Outcomes:
    """The outcomes that can happen, with each state's summing to 1. A state may have none."""
    check_size(states.count, len(raw.source), name)
    raw = select(raw, raw.probability != 0)
    for argument, values in ((name, raw.probability), ("rewards", raw.reward)):
        if (bad := np.flatnonzero(~np.isfinite(values))).size:
            raise InputError(
                f"{argument}: found {values[bad[0]]} in row {states.name(raw.source[bad[0]])}, "
                f"column {states.name(raw.target[bad[0]])}. Replace it with a finite number."
            )
    if not normalize:
        _refuse_transposed(raw, states, name)
    probability = rescaled(*raw[:3], name, lambda row: f"row {states.name(row)}", normalize)
    return raw._replace(probability=probability)


def _refuse_transposed(raw: Outcomes, states: States, name: str) -> None:
    rows = np.bincount(raw.source, raw.probability, states.count)
    columns = np.bincount(raw.target, raw.probability, states.count)
    if advice.is_transposed(rows, columns):
        row = int(np.abs(rows - 1).argmax())
        raise InputError(
            f"{name}: row {states.name(row)} sums to {rows[row]:.7g}, not 1, but the columns sum "
            f"to {columns.max():.0f}: is it transposed? Row s must hold the probabilities of "
            "leaving s, so swap the rows and the columns."
        )


def check_rows(outcomes: Outcomes, states: States, name: str, episodic: bool) -> None:
    """Refuse a state without a row, unless episodes end there and it is no other's misspelling."""
    empty = np.flatnonzero(np.bincount(outcomes.source, minlength=states.count) == 0)
    if empty.size and states.given:
        # If the rowless state may be terminal, suspect only a twin that nothing leads to.
        entered = np.bincount(outcomes.target, minlength=states.count) > 0
        others = [
            states.given[s] for s in np.unique(outcomes.source) if not episodic or not entered[s]
        ]
        for label in (states.given[s] for s in empty[:_COMPARED]):
            if other := advice.twin(label, others):
                raise InputError(f"{name}: {advice.on_twins(label, other)}")
    if empty.size and not episodic:
        raise InputError(
            f"{name}: state {states.names(empty)} has no row, or a row of zeros. Every state needs "
            "a next state: add the row, or pass episodic=True if an episode ends there."
        )
