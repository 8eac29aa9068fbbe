"""The equations of the TD family's fixed points, for NumPy arrays and for traced JAX arrays alike.

`rollout` solves them again for new features or numbers, inside the user's own `jit` and `grad`.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from scipy import sparse

if TYPE_CHECKING:
    import jax

Dense = TypeVar("Dense", np.ndarray, "jax.Array")
Square = TypeVar("Square", sparse.csr_array, "jax.Array")  # (states, states)


def projected_equations(
    phi: Dense,
    W: Dense,
    bellman: Square,
    reward: Dense,
    lam: "float | Dense | None",
    identity: Square,
    solve: Callable[[Square, Dense], Dense],
) -> tuple[Dense, Dense]:
    """A = ΦᵀW(I − λK)⁻¹(I − K)Φ and b = ΦᵀW(I − λK)⁻¹r̄. `bellman` is I − K, and None is λ = 0."""
    ahead = phi.__array_namespace__().column_stack([bellman @ phi, reward])
    if lam is not None:
        # Nothing cancels in this form of I − λK, and a rare state's weight comes in afterwards.
        ahead = solve((1 - lam) * identity + lam * bellman, ahead)
    both = (W[:, None] * phi).T @ ahead
    return both[:, :-1], both[:, -1]


def emphatic_weights(pi: Dense, follow_on: Dense, lam: "float | Dense") -> Dense:
    """Emphatic TD's W. `follow_on` is (I − Kᵀ)⁻¹π."""
    return lam * pi + (1 - lam) * follow_on


def implicit_damping(phi: Dense, stepsize: "float | Dense") -> Dense:
    """By state, what implicit TD(0) divides its step by. Its W is π over this."""
    return 1 + stepsize * (phi * phi).sum(axis=1)


def centred(phi: Dense, pi: Dense) -> Dense:
    """The features less their mean under π. A constant feature becomes exactly 0."""
    phi = phi - phi[pi.argmax()]
    return phi - pi @ phi
