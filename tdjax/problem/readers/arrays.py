"""Transitions in an array, and which of its axes is which."""

from collections.abc import Iterable
from typing import TypeGuard

import numpy as np
from scipy import sparse

from tdjax.problem.arrays import real_array
from tdjax.problem.errors import InputError
from tdjax.problem.model.advice import is_stochastic, is_transposed
from tdjax.problem.model.validation import check_size
from tdjax.problem.readers.labels import numbered
from tdjax.problem.readers.reading import Reading
from tdjax.problem.readers.roles import role_of
from tdjax.problem.readers.transitions import Transitions

Axes = tuple[str, ...]  # the role of each axis: "from", "to" or "action"

MATRIX, TRANSPOSED = ("from", "to"), ("to", "from")
BY_ACTION = ("action", "from", "to")
MDP_LAYOUTS = (("from", "action", "to"), BY_ACTION, ("from", "to", "action"))


def parsed(layout: str | None) -> Axes:
    axes = tuple(str(role_of(axis)) for axis in layout.split(",")) if layout else ()
    if axes and sorted(axes) not in (sorted(MATRIX), sorted(BY_ACTION)):
        raise InputError(
            f'layout: found {layout!r}. List the axes in order: "to,from" for a transposed matrix, '
            'or from, action and to for an MDP, as in "action,from,to".'
        )
    return axes


def is_model(shape: tuple[int, ...]) -> bool:
    return len(shape) in (2, 3) and len(set(shape)) < len(shape)


def is_by_action(found: object) -> TypeGuard[list[sparse.sparray]]:
    """Whether this is a list with a sparse matrix for each action, as a cell array becomes."""
    return isinstance(found, list) and bool(found) and all(map(sparse.issparse, found))


def fitting(shape: tuple[int, ...], layouts: Iterable[Axes]) -> list[Axes]:
    """The layouts under which this shape has as many next states as states."""
    same_rank = (axes for axes in layouts if len(axes) == len(shape))
    return [axes for axes in same_rank if shape[axes.index("from")] == shape[axes.index("to")]]


def read_array(found: object, name: str, layout: Axes) -> Transitions:
    if is_by_action(found):
        shape, entries = (len(found), *found[0].shape), sparse.coo_array(sparse.vstack(found))
        coords, weight = (*divmod(entries.row, shape[1]), entries.col), entries.data
        layouts = [("action", *layout) if len(layout) == 2 else layout or BY_ACTION]
    else:
        entries = sparse.coo_array(found if sparse.issparse(found) else _dense(found))
        shape, coords, weight = entries.shape, entries.coords, entries.data
        layouts = [layout] if layout else [MATRIX, *MDP_LAYOUTS]
    check_size(max(shape), len(weight), name)
    weight = real_array(weight, name)
    options = [_read(coords, weight, shape, axes) for axes in fitting(shape, layouts)]
    if not options:
        wanted = f"layout {','.join(layout)}" if layout else "a transition matrix or an MDP"
        raise InputError(
            f"{name}: found shape {shape}, which does not fit {wanted}. A matrix is square, and "
            "an MDP has two axes of states and one of actions."
        )
    options = [each for each in options if each.is_complete] or options
    if len(options) > 1 and shape != (1, 1, 1):
        choices = " or ".join(f'layout="{",".join(each.axes)}"' for each in options)
        raise InputError(
            f"{name}: shape {shape} has as many actions as states, so its axes cannot be told "
            f"apart. Give their order: {choices}."
        )
    moves = options[0]
    if not layout:
        refuse_transposed(moves, name)
    if is_by_action(found):  # its cells say nothing of how an array of rewards is laid out
        moves = moves._replace(axes=moves.axes[1:])
    # In one order whatever the layout, so that sums round alike.
    return moves if moves.action is None else moves.select(np.argsort(moves.row, kind="stable"))


def refuse_transposed(moves: Transitions, name: str, doubt: bool = False) -> None:
    """Ask for `layout` if the sums suggest a transpose, or fail to settle a `doubt` of one."""
    rows = np.bincount(moves.row, moves.weight, len(moves.states))
    turned = moves._replace(source=moves.target)
    columns = np.bincount(turned.row, moves.weight, len(moves.states))
    settled = is_stochastic(rows) and not is_stochastic(columns)
    if is_transposed(rows, columns) or (doubt and not settled):
        swap = {"from": "to", "to": "from"}
        axes, other = (",".join(x) for x in (moves.axes, (swap.get(a, a) for a in moves.axes)))
        cause = f"its columns sum to {columns.max():.0f}" if is_stochastic(columns) else None
        raise InputError(
            f"{name} may be transposed: {cause or 'its rows may stand for next states'}. Pass "
            f'layout="{other}" if a column holds the chances of leaving its state, or '
            f'layout="{axes}" if a row does.'
        )


def _dense(found: object) -> np.ndarray:
    if isinstance(found, np.ndarray) and found.dtype == float:  # It needs no copy.
        return np.atleast_1d(found)
    return np.atleast_1d(real_array(found, "source"))


def _read(
    coords: tuple[np.ndarray, ...],
    weight: np.ndarray,
    shape: tuple[int, ...],
    axes: Axes,
) -> Transitions:
    index = {axis: along.astype(np.int64) for axis, along in zip(axes, coords, strict=True)}
    size = dict(zip(axes, shape, strict=True))
    reading = Reading("array", {axis: f"axis {k}" for k, axis in enumerate(axes)})
    moves = Transitions(reading, numbered(size["from"]), index["from"], index["to"], weight)
    actions = numbered(size.get("action", 0))
    return moves._replace(actions=actions, action=index.get("action"), axes=axes)
