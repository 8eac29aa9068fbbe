"""Turning what a user passes into arrays that tdjax owns."""

import sys
from typing import Any

import numpy as np

from tdjax.problem.errors import InputError


def is_pandas(value: object) -> bool:
    """Whether `value` is a DataFrame or a Series, without importing pandas to find out."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.DataFrame | pandas.Series)


def real_array(value: Any, name: str) -> np.ndarray:
    """A float64 copy of `value`."""
    try:
        if np.iscomplexobj(value):
            raise TypeError("it holds complex numbers")
        return np.array(value, dtype=np.float64, order="C")
    except (OverflowError, TypeError, ValueError) as error:
        raise InputError(f"{name}: expected a rectangular array of real numbers; {error}") from None


def read_only(array: np.ndarray) -> np.ndarray:
    array.setflags(write=False)
    return array
