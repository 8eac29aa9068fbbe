"""The one number of θ that a figure follows: a coordinate, or its product with a vector."""

import numpy as np
from numpy.typing import ArrayLike

from tdjax.problem.errors import InputError
from tdjax.problem.parameters import direction_of, whole


def chosen(dim: int, direction: ArrayLike | None, coordinate: int | None) -> tuple[np.ndarray, str]:
    """The vector, and the words for it. By default it picks the first coordinate."""
    if direction is None:
        index = whole("coordinate", 0 if coordinate is None else coordinate, least=0, most=dim - 1)
        return np.eye(1, dim, index)[0], f"coordinate {index}"
    if coordinate is not None:
        raise InputError("coordinate: found a direction too. Pass one or the other.")
    vector = direction_of(direction, dim)
    return vector, f"along ({', '.join(f'{x:.3g}' for x in vector[:3])}{', …' * (dim > 3)})"
