"""General linear stochastic approximation, driven by the chain's states."""

from typing import Any

import numpy as np
from jax import Array
from jax.tree_util import Partial

from tdjax.methods.algorithm import Algorithm, Transition
from tdjax.methods.family.assembly import assembled, options, same_for_all
from tdjax.methods.method import Method
from tdjax.methods.numerics.arithmetic import dot
from tdjax.methods.numerics.indexing import row
from tdjax.problem import solutions
from tdjax.problem.arrays import real_array
from tdjax.problem.errors import InputError


def linear_sa(
    A: Any,
    b: Any,
    stepsize: Any,
    average: str = "stepsize",
    radius: Any = None,
    *,
    decay: float | None = None,
    t0: float | None = None,
    thin: int | None = None,
    transform: Any = None,
) -> Method:
    """θ += η (b(s) − A(s) θ), measured from the solution of E[A] θ = E[b] under π.

    `A` is (states, d, d) and `b` is (states, d). The model gives the path alone: its rewards, their
    noise and γ play no part, and `phi` is None. The other arguments are `td`'s.

    >>> linear_sa(np.ones((2, 1, 1)), [[0], [1]], 0.1)
    linear_sa(A=<2 × 1 × 1>, b=<2 × 1>, stepsize=0.1, average='stepsize')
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


def _step(columns: Array, b: Array, theta: Array, _: None, z: Transition, eta: Array) -> tuple:
    return eta * (row(b, z.state) - dot(row(columns, z.state), theta[:, None])), None
