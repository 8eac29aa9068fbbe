"""The keywords that named methods share, and what each may be."""

from collections.abc import Callable
from functools import partial
from typing import Any

from tdjax.methods.method import positive
from tdjax.problem.errors import InputError
from tdjax.problem.parameters import probability, whole


def _required(name: str, value: Any, *, sweep: bool = True) -> Any:
    if value is None:
        raise InputError(f"{name}: found None. Pass a finite number above 0, or leave it out.")
    return positive(name, value, sweep=sweep)


# The variants of a sweep share all but their rule's scale and radius, so a keyword that reaches
# any other part of a rule takes one number only.
CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "c": _required,
    "stepsize": _required,
    "omega": positive,
    "radius": positive,
    "phi_inf": partial(positive, sweep=False),
    "tau": partial(positive, least=1, sweep=False),
    "regularisation": partial(positive, sweep=False),
    "mu": partial(positive, sweep=False),
    "b_max": partial(positive, sweep=False),
    "epsilon": partial(_required, sweep=False),
    "delta": probability,
    "momentum": lambda name, value: 0.0 if value == 0 else probability(name, value),
    "thin": lambda name, value: None if value is None else whole(name, value),
}


def checked(**arguments: Any) -> dict[str, Any]:
    """None stands for an input that the problem supplies."""
    return {name: CHECKS[name](name, value) for name, value in arguments.items()}
