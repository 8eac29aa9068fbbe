"""A result in a few lines, as the terminal and Jupyter show it."""

import textwrap
import warnings

import numpy as np
import xarray as xr

from tdjax.engine.experiment import Experiment
from tdjax.problem.errors import listing
from tdjax.problem.quadratics import EXTRA_ERRORS
from tdjax.results.base import BaseResult, at_last_step
from tdjax.results.labels import are_positions
from tdjax.results.shares import BARELY_MOVED, made_no_update

MOST_ROWS, END_ROWS = 16, 4  # a longer table shows only its ends
LEVELS = 0.5, 0.99
MOST_TABLES, MOST_NAMED = 2, 4
NO_FLOOR = 1e-16  # of the initial error; a lower floor is what rounding leaves of 0
SYMBOLS = {"gamma": "γ", "tau": "τ", "omega": "ω", "delta": "δ", "epsilon": "ε", "lam": "λ"}


def describe(result: BaseResult) -> str:
    experiment, last = result.experiment, at_last_step(result)
    sizes = " × ".join(f"{name}: {len(axis):,}" for name, axis in experiment.axes.items())
    diverged = last.diverged.to_numpy().ravel()
    heading = (
        f"Result: {result.runs:,} runs of {experiment.steps:,} steps, seed {result.seed}"
        f"{f' ({sizes})' * bool(sizes)}, {diverged.sum():,} diverged"
    )
    measured = f"Statistics: {', '.join(experiment.statistics)}."
    if experiment.left_out:
        measured += f" Left out, as they have no meaning here: {', '.join(experiment.left_out)}."
    shares = first_shares(last)
    notes = [
        *share_notes(result, shares),
        coverage_note(result),
        measured,
        *undefined_notes(result),
    ]
    wrapped = [line for note in notes for line in textwrap.wrap(note, 96)]
    pairs = headline(experiment)[:MOST_TABLES]
    tables = [line for pair in pairs for line in _table(last, pair, diverged, shares)]
    return "\n  ".join([heading, *tables, *wrapped])


def headline(experiment: Experiment) -> list[list[str]]:
    """The statistics to print, two to a table.

    They are the first error, sup_norm, the user's own, and the errors that stand in for a potential
    that is left out.
    """
    stand_ins = EXTRA_ERRORS * ("potential" in experiment.left_out)
    wanted = dict.fromkeys(
        [experiment.statistics[0], "sup_norm", *experiment.own.names, *stand_ins]
    )
    names = [name for name in wanted if name in experiment.statistics]
    return [names[k : k + 2] for k in range(0, len(names), 2)]


def header(statistic: str, level: float) -> str:
    return f"{'sup‖θ‖' if statistic == 'sup_norm' else statistic} {100 * level:g}%"


def first_shares(result: BaseResult) -> xr.Dataset | None:
    """The share left of the first error, if any error was measured."""
    with warnings.catch_warnings(action="ignore"):  # about limits, which are not shown
        return result.share_left() if result.experiment.errors else None


def percent(share: float) -> str:
    """A share as "12%"; or past ten times the whole, as a factor: "×34"."""
    if not np.isfinite(share):
        return "-" if np.isnan(share) else "inf"
    return f"{100 * share:.3g}%" if share < 9.99 else f"×{share:.2g}"


def share_notes(result: BaseResult, shares: xr.Dataset | None) -> list[str]:
    """Where the error began, and which variants have barely moved it or made no update."""
    experiment, idle = result.experiment, made_no_update(result.experiment).ravel()

    def name_of(number: int) -> str:
        label = _label(experiment, number)
        return f"({label})" if ", " in label and experiment.axes else label

    def named(chosen: np.ndarray) -> str:
        count = f"{chosen.sum():,} of {chosen.size:,}: " * (chosen.sum() > MOST_NAMED).item()
        shown = listing(np.flatnonzero(chosen), name_of, MOST_NAMED)
        return count + shown

    def spread(values: xr.DataArray) -> str:
        return " to ".join(dict.fromkeys(f"{x.item():.3g}" for x in (values.min(), values.max())))

    notes = []
    if shares is not None:
        last, name = shares.isel(step=-1), shares.attrs["statistic"]
        median = "median " * (experiment.theta0_scale is not None)
        floors = last["floor"].where(last["floor"] > NO_FLOOR * last["initial"], 0)
        floor = f", above a floor of {spread(floors)}" * floors.any().item()
        notes.append(
            f"The {median}initial {name} is {spread(last['initial'])}; "
            f'"left" is the median run\'s share of it{floor}.'
        )
        # A summary's median is known only to within a bin, which a high floor magnifies.
        low, high = ("estimate",) * 2 if result.exact else ("lower", "upper")
        least, most = (last[limit].to_numpy().ravel() for limit in (low, high))
        if (solved := np.isnan(least)).any():
            notes.append(f"No error to remove, as θ₀ is already the answer: {named(solved)}.")
        if (stuck := (least > BARELY_MOVED[0]) & (most < BARELY_MOVED[1]) & ~idle).any():
            notes.append(f"Barely moved, with over half of it left: {named(stuck)}.")
    if idle.any():
        notes.append(f"No update, as thinning drops all {experiment.steps:,} steps: {named(idle)}.")
    return notes


def undefined_notes(result: BaseResult) -> list[str]:
    return [
        f"{name!r} is NaN or +inf in up to {count:,} of {result.runs:,} runs that have not "
        "diverged. They count as +inf, which raises its quantiles; jnp.where can give them a value."
        for name, count in result.undefined.items()
    ]


def axis_names(experiment: Experiment) -> dict[str, list[str]]:
    """Words for each position along each swept dimension. No two along one are the same."""
    names, gammas = {}, [mrp.gamma for mrp in experiment.mrps]
    for dim, values in experiment.axes.items():
        name = experiment.numbers.get(dim, dim)
        if name == "mrp" and are_positions(values) and len(set(gammas)) == len(gammas):
            name, values = "gamma", np.array(gammas, float)
        texts = distinct(values.tolist()) if values.dtype.kind == "f" else values.tolist()
        name = name if name == dim else SYMBOLS.get(name, name)
        prefix = "" if values.dtype.kind == "U" else f"{name} = "
        names[dim] = [f"{prefix}{text}" for text in texts]
    return names


def distinct(numbers: list[float], least: int = 4) -> list[str]:
    """The numbers with `least` significant digits, or as many more as tell them apart."""
    for digits in range(least, 18):
        texts = [f"{float(f'{x:.{digits}g}'):.{max(digits, 6)}g}" for x in numbers]
        if len(set(texts)) == len(texts):
            break
    return texts


def _label(experiment: Experiment, number: int) -> str:
    """The name of the variant at this place among all the variants."""
    names, index = axis_names(experiment).values(), np.unravel_index(number, experiment.shape)
    words = ", ".join(each[i] for each, i in zip(names, index, strict=True))
    return words or repr(experiment.variants[0].on(experiment.facts[0][0]))


def _table(
    result: BaseResult, statistics: list[str], diverged: np.ndarray, shares: xr.Dataset | None
) -> list[str]:
    """The lines of a table of quantiles at the last step, with a row for each variant."""
    experiment = result.experiment
    with warnings.catch_warnings(action="ignore"):  # about limits, which are not shown
        found = [result.quantile(name, LEVELS)["estimate"] for name in statistics]
    values = np.concatenate([x.isel(step=-1).to_numpy().reshape(len(LEVELS), -1) for x in found])
    headers = [header(name, level) for name in statistics for level in LEVELS]
    left, count = [], len(diverged)
    if shares is not None and shares.attrs["statistic"] in statistics:
        left = [shares["estimate"].isel(step=-1).to_numpy().ravel()]

    def row(number: int) -> list[str]:
        numbers = [*(percent(x[number]) for x in left), *(f"{x:.3g}" for x in values[:, number])]
        return [_label(experiment, number), *numbers, f"{diverged[number]:,}"]

    if count <= MOST_ROWS:
        rows = [*map(row, range(count))]
    else:
        gap = [f"… {count - 2 * END_ROWS:,} more"] + [""] * (len(left) + len(values) + 1)
        rows = [*map(row, range(END_ROWS)), gap, *map(row, range(count - END_ROWS, count))]
    rows.insert(0, ["at the last step", *["left"] * len(left), *headers, "diverged"])
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return [
        "  ".join([label.ljust(first), *map(str.rjust, cells, widths)]).rstrip()
        for label, *cells in rows
    ]


def coverage_note(result: BaseResult) -> str:
    """Whether the theorem covers the result, with one reason."""
    covered, reasons = (result.theorem[name].to_numpy().ravel() for name in ("covered", "reason"))
    if len(set(reasons)) == 1:
        return str(reasons[0])
    count = f"The paper's bound covers {covered.sum():,} of {covered.size:,} variants."
    return f"{count} For example: {reasons[covered.argmin()]}"
