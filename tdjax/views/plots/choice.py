"""A figure by its name, as `Result.plot` and the command line ask for one."""

from collections.abc import Callable
from inspect import signature

import xarray as xr
from matplotlib.axes import Axes

from tdjax.problem.errors import InputError
from tdjax.results.result import Result
from tdjax.views.plots.figures import (
    against,
    comparison,
    coverage,
    heatmap,
    normality,
    proof,
    quantiles,
    replay,
    survival,
)

FIGURES: dict[str, Callable[..., Axes]] = {
    "quantiles": quantiles.quantiles,
    "survival": survival.survival,
    "comparison": comparison.comparison,
    "against": against.against,
    "heatmap": heatmap.heatmap,
    "proof": proof.proof,
    "replay": replay.replay,
    "distance": normality.distance,
    "qq": normality.qq,
    "coverage": coverage.coverage,
}


def draw(
    result: Result | xr.Dataset,
    statistic: str | None = None,
    figure: str | None = None,
    **options: object,
) -> Axes:
    """The Axes of a figure that is chosen by its name.

    Args:
        result: what `simulate` returned; or an estimate, which has only the figure "against".
        statistic: the one to draw.
        figure: the name of a function in `tdjax.plots`. By default "quantiles", or "comparison"
            if only one step was measured.
        options: that function's.

    >>> import tdjax
    >>> mrp, phi = tdjax.chains.garnet(states=20), tdjax.features.gaussian(20, dim=4)
    >>> result = tdjax.simulate(mrp, phi, tdjax.methods.td(0.1), steps=1000, runs=1000)
    >>> ax = tdjax.plots.draw(result, "potential", "survival", confidence=0.99)
    """
    if isinstance(result, xr.Dataset):
        if (figure := figure or "against") != "against":
            raise InputError(f"figure: found {figure!r}, and this holds no runs. Leave it out.")
    elif figure is None:
        figure = "quantiles" if len(result.experiment.checkpoints) > 1 else "comparison"
    if figure not in FIGURES:
        raise InputError(f"figure: found {figure!r}. Choose from {', '.join(FIGURES)}.")
    options |= {} if statistic is None else {"statistic": statistic}
    for name in options.keys() - signature(FIGURES[figure]).parameters:
        raise InputError(f"{name}: the {figure} figure has no such option. Leave it out.")
    return FIGURES[figure](result, **options)
