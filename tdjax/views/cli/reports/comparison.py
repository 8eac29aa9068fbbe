"""A comparison of methods, as `tdjax compare` prints it."""

from itertools import chain

import xarray as xr

from tdjax.engine.experiment import Experiment
from tdjax.results.description import first_shares, header, headline, percent, share_notes
from tdjax.studies.comparison import Comparison
from tdjax.studies.tuning import Tuned
from tdjax.views.cli import output
from tdjax.views.cli.output import Document
from tdjax.views.cli.reports.result import print_heading, print_left_out, setting, share_documents
from tdjax.views.cli.table import TableFile

# What a method must be told about the problem, beyond γ, φ∞ and its own constants.
EXTRA_INPUTS = {
    "tau": "τ",
    "omega": "ω",
    "mu": "A",
    "b_max": "θ*",
    "radius": "radius",
    "steps": "T",
}


def print_comparison(model: str, comparison: Comparison, statistic: str | None, json: bool) -> None:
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
    for note in (*_tuning_notes(comparison, statistic), *share_notes(result, shares)):
        print(output.printable(note))
    print_left_out(result)


def write_comparison(file: TableFile, comparison: Comparison, statistic: str | None) -> None:
    if file.path is None:
        return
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
        notes=[*_tuning_notes(comparison, statistic), *share_notes(result, shares), *missing],
    )


def _tuning_notes(comparison: Comparison, statistic: str | None) -> list[str]:
    aim = statistic or comparison.result.experiment.statistics[0]
    note = f"Tuned rows minimise the 99% {aim} on other runs, and carry no guarantee."
    return [note] * bool(comparison.tuned)


def _reasons(cannot_run: dict[str, str]) -> dict[str, str]:
    return {name: why.removeprefix("method: ") for name, why in cannot_run.items()}


def _choice(tuned: Document | None) -> str:
    """What follows a tuned row's name, such as " (stepsize = 0.02)"."""
    if not tuned:
        return ""
    name = "η × " if tuned["parameter"] == "stepsize_factor" else f"{tuned['parameter']} = "
    return f" ({name}{tuned['value']:g}{', at a limit' * tuned['at_limit']})"


def _print_methods(rows: list[Document], cannot_run: dict[str, str]) -> None:
    def cells(row: Document) -> list[object]:
        known = (symbol for name, symbol in EXTRA_INPUTS.items() if name in row["inputs"])
        guarantee = f"none here: {row['outside']}" if row["outside"] else row["guarantee"]
        source = row["evidence"] or row["citation"]
        inputs = ", ".join(known) or "none"
        return [row["method"], inputs, row["projection"], source, guarantee or "none on record"]

    missing = ([x, "", "", "", f"cannot run: {why}"] for x, why in _reasons(cannot_run).items())
    headers = ["method", "extra inputs", "projection", "formula from", "guarantee"]
    output.print_table(headers, chain(map(cells, rows), missing))


def _measured(experiment: Experiment, statistic: str | None) -> dict[str, tuple[str, float, str]]:
    """Each column's statistic, quantile and header, by the column's key in JSON."""
    first, *others = *chain(*headline(experiment)), statistic or experiment.statistics[0]
    wanted = {f"{first}_median": (first, 0.5)} | {f"{x}_99": (x, 0.99) for x in (first, *others)}
    return {key: (name, q, header(name, q)) for key, (name, q) in wanted.items()}


def _rows(comparison: Comparison, measured: dict[str, tuple[str, float, str]]) -> list[Document]:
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
                **{key: _limits(each.isel(at)) for key, each in quantiles.items()},
                "diverged": result.diverged.isel(at).item(),
            }
        )
    return rows


def _limits(cell: xr.Dataset) -> dict[str, float]:
    return {name: cell[name].item() for name in ("estimate", "lower", "upper")}


def _tuning(tuned: Tuned | None) -> Document | None:
    if tuned is None:
        return None
    number = tuned.numbers
    return {"parameter": number.name, "value": number.item(), "at_limit": number.at_limit.item()}
