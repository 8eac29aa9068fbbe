"""Quantiles against the number of steps."""

from itertools import cycle

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from tdjax.engine import subsets
from tdjax.methods.guarantees.theorem import DELTA, STATEMENTS
from tdjax.problem.errors import InputError, warn
from tdjax.results.inference.normality import limit_of
from tdjax.results.rates import stepsize_totals
from tdjax.results.result import Result
from tdjax.studies.moments import moments
from tdjax.views.plots import canvas, curves
from tdjax.views.plots.canvas import Style
from tdjax.views.plots.numbers import note
from tdjax.views.plots.variants import (
    Labels,
    Only,
    Variant,
    add_to_legend,
    common_ceiling,
    infinite_name,
    statistic_of,
    variants,
)
from tdjax.views.tables import latex

DASHES = ("-", (0, (4, 1.5)), (0, (5, 1.2, 1, 1.2)), (0, (2, 2)))  # from the highest quantile down
FEW = 3  # variants, which leave room for a median
GUIDE_SPAN = 30  # the guides begin at the horizon over this
GUIDE_GAP = 1.4  # and keep this ratio away from the curves
LIMIT_ABOVE = 3  # a limit begins at this multiple of the highest point of its variant


@canvas.figure
def quantiles(
    result: Result,
    statistic: str | None = None,
    q: ArrayLike | None = None,
    *,
    guides: bool = True,
    exact: bool = False,
    bound: bool = True,
    band: float | None = None,
    limit: bool = False,
    confidence: float = 0.95,
    only: Only = None,
    labels: Labels = None,
    ax: Axes | None = None,
    legend: bool = True,
    tex: bool = False,
) -> Axes:
    """Axes with quantiles of a statistic against the step, each in its confidence band.

    Args:
        result: what `simulate` returned.
        statistic: by default the result's first error, which is the potential if it has one.
        q: one level or several. By default 0.99, and the median too for up to three variants.
        guides: show the slopes of the paper's two rates beside its method's errors.
        exact: add the exact mean, which `tdjax.moments` takes some time to compute.
        bound: add the theorem's bound for the variants that it covers.
        band: a δ, to add `Result.band`: the curve that a run stays under at all the steps at once,
            with probability 1 − δ.
        limit: add the limit theory's quantiles, which fall as 1/T, for those that it describes.
        confidence: of the bands.
        only, labels, ax, legend, tex: as for every figure; see `tdjax.plots`.

    >>> import tdjax
    >>> mrp, phi = tdjax.chains.garnet(states=20), tdjax.features.gaussian(20, dim=4)
    >>> result = tdjax.simulate(mrp, phi, tdjax.methods.td(0.1), steps=1000, runs=1000)
    >>> ax = tdjax.plots.quantiles(result, "potential", q=[0.5, 0.9], band=0.05)
    """
    shown, (statistic, own) = variants(result, only, labels), statistic_of(result, statistic)
    q = ([0.99, 0.5] if len(shown) <= FEW else 0.99) if q is None else q
    found = result.quantile(statistic, np.unique(q).tolist(), confidence)
    found = found.sortby("quantile", ascending=False).sel(step=slice(1, None))
    levels, steps = found["quantile"].to_numpy(), found["step"].to_numpy()
    is_error = statistic in result.experiment.errors
    if exact and not is_error:
        raise InputError(f"exact: only errors have an exact mean, not {statistic}. Leave it out.")
    if limit and not is_error:
        raise InputError(f"limit: only errors have one, not {statistic}. Leave it out.")

    whole = None if band is None else result.band(statistic, band, confidence).sel(step=steps)

    ax = canvas.axes(ax)
    drawn = [variant.of(found) for variant in shown]
    ceiling = common_ceiling(shown, statistic, drawn)
    ax.set(xscale="log", xlabel="steps $T$", ylabel=canvas.axis_name(statistic, result.experiment))
    curves.value_axis(ax, drawn, ceiling, own=own)
    infinite = infinite_name(result, statistic)
    title = add_to_legend(ax, shown)
    for level, dashes in zip(levels, cycle(DASHES), strict=False):
        canvas.key(ax, canvas.level_name(level), ls=dashes)
    for variant in shown:
        limits, counts = variant.limits(found), variant.caveats(found)
        interim = counts["interim"]
        for row, level in enumerate(levels):
            at_level = {name: values[row] for name, values in limits.items()}
            style = variant.style | {"ls": DASHES[row % len(DASHES)]}
            style["fillstyle"] = "none" if row else "full"
            curves.estimate(ax, steps, at_level, interim, ceiling, infinite, **style)
            about = {"statistic": statistic, "quantile": level, "step": steps}
            note(ax, series="quantile", **variant.columns, **about, **at_level, **counts)
        if whole is not None:
            _band(ax, variant, whole, ceiling)
        if exact:
            _exact_mean(ax, variant, statistic, steps, interim, ceiling)
        if bound:
            _bound(ax, variant, statistic, steps)
    if limit:
        _limits(ax, shown, statistic, found)
    if guides and is_error:
        _guides(ax, shown, found, ceiling)
    canvas.legend(ax, title)
    return ax


def _band(ax: Axes, variant: Variant, band: xr.Dataset, ceiling: float) -> None:
    limits, steps, delta = variant.limits(band), band["step"].to_numpy(), band["delta"].item()
    infinite = infinite_name(variant.result, band.attrs["statistic"])
    look: Style = {"lw": 0.8, "marker": "|", "ms": 4}
    canvas.key(ax, rf"at all steps at once, $\delta = {latex.formula(f'{delta:g}')}$", **look)
    curves.band(ax, steps, limits["lower"], limits["upper"], ceiling, variant.colour)
    curves.line(ax, steps, limits["estimate"], ceiling, infinite, color=variant.colour, **look)
    about = {"statistic": band.attrs["statistic"], "delta": delta, "step": steps, **limits}
    note(ax, series="band", **variant.columns, **about, interim=variant.of(band, "interim"))


def _exact_mean(
    ax: Axes,
    variant: Variant,
    statistic: str,
    steps: np.ndarray,
    interim: np.ndarray,
    ceiling: float,
) -> None:
    try:
        sampling = variant.result.experiment.sampling
        mean = moments(**variant.arguments, checkpoints=steps, sampling=sampling)[statistic].values
    except InputError as reason:
        warn(f"The exact mean of {variant.label} is left out. {reason}")
        return
    look: Style = {"marker": "+", "ls": "", "mew": 0.8, "ms": 4.5}
    canvas.key(ax, "exact mean", **look)
    curves.line(ax, steps[~interim], mean[~interim], ceiling, color=variant.colour, **look)
    about = {"statistic": statistic, "step": steps, "estimate": mean, "interim": interim}
    note(ax, series="exact mean", **variant.columns, **about)


def _limits(ax: Axes, shown: list[Variant], statistic: str, estimates: xr.Dataset) -> None:
    """A limit that several variants share, as those of a stepsize sweep do, is grey."""
    levels, steps = estimates["quantile"].to_numpy(), estimates["step"].to_numpy()
    heights = {}
    for variant in shown:
        try:
            limit, factor = limit_of(variant.result.origin, variant.place)
            heights[variant] = factor * limit.quantile(statistic, levels)
        except InputError as reason:
            warn(f"{variant.label} is drawn without a limit: {reason}")
    look: Style = {"ls": (0, (0.1, 1.8)), "dash_capstyle": "round", "lw": 1.8}
    look["marker"] = "_" if len(steps) == 1 else ""
    for variant, height in heights.items():
        canvas.key(ax, "normal limit", **look)
        sharers = np.isclose([*heights.values()], height, atol=0).all(1).sum()
        colour = canvas.INK if sharers > 1 else variant.colour
        for level, row in zip(levels, np.outer(height, 1 / steps), strict=True):
            near = row <= max(LIMIT_ABOVE * variant.of(estimates).max(), row[-2:].max())
            curves.line(ax, steps[near], row[near], color=colour, **look)
            about = {"statistic": statistic, "quantile": level, "step": steps, "estimate": row}
            note(ax, series="limit", **variant.columns, **about)


def _bound(ax: Axes, variant: Variant, statistic: str, steps: np.ndarray) -> None:
    if (certificate := variant.certificate) is None:
        return
    if statistic == "potential" and certificate.covered:
        name, values = certificate.statement, certificate.bound(steps)
    elif statistic == "sup_norm" and variant.r_max < np.inf:
        name, values = r"$R_{\max}$", np.full(len(steps), variant.r_max)
    else:
        return
    look: Style = {"lw": 3.5, "alpha": 0.4}
    if values.min() > curves.LARGEST:
        canvas.key(ax, f"{name}: above {curves.LARGEST:g}", ls="")
    else:
        canvas.key(ax, rf"{name}, $\delta = {DELTA}$", **look)
        curves.line(ax, steps, values, color=variant.colour, **look)
    note(ax, series="bound", **variant.columns, statistic=statistic, step=steps, estimate=values)


def _guides(ax: Axes, shown: list[Variant], estimates: xr.Dataset, ceiling: float) -> None:
    """The robust slope above the curves of the paper's method, and the fast slope below them."""
    estimates = estimates.sel(step=slice(estimates["step"].item(-1) / GUIDE_SPAN, None))
    steps = estimates["step"].to_numpy()
    usable = {
        variant: values
        for variant in shown
        if variant.method.name in STATEMENTS
        and not variant.facts.mrp.off_policy  # where it need not even converge
        and (((values := variant.of(estimates)) > 0) & (values < ceiling)).all()
    }
    if not usable or len(steps) < 2:
        return
    first = next(iter(usable))  # c, τ and the features only scale S_T
    alike = np.array([x for each, x in usable.items() if each.method.name == first.method.name])
    totals = stepsize_totals(subsets.only(first.result.experiment, first.index))
    rate = 1 / totals.ravel()[-len(steps) :]
    guides = {
        "robust": ("$1/S_T$", rate * (alike / rate).max() * GUIDE_GAP),
        "fast": ("$1/S_T^2$", rate**2 * (alike / rate**2).min() / GUIDE_GAP),
    }
    for name, (text, values) in guides.items():
        curves.line(ax, steps, values, color=canvas.INK, lw=0.8)
        end = steps[-1], values[-1]
        ax.annotate(text, end, (3, 0), textcoords="offset points", va="center", size="small")
        note(ax, series=f"{name} guide", step=steps, estimate=values)
    span = steps[-1] / ax.dataLim.minposx
    curves.follow(ax, steps[-1] * span**0.07, axis="x")  # room for the names
