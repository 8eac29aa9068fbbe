"""Rewards from another file or array, as the reward of each of a model's transitions."""

import re

import numpy as np

from tdjax.problem.algebra import is_sparse
from tdjax.problem.algebra.linear import dense
from tdjax.problem.arrays import real_array
from tdjax.problem.errors import InputError
from tdjax.problem.model.sources import edge_rewards
from tdjax.problem.model.states import States
from tdjax.problem.readers import arrays, files
from tdjax.problem.readers import roles as names
from tdjax.problem.readers.cells import is_text, number
from tdjax.problem.readers.files import Source, Wanted
from tdjax.problem.readers.labels import quoted
from tdjax.problem.readers.per_state import PerState
from tdjax.problem.readers.sheet import Sheet
from tdjax.problem.readers.transitions import Transitions

Keys = tuple[str, ...]  # what the rewards depend on: some of "from", "action" and "to"
_KEYS = ("from", "action", "to")
_HARMLESS = ("ignore", "unit", "probability", "ratio")
_ARRIVAL = re.compile("arriv|enter|entry|reach|next", re.IGNORECASE)


class MissingRewards(InputError):
    """The model is sound, but nothing says what it pays."""


def read_rewards(
    source: Source | None, inputs: PerState, moves: Transitions, episodic: bool
) -> tuple[np.ndarray, str]:
    """The reward of each transition, and in words what it depends on."""
    n = len(moves.states)
    if isinstance(source, str) and source == "random":
        return edge_rewards(source, moves.source, moves.target, States(n), episodic), "random"
    if isinstance(source, str) and source.strip() and not is_text(source):
        if "," in source:
            raise InputError(
                f'rewards: "{source}" may be one number or two. Write one reward for all states '
                "with a point, such as 1.5, or put a reward for each state in a file."
            )
        source = number(source)
    source = _own(inputs) if source is None else source
    found = inputs.load(source, Wanted("rewards", lambda shape: n in shape, "rewards"))
    if isinstance(found, Sheet):
        reward, keys = _from_sheet(found, inputs, moves)
    else:
        reward, keys = _from_array(found, moves)
    if "to" in keys and moves.lacks_targets:
        raise InputError(
            "rewards: they depend on the next state, which the model does not give where an "
            "episode ends. Put them in a column of the model's table."
        )
    if not keys:
        return reward, f"all {float(found):g}"
    words: dict[Keys, str] = {("from",): "on leaving", ("to",): "on arrival"}
    return reward, words.get(keys, f"by ({', '.join(keys)})")


def _own(inputs: PerState) -> str:
    """The name of the rewards in the model's own file."""
    parts = files.parts_of(inputs.model)
    if len(named := [name for name in parts if files.purpose(name) == "rewards"]) == 1:
        return named[0]
    raise MissingRewards(
        'rewards: the model does not say what they are. Pass a file, or rewards="random"'
        + (f", or name one of its arrays: {files.catalogue(parts)}." if parts else ".")
    )


def _index(moves: Transitions, keys: Keys) -> tuple[np.ndarray, ...]:
    """Each move's place along the axes `keys`."""
    along = {"from": moves.source, "action": np.asarray(moves.action), "to": moves.target}
    return tuple(along[key] for key in keys)


def _sizes(moves: Transitions, keys: Keys) -> tuple[int, ...]:
    return tuple(len(moves.actions if key == "action" else moves.states) for key in keys)


def _pair(moves: Transitions) -> Keys:
    """The axes of a matrix of rewards, which runs the same way as the model's."""
    return tuple(axis for axis in moves.axes if axis != "action") or arrays.MATRIX


def _from_array(found: object, moves: Transitions) -> tuple[np.ndarray, Keys]:
    n, actions = len(moves.states), len(moves.actions)
    if arrays.is_by_action(found) and len(found) == actions:
        reward = np.zeros(len(moves.source))
        for a, matrix in enumerate(found):
            taken = np.asarray(moves.action) == a
            of_action = moves.select(taken)._replace(actions=(), action=None)
            reward[taken], keys = _from_array(matrix, of_action)
        return reward, ("action", *keys)
    table = found if is_sparse(found) else real_array(found, "rewards")
    if actions and table.shape == (n, actions):
        return dense(table)[moves.source, moves.action], ("from", "action")
    layouts = dict.fromkeys([moves.axes, *arrays.MDP_LAYOUTS] if table.ndim == 3 else [])
    if fits := [keys for keys in layouts if table.shape == _sizes(moves, keys)]:
        if len(fits) > 1 and fits[0] != moves.axes and n > 1:
            raise InputError(
                f"rewards: shape {table.shape} has as many actions as states, so its axes cannot "
                'be told apart. Give a table headed "state,action,next_state,reward".'
            )
        return table[_index(moves, fits[0])], fits[0]
    if actions and table.shape not in {(), (n,), (n, 1), (1, n), (n, n)}:
        raise InputError(
            f"rewards: found shape {table.shape}. Give ({n},), {n, actions} or {n, actions, n}."
        )
    keys = _pair(moves) if table.shape == (n, n) else ("from",)[: table.ndim]
    ends = _index(moves, keys if len(keys) == 2 else arrays.MATRIX)
    return edge_rewards(table, ends[0], ends[1], States(n, moves.states)), keys


def _from_sheet(sheet: Sheet, inputs: PerState, moves: Transitions) -> tuple[np.ndarray, Keys]:
    columns = moves.actions or moves.states
    roles = _roles(sheet, moves)
    at = names.single(roles)
    keys = tuple(key for key in _KEYS if key in at)
    if keys not in ((), ("from",)):
        return _from_list(sheet, at, keys, moves, inputs), keys
    table = inputs.table(sheet, columns, at.get("reward"))
    used = {*table.data, table.key}
    _refuse_stray(sheet, roles, moves, [j for j in sheet.named if j not in used])
    places = inputs.places(table, columns)
    if places.shape[1] == 1:
        if any(_ARRIVAL.search(sheet.names[j]) for j in used if j is not None):
            raise InputError(
                f"{sheet.name}: are these paid on leaving a state, or on entering it? Head the "
                'columns "state,reward" or "next_state,reward".'
            )
        keys, places = ("from",), places[:, 0]
    else:
        keys = ("from", "action") if moves.actions else _pair(moves)
        if sheet.unoriented or places.shape[1] != len(columns):
            raise InputError(
                f"{sheet.name}: cannot tell what its {places.shape[1]} columns stand for. Give one "
                'column, or a list headed "from,to,reward" or "state,action,reward".'
            )
    return sheet.filled(places[_index(moves, keys)], table.data), keys


def _roles(sheet: Sheet, moves: Transitions) -> dict[int, str]:
    if sheet.header is None:  # three columns that are no table by state can only be a list
        listed = sheet.width == 3 and (
            len(sheet.body) not in (1, len(moves.states)) or 1 in sheet.text
        )
        if listed and not moves.actions and "numbers" not in (sheet.kind(0), sheet.kind(1)):
            return {0: "from", 1: "to", 2: "reward"}
        return {}
    columns = set(moves.actions or moves.states)
    return names.known(sheet.header, {}, columns if columns <= set(sheet.header) else ())


def _refuse_stray(
    sheet: Sheet, roles: dict[int, str], moves: Transitions, spare: list[int]
) -> None:
    """Refuse an unread column of states, actions or flags, which may say when a reward is paid."""
    labels = {*moves.states, *moves.actions}
    for j in spare:
        if roles.get(j) not in _HARMLESS and (roles.get(j) or sheet.values(j) <= labels):
            raise InputError(
                f'{sheet.name}: column "{sheet.names[j]}" may say when a reward is paid. Head the '
                'columns with one each of "state", "action", "next_state" and "reward", and '
                "delete any other."
            )


def _from_list(
    sheet: Sheet, at: dict[str, int], keys: Keys, moves: Transitions, inputs: PerState
) -> np.ndarray:
    """The moves' rewards, from a row for each case that pays. The other cases pay 0."""
    spare = [j for j in sheet.named if j not in map(at.get, keys)]
    values = [at["reward"]] if "reward" in at else [j for j in spare if j not in sheet.text]
    if len(values) != 1 or ("action" in keys and not moves.actions):
        raise InputError(
            f"{sheet.name}: found the columns {quoted(sheet.names)}. Head one of them "
            '"reward", and name an action only if the model has actions.'
        )
    roles = names.known(sheet.header or (), {})
    _refuse_stray(sheet, roles, moves, [j for j in spare if j != values[0]])
    # The columns of states are matched together, so that both count from 0 or both from 1.
    sides = [key for key in keys if key != "action"]
    states = inputs.state_codes([x for key in sides for x in sheet.labels(at[key])], sheet.name)
    listed = list(states.reshape(len(sides), len(sheet.body)))
    if "action" in keys:
        taken = inputs.action_codes(sheet.labels(at["action"]), sheet.name)
        listed.insert(keys.index("action"), taken)
    case = np.ravel_multi_index(listed, _sizes(moves, keys))
    order = np.argsort(case)
    if (twice := np.flatnonzero(np.diff(case[order]) == 0)).size:
        raise InputError(
            f"{sheet.where(order[twice[0] + 1], values[0])}: this case is listed twice, and takes "
            "one value. Several rewards for one transition go in the model's edge list, with "
            "their probabilities."
        )
    wanted = np.ravel_multi_index(_index(moves, keys), _sizes(moves, keys))
    row = order[np.searchsorted(case[order], wanted).clip(max=len(case) - 1)]
    paid, reward = case[row] == wanted, np.zeros(len(wanted))
    reward[paid] = sheet.filled(sheet.places[row[paid], values[0]], values)
    return reward
