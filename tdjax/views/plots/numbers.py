"""The numbers behind a figure. An Axes remembers what was drawn on it."""

from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from tdjax.problem.errors import InputError

_DRAWN = WeakKeyDictionary[Axes, list[dict[str, np.ndarray]]]()


def note(ax: Axes, **columns: object) -> None:
    """Remember points for `table`. Each column is one value, or has a value for each point."""
    _DRAWN.setdefault(ax, []).append({name: np.array(x, ndmin=1) for name, x in columns.items()})


def table(ax: Axes) -> pd.DataFrame:
    """A DataFrame with a row for each point drawn. Its `series` says what kind of point that is.

    Args:
        ax: what one figure returned, or several drew on.

    >>> import tdjax
    >>> mrp, phi = tdjax.chains.garnet(states=20), tdjax.features.gaussian(20, dim=4)
    >>> result = tdjax.simulate(mrp, phi, tdjax.methods.td(0.1), steps=1000, runs=1000)
    >>> rows = tdjax.plots.table(tdjax.plots.comparison(result))
    >>> print(rows[["series", "quantile", "estimate"]].round(3))
         series  quantile  estimate
    0  quantile      0.50     0.003
    1  quantile      0.99     0.015
    2   initial       NaN     0.165
    """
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
