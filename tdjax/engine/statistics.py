"""The errors of a method's output. Each is a quadratic form in θ, evaluated on the device."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy import sparse

from tdjax.engine.indexing import take
from tdjax.engine.lanes import Lanes
from tdjax.engine.layout import Layout
from tdjax.methods.arithmetic import UNROLLED_TERMS, dot
from tdjax.problem.analysis import Facts
from tdjax.problem.quadratics import Quadratic

MAX_ELEMENTWISE = 16


class Form(NamedTuple):
    """A quadratic on the device. A dense one is ‖factorᵀ(θ − centre)‖², which cannot cancel."""

    centre: Any
    floor: Any
    factor: Any = None
    entries: Any = None  # of a sparse matrix: rows, columns, values

    @classmethod
    def of(cls, quadratic: Quadratic, keep_sparse: bool) -> "Form":
        matrix, centre, floor = quadratic
        if matrix is None:
            return cls(centre, floor)
        if not keep_sparse:
            return cls(centre, floor, factor=quadratic.dense_factor().T)
        upper = sparse.triu(
            sparse.coo_array(matrix if isinstance(matrix, np.ndarray) else matrix.tocsr())
        )
        values = upper.data * np.where(upper.row == upper.col, 1, 2)
        # Spare entries, so that other features of a like size have the same shapes.
        spare = (0, -upper.nnz % max(UNROLLED_TERMS, 1 << upper.nnz.bit_length() >> 3))
        entries = (*(index.astype(np.uint32) for index in upper.coords), values)
        return cls(centre, floor, entries=tuple(np.pad(x, spare) for x in entries))

    @property
    def elementwise(self) -> bool:
        """Whether it does without a library's matrix product."""
        return self.factor is None or len(self.factor) <= MAX_ELEMENTWISE

    def by_lane(self, lanes: Lanes) -> "Form":
        factor = lanes.each(self.factor) if self.elementwise else self.factor
        return Form(lanes.each(self.centre), lanes.each(self.floor), factor, self.entries)

    def __call__(self, theta: Array, layout: Layout) -> Array:
        """For θ as (d, lanes)."""
        error = theta - self.centre
        if self.entries is not None:

            def add(total: Array, entries: Any) -> tuple[Array, None]:
                rows, columns, values = entries
                return total + dot(values[:, None] * take(error, rows), take(error, columns)), None

            chunks = [x.reshape(-1, UNROLLED_TERMS) for x in self.entries]
            return jnp.maximum(lax.scan(add, jnp.zeros_like(error[0]), chunks)[0], 0) + self.floor
        if self.factor is not None and self.elementwise:
            error = layout.apart(dot, self.factor, error[:, None])
        elif self.factor is not None:
            by_matrix = error.reshape(len(error), -1, self.factor.shape[-1])
            error = jnp.einsum("ijm,irm->jrm", self.factor, by_matrix, precision="highest")
            error = error.reshape(theta.shape)
        return dot(error, error) + self.floor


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
