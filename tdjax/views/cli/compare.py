"""`tdjax compare`."""

from dataclasses import replace
from typing import Annotated

import typer

import tdjax
from tdjax.views.cli import options as o
from tdjax.views.cli.inputs import Problem, load_problem, papers_method
from tdjax.views.cli.plot import picture_beside, write
from tdjax.views.cli.specs import named_method
from tdjax.views.cli.table import TableFile

PUBLISHED = "published"  # as a --method, it stands for all of them


def compare(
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
    steps: o.Steps = 10_000,
    runs: o.Runs = 2048,
    seed: o.Seed = 0,
    theta0: o.Theta0 = None,
    start: o.Start = "stationary",
    sampling: o.Sampling = "markov",
    dtype: o.Dtype = "float64",
    tuned: Annotated[
        bool, o.option("Also run each method with its best stepsize or c.", "--tuned")
    ] = False,
    statistic: Annotated[
        str | None,
        o.option("What to tune for and draw; by default the first error.", metavar="NAME"),
    ] = None,
    out: Annotated[
        str | None, o.option("Save the runs here. Run it again to carry on.", metavar="FILE")
    ] = None,
    overwrite: o.Overwrite = False,
    plot: Annotated[
        str | None, o.option("Draw the comparison: .pdf, .png or .svg.", metavar="FILE")
    ] = None,
    table: o.Table = None,
    json: o.Json = False,
) -> None:
    """Measure methods side by side on the same paths: by default, the published ones.

    To add your own to those, pass --method published --method file.py:name.
    """
    from tdjax.views.cli.reports.comparison import print_comparison, write_comparison

    picture, table_file = picture_beside(out, plot), TableFile.of(context.params)
    problem = load_problem(context.params)
    problem.single("compare")
    own = [spec for spec in method or [] if spec.strip() != PUBLISHED]
    with_published = own != method
    methods = _published(problem, c, tau) if with_published else []
    if c and not with_published:
        methods.append(papers_method(problem, c, tau))
    methods += [named_method(spec, tau) for spec in own]
    problem = problem.suited_to(methods)
    comparison = tdjax.compare(
        problem.mrp,
        problem.phi,
        methods,
        statistic,
        steps=steps,
        tuned=tuned,
        baseline=tuned or with_published,
        runs=runs,
        seed=seed,
        theta0=problem.theta0(theta0),
        start=problem.start(start),
        sampling=sampling,
        dtype=dtype,
        out=out,
        overwrite=overwrite,
    )
    print_comparison(model, comparison, statistic, json)
    write_comparison(table_file, comparison, statistic)
    if picture:
        write(comparison.result, [picture], statistic=statistic, figure="comparison")


def _published(
    problem: Problem, c: list[str] | None, tau: float | None
) -> "list[tdjax.methods.Method]":
    """The methods that `compare` runs by default, with the user's --c and --tau."""
    from tdjax.methods.inputs.arguments import checked
    from tdjax.studies.comparison import usual_methods

    given = checked(tau=tau)
    ours, *others = (
        replace(each, arguments={**each.arguments, **given}) if "tau" in each.arguments else each
        for each in usual_methods(problem.mrp, problem.phi)
    )
    if c or tau or problem.mrps[0].chain.mixing_if_computable:  # The default c needs τ.
        ours = papers_method(problem, c, tau)
    return [ours, *others]
