"""Some of a result's variants, by their labels."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from tdjax.engine import subsets
from tdjax.engine.experiment import Experiment
from tdjax.problem.errors import InputError, listing
from tdjax.results.exact import Exact
from tdjax.results.labels import other_labels
from tdjax.results.origin import Origin
from tdjax.results.summary.summary import Summary

Picks = dict[str, int | list[int]]  # by dimension: a position, which drops it, or a list of them
Choices = dict[str, tuple[str, np.ndarray]]  # what can be selected by: its dimension and labels


def choices(experiment: Experiment) -> Choices:
    others = other_labels(experiment).items()
    unique = {name: x for name, x in others if len(set(x[1])) == len(x[1])}
    return {name: (name, labels) for name, labels in experiment.axes.items()} | unique


def picks_of(known: Choices, wanted: object, argument: str) -> Picks:
    """The positions of the labels that are `wanted`. A refusal names `argument`."""
    picks = Picks()
    if not isinstance(wanted, Mapping) or wanted.keys() - known.keys():
        swept = ", ".join(known) or "nothing"
        raise InputError(f"{argument}: found {wanted!r}. This result sweeps {swept}.")
    for name, value in wanted.items():
        dim, labels = known[name]
        if dim in picks:
            raise InputError(f"{argument}: {name} selects along {dim} a second time. Leave it out.")
        values = np.atleast_1d(np.array(value, object)).tolist() or [None]
        kept = [*dict.fromkeys(position(argument, name, labels, each) for each in values)]
        picks[dim] = kept if np.ndim(value) else kept[0]
    return picks


def position(argument: str, name: str, labels: np.ndarray, wanted: object) -> int:
    if labels.dtype.kind == "f" and isinstance(wanted, int | float | np.number):
        nearest = int(np.abs(labels - wanted).argmin())
        if math.isclose(labels[nearest], wanted, rel_tol=1e-3):  # as copied from a table
            return nearest
    elif wanted in labels.tolist():
        return labels.tolist().index(wanted)
    known = listing(labels.tolist(), lambda x: f"{x:.4g}" if isinstance(x, float) else str(x), 20)
    raise InputError(f"{argument}: found {wanted!r} for {name}. Choose from {known}.")


def selected(kept: Exact | Summary, origin: Origin, picks: Picks) -> tuple[Exact | Summary, Origin]:
    part = _origin(origin, picks)
    if isinstance(kept, Summary):
        return kept.of_variants(part.experiment, subsets.positions(origin.experiment, picks)), part
    weights = {"coordinate": slice(part.experiment.dim)}  # The rest is padding.
    return Exact(kept.samples.isel(picks | weights, missing_dims="ignore")), part


def _origin(whole: Origin, picks: Picks) -> Origin:
    """The origin of some variants. It has fingerprints only if the code is still what ran."""
    experiment = subsets.only(whole.experiment, picks)
    rules: list[np.ndarray | None] = [None] * len(experiment.methods)
    own = dict.fromkeys(whole.own)
    part = replace(whole, experiment=experiment, rules=rules, own=own, has_code=False)
    with suppress(InputError):
        whole.require_unchanged_code()
        fresh = Origin.of(experiment, whole.seed).with_engines(whole.engines)
        part = fresh if fresh.versions == whole.versions else replace(part, has_code=True)
    coordinates = whole.coordinates.to_dataset().isel(picks).coords
    vars(part).update(coordinates=coordinates, inputs=whole.inputs.isel(picks))
    return part
