"""`moments`: from an experiment to a Dataset of its exact moments."""

import numpy as np
import xarray as xr

from tdjax.engine.arguments import Checkpoints, Features, Methods, Models, Starts, Theta0s
from tdjax.engine.experiment import Experiment
from tdjax.methods.numerics.precision import default_promotion, float64_device
from tdjax.problem.algebra import linear
from tdjax.problem.quadratics import Quadratic
from tdjax.results.labels import other_labels
from tdjax.simulation.progress import progress
from tdjax.studies.moments.part import Part
from tdjax.studies.moments.refusals import checked_work, require_recursion


def moments(
    mrp: Models,
    phi: Features,
    method: Methods,
    *,
    steps: int,
    checkpoints: Checkpoints = 40,
    theta0: Theta0s = None,
    start: Starts = "stationary",
    sampling: str = "markov",
) -> xr.Dataset:
    """The exact mean of each error, and the exact mean and covariance of θ, by step and sweep.

    The errors are those of `simulate(record="errors")`, and infinite once a moment overflows.
    `bias` and `variance` are the parts of the mean potential that come from the output's mean and
    from its covariance. `theta_mean` and `theta_cov` are the output's, and `last_theta_mean` and
    `last_theta_cov` those of θ_T.

    Args:
        method: one whose step is affine and has no trace, such as TD(0), or TDC with lam=0.
        mrp, phi, steps, checkpoints, theta0, start, sampling: as for `simulate`.

    >>> import tdjax
    >>> coin = tdjax.MRP([[0.5, 0.5], [0.5, 0.5]], [1, -1], gamma=0.5)
    >>> exact = moments(coin, [[1], [1]], tdjax.methods.td(0.5, "last"), steps=2)
    >>> exact.param_error.values
    array([0.25    , 0.390625])
    """
    experiment = Experiment.of(
        mrp,
        phi,
        method,
        steps=steps,
        checkpoints=checkpoints,
        theta0=theta0,
        start=start,
        sampling=sampling,
        record="errors",
    )
    times, variants = experiment.checkpoints, []
    with float64_device(), default_promotion():
        places = np.ndindex(*experiment.grid[:2], len(experiment.methods))
        parts = [Part.of(experiment, *place) for place in places]
        require_recursion(parts)
        with progress(checked_work(experiment, parts)) as done:
            for part in parts:
                found = part.follow(times.tolist(), done)
                for solution, rows in zip(part.solutions, found, strict=True):
                    forms = {name: solution.quadratic(name) for name in experiment.errors}
                    variants.append(_variables(forms, *map(np.array, zip(*rows, strict=True))))

    dims, variables = (*experiment.axes, "step", "coordinate", "other_coordinate"), {}
    for name in variants[0]:
        values = linear.padded([each[name] for each in variants])
        values = values.reshape(experiment.shape + values.shape[1:])
        variables[name] = dims[: values.ndim], values
    return xr.Dataset(variables, {**experiment.axes, **other_labels(experiment), "step": times})


def _variables(
    forms: dict[str, Quadratic],
    mean: np.ndarray,
    cov: np.ndarray,
    last_mean: np.ndarray,
    last_cov: np.ndarray,
) -> dict[str, np.ndarray]:
    """One variant's variables of the Dataset, each by step."""
    errors, parts = {}, {}
    with np.errstate(all="ignore"):
        for name, form in forms.items():
            matrix, error = form.dense(), mean - form.centre
            bias = (error @ matrix * error).sum(1) + form.floor
            variance = (cov * matrix).sum((1, 2))
            errors[name] = bias + variance
            if name == "potential":
                parts = {"bias": bias, "variance": variance}
    errors = {k: np.where(np.isfinite(x), x.clip(0), np.inf) for k, x in (errors | parts).items()}
    vectors = {"theta_mean": mean, "theta_cov": cov}
    return errors | vectors | {"last_theta_mean": last_mean, "last_theta_cov": last_cov}
