"""A result as the command line prints it."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from tdjax.results.description import (
    coverage_note,
    first_shares,
    header,
    headline,
    percent,
    share_notes,
    undefined_notes,
)
from tdjax.results.result import Result
from tdjax.views.cli import output
from tdjax.views.cli.output import Document, one_or_all
from tdjax.views.cli.reports import grid, inference
from tdjax.views.cli.table import TableFile
from tdjax.views.cli.target import Target

SHOWN_STEPS = 12  # rows of a table, shared among its variants


def setting(name: str, result: Result) -> Document:
    """For JSON: what was simulated. `name` is the model as the user gave it."""
    experiment = result.experiment
    facts = experiment.facts[0][0]
    gammas = [mrp.gamma for mrp in experiment.mrps]
    return {
        "model": name,
        **output.reading(facts.mrp),
        "states": one_or_all([mrp.n_states for mrp in experiment.mrps]),
        **output.kind(facts.mrp),
        "dim": one_or_all([len(theta) for row in experiment.theta0 for theta in row]),
        "gamma": gammas if len(gammas) > 1 else gammas[0],
        "methods": [*map(repr, experiment.methods)],
        "steps": experiment.steps,
        "runs": result.runs,
        "seed": result.seed,
        "sampling": experiment.sampling,
        "dtype": experiment.dtype.__name__,
        "random_theta0": experiment.theta0_scale is not None,
        "statistics": experiment.statistics,
        "left_out": experiment.left_out,
        "theorem": output.records(result.theorem),
    }


def print_heading(name: str, result: Result) -> None:
    about, experiment = setting(output.printable(name), result), result.experiment
    mrp = experiment.mrps[0]
    about["kind"] = ", off-policy" * mrp.off_policy + f", noise {mrp.noise}" * bool(mrp.noise)
    about["kind"] += ", random θ₀" * about["random_theta0"]
    about["unit"] = "features" if experiment.methods[0].takes_features else "weights"
    for key in ("states", "dim"):
        sizes = about[key] if isinstance(about[key], list) else [about[key]]
        about[key] = " to ".join(dict.fromkeys([f"{min(sizes):,}", f"{max(sizes):,}"]))
    about["gamma"] = one_or_all([mrp.gamma for mrp in experiment.mrps])
    print(
        "{model}: {states} states, {dim} {unit}, γ = {gamma}{kind}; "
        "{runs:,} runs of {steps:,} steps, seed {seed}\n".format(**about)
    )


def print_left_out(result: Result) -> None:
    for statistic, reason in result.experiment.left_out.items():
        print(output.printable(f"{statistic} is left out: {reason}."))


def print_result(
    name: str,
    result: Result,
    levels: Sequence[float],
    json: bool,
    target: Target | None = None,
) -> None:
    shares = first_shares(result)
    if json:
        found = output.records(_quantiles(result, result.experiment.statistics, levels))
        output.print_json(
            {**setting(name, result), "confidence": 0.95, "quantiles": found}
            | share_documents(result, shares)
            | inference.documents(result, target)
        )
        return
    tables = _shown_tables(result, levels)
    print_heading(name, result)
    for table in tables:
        _print_quantiles(result, table, shares if table is tables[0] else None)
        print()
    inference.print_tables(result, target)
    print("Brackets are 95% intervals.")
    for note in (*share_notes(result, shares), coverage_note(result), *undefined_notes(result)):
        print(output.printable(note))
    print_left_out(result)
    if tables[0].interim.any():
        print("* The method is tuned for the last step; it would run differently to this one.")


def share_documents(result: Result, shares: xr.Dataset | None) -> Document:
    """For JSON: the share of the initial error that is left, and the notes on it."""
    found = shares and output.records(shares.assign_coords(statistic=shares.attrs["statistic"]))
    return {"share_left": found or [], "notes": share_notes(result, shares)}


def write_result(
    file: TableFile, result: Result, levels: Sequence[float], target: Target | None = None
) -> None:
    """Write the tables that are printed. CSV has every statistic and checkpoint."""
    if file.path is None:
        return
    if file.is_csv:
        tables = [_quantiles(result, result.experiment.statistics, levels)]
    else:
        tables = _shown_tables(result, levels)
    if (shares := first_shares(result)) is not None:
        left = shares.estimate.sel(step=tables[0].step).reset_coords(drop=True)
        if file.is_csv:  # It has rows for each statistic, and the share is only the first's.
            left = left.where(tables[0]["statistic"] == shares.attrs["statistic"])
        tables[0] = tables[0].assign_coords({"share left": left.variable})
    notes = [*share_notes(result, shares), *undefined_notes(result)]
    file.write([*tables, *inference.estimates(result, target)], notes=notes)


def _quantiles(result: Result, statistics: Sequence[str], levels: Sequence[float]) -> xr.Dataset:
    found = [result.quantile(statistic, levels) for statistic in statistics]
    return xr.concat(found, xr.DataArray(list(statistics), dims="statistic"))


def _print_quantiles(result: Result, quantiles: xr.Dataset, shares: xr.Dataset | None) -> None:
    axes, diverged = list(result.experiment.axes), ["diverged"] * result.diverged.any().item()
    names = [
        header(x, q) for x in quantiles["statistic"].values for q in quantiles["quantile"].values
    ]
    rows, left = [], ["left"] * (shares is not None)
    if shares is not None:
        quantiles = quantiles.assign_coords(left=shares.estimate.sel(step=quantiles.step).variable)
    for labels, cells in grid.rows(quantiles, [*axes, "step"], ["statistic", "quantile"]):
        labels[-1] += "*" * cells[0]["interim"]
        labels += [percent(cells[0][name]) for name in left]
        rows.append([*labels, *map(output.with_interval, cells), *(cells[0][x] for x in diverged)])
    output.print_table([*grid.headers(quantiles, axes), "step", *left, *names, *diverged], rows)


def _shown_tables(result: Result, levels: Sequence[float]) -> list[xr.Dataset]:
    """The main statistics' quantiles at a few checkpoints, evenly picked and ending at the last."""
    steps = result.experiment.checkpoints
    most = SHOWN_STEPS * steps.size // result.diverged.size
    picks = np.linspace(len(steps) - 1, 0, max(1, min(most, 4))).round().astype(int)
    tables = (_quantiles(result, x, levels) for x in headline(result.experiment))
    return [table.isel(step=np.unique(picks)) for table in tables]
