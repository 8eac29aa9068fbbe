"""A Dataset's grid of variants as the rows of a table."""

import math
from collections.abc import Iterator, Sequence

import xarray as xr

from tdjax.results.labels import shown_by
from tdjax.views.cli.output import Document, records, shown


def rows(
    dataset: xr.Dataset, down: Sequence[str], across: Sequence[str] = ()
) -> Iterator[tuple[list[str], list[Document]]]:
    """For each point of the grid `down`: its labels as text, and a record for each of `across`."""
    names, found = [shown_by(dataset, dim) for dim in down], records(dataset, [*down, *across])
    width = math.prod(dataset.sizes[dim] for dim in across)
    for first in range(0, len(found), width):
        yield [shown(found[first][name]) for name in names], found[first : first + width]


def headers(dataset: xr.Dataset | xr.DataArray, dims: Sequence[str]) -> list[str]:
    """The headers of the labels that `rows` gives."""
    return ["γ" if (name := shown_by(dataset, dim)) == "gamma" else name for dim in dims]
