"""How often each run's own interval holds θ*, against the number of steps."""

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from tdjax.engine.intervals import KINDS
from tdjax.results.inference.coverage import RunIntervals, options_of
from tdjax.results.result import Result
from tdjax.views.plots import canvas, curves, ticks
from tdjax.views.plots.canvas import Style
from tdjax.views.plots.direction import chosen
from tdjax.views.plots.numbers import note
from tdjax.views.plots.variants import Labels, Only, add_to_legend, variants

DASHES = dict(zip(KINDS, ("-", (0, (4, 1.5))), strict=True))


@canvas.figure
def coverage(
    result: Result,
    direction: ArrayLike | None = None,
    *,
    coordinate: int | None = None,
    kind: str | None = None,
    level: float = 0.95,
    confidence: float = 0.95,
    only: Only = None,
    labels: Labels = None,
    ax: Axes | None = None,
    legend: bool = True,
    tex: bool = False,
) -> Axes:
    """Axes with `Result.coverage` against the step.

    Args:
        result: one that was simulated with `record="intervals"`.
        direction, coordinate: a vector v, or the number of one weight. By default it is the
            direction that `simulate` was given, or else weight 0.
        kind: "batch_means" or "random_scaling"; by default both.
        level: the coverage that each run's interval aims for.
        confidence: of the bands.
        only, labels, ax, legend, tex: as for every figure; see `tdjax.plots`.

    >>> import tdjax
    >>> mrp, phi = tdjax.chains.garnet(states=20), tdjax.features.gaussian(20, dim=4)
    >>> method = tdjax.methods.td(2, "tail", decay=0.6)
    >>> result = tdjax.simulate(mrp, phi, method, steps=1000, runs=1000, record="intervals")
    >>> ax = tdjax.plots.coverage(result, coordinate=2)
    """
    shown, recorded = variants(result, only, labels), options_of(result.origin).direction
    if direction is None and coordinate is None:
        direction = recorded
    vector, words = chosen(result.experiment.dim, direction, coordinate)
    along = None if direction is None and recorded is None else vector
    kinds = KINDS if kind is None else [kind]
    by_kind = RunIntervals.of(result, kinds, along, level, confidence)
    found = {name: intervals.coverage() for name, intervals in by_kind.items()}

    ax = canvas.axes(ax)
    ticks.logarithmic(ax, "x")
    ax.set(xlabel="steps $T$", ylabel=f"coverage, {words}")
    title = add_to_legend(ax, shown)
    for name, each in found.items():
        each = each.isel(coordinate=vector.argmax(), missing_dims="ignore").dropna("step")
        canvas.key(ax, name.replace("_", " "), ls=DASHES[name])
        steps = each["step"].to_numpy()
        for variant in shown:
            limits = variant.limits(each)
            about = {"width": variant.of(each, "width"), **variant.caveats(each)}
            style: Style = variant.style | {"ls": DASHES[name]}
            curves.estimate(ax, steps, limits, about["interim"], 1, **style)
            note(ax, series=name, **variant.columns, step=steps, **limits, **about)
    curves.follow(ax, np.array([level, 1]))
    curves.reference(ax, f"aim, {100 * level:g}%", level)
    note(ax, series="aim", estimate=level)
    canvas.legend(ax, title, beside=True)
    return ax
