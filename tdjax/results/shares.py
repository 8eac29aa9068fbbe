"""How much of its initial error each variant has left, and which have barely moved."""

from functools import cache
from itertools import chain
from typing import NamedTuple

import numpy as np
import xarray as xr

from tdjax.engine.experiment import Experiment
from tdjax.methods.literature.thinned import THINNED
from tdjax.problem.algebra.blas import one_blas_thread
from tdjax.problem.errors import InputError
from tdjax.problem.solutions import Solution
from tdjax.results.identity.rules import holds_own_code

BARELY_MOVED = 0.5, 1.5  # shares left; past the second, the error has grown
MOST_DRAWS, LEAST_DRAWS, DRAWN_NUMBERS = 2**15, 16, 2**20  # of a random θ_0


class Start(NamedTuple):
    initial: float  # the error at θ_0, or its median over a random one
    floor: float  # the least that any θ has
    removable: float  # their difference; NaN if that is only rounding


def share_left(experiment: Experiment, medians: xr.Dataset) -> xr.Dataset:
    statistic, dims = medians.attrs["statistic"], [*experiment.axes]
    if statistic not in experiment.errors:
        raise InputError(
            f"statistic: {statistic} is no error of θ, so it has no share left. Choose from "
            f"{', '.join(experiment.errors)}."
        )
    columns = np.reshape(np.transpose(_starts(experiment, statistic)), (3, *experiment.shape))
    initial, floor, removable = (xr.Variable(dims, column) for column in columns)
    shares = ((medians.drop_vars("quantile") - floor) / removable).clip(min=0)
    about = medians.attrs | {"estimand": "share left in the median run"}
    return shares.assign_coords(initial=initial, floor=floor).assign_attrs(about)


def _starts(experiment: Experiment, statistic: str) -> list[Start]:
    """Where each variant's error begins."""

    @cache
    def start(solution: Solution, model: int, matrix: int) -> Start:
        form, theta0 = solution.quadratic(statistic), experiment.theta0[model][matrix][None]
        if experiment.theta0_scale is not None:
            theta0 = theta0 + experiment.theta0_scale[model][matrix] * draws(solution.dim)
        removable = np.median(form._replace(floor=0.0).at(theta0)).item()
        rounding = form.rounding(experiment.dtype) + form.floor * np.finfo(experiment.dtype).eps
        return Start(
            form.floor + removable, form.floor, removable if removable > rounding else np.nan
        )

    draws = cache(_standard_normals)
    with one_blas_thread():
        return [
            start(solution, model, matrix)
            for model, matrix in np.ndindex(experiment.grid[:2])
            for solution in experiment.solutions[model][matrix]
        ]


def _standard_normals(dim: int) -> np.ndarray:
    count = np.clip(DRAWN_NUMBERS // dim, LEAST_DRAWS, MOST_DRAWS)
    return np.random.default_rng(0).standard_normal((count, dim))


def made_no_update(experiment: Experiment) -> np.ndarray:
    """For each variant, whether its thinning drops every transition."""
    gaps = []
    for facts in chain(*experiment.facts):
        for method in experiment.methods:
            if method.name in THINNED and not holds_own_code(method):  # It may derive its gap.
                gap = method.rule(facts, experiment.steps)[0].thin
            else:
                gap = method.arguments.get("thin")
            gaps += [(gap or 1) > experiment.steps] * len(method.variants)
    return np.reshape(gaps, experiment.shape)
