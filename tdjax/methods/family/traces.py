"""The eligibility trace, which most of the family share."""

import numpy as np
from jax import Array
from jax.tree_util import Partial

from tdjax.methods.algorithm import Transition
from tdjax.methods.inputs.arguments import Arguments
from tdjax.methods.numerics.lazy import Vector, Weights, zero_trace

Trace = Vector | None  # γλ times the last step's trace; None where λ is 0 throughout


def eligibility(carried: Trace, z: Transition, lam: Array) -> tuple[Vector, Trace]:
    """This step's trace, ρ (carried + φ), and the next step's `carried`: 0 at an episode's end."""
    if carried is None:
        return z.ratio * z.phi, None
    trace = z.ratio * (carried + z.phi)
    return trace, z.discount * lam * trace


def has_trace(numbers: Arguments) -> bool:
    return bool(np.any(numbers["lam"]))


def first_trace(numbers: Arguments) -> Partial:
    """The function from θ_0 to the first Trace."""
    return Partial(zero_trace if has_trace(numbers) else _no_trace)


def _no_trace(theta: Weights) -> None:
    return None
