"""Rewards, policies, laws and features, put in the order of the model's states."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from tdjax.problem.errors import InputError
from tdjax.problem.linear import dense
from tdjax.problem.mrp import MRP
from tdjax.problem.readers import files
from tdjax.problem.readers.cells import is_text, keyword, number
from tdjax.problem.readers.edges import ACTION, PROBABILITY, REWARD, codes, edge_columns, pivot
from tdjax.problem.readers.files import Wanted
from tdjax.problem.readers.labels import counts_from, respell
from tdjax.problem.readers.sheet import SOURCE, Sheet
from tdjax.problem.readers.tables import Table, aligned, by_state
from tdjax.problem.states import real_array

_POLICY = {"policy", "pi"}
_LAW = {"restart", "start", "initial", "d0", "mu0", "p0", "probability", "prob", "p"}
_FEATURES = {"features", "feature", "phi", "x"}


def read_features(source: Any, mrp: MRP, *, model: Any = None) -> Any:
    """Features from a file or a DataFrame, with rows in the order of `mrp.labels`.

    Returns an (n, d) array or sparse matrix, or a (count, n, d) stack. `source` may be the bare
    name of an array in the file `model`.
    """
    return PerState(mrp.labels, model).features(source)


def read_vector(source: Any, mrp: MRP, *, model: Any = None, argument: str = "start") -> Any:
    """A law over the states from a file or a Series, as an (n,) array in the order of `mrp.labels`.

    Labelled input may leave out states of probability 0. A state's label or index is returned as
    it is. `source` may be the bare name of an array in the file `model`.
    """
    return PerState(mrp.labels, model).law(source, argument)


@dataclass(frozen=True)
class PerState:
    """Reads the inputs that go with one model."""

    states: Sequence[str]
    model: Any = None  # its file, where bare names are looked up
    actions: Sequence[str] | None = None
    decimal_comma: bool = False  # whether the model's file writes 1,5 for 1.5

    def rewards(self, source: Any) -> Any:
        if isinstance(source, str) and source.strip() and not is_text(source):
            return number(source)
        if isinstance(source, str) and source == "random":
            return source
        n, columns = len(self.states), self.actions or self.states
        found = self._load(source, Wanted("rewards", lambda shape: n in shape, REWARD))
        if not isinstance(found, Sheet):
            return found
        state, action, reward = (found.find(names) for names in (SOURCE, ACTION, REWARD))
        if self.actions and state is not None and action is not None and reward is not None:
            return pivot(found, (state, action, reward), self.states, self.actions).toarray()
        if not self.actions and (reward is not None or len(found.body) != n):
            roles = edge_columns(found) or {}
            if (value := roles.get("reward", roles.get("probability"))) is not None:
                return pivot(found, (roles["from"], roles["to"], value), self.states, self.states)
        return self._by_state(found, columns, REWARD)

    def policy(self, source: Any) -> Any:
        if isinstance(source, str) and source == "uniform":
            return source
        n, actions = len(self.states), self.actions or ()
        shapes = {(n,), (n, 1), (1, n), (n, len(actions))}
        found = self._load(source, Wanted("policy", shapes.__contains__, _POLICY))
        if not isinstance(found, Sheet):
            table = dense(found)
            return np.transpose(table) if np.shape(table) == (1, n) and n > 1 else table
        column = found.find((ACTION | _POLICY).difference(map(keyword, actions)))
        if found.header is None and found.holds_text(-1):
            column = found.width - 1
        if column is not None:
            state, chance = found.find(SOURCE), found.find(PROBABILITY)
            if state is not None and chance is not None:  # a row per state and action
                return pivot(found, (state, column, chance), self.states, actions).toarray()
            body = found.body.copy()
            body[:, column] = codes(found.labels(column), actions, found.name)
            found = replace(found, body=body)
        return self._by_state(found, actions, ACTION | _POLICY)

    def law(self, source: Any, argument: str) -> Any:
        if isinstance(source, str) and (
            source in ("uniform", "stationary") or source in self.states or source.isdecimal()
        ):
            return source
        n = len(self.states)
        found = self._load(source, Wanted(argument, {(n,), (n, 1), (1, n)}.__contains__, _LAW))
        if not isinstance(found, Sheet):
            return dense(found).ravel() if files.is_path(source) else found
        table = by_state(found, self.states, {1})
        if len(table.values) == 1 and set(table.columns or [""]) <= set(self.states):
            table = Table(table.name, table.values.T, table.columns, None)
        if table.rows and table.values.shape[1] == 1 and len(table.rows) < n:
            rows = codes(respell(table.rows, self.states), self.states, table.name)
            return np.bincount(rows, table.values[:, 0], n)
        return aligned(table, self.states, names=_LAW).ravel()

    def features(self, source: Any) -> Any:
        n = len(self.states)
        wanted = Wanted("features", lambda shape: shape[-2:-1] == (n,), _FEATURES)
        found = self._load(source, wanted)
        if isinstance(found, Sheet):
            return aligned(by_state(found, self.states, None), self.states)
        found = found if sparse.issparse(found) else real_array(found, "features")
        if found.shape in ((n,), (1, n)):
            return found.reshape(n, 1)
        if found.ndim > 3 or not wanted.fits(found.shape):
            raise InputError(
                f"features: found shape {found.shape} for {n} states. Give ({n}, d), with a row "
                f"for each state, or a stack (count, {n}, d)."
            )
        return found

    def _load(self, source: Any, wanted: Wanted) -> Any:
        return files.load(source, wanted, self.states, self.model, self.decimal_comma)

    def _by_state(self, sheet: Sheet, columns: Sequence[str], names: set[str]) -> np.ndarray:
        table = by_state(sheet, self.states, {1, len(columns)})
        heads = table.columns or ()
        if columns is self.actions and counts_from(columns) == 0 and all(map(is_text, heads)):
            return aligned(table, self.states, None, names)  # the model does not name its actions
        return aligned(table, self.states, columns, names)
