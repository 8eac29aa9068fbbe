"""Built-in models and features by name, as the command line spells them: "garnet:states=100"."""

import inspect
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

import numpy as np

from tdjax.problem import chains, features
from tdjax.problem.algebra import Matrix
from tdjax.problem.errors import InputError
from tdjax.problem.mrp import MRP
from tdjax.problem.paths import FilePath
from tdjax.problem.sweeps import Sweep

GYM = "gym:"

Made = TypeVar("Made")

MODELS: dict[str, Callable[..., MRP]] = {name: getattr(chains, name) for name in chains.__all__}
FEATURES: dict[str, Callable[..., Matrix]] = {
    name: getattr(features, name)
    for name in features.__all__
    if name not in {"stack", "baird_theta0"}
}
USUAL_FEATURES = {
    "garnet": "gaussian",
    "boyan": "hat",
    "lazy_ring": "fourier",
    "birth_death": "polynomial",
    "baird": "baird",
    "collision": "collision",
}


def is_builtin_model(spec: str) -> bool:
    return spec.startswith(GYM) or _name(spec) in MODELS


def is_builtin_features(spec: str) -> bool:
    return _name(spec) in FEATURES


def builtin_model(
    spec: str,
    gamma: float | None = None,
    policy: FilePath | None = None,
    target_policy: FilePath | None = None,
    first_action: int | None = None,
) -> tuple[MRP | Sweep[MRP], Any]:
    """The model or the sweep that `spec` names, and its usual features.

    The policies are for "gym:ID" models.
    """
    given: dict[str, Any] = {} if gamma is None else {"gamma": gamma}
    both = {"policy": policy, "target_policy": target_policy}
    policies = {name: source for name, source in both.items() if source is not None}
    if spec.startswith(GYM):
        env = spec.removeprefix(GYM)
        if policies:
            from tdjax.problem.read import read_policies

            given |= read_policies(policies, MRP.from_gymnasium(env), first_action)
        mrp = MRP.from_gymnasium(env, **given)
    else:
        build = _builder(spec, MODELS, "model", also=", gym:ID")
        if policies:
            raise InputError(
                f"{min(policies)}: {_name(spec)} leaves no actions to choose. Leave it out."
            )
        settings = _settings(spec, build)
        if gamma is not None and settings.get("gamma", gamma) != gamma:
            raise InputError(f"gamma: found both {gamma} and {spec!r}. Give the discount once.")
        mrp = build(**settings | given)
    return mrp, builtin_features(USUAL_FEATURES.get(_name(spec), "tabular"), mrp)


def for_each(models: MRP | Sweep[MRP], make: Callable[[MRP], Made]) -> Made | dict[float, Made]:
    """What `make` gives for one model, or for a sweep a dict of that by label."""
    if not isinstance(models, Sweep):
        return make(models)
    if len(by_label := dict(zip(models.values or (), models, strict=True))) < len(models):
        raise InputError(f"{models.name}: found {models.values}. Give each value once.")
    return {label: make(mrp) for label, mrp in by_label.items()}


def builtin_features(spec: str, mrp: MRP | Sweep[MRP]) -> Any:
    """The features that `spec` names. A default `dim` shrinks to fit a small model."""
    if isinstance(mrp, Sweep):
        return for_each(mrp, partial(builtin_features, spec))
    build = _builder(spec, FEATURES, "features")
    settings, takes = _settings(spec, build), inspect.signature(build).parameters
    visited = np.zeros(mrp.n_states, dtype=bool)
    if "dim" in takes or "visited" in takes:
        visited[np.concatenate(mrp.classes.closed)] = True
    for size in {"dim", "tiles"} & takes.keys():
        settings.setdefault(size, min(takes[size].default, int(visited.sum())))
    if "visited" in takes:
        settings["visited"] = visited
    return build(mrp if "mrp" in takes else mrp.n_states, **settings)


def usual_theta0(
    model: str, features_spec: str | None, mrp: MRP | Sweep[MRP]
) -> np.ndarray | dict[float, np.ndarray] | None:
    """Baird's θ₀ for his model with his features. Any other built-in starts at 0, given as None."""
    is_baird = _name(model) == _name(features_spec or "baird") == "baird"
    return for_each(mrp, lambda x: features.baird_theta0(x.n_states)) if is_baird else None


def _name(spec: str) -> str:
    return spec.partition(":")[0].strip().lower().replace("-", "_")


def _builder(
    spec: str, table: Mapping[str, Callable[..., Made]], kind: str, also: str = ""
) -> Callable[..., Made]:
    if _name(spec) not in table:
        raise InputError(
            f"{kind}: nothing built in is called {spec.partition(':')[0]!r}. "
            f"Choose from {', '.join(table)}{also}."
        )
    return table[_name(spec)]


def _settings(spec: str, build: Callable[..., object]) -> dict[str, Any]:
    """The numbers after the colon, by name. Several values of one are a list."""
    valid = [
        p for p in inspect.signature(build).parameters if p not in {"n_states", "mrp", "visited"}
    ]
    lists, key = dict[str, list[float]](), ""
    for item in filter(str.strip, spec.partition(":")[2].split(",")):
        name, equals, text = (part.strip() for part in item.partition("="))
        if key and not equals and not name[:1].isalpha():  # another value of the last number
            text = name
        elif (key := name.replace("-", "_")) not in valid:
            raise InputError(
                f"{spec}: {_name(spec)} has no parameter {key!r}. "
                f"It takes {', '.join(valid) or 'none'}."
            )
        elif key in lists:
            raise InputError(f"{spec}: {key} is set twice. Set it once.")
        if key in lists and re.fullmatch(r"0\d+", text):
            raise InputError(f"{spec}: a comma begins another value. Write 1000, and not 1,000.")
        try:
            number = int(text) if text.replace("_", "").isdecimal() else float(text)
        except ValueError:
            raise InputError(f"{spec}: {key} needs a number, but found {text!r}.") from None
        lists.setdefault(key, []).append(number)
    return {key: values if len(values) > 1 else values[0] for key, values in lists.items()}
