"""The coordinates of a result: its axes, and what a reader must know about each variant."""

from collections.abc import Callable, Mapping
from functools import cache
from itertools import chain
from numbers import Real
from operator import methodcaller

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from tdjax.engine.experiment import Experiment
from tdjax.methods.guarantees import theorem
from tdjax.problem.algebra import linear
from tdjax.results.intervals import Arrays


def coordinate_arrays(experiment: Experiment) -> Arrays:
    """A result's coordinates. `interim` is true before the horizon, for a method tuned to it."""
    axes, steps = experiment.axes, experiment.checkpoints
    tuned = _by_variant(experiment, lambda used: "steps" in used)
    by_method = tuned.any(tuple(k for k, name in enumerate(axes) if name != "method"))
    interim = np.logical_and.outer(by_method, steps < experiment.steps)
    found: Arrays = {name: ([name], labels) for name, labels in (axes | {"step": steps}).items()}
    found["interim"] = ["method", "step"][-interim.ndim :], interim
    return {**found, **other_labels(experiment)}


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
    """Whether the labels are only the 0, 1, 2 of a plain list."""
    return labels.dtype.kind == "i" and np.array_equal(labels, np.arange(len(labels)))


def shown_by(dataset: xr.Dataset | xr.DataArray, dim: str) -> str:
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
    """Whether the models or the features have labels other than their positions."""
    problems = (x for name, x in experiment.axes.items() if name in {"mrp", "features"})
    return not all(map(are_positions, problems))


def inputs(experiment: Experiment) -> xr.Dataset:
    """The numbers that each variant needed, given or derived; NaN where it needed none.

    A swept number is a coordinate instead.
    """
    used = (used for by_method in experiment.resolved for row in by_method for _, used in row)
    numeric = (
        name for each in used for name, x in each.items() if isinstance(x, Real | np.ndarray)
    )
    dims = list(experiment.axes)
    names = dict.fromkeys(name for name in numeric if name not in dims)
    found = {name: _by_variant(experiment, methodcaller("get", name, np.nan)) for name in names}
    return xr.Dataset({name: (dims, x) for name, x in found.items()}, experiment.axes)


def theta_star(experiment: Experiment) -> xr.DataArray | None:
    """Each variant's θ*, padded with NaN to the length of the longest."""
    if not experiment.has_theta_star:
        return None
    solutions = (each for row in chain(*experiment.solutions) for each in row)
    found = [each.theta_star for each in solutions if each.theta_star is not None]
    values = linear.padded(found).reshape(*experiment.shape, -1)
    coords = {**experiment.axes, **other_labels(experiment)}
    return xr.DataArray(values, coords, (*experiment.axes, "coordinate"), "theta_star")


def covered(experiment: Experiment) -> xr.Dataset:
    """Whether the paper's bound covers each variant, and why or why not."""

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


def _by_variant(
    experiment: Experiment, read: Callable[[Mapping[str, ArrayLike]], ArrayLike]
) -> np.ndarray:
    """`read` of the inputs that each variant needed, in the shape of the swept dimensions."""
    values = [
        np.hstack([np.broadcast_to(read(used), rule.scale.shape) for rule, used in by_matrix])
        for by_method in experiment.resolved
        for by_matrix in zip(*by_method, strict=True)
    ]
    return np.reshape(values, experiment.shape)
