"""`tdjax compare`."""

from dataclasses import replace
from itertools import chain
from typing import Annotated, Any

import typer

import tdjax
from tdjax.views.cli import options as o
from tdjax.views.cli import output
from tdjax.views.cli.inputs import Problem, load_method, load_problem
from tdjax.views.cli.plot import picture_beside, write
from tdjax.views.cli.summary import print_heading, print_left_out, setting, share_documents
from tdjax.views.cli.table import TableFile

PUBLISHED = "published"  # as a --method, it stands for all of them
# Every method may know γ, φ∞ and its own constants. These it would have to be told.
EXTRA_INPUTS = {
    "tau": "τ",
    "omega": "ω",
    "mu": "A",
    "b_max": "θ*",
    "radius": "radius",
    "steps": "T",
}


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
    picture, table_file = picture_beside(out, plot), TableFile.of(context.params)
    problem = load_problem(context.params)
    problem.require_single("compare")
    own = [spec for spec in method or [] if spec.strip() != PUBLISHED]
    with_published = own != method
    methods = _published(problem, c, tau) if with_published else []
    methods += load_method(problem, own, None if with_published else c, tau) if own else []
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
    _report(model, comparison, statistic, json)
    if table_file.path:
        _write_table(table_file, comparison, statistic)
    if picture:
        write(comparison.result, [picture], statistic=statistic, figure="comparison")


def _published(problem: Problem, c: list[str] | None, tau: float | None) -> list[Any]:
    from tdjax.methods.inputs.arguments import checked
    from tdjax.studies.comparison import usual_methods

    given = checked(tau=tau)
    ours, *others = (
        replace(each, arguments={**each.arguments, **given}) if "tau" in each.arguments else each
        for each in usual_methods(problem.mrp, problem.phi)
    )
    if c or tau or problem.mrp.chain.mixing_if_computable:  # Or else it cannot run.
        ours = load_method(problem, None, c, tau)
    return [ours, *others]


def _report(model: str, comparison: Any, statistic: str | None, json: bool) -> None:
    from tdjax.results.description import first_shares, percent, share_notes

    result = comparison.result
    measured, shares = _measured(result.experiment, statistic), first_shares(result)
    rows = _rows(comparison, measured)
    if json:
        missing = [{"method": name, "reason": why} for name, why in comparison.cannot_run.items()]
        tables = {"confidence": 0.95, "comparison": rows, "cannot_run": missing}
        output.print_json(setting(model, result) | tables | share_documents(result, shares))
        return
    print_heading(model, result)
    _print_methods([row for row in rows if not row["tuned"]], comparison.cannot_run)
    print()
    left = [float("nan")] * len(rows) if shares is None else shares.estimate.values[:, -1]
    output.print_table(
        ["method", "left", *(title for *_, title in measured.values()), "diverged"],
        (
            [
                row["method"] + _choice(row["tuned"]),
                percent(share),
                *(output.with_interval(row[key]) for key in measured),
                row["diverged"],
            ]
            for row, share in zip(rows, left, strict=True)
        ),
    )
    print("\nBrackets are 95% intervals. Each method is charged for every transition sampled.")
    if comparison.tuned:
        aim = statistic or result.experiment.statistics[0]
        print(f"Tuned rows minimise the 99% {aim} on other runs, and carry no guarantee.")
    for note in share_notes(result, shares):
        print(output.printable(note))
    print_left_out(result)


def _write_table(file: TableFile, comparison: Any, statistic: str | None) -> None:
    from tdjax.results.description import first_shares, share_notes

    result, shares = comparison.result, first_shares(comparison.result)
    beside = {} if shares is None else {"share left": shares.estimate.variable[:, -1]}
    if comparison.tuned:
        tunings = (_tuning(comparison.tuned.get(x)) for x in result.experiment.axes["method"])
        beside["tuned"] = "method", [_choice(each).strip(" ()") for each in tunings]
    columns = {
        title: result.quantile(name, q).isel(step=-1).assign_coords(beside)
        for name, q, title in _measured(result.experiment, statistic).values()
    }
    missing = [f"{name} cannot run: {why}" for name, why in _reasons(comparison.cannot_run).items()]
    file.write(
        columns,
        across=None if file.is_csv else "name",
        notes=[*share_notes(result, shares), *missing],
    )


def _reasons(cannot_run: dict[str, str]) -> dict[str, str]:
    return {name: why.removeprefix("method: ") for name, why in cannot_run.items()}


def _choice(tuned: dict[str, Any] | None) -> str:
    if not tuned:
        return ""
    name = "η × " if tuned["parameter"] == "stepsize_factor" else f"{tuned['parameter']} = "
    return f" ({name}{tuned['value']:g}{', at a limit' * tuned['at_limit']})"


def _print_methods(rows: list[dict[str, Any]], cannot_run: dict[str, str]) -> None:
    def cells(row: dict[str, Any]) -> list[Any]:
        known = (symbol for name, symbol in EXTRA_INPUTS.items() if name in row["inputs"])
        guarantee = f"none here: {row['outside']}" if row["outside"] else row["guarantee"]
        source = row["evidence"] or row["citation"]
        return [row["method"], ", ".join(known) or "none", row["projection"], source, guarantee]

    missing = ([x, "", "", "", f"cannot run: {why}"] for x, why in _reasons(cannot_run).items())
    headers = ["method", "extra inputs", "projection", "formula from", "guarantee"]
    output.print_table(headers, chain(map(cells, rows), missing))


def _measured(experiment: Any, statistic: str | None) -> dict[str, tuple[str, float, str]]:
    """By its key in JSON: each column's statistic, quantile and header."""
    from tdjax.results.description import header, headline

    first, *others = *chain(*headline(experiment)), statistic or experiment.statistics[0]
    wanted = {f"{first}_median": (first, 0.5)} | {f"{x}_99": (x, 0.99) for x in (first, *others)}
    return {key: (name, q, header(name, q)) for key, (name, q) in wanted.items()}


def _rows(comparison: Any, measured: dict[str, tuple[str, float, str]]) -> list[dict[str, Any]]:
    result, guarantees = comparison.result, comparison.guarantees
    experiment, rows = result.experiment, []
    quantiles = {key: result.quantile(name, q) for key, (name, q, _) in measured.items()}
    for index, variant in enumerate(experiment.variants):
        at, label = {"method": index, "step": -1}, str(experiment.axes["method"][index])
        rule, inputs = experiment.resolved[0][index][0]
        rows.append(
            {
                "method": label,
                "citation": variant.citation,
                "inputs": inputs,
                "projection": rule.radius is not None,
                "guarantee": guarantees.guarantee[index].item(),
                "outside": guarantees.outside[index].item() or None,
                "evidence": variant.evidence,
                "tuned": _tuning(comparison.tuned.get(label)),
                **{key: output.limits(each.isel(at)) for key, each in quantiles.items()},
                "diverged": result.diverged.isel(at).item(),
            }
        )
    return rows


def _tuning(tuned: Any) -> dict[str, Any] | None:
    if tuned is None:
        return None
    number = tuned.numbers
    return {"parameter": number.name, "value": number.item(), "at_limit": number.at_limit.item()}
