"""Features with a chosen spectrum at a fixed ‖θ*‖, for seeing the fast and robust rates part."""

from collections.abc import Sequence

import numpy as np

from tdjax.problem.errors import InputError
from tdjax.problem.mrp import MRP
from tdjax.problem.parameters import between, whole
from tdjax.problem.sweeps import Stack

MAX_DIM = 1_000


def spectrum(
    mrp: MRP,
    dim: int = 8,
    *,
    omega: float | Sequence[float] | None = None,
    decay: float | Sequence[float] | None = None,
    theta_norm: float | None = None,
    seed: int = 0,
) -> np.ndarray:
    """Features with a chosen spectrum of ΦᵀDΦ, which represent V exactly and have φ∞ ≤ 1.

    ΦᵀDΦ is diagonal. A list for `omega` or `decay` gives a stack whose members share their span,
    their largest eigenvalue and ‖θ*‖. A result labels them with those numbers.

    Args:
        mrp: the model.
        dim: the number of columns.
        omega: make the last eigenvalue small, so that ω is this; the others are equal.
        decay: in place of `omega`, make each eigenvalue this fraction of the one before.
        theta_norm: ‖θ*‖. The default puts about half of ‖θ*‖² on the small eigenvalues.
        seed: chooses the span.

    >>> import tdjax
    >>> mrp = tdjax.chains.garnet()
    >>> round(tdjax.analyze(mrp, spectrum(mrp, omega=1e-4)).omega, 12)
    0.0001
    """
    if (omega is None) == (decay is None):
        raise InputError("spectrum: give either omega=... or decay=..., and not both.")
    if omega is not None and mrp.episodic:
        raise InputError("omega: ΦᵀDΦ does not fix ω in an episodic task. Use decay=... instead.")
    dim = whole("dim", dim, 2, min(MAX_DIM, int(np.count_nonzero(mrp.stationary))))
    basis, value_norm = _basis_through_value(mrp, dim, whole("seed", seed, 0))
    top = 1 / (basis**2).sum(axis=1).max()
    if theta_norm is None:
        theta_norm = value_norm * np.sqrt(2 / top)
    theta_norm = between("theta_norm", theta_norm, 0, np.inf)

    def eigenvalues(level: float) -> np.ndarray:
        if omega is None:
            return top * between("decay", level, 0, 1 - 1e-6) ** np.arange(dim)
        least = between("omega", level, 0, (1 - mrp.gamma) * top * (1 - 1e-6)) / (1 - mrp.gamma)
        return np.r_[np.full(dim - 1, top), least]

    levels = np.asarray(decay if omega is None else omega)
    members = [
        _member(basis, eigenvalues(x), value_norm, theta_norm) for x in levels.ravel().tolist()
    ]
    if levels.ndim == 1 and members:
        return Stack.of(members, "decay" if omega is None else "omega", levels.tolist())
    return np.reshape(members, (*levels.shape, mrp.n_states, dim))


def _basis_through_value(mrp: MRP, dim: int, seed: int) -> tuple[np.ndarray, float]:
    """A random D-orthonormal basis whose first column is V/‖V‖_D, and ‖V‖_D."""
    root = np.sqrt(mrp.stationary)[:, None]
    columns = np.random.default_rng(seed).standard_normal((mrp.n_states, dim))
    columns[:, 0] = mrp.value
    columns[mrp.stationary == 0] = 0
    if not columns[:, 0].any():
        raise InputError("mrp: its value is 0 everywhere, so θ* is 0. Give it rewards.")
    triangle = np.linalg.qr(root * columns).R
    triangle *= np.sign(triangle.diagonal())[:, None]
    return columns @ np.linalg.inv(triangle), triangle[0, 0]


def _member(
    basis: np.ndarray, eigenvalues: np.ndarray, value_norm: float, theta_norm: float
) -> np.ndarray:
    """The rotation and scaling of `basis` that has these eigenvalues and this ‖θ*‖."""
    # Φθ* = V needs Σ λ θ*² = ‖V‖²_D, which fixes the share of ‖θ*‖² on the weak directions.
    top, weak = eigenvalues[0], eigenvalues < eigenvalues[0]
    share = (top - (value_norm / theta_norm) ** 2) / (top - eigenvalues[weak].mean())
    if not 0 < share <= 1:
        low, high = value_norm / np.sqrt([top, eigenvalues[weak].mean()])
        raise InputError(
            f"theta_norm: with this spectrum ‖θ*‖ lies between {low:.4g} and {high:.4g}, so it "
            f"cannot be {theta_norm:.4g}. Pass theta_norm=... in that range, or a steeper spectrum."
        )
    theta = theta_norm * np.sqrt(np.where(weak, share / weak.sum(), (1 - share) / (~weak).sum()))
    # This reflection takes Λ^½ θ* to ‖V‖_D times the first basis vector.
    mirror = np.sqrt(eigenvalues) * theta / value_norm
    mirror[0] += 1
    reflection = np.outer(mirror, mirror) / mirror[0] - np.eye(len(mirror))
    return basis @ reflection * np.sqrt(eigenvalues)
