"""Any estimate, as tables and figures read it: its dimensions, their labels, and what is fixed."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
import xarray as xr

from tdjax.problem.errors import InputError
from tdjax.results.description import SYMBOLS, distinct
from tdjax.results.intervals import LEVEL, TAIL
from tdjax.results.labels import shown_by
from tdjax.results.selection import Choices

NAMES = SYMBOLS | {"mrp": "model"}
ABOUT = ["statistic", "estimand", "runs", "confidence"]  # the attributes that describe an estimate
ABOUT += ["kind", "level", "since", "burn_in", "batches"]
# The dimensions of what was asked, as against those of the variants.
ASKED = ("name", "statistic", "kind", "quantile", "delta", "level", "epsilon", "rate")
SENTENCES = ("note", "reason")  # coordinates that are notes as they stand

Index = dict[str, int]  # a position along some dimensions
Estimates: TypeAlias = xr.Dataset | xr.DataArray | Mapping[str, xr.Dataset | xr.DataArray]


def as_dataset(estimate: object) -> xr.Dataset:
    """One Dataset, with its describing attributes as coordinates. A dict gives a `name` axis."""
    if isinstance(estimate, xr.DataArray):
        estimate = estimate.to_dataset(name=estimate.name or "value").assign_attrs(estimate.attrs)
    if isinstance(estimate, xr.Dataset) and estimate.data_vars and all(estimate.sizes.values()):
        about = {x: estimate.attrs[x] for x in ABOUT if x in estimate.attrs and x not in estimate}
        if "estimator" in estimate.coords:  # A rare event's.
            about.setdefault("estimand", LEVEL if "delta" in estimate.coords else TAIL)
        whole = estimate.assign_coords(about | {dim: estimate[dim] for dim in estimate.dims})
        # A file gives the coordinates in another order.
        coords = {name: whole[name].variable for name in sorted(map(str, whole.coords))}
        return xr.Dataset({name: x.variable for name, x in whole.data_vars.items()}, coords)
    if isinstance(estimate, Mapping) and estimate and not isinstance(estimate, xr.Dataset):
        return _joined({str(name): as_dataset(each) for name, each in estimate.items()})
    raise InputError(
        f"estimate: found {type(estimate).__name__}, with no values to show. Pass one such as "
        'result.quantile("potential", 0.99), or a dict of them.'
    )


def _joined(parts: dict[str, xr.Dataset]) -> xr.Dataset:
    """The parts along `name`. A coordinate that only some of them have is blank in the others."""
    examples = {name: x for part in parts.values() for name, x in part.coords.items()}
    blanks = {name: "" if x.dtype.kind in "UO" else np.nan for name, x in examples.items()}
    if len({(frozenset(part.dims), frozenset(part.data_vars)) for part in parts.values()}) == 1:
        filled = (
            part.assign_coords({x: blank for x, blank in blanks.items() if x not in part.coords})
            for part in parts.values()
        )
        names = xr.DataArray([*parts], dims="name")
        with suppress(ValueError):  # Their labels differ.
            return xr.concat([*filled], names, "all", "different", "equals", join="exact")
    raise InputError(
        f"estimate: {', '.join(parts)} differ in their dimensions or labels, so they share no "
        "table or figure. Select the same ones from each, or show them apart."
    )


def ordered(dataset: xr.Dataset) -> list[str]:
    """The dimensions: the variants' first, then the step, then what was asked of them."""
    dims = dict.fromkeys(str(dim) for x in dataset.data_vars.values() for dim in x.dims)
    return sorted(dims, key=lambda dim: (dim in (*ASKED, "point"), dim == "step"))


def choices(dataset: xr.Dataset) -> Choices:
    """The coordinates that tell the places along a dimension apart."""
    along = {str(name): x for name, x in dataset.coords.items() if x.ndim == 1}
    return {
        name: (str(x.dims[0]), x.to_numpy())
        for name, x in along.items()
        if name in x.dims or (is_number(x) and len(np.unique(x)) == len(x))
    }


def points(dataset: xr.Dataset, dims: list[str]) -> list[Index]:
    """Every position along these dimensions."""
    shape = [dataset.sizes[dim] for dim in dims]
    return [dict(zip(dims, index, strict=True)) for index in np.ndindex(*shape)]


def item(variable: xr.Variable, at: Index) -> Any:
    return variable.data.item(*(at.get(str(dim), 0) for dim in variable.dims))


def title(dataset: xr.Dataset, dim: str) -> str:
    name = shown_by(dataset, dim)
    return NAMES.get(name, name)


def labels(dataset: xr.Dataset, dim: str) -> np.ndarray:
    return dataset[shown_by(dataset, dim)].to_numpy()


def texts(values: np.ndarray) -> list[str]:
    """Labels as text. Numbers get six digits, or as many more as tell them apart."""
    if values.dtype.kind == "f":
        unique, place = np.unique(values, return_inverse=True)
        return np.array(distinct(unique.tolist(), least=6))[place].tolist()
    if values.dtype.kind == "b":
        return ["yes" if x else "no" for x in values]
    return [f"{x:,}" if values.dtype.kind in "iu" else str(x) for x in values.tolist()]


def is_number(values: np.ndarray | xr.Variable | xr.DataArray) -> bool:
    return values.dtype.kind in "iuf"


def is_constant(values: xr.DataArray) -> bool:
    return values.variable.equals(values.variable[(0,) * values.ndim].set_dims(values.sizes))
