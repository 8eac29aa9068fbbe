"""Laws, features and other tables, put in the order of the model's states."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from tdjax.problem.algebra import Matrix
from tdjax.problem.algebra.linear import dense
from tdjax.problem.arrays import real_array
from tdjax.problem.errors import InputError
from tdjax.problem.model.states import StateOrLaw
from tdjax.problem.readers import files
from tdjax.problem.readers import roles as names
from tdjax.problem.readers.cells import TRUTH, is_integer, is_text
from tdjax.problem.readers.files import Source, Wanted
from tdjax.problem.readers.labels import (
    codes,
    counts_from,
    matched,
    numbered,
    respell,
)
from tdjax.problem.readers.sheet import Sheet
from tdjax.problem.readers.tables import Table, aligned, by_state


def _names_a_law(head: str) -> bool:
    return files.purpose(head) == "law" or names.role_of(head) == "probability"


@dataclass(frozen=True)
class PerState:
    """Reads the inputs that go with one model."""

    states: Sequence[str]
    model: object = None  # its file, where bare names are looked up
    actions: Sequence[str] = ()
    decimal_comma: bool = False  # whether the model's file writes 1,5 for 1.5
    first_action: int | None = None
    matlab: bool = False  # whether a file came from MATLAB, which counts from 1

    def __post_init__(self) -> None:
        if self.first_action not in (None, 0, 1):
            raise InputError(
                f"first_action: found {self.first_action!r}. Actions count from 0 or from 1."
            )

    def state_codes(self, labels: Sequence[str], name: str) -> np.ndarray:
        """The position of each state in a list that need not name them all."""
        codes, n = matched(labels, self.states, name), len(self.states)
        if self.matlab and counts_from(self.states) == 0 and not {"0", str(n)} & set(labels):
            raise InputError(
                f"{name}: its states could count from 0, or from 1 as MATLAB's do. Name every "
                f"state, as 0 to {n - 1} or as 1 to {n}, in rows of value 0 if need be."
            )
        return codes

    def action_codes(self, chosen: Sequence[str], name: str, written: bool = True) -> np.ndarray:
        """Each action's position. Numbers `written` in a table may be the model's labels."""
        actions, given = self.actions, set(chosen)
        own_labels = counts_from(actions) != 0
        if not all(map(is_integer, given)) or (written and own_labels and given <= set(actions)):
            return codes(respell(chosen, actions), actions, name)
        first = self.first_action
        from_0, from_1 = (given <= set(numbered(len(actions), start)) for start in (0, 1))
        used_to_1 = self.matlab or counts_from(actions) == 1
        if first is None and from_1:
            if used_to_1 and not from_0:
                first = 1
            elif used_to_1 or not from_0:
                raise InputError(
                    f"{name}: no action is numbered 0, so they may count from 1. Pass "
                    "first_action=1 if they do" + (", or first_action=0 if not." if from_0 else ".")
                )
        return codes(chosen, numbered(len(actions), first or 0), name)

    def law(self, source: object, argument: str) -> StateOrLaw:
        """The (n,) law in a file or a Series. A state is returned as it is."""
        if isinstance(source, str) and (
            source in ("uniform", "stationary") or source in self.states or source.isdecimal()
        ):
            return source
        n = len(self.states)
        found = self.load(source, Wanted(argument, {(n,), (n, 1), (1, n)}.__contains__, "law"))
        if not isinstance(found, Sheet):
            return dense(found).ravel() if files.is_path(source) else found
        table = by_state(found, self.states, {1})
        heads = dict(zip(table.data, table.heads or (), strict=False))
        if len(found.body) == 1 and heads and set(heads.values()) <= set(self.states):
            rows = table.heads
        else:
            named = [j for j, head in heads.items() if _names_a_law(head)]
            table = table._replace(data=named[:1] or table.data)
            rows = table.rows if len(table.data) == 1 else None
        if rows and len(rows) < n:
            weights = np.nan_to_num(found.numbers(table.data)).ravel()
            return np.bincount(self.state_codes(rows, found.name), weights, n)
        return self.weights(table, None).ravel()

    def features(self, source: Source) -> Matrix:
        n = len(self.states)
        wanted = Wanted("features", lambda shape: shape[-2:-1] == (n,), "features")
        found = self.load(source, wanted)
        if isinstance(found, Sheet):
            table = by_state(self._with_truth_as_numbers(found), self.states, None)
            return table.sheet.filled(aligned(table, self.states), table.data)
        found = found if sparse.issparse(found) else real_array(found, "features")
        if found.shape in ((n,), (1, n)):
            return found.reshape(n, 1)
        if found.ndim > 3 or not wanted.fits(found.shape):
            raise InputError(
                f"features: found shape {found.shape} for {n} states. Give ({n}, d), with a row "
                f"for each state, or a stack (count, {n}, d)."
            )
        return found

    def load(self, source: object, wanted: Wanted) -> Any:
        return files.load(source, wanted, self.states, self.model, self.decimal_comma)

    def table(self, sheet: Sheet, columns: Sequence[str], only: int | None) -> Table:
        """A row per state, with one number or one for each of `columns`, or `only` that column."""
        table = by_state(sheet, self.states, {1, len(columns)})
        return table if only is None or only not in table.data else table._replace(data=[only])

    def places(self, table: Table, columns: Sequence[str] | None) -> np.ndarray:
        """The `places` of a table's numbers, in the order of the states and of `columns`."""
        unnamed = columns is self.actions and counts_from(self.actions) == 0
        if unnamed and all(map(is_text, table.heads or ())):
            columns = None  # the model does not name its actions
        return aligned(table, self.states, columns)

    def weights(self, table: Table, columns: Sequence[str] | None) -> np.ndarray:
        """A table's probabilities, with 0 for a gap. Their sums are checked later."""
        values = np.zeros(table.sheet.body.shape)
        values[:, table.data] = table.sheet.numbers(table.data)
        places = self.places(table, columns)
        if columns and places.shape[1] == 1:  # an action for each state
            return table.sheet.filled(places, table.data)
        return np.where(np.isnan(values), 0, values).ravel()[places]

    def _with_truth_as_numbers(self, sheet: Sheet) -> Sheet:
        body = sheet.body.copy()
        for j in sheet.text:
            if sheet.values(j) != set(self.states):
                body[:, j] = [TRUTH.get(str(cell).strip().casefold(), cell) for cell in body[:, j]]
        return replace(sheet, body=body)
