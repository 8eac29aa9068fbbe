"""The numbers behind a figure. An Axes remembers what was drawn on it."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from tdjax.problem.errors import InputError

_DRAWN = WeakKeyDictionary[Axes, list[dict[str, Any]]]()


def note(ax: Axes, **columns: Any) -> None:
    """Each column is one value, or an array with a value for each point."""
    _DRAWN.setdefault(ax, []).append({name: np.atleast_1d(x) for name, x in columns.items()})


def table(ax: Axes) -> pd.DataFrame:
    """A row for each point that tdjax drew on this Axes. `series` says what kind of point it is."""
    if not isinstance(ax, Axes) or ax not in _DRAWN:
        raise InputError("ax: tdjax has drawn nothing on it. Pass the Axes that a figure returned.")
    parts = [
        pd.DataFrame(dict(zip(columns, np.broadcast_arrays(*columns.values()), strict=True)))
        for columns in _DRAWN[ax]
    ]
    rows = pd.concat(parts, ignore_index=True)
    # Counts and flags stay what they are, although some series leave them empty.
    kinds = {"i": "Int64", "u": "Int64", "b": "boolean"}
    first = {name: x.dtype.kind for columns in _DRAWN[ax][::-1] for name, x in columns.items()}
    return rows.astype({name: kinds[kind] for name, kind in first.items() if kind in kinds})
