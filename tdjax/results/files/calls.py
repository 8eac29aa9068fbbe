"""An experiment's methods as JSON and arrays, and back. Each is the call that made it."""

import inspect
from collections.abc import Mapping
from contextlib import suppress
from itertools import chain
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np
import xarray as xr

from tdjax import methods
from tdjax.engine.experiment import Experiment
from tdjax.methods.inputs.per_problem import PerProblem
from tdjax.methods.method import FACTOR, Method, Solver
from tdjax.problem import solutions
from tdjax.problem.algebra import linear
from tdjax.problem.analysis import Facts
from tdjax.problem.errors import InputError
from tdjax.problem.solutions import Solution
from tdjax.problem.solutions.projected import Projected
from tdjax.results.files.netcdf import Header
from tdjax.results.identity.rules import CODE, is_built_in, plain_arguments
from tdjax.results.intervals import Arrays
from tdjax.results.origin import NO_CODE


def absent(*_: object) -> NoReturn:
    """What a loaded experiment has in place of a user's function."""
    raise InputError(NO_CODE)


ABSENT_TRANSFORM = SimpleNamespace(init=absent, update=absent)


def stored(experiment: Experiment) -> tuple[list[Header], xr.Dataset]:
    arrays: Arrays = {}

    def in_json(value: object) -> object:
        """An array goes beside the JSON, which names it."""
        if not isinstance(value, np.ndarray):
            return value
        name = f"array_{len(arrays)}"
        arrays[name] = [f"{name}_axis_{k}" for k in range(value.ndim)], value
        return {"array": name}

    abouts = []
    for index, method in enumerate(experiment.methods):
        arguments = {key: in_json(value) for key, value in plain_arguments(method).items()}
        about = {"name": method.name, "arguments": arguments, "built_in": is_built_in(method)}
        if method.own:
            lams, thetas = _fixed_points(experiment.solutions_of(index))
            about["own"] = {"lam": in_json(lams), "theta_star": in_json(thetas)}
        abouts.append(about)
    return abouts, xr.Dataset(arrays)


def _fixed_points(found: list[Solution]) -> tuple[np.ndarray | None, np.ndarray | None]:
    """A custom method's λs, if it is measured from TD(λ)'s θ*; or else its θ*s, NaN if none."""
    if lams := [each.lam for each in found if isinstance(each, Projected)]:
        return np.array(lams, float), None
    thetas = [np.full(x.dim, np.nan) if x.theta_star is None else x.theta_star for x in found]
    return None, linear.padded(thetas)


def restored(about: Header, arrays: xr.Dataset, facts: list[list[Facts]]) -> Method:
    """A stored method. If this tdjax cannot build it, it keeps its arguments but cannot run."""

    def from_json(key: str, value: Any) -> Any:
        if value == CODE:
            return ABSENT_TRANSFORM if key == "transform" else absent
        if isinstance(value, dict):
            numbers = value.get("by_problem")
            return PerProblem(numbers) if numbers else arrays[value["array"]].to_numpy()
        return np.array(value) if isinstance(value, list) else value

    name, arguments = about["name"], {k: from_json(k, x) for k, x in about["arguments"].items()}
    if about["built_in"] and name in methods.__all__:
        with suppress(AttributeError, TypeError, ValueError):
            if isinstance(method := _built(name, **arguments), Method):
                return method
    method = Method(name, arguments, absent)
    if "own" not in about:
        return method
    solve = _solver(method, facts, **{k: from_json(k, x) for k, x in about["own"].items()})
    return Method(name, arguments, absent, solve=solve, own=True)


def _built(name: str, /, method: str | None = None, **arguments: Any) -> Method:
    """The built-in method `name`. If it wraps another `method`, the arguments are that one's."""
    if (factor := arguments.pop(FACTOR, None)) is not None:
        return _built(name, method, **arguments).with_stepsize(factor)
    build = getattr(methods, name)
    if method is not None:
        return build(_built(method, **arguments))
    takes = inspect.signature(build).parameters
    return build(**{key: x for key, x in arguments.items() if x is not None or key in takes})


def _solver(
    method: Method, problems: list[list[Facts]], lam: np.ndarray | None, theta_star: np.ndarray
) -> Solver:
    """A solver that looks up what `_fixed_points` stored, and so knows only these problems."""

    def key(facts: Facts, arguments: Mapping[str, object]) -> tuple[object, ...]:
        return facts, *(arguments[name] for name in swept)

    swept, variants = method.sweep, method.variants
    keys = [key(facts, each.arguments) for facts in chain(*problems) for each in variants]
    found = dict(zip(keys, theta_star if lam is None else lam, strict=True))

    def solve(facts: Facts, arguments: Mapping[str, object]) -> Solution:
        if (value := found.get(key(facts, arguments))) is None:
            absent()
        if lam is not None:
            return solutions.td(facts, value)
        value = value[: facts.dim]
        return solutions.given(facts, None if np.isnan(value).any() else value)

    return solve
