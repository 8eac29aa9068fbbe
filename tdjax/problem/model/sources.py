"""Matrices and edge lists, each turned into an unchecked list of outcomes."""

from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from tdjax.problem.algebra import MatrixLike, is_sparse
from tdjax.problem.arrays import is_pandas, real_array
from tdjax.problem.errors import InputError
from tdjax.problem.model.outcomes import Outcomes
from tdjax.problem.model.states import States
from tdjax.problem.model.validation import MAX_ACTIONS, MAX_PAIRS, check_size


def matrix_outcomes(
    matrix: MatrixLike, rewards: MatrixLike, labels: Collection[object] | None, episodic: bool
) -> tuple[Outcomes, States]:
    P = matrix if is_sparse(matrix) else real_array(matrix, "P")
    if P.ndim != 2 or P.shape[0] != P.shape[1]:
        raise InputError(
            f"P: found shape {P.shape}. It must be square, with a row and a column for each state."
            + (" For an MDP, use MRP.from_mdp." if P.ndim == 3 else "")
        )
    check_size(P.shape[0], P.nnz if is_sparse(P) else int(np.count_nonzero(P)), "P")
    states = States(P.shape[0], labels)
    edges = sparse.coo_array(P)
    source, target = edges.row.astype(np.int64), edges.col.astype(np.int64)
    reward = edge_rewards(rewards, source, target, states, episodic)
    continues = np.ones(len(source), dtype=bool)
    return Outcomes.of(source, target, real_array(edges.data, "P"), reward, continues), states


def edge_rewards(
    rewards: MatrixLike,
    source: np.ndarray,
    target: np.ndarray,
    states: States,
    episodic: bool = False,
) -> np.ndarray:
    """The reward of each edge, from a number, a vector paid on leaving, a matrix or "random"."""
    n = states.count
    if isinstance(rewards, str):
        if rewards != "random":
            raise InputError(
                f'rewards: found {rewards!r}. Give an array or "random"; read_mrp reads files.'
            )
        drawn = np.random.default_rng(0).uniform(size=n)[source]
        # Draw no reward that could never be paid.
        return drawn * np.isin(source, source[source != target]) if episodic else drawn
    if is_sparse(rewards):
        if rewards.shape == (n, n):
            return real_array(sparse.csr_array(rewards)[source, target], "rewards")
        if np.prod(rewards.shape) != n:
            raise _wrong_rewards(rewards.shape, n)
        rewards = rewards.toarray()
    table = states.aligned(rewards, "rewards")
    if is_pandas(rewards) and table.shape == (n, n) and n > 1:
        table = table[:, states.order(rewards.columns, "rewards' columns")]
    if table.shape == (n, n):
        return table[source, target]
    if table.shape not in {(), (n,), (n, 1), (1, n)}:
        raise _wrong_rewards(table.shape, n)
    table = np.broadcast_to(table.ravel(), n)
    if (bad := np.flatnonzero(~np.isfinite(table))).size:
        raise InputError(
            f"rewards: found {table[bad[0]]} for state {states.name(bad[0])}. "
            "Replace it with a finite number."
        )
    return table[source]


def _wrong_rewards(shape: tuple[int, ...], n: int) -> InputError:
    return InputError(
        f"rewards: found shape {shape} for {n} states. Give ({n},), paid on leaving a state, "
        f"or ({n}, {n}), paid on a transition."
    )


def listed_outcomes(
    given: Sequence[ArrayLike], n: int | None, labels: Collection[object] | None
) -> tuple[Outcomes, States]:
    """From columns in the order of `Outcomes`' fields. A column may be one value for all edges."""
    size = np.size(given[0])
    columns = {}
    for name, value in zip(Outcomes._fields, given, strict=True):
        column = real_array(value, name)
        if column.shape not in {(), (size,)}:
            raise InputError(
                f"{name}: found shape {column.shape}. Give one entry for each of {size} outcomes."
            )
        columns[name] = np.atleast_1d(column)
    if n is None and labels is not None:
        n = len(labels)
    for name, limit in (("source", n), ("target", n), ("continues", 2), ("action", MAX_ACTIONS)):
        column, top = columns[name], 2**53 if limit is None else limit
        is_bad = (column != np.floor(column)) | (column < 0) | (column >= top)
        if (bad := np.flatnonzero(is_bad)).size:
            raise InputError(
                f"{name}: entry {bad[0]} is {column[bad[0]]:g}. It must be a whole number from 0"
                + (" up." if limit is None else f" to {limit - 1}.")
            )
        columns[name] = column.astype(bool if name == "continues" else np.int64)
    outcomes = Outcomes(*(np.broadcast_to(column, size) for column in columns.values()))
    if n is None:
        n = 1 + max(outcomes.source.max(initial=-1), outcomes.target.max(initial=-1))
    if (last := int(columns["action"].max(initial=0))) and int(n) * (last + 1) > MAX_PAIRS:
        raise InputError(
            f"action: found {last:,} in a model of {n:,} states, and states × actions may be at "
            f"most {MAX_PAIRS:,}. Number each state's actions from 0."
        )
    return outcomes, States(int(n), labels)
