"""Tables as CSV: every digit, and no label that a spreadsheet would take for a formula."""

import re
from collections.abc import Sequence

import pandas as pd
import xarray as xr

from tdjax.version import __version__
from tdjax.views.estimates import ordered
from tdjax.views.tables.layout import Across, checked_across

FORMULA = re.compile(r"^(?=\s*[=+\-@]|[\t\r])")


def stamped(frames: list[pd.DataFrame], notes: Sequence[str]) -> str:
    """The tables one below another, with the version in a last column."""
    frames = [*frames, pd.DataFrame({"note": notes})] if notes else frames
    whole = pd.concat([each.astype(object) for each in frames])  # so that counts stay whole
    return written(whole.assign(tdjax=__version__))


def written(rows: pd.DataFrame) -> str:
    """CSV text, with an apostrophe before words that a spreadsheet would take for formulas."""

    def guarded(value: object) -> object:
        return FORMULA.sub("'", value) if isinstance(value, str) else value

    rows = rows.replace(FORMULA, "'", regex=True).rename(columns=guarded)
    return rows.to_csv(index=False, lineterminator="\n")


def frame(dataset: xr.Dataset, across: Across) -> pd.DataFrame:
    """A row for each cell; or, with `across`, a group of columns for each of its labels."""
    wide = [] if across is None else checked_across(dataset, across)
    if wide:
        dim = wide[0]
        along = [name for name, x in dataset.variables.items() if dim in x.dims and name != dim]
        spread = {
            f"{name} {dim}={label}": dataset[name].variable.isel({dim: index})
            for index, label in enumerate(dataset[dim].to_numpy().tolist())
            for name in along
        }
        return frame(dataset.drop_dims(dim).assign(spread), wide[1:])
    dims = ordered(dataset)
    rows = dataset.expand_dims("_").to_dataframe([*dims, "_"]).reset_index()
    return rows[[*dict.fromkeys([*dims, *dataset.data_vars, *dataset.coords])]]
