"""Checks on the numbers that users pass."""

import math
from numbers import Integral, Real

import numpy as np

from tdjax.problem.arrays import real_array
from tdjax.problem.errors import InputError


def whole(name: str, value: object, least: int = 1, most: float = math.inf) -> int:
    """`value` as an integer from `least` to `most`."""
    # An integer stays one: a float holds only 53 of a seed's 63 bits.
    number = int(value) if isinstance(value, Integral) else as_float(value)
    if not (number % 1 == 0 and least <= number <= most):
        span = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
        raise InputError(f"{name}: found {value!r}. It must be a whole number {span}.")
    return int(number)


def between(name: str, value: object, low: float, high: float) -> float:
    """`value`, which must lie above `low` and not above `high`."""
    if not low < (number := as_float(value)) <= high:
        raise InputError(f"{name}: found {value!r}. It must be above {low:g} and at most {high:g}.")
    return number


def probability(name: str, value: object, least: float = 0.0) -> float:
    """`value`, which must lie strictly between 0 and 1, and not below `least`."""
    if not (0 < (number := as_float(value)) < 1 and number >= least):
        raise InputError(f"{name}: found {value!r}. It must be one number between {least:g} and 1.")
    return number


def probabilities(name: str, value: object) -> np.ndarray:
    """One probability, or a list of them."""
    numbers = real_array(value, name)
    if numbers.ndim > 1 or not numbers.size or not ((numbers > 0) & (numbers < 1)).all():
        raise InputError(f"{name}: found {value!r}. It must lie between 0 and 1, as 0.99 does.")
    return numbers


def finite_numbers(name: str, value: object) -> np.ndarray:
    """One finite number, or a list of them."""
    numbers = real_array(value, name)
    if numbers.ndim > 1 or not numbers.size or not np.isfinite(numbers).all():
        raise InputError(f"{name}: found {value!r}. Pass a finite number or a list of them.")
    return numbers


def direction_of(value: object, dim: int) -> np.ndarray:
    """A vector to multiply θ by. It is used as it is, and not scaled to length 1."""
    vector = np.atleast_1d(real_array(value, "direction"))
    if vector.shape != (dim,) or not np.isfinite(vector).all() or not vector.any():
        raise InputError(
            f"direction: found {value!r:.60}. Give {dim} finite numbers, one for each weight and "
            "not all 0."
        )
    return vector


def as_float(value: object) -> float:
    """`value` as a float. What is no number, or too large, gives NaN, which fails comparisons."""
    try:
        return float(value) if isinstance(value, Real) else math.nan
    except OverflowError:
        return math.nan
