"""A Dataset's grid of variants as the rows of a table."""

from collections.abc import Iterator, Sequence

import numpy as np
import xarray as xr

from tdjax.results.labels import shown_by
from tdjax.views.cli.output import shown


def cells(dataset: xr.Dataset, dims: Sequence[str]) -> Iterator[tuple[list[str], xr.Dataset]]:
    """Each point of the grid `dims`: its labels as text, and the data there."""
    names = [shown_by(dataset, dim) for dim in dims]
    for index in np.ndindex(*(dataset.sizes[name] for name in dims)):
        cell = dataset.isel(dict(zip(dims, index, strict=True)))
        yield [shown(cell[name].item()) for name in names], cell


def headers(dataset: xr.Dataset | xr.DataArray, dims: Sequence[str]) -> list[str]:
    """The headers of the labels that `cells` gives."""
    return ["γ" if (name := shown_by(dataset, dim)) == "gamma" else name for dim in dims]


def limits(cell: xr.Dataset) -> dict[str, float]:
    return {name: cell[name].item() for name in ("estimate", "lower", "upper")}
