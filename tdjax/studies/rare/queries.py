"""The questions that users ask: a tail, the level of a tail, and the whole curve."""

from collections.abc import Mapping
from os import PathLike

import numpy as np
import numpy.typing as npt
import xarray as xr

from tdjax.engine.arguments import Features, Methods, Models, Starts, Statistic, Theta0s
from tdjax.problem.parameters import finite_numbers, probability
from tdjax.results.planning import LEAST_PROBABILITY
from tdjax.results.rare.question import CURVE, LEVEL, TAIL
from tdjax.studies.rare.batch import estimated


def rare_tail(
    mrp: Models,
    phi: Features,
    method: Methods,
    statistic: str,
    level: npt.ArrayLike,
    *,
    steps: npt.ArrayLike,
    seed: int = 0,
    relative_error: float | None = None,
    seconds: float | None = None,
    theta0: Theta0s = None,
    start: Starts = "stationary",
    sampling: str = "markov",
    statistics: Mapping[str, Statistic] | None = None,
    peaks: Mapping[str, Statistic] | None = None,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    part: tuple[int, int] | None = None,
) -> xr.Dataset:
    """P(statistic > level) after `steps` steps, down to 10⁻¹² and below, with 95% limits.

    The result has `estimate`, `lower` and `upper`, with the dimensions of `Result.tail`. None of
    the three rises with the level. Its coordinates give the `estimator`, whether the interval is
    `exact`, and a `note` if the interval is wider than was asked.

    A cell is one model, feature matrix, variant and horizon. Each is estimated as if alone.

    Args:
        mrp, phi, method, theta0, start, sampling: as for `simulate`, sweeps included.
        statistic: "potential", "param_error", "value_error", "true_error", "bellman_error",
            "sup_norm" for the largest norm of any iterate, or a name in `statistics` or `peaks`.
        statistics, peaks: your own, as for `simulate`.
        level: a number, or a list of them.
        steps: a horizon, or a list of them. A method that needs its horizon is set for each.
        seed: decides the result, unless `seconds` cuts the work short.
        relative_error: the half-width of the interval over the estimate; 0.1 by default.
        seconds: stop after about so long, shared evenly between the cells. Given alone, all of it
            is spent on tighter intervals.
        out: a file to save each finished cell in. The same call carries on from it, and one with
            more levels or horizons extends it.
        overwrite: whether to replace a file of another experiment.
        part: (k, n), to estimate only the share of job k of n, counted from 0. The rest is NaN.

    Here θ passes the level only if all 29 tosses of a coin are heads, so the tail is 2⁻²⁹:

    >>> from tdjax import MRP, methods
    >>> coin = MRP([[0.5, 0.5]] * 2, [[0, 1]] * 2, gamma=0)
    >>> found = rare_tail(coin, [1, 1], methods.td(0.5), "sup_norm", 1 - 1.5 / 2**29, steps=29)
    >>> print(f"{found.estimate:.0e}")
    2e-09
    """
    arguments = dict(locals())
    return estimated(TAIL, finite_numbers("level", arguments.pop("level")), **arguments)


def rare_level(
    mrp: Models,
    phi: Features,
    method: Methods,
    statistic: str,
    delta: npt.ArrayLike,
    *,
    steps: npt.ArrayLike,
    seed: int = 0,
    relative_error: float | None = None,
    seconds: float | None = None,
    theta0: Theta0s = None,
    start: Starts = "stationary",
    sampling: str = "markov",
    statistics: Mapping[str, Statistic] | None = None,
    peaks: Mapping[str, Statistic] | None = None,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    part: tuple[int, int] | None = None,
) -> xr.Dataset:
    """The least level that the statistic exceeds with probability at most `delta`, with 95% limits.

    Args:
        delta: a probability, or a list of them.
        relative_error: as for `rare_tail`, and so that of the probability at this level.
        mrp, phi, method, statistic, steps, seed, seconds, theta0, start, sampling, statistics,
            peaks, out, overwrite, part: as for `rare_tail`.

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
    mrp: Models,
    phi: Features,
    method: Methods,
    statistic: str,
    delta: float = 1e-9,
    *,
    steps: npt.ArrayLike,
    seed: int = 0,
    relative_error: float | None = None,
    seconds: float | None = None,
    theta0: Theta0s = None,
    start: Starts = "stationary",
    sampling: str = "markov",
    statistics: Mapping[str, Statistic] | None = None,
    peaks: Mapping[str, Statistic] | None = None,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    part: tuple[int, int] | None = None,
) -> xr.Dataset:
    """`rare_tail` at ascending levels, whose tails fall from near 1 to about `delta`.

    There are two or three levels for each power of ten. Each interval holds for its own level.
    Each cell of a grid has its own levels. They lie along `point`, and NaN pads a shorter curve.

    Args:
        delta: where the curve ends. If the statistic's largest value is likelier than this, the
            curve ends just below that value.
        mrp, phi, method, statistic, steps, seed, relative_error, seconds, theta0, start, sampling,
            statistics, peaks, out, overwrite, part: as for `rare_tail`.

    >>> from tdjax import MRP, methods
    >>> coin = MRP([[0.5, 0.5]] * 2, [[0, 1]] * 2, gamma=0)
    >>> curve = rare_curve(coin, [1, 1], methods.td(0.5), "sup_norm", steps=3)
    >>> print(f"P(sup_norm > {curve.level[-1]:.3f}) = {curve.estimate[-1]:.1f}")
    P(sup_norm > 0.875) = 0.1
    """
    arguments = dict(locals())
    end = probability("delta", arguments.pop("delta"), LEAST_PROBABILITY)
    return estimated(CURVE, np.array(end), **arguments)
