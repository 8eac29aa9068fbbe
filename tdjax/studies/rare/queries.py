"""The questions that users ask: a tail, the level of a tail, and the whole curve."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np
import xarray as xr

from tdjax.engine.arguments import Statistic
from tdjax.problem.parameters import finite_numbers, probability
from tdjax.results.planning import LEAST_PROBABILITY
from tdjax.results.rare.question import CURVE, LEVEL, TAIL
from tdjax.studies.rare.batch import estimated


def rare_tail(
    mrp: Any,
    phi: Any,
    method: Any,
    statistic: str,
    level: Any,
    *,
    steps: Any,
    seed: int = 0,
    relative_error: float | None = None,
    seconds: float | None = None,
    theta0: Any = None,
    start: Any = "stationary",
    sampling: str = "markov",
    statistics: Mapping[str, Statistic] | None = None,
    peaks: Mapping[str, Statistic] | None = None,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    part: tuple[int, int] | None = None,
) -> xr.Dataset:
    """P(statistic > level) after `steps` steps, down to 10⁻¹² and below, with 95% limits.

    The result has `estimate`, `lower` and `upper`, with the dimensions of `Result.tail`. Its
    coordinates give the `estimator`, whether the interval is `exact`, and a `note` if the interval
    is wider than was asked. None of the three rises with the level.

    A cell is one model, feature matrix, variant and horizon. Each is estimated as if alone.

    Args:
        mrp, phi, method, theta0, start, sampling: as for `simulate`, sweeps included.
        statistic: "potential", "param_error", "value_error", "true_error", "bellman_error",
            "sup_norm" for the largest norm of any iterate, or a name in `statistics` or `peaks`.
        statistics, peaks: your own, as for `simulate`.
        level: a number, or a list of them.
        steps: a horizon, or a list of them. A method that needs its horizon is set for each.
        seed: it decides the result, unless `seconds` cuts the work short.
        relative_error: the half-width of the interval over the estimate; 0.1 by default.
        seconds: stop after about so long, shared evenly between the cells. Given alone, all of it
            is spent on tighter intervals.
        out: a file to save each finished cell in. The same call carries on from it, and one with
            more levels or horizons extends it.
        overwrite: whether to replace a file of another experiment.
        part: (k, n), to estimate only the share of job k of n, counted from 0. The rest is NaN.
    """
    arguments = dict(locals())
    return estimated(TAIL, finite_numbers("level", arguments.pop("level")), **arguments)


def rare_level(
    mrp: Any,
    phi: Any,
    method: Any,
    statistic: str,
    delta: Any,
    *,
    steps: Any,
    seed: int = 0,
    relative_error: float | None = None,
    seconds: float | None = None,
    theta0: Any = None,
    start: Any = "stationary",
    sampling: str = "markov",
    statistics: Mapping[str, Statistic] | None = None,
    peaks: Mapping[str, Statistic] | None = None,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    part: tuple[int, int] | None = None,
) -> xr.Dataset:
    """The least level that the statistic exceeds with probability at most `delta`, or each of them.

    All else is as for `rare_tail`; `relative_error` is that of the probability at this level.

    >>> from tdjax import MRP, methods
    >>> steady, swept = MRP([[1.0]], [1.0], gamma=0), methods.td([0.5, 0.75], "last")
    >>> rare_level(steady, None, swept, "sup_norm", 0.1, steps=[1, 2]).estimate.values
    array([[0.5   , 0.75  ],
           [0.75  , 0.9375]])
    """
    arguments = dict(locals())
    deltas = finite_numbers("delta", arguments.pop("delta"))
    for each in deltas.ravel().tolist():
        probability("delta", each, LEAST_PROBABILITY)
    return estimated(LEVEL, deltas, **arguments)


def rare_curve(
    mrp: Any,
    phi: Any,
    method: Any,
    statistic: str,
    delta: float = 1e-9,
    *,
    steps: Any,
    seed: int = 0,
    relative_error: float | None = None,
    seconds: float | None = None,
    theta0: Any = None,
    start: Any = "stationary",
    sampling: str = "markov",
    statistics: Mapping[str, Statistic] | None = None,
    peaks: Mapping[str, Statistic] | None = None,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    part: tuple[int, int] | None = None,
) -> xr.Dataset:
    """`rare_tail` at ascending levels, whose tails fall from near 1 to about `delta`.

    There are two or three levels for each power of ten. Each interval holds for its own level.
    If the statistic's largest value is likelier than `delta`, the curve ends just below it.

    Each cell of a grid has its own levels. They lie along `point`, and NaN pads a shorter curve.
    """
    arguments = dict(locals())
    end = probability("delta", arguments.pop("delta"), LEAST_PROBABILITY)
    return estimated(CURVE, np.array(end), **arguments)
