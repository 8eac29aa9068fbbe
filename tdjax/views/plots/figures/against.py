"""Any estimate against a swept number or a labelled dimension."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from tdjax.problem.errors import InputError
from tdjax.results.base import at_last_step
from tdjax.results.intervals import LEVEL, LIMITS
from tdjax.results.labels import are_positions, shown_by
from tdjax.results.result import Result
from tdjax.results.selection import picks_of
from tdjax.views import estimates
from tdjax.views.estimates import ASKED, SENTENCES, Estimates, Index, ordered
from tdjax.views.plots import canvas, curves, ticks
from tdjax.views.plots.canvas import Style
from tdjax.views.plots.numbers import note
from tdjax.views.plots.variants import (
    MOST_KEYS,
    Labels,
    Only,
    common_ceiling,
    picked,
    require_labels,
    statistic_of,
    styles,
    variants,
)
from tdjax.views.tables import latex

WIDE = 10  # Numbers that span this ratio get a log axis.
MOST_TICKS = 5  # along any other axis of numbers
DODGE = 0.6  # of the space between two labels, over which their points spread
NUMBERS = ("quantile", "level", "epsilon", "delta")
CAVEAT = "has a note, or diverged runs"


@canvas.figure
def against(
    result: Result | Estimates,
    x: str | None = None,
    *,
    statistic: str | None = None,
    q: ArrayLike | None = None,
    only: Only = None,
    labels: Labels = None,
    ax: Axes | None = None,
    legend: bool = True,
    tex: bool = False,
) -> Axes:
    """Axes with an estimate and its limits against one dimension, and a series for the others.

    Args:
        result: any estimate, such as `rare_level` returns, or a dict of them; or a Result, for a
            quantile at its last step.
        x: a dimension, or a number along one, such as "tau" or "gamma". By default the first
            swept number, or else the first dimension.
        statistic, q: for a Result: by default its first error and 0.99.
        only, labels, ax, legend, tex: as for every figure; see `tdjax.plots`.

    >>> import tdjax
    >>> mrp, phi = tdjax.chains.garnet(states=20), tdjax.features.gaussian(20, dim=4)
    >>> method = tdjax.methods.td([0.05, 0.1])
    >>> result = tdjax.simulate(mrp, phi, method, steps=1000, runs=1000)
    >>> tdjax.plots.against(result.tail("sup_norm", 2).sel(step=1000)).get_xlabel()
    'stepsize'
    """
    dataset, ceiling = _shown(result, statistic, q, only)
    dim, x = _abscissa(dataset, x)
    others = [name for name in ordered(dataset) if name != dim and dataset.sizes[name] > 1]
    series = _series(dataset, others, labels)
    is_number = estimates.is_number(dataset[x]) and not (x == dim and _are_positions(dataset, dim))
    dataset = dataset.sortby(x) if is_number and dataset[x].ndim == 1 else dataset
    at = dataset[x].to_numpy() if is_number else np.arange(dataset.sizes[dim])

    ax, values = canvas.axes(ax), dataset["estimate"].to_numpy()
    ax.set(xlabel=canvas.plain(estimates.NAMES.get(x, x)), ylabel=_quantity(dataset))
    curves.value_axis(ax, values, ceiling, limits=dataset[["lower", "upper"]].to_array())
    _x_axis(ax, at, None if is_number else estimates.texts(dataset[x].to_numpy()))
    joined = "-" if is_number else ""
    for label, style, _ in series if others or labels is not None else ():
        canvas.key(ax, canvas.plain(label), **style, ls=joined)
    for number, (label, style, index) in enumerate(series):
        part = dataset.isel(dict.fromkeys(dataset.dims, 0) | index | {dim: slice(None)})
        columns = {str(name): v.to_numpy() for name, v in part.variables.items()}
        shift = DODGE * ((number + 0.5) / len(series) - 0.5)
        _draw(ax, columns[x] if is_number else at + shift, columns, ceiling, **style, ls=joined)
        note(ax, **{"series": "estimate", "label": label} | columns)
    canvas.legend(ax, beside=not (np.abs(values) <= ceiling).all())  # clear of marks on the edges
    return ax


def _shown(
    result: Result | Estimates, statistic: str | None, q: ArrayLike | None, only: Only
) -> tuple[xr.Dataset, float]:
    """The estimate, and the ceiling of its axis."""
    if isinstance(result, Result):
        shown, (statistic, _) = variants(result, only), statistic_of(result, statistic)
        found = at_last_step(result).quantile(statistic, 0.99 if q is None else q).isel(step=-1)
        ceiling = common_ceiling(shown, statistic, [x.of(found) for x in shown])
        return estimates.as_dataset(found.isel(picked(result, only))), ceiling
    if statistic is not None or q is not None:
        raise InputError("result: it holds no runs to choose a statistic or quantile from.")
    if not {*LIMITS} <= {*(dataset := estimates.as_dataset(result)).data_vars}:
        raise InputError("result: it has no estimate, lower and upper. Pass one that has limits.")
    picks = picks_of(estimates.choices(dataset), only or {}, "only")
    dataset = dataset.isel({dim: np.ravel(kept) for dim, kept in picks.items()})
    return dataset, curves.below_outliers(dataset["estimate"].to_numpy())


def _are_positions(dataset: xr.Dataset, dim: str) -> bool:
    return dim in {"mrp", "features"} and are_positions(dataset[dim].to_numpy())


def _abscissa(dataset: xr.Dataset, x: str | None) -> tuple[str, str]:
    """The dimension, and the coordinate that gives its places."""
    known = {str(name): str(c.dims[0]) for name, c in dataset.coords.items() if c.ndim == 1}
    if "point" in dataset.dims and x in {None, "level"}:  # Each rare curve has its own levels.
        return "point", "level"
    if x is None and known:
        longer = [dim for dim in ordered(dataset) if dataset.sizes[dim] > 1] or ordered(dataset)
        swept = [dim for dim in longer if dim not in (*ASKED, "step")]
        numbers = (dim for dim in swept if estimates.is_number(estimates.labels(dataset, dim)))
        x = next(numbers, longer[0])
    if x not in known:
        remedy = f"Choose from {', '.join(known)}." if known else "Estimate for a sweep first."
        raise InputError(f"x: found {x!r}, and the figure needs a dimension. {remedy}")
    return known[x], shown_by(dataset, x) if x == known[x] else x


def _series(dataset: xr.Dataset, dims: list[str], labels: Labels) -> list[tuple[str, Style, Index]]:
    """The label, look and place of each series. Colour follows the first dimension."""
    places = estimates.points(dataset, dims)
    if len(places) > MOST_KEYS:
        raise InputError(
            f"result: {', '.join(dims)} would make {len(places):,} series, and a figure holds "
            f"{MOST_KEYS}. Select some, as with .isel(step=-1)."
        )
    require_labels(labels, len(places))
    along = {dim: estimates.labels(dataset, dim) for dim in dims}

    def word(dim: str, position: int) -> str:
        prefix = f"{estimates.title(dataset, dim)} = " * estimates.is_number(along[dim])
        return prefix + estimates.texts(along[dim])[position]

    usual = [", ".join(word(*each) for each in at.items()) for at in places]
    names = usual if labels is None else labels
    looks = styles(along, coloured=dims[0] if dims else None)
    return [
        (str(name), {"color": colour, "marker": marker}, at)
        for name, (colour, marker), at in zip(names, looks, places, strict=True)
    ]


def _quantity(dataset: xr.Dataset) -> str:
    """The statistic, and below it what was estimated of it."""
    fixed = {x: c.to_numpy().item(0) for x, c in dataset.coords.items() if estimates.is_constant(c)}
    statistic, estimand = fixed.get("statistic", ""), fixed.get("estimand", "")
    numbers = {x: f"${latex.formula(f'{fixed[x]:.10g}')}$" for x in NUMBERS if x in fixed}
    if estimand == LEVEL and "delta" in numbers:
        below = f"exceeded with probability {numbers['delta']}"
    elif estimand == "quantile" and "quantile" in numbers:
        below = canvas.level_name(fixed["quantile"])
    else:
        given = (f"{canvas.plain(estimates.NAMES.get(x, x))} = {n}" for x, n in numbers.items())
        below = "\n".join(filter(None, [canvas.plain(estimand), ", ".join(given)]))
    name = canvas.NAMES.get(statistic) or canvas.plain(statistic)
    return "\n".join(filter(None, [name, below])) or "estimate"


def _x_axis(ax: Axes, at: np.ndarray, words: list[str] | None) -> None:
    if words is not None:
        canvas.name_ticks(ax.xaxis, words)
        ax.set_xlim(-0.5, len(words) - 0.5)
        ax.grid(False, axis="x")
    elif len(places := np.unique(at[~np.isnan(at)])) <= 1:
        ax.set_xticks(places, estimates.texts(places))
    elif 0 < WIDE * places[0] <= places[-1]:
        ticks.logarithmic(ax, "x")
    else:  # matplotlib leaves no room for numbers as long as 0.00015.
        ax.locator_params("x", nbins=MOST_TICKS, integer=at.dtype.kind in "iu")


def _draw(
    ax: Axes, at: np.ndarray, columns: dict[str, np.ndarray], ceiling: float, **style: Any
) -> None:
    """Points on bars. One that comes with a caveat is hollow, and one that is NaN is a cross."""
    estimate, lower, upper = (columns[name].astype(float) for name in LIMITS)
    curves.line(ax, at, estimate, ceiling, **style)
    curves.follow(ax, [lower, upper], ceiling)
    bars = np.c_[curves.drawable(ax, np.c_[lower, upper], ceiling), np.full(len(at), np.nan)]
    ax.add_artist(Line2D(at.repeat(3), bars.ravel(), color=style["color"], lw=1))
    flags = [columns.get("diverged", 0) > 0, *(columns.get(name, "") != "" for name in SENTENCES)]
    caveat = np.any([np.broadcast_to(x, at.shape) for x in flags], axis=0)
    if (caveat := caveat & (np.abs(estimate) <= ceiling)).any():
        look: Style = {"ls": "", "mfc": "white", "ms": 4.5, "zorder": 3}
        canvas.key(ax, CAVEAT, marker="o", **look)
        ax.add_artist(Line2D(at[caveat], estimate[caveat], **style | look))
    if (missing := np.isnan(estimate) & ~np.isnan(at)).any():
        canvas.key(ax, "no estimate", marker="x", ls="")
        look = {"marker": "x", "ls": "", "clip_on": False, "transform": ax.get_xaxis_transform()}
        ax.add_artist(Line2D(at[missing], 0 * at[missing], **style | look))
