"""The coordinates of a result: its axes, and what a reader must know about each variant."""

from collections.abc import Callable
from functools import cache
from itertools import chain
from numbers import Real
from operator import methodcaller
from typing import Any

import numpy as np
import xarray as xr

from tdjax.engine.experiment import Experiment
from tdjax.methods.guarantees import theorem
from tdjax.problem.algebra import linear


def coordinates(experiment: Experiment) -> xr.Coordinates:
    """`interim` marks the checkpoints before the horizon of a method that is tuned for it."""
    step = xr.DataArray(experiment.checkpoints, dims="step")
    tuned = _by_variant(experiment, lambda used: "steps" in used)
    tuned = tuned.any([name for name in tuned.dims if name != "method"])
    interim = tuned & (step < experiment.steps)
    labels = {**experiment.axes, "step": step, "interim": interim.variable}
    return xr.Dataset(coords=labels | other_labels(experiment)).coords


def other_labels(experiment: Experiment) -> dict[str, tuple[str, np.ndarray]]:
    """Each model's `gamma`, and a family's swept number under its own name, if that is free."""
    axes, taken = experiment.axes, {*experiment.axes, *experiment.own.names}
    found = {
        name: (dim, axes[dim]) for dim, name in experiment.numbers.items() if name not in taken
    }
    if "mrp" in axes:
        found["gamma"] = "mrp", np.array([mrp.gamma for mrp in experiment.mrps])
    return found


def are_positions(labels: np.ndarray) -> bool:
    """Whether they are the 0, 1, 2 of a plain list."""
    return labels.dtype.kind == "i" and np.array_equal(labels, np.arange(len(labels)))


def shown_by(dataset: Any, dim: str) -> str:
    """The coordinate that tells a reader most about the positions along `dim`."""
    labels = dataset[dim].to_numpy()
    others = {str(name): x.to_numpy() for name, x in dataset.coords.items() if x.dims == (dim,)}
    if dim not in {"mrp", "features"}:
        return dim
    if named := [name for name, x in others.items() if name != dim and np.array_equal(x, labels)]:
        return named[0]
    by_gamma = are_positions(labels) and len(set(others.get("gamma", ()))) == len(labels)
    return "gamma" if by_gamma else dim


def is_labelled(experiment: Experiment) -> bool:
    problems = (x for name, x in experiment.axes.items() if name in {"mrp", "features"})
    return not all(map(are_positions, problems))


def inputs(experiment: Experiment) -> xr.Dataset:
    """The numbers that each variant needed, given or derived; NaN where it needed none.

    One that is swept is a coordinate.
    """
    used = (used for by_method in experiment.resolved for row in by_method for _, used in row)
    numeric = (
        name for each in used for name, x in each.items() if isinstance(x, Real | np.ndarray)
    )
    names = dict.fromkeys(name for name in numeric if name not in experiment.axes)
    found = {name: _by_variant(experiment, methodcaller("get", name, np.nan)) for name in names}
    return xr.Dataset(found, experiment.axes)


def theta_star(experiment: Experiment) -> xr.DataArray | None:
    """NaN past the end of one that is shorter than another."""
    if not experiment.has_theta_star:
        return None
    found: list[Any] = [each.theta_star for row in chain(*experiment.solutions) for each in row]
    values = linear.padded(found).reshape(*experiment.shape, -1)
    coords = {**experiment.axes, **other_labels(experiment)}
    return xr.DataArray(values, coords, (*experiment.axes, "coordinate"), "theta_star")


def coverage(experiment: Experiment) -> xr.Dataset:
    @cache  # The features matter only if they are dependent.
    def verdicts(model: int, matrix: int) -> list[theorem.Coverage]:
        facts, drawn = experiment.facts[model][matrix], experiment.theta0_scale is not None
        return [
            theorem.coverage(each, facts, experiment.sampling, random_start=drawn)
            for each in experiment.variants
        ]

    grid = []
    for model, row in enumerate(experiment.facts):
        reasons = [facts.why_dependent for facts in row]
        grid += [verdict for each in reasons for verdict in verdicts(model, reasons.index(each))]

    def field(index: int) -> tuple[list[str], np.ndarray]:
        return list(experiment.axes), np.reshape([each[index] for each in grid], experiment.shape)

    return xr.Dataset({"covered": field(0), "reason": field(1)}, experiment.axes)


def _by_variant(experiment: Experiment, read: Callable[[dict[str, Any]], Any]) -> xr.DataArray:
    def row(results: list[Any]) -> np.ndarray:
        return np.array([np.broadcast_to(read(used), rule.scale.shape) for rule, used in results])

    grid = np.array([np.hstack([*map(row, by_method)]) for by_method in experiment.resolved])
    return xr.DataArray(grid.reshape(experiment.shape), experiment.axes, list(experiment.axes))
