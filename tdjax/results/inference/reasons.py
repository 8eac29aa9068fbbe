"""Estimates that have a meaning for only some of a result's variants."""

import numpy as np
import xarray as xr

from tdjax.engine.experiment import Experiment
from tdjax.problem.errors import InputError, warn


def require_some(name: str, reasons: list[str]) -> None:
    """`reasons` says why each variant has no estimate, and is "" for one that has."""
    if all(reasons):
        raise InputError(f"{name}: {reasons[0]}")


def checked(name: str, experiment: Experiment, reasons: list[str]) -> xr.DataArray:
    """The reasons by variant, after a warning if there are any."""
    require_some(name, reasons)
    if found := [*filter(None, reasons)]:
        warn(
            f"{name} is NaN for {len(found):,} of {len(reasons):,} variants, and its `reason` says "
            f"why for each. The first: {found[0]}"
        )
    return xr.DataArray(np.reshape(reasons, experiment.shape), experiment.axes, [*experiment.axes])


def masked(estimates: xr.Dataset, reasons: xr.DataArray) -> xr.Dataset:
    """The estimates, with NaN for each variant that has a reason."""
    return estimates.where(reasons == "").assign_coords(reason=reasons)
