"""From any source's raw outcomes to a checked chain and discount."""

from collections.abc import Sequence

import numpy as np

from tdjax.problem.arrays import read_only
from tdjax.problem.errors import InputError, warn
from tdjax.problem.markov.chain import Chain
from tdjax.problem.model.episodes import with_episodes
from tdjax.problem.model.outcomes import Outcomes, canonical
from tdjax.problem.model.ratios import checked_ratios
from tdjax.problem.model.states import StateOrLaw, States
from tdjax.problem.model.validation import check_rows, checked_outcomes


def build_chain(
    raw: Outcomes,
    states: States,
    name: str,
    normalize: bool = False,
    episodic: bool = False,
    restart: StateOrLaw | None = None,
    actions: Sequence[str] | None = None,
) -> Chain:
    """The checked chain of `raw`. Messages blame the argument `name`."""
    outcomes = checked_outcomes(raw, states, name, normalize)
    episodic = episodic or not outcomes.continues.all()
    check_rows(outcomes, states, name, episodic)
    terminal, law = np.zeros(states.count, dtype=bool), None
    if episodic:
        outcomes, terminal, law = with_episodes(outcomes, states, restart, name)
    elif restart is not None:
        raise InputError("restart: only episodes restart. Pass episodic=True as well.")
    outcomes, merged = canonical(checked_ratios(outcomes, states), states.count)
    return Chain(outcomes, states, read_only(terminal), law, actions, merged)


def checked_gamma(gamma: float, chain: Chain) -> float:
    """`gamma` as a float. It may be 1 only if every episode of `chain` ends."""
    try:
        value = float(gamma)
    except (TypeError, ValueError):
        value = np.nan
    if not 0 <= value <= 1:
        raise InputError(f"gamma: found {gamma!r}. The discount must be a number from 0 to 1.")
    if chain.restart is None:
        if value == 1:
            raise InputError(
                "gamma: 1 is allowed only for episodic tasks. Use a discount below 1, or pass "
                "episodic=True if absorbing states end an episode."
            )
    elif (stuck := np.flatnonzero(chain.endless & chain.played)).size:
        named = chain.states.names(stuck)
        if value == 1:
            raise InputError(
                f"gamma: 1 needs every episode to end, but from state {named} it may go on for "
                "ever. Use a discount below 1."
            )
        warn(f"From state {named} an episode may never end, so a long run stays in one for good.")
    elif value == 1 and (stuck := np.flatnonzero(chain.under_target.endless & chain.played)).size:
        raise InputError(
            "gamma: 1 needs every episode to end under the target policy too, but from state "
            f"{chain.states.names(stuck)} it may go on for ever. Use a discount below 1."
        )
    return value
