"""`tdjax inspect`."""

from functools import partial
from typing import Annotated

import typer

import tdjax
from tdjax.views.cli import options as o
from tdjax.views.cli.inputs import load_problem
from tdjax.views.cli.specs import named_method
from tdjax.views.cli.table import TableFile


def inspect(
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
    tau: o.Tau = None,
    c: Annotated[
        float | None, o.option("The c to certify; twice c_min by default.", "--c", metavar="X")
    ] = None,
    delta: Annotated[float, o.option("The chance that a bound fails.", metavar="X")] = 0.05,
    theta0: o.Theta0 = None,
    method: o.Method = None,
    sampling: o.Sampling = "markov",
    steps: Annotated[int | None, o.whole("The horizon, for a method that is tuned to one.")] = None,
    table: o.Table = None,
    overwrite: o.Overwrite = False,
    json: o.Json = False,
) -> None:
    """Solve a problem exactly: its classes, π, mixing times, θ* and ω, and the theorem's bounds.

    It also shows the limit of TD(0), or of each --method.
    """
    from tdjax.problem.readers.rewards import MissingRewards
    from tdjax.views.cli.reports import limit
    from tdjax.views.cli.reports.problem import Report

    table_file = TableFile.of(context.params)
    try:
        problem, has_rewards = load_problem(context.params), True
    except MissingRewards:
        problem, has_rewards = load_problem(context.params | {"rewards": "0"}), False
    mrp = problem.single("inspect")
    methods = [named_method(spec, tau) for spec in method or []]

    report = Report(mrp)
    if report.add(lambda: {"stationary": mrp.stationary}):
        report.add_facts(tdjax.analyze(mrp, problem.phi, tau=tau), has_rewards)
        if has_rewards:
            first = problem.theta0(theta0)
            certify = partial(tdjax.certify, mrp, problem.phi, c, delta, theta0=first, tau=tau)
            report.certificates = {"theorem": certify(), "corollary": certify(without_tau=True)}
            report.limits = [
                limit.described(problem, *each, sampling, steps)
                for each in limit.variants(problem, methods).items()
            ]
    if not has_rewards:
        report.notes.append(
            "Pass --rewards for θ*, the values, the theorem's bounds and the limit."
        )
    report.print(model, json)
    table_file.write_rows(["quantity", "value"], report.rows(model), report.notes)
