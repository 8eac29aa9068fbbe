"""The first iterate: one vector, or a law from which each run draws its own."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from tdjax.problem.arrays import real_array
from tdjax.problem.errors import InputError

if TYPE_CHECKING:
    import jax

Array = TypeVar("Array", np.ndarray, "jax.Array")


@dataclass(frozen=True, eq=False, repr=False)
class Normal:
    """The law of a random θ₀, as `normal` returns it."""

    mean: np.ndarray
    scale: np.ndarray

    def __repr__(self) -> str:
        return f"normal(mean={self.mean.tolist()}, scale={self.scale.tolist()})"


def normal(mean: ArrayLike = 0, scale: ArrayLike = 1) -> Normal:
    """The law of a random θ₀, for `theta0=`: each run draws independent normal weights.

    A run's draw depends on the seed and the run's number, and every variant shares it. A
    column of zeros, such as a stack's padding, is no feature, and its weight stays 0.

    Args:
        mean: one number for all weights, or one for each.
        scale: their standard deviation, in the same way.

    >>> normal(scale=[1, 0.1])
    normal(mean=0.0, scale=[1.0, 0.1])
    """
    mean, scale = real_array(mean, "mean"), real_array(scale, "scale")
    if not (np.isfinite(scale) & (scale >= 0)).all():
        raise InputError(f"scale: found {scale}. A standard deviation is finite and not negative.")
    return Normal(mean, scale)


def mean_and_scale(
    theta0: object, matrix: int, matrices: int, dim: int
) -> tuple[np.ndarray, np.ndarray]:
    """θ₀'s (dim,) mean and scale for one `matrix` of a stack. A fixed θ₀ has scale 0."""
    if isinstance(theta0, Mapping):
        raise InputError(
            f"theta0: found the keys {[*theta0]!r:.60}. A dict needs those of the models, or of "
            "the features."
        )
    if not isinstance(theta0, Normal):
        return checked_theta0(theta0, matrices, dim)[matrix], np.zeros(dim)
    mean, scale = (
        checked_theta0(x if x.ndim else np.full(dim, x), matrices, dim)[matrix]
        for x in (theta0.mean, theta0.scale)
    )
    return mean, scale


def drawn_weights(phi: Array) -> Array:
    """(d,) bool: the weights that a random θ₀ fills. A draw for padding would count in norms."""
    return abs(phi).sum(axis=0) > 0


def checked_theta0(theta0: object, matrices: int, dim: int) -> np.ndarray:
    """A fixed θ₀ for each matrix of a stack, as (matrices, dim). None stands for zeros."""
    if isinstance(theta0, Normal):
        raise InputError(f"theta0: found {theta0}, but this needs a fixed start. Give its weights.")
    theta = np.zeros(dim) if theta0 is None else np.atleast_1d(real_array(theta0, "theta0"))
    if theta.shape not in {(dim,), (matrices, dim)}:
        raise InputError(
            f"theta0: found shape {theta.shape}. Give one weight a feature: ({dim},). Labelled "
            "models or features can each have their own, in a dict."
        )
    if not np.isfinite(theta).all():
        raise InputError("theta0: found NaN or infinity. Give finite weights.")
    return np.broadcast_to(theta, (matrices, dim))
