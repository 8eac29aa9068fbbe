"""`tdjax tail`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

import tdjax
from tdjax.problem.errors import InputError
from tdjax.views.cli import options as o
from tdjax.views.cli import output
from tdjax.views.cli.inputs import load_method, load_problem
from tdjax.views.cli.output import one_or_all
from tdjax.views.cli.plot import picture_beside, write
from tdjax.views.cli.table import TableFile

if TYPE_CHECKING:
    import xarray as xr

    from tdjax.engine.experiment import Experiment


def tail(
    context: typer.Context,
    model: o.Model,
    statistic: Annotated[
        str | None,
        o.option("sup_norm or an error; by default potential, where it exists.", metavar="NAME"),
    ] = None,
    level: Annotated[
        list[str] | None, o.option("Print P(statistic > level); one or several.", metavar="X")
    ] = None,
    delta: Annotated[
        list[str] | None,
        o.option("Print the level exceeded with this probability; one or several.", metavar="P"),
    ] = None,
    curve: Annotated[bool, o.option("Print the tail from 1 down to --delta.", "--curve")] = False,
    relative_error: Annotated[
        float | None, o.option("The 95% interval's half-width; 0.1 by default.", metavar="X")
    ] = None,
    seconds: Annotated[float | None, o.option("Stop after about so long.", metavar="X")] = None,
    rewards: o.Rewards = None,
    features: o.Features = None,
    gamma: o.Gamma = None,
    policy: o.Policy = None,
    target_policy: o.TargetPolicy = None,
    noise: o.Noise = None,
    noise_df: o.NoiseDf = None,
    normalize: o.Normalize = False,
    episodic: o.Episodic = False,
    restart: o.Restart = None,
    columns: o.Columns = None,
    layout: o.Layout = None,
    first_action: o.FirstAction = None,
    method: o.Method = None,
    c: o.C = None,
    tau: o.Tau = None,
    steps: Annotated[
        list[str] | None, o.option("The horizon, or several; 1e4 by default.", metavar="N")
    ] = None,
    seed: o.Seed = 0,
    theta0: o.Theta0 = None,
    start: o.Start = "stationary",
    sampling: o.Sampling = "markov",
    out: Annotated[
        str | None,
        o.option("Save each finished cell here. Run it again to carry on.", metavar="FILE"),
    ] = None,
    overwrite: o.Overwrite = False,
    part: Annotated[
        str | None, o.option("Estimate the share of job K of N, from 0/N.", metavar="K/N")
    ] = None,
    table: o.Table = None,
    plot: Annotated[
        str | None, o.option("Draw the estimates: .pdf, .png or .svg.", metavar="FILE")
    ] = None,
    json: o.Json = False,
) -> None:
    """Estimate a tail probability down to 1e-12, the level for one, or the whole curve.

    With neither --level nor --delta, it prints the curve down to 1e-9. Several values of --c,
    --gamma or --steps, several --method options and a stack of features make a grid.
    """
    levels, deltas = o.numbers("level", level), o.numbers("delta", delta)
    if levels and (deltas or curve):
        raise InputError("level: give either --level, or --delta with or without --curve.")
    horizons, share = o.numbers("steps", steps or "1e4"), _part(part)
    picture, table_file = picture_beside(out, plot), TableFile.of(context.params)
    problem = load_problem(context.params)
    methods = load_method(problem, method, c, tau)
    problem = problem.suited_to(methods)

    from tdjax.engine.experiment import Experiment

    experiment = Experiment.of(problem.mrp, problem.phi, methods, steps=1)
    ask: Callable[..., xr.Dataset] = tdjax.rare_tail if levels else tdjax.rare_level
    given: float | list[float] = levels or deltas
    if curve or not given:
        ask, given = tdjax.rare_curve, one_or_all(deltas or [1e-9])
    found = ask(
        problem.mrp,
        problem.phi,
        methods,
        statistic or experiment.statistics[0],
        given,
        steps=one_or_all(horizons),
        seed=seed,
        relative_error=relative_error,
        seconds=seconds,
        theta0=problem.theta0(theta0),
        start=problem.start(start),
        sampling=sampling,
        out=out,
        overwrite=overwrite,
        part=share,
    )
    mrp, gammas = problem.mrps[0], one_or_all([each.gamma for each in problem.mrps])
    about = {"model": model, "gamma": gammas, "seed": seed, "sampling": sampling}
    about |= output.reading(mrp) | output.kind(mrp)
    print_tails(_with_calls(found, experiment), json, about)
    table_file.write(found)
    if picture:
        write(found, [picture])


def print_tails(found: "xr.Dataset", json: bool, about: dict[str, Any]) -> None:
    """A row for each estimate that there is. `about` is what the command knows of the problem."""
    from tdjax.results.labels import shown_by

    along = [dim for dim in ("delta", "level", "point") if dim in found.dims]
    swept = [str(dim) for dim in found["estimate"].dims if dim not in along]
    rows = output.records(found[[*swept, *along, *found.data_vars]])  # in that order
    rows = [row | {"method": row.pop("call")} if "call" in row else row for row in rows]
    rows, steps = [row for row in rows if row["estimator"]], found["step"].to_numpy()
    if json:
        output.print_json({**about, "steps": steps, **found.attrs, "tails": rows})
        return
    given, sought = ("delta", "level") if "delta" in found.coords else ("level", "probability")
    digits = 5 if given == "delta" else 3  # A level is known far more closely than its tail.
    if "call" in found.coords:  # It says all that the method's own dimensions do.
        swept = ["method", *(dim for dim in swept if dim not in found["call"].dims)]
    names = [name if name == "method" else shown_by(found, name) for name in swept]

    def cells(row: dict[str, Any]) -> list[object]:
        limits, kind = output.with_interval(row, digits), "exact" if row["exact"] else "approximate"
        return [*(row[x] for x in names), f"{row[given]:.6g}", limits, row["estimator"], kind]

    setting = "" if steps.ndim else f" after {steps:,} steps"
    setting += f" at γ = {about['gamma']}" if isinstance(about.get("gamma"), float) else ""
    print(f"P({output.printable(found.statistic)} > level){setting}, with 95% intervals\n")
    headers = ["γ" if name == "gamma" else name for name in names]
    output.print_table([*headers, given, sought, "estimator", "interval"], map(cells, rows))


def _with_calls(found: "xr.Dataset", experiment: "Experiment") -> "xr.Dataset":
    """With each variant's whole call, such as td(stepsize=0.1), which its label may not show."""
    import numpy as np

    dims = [dim for dim in experiment.axes if dim in found.dims and dim not in {"mrp", "features"}]
    calls = np.reshape([*map(repr, experiment.variants)], [found.sizes[dim] for dim in dims])
    return found.assign_coords(call=(dims, calls))


def _part(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    index, _, count = text.partition("/")
    if not (index.isdecimal() and count.isdecimal() and int(index) < int(count)):
        raise InputError(
            f"part: found {text!r}. Give this job's number, counted from 0, and how many jobs "
            "there are: the last of 8 is 7/8."
        )
    return int(index), int(count)
