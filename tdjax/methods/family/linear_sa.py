"""General linear stochastic approximation, driven by the chain's states."""

import numpy as np
import numpy.typing as npt
from jax import Array
from jax.tree_util import Partial

from tdjax.methods.algorithm import Algorithm, Stepped, Transition
from tdjax.methods.family.assembly import assembled, options, same_for_all
from tdjax.methods.inputs.arguments import Optimiser, Stepsize, Sweep
from tdjax.methods.method import Method
from tdjax.methods.numerics.arithmetic import dot
from tdjax.methods.numerics.indexing import row
from tdjax.problem import solutions
from tdjax.problem.arrays import real_array
from tdjax.problem.errors import InputError


def linear_sa(
    A: npt.ArrayLike,
    b: npt.ArrayLike,
    stepsize: Stepsize,
    average: str = "stepsize",
    radius: Sweep | None = None,
    *,
    decay: float | None = None,
    t0: float | None = None,
    thin: int | None = None,
    transform: Optimiser | None = None,
) -> Method:
    """Linear stochastic approximation, measured from the solution of E[A] θ = E[b] under π.

        θ ← θ + η (b(s) − A(s) θ)

    The model gives the path alone: its rewards, their noise and γ play no part, and `phi` is None.

    Args:
        A, b: a matrix and a vector for each state, as (states, d, d) and (states, d).
        stepsize, average, radius, decay, t0, thin, transform: as for `td`.

    >>> linear_sa([[[1]], [[1]]], [[0], [1]], 0.1)
    linear_sa(A=<2 × 1 × 1>, b=<2 × 1>, stepsize=0.1, average='stepsize')

    Reference: Robbins and Monro, A stochastic approximation method, 1951.
    """
    A, b = real_array(A, "A"), real_array(b, "b")
    if A.ndim != 3 or b.ndim != 2 or A.shape != (*b.shape, b.shape[1]):
        raise InputError(
            f"A and b: found shapes {A.shape} and {b.shape}. Give a matrix and a vector for each "
            "state: (states, d, d) and (states, d)."
        )
    return assembled(
        "linear_sa",
        Algorithm(Partial(_step, np.swapaxes(A, 1, 2).copy(), b), reads=frozenset()),
        same_for_all(lambda facts: solutions.linear_sa(facts, A, b)),
        {"A": A, "b": b} | options(stepsize, average, radius, thin, transform, decay, t0),
        {},
        citation="Robbins and Monro 1951",
        evidence="secondary source",
        takes_features=False,
    )


def _step(columns: Array, b: Array, theta: Array, _: None, z: Transition, eta: Array) -> Stepped:
    return eta * (row(b, z.state) - dot(row(columns, z.state), theta[:, None])), None
