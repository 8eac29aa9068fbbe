"""Variants side by side, at the last step."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from tdjax.results.base import at_last_step
from tdjax.results.result import Result
from tdjax.views.plots import canvas, curves
from tdjax.views.plots.canvas import Style
from tdjax.views.plots.numbers import note
from tdjax.views.plots.variants import Labels, Only, common_ceiling, statistic_of, variants

ROW, CHARACTER = 0.26, 0.07  # inches
MOST_NAMED = 80  # rows; among more, only some are named


@canvas.figure
def comparison(
    result: Result,
    statistic: str | None = None,
    q: ArrayLike = (0.5, 0.99),
    *,
    confidence: float = 0.95,
    only: Only = None,
    labels: Labels = None,
    ax: Axes | None = None,
    legend: bool = True,
    tex: bool = False,
) -> Axes:
    """Axes with a row for each variant: its quantiles at the last step, and its initial error.

    Args:
        result: what `simulate` returned.
        statistic: by default the result's first error.
        q: a probability, or a list of them.
        confidence: of the bars.
        only, labels, ax, legend, tex: as for every figure; see `tdjax.plots`.

    >>> import tdjax
    >>> mrp, phi = tdjax.chains.garnet(states=20), tdjax.features.gaussian(20, dim=4)
    >>> method = tdjax.methods.td([0.05, 0.1])
    >>> result = tdjax.simulate(mrp, phi, method, steps=1000, runs=1000)
    >>> ax = tdjax.plots.comparison(result, "potential", labels=["careful", "bold"])
    """
    shown, (statistic, own) = variants(result, only, labels), statistic_of(result, statistic)
    found = (
        at_last_step(result)
        .quantile(statistic, np.atleast_1d(q).tolist(), confidence)
        .isel(step=-1)
    )
    levels, steps = found["quantile"].to_numpy(), result.experiment.steps
    diverged = [int(variant.of(found, "diverged")) for variant in shown]
    names = [
        canvas.plain(variant.label) + f" ({count:,} diverged)" * bool(count)
        for variant, count in zip(shown, diverged, strict=True)
    ]

    width = canvas.WIDTH - 0.6 + CHARACTER * max(map(len, names))
    ax = canvas.axes(ax, width, 1.3 + ROW * np.clip(len(shown), 2, MOST_NAMED))
    ceiling = common_ceiling(shown, statistic, [each.of(found) for each in shown])
    curves.value_axis(ax, [variant.of(found) for variant in shown], ceiling, "x", own)
    by_variant = [variant.limits(found) for variant in shown]
    for column, level in enumerate(levels):
        colour, marker = (each[column % len(each)] for each in (canvas.COLOURS, canvas.MARKERS))
        canvas.key(ax, canvas.level_name(level), color=colour, marker=marker, lw=1)
        offset = 0.8 * ((column + 0.5) / len(levels) - 0.5)
        for row, variant in enumerate(shown):
            limits = {name: values[column] for name, values in by_variant[row].items()}
            _point(ax, row + offset, limits, ceiling, colour, marker)
            about = {"statistic": statistic, "quantile": level, "step": steps, **limits}
            note(ax, series="quantile", **variant.columns, **about, diverged=diverged[row])
    if statistic in result.experiment.errors:
        initial = at_last_step(result).share_left(statistic, confidence)
        starts = np.array([variant.of(initial, "initial") for variant in shown])
        look: Style = {"color": canvas.INK, "ls": ":", "lw": 1}
        is_drawn = result.experiment.theta0_scale is not None
        canvas.key(ax, "median " * is_drawn + r"at $\theta_0$", **look)
        edges = (np.arange(len(shown))[:, None] + [-0.5, 0.5]).ravel()
        ax.add_artist(Line2D(starts.repeat(2), edges, **look))
        curves.follow(ax, starts, axis="x")
        for variant, start in zip(shown, starts, strict=True):
            note(ax, series="initial", **variant.columns, statistic=statistic, estimate=start)

    stride = -(-len(shown) // MOST_NAMED)
    ax.set_yticks(range(len(shown))[::stride], names[::stride], size="small")
    xlabel = f"{canvas.axis_name(statistic, result.experiment)} after {steps:,} steps"
    ax.set(ylim=(len(shown) - 0.5, -0.5), xlabel=xlabel)
    look = {"frameon": False, "fontsize": "small", "borderaxespad": 0, "columnspacing": 1.2}
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, **look)
    return ax


def _point(
    ax: Axes, y: float, limits: dict[str, float], ceiling: float, colour: str, marker: str
) -> None:
    """A value that the axis cannot hold stands on its edge, and is written out."""
    value, ends = limits["estimate"], [limits["lower"], limits["upper"]]
    curves.follow(ax, [value, *ends], ceiling, "x")
    ax.add_artist(Line2D(curves.drawable(ax, ends, ceiling, "x"), [y, y], color=colour, lw=1))
    low = value < -ceiling or (value == 0 and ax.get_xscale() == "log")
    if not low and value <= ceiling:
        ax.add_artist(Line2D([value], [y], color=colour, marker=marker, ms=4))
        return
    edge, transform = (0 if low else 1), ax.get_yaxis_transform()
    look: Style = {"color": colour, "clip_on": False, "transform": transform}
    ax.add_artist(Line2D([edge], [y], marker="<" if low else ">", ms=5, **look))
    text = f"{value:.2g}".replace("inf", r"$\infty$")
    look = {"color": colour, "va": "center", "size": 6.5, "annotation_clip": False}
    ax.annotate(text, (edge, y), (6, 0), transform, "offset points", **look)
