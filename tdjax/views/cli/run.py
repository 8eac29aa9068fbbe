"""`tdjax run`."""

from typing import Annotated

import typer

import tdjax
from tdjax.problem.errors import InputError
from tdjax.views.cli import options as o
from tdjax.views.cli.inputs import load_method, load_problem
from tdjax.views.cli.plot import picture_beside, write
from tdjax.views.cli.table import TableFile
from tdjax.views.cli.target import Target


def run(
    context: typer.Context,
    model: o.Model,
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
    steps: o.Steps = 100_000,
    runs: o.Runs = 4096,
    seed: o.Seed = 0,
    first_run: Annotated[int, o.whole("The number of the first run.")] = 0,
    checkpoints: Annotated[
        str, o.option("How many log-spaced steps to measure at, or a list: 10,100.", metavar="N")
    ] = "40",
    theta0: o.Theta0 = None,
    start: o.Start = "stationary",
    sampling: o.Sampling = "markov",
    dtype: o.Dtype = "float64",
    record: Annotated[
        list[str] | None,
        o.option("Also keep 'theta', 'errors', 'proof' or 'intervals'.", metavar="WHAT"),
    ] = None,
    burn_in: Annotated[int | None, o.whole("intervals: steps to skip; 0 by default.")] = None,
    batches: Annotated[int | None, o.whole("intervals: how many batches; 20 by default.")] = None,
    direction: Annotated[
        str | None, o.option("intervals: a vector v, to cover vᵀθ*.", metavar="X,X")
    ] = None,
    epsilon: Annotated[
        list[str] | None,
        o.option("Print the steps until P(statistic > ε) stays at most δ.", metavar="X"),
    ] = None,
    delta: Annotated[float | None, o.option("That δ; 0.05 by default.", metavar="P")] = None,
    statistic: Annotated[
        str | None, o.option("That statistic; by default the first error.", metavar="NAME")
    ] = None,
    threads: Annotated[int | None, o.whole("Cores to use; all by default.")] = None,
    quantiles: Annotated[str, o.option("The quantiles to print.", metavar="Q,Q")] = "0.5,0.99",
    engine: Annotated[
        str,
        o.option(
            "'kernel' for one compiled loop, 'scan' for plain JAX, or 'auto'.", metavar="NAME"
        ),
    ] = "auto",
    out: Annotated[
        str | None,
        o.option("Save progress and the result here. Run it again to carry on.", metavar="FILE"),
    ] = None,
    overwrite: o.Overwrite = False,
    plot: Annotated[
        str | None,
        o.option("Draw the first error's quantiles: .pdf, .png or .svg.", metavar="FILE"),
    ] = None,
    table: o.Table = None,
    json: o.Json = False,
) -> None:
    """Simulate many runs, and print quantiles of the potential and of sup‖θ‖.

    Where one has no meaning, other errors take its place.
    Several values of --c or --gamma, several --method options and a stack of features are all
    swept on the same paths.
    """
    levels = o.numbers("quantiles", quantiles)
    if not levels or not all(0 < level < 1 for level in levels):
        raise InputError(
            f"quantiles: found {quantiles!r}. Each lies between 0 and 1, as 0.99 does."
        )
    picture, table_file = picture_beside(out, plot), TableFile.of(context.params)
    problem = load_problem(context.params)
    methods = load_method(problem, method, c, tau)
    problem = problem.suited_to(methods)
    stops = o.numbers("checkpoints", checkpoints)
    records = ",".join(record).split(",") if record else ()
    target = Target.of(problem, methods, steps, records, statistic, epsilon, delta)
    result = tdjax.simulate(
        problem.mrp,
        problem.phi,
        methods,
        steps=steps,
        runs=runs,
        seed=seed,
        first_run=first_run,
        checkpoints=stops[0] if len(stops) == 1 and "," not in checkpoints else stops,
        theta0=problem.theta0(theta0),
        start=problem.start(start),
        sampling=sampling,
        dtype=dtype,
        record=records,
        burn_in=burn_in,
        batches=batches,
        direction=o.numbers("direction", direction) or None,
        threads=threads,
        engine=engine,
        out=out,
        overwrite=overwrite,
    )
    from tdjax.views.cli.reports.result import print_result, write_result

    print_result(model, result, levels, json, target)
    write_result(table_file, result, levels, target)
    if picture:
        write(result, [picture], q=levels)
