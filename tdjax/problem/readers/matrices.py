"""Tables with a column for each next state, and a row for each state or each state and action."""

import re

import numpy as np

from tdjax.problem.errors import InputError
from tdjax.problem.model import advice
from tdjax.problem.readers import roles as names
from tdjax.problem.readers import tables
from tdjax.problem.readers.arrays import MATRIX, TRANSPOSED, refuse_transposed
from tdjax.problem.readers.cells import is_text, is_total, label
from tdjax.problem.readers.labels import (
    check_distinct,
    codes,
    counts_from,
    distinct,
    is_default,
    numbered,
    quoted,
    respell,
)
from tdjax.problem.readers.reading import Reading
from tdjax.problem.readers.roles import option, role_of
from tdjax.problem.readers.sheet import Sheet
from tdjax.problem.readers.tables import Table
from tdjax.problem.readers.transitions import Transitions, harmful_gap

_PREFIX = re.compile(r"^((from|to|next|p|prob)[ _.:]+(?=.)|[pxs](?=\d+$))", re.IGNORECASE)
_BY_ACTION = ' If each state has a row for each action, pass columns="from=NAME,action=NAME".'


def bare(label: str) -> str:
    """The state that from_low, to_low or R's X1 stands for."""
    return _PREFIX.sub("", label)


def label_column(sheet: Sheet) -> int | None:
    """The column whose cells mostly bear the header's names, as the row labels of a matrix do."""
    heads = {bare(head).casefold() for head in sheet.header or ()}
    text = sheet.text if sheet.header else []
    corner = sheet.header and not text and (sheet.header[0] == "" or is_text(sheet.header[0]))
    for j in [0] if corner else text:
        labels = [label(cell) for cell in sheet.sample(j)]
        cells = [bare(each).casefold() for each in labels]
        row_numbers = counts_from(labels) == 0 and len(sheet.body) >= sheet.width
        if 2 * len(heads.intersection(cells)) >= len(set(cells)) and not row_numbers:
            return j
    return None


def read_matrix(sheet: Sheet, said: dict[int, str], layout: tuple[str, ...] = ()) -> Transitions:
    """The moves in a table with a column for each next state. `said` has the user's roles."""
    axes = _axes(sheet, layout)
    table, at = _split(sheet, said)
    table = _without_margins(table)
    sheet, values = table.sheet, table.sheet.numbers(table.data)
    taken = sheet.labels(at["action"]) if "action" in at else []
    rows, heads = _labels(table, taken)
    if (column := _reward_column(table, values, set(heads) - set(rows), heads)) is not None:
        return read_matrix(sheet, said | {column: "reward"}, layout)

    row, head = np.nonzero(values)  # gaps too
    weight = values[row, head]
    if (gap := harmful_gap(head if layout == TRANSPOSED else row, weight)) is not None:
        raise sheet.gap(row[gap], table.data[head[gap]])
    weight[np.isnan(weight)] = 0

    states = list(dict.fromkeys([*rows, *heads]))
    ends = codes(rows, states, sheet.name)[row], codes(heads, states, sheet.name)[head]
    source, target = ends if axes == MATRIX else ends[::-1]
    moves = Transitions(_reading(table, at, axes), states, source, target, weight, axes=axes)
    if actions := distinct(taken):
        moves = moves._replace(actions=actions, action=codes(taken, actions, sheet.name)[row])
    if (paid := at.get("reward")) is not None:
        moves = moves._replace(reward=sheet.filled(sheet.places[row, paid], [paid]))
    if not layout:
        refuse_transposed(moves, sheet.name, sheet.unoriented or _rows_say_to(table))
    return moves


def read_entries(sheet: Sheet, layout: tuple[str, ...]) -> Transitions:
    """The moves in a sparse matrix that is listed `by_entry`."""
    axes, rows, heads = _axes(sheet, layout), sheet.labelled(0), sheet.labelled(1)
    states = list(dict.fromkeys(rows.labels + heads.labels))
    ends = rows.codes(states, sheet.name), heads.codes(states, sheet.name)
    source, target = ends if axes == MATRIX else ends[::-1]
    reading = Reading("matrix", dict(zip(axes, ("rows", "columns"), strict=True)))
    weight = sheet.filled(sheet.places[:, 2], [2])
    moves = Transitions(reading, states, source, target, weight, axes=axes)
    if not layout:
        refuse_transposed(moves, sheet.name)
    return moves


def _axes(sheet: Sheet, layout: tuple[str, ...]) -> tuple[str, ...]:
    if layout not in ((), MATRIX, TRANSPOSED):
        raise InputError(f'layout: {sheet.name} is a table, so it is "from,to" or "to,from".')
    return layout or MATRIX


def _reading(table: Table, at: dict[str, int], axes: tuple[str, ...]) -> Reading:
    sheet, read = table.sheet, {*table.data, *at.values(), table.key}
    roles = {role: sheet.names[j] for role, j in at.items() if role != "from"}
    roles = dict(zip(axes, ("rows", "columns"), strict=True)) | roles
    return Reading("matrix", roles, tuple(sheet.names[j] for j in sheet.named if j not in read))


def _rows_say_to(table: Table) -> bool:
    """Whether the rows are headed "to" or "to/from", or labelled to_low, to_mid, ..."""
    if table.key is None:
        return False
    corner, rows = re.split(r"[\\/]", table.sheet.names[table.key])[0], table.rows or []
    prefixed = all(re.match("(?i)(to|next)[ _.:]", row) for row in rows)
    return (len(corner) > 1 and role_of(corner) == "to") or (prefixed and rows != table.heads)


def _split(sheet: Sheet, said: dict[int, str]) -> tuple[Table, dict[str, int]]:
    """The table of probabilities, and the columns beside it that have a role."""
    header, key = sheet.header or [], label_column(sheet)
    known = names.single(names.known(header, said, () if key is None else sheet.values(key)))
    at = names.single(said)
    key = at.get("from", known.get("from", key) if "action" in known else key)
    if "action" in known and key is not None and len(sheet.values(key)) < len(sheet.body):
        at["action"] = known["action"]
    if unusable := at.keys() - {"from", "action", "reward"}:
        raise InputError(
            f"columns: {sheet.name} is a matrix, which has no {min(unusable)} column. For a list, "
            "name both from and to."
        )
    if key is None or not (said or at):
        if header:
            labelled = is_text(header[0]) and not sheet.values(0).isdisjoint(header[1:])
        else:
            labelled = sheet.width == len(sheet.body) + 1 and sheet.holds_integers(0)
        table = tables.split(sheet, [*header[1:], *map(bare, header[1:])], labelled)
    else:
        table = Table(sheet, [j for j in sheet.named if j != key], key)
    return table._replace(data=[j for j in table.data if j not in {*said, *at.values()}]), at


def _without_margins(table: Table) -> Table:
    """Leave out totals, as spreadsheets and crosstab add them, but no state called "All"."""
    sheet, rows, heads = table.sheet, table.rows or [], table.heads or [""]
    if is_total(heads[-1]) and len(heads) > 2:
        is_state = len(sheet.body) >= len(heads) and heads[-1] in (rows or heads)
        if tables.has_totals(table) or not is_state:
            sheet.notice(f'column "{heads[-1]}", which holds totals')
            table = table._replace(data=table.data[:-1])
    known = set(heads)
    # A footnote, or the name that pandas gives the rows, has a line with nothing else in it.
    unknown = (i for i, row in enumerate(rows) if sheet.header and row not in known)
    drop = [i for i in unknown if not any(str(c).strip() for c in sheet.body[i, table.data])]
    if rows and is_total(rows[-1]) and rows[-1] not in (table.heads or rows):
        sheet.notice("the last row, which holds totals")
        drop.append(len(rows) - 1)
    return table._replace(sheet=sheet.without(drop))


def _labels(table: Table, actions: list[str]) -> tuple[list[str], list[str]]:
    """Labels for both sides. A side without any, or with a default index, follows the other."""
    name, rows, heads = table.sheet.name, table.rows, table.heads
    shape = len(table.sheet.body), len(table.data)
    check_distinct(heads or (), name, "column")
    cases = [", ".join(pair) for pair in zip(rows or (), actions, strict=False)] or rows
    check_distinct(cases or (), name, "row", _BY_ACTION if shape[0] > shape[1] else "")
    if rows and heads:
        if set(rows).isdisjoint(heads) and set(map(bare, rows)) & set(map(bare, heads)):
            rows, heads = [*map(bare, rows)], [*map(bare, heads)]
        heads = respell(heads, distinct(rows))
        if shape[0] == shape[1] and set(rows) != set(heads):
            if is_default(heads, rows):
                return rows, rows
            if is_default(rows, heads):
                return heads, heads
        if set(rows).isdisjoint(heads):
            raise InputError(
                f"{name}: the rows are labelled {quoted(rows)}, but the columns {quoted(heads)}. "
                "In a matrix both must use the same names. For a list of moves, give "
                'columns="from=NAME,to=NAME".'
            )
        # One pair of labels that differ, where all the others line up, may be a single state.
        unlike = [(row, head) for row, head in zip(rows, heads, strict=False) if row != head]
        for row, head in unlike if len(unlike) == 1 else ():
            if row not in heads and head not in rows and is_text(row):
                raise InputError(f"{name}: {advice.on_twins(head, row)}")
        if len({*rows, *heads}) <= 2 * len(heads):
            return rows, heads
    elif shape[0] == shape[1]:
        labels = rows or heads or numbered(shape[0])
        return labels, labels
    raise InputError(
        f"{name}: found {shape[0]} rows of {shape[1]} numbers. A transition matrix is square. "
        'Leave out a column with columns="ignore=NAME", or read a list with '
        'columns="from=NAME,to=NAME".'
    )


def _reward_column(
    table: Table, values: np.ndarray, rowless: set[str], heads: list[str]
) -> int | None:
    """Of the columns that have no row, the one that holds rewards, if any.

    Any other such column is a terminal state, unless it may hold totals or sample sizes.
    """
    extra, sums = [k for k, head in enumerate(heads) if head in rowless], np.nansum(values, axis=1)
    complete = advice.is_stochastic(sums)
    for k in extra:
        if (
            len(heads[k]) > 1
            and role_of(heads[k]) == "reward"
            and not (complete and values[:, k].any())
        ):
            return table.data[k]
    if complete or not extra:
        return None
    for suspects in [*([k] for k in extra), extra]:
        apart = np.nansum(values[:, suspects], axis=1)
        named = any(role_of(heads[k]) in ("probability", "reward", "time") for k in suspects)
        if named or advice.is_stochastic(sums - apart) or np.allclose(sums, 2 * apart):
            odd = [heads[k] for k in suspects]
            raise InputError(
                f"{table.sheet.name}: column {quoted(odd)} has no row, and may hold sample sizes, "
                f"totals or rewards. Pass {option({'ignore': odd[0]})} or "
                f"{option({'reward': odd[0]})}. If it is a state, give it a row."
            )
    return None
