"""The keywords that named methods share, and what each may be."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np
from jax.typing import ArrayLike

from tdjax.methods.inputs.per_problem import PerProblem
from tdjax.problem.errors import InputError
from tdjax.problem.parameters import probability, whole
from tdjax.problem.quadratics import ERRORS, EXTRA_ERRORS

Sweep = float | Sequence[float] | np.ndarray | PerProblem  # a number, or a list of them to sweep
Schedule = Callable[..., ArrayLike]  # from the number of updates made to the stepsize


class Optimiser(Protocol):
    """An Optax transformation."""

    @property
    def init(self) -> Callable[..., object]: ...

    @property
    def update(self) -> Callable[..., tuple[Any, Any]]: ...


Stepsize = Sweep | Schedule | Optimiser
Arguments = Mapping[str, Any]  # a method's keywords, once checked. Each name has its own type.

# Results and calls use these names, so a user's own number or statistic cannot.
RESERVED = {
    *("mrp", "features", "method", "run", "step", "coordinate", "quantile", "level", "rank"),
    *("gamma", "interim", "diverged", "estimate", "lower", "upper", "statistic", "confidence"),
    *("theta", "last_theta", "output", "sup_norm", *ERRORS, *EXTRA_ERRORS),
    *("average_error", "batch_means", "random_scaling", "width"),
    *("state", "next_state", "action", "reward", "discount", "ratio"),
    *("steps", "runs", "seed", "theta0", "plan", "facts", "used", "stepsize_factor"),
}


def require_name(argument: str, name: object, taken: Collection[str]) -> None:
    """Refuse a name for a user's number or statistic that a result could not hold as a label."""
    if not (
        isinstance(name, str)
        and name[:1].isalpha()
        and name == name.strip()
        and name.isprintable()
        and "/" not in name
    ):
        raise InputError(
            f"{argument}: found the name {name!r}. A result file needs text that begins with a "
            "letter, and has no slash and no space at its end."
        )
    if name in taken:
        raise InputError(f"{argument}: the name {name!r} is in use. Choose another.")


def number(
    name: str,
    value: object,
    wanted: str,
    fits: Callable[[np.ndarray], np.ndarray],
    sweep: bool = True,
) -> Any:
    """A checked argument: a float, or an array of values to sweep."""
    if sweep and isinstance(value, PerProblem):  # Its numbers were checked when tuned.
        return value
    try:
        numbers = np.array(value)
    except ValueError:  # a ragged list
        numbers = np.array(None)
    if (
        numbers.dtype.kind not in "iuf"
        or numbers.ndim > sweep
        or not 0 < numbers.size == np.unique(numbers).size
        or not (np.isfinite(numbers) & fits(numbers)).all()
    ):
        wanted += ", or a list of different ones to sweep" if sweep else ""
        raise InputError(f"{name}: found {value!r:.80}. Pass {wanted}.")
    return numbers.astype(float) if numbers.ndim else float(numbers)


def positive(name: str, value: object, *, least: float = 0, sweep: bool = True) -> Any:
    """As `number`, or None if it was not given."""
    if value is None:
        return None
    wanted = "a finite number " + (f"of at least {least:g}" if least else "above 0")
    return number(name, value, wanted, lambda x: (x > 0) & (x >= least), sweep)


def _required(name: str, value: object, *, sweep: bool = True) -> Any:
    if value is None:
        raise InputError(f"{name}: found None. Pass a finite number above 0, or leave it out.")
    return positive(name, value, sweep=sweep)


_not_negative = partial(number, wanted="a finite number of at least 0", fits=lambda x: x >= 0)

# The variants of a sweep share all but their rule's scale, radius and numbers, so a keyword that
# reaches any other part of a rule takes one number only.
CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "c": _required,
    "stepsize": _required,
    "decay": partial(
        number,
        wanted="a number above 0 and at most 1",
        fits=lambda x: (x > 0) & (x <= 1),
        sweep=False,
    ),
    "t0": partial(positive, sweep=False),
    "stepsize_factor": _required,
    "lam": partial(number, wanted="a number from 0 to 1", fits=lambda x: (x >= 0) & (x <= 1)),
    "kappa": _required,
    "beta": _not_negative,
    "ridge": _not_negative,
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


def checked(**arguments: object) -> dict[str, Any]:
    """Each keyword, checked by its name. None stands for an input that the problem supplies."""
    return {name: CHECKS[name](name, value) for name, value in arguments.items()}
