"""Writing a figure, or the numbers behind it."""

import os
from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes

from tdjax.problem.errors import InputError
from tdjax.problem.paths import FilePath, user_path
from tdjax.views.plots.numbers import table
from tdjax.views.tables import files, spreadsheet

PICTURES = (".pdf", ".png", ".svg")
# Journals refuse Type 3 fonts. The salt makes an SVG the same each time.
SETTINGS = {"pdf.fonttype": 42, "svg.hashsalt": "tdjax"}
UNDATED = {".pdf": {"CreationDate": None}, ".svg": {"Date": None}}


def save(ax: Axes, path: FilePath, dpi: float = 200) -> None:
    """Write a figure, or the numbers behind it, in place of any file of that name.

    Args:
        ax: what a figure returned.
        path: a .pdf, .png or .svg file for the whole figure, or a .csv file for `plots.table(ax)`.
        dpi: the dots to an inch of a .png file.

    >>> import tempfile, tdjax
    >>> mrp, phi = tdjax.chains.garnet(states=20), tdjax.features.gaussian(20, dim=4)
    >>> result = tdjax.simulate(mrp, phi, tdjax.methods.td(0.1), steps=1000, runs=1000)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     tdjax.plots.save(result.plot(), f"{folder}/figure.csv")
    """
    path = checked_path("path", path, (*PICTURES, ".csv"))
    if (suffix := path.suffix.lower()) == ".csv":
        files.write_unsealed(path.resolve(), spreadsheet.written(table(ax)))
        return
    with matplotlib.rc_context(SETTINGS):  # type: ignore[arg-type]
        whole = ax.figure.figure  # the Axes may sit in a subfigure
        whole.savefig(path, dpi=dpi, bbox_inches="tight", metadata=UNDATED.get(suffix))


def checked_path(name: str, value: FilePath, suffixes: Sequence[str]) -> Path:
    path = user_path(value)
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{name}: found {str(value)!r}. End the name in {' or '.join(suffixes)}.")
    if not path.parent.is_dir():
        raise InputError(f"{name}: the folder {str(path.parent)!r} does not exist. Make it first.")
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise InputError(f"{name}: {str(value)!r} cannot be written. Choose another name.")
    return path
