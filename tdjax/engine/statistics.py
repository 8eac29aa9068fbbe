"""The errors of a method's output. Each is a quadratic form in θ, evaluated on the device."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy import sparse

from tdjax.engine import AnyArray
from tdjax.methods.numerics.arithmetic import dot
from tdjax.methods.numerics.indexing import take
from tdjax.problem.algebra import Matrix, linear
from tdjax.problem.analysis import Facts
from tdjax.problem.quadratics import Quadratic

BAND = 32  # the fewest rows in a band of a large factor
FULL = 4  # With over one entry in so many, a matrix is applied faster as a dense one.


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Entries:
    """A sparse matrix, as the row, column and value of each entry."""

    rows: Any
    columns: Any
    values: Any
    height: int = field(metadata={"static": True})

    @classmethod
    def of(cls, matrix: Matrix) -> Self:
        """Padded with zeros, so that matrices of a like size share their compiled code."""
        entries = sparse.coo_array(matrix)
        spare = 0, -entries.nnz % max(16, 1 << entries.nnz.bit_length() >> 4)
        rows, columns = (np.pad(index.astype(np.uint32), spare) for index in entries.coords)
        return cls(rows, columns, np.pad(entries.data, spare), entries.shape[0])

    def __matmul__(self, x: Array) -> Array:
        return (
            jnp.zeros(self.height, x.dtype).at[self.rows].add(self.values * take(x, self.columns))
        )


class Form(NamedTuple):
    """An error: `floor` plus a quadratic form in e = θ − `centre`.

    At most one of the last four fields holds the form's matrix. With none, the form is ‖e‖².
    """

    centre: Any
    floor: Any
    bands: tuple[AnyArray, ...] = ()  # of a dense factor F, for ‖Fe‖², which cannot cancel
    factors: tuple[Entries, ...] = ()  # sparse ones, in the order in which they are applied
    upper: Entries | None = None  # for eᵀ upper e
    diagonal: Any = None

    @classmethod
    def of(cls, quadratic: Quadratic, keep_sparse: bool) -> Self:
        matrix, centre, floor = quadratic
        if matrix is None:
            return cls(centre, floor)
        is_full = isinstance(matrix, np.ndarray) and FULL * np.count_nonzero(matrix) > matrix.size
        if is_full or not keep_sparse:
            return cls(centre, floor, bands=_bands(quadratic.dense_factor()))
        if linear.is_diagonal(matrix):
            return cls(centre, floor, diagonal=matrix.diagonal())
        if factors := quadratic.sparse_factors():
            return cls(centre, floor, factors=tuple(map(Entries.of, factors)))
        matrix = sparse.coo_array(matrix)
        return cls(centre, floor, upper=Entries.of(sparse.triu(matrix) + sparse.triu(matrix, 1)))

    def __call__(self, theta: Array) -> Array:
        return self.of_error(theta - self.centre)

    def of_error(self, error: Array) -> Array:
        if self.diagonal is not None:
            return dot(self.diagonal * error, error) + self.floor
        if (upper := self.upper) is not None:
            total = dot(upper.values * take(error, upper.rows), take(error, upper.columns))
            return jnp.maximum(total, 0) + self.floor
        for factor in self.factors:
            error = factor @ error
        parts = [jnp.matmul(x, error[-x.shape[1] :], precision="highest") for x in self.bands]
        return sum((dot(part, part) for part in parts or [error]), self.floor)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Concentric:
    """Forms with one centre. A long θ is measured as fast as it is read, so they share one pass."""

    centre: np.ndarray
    diagonals: np.ndarray  # (distinct ones, d), of the forms that are weighted sums of squares
    forms: dict[str, Form]  # without their centres and diagonals
    rows: tuple[tuple[str, int], ...] = field(metadata={"static": True})  # of `diagonals`

    @classmethod
    def split(cls, forms: dict[str, Form]) -> tuple[dict[str, Form], Self | None]:
        """The forms that are measured apart, and those that share the first one's centre."""
        if not forms:
            return forms, None
        centre = next(iter(forms.values())).centre
        shared = {name: x for name, x in forms.items() if np.array_equal(x.centre, centre)}
        weights = {
            name: np.ones_like(centre) if x.diagonal is None else x.diagonal
            for name, x in shared.items()
            if not (x.bands or x.factors or x.upper)
        }
        if len(shared) < 2 or not weights:
            return forms, None
        distinct = {row.tobytes(): row for row in weights.values()}
        rows = tuple((name, [*distinct].index(row.tobytes())) for name, row in weights.items())
        bare = {name: x._replace(centre=None, diagonal=None) for name, x in shared.items()}
        apart = {name: x for name, x in forms.items() if name not in shared}
        return apart, cls(centre, np.array([*distinct.values()]), bare, rows)

    def __call__(self, theta: Array) -> dict[str, Array]:
        error, rows = theta - self.centre, dict(self.rows)
        # The kernel fuses a reshape into the sums, where it would store a broadcast.
        sums = (self.diagonals * lax.reshape(error**2, (1, len(error)))).sum(1)
        return {
            name: sums[rows[name]] + form.floor if name in rows else form.of_error(error)
            for name, form in self.forms.items()
        }


def _bands(factor: np.ndarray) -> tuple[np.ndarray, ...]:
    """A large factor is made triangular and cut into bands of rows, which leave out its zeros."""
    height = max(BAND, -(-len(factor) // (8 * BAND)) * BAND)
    if len(factor) <= height:
        return (factor,)
    triangle: Any = np.linalg.qr(factor, "r")
    return tuple(triangle[k : k + height, k:] for k in range(0, len(factor), height))


class MeanShift(NamedTuple):
    """How the errors change when the mean of the estimated values is replaced.

    They are then measured from the fixed point shifted to the true mean value: each loses its
    error along the constant function and gains that of the new mean.
    """

    mean_features: Any
    mean_value: Any
    horizon: Any  # 1 / (1 − γ)
    constants: dict[str, Any]  # by statistic: the constant function's weight, and the mean aimed at

    @classmethod
    def of(cls, facts: Facts) -> "MeanShift":
        mean_features, horizon = facts.phi.T @ facts.stationary, 1 / (1 - facts.mrp.gamma)
        mean_value = facts.stationary @ facts.mrp.mean_reward * horizon
        fixed = mean_features @ facts.theta_star
        constants = {
            "potential": (1 / horizon, fixed),
            "value_error": (1.0, fixed),
            "true_error": (1.0, mean_value),
        }
        return cls(mean_features, mean_value, horizon, constants)

    def __call__(self, name: str, error: Array, theta: Array, mean_reward: Array) -> Array:
        if name not in self.constants:
            return error
        weight, aim = self.constants[name]
        centred = error - weight * (dot(self.mean_features, theta) - aim) ** 2
        return (
            jnp.maximum(centred, 0) + weight * (mean_reward * self.horizon - self.mean_value) ** 2
        )
