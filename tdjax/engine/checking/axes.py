"""The models, features and methods of a call, as the labelled dimensions of its result."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from tdjax.engine.arguments import FeatureMatrix, Features, Methods, Models
from tdjax.methods.method import Method
from tdjax.problem import features
from tdjax.problem.analysis import Facts, analyze
from tdjax.problem.errors import InputError, listing
from tdjax.problem.mrp import MRP
from tdjax.problem.sweeps import Stack, Sweep

MAX_COMPACTED = 5000  # dense features that are searched for their zeros


class Axis(NamedTuple):
    """The models, the feature matrices or the methods of a call, and their labels."""

    members: list[Any]
    labels: np.ndarray | None  # None for a lone member, which makes no dimension
    keyed: bool = False  # whether the labels say more than the positions do
    number: str | None = None  # the name of the number that a family's sweep varies, such as "tau"

    @property
    def keys(self) -> list[Any]:
        return self.labels.tolist() if self.keyed and self.labels is not None else []

    def keys_match(self, value: object) -> bool:
        """Whether `value` is a dict that has some of these labels as keys."""
        return isinstance(value, Mapping) and not set(self.keys).isdisjoint(value)

    def spread(self, argument: str, value: Any) -> list[Any]:
        """For each member: its entry in a dict by these labels, or else the one `value`."""
        if not self.keys_match(value):
            return [value] * len(self.members)
        if set(value) != set(self.keys):
            raise InputError(
                f"{argument}: found the keys {listing([*value], repr)}. Give one entry for each of "
                f"{listing(self.keys, repr)}, and no other."
            )
        return [value[key] for key in self.keys]

    def each(self, function: Callable[..., Any], *columns: Iterable[Any]) -> list[Any]:
        """`function` of each member's entries in the columns. A refusal names its label."""
        found: list[Any] = []
        try:
            found.extend(map(function, *columns))
        except InputError as error:
            if not self.keyed:
                raise
            raise InputError(f"{error} This concerns {self.keys[len(found)]!r}.") from None
        return found


def models_of(mrp: Models) -> Axis:
    example = "tdjax.MRP(P, rewards, gamma) or tdjax.read_mrp(path, gamma=...)"
    return _of_kind("mrp", mrp, MRP, example)


def methods_of(method: Methods) -> tuple[list[Method], dict[str, np.ndarray]]:
    """The methods, and their dimensions: the swept numbers of a lone method, or else `method`."""
    example = "tdjax.methods.td(0.1) or, for your own step, tdjax.methods.custom(step, 0.1)"
    given = _of_kind("method", method, Method, example)
    if given.labels is None:
        return given.members, given.members[0].sweep
    labels = _keyed(given.keys, given.members) if given.keyed else _named(given.members)
    return given.members, {"method": apart(labels)}


def analyzed(phi: Features, models: Axis) -> tuple[list[list[Facts]], Axis]:
    """The facts of each model with each of its feature matrices, and the axis of those matrices."""

    def of_model(mrp: MRP, matrices: Axis) -> list[Facts]:
        return matrices.each(partial(analyze, mrp), matrices.members)

    by_model = _matrices_by_model(phi, models)
    return models.each(of_model, models.members, by_model), by_model[0]


def _matrices_by_model(phi: Features, models: Axis) -> list[Axis]:
    """The feature matrices of each model. All models must give theirs the same labels."""
    sizes = [mrp.n_states for mrp in models.members]
    if models.keys_match(phi):
        found = [*map(_matrices, models.spread("phi", phi), sizes)]
        if any(not np.array_equal(np.array(x.labels), np.array(found[0].labels)) for x in found):
            raise InputError(
                "phi: the models' stacks differ in length or in labels. Give each model one "
                "matrix, or each the same sweep."
            )
        return found
    if phi is not None and len(set(sizes)) > 1:
        raise InputError(
            f"mrp: found chains of {sizes} states, which cannot share their features. Pass the "
            "models as a dict, and phi as a dict with the same keys, or None."
        )
    by_size = {size: _matrices(phi, size) for size in set(sizes)}
    return [by_size[size] for size in sizes]


def start_laws(start: Any, models: Axis) -> list[np.ndarray]:
    """Each model's law of the first state. A dict is by state, unless its keys label models."""
    shared = None
    if models.keys_match(start):
        with suppress(InputError):
            shared = [mrp.start_law(start) for mrp in models.members]
    if shared and set(start) == set(models.keys):
        raise InputError(
            f"start: the keys {listing([*start], repr)} name both models and states. Give each "
            "model its own law, as in {model: {state: probability}}."
        )
    return shared or models.each(MRP.start_law, models.members, models.spread("start", start))


def _axis(argument: str, value: Any) -> Axis:
    """From a dict, a family's sweep or a list."""
    if isinstance(value, Mapping):
        return Axis([*value.values()], _labels(argument, [*value]), keyed=True)
    values = value.values if isinstance(value, Sweep | Stack) else None
    if values and len(set(labels := np.array(values).tolist())) == len(values):
        return Axis(list(value), np.array(labels), keyed=True, number=value.name)
    return Axis(list(value), np.arange(len(value)))


def _labels(argument: str, keys: list[Any]) -> np.ndarray:
    is_text = all(isinstance(key, str) and key and key.isprintable() for key in keys)
    are_numbers = all(isinstance(key, Real) and not isinstance(key, bool) for key in keys)
    labels = np.array(keys if is_text or are_numbers else None)
    if not keys or labels.dtype.kind not in "Uif" or labels.tolist() != keys:
        raise InputError(
            f"{argument}: found the keys {keys!r:.60}. They label a dimension, so make them all "
            "printable text, or all numbers."
        )
    return labels


def _of_kind(argument: str, value: object, kind: type, example: str) -> Axis:
    several = isinstance(value, Mapping | list | tuple)
    axis = _axis(argument, value) if several else Axis([value], None)
    if not axis.members or not all(isinstance(member, kind) for member in axis.members):
        raise InputError(
            f"{argument}: found {value!r:.60}. Pass one such as {example}. Several go in a list, "
            "or in a dict that labels them."
        )
    return axis


def _matrices(phi: Any, n_states: int) -> Axis:
    is_list = isinstance(phi, list | tuple) and phi and all(np.ndim(x) == 2 for x in phi)
    is_stack = not sparse.issparse(phi) and len(getattr(phi, "shape", ())) == 3 and len(phi)
    if is_stack and not isinstance(phi, Stack):
        phi = np.asarray(phi)
    axis = _axis("phi", phi) if is_list or is_stack or isinstance(phi, Mapping) else None
    if axis and not axis.keyed and len({np.shape(x) for x in axis.members}) > 1:
        axis = axis._replace(members=list(features.stack(axis.members)))
    axis = axis or Axis([phi], None)
    matrices = (features.tabular(n_states) if x is None else x for x in axis.members)
    return axis._replace(members=[*map(_compact, matrices)])


def _compact(phi: FeatureMatrix) -> FeatureMatrix:
    """Features that are nearly all zeros, as tabular ones are, are quicker to solve as sparse."""
    if type(phi) is not np.ndarray or phi.ndim != 2 or phi.dtype != float:
        return phi
    is_mostly_zeros = phi.shape[1] <= MAX_COMPACTED and 200 * np.count_nonzero(phi) < phi.size
    return sparse.csr_array(phi) if is_mostly_zeros else phi


def _keyed(keys: list[Any], methods: list[Method]) -> list[Any]:
    """Each variant's label: its method's key, followed by any numbers that it sweeps."""
    if not any(method.sweep for method in methods):
        return keys
    return [
        ", ".join([str(key), *(f"{name}={variant.arguments[name]:g}" for name in method.sweep)])
        for key, method in zip(keys, methods, strict=True)
        for variant in method.variants
    ]


def _named(methods: list[Method]) -> list[str]:
    """Each variant's label: its name, or its whole call where several share the name."""
    variants = [variant for method in methods for variant in method.variants]
    names = Counter(variant.name for variant in variants)
    return [each.name if names[each.name] == 1 else repr(each) for each in variants]


def apart(labels: list[Any]) -> np.ndarray:
    """The labels made distinct: a repeated one becomes "td #2", "td #3" and so on."""
    seen, found = Counter[Any](), []
    for label in labels:
        seen[label] += 1
        found.append(label if seen[label] == 1 else f"{label} #{seen[label]}")
    return np.array(found)
