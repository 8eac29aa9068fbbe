"""A policy from a file or a table, in the order of the model's states and actions."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import chain

import numpy as np

from tdjax.problem.algebra.linear import dense
from tdjax.problem.arrays import real_array
from tdjax.problem.errors import InputError
from tdjax.problem.model.mdp import Policy
from tdjax.problem.readers import files, roles
from tdjax.problem.readers.cells import label
from tdjax.problem.readers.files import Source, Wanted
from tdjax.problem.readers.labels import check_distinct, quoted
from tdjax.problem.readers.per_state import PerState
from tdjax.problem.readers.sheet import Sheet

# The names that tell two policies apart. "pi" is not among them: people use it for either.
OWN_NAMES = {
    "policy": ("behaviour", "behavior", "behaviourpolicy", "behaviorpolicy", "policy"),
    "target_policy": ("target", "targetpolicy"),
}


def read_policy(source: Source, inputs: PerState, argument: str, one_of_two: bool) -> Policy:
    """The probabilities (S, A) of the actions, the (S,) positions of actions, or "uniform".

    With `one_of_two`, the file may hold the other policy too, and must show which is which.
    """
    if isinstance(source, str) and source == "uniform":
        return source
    n, actions = len(inputs.states), len(inputs.actions)
    vectors = {(n,), (n, 1), (1, n)} - {(n, actions)}
    own = OWN_NAMES[argument] if one_of_two else ()
    shapes = {*vectors, (n, actions)}
    found = inputs.load(source, Wanted(argument, shapes.__contains__, "policy", names=own))
    if one_of_two and isinstance(found, Sheet):
        found = _without_the_other(found, own, inputs.actions)
    if not isinstance(found, Sheet):
        table, name = real_array(dense(found), argument), argument
    elif "action" in (at := _columns(found, inputs, own)):
        return _from_actions(found, inputs, at)
    else:
        table = inputs.weights(inputs.table(found, inputs.actions, None), inputs.actions)
        name = found.name
    if table.shape not in vectors:
        return table
    chosen = [label(action) for action in table.flat]
    return inputs.action_codes(chosen, name, written=isinstance(found, Sheet))


def _called(sheet: Sheet, names: Collection[str], actions: Collection[str]) -> list[int]:
    heads = enumerate(sheet.header or ())
    return [j for j, head in heads if roles.keyword(head) in names and head not in actions]


def _without_the_other(sheet: Sheet, own: Collection[str], actions: Collection[str]) -> Sheet:
    """The sheet without the other policy's column, if it names both."""
    others = _called(sheet, {*chain(*OWN_NAMES.values())} - {*own}, actions)
    if not (sheet.header and others and _called(sheet, own, actions)):
        return sheet
    header = [head for j, head in enumerate(sheet.header) if j not in others]
    return replace(sheet, header=header, body=np.delete(sheet.body, others, axis=1))


def _columns(sheet: Sheet, inputs: PerState, own: Collection[str]) -> dict[str, int]:
    """The column of each role. A table with a column for each action has no role "action"."""
    header = sheet.header or []
    known = roles.known(header, {}, inputs.actions)
    at = roles.single(known)
    meant = _called(sheet, own, inputs.actions)
    if len(meant) == 1 and "probability" not in at:
        # Beside a column of actions it holds their probabilities, and otherwise the actions.
        return at | {"probability" if "action" in at else "action": meant[0]}

    named = (j for j, head in enumerate(header) if files.purpose(head) == "policy")
    column = at.get("action", next(named, None))
    if (last := sheet.width - 1) in sheet.text:
        is_pair = column is None and last == 1 and last not in known
        if not header or (is_pair and sheet.values(last) <= set(inputs.actions)):
            column = last
    if column is None:
        return at
    read = {column, at.get("probability"), at.get("from", 0)}
    rivals = [j for j in sheet.named if j not in read and known.get(j) not in ("ignore", "unit")]
    if own and rivals:
        raise InputError(
            f"{sheet.name}: column {quoted([sheet.names[j] for j in rivals])} may hold another "
            'policy. Head the two "behaviour" and "target", or give each a file of its own.'
        )
    return at | {"action": column}


def _from_actions(sheet: Sheet, inputs: PerState, at: Mapping[str, int]) -> np.ndarray:
    """The policy in rows of a state, an action and perhaps its probability."""
    actions, column = inputs.actions, at["action"]
    taken = inputs.action_codes(labels := sheet.labels(column), sheet.name)
    if {"from", "probability"} <= at.keys():
        rows, chance = sheet.labels(at["from"]), np.zeros((len(inputs.states), len(actions)))
        check_distinct([*map(", ".join, zip(rows, labels, strict=True))], sheet.name, "row")
        given = np.nan_to_num(sheet.numbers([at["probability"]])[:, 0])
        chance[inputs.state_codes(rows, sheet.name), taken] = given
        return chance
    sheet = replace(sheet, body=sheet.body.copy())
    sheet.body[:, column] = taken
    return inputs.weights(inputs.table(sheet, actions, column), actions).ravel()
