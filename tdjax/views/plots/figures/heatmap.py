"""One quantile over a two-way sweep."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize

from tdjax.problem.errors import InputError
from tdjax.problem.parameters import probability
from tdjax.results.base import at_last_step
from tdjax.results.description import axis_names
from tdjax.results.result import Result
from tdjax.views.estimates import NAMES
from tdjax.views.plots import canvas, curves
from tdjax.views.plots.canvas import MOST_TICKS, Style
from tdjax.views.plots.numbers import note
from tdjax.views.plots.variants import (
    Only,
    common_ceiling,
    infinite_name,
    picked,
    statistic_of,
    variants,
)

MOST_WRITTEN = 8  # columns whose cells have room for a number


@canvas.figure
def heatmap(
    result: Result,
    statistic: str | None = None,
    q: float = 0.99,
    *,
    confidence: float = 0.95,
    only: Only = None,
    ax: Axes | None = None,
    legend: bool = True,
    tex: bool = False,
) -> Axes:
    """Axes with a quantile at the last step, in colour over two swept dimensions.

    Crosses mark diverged runs.

    Args:
        result: one with a two-way sweep, or one that `only` brings to that.
        statistic: by default the result's first error.
        q: the quantile's probability.
        confidence: of the limits that `plots.table` gives.
        only, ax, legend, tex: as for every figure; see `tdjax.plots`.

    >>> import tdjax
    >>> mrp, phi = tdjax.chains.garnet(states=20), tdjax.features.gaussian(20, dim=4)
    >>> method = tdjax.methods.td([0.05, 0.1])
    >>> models = [mrp, mrp.with_gamma(0.5)]
    >>> result = tdjax.simulate(models, phi, method, steps=1000, runs=1000)
    >>> ax = tdjax.plots.heatmap(result)
    """
    picks = {name: kept for name, kept in picked(result, only).items() if len(kept) > 1}
    if len(picks) != 2:
        remedy = "Fix the others with only=..." if len(picks) > 2 else "Simulate a two-way sweep."
        raise InputError(
            f"result: a heat map needs two swept dimensions, and found {[*picks]}. {remedy}"
        )
    shown, shape = variants(result, only), tuple(map(len, picks.values()))
    statistic, own = statistic_of(result, statistic)
    found = at_last_step(result).quantile(statistic, probability("q", q), confidence).isel(step=-1)
    values, upper, diverged = (
        np.reshape([variant.of(found, name) for variant in shown], shape)
        for name in ("estimate", "upper", "diverged")
    )

    ax = canvas.axes(
        ax, canvas.WIDTH + 1, max(canvas.HEIGHT, 1.6 + 0.2 * min(shape[0], MOST_TICKS))
    )
    ax.grid(False)
    label = f"{canvas.axis_name(statistic, result.experiment)}, {canvas.level_name(q)}"
    norm = _cells(ax, values, common_ceiling(shown, statistic, values.ravel()), label, own)
    written = shape[1] <= MOST_WRITTEN and shape[0] <= MOST_TICKS
    signs: dict[str, tuple[np.ndarray, Style]] = {
        "some runs diverged": ((diverged > 0) & (values < np.inf), {"marker": "X", "mfc": "white"}),
        infinite_name(result, statistic): (values == np.inf, {"marker": "X", "mfc": "black"}),
        "no upper limit": ((upper == np.inf) & (diverged == 0), {"marker": "^", "mfc": "white"}),
    }
    for label, (there, look) in signs.items():
        if there.any():
            rows, columns = np.nonzero(there)
            aside = 0.38 * written * (values[there] < np.inf)
            size = min(7, 200 / max(shape))
            ax.plot(
                columns + aside, rows, ls="", mec="black", mew=0.5, ms=size, label=label, **look
            )
    if written:
        _write(ax, values, norm)

    names = axis_names(result.experiment)
    for axis, (name, kept) in zip((ax.yaxis, ax.xaxis), picks.items(), strict=True):
        title = NAMES.get(name, name)
        words = [names[name][i] for i in kept]
        if result.experiment.axes[name].dtype.kind != "U":
            title, words = words[0].partition(" = ")[0], [x.partition(" = ")[2] for x in words]
        canvas.name_ticks(axis, words)
        axis.set_label_text(canvas.plain(title))
    if any(there.any() for there, _ in signs.values()):
        ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False, fontsize="small")
    for variant in shown:
        about = {"statistic": statistic, "quantile": q, "step": result.experiment.steps}
        about |= {**variant.limits(found), "diverged": variant.of(found, "diverged")}
        note(ax, series="quantile", **variant.columns, **about)
    return ax


def _cells(ax: Axes, values: np.ndarray, ceiling: float, label: str, own: bool) -> Normalize:
    """Runaway values take the last colour, so that they do not flatten the rest."""
    finite = values[np.isfinite(values)]
    signed = curves.is_signed(finite, own)
    scaled = finite[(np.abs(finite) <= ceiling) & (signed | (finite > 0))]
    low, high = (scaled.min(), scaled.max()) if scaled.size else (ceiling / 10, ceiling)
    norm = (Normalize if signed else LogNorm)(low, high if high > low else low + (abs(low) or 1))
    cells = np.where(np.isfinite(values), values.clip(low, high), np.nan)
    colours = colormaps["viridis"].with_extremes(bad="0.88")
    rows, columns = map(np.arange, values.shape)
    mesh = ax.pcolormesh(columns, rows, cells, norm=norm, cmap=colours)
    ends = int((finite < low).any()) + 2 * int((finite > high).any())
    ax.figure.colorbar(mesh, ax=ax, label=label, extend=("neither", "min", "max", "both")[ends])
    return norm


def _write(ax: Axes, values: np.ndarray, norm: Normalize) -> None:
    for (row, column), value in np.ndenumerate(values):
        if np.isfinite(value):
            colour = "black" if value > norm.inverse(0.55) else "white"
            ax.text(column, row, f"{value:.3g}", ha="center", va="center", size=6.5, color=colour)
