"""A chain from a matrix, an edge list, a log or an MDP, with its rewards and policies."""

import numpy as np

from tdjax.problem.errors import InputError, warn
from tdjax.problem.markov.build import build_chain
from tdjax.problem.markov.chain import Chain
from tdjax.problem.model.mdp import Choices, Policies, under_policies
from tdjax.problem.model.outcomes import Outcomes
from tdjax.problem.model.ratios import UnbalancedRatios
from tdjax.problem.model.states import StateOrLaw, States
from tdjax.problem.model.validation import check_rows
from tdjax.problem.readers import arrays, files, roles
from tdjax.problem.readers.binary import Stored
from tdjax.problem.readers.files import Source, Wanted
from tdjax.problem.readers.logs import FLAGS
from tdjax.problem.readers.per_state import PerState
from tdjax.problem.readers.policies import read_policy
from tdjax.problem.readers.reading import Reading
from tdjax.problem.readers.rewards import read_rewards
from tdjax.problem.readers.shapes import read_table
from tdjax.problem.readers.sheet import Sheet
from tdjax.problem.readers.transitions import Transitions


def read_chain(
    source: Source,
    rewards: Source | None,
    *,
    normalize: bool,
    episodic: bool,
    restart: Source | StateOrLaw | None,
    policy: Source | None = None,
    target_policy: Source | None = None,
    columns: roles.Columns | None = None,
    layout: str | None = None,
    first_action: int | None = None,
) -> tuple[Chain, Reading]:
    """The chain in `source`, and how it was read. The arguments are `read_mrp`'s."""
    name = str(source) if files.is_path(source) else "source"
    found = files.load(source, _MODEL)
    if isinstance(found, Sheet):
        moves = read_table(found, columns, arrays.parsed(layout), normalize)
    elif columns:
        raise InputError(f"columns: {name} is an array, which has none. Give its axes as layout.")
    else:
        moves = arrays.read_array(found, name, arrays.parsed(layout))
    if not moves.weight.all():
        moves = moves.select(moves.weight != 0)
    commas = isinstance(found, Sheet) and found.shows_decimal(",", set(moves.states))
    matlab = any(map(files.is_matlab, (source, rewards, policy, target_policy)))
    inputs = PerState(moves.states, source, moves.actions, commas, first_action, matlab)

    states, reward = States(len(moves.states), moves.states), moves.reward
    reading = moves.reading._replace(decimal_comma=commas)
    absorbing_ends = episodic and moves.continues is None
    if rewards is not None or reward is None:
        reward, paid = read_rewards(rewards, inputs, moves, absorbing_ends)
        reading = reading._replace(rewards=paid)
    continues = np.ones(len(reward), dtype=bool) if moves.continues is None else moves.continues
    listed = Outcomes.of(
        *(moves.source, moves.target, moves.weight, reward, continues),
        ratio=1.0 if moves.ratio is None else moves.ratio,
        action=0 if moves.action is None else moves.action,
    )
    flagged = not reading.roles.keys().isdisjoint(FLAGS)
    if not episodic and (flagged or moves.is_counted):
        _check_endings(listed, states, name, flagged)
    _check_policies(policy, target_policy, moves)
    outcomes, actions, rescale = listed, None, normalize or moves.is_counted
    if moves.action is not None:
        choices, policies = _policies(policy, target_policy, inputs, moves, states, normalize)
        notice, actions = reading.rewards != "random", moves.actions
        outcomes = under_policies(listed, choices, policies, name, rescale, absorbing_ends, notice)
    law = None if restart is None else inputs.law(restart, "restart")
    try:
        chain = build_chain(outcomes, states, name, rescale, episodic, law, actions)
    except UnbalancedRatios as error:
        raise InputError(f"{error} {_on_ratios(moves)}") from None
    return chain, reading


def _check_policies(
    policy: Source | None, target_policy: Source | None, moves: Transitions
) -> None:
    if moves.action is None:
        for name, given in (("policy", policy), ("target_policy", target_policy)):
            if given is not None:
                raise InputError(f"{name}: the model has no actions to choose from. Leave it out.")
    elif moves.ratio is not None and target_policy is not None:
        raise InputError(
            f'target_policy: column "{moves.reading.roles["ratio"]}" gives a target already. '
            f"Leave one out; for the column, pass {_ignoring_ratios(moves)}."
        )
    elif policy is None and (moves.ratio is not None or target_policy is not None):
        logged = ' For the frequencies in the log, pass policy="logged".' * moves.is_counted
        raise InputError(
            "policy: an off-policy model needs the behaviour that its runs follow. Pass a file, "
            f'an array or policy="uniform".{logged}'
        )


def _on_ratios(moves: Transitions) -> str:
    """Why a file's ratios may not average 1."""
    causes = [f"If the column is no importance ratio, pass {_ignoring_ratios(moves)}."]
    if moves.action is not None:
        causes.append("If it is one, `policy` must be the behaviour that it was computed for.")
    elif moves.is_counted:
        causes.append(
            "A log's frequencies only estimate the behaviour: give it a column of actions, and "
            "pass the behaviour as `policy`."
        )
    return " ".join(causes)


def _ignoring_ratios(moves: Transitions) -> str:
    """The `columns` option that would read the source as now, but without its ratios."""
    kept = {role: column for role, column in moves.reading.roles.items() if role != "ratio"}
    return roles.option(kept)


def _policies(
    policy: Source | None,
    target_policy: Source | None,
    inputs: PerState,
    moves: Transitions,
    states: States,
    normalize: bool,
) -> tuple[Choices, Policies]:
    shape = states.count, len(moves.actions)
    seen = np.bincount(moves.row, np.abs(moves.weight), shape[0] * shape[1]).reshape(shape)
    choices = Choices(states, moves.actions, seen != 0)
    if policy is None:
        logged = ' Pass policy="logged" for the frequencies in the log.' * moves.is_counted
        warn(f'The model is an MDP, so policy="uniform" is assumed.{logged}')
        policy = "uniform"

    def table(given: Source, name: str) -> np.ndarray:
        if not (isinstance(given, str) and given == "logged"):
            read = read_policy(given, inputs, name, one_of_two=target_policy is not None)
            return choices.table(read, name, normalize)
        if moves.is_complete:
            raise InputError(f'{name}: "logged" needs a log or counts, and found probabilities.')
        return choices.table(seen, name, normalize=True)

    behaviour = table(policy, "policy")
    target = None if target_policy is None else table(target_policy, "target_policy")
    return choices, Policies(behaviour, target)


def _check_endings(listed: Outcomes, states: States, name: str, flagged: bool) -> None:
    """Refuse a state that is entered and never left: a log may simply stop there."""
    left = np.bincount(listed.source, minlength=states.count) > 0
    if (stuck := np.unique(listed.target[listed.continues & ~left[listed.target]])).size:
        check_rows(listed, states, name, episodic=True)
        ending = "mark those moves as terminated" if flagged else "pass episodic=True"
        raise InputError(
            f"{name}: state {states.names(stuck)} is entered with the episode going on, but is "
            "never left. If the record just stops there, delete the moves into it. If the task "
            f"ends there, {ending}."
        )


def _may_be_transitions(stored: Stored) -> bool:
    try:
        moves = arrays.read_array(stored.load(), "", ())
    except InputError:  # it may yet be the model, in a layout that the user has to give
        return len(stored.shape) == 3 or stored.is_table
    return moves.is_complete and 2 * len(np.unique(moves.source)) > len(moves.states)


_MODEL = Wanted(
    "source",
    lambda shape: arrays.is_model(shape) and shape != (1, 1),  # MATLAB saves a number as 1 × 1
    "source",
    _may_be_transitions,
)
