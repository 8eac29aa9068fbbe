"""One run at every step, beside the typical one."""

import itertools

import numpy as np
from matplotlib.axes import Axes

from tdjax.engine import subsets
from tdjax.engine.experiment import Experiment
from tdjax.problem.errors import InputError
from tdjax.results import replay as replaying
from tdjax.results.origin import NO_REPLAY
from tdjax.results.result import Result
from tdjax.views.plots import canvas, curves
from tdjax.views.plots.canvas import Style
from tdjax.views.plots.numbers import note
from tdjax.views.plots.variants import (
    Labels,
    Only,
    add_to_legend,
    common_ceiling,
    infinite_name,
    statistic_of,
    variants,
)

BINS = 600  # on the step axis; each keeps its highest and its lowest point


@canvas.figure
def replay(
    result: Result,
    statistic: str | None = None,
    run: int | None = None,
    *,
    steps: int | None = None,
    only: Only = None,
    labels: Labels = None,
    ax: Axes | None = None,
    legend: bool = True,
    tex: bool = False,
) -> Axes:
    """Axes with one run at every step, simulated again, beside the median of all runs.

    Args:
        result: what `simulate` returned.
        statistic: by default the result's first error. For `sup_norm` it draws ‖θ_t‖ itself.
        run: its number. By default each variant's worst: the one whose statistic ends highest.
        steps: replay only so many steps.
        only, labels, ax, legend, tex: as for every figure; see `tdjax.plots`.

    >>> import tdjax
    >>> mrp, phi = tdjax.chains.garnet(states=20), tdjax.features.gaussian(20, dim=4)
    >>> result = tdjax.simulate(mrp, phi, tdjax.methods.td(0.1), steps=1000, runs=1000)
    >>> ax = tdjax.plots.replay(result, "sup_norm", run=17)
    """
    shown, (statistic, own) = variants(result, only, labels), statistic_of(result, statistic)
    medians = result.quantile(statistic, 0.5).sel(step=slice(1, steps))
    worst = result.worst_runs(statistic, 1).isel(step=-1, rank=0).to_dataset()
    runs = [int(variant.of(worst, "run")) if run is None else run for variant in shown]
    if statistic not in (experiment := result.origin.replayable()).statistics:
        raise InputError(NO_REPLAY)
    paths = [
        _path(subsets.only(experiment, each.index), result.seed, statistic, number, steps)
        for each, number in zip(shown, runs, strict=True)
    ]

    ax, is_norm = canvas.axes(ax), statistic == "sup_norm"
    ceiling = common_ceiling(shown, statistic, [path["estimate"] for path in paths])
    ylabel = r"norm $\Vert\theta_t\Vert$" if is_norm else canvas.axis_name(statistic, experiment)
    ax.set(xscale="log", xlabel="steps $t$", ylabel=ylabel)
    drawn = [*(path["estimate"] for path in paths), *(v.of(medians) for v in shown)]
    curves.value_axis(ax, np.concatenate(drawn), ceiling, own=own)
    infinite = infinite_name(result, statistic)
    title = add_to_legend(ax, shown)
    name = f"run {runs[0]}" + ", the worst" * (run is None)
    canvas.key(ax, name if len(set(runs)) == 1 else "the worst run of each", lw=1)
    typical: Style = {"ls": (0, (4, 1.5)), "lw": 1, "alpha": 0.7}
    canvas.key(ax, "median of the largest norm" if is_norm else "median", **typical)
    for variant, path in zip(shown, paths, strict=True):
        style: Style = {"color": variant.colour, "lw": 1}
        style = curves.unfinished(ax, style) if path["interim"].any() else style
        style |= {"marker": variant.marker, "markevery": [-1]}
        curves.line(ax, path["step"], path["estimate"], ceiling, infinite, **style)
        note(
            ax, series="run", **variant.columns, statistic="norm" if is_norm else statistic, **path
        )

        final = ~variant.of(medians, "interim")
        times, values = medians["step"].to_numpy()[final], variant.of(medians)[final]
        dash = "_" * (len(times) == 1)
        curves.line(
            ax, times, values, ceiling, infinite, color=variant.colour, marker=dash, ms=9, **typical
        )
        about = {"statistic": statistic, "step": times, "estimate": values}
        note(ax, series="median", **variant.columns, **about)
    canvas.legend(ax, title)
    return ax


def _path(
    experiment: Experiment, seed: int, statistic: str, run: int, steps: int | None
) -> dict[str, np.ndarray]:
    """The points to draw of one variant's run, as columns for `note`."""
    replayed = replaying.replay(experiment, seed, run, steps)
    values = replayed[statistic].to_numpy()
    if statistic == "sup_norm":
        norms = np.hypot.reduce(replayed["theta"].to_numpy(), axis=-1, initial=0)
        values = np.where(values < np.inf, norms, np.inf)
    kept = 1 + _outline(values[1:])
    interim = replayed["interim"].to_numpy()[kept]
    return {"run": np.array(run), "step": kept, "estimate": values[kept], "interim": interim}


def _outline(values: np.ndarray) -> np.ndarray:
    """Few enough positions for a small file, with every peak and trough that the eye could see."""
    edges = np.unique(np.geomspace(1, len(values) + 1, BINS + 1).round().astype(int)) - 1
    kept = [
        start + pick(values[start:stop])
        for start, stop in itertools.pairwise(edges)
        for pick in (np.argmin, np.argmax)
    ]
    return np.unique([*kept, len(values) - 1])
