"""What `tdjax run` adds for --epsilon and for --record intervals."""

import xarray as xr

from tdjax.engine.intervals import KINDS
from tdjax.results.inference.coverage import options_of
from tdjax.results.result import Result
from tdjax.views.cli import output
from tdjax.views.cli.output import Document
from tdjax.views.cli.reports import grid
from tdjax.views.cli.target import Target

SHOWN_COORDINATES = 4


def documents(result: Result, target: Target | None) -> Document:
    """For JSON: the steps to each ε, and the intervals' coverage, where they were asked for."""
    found: Document = {}
    if target:
        steps = result.steps_to(*target).assign_coords(statistic=target.statistic)
        found["steps_to"] = output.records(steps)
    if result.experiment.intervals:
        found["intervals"] = result.experiment.intervals._asdict()
        found["coverage"] = output.records(_coverage(result))
    return found


def estimates(result: Result, target: Target | None) -> list[xr.Dataset]:
    """The same, for --table."""
    steps = [result.steps_to(*target)] if target else []
    return [*steps, _coverage(result).isel(step=-1)] if result.experiment.intervals else steps


def print_tables(result: Result, target: Target | None) -> None:
    if target:
        _print_steps(result, target)
    if result.experiment.intervals:
        _print_coverage(result)


def _print_steps(result: Result, target: Target) -> None:
    def steps(cell: Document) -> str:
        if cell["reason"]:
            return "none: tuned to the horizon"
        return "{estimate:,.0f} [{lower:,.0f}, {upper:,.0f}]".format(**cell)

    axes, found = [*result.experiment.axes], result.steps_to(*target)
    header = f"steps until P({target.statistic} > ε) stays at most {target.delta:g}"
    rows = ([*row, steps(cell)] for row, (cell,) in grid.rows(found, [*axes, "epsilon"]))
    output.print_table([*grid.headers(result.diverged, axes), "ε", header], rows)
    print("Only checkpoints are looked at, and inf means that the last one does not show it.\n")


def _print_coverage(result: Result) -> None:
    experiment, found = result.experiment, _coverage(result).isel(step=-1)
    dims = [*experiment.axes, *["coordinate"] * ("coordinate" in found.dims)]
    shown = found.isel(coordinate=slice(SHOWN_COORDINATES), missing_dims="ignore")
    shown = shown.assign_coords({name: shown[name] for name in dims})  # Coordinates get numbers.
    rows = []
    for row, cells in grid.rows(shown, dims, ["kind"]):
        for cell in cells:
            row += [output.with_interval(cell), f"{cell['width']:.3g}"]
        rows.append(row)
    kinds = (name for kind in found.kind.values for name in (f"{kind} covers", "width"))
    output.print_table([*grid.headers(found, dims), *kinds], rows)
    burn_in, batches, direction = options_of(result.origin)
    aim = "θ*" if direction is None else "vᵀθ*"
    print(
        f"These are each run's own 95% intervals for {aim} at the last step, round its average "
        f"from step {burn_in:,} on, with {batches} batches."
        + f" --json has all {experiment.dim:,} coordinates." * (shown.sizes != found.sizes)
        + "\n"
    )


def _coverage(result: Result) -> xr.Dataset:
    found = [result.coverage(kind).reset_coords("width") for kind in KINDS]
    return xr.concat(found, xr.DataArray(list(KINDS), dims="kind"))
