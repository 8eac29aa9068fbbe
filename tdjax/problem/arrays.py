"""Turning what a user passes into arrays that tdjax owns."""

import sys
from typing import TYPE_CHECKING, TypeGuard

import numpy as np

from tdjax.problem.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


def is_pandas(value: object) -> "TypeGuard[pd.DataFrame | pd.Series]":
    """Whether `value` is a DataFrame or a Series, without importing pandas to find out."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.DataFrame | pandas.Series)


def real_array(value: object, name: str) -> np.ndarray:
    """A float64 copy of `value`. `name` is the argument that an error blames."""
    try:
        if np.iscomplexobj(np.asarray(value)):
            raise TypeError("it holds complex numbers")
        return np.array(value, dtype=np.float64, order="C")
    except (OverflowError, TypeError, ValueError) as error:
        raise InputError(f"{name}: expected a rectangular array of real numbers; {error}") from None


def read_only(array: np.ndarray) -> np.ndarray:
    array.setflags(write=False)
    return array
