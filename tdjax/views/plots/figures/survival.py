"""The probability that a statistic exceeds each level, at the last step."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from scipy import special

from tdjax.methods.guarantees.theorem import DELTA
from tdjax.problem.errors import InputError
from tdjax.problem.parameters import probability
from tdjax.results.base import at_last_step
from tdjax.results.intervals import LIMITS
from tdjax.results.result import Result
from tdjax.views.plots import canvas, curves
from tdjax.views.plots.canvas import Style
from tdjax.views.plots.numbers import note
from tdjax.views.plots.variants import (
    Labels,
    Only,
    Variant,
    add_to_legend,
    common_ceiling,
    statistic_of,
    variants,
)

POINTS = 80
OVERLAP = 10  # a rare-event curve begins at this many times the runs' least probability
NARROW = 20  # levels within this ratio of each other get a linear axis


@canvas.figure
def survival(
    result: Result,
    statistic: str | None = None,
    *,
    rare: float | xr.Dataset | None = None,
    confidence: float = 0.95,
    only: Only = None,
    labels: Labels = None,
    ax: Axes | None = None,
    legend: bool = True,
    tex: bool = False,
) -> Axes:
    """Axes with P(statistic > level) at the last step, as far down as the limits are finite.

    Args:
        result: what `simulate` returned.
        statistic: by default `sup_norm`, or the first error of a result that has none.
        rare: a probability, such as 1e-9, to continue each curve to by rare-event simulation;
            or, for one variant, what `tdjax.rare_curve` returned. Its limits are at 95%.
        confidence: of the bands.
        only, labels, ax, legend, tex: as for every figure; see `tdjax.plots`.

    >>> import tdjax
    >>> mrp, phi = tdjax.chains.garnet(states=20), tdjax.features.gaussian(20, dim=4)
    >>> result = tdjax.simulate(mrp, phi, tdjax.methods.td(0.1), steps=1000, runs=1000)
    >>> ax = tdjax.plots.survival(result, "potential")
    """
    shown = variants(result, only, labels)
    usual = "sup_norm" if "sup_norm" in result.experiment.statistics else None
    statistic, _ = statistic_of(result, statistic or usual)
    chances = _chances(result.runs, probability("confidence", confidence))
    found = at_last_step(result).quantile(statistic, 1 - chances, confidence).isel(step=-1)
    tails = {} if rare is None else _rare_curves(shown, statistic, rare)
    tails = {each: x.isel(level=x["estimate"] < OVERLAP * chances[-1]) for each, x in tails.items()}

    ax = canvas.axes(ax)
    levels = [variant.of(found) for variant in shown]
    ceiling = common_ceiling(shown, statistic, levels, np.median)  # A heavy tail is no runaway.
    xlabel = canvas.axis_name(statistic, result.experiment)
    ax.set(yscale="log", xlabel=xlabel, ylabel="probability of exceeding it")
    _level_axis(ax, np.concatenate([*levels, *(tail["level"] for tail in tails.values())]), ceiling)
    title = add_to_legend(ax, shown)
    for variant in shown:
        limits, diverged = variant.limits(found), variant.of(found, "diverged")
        level = limits["estimate"]
        curves.follow(ax, chances)
        finite = level <= ceiling
        edges = limits["lower"][finite], limits["upper"][finite]
        curves.band(ax, chances[finite], *edges, ceiling, variant.colour, "x")
        curves.follow(ax, level, ceiling, "x")
        x = curves.drawable(ax, level, ceiling, "x")
        ax.add_artist(Line2D(x, chances, lw=1.5, ms=4, markevery=POINTS // 8, **variant.style))
        if diverged:
            _at_right_edge(ax, diverged / result.runs, "diverged", "full", variant)
        elif not finite.all():
            label = "off the scale" + ", or NaN" * (statistic in result.undefined)
            _at_right_edge(ax, chances[~finite][0], label, "none", variant)
        about = {"statistic": statistic, "step": result.experiment.steps, "probability": chances}
        about |= {"level": level, "level_lower": limits["lower"], "level_upper": limits["upper"]}
        note(ax, series="runs", **variant.columns, **about, diverged=diverged)
    for variant, tail in tails.items():
        _continuation(ax, variant, statistic, tail, ceiling)
    if statistic == "sup_norm":
        _radii(ax, shown, ceiling)
    canvas.legend(ax, title)
    return ax


def _chances(runs: int, confidence: float) -> np.ndarray:
    """Falling probabilities, dense at both ends, whose quantiles have finite limits."""
    least = min(-1.001 * np.expm1(np.log((1 - confidence) / 2) / runs), 0.4)
    return special.expit(
        np.linspace(special.logit(1 - max(least, 0.01)), special.logit(least), POINTS)
    )


def _level_axis(ax: Axes, levels: np.ndarray, ceiling: float) -> None:
    within = levels[np.abs(levels) <= ceiling]
    if not within.size or (within.min() > 0 and within.max() > NARROW * within.min()):
        curves.value_axis(ax, levels, ceiling, "x")


def _at_right_edge(ax: Axes, chance: float, label: str, fill: str, variant: Variant) -> None:
    look: Style = {"marker": ">", "fillstyle": fill, "ls": ""}
    canvas.key(ax, label, **look)
    curves.follow(ax, chance)
    look |= {"color": variant.colour, "transform": ax.get_yaxis_transform(), "clip_on": False}
    ax.add_artist(Line2D([1], [chance], **look))


def _rare_curves(
    shown: list[Variant], statistic: str, rare: float | xr.Dataset
) -> dict[Variant, xr.Dataset]:
    """Each variant's rare-event curve: the one given, or one simulated down to `rare`."""
    result = shown[0].result
    if not isinstance(rare, xr.Dataset):
        from tdjax.studies.rare import rare_curve

        if result.origin.has_code:
            result.origin.require_unchanged_code()
        delta = probability("rare", rare)
        options: dict[str, Any] = {"statistic": statistic, "delta": delta, "seed": result.seed}
        options |= {"sampling": result.experiment.sampling, **_own_argument(result, statistic)}
        return {each: rare_curve(**each.arguments, **options) for each in shown}
    if len(shown) > 1:
        raise InputError("rare: one curve continues one variant. Pick it with only=...")
    if "point" in rare.dims and rare["level"].ndim == 1:  # one curve of a grid
        rare = rare.dropna("point").swap_dims(point="level")
    steps = result.experiment.steps
    if (
        "level" not in rare.dims
        or rare.attrs.get("statistic") != statistic
        or not np.array_equal(rare.get("step", 0), steps)
    ):
        raise InputError(
            f"rare: this is no curve of {statistic} at step {steps:,}. Make one with rare_curve."
        )
    return {shown[0]: rare.sortby("level")}


def _own_argument(result: Result, statistic: str) -> dict[str, Any]:
    """`statistics=` or `peaks=` for a user's statistic, which sees θ* only if it did before."""
    own, knows = result.experiment.own, result.experiment.has_theta_star
    if statistic not in own.names:
        return {}
    argument = "peaks" if statistic in own.peaks else "statistics"
    function = getattr(own, argument)[statistic]
    return {argument: {statistic: lambda theta, star: function(theta, star if knows else None)}}


def _continuation(
    ax: Axes, variant: Variant, statistic: str, tail: xr.Dataset, ceiling: float
) -> None:
    level, chance, lower, upper = (np.atleast_1d(tail[name]) for name in ("level", *LIMITS))
    look: Style = {"ls": (0, (4, 1.5)), "marker": "o", "mfc": "white", "ms": 3.5, "lw": 1}
    canvas.key(ax, "rare-event estimate", **look)
    seen = level <= ceiling
    curves.band(ax, level[seen], lower[seen], upper[seen], 1, variant.colour)
    curves.line(ax, level[seen], chance[seen], 1, color=variant.colour, **look)
    about = {"statistic": statistic, "step": variant.result.experiment.steps, "level": level}
    about |= {"probability": chance, "probability_lower": lower, "probability_upper": upper}
    note(ax, series="rare event", **variant.columns, **about)


def _radii(ax: Axes, shown: list[Variant], ceiling: float) -> None:
    """‖θ*‖ for each variant that has just one θ*, and R_max for each that has one within reach."""
    norms = {
        each: float(np.linalg.norm(theta_star))
        for each in shown
        if (theta_star := each.solution.theta_star) is not None
        and not each.solution.objection("param_error")
    }
    for norm in set(norms.values()):
        canvas.key(ax, r"$\Vert\theta^*\Vert$", ls=":", lw=1)
        alike = [each for each in norms if norms[each] == norm]
        colour = alike[0].colour if len(alike) == 1 < len(shown) else canvas.INK
        ax.axvline(norm, color=colour, ls=":", lw=1)
    for variant in shown:
        if variant in norms:
            note(ax, series="norm of theta*", **variant.columns, level=norms[variant])
        note(ax, series="R_max", **variant.columns, level=variant.r_max)
        if variant.r_max <= ceiling:
            canvas.key(ax, rf"$R_{{\max}}$, $\delta = {DELTA}$", ls="-.", lw=1)
            ax.axvline(variant.r_max, color=variant.colour, ls="-.", lw=1)
    radii = [variant.r_max for variant in shown]
    curves.follow(ax, [*norms.values(), *radii], ceiling, "x")
    if min(radii) > ceiling:
        size = f"{min(radii):.2g} or more" if min(radii) < np.inf else "none is proven"
        canvas.key(ax, rf"$R_{{\max}}$: {size}", ls="")
