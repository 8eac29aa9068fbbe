"""Whether a table is a matrix or a list, and the roles of its columns; or else a refusal."""

import numpy as np

from tdjax.problem.errors import InputError
from tdjax.problem.model.advice import is_stochastic
from tdjax.problem.readers import roles as names
from tdjax.problem.readers.cells import is_text, is_total
from tdjax.problem.readers.edges import read_list
from tdjax.problem.readers.labels import counts_from, distinct, quoted
from tdjax.problem.readers.matrices import bare, label_column, read_entries, read_matrix
from tdjax.problem.readers.roles import Columns, option, role_of
from tdjax.problem.readers.sheet import Sheet
from tdjax.problem.readers.transitions import Transitions

_USUAL_ORDER = ("from", "to", "probability", "reward")


def read_table(
    sheet: Sheet, columns: Columns | None, layout: tuple[str, ...], normalize: bool
) -> Transitions:
    """The moves in a table, read as the user says, or else by its header, or else by its shape."""
    if sheet.by_entry:
        if columns:
            raise InputError(f"columns: {sheet.name} is a sparse matrix. Give its axes as layout.")
        return read_entries(sheet, layout)
    pairs = names.pairs(columns)
    said = names.located(pairs, sheet.header or [""] * sheet.width, numbers=not sheet.indexed)
    roles = names.known(sheet.header or (), said)
    is_list = {"from", "to"} <= set(said.values()) or "state" in said.values()
    if layout and (is_list or (_is_named_list(sheet, roles) and len(sheet.text) > 1)):
        raise InputError(f"layout: {sheet.name} is a list. Say how it runs with columns alone.")
    if layout:
        return read_matrix(sheet, said, layout)
    if is_list:
        _check_first_line(
            sheet, by_number=all(name not in (sheet.header or ()) for _, name in pairs)
        )
        return read_list(sheet, dict.fromkeys(range(sheet.width), "ignore") | said)
    if _is_named_list(sheet, roles):
        return read_list(sheet, roles)
    if _is_labelled_matrix(sheet, roles):
        return read_matrix(sheet, said)
    _check_first_line(sheet)
    return _by_shape(sheet, said, roles, normalize)


def _by_shape(
    sheet: Sheet, said: dict[int, str], roles: dict[int, str], normalize: bool
) -> Transitions:
    columns = [j for j in sheet.named if j not in said]
    square = _is_square(sheet, columns)
    telling = sum(len(sheet.names[j]) > 2 for j in roles) > 1  # Single letters may be states.
    if square and not _may_be_list(sheet, columns, telling):
        return read_matrix(sheet, said)
    nameless = not sheet.header or counts_from([sheet.header[j] for j in columns]) == 0
    listed = nameless and _is_in_usual_order(sheet, columns, normalize and not square)
    counts = square and not telling and all(sheet.kind(j) == "whole" for j in columns)
    if listed == counts:
        raise _unclear(sheet, roles, square)
    if counts:
        return read_matrix(sheet, said)
    return read_list(sheet, dict(zip(columns, _USUAL_ORDER, strict=False)))


def _is_named_list(sheet: Sheet, roles: dict[int, str]) -> bool:
    """Whether columns are called from and to, and mean it: i, j or even "to" may name states."""
    if not {"from", "to"} <= set(roles.values()):
        return False
    to = next(j for j, role in roles.items() if role == "to")
    if sheet.kind(to) == "names":
        return True
    named = [j for j in range(sheet.width) if sheet.kind(j) == "names"]
    if label_column(sheet) in named or any(sheet.values(j) <= set(sheet.names) for j in named):
        return False
    telling = len(roles) > 2 or len(sheet.names[to]) > 1
    return len(sheet.named) != len(sheet.body) or (telling and sheet.kind(to) == "whole")


def _is_labelled_matrix(sheet: Sheet, roles: dict[int, str]) -> bool:
    """Whether the rows and the columns bear the same labels."""
    sides = [j for j, role in roles.items() if role == "from"]
    heads = set(map(bare, sheet.header or ()))
    return label_column(sheet) is not None or any(len(sheet.values(j) & heads) > 1 for j in sides)


def _is_square(sheet: Sheet, columns: list[int]) -> bool:
    """Whether the numbers form a square, but for totals or the row numbers of a bare matrix."""
    numeric = [j for j in columns if j not in sheet.text]
    numbered = not sheet.header and numeric == columns and sheet.holds_integers(0)
    return len(numeric) - len(sheet.body) in (0, numbered or is_total(sheet.names[-1]))


def _may_be_list(sheet: Sheet, columns: list[int], telling: bool) -> bool:
    """Whether a square of numbers may be a short list, as `telling` role names suggest."""
    if not telling and not (3 <= len(columns) <= 4 and _label_kind(sheet, columns)):
        return False
    block = columns[-len(sheet.body) :]
    if any(sheet.kind(j) == "names" for j in block):
        return True
    return not is_stochastic(np.nansum(sheet.numbers(block), axis=1))


def _label_kind(sheet: Sheet, columns: list[int]) -> str | None:
    """The kind of the first two columns, if both could hold states."""
    first, second = (sheet.kind(j) for j in columns[:2])
    filled = all(cell.strip() for j in columns[:2] for cell in sheet.sample(j))
    return first if filled and first == second != "numbers" else None


def _is_in_usual_order(sheet: Sheet, columns: list[int], weighted: bool) -> bool:
    """Whether columns without names can only be from, to, probability and reward."""
    if not 2 <= len(columns) <= 4 or not (kind := _label_kind(sheet, columns)):
        return False
    source, targets = sheet.labelled(columns[0]), sheet.values(columns[1])
    sources, rows = distinct(source.labels), len(sheet.body)
    if targets.isdisjoint(sources) or "to" in map(role_of, sheet.above):
        return False
    if len(columns) == 2:  # but a clock beside the states has a new number in every row
        return kind == "names" or len(sources) < rows or len(targets) == rows
    if columns[2] in sheet.text:
        return False
    weight = np.nan_to_num(sheet.numbers(columns[2:3])[:, 0])
    sums = np.bincount(source.codes(sources, sheet.name), weight)
    complete = is_stochastic(sums) and bool(sums.all())
    # The second column may be an action, and a later one the next state.
    rivals = [j for j in columns[2 : 3 if complete else 4] if sheet.kind(j) == kind]
    for later in map(sheet.values, rivals):
        if len(later) >= len(targets) and 2 * len(later.intersection(sources)) >= len(later):
            return False
    return complete or (weighted and weight.min() > 0)


def _check_first_line(sheet: Sheet, by_number: bool = False) -> None:
    """Refuse a table whose first line may as well be data as a header."""
    header, columns = sheet.header or [], range(sheet.width)
    if sheet.indexed or "" in header:
        doubt = False
    elif not header:  # pandas heads nameless columns 0, 1, 2
        doubt = len(sheet.body) > sheet.width > 2 and counts_from(list(sheet.body[0])) == 0
    elif any(map(is_text, header)):  # the first of a column of states
        doubt = by_number and len(sheet.text) == sheet.width and not any(map(role_of, header))
    elif doubt := sheet.width < 5 and all(sheet.kind(j) == "whole" for j in columns):
        values = sheet.numbers(columns)  # 0,1 / 1,2 / 2,0 is a triangle, or a header above counts
        doubt = values[:, :2].max() <= len(values) + 1 and not is_stochastic(values.sum(axis=1))
    if doubt:
        raise InputError(
            f"{sheet.name}: the first line may be an edge, or a header. Begin a list with the "
            'names of its columns, such as "from,to", and a matrix with its first row.'
        )


def _unclear(sheet: Sheet, roles: dict[int, str], square: bool) -> InputError:
    found = {role: sheet.names[j] for role, j in names.single(roles).items()}
    blank = "NAME" if sheet.header else "NUMBER"
    only = sheet.names[0] if sheet.width == 1 else blank
    listed = {"from": blank, "to": blank} | _without(found, "unit", "time")
    in_turn = {"state": found.get("from", only)} | _without(found, "from", "to")
    lines = [
        f"{sheet.name}: which column holds the state, and which the next state? The columns are "
        f"{quoted([sheet.names[j] for j in sheet.named])}; those that you leave out are ignored.",
        f"For a row per move, pass {option(listed)}; add probability, reward, action or done.",
        f"If the next state is in the next row, pass {option(in_turn)}; add unit or time.",
    ]
    if square:
        lines.append('For a matrix, pass layout="from,to".')
    elif len(sheet.named) != len(sheet.body) < 2 * sheet.width:
        lines.append(
            f"A matrix is square, and this has {len(sheet.body)} rows of {len(sheet.named)}. "
            f"Pass {option({'ignore': blank})} or {option({'reward': blank})} for another column."
        )
    return InputError("\n".join(lines))


def _without(found: dict[str, str], *roles: str) -> dict[str, str]:
    return {role: name for role, name in found.items() if role not in roles}
