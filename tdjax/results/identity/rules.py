"""What a method computes on an experiment's problems, as its recipe gives it to any engine."""

from collections.abc import Callable
from dataclasses import fields
from typing import TYPE_CHECKING

import jax
import numpy as np
from jax.typing import ArrayLike

from tdjax import methods
from tdjax.engine.experiment import Experiment
from tdjax.methods.inputs.per_problem import PerProblem
from tdjax.methods.method import Method
from tdjax.methods.rule import Rule
from tdjax.methods.schedules import MAX_TABULATED, Decay
from tdjax.problem.solutions import Solution
from tdjax.problem.solutions.projected import Projected
from tdjax.results.identity import code
from tdjax.results.identity.fingerprint import TOLERANCE, combined, fingerprint

if TYPE_CHECKING:
    from optax import GradientTransformation

CALLABLES = {"schedule", "transform", "algorithm"}
CODE = {"code": "not stored"}
EXACT = {np.float64: 1e-10, np.float32: TOLERANCE}  # for a user's numbers: 0.999999 ≠ 0.9999999


def plain_arguments(method: Method) -> dict[str, object]:
    """A method's arguments as a file holds them: a sweep is a list, and a function is CODE."""

    def plain(value: object) -> object:
        if isinstance(value, PerProblem):
            return {"by_problem": dict(value.numbers)}
        if isinstance(value, np.ndarray) and value.ndim > 1 and value.dtype.kind in "iuf":
            return value  # It may be too large for JSON.
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufU":
            return value.tolist()
        return value if isinstance(value, str | int | float | None) else CODE

    return {name: plain(value) for name, value in method.arguments.items()}


def is_built_in(method: Method) -> bool:
    module = str(getattr(method.recipe, "__module__", ""))
    return not method.own and method.name in methods.__all__ and module.startswith("tdjax.methods.")


def holds_own_code(method: Method) -> bool:
    """Whether it takes more than its name and plain arguments to build the method again."""
    return not is_built_in(method) or any(x is CODE for x in plain_arguments(method).values())


def rules_fingerprint(experiment: Experiment, index: int) -> np.ndarray | None:
    """A fingerprint of that method's rules on all problems. None if its code cannot be read."""
    rules = [rule for by_method in experiment.rules for rule in by_method[index]]
    method, prints = experiment.methods[index], [fingerprint([*map(_settings, rules)])]
    if not (method.own or is_built_in(method)) and any(rule.algorithm for rule in rules):
        return None  # A hand-built method's algorithm is never traced.
    if holds_own_code(method):
        try:
            with jax.enable_x64(experiment.dtype == np.float64):
                prints += _code(rules, experiment)
            prints += _own_algorithm(experiment, index) if method.own else []
        except Exception:  # It is the user's code, and the engine says what is wrong with it.
            return None
    return combined(prints)


def statistics_fingerprints(experiment: Experiment) -> dict[str, np.ndarray | None]:
    """Fingerprints of the user's "statistics" and "peaks". None for code that cannot be read."""

    def of(name: str) -> np.ndarray | None:
        by_size = (getattr(own, name) for own in experiment.staged_own.values())
        try:
            return fingerprint([*map(code.of_staged, by_size)], EXACT[experiment.dtype])
        except code.Opaque:
            return None

    return {name: of(name) for name, each in experiment.own._asdict().items() if each}


def _settings(part: Rule | Decay) -> list[tuple[str, object]]:
    """The numbers and words that are set. A new field, unset, then changes no fingerprint."""
    values = {field.name: getattr(part, field.name) for field in fields(part)}
    values |= {f"number {name}": x for name, x in values.pop("numbers", {}).items()}
    return [
        (name, value if isinstance(value, str) else np.asarray(value, float))
        for name, value in sorted(values.items())
        if name not in CALLABLES and value is not None and value is not False
    ]


def _code(rules: list[Rule], experiment: Experiment) -> list[np.ndarray]:
    """The fingerprints of each rule's schedule and transformation. Shared ones are read once."""
    theta = np.zeros(experiment.dim, experiment.dtype)
    schedules, transforms, prints = {}, {}, []
    for rule in rules:
        schedule, updates = rule.schedule, -(-experiment.steps // int(rule.thin or 1))
        if isinstance(schedule, Decay):  # Its few numbers say all.
            prints.append(fingerprint(_settings(schedule)))
        else:
            if (key := (id(schedule), updates)) not in schedules:
                schedules[key] = fingerprint(_schedule(schedule, updates, theta[0]))
            prints.append(schedules[key])
        if id(rule.transform) not in transforms:
            transforms[id(rule.transform)] = fingerprint(_transform(rule.transform, theta))
        prints.append(transforms[id(rule.transform)])
    return prints


def _own_algorithm(experiment: Experiment, index: int) -> list[np.ndarray]:
    """The fingerprints of a custom method's functions, and of what it is measured from."""
    algorithms = dict.fromkeys(rule.update for rules in experiment.rules for rule in rules[index])
    functions = [[*map(code.of_staged, (x.step, x.memory, x.output))] for x in algorithms]
    parts = functions, [*map(_fixed_point, experiment.solutions_of(index))]
    return [fingerprint(part, EXACT[experiment.dtype]) for part in parts]


def _fixed_point(solution: Solution) -> object:
    if isinstance(solution, Projected):  # The problem and λ decide it.
        return float(solution.lam)
    if (theta := solution.theta_star) is None:
        return None
    # Shifted away from 0, where a solver's rounding would decide an entry's sign and logarithm.
    size = float(np.abs(theta).max())
    return [size, 2 + theta / (size or 1)]


def _transform(transform: "GradientTransformation | None", theta: np.ndarray) -> list[object]:
    if transform is None:
        return []
    state = jax.eval_shape(transform.init, theta)
    return [
        code.of_function(transform.init, theta),
        code.of_function(transform.update, theta, state, theta),
    ]


def _schedule(schedule: Callable[..., ArrayLike], updates: int, time: np.floating) -> object:
    """A schedule's trace; or if it cannot be traced, its value at each update."""
    try:
        return code.of_function(schedule, time)
    except (TypeError, IndexError):  # It uses math, NumPy, `if` or a list.
        if updates > MAX_TABULATED:
            raise
        return np.fromiter(map(schedule, range(updates)), float, updates)
