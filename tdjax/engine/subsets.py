"""Some of an experiment's problems and variants, as an experiment of their own."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from tdjax.engine.experiment import Experiment, if_random
from tdjax.problem.start import normal


def problem(experiment: Experiment, chain: int, matrix: int) -> Experiment:
    """The experiment on one chain and matrix, with no axes. `part` gives it methods and axes."""
    return only(experiment, {"mrp": chain, "features": matrix}).part(axes={})


def arguments_of(experiment: Experiment, chain: int, matrix: int, variant: int) -> dict[str, Any]:
    """The arguments that pose one variant's problem alone, for `simulate` or a study."""
    facts, method = experiment.facts[chain][matrix], experiment.variants[variant]
    mean, scales = experiment.theta0[chain][matrix], experiment.theta0_scale
    return {
        "mrp": facts.mrp,
        "phi": facts.phi if method.takes_features else None,
        "method": method,
        "steps": experiment.steps,
        "theta0": normal(mean, scales[chain][matrix]) if scales else mean,
        "start": "stationary" if experiment.sampling == "iid" else experiment.start_laws[chain],
    }


def positions(
    experiment: Experiment, picks: Mapping[str, Any]
) -> tuple[list[int], list[int], list[int]]:
    """The chains, matrices and variants at a position, or a list of them, along some axes."""
    kept = {x: np.ravel(picks.get(x, range(len(labels)))) for x, labels in experiment.axes.items()}
    chains, matrices = (kept.pop(name, np.zeros(1, int)) for name in ("mrp", "features"))
    variants = np.arange(experiment.grid[2]).reshape([len(experiment.axes[name]) for name in kept])
    return chains.tolist(), matrices.tolist(), variants[np.ix_(*kept.values())].ravel().tolist()


def only(experiment: Experiment, picks: Mapping[str, Any]) -> Experiment:
    """The picked variants alone. As with `isel`, one position drops its axis; a list keeps it."""
    chains, matrices, variants = positions(experiment, picks)

    def problems(rows: list[list[Any]]) -> list[list[Any]]:
        return [[rows[k][matrix] for matrix in matrices] for k in chains]

    labels = {name: x[picks.get(name, slice(None))] for name, x in experiment.axes.items()}
    axes, methods = {name: x for name, x in labels.items() if np.ndim(x)}, experiment.methods
    if "method" in picks:
        methods = [experiment.variants[index] for index in variants]
    elif "method" not in experiment.axes:
        swept = {x: axes[x] if x in axes else labels[x].item() for x in methods[0].sweep}
        methods = [replace(methods[0], arguments={**methods[0].arguments, **swept})]
    return experiment.part(
        facts=problems(experiment.facts),
        methods=methods,
        axes=axes,
        theta0=problems(experiment.theta0),
        theta0_scale=experiment.theta0_scale and if_random(problems(experiment.theta0_scale)),
        start_laws=[experiment.start_laws[k] for k in chains],
        numbers={name: number for name, number in experiment.numbers.items() if name in axes},
    )
