"""`tdjax plot`, and the figure of `tdjax run --plot`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

import tdjax
from tdjax.problem.errors import InputError
from tdjax.problem.paths import user_path
from tdjax.views.cli import options as o


def plot(
    result: Annotated[str, typer.Argument(help="A file that --out wrote.")],
    out: Annotated[
        str | None, o.option("The figure: a .pdf, .png or .svg file.", metavar="FILE")
    ] = None,
    csv: Annotated[str | None, o.option("The numbers behind it.", metavar="FILE")] = None,
    figure: Annotated[
        str | None,
        o.option(
            "quantiles (the default), survival, comparison, against, heatmap, proof, replay, "
            "distance, qq or coverage.",
            metavar="NAME",
        ),
    ] = None,
    statistic: Annotated[
        str | None, o.option("By default the first error; for survival, sup_norm.", metavar="NAME")
    ] = None,
    quantiles: Annotated[str | None, o.option("Such as 0.5,0.99.", metavar="Q,Q")] = None,
    only: Annotated[
        list[str] | None,
        o.option("Keep some variants: c=0.3,1 or method=patil. Repeat it.", metavar="DIM=X"),
    ] = None,
    label: Annotated[
        list[str] | None, o.option("A name in the legend; one for each variant.", metavar="TEXT")
    ] = None,
    title: Annotated[str | None, o.option("Text above the figure.", metavar="TEXT")] = None,
    tex: Annotated[bool, o.option("Draw $...$ in labels as formulas.", "--tex")] = False,
    legend: Annotated[bool, o.option("Whether to have one.")] = True,
    x: Annotated[str | None, o.option("against: a dimension.", "--x", metavar="DIM")] = None,
    band: Annotated[
        float | None, o.option("quantiles: add the band for all steps, at this δ.", metavar="P")
    ] = None,
    exact: Annotated[bool, o.option("quantiles: add the exact mean.", "--exact")] = False,
    limit: Annotated[bool, o.option("quantiles: add the normal limit.", "--limit")] = False,
    direction: Annotated[
        str | None, o.option("distance, qq, coverage: a vector v, for vᵀθ.", metavar="X,X")
    ] = None,
    coordinate: Annotated[int | None, o.whole("Or one weight of θ; the first is 0.")] = None,
    step: Annotated[int | None, o.whole("qq: a checkpoint; the last by default.")] = None,
    rare: Annotated[
        float | None, o.option("survival: go on down to this probability.", metavar="P")
    ] = None,
    run: Annotated[int | None, o.whole("replay: the run; the worst by default.")] = None,
) -> None:
    """Draw a saved result, and export the numbers behind the figure."""
    if out is None and csv is None:
        raise InputError("out: name a file to write, as in --out figure.pdf or --csv figure.csv.")
    from tdjax.results.selection import choices
    from tdjax.views import estimates
    from tdjax.views.plots.files import checked_path

    paths = [picture_path("out", out)] if out is not None else []
    paths += [checked_path("csv", csv, [".csv"])] if csv is not None else []
    if any(path.resolve() == user_path(result).resolve() for path in paths):
        raise InputError(f"out: {result!r} is the result itself. Choose another name.")
    levels, loaded = o.numbers("quantiles", quantiles), tdjax.load(result)
    axes = (
        choices(loaded.experiment)
        if isinstance(loaded, tdjax.Result)
        else estimates.choices(loaded)
    )
    numeric = {name for name, (_, labels) in axes.items() if labels.dtype.kind in "if"}
    options = {
        "q": levels[0] if len(levels) == 1 else levels or None,
        "only": _selection(only, numeric) if only else None,
        "labels": label or None,
        "tex": tex,
        "legend": legend,
        "x": x,
        "band": band,
        "exact": exact or None,
        "limit": limit or None,
        "direction": o.numbers("direction", direction) or None,
        "coordinate": coordinate,
        "step": step,
        "rare": rare,
        "run": run,
    }
    given = {name: value for name, value in options.items() if value is not None}
    write(loaded, paths, title, statistic=statistic, figure=figure, **given)


def picture_path(name: str, value: str) -> Path:
    from tdjax.views.plots.files import PICTURES, checked_path

    return checked_path(name, value, PICTURES)


def picture_beside(out: str | None, plot: str | None) -> Path | None:
    """The file of --plot, if there is one, checked to differ from that of --out."""
    picture = None if plot is None else picture_path("plot", plot)
    if picture and out and picture.resolve() == user_path(out).resolve():
        raise InputError(f"plot: {plot!r} is also the result's file. Choose another name.")
    return picture


def write(result: Any, paths: Sequence[Path], title: str | None = None, **options: Any) -> None:
    from matplotlib import pyplot

    pyplot.switch_backend("agg")  # no window is wanted
    ax = tdjax.plots.draw(result, **options)
    if title:
        ax.figure.suptitle(title, parse_math=bool(options.get("tex")))
    for path in paths:
        tdjax.plots.save(ax, path)
    pyplot.close()


def _selection(texts: list[str], numeric: set[str]) -> dict[str, list[str | float]]:
    """The labels of --only, by dimension. Text may hold commas, so only numbers are split."""
    only: dict[str, list[str | float]] = {}
    for text in texts:
        name, _, value = (part.strip() for part in text.partition("="))
        only.setdefault(name, []).extend(o.numbers("only", value) if name in numeric else [value])
    return only
