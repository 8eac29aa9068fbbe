"""Estimates as CSV, Markdown or LaTeX."""

from collections.abc import Sequence

from tdjax.problem.errors import InputError
from tdjax.problem.parameters import whole
from tdjax.problem.paths import FilePath
from tdjax.views.estimates import Estimates, as_dataset
from tdjax.views.tables import files, spreadsheet
from tdjax.views.tables.layout import Across, laid_out

FORMATS = {"csv": "csv", "md": "md", "markdown": "md", "tex": "tex", "latex": "tex"}


def table(
    estimate: Estimates | Sequence[Estimates],
    path: FilePath | None = None,
    *,
    format: str | None = None,
    across: Across = None,
    digits: int | None = None,
    notes: Sequence[str] = (),
    tex: bool = False,
    overwrite: bool = False,
) -> str:
    """An estimate with its limits, as the text of a table, which it also writes to `path`.

    Markdown and LaTeX (booktabs) get as many digits as tell the limits apart, with notes and counts
    of diverged runs. CSV has a row for each value, at full precision, with every coordinate.

    Args:
        estimate: any Dataset or DataArray that tdjax returns. A dict of them shares one table, and
            a list gives one table after another.
        path: a file that ends in .csv, .md or .tex.
        format: "csv", "md" or "tex", if there is no path. Markdown is the default.
        across: the dimension that gives the columns, or a list of them; [] for none. By default
            it is the quantiles, δs or levels, or else a few methods.
        digits: so many significant digits for every number.
        notes: sentences to put below. In CSV each has a row, under `note`.
        tex: leave what stands between dollar signs in a label as a formula.
        overwrite: replace a file even though it is not a table of tdjax's, or has been edited.

    >>> import tdjax
    >>> mrp, phi = tdjax.chains.garnet(states=20), tdjax.features.gaussian(20, dim=4)
    >>> method = tdjax.methods.td([0.05, 0.1])
    >>> result = tdjax.simulate(mrp, phi, method, steps=1000, runs=1000)
    >>> print(tdjax.table(result.quantile("potential", [0.5, 0.99]).sel(step=1000)), end="")
    | stepsize |          quantile = 0.5 |         quantile = 0.99 |
    | -------- | ----------------------: | ----------------------: |
    | 0.05     | 0.0057 [0.0054, 0.0062] |    0.021 [0.019, 0.023] |
    | 0.1      | 0.0033 [0.0031, 0.0035] | 0.0150 [0.0139, 0.0172] |
    <BLANKLINE>
    potential, step = 1,000, runs = 1,000. Brackets hold 95% confidence limits.
    """
    if format is not None and format not in FORMATS:
        raise InputError(f"format: found {format!r}. Choose from csv, md and tex.")
    file = None if path is None else files.destination("path", path, overwrite)
    kind = files.kind(file) if file else FORMATS[format or "md"]
    if format and FORMATS[format] != kind:
        raise InputError(f"format: found {format!r} for a .{kind} file. Leave it out.")
    digits = None if digits is None else whole("digits", digits, most=17)
    several = estimate if isinstance(estimate, list | tuple) else ()
    datasets = [as_dataset(each) for each in several or [estimate]]
    notes = [notes] if isinstance(notes, str) else [*map(str, notes)]
    if kind == "csv":
        text = spreadsheet.stamped([spreadsheet.frame(each, across) for each in datasets], notes)
    else:
        tables = [laid_out(each, across, digits) for each in datasets]
        tables[-1].notes.extend([note] for note in notes)
        text = files.WRITERS[kind](tables, tex)
    if file:
        files.write(file, text)
    return text
