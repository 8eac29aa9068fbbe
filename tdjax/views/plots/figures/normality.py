"""The averaged error beside the normal law that it tends to."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from scipy import special

from tdjax.problem.errors import InputError, listing, warn
from tdjax.problem.parameters import probability
from tdjax.results import intervals
from tdjax.results.inference import normality
from tdjax.results.result import Result
from tdjax.views.plots import canvas, curves, ticks
from tdjax.views.plots.direction import chosen
from tdjax.views.plots.numbers import note
from tdjax.views.plots.variants import Labels, Only, Variant, add_to_legend, variants

QQ_POINTS = 81
QQ_REACH = 3  # The axis follows values up to this multiple of the diagonal's end, or of a quartile.


@canvas.figure
def distance(
    result: Result,
    direction: ArrayLike | None = None,
    *,
    coordinate: int | None = None,
    confidence: float = 0.95,
    only: Only = None,
    labels: Labels = None,
    ax: Axes | None = None,
    legend: bool = True,
    tex: bool = False,
) -> Axes:
    """Axes with `Result.distance_to_normal` against the step, above its Monte Carlo floor.

    Args:
        result: one that was simulated with `record="theta"`.
        direction, coordinate: a vector v, or the number of one weight; by default weight 0.
        confidence: of the bands.
        only, labels, ax, legend, tex: as for every figure; see `tdjax.plots`.

    >>> import tdjax
    >>> mrp, phi = tdjax.chains.garnet(states=20), tdjax.features.gaussian(20, dim=4)
    >>> method = tdjax.methods.td(2, "tail", decay=0.6)
    >>> result = tdjax.simulate(mrp, phi, method, steps=1000, runs=1000, record="theta")
    >>> ax = tdjax.plots.distance(result, [1, -1, 0, 0])
    """
    shown, confidence = variants(result, only, labels), probability("confidence", confidence)
    vector, words = chosen(result.experiment.dim, direction, coordinate)
    steps = result.experiment.checkpoints
    found = {
        variant: normality.kolmogorov(errors, confidence)
        for variant, errors in _described(shown, vector)
    }

    ax, drawn = canvas.axes(ax), steps > 0
    ticks.logarithmic(ax, "x")
    ax.set(xlabel="steps $T$", ylabel=f"distance to normal, {words}")
    curves.value_axis(ax, [limits[0] for limits in found.values()], 1)
    title, floor = add_to_legend(ax, [*found]), normality.floor(result.runs, confidence)
    curves.follow(ax, floor / 3)
    for variant, values in found.items():
        limits = {name: x[drawn] for name, x in zip(intervals.LIMITS, values, strict=True)}
        # A lower limit near 0 would stretch the axis, so the band leaves through its edge.
        banded = limits | {"lower": np.where(limits["lower"] < floor / 3, 0, limits["lower"])}
        counts = _caveats(variant, drawn)
        curves.estimate(ax, steps[drawn], banded, counts["interim"], 1, **variant.style)
        note(ax, series="distance", **variant.columns, step=steps[drawn], **limits, **counts)
    curves.reference(ax, f"Monte Carlo floor, {result.runs:,} runs", floor)
    note(ax, series="floor", estimate=floor)
    canvas.legend(ax, title, beside=True)
    return ax


@canvas.figure
def qq(
    result: Result,
    direction: ArrayLike | None = None,
    *,
    coordinate: int | None = None,
    step: int | None = None,
    confidence: float = 0.95,
    only: Only = None,
    labels: Labels = None,
    ax: Axes | None = None,
    legend: bool = True,
    tex: bool = False,
) -> Axes:
    """Axes with the quantiles of √T vᵀ(θ̄ − θ*), over its limit's deviation, against N(0, 1)'s.

    Args:
        result: one that was simulated with `record="theta"`.
        direction, coordinate: a vector v, or the number of one weight; by default weight 0.
        step: a checkpoint; by default the last.
        confidence: of the bands.
        only, labels, ax, legend, tex: as for every figure; see `tdjax.plots`.

    >>> import tdjax
    >>> mrp, phi = tdjax.chains.garnet(states=20), tdjax.features.gaussian(20, dim=4)
    >>> method = tdjax.methods.td(2, "tail", decay=0.6)
    >>> result = tdjax.simulate(mrp, phi, method, steps=1000, runs=1000, record="theta")
    >>> ax = tdjax.plots.qq(result, coordinate=2)
    """
    shown, confidence = variants(result, only, labels), probability("confidence", confidence)
    vector, words = chosen(result.experiment.dim, direction, coordinate)
    steps = result.experiment.checkpoints.tolist()
    if (step := steps[-1] if step is None else step) not in steps:
        raise InputError(f"step: found {step!r}. Choose a checkpoint: {listing(steps, str, 40)}.")
    # Past this probability, a limit would be infinite.
    least = min(0.25, -np.log((1 - confidence) / 2) / result.runs)
    normal = np.linspace(1, -1, QQ_POINTS) * special.ndtri(least)
    levels, row = special.ndtr(normal), steps.index(step)
    ranks = np.transpose([intervals.quantile_ranks(result.runs, q, confidence) for q in levels])
    found = {
        variant: intervals.order_statistics(errors[row], ranks)
        for variant, errors in _described(shown, vector)
    }

    middles = np.abs([values[0, abs(levels - 0.5) <= 0.25] for values in found.values()])
    ceiling = QQ_REACH * middles.max(initial=normal[-1], where=middles < curves.LARGEST)

    ax = canvas.axes(ax)
    ax.set(xlabel="normal quantile", ylabel=f"standardised error, {words}")
    ax.set_title(f"$T$ = {step:,.0f}", size="medium")
    title = add_to_legend(ax, [*found])
    for variant, values in found.items():
        limits = dict(zip(intervals.LIMITS, values, strict=True))
        curves.estimate(ax, normal, limits, np.zeros(1, bool), ceiling, **variant.style)
        about = {"step": steps[row], "quantile": levels, "normal": normal}
        note(ax, series="quantile", **variant.columns, **about, **limits, **_caveats(variant, row))
    canvas.key(ax, "normal limit", **curves.REFERENCE)
    curves.line(ax, normal, normal, **curves.REFERENCE)
    canvas.legend(ax, title)
    return ax


def _caveats(variant: Variant, checkpoints: int | np.ndarray) -> dict[str, np.ndarray]:
    return variant.caveats(variant.result.diverged.isel(step=checkpoints).to_dataset())


def _described(shown: list[Variant], vector: np.ndarray) -> Iterator[tuple[Variant, np.ndarray]]:
    """The variants that the limit describes, with their standardised errors."""
    left_out = {}
    for variant in shown:
        try:
            yield variant, normality.standardised(variant.result, variant.place, vector)
        except InputError as reason:
            left_out[variant] = reason
    if len(left_out) == len(shown):
        raise InputError(f"figure: {left_out[shown[0]]}")
    for variant, why in left_out.items():
        warn(f"{variant.label} is left out: {why}")
