"""Lists with a row for each move: edge lists, logs, and states observed in turn."""

import re
from dataclasses import replace

import numpy as np

from tdjax.problem.advice import near
from tdjax.problem.errors import InputError
from tdjax.problem.readers.cells import MISSING, TRUTH, is_gap, is_integer, is_text, is_total, label
from tdjax.problem.readers.labels import check_spelling, codes, distinct, quoted
from tdjax.problem.readers.roles import keyword, option, single
from tdjax.problem.readers.sheet import Sheet
from tdjax.problem.readers.transitions import Transitions, harmful_gap
from tdjax.problem.reading import Reading

_FLAGS = ("terminated", "done", "truncated")
_USED = ("state", "from", "to", "action", "probability", "reward", *_FLAGS)
_ERROR = re.compile(r"#[A-Z/0]+[!?]|-?inf$")  # what a failed formula leaves
_FLAG_VALUES = TRUTH | {"0": "0", "1": "1", "f": "0", "t": "1"}


def read_list(sheet: Sheet, roles: dict[int, str]) -> Transitions:
    at = single(roles)
    if "state" in at and "to" in at:
        at["from"] = at.pop("state")
    used = (*_USED, "unit", "time") if "state" in at else _USED
    at = {role: at[role] for role in used if role in at}
    spare = [j for j in range(sheet.width) if j not in at.values()]
    if rivals := [j for j in spare if roles.get(j) in _USED]:
        raise _unclaimed(sheet, at, rivals, "claim the same role")

    sheet = _without_repeated_header(sheet, at.get("from", at.get("state", 0)))
    if "state" in at:
        sheet = _paired(sheet, at)
    moves = _moves(sheet, at | {"from": at["state"], "to": -1} if "state" in at else at)
    stray = [j for j in spare if not _is_harmless(sheet, j, roles, moves)]
    if len(stray) == 1 and "to" in at and _is_probability(sheet, stray[0], moves):
        return read_list(sheet, roles | {stray[0]: "probability"})
    if stray:
        raise _unclaimed(sheet, at, stray, "may change the model, and must be given a role")
    names = sheet.names
    if notes := [names[j] for j in spare if j not in roles and sheet.holds_text(j)]:
        sheet.notice(f"the text in column {quoted(notes)}")
    kind = "edge list" if "probability" in at else "sequence" if "state" in at else "log"
    ignored = tuple(names[j] for j in spare if j in sheet.named)
    return moves._replace(reading=Reading(kind, {r: names[j] for r, j in at.items()}, ignored))


def _without_repeated_header(sheet: Sheet, column: int) -> Sheet:
    """Files that were joined end to end have their header more than once."""
    if sheet.indexed or not sheet.header or sheet.width == 1 or not is_text(sheet.header[column]):
        return sheet
    suspects = np.flatnonzero(sheet.body[:, column] == sheet.header[column])
    repeats = [i for i in suspects if [*map(label, sheet.body[i])] == sheet.header]
    return sheet.rows(np.delete(np.arange(len(sheet.body)), repeats)) if repeats else sheet


def _moves(sheet: Sheet, at: dict[str, int]) -> Transitions:
    stops = _stops(sheet, at)
    if stops is not None:  # an ending needs no next state, so let it name its own
        body, ending = sheet.body.copy(), np.flatnonzero(stops)
        nowhere = ending[[is_gap(str(cell)) for cell in body[ending, at["to"]]]]
        body[nowhere, at["to"]] = body[nowhere, at["from"]]
        sheet = replace(sheet, body=body)

    labels = sheet.labels(at["from"]), sheet.labels(at["to"])
    states = distinct([*labels[0], *labels[1]])
    source, target = (codes(each, states, sheet.name) for each in labels)
    alone = not np.isin([source[1:], target[1:]], [source[0], target[0]]).any()
    if (
        alone
        and len(source) > 1
        and sheet.header
        and at.keys().isdisjoint(("probability", "reward"))
    ):
        raise InputError(
            f"{sheet.where(0, at['from'])}: no other row has these states. If the header has two "
            "lines, merge them."
        )
    kind = "edge list" if "probability" in at else "log"
    moves = Transitions(Reading(kind, {}), states, source, target, np.ones(len(source)))
    moves = moves._replace(continues=None if stops is None else ~stops)
    if "action" in at:
        actions = distinct(taken := sheet.labels(at["action"]))
        moves = moves._replace(actions=actions, action=codes(taken, actions, sheet.name))
        check_spelling([a for a in actions if len(a) > 1], sheet.name)
    if "probability" in at:
        weight = sheet.numbers([at["probability"]])[:, 0]
        if (gap := harmful_gap(moves.law, weight, rows_may_be_empty=False)) is not None:
            raise sheet.gap(gap, at["probability"])
        moves = moves._replace(weight=np.where(np.isnan(weight), 0, weight))
    if "reward" in at:
        reward = sheet.numbers([at["reward"]])[:, 0]
        if (gaps := np.flatnonzero(np.isnan(reward) & (moves.weight != 0))).size:
            raise sheet.gap(gaps[0], at["reward"])
        moves = moves._replace(reward=reward)
    if not moves.is_complete:
        _check_states(sheet, moves, "state" in at)
    return moves


def _check_states(sheet: Sheet, moves: Transitions, in_turn: bool) -> None:
    """Counts add up to a model whatever their labels, so a slip in one would pass unseen."""
    named = [state for state in moves.states if not is_integer(state) or state[0] == "0"]
    check_spelling(moves.states if set(named) - {"0"} else [], sheet.name)
    if not moves.is_counted and (totals := [state for state in named if is_total(state)]):
        raise InputError(
            f"{sheet.name}: the rows of {quoted(totals)} look like subtotals. Delete them, or "
            "rename that state if it is one."
        )
    missing = [state for state in named if state.casefold() in MISSING or _ERROR.match(state)]
    if missing and (in_turn or set(named) - {"0"} == set(missing)):
        raise InputError(
            f'{sheet.name}: "{missing[0]}" may be a missing observation. Delete the moves that '
            "touch it, or rename that state if it is one."
        )


def _flag(sheet: Sheet, at: dict[str, int], role: str) -> np.ndarray:
    if role not in at:
        return np.zeros(len(sheet.body), dtype=bool)
    words = sheet.labels(at[role])
    truth = {word: _FLAG_VALUES.get(word.casefold()) for word in set(words)}
    if odd := [word for word, value in truth.items() if value is None]:
        place = sheet.where(words.index(odd[0]), at[role])
        raise InputError(f'{place}: found "{odd[0]}". Write 0 or 1, false or true, no or yes.')
    true = {word for word, value in truth.items() if value == "1"}
    return np.fromiter(map(true.__contains__, words), bool, len(words))


def _stops(sheet: Sheet, at: dict[str, int]) -> np.ndarray | None:
    """The rows that stop the bootstrap: those that terminate, and never those cut short."""
    if "terminated" not in at and "done" not in at:
        return None
    terminated, done, truncated = (_flag(sheet, at, role) for role in _FLAGS)
    if "terminated" in at:
        return terminated
    return done & ~truncated if done[truncated].all() else done  # `done` may mean "either"


def _paired(sheet: Sheet, at: dict[str, int]) -> Sheet:
    """The rows that have a next state, with that state in a new last column."""
    unit = np.zeros(len(sheet.body), dtype=np.int64)
    if "unit" in at:
        unit = codes(units := sheet.labels(at["unit"]), distinct(units), sheet.name)
    time = _times(sheet, at["time"]) if "time" in at else np.arange(len(unit))
    order = np.lexsort((time, unit))
    sheet, unit, time = sheet.rows(order), unit[order], time[order]
    over = np.any([_flag(sheet, at, role) for role in _FLAGS], axis=0)
    follows = np.append(np.diff(unit) == 0, False)
    if "time" in at:
        _check_steps(sheet, at["time"], time, follows)
    stops = _stops(sheet, at)
    follows &= ~over
    after = np.where(follows, np.roll(sheet.body[:, at["state"]], -1), "")
    header = sheet.header and [*sheet.header, sheet.header[at["state"]]]
    paired = replace(sheet, header=header, body=np.column_stack([sheet.body, after]))
    if not (moves := follows if stops is None else follows | stops).any():
        raise InputError(f"{sheet.name}: no row is followed by another of its unit. Check columns.")
    return paired.rows(moves)


def _times(sheet: Sheet, column: int) -> np.ndarray:
    if not sheet.holds_text(column):
        return sheet.filled(sheet.places[:, column], [column])
    import pandas as pd

    dates = pd.to_datetime(sheet.labels(column), format="ISO8601", errors="coerce", utc=True)
    if dates.hasnans:
        raise InputError(
            f"{sheet.where(dates.isna().argmax(), column)}: a time is a number or a date such as "
            "2024-01-31. If the rows are in order already, leave time out of columns."
        )
    return dates.tz_localize(None).to_numpy()


def _check_steps(sheet: Sheet, column: int, time: np.ndarray, follows: np.ndarray) -> None:
    rows = np.flatnonzero(follows)
    steps = (time[rows + 1] - time[rows]).astype(float)
    if (steps == 0).any():
        raise InputError(
            f"{sheet.where(rows[steps.argmin()] + 1, column)}: this time comes twice. If the table "
            "follows several units or episodes, add the unit to columns."
        )
    if time.dtype == float and rows.size and not np.allclose(steps, steps.min()):
        raise InputError(
            f"{sheet.where(rows[steps.argmax()] + 1, column)}: the time jumps by {steps.max():g}, "
            f"and elsewhere by {steps.min():g}. If rows are missing, make each unbroken stretch a "
            "unit. If each row follows the one above it, leave time out of columns."
        )


def _is_harmless(sheet: Sheet, column: int, roles: dict[int, str], moves: Transitions) -> bool:
    """Whether a column that is not read could not have been a weight, a flag or a second chain."""
    role, kind = roles.get(column), sheet.kind(column)
    unnamed_index = sheet.header is not None and not any(sheet.header[: column + 1])
    if role == "ignore" or (unnamed_index and kind != "numbers"):
        return True
    if role in ("unit", "time"):
        if (
            keyword(sheet.names[column]) == "time"
            and kind != "names"
            and "unit" not in roles.values()
        ):
            return bool((np.diff(sheet.numbers([column])[:, 0]) > 0).all())  # else a duration?
        pooled = moves.is_counted or moves.is_complete
        return kind != "numbers" and pooled
    values = sheet.values(column)
    if not sheet.holds_text(column):
        return all(map(is_gap, values))
    if "undirected" in map(str.casefold, values):
        raise InputError(f"{sheet.name}: a move has a direction. List undirected edges both ways.")
    if len(values) <= 2:  # one value tells no rows apart, and two may be a flag
        return len(values) == 1 and values.pop().casefold() not in ("true", "yes")
    return moves.is_complete or len(values) == len(sheet.body)


def _is_probability(sheet: Sheet, column: int, moves: Transitions) -> bool:
    """Whether numbers under an unknown name sum to 1 in every state, and are no flags."""
    if not moves.is_counted or sheet.holds_text(column):
        return False
    weight = sheet.numbers([column])[:, 0]
    flags = (weight == 0).any() and (weight % 1 == 0).all()
    return not flags and bool(near(np.bincount(moves.law, weight)[moves.law]).all())


def _unclaimed(sheet: Sheet, at: dict[str, int], columns: list[int], problem: str) -> InputError:
    names = sheet.names
    example = {"from": "NAME", "to": "NAME"} | {role: names[j] for role, j in at.items()}
    example |= {"ROLE": names[columns[0]]} if {"from", "to"} <= at.keys() else {}
    return InputError(
        f"{sheet.name}: column {quoted([names[j] for j in columns])} {problem}. The columns are "
        f"{quoted([names[j] for j in sheet.named])}.\nPass {option(example)}, where a role is "
        "probability, reward, action, done or ignore. Those that you leave out are ignored.\n"
        "If a column tells several chains apart, keep the rows of one chain."
    )
