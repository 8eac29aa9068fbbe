"""Lists with a row for each move: edge lists, logs, and states observed in turn."""

import re
from dataclasses import replace

import numpy as np

from tdjax.problem.errors import InputError
from tdjax.problem.model.advice import near
from tdjax.problem.readers.cells import MISSING, is_gap, is_integer, is_text, is_total, label
from tdjax.problem.readers.labels import check_spelling, distinct, quoted
from tdjax.problem.readers.logs import FLAGS, endings, paired
from tdjax.problem.readers.reading import Reading
from tdjax.problem.readers.roles import keyword, option, role_of, single
from tdjax.problem.readers.sheet import Sheet
from tdjax.problem.readers.transitions import Transitions, harmful_gap

_READ = ("state", "from", "to", "action", "probability", "reward", "ratio", *FLAGS)
_CLOCKS = {"step", "t", "timestep", "timestamp", "date"}  # "time" or "days" may be a duration
_NO_NEXT_STATE = "Delete the row if it is no move, or mark it as terminated if the task ends there"
_FAILED_FORMULA = re.compile(r"#[A-Z/0]+[!?]|-?inf$")


def read_list(sheet: Sheet, roles: dict[int, str]) -> Transitions:
    """The moves in a table whose columns have these roles. Any other that may matter is refused."""
    at = single(roles)
    at = {role: at[role] for role in _READ + ("unit", "time") * ("state" in at) if role in at}
    spare = [j for j in range(sheet.width) if j not in at.values()]
    if rivals := [j for j in spare if roles.get(j) in _READ]:
        raise _unclaimed(sheet, at, rivals, "claim the same role")

    kind = "edge list" if "probability" in at else "sequence" if "state" in at else "log"
    ignored = tuple(sheet.names[j] for j in spare if j in sheet.named)
    reading = Reading(kind, {role: sheet.names[j] for role, j in at.items()}, ignored)
    sheet = _without_repeated_header(sheet)
    if "state" in at:
        return _moves(paired(sheet, at), at | {"from": at["state"], "to": -1}, reading)
    moves = _moves(sheet, at, reading)

    by_name = "ratio" in at and role_of(sheet.names[at["ratio"]]) == "ratio"
    if by_name and np.any(moves.ratio != 1) and _is_probability(sheet, at["ratio"], moves):
        return read_list(sheet, roles | {at["ratio"]: "probability"})  # a ratio of counts

    stray = [j for j in spare if not _is_harmless(sheet, j, roles, moves)]
    if len(stray) == 1 and _is_probability(sheet, stray[0], moves):
        return read_list(sheet, roles | {stray[0]: "probability"})
    if stray:
        raise _unclaimed(sheet, at, stray, "may change the model, and must be given a role")
    if notes := [sheet.names[j] for j in sheet.text if j not in roles and j in sheet.named]:
        sheet.notice(f"the text in column {quoted(notes)}")
    return moves


def _without_repeated_header(sheet: Sheet) -> Sheet:
    """The sheet without the copies of its header that come from joining files end to end."""
    if sheet.indexed or not sheet.header or sheet.width == 1 or not is_text(sheet.header[-1]):
        return sheet
    suspects = np.flatnonzero(sheet.body[:, -1] == sheet.header[-1]).tolist()
    return sheet.without([i for i in suspects if [*map(label, sheet.body[i])] == sheet.header])


def _moves(sheet: Sheet, at: dict[str, int], reading: Reading) -> Transitions:
    ends = endings(sheet, at)
    if nowhere := _without_next_state(sheet, at, np.flatnonzero(ends)):
        sheet = replace(sheet, body=sheet.body.copy())  # any state will do, so let it be its own
        sheet.body[nowhere, at["to"]] = sheet.body[nowhere, at["from"]]
    left, entered = sheet.labelled(at["from"]), sheet.labelled(at["to"], _NO_NEXT_STATE)
    states = distinct(left.labels + entered.labels)
    source, target = left.codes(states, sheet.name), entered.codes(states, sheet.name)
    moves = Transitions(reading, states, source, target, np.ones(len(source)))
    if "terminated" in at or "done" in at:
        moves = moves._replace(continues=~ends, lacks_targets=bool(nowhere))
    if "action" in at:
        taken = sheet.labelled(at["action"])
        actions = distinct(taken.labels)
        check_spelling([action for action in actions if len(action) > 1], sheet.name)
        moves = moves._replace(actions=actions, action=taken.codes(actions, sheet.name))
    if "probability" in at:
        weight = sheet.numbers([at["probability"]])[:, 0]
        if (gap := harmful_gap(moves.row, weight, rows_may_be_empty=False)) is not None:
            raise sheet.gap(gap, at["probability"])
        moves = moves._replace(weight=np.where(np.isnan(weight), 0, weight))
    if "reward" in at:
        moves = moves._replace(reward=_of_each_move(sheet, at["reward"], moves))
    if "ratio" in at:
        moves = moves._replace(ratio=_of_each_move(sheet, at["ratio"], moves))
    if not moves.is_complete:
        _check_states(sheet, moves)
    return moves


def _of_each_move(sheet: Sheet, column: int, moves: Transitions) -> np.ndarray:
    """A column of numbers, which may have a gap only where the move cannot happen."""
    values = sheet.numbers([column])[:, 0]
    if (gaps := np.flatnonzero(np.isnan(values) & (moves.weight != 0))).size:
        raise sheet.gap(gaps[0], column)
    return values


def _without_next_state(sheet: Sheet, at: dict[str, int], rows: np.ndarray) -> list[int]:
    """Those of `rows` whose next state is missing."""
    states = sheet.values(at["from"]) if rows.size else set()
    cells = zip(rows.tolist(), sheet.body[rows, at["to"]], strict=True)
    gaps = MISSING | {""}
    return [
        i for i, c in cells if c is None or (label(c).lower() in gaps and label(c) not in states)
    ]


def _check_states(sheet: Sheet, moves: Transitions) -> None:
    """Refuse labels that look like slips. Counts make a model whatever their labels are."""
    words = [state for state in moves.states if not is_integer(state)]
    missing = [word for word in words if word.lower() in MISSING or _FAILED_FORMULA.match(word)]
    totals = [] if moves.is_counted else [*filter(is_total, words)]
    ends = np.stack([moves.source, moves.target])
    check_spelling(moves.states, sheet.name)
    if totals:
        raise InputError(
            f"{sheet.name}: the rows of {quoted(totals)} look like subtotals. Delete them, or "
            "rename that state if it is one."
        )
    if missing and (missing == words or moves.reading.kind == "sequence"):
        raise InputError(
            f'{sheet.name}: "{missing[0]}" may be a missing observation. Delete the moves that '
            "touch it, or rename that state if it is one."
        )
    # Where a column holds numbers, a second line of names has been refused already.
    only_labels = moves.is_counted and moves.reward is None and sheet.header and words
    if only_labels and len(sheet.body) > 1 and not np.isin(ends[:, 1:], ends[:, 0]).any():
        raise InputError(
            f"{sheet.where(0, 0)}: no other row has these states. If the header has two lines, "
            "merge them."
        )


def _is_harmless(sheet: Sheet, column: int, roles: dict[int, str], moves: Transitions) -> bool:
    """Whether a column that is not read could not have been a weight, a flag or a second chain."""
    role, kind = roles.get(column), sheet.kind(column)
    is_index = sheet.header is not None and not any(sheet.header[: column + 1])
    if role == "ignore" or (is_index and kind != "numbers"):
        return True
    if role == "time" and kind != "names" and keyword(sheet.names[column]) not in _CLOCKS:
        return moves.is_counted and (
            "unit" in roles.values() or bool((np.diff(sheet.numbers([column]), axis=0) >= 0).all())
        )
    if role in ("unit", "time"):
        return kind != "numbers" and (moves.is_counted or moves.is_complete)
    values = {value.casefold() for value in sheet.values(column)}
    if column not in sheet.text:
        return all(map(is_gap, values))
    if "undirected" in values:
        raise InputError(f"{sheet.name}: a move has a direction. List undirected edges both ways.")
    if len(values) <= 2:  # one word tells no rows apart, and two may be a flag
        return len(values) == 1 and values.isdisjoint(("true", "yes"))
    return moves.is_complete or len(values) == len(sheet.body)


def _is_probability(sheet: Sheet, column: int, moves: Transitions) -> bool:
    """Whether numbers under an unknown name sum to 1 in every state, and are no flags."""
    if not moves.is_counted or column in sheet.text:
        return False
    weight = sheet.numbers([column])[:, 0]
    flags = (weight == 0).any() and (weight % 1 == 0).all()
    return not flags and bool(near(np.bincount(moves.row, weight)[moves.row]).all())


def _unclaimed(sheet: Sheet, at: dict[str, int], columns: list[int], problem: str) -> InputError:
    names = sheet.names
    example = {"from": "NAME", "to": "NAME"} | {role: names[j] for role, j in at.items()}
    example |= {"ROLE": names[columns[0]]} if {"from", "to"} <= at.keys() else {}
    return InputError(
        f"{sheet.name}: column {quoted([names[j] for j in columns])} {problem}. The columns are "
        f"{quoted([names[j] for j in sheet.named])}.\nPass {option(example)}, where a role is "
        "probability, reward, action, ratio, done or ignore. Those that you leave out are "
        "ignored.\nIf a column tells several chains apart, keep the rows of one chain."
    )
