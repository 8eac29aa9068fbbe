"""The exact solution of linear TD(0) on a model, and the constants of the paper."""

import hashlib
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from tdjax.problem import features
from tdjax.problem.algebra import Matrix, MatrixLike, is_sparse, linear
from tdjax.problem.algebra.gram import Product, gram
from tdjax.problem.algebra.roots import Root
from tdjax.problem.algebra.span import Span
from tdjax.problem.arrays import is_pandas, read_only, real_array
from tdjax.problem.errors import InputError, listing
from tdjax.problem.mrp import MRP

MAX_DENSE_FEATURES = 10_000
NO_SOLUTION = "A is singular and Aθ = b has no solution, so there is no θ*"
SHOWN_SIZE = 500  # states and features, up to which printing solves for θ* and ω


@dataclass(frozen=True, eq=False, repr=False)
class Facts:
    """TD(0)'s exact solution for one model and one feature matrix, as `analyze` returns it.

    Costly attributes are computed on first use. `phi`, `A` and `covariance` are sparse if the
    features are. Where a few long rows of sparse features would fill `A` and `covariance`, those
    two are SciPy `LinearOperator`s, with `toarray()` and `tocsr()`.

    Attributes:
        mrp, phi: the model, and a checked (n, d) copy of the features Φ.
        A, b: ΦᵀD(I − γP)Φ and ΦᵀDr̄, with D = diag(π). The fixed point solves Aθ = b.
    """

    mrp: MRP
    phi: Matrix
    A: Product
    b: np.ndarray
    span: Span
    given_tau: float | None

    @property
    def dim(self) -> int:
        """d, the number of features."""
        return self.phi.shape[1]

    @property
    def covariance(self) -> Product:
        """ΦᵀDΦ, the features' second moment under π."""
        return self.span.covariance

    @property
    def live(self) -> np.ndarray:
        """(d,) bool: False for a feature that is zero wherever π > 0."""
        return self.span.live

    @property
    def dependent(self) -> np.ndarray:
        """The numbers of the live features that take part in a linear dependence."""
        return self.span.dependent

    @property
    def stationary(self) -> np.ndarray:
        """(n,) π, the model's stationary law."""
        return self.mrp.stationary

    @property
    def value(self) -> np.ndarray:
        """(n,) V, the model's true value function."""
        return self.mrp.value

    @property
    def r_inf(self) -> float:
        """The largest absolute reward; infinite with noise."""
        return self.mrp.r_inf

    @property
    def tau_mix(self) -> float:
        """The paper's τ, or the `tau` that `analyze` was given."""
        return self.mrp.tau_mix if self.given_tau is None else self.given_tau

    @cached_property
    def phi_inf(self) -> float:
        """The largest Euclidean norm of a state's features."""
        return float(np.sqrt((self.phi * self.phi).sum(axis=1).max()))

    @cached_property
    def exact_weights(self) -> np.ndarray | None:
        """A θ with Φθ = V if many sparse features make that quicker than Aθ = b; else None."""
        return self.span.exact_fit(lambda: self.value)

    @cached_property
    def root(self) -> Root:
        """The solutions of Aθ = b. Off-policy there may be none, or a whole space of them."""
        regular = not self.mrp.off_policy or self.span.one_hot
        if regular and self.exact_weights is not None:
            return Root(self.exact_weights)
        return self.span.root(self.A, self.b, self.stationary * self.mrp.mean_reward, regular)

    @cached_property
    def theta_star(self) -> np.ndarray:
        """The TD fixed point A⁺b: the shortest if there are many, and 0 where not live."""
        if self.root.theta is None:
            raise InputError(f"theta_star: {NO_SOLUTION}.")
        return read_only(self.root.theta)

    @cached_property
    def solved(self) -> dict[Hashable, Any]:
        """The cache of the fixed points that `solutions` has found for these features."""
        return {}

    @cached_property
    def digest(self) -> str:
        """A hash of the model and the features, which ignores rounding and columns of zeros."""
        mrp, phi = self.mrp, sparse.coo_array(self.phi)
        hashed = hashlib.sha256(f"{mrp.gamma:.12g} {mrp.noise}".encode())
        for part in (*mrp.outcomes, phi.row, phi.col, phi.data):
            mantissa, exponent = np.frexp(np.asarray(part, float) + 0.0)  # −0 becomes 0
            hashed.update(mantissa.astype("<f4").tobytes() + exponent.astype("<i4").tobytes())
        return hashed.hexdigest()[:16]

    @cached_property
    def lambda_min(self) -> float:
        """The least eigenvalue of ΦᵀDΦ, over the live features; 0 if they are dependent."""
        if self.dependent.size:
            return 0.0
        return linear.least_eigenvalue(linear.block(self.covariance, self.live), "lambda_min")

    @property
    def why_no_omega(self) -> str | None:
        """Why the paper's curvature ω is not defined here, or None if it is."""
        if self.mrp.off_policy:
            return "the model is off-policy"
        return self.why_dependent

    @property
    def why_dependent(self) -> str | None:
        """Which features are linearly dependent, in words, or None if none are."""
        if not self.dependent.size:
            return None
        return f"features {listing(self.dependent)} are linearly dependent"

    @property
    def why_unbounded(self) -> str | None:
        """Why the rewards have no bound, or None if they have one."""
        return "the rewards have noise, so r∞ is infinite" if self.mrp.noise else None

    @cached_property
    def omega(self) -> float:
        """The curvature ω: (1 − γ)λ_min, or if episodic the least eigenvalue of (A + Aᵀ)/2."""
        if reason := self.why_no_omega:
            raise InputError(
                f"omega: {reason}, and ω is defined only on-policy, for independent features."
            )
        if not self.mrp.episodic:
            return (1 - self.mrp.gamma) * self.lambda_min
        A = linear.block(self.A, self.live)
        return linear.least_eigenvalue(linear.symmetric_part(A), "omega")

    @cached_property
    def approximation_error(self) -> float:
        """‖Φθ* − V‖²_D, the error that no amount of data removes."""
        visited = self.stationary > 0
        error = (self.phi @ self.theta_star - self.value)[visited]
        return float(self.stationary[visited] @ error**2)

    def potential(self, theta: ArrayLike) -> np.ndarray:
        """The paper's potential f(θ) − f(θ*), which is eᵀAe with e = θ − θ*.

        Args:
            theta: d weights, after any leading axes. The result has those axes.

        >>> facts = analyze(MRP([[1]], 1, gamma=0.5))
        >>> facts.theta_star, facts.potential([[2], [4]])
        (array([2.]), array([0., 2.]))
        """
        theta = real_array(theta, "theta")
        if theta.shape[-1:] != (self.dim,):
            raise InputError(
                f"theta: found shape {theta.shape}. Its last axis must hold {self.dim} weights."
            )
        error = (theta - self.theta_star).reshape(-1, self.dim)
        return (error * (error @ self.A)).sum(axis=1).reshape(theta.shape[:-1])[()]

    def __repr__(self) -> str:
        """τ can take seconds, and so can a large model's θ*: those show once they are known."""
        dead = self.dim - self.live.sum()
        width = f"{self.dim} features" + (f" ({dead} never active)" if dead else "")
        width += ", dependent" * bool(self.dependent.size)
        lines, names = [f"Facts: {self.mrp!r}, {width}"], ["phi_inf", "r_inf"]
        small = max(self.dim, self.mrp.n_states) <= SHOWN_SIZE
        known = small or "lambda_min" in vars(self) or "omega" in vars(self)
        names += ["omega"] * (known and not self.why_no_omega)
        solved = (small or "root" in vars(self)) and self.root.theta is not None
        names += ["tau_mix"] * (self.given_tau is not None or "mixing" in vars(self.mrp.chain))
        names += ["approximation_error"] * (
            (small and solved) or "approximation_error" in vars(self)
        )
        lines.append(", ".join(f"{name} = {getattr(self, name):.4g}" for name in names))
        if solved:
            weights = listing(self.theta_star, "{:.4g}".format)
            lines.append(
                f"theta_star = {weights}; its norm is {np.linalg.norm(self.theta_star):.4g}"
            )
        return "\n  ".join(lines)


def analyze(mrp: MRP, phi: MatrixLike | None = None, *, tau: float | None = None) -> Facts:
    """TD(0)'s fixed point, its matrices and the paper's constants, solved for in float64.

    Args:
        mrp: the model.
        phi: (n, d) features: dense, sparse, or a DataFrame that is matched to the states by label.
            The default is tabular.
        tau: a mixing time of your own. It is trusted, and replaces the computed one.

    >>> facts = analyze(MRP([[0.5, 0.5], [0.5, 0.5]], [1, 0], gamma=0.8), [[1], [0.5]])
    >>> facts.covariance, facts.A, facts.theta_star.round(3)
    (array([[0.625]]), array([[0.175]]), array([2.857]))
    """
    if not isinstance(mrp, MRP):
        raise InputError(f"mrp: found {type(mrp).__name__}. Build one with MRP(P, rewards, gamma).")
    if tau is not None and not 1 <= tau < np.inf:
        raise InputError(f"tau: found {tau!r}. A mixing time is a finite number, at least 1.")
    phi = checked_features(features.tabular(mrp.n_states) if phi is None else phi, mrp)
    pi = mrp.stationary
    span = Span(phi, pi)
    if not span.live.any():
        raise InputError("phi: every feature is zero on the states that the chain keeps visiting.")
    A, b = gram(phi, mrp.weighted_bellman_matrix), phi.T @ (pi * mrp.mean_reward)
    return Facts(mrp, phi, A, b, span, None if tau is None else float(tau))


def checked_features(phi: MatrixLike, mrp: MRP) -> Matrix:
    """A float64 (n, d) copy of `phi`, as an array or in CSR form. A vector is one feature."""
    if is_pandas(phi):
        from tdjax.problem.read import read_features  # Arrays need none of the readers.

        phi = read_features(phi, mrp)
    matrix = phi if is_sparse(phi) else read_only(real_array(phi, "phi"))
    n = mrp.n_states
    if matrix.shape == (n,):
        matrix = matrix.reshape(n, 1)
    if matrix.ndim != 2 or matrix.shape[0] != n or matrix.shape[1] == 0:
        hint = " Transpose it." if matrix.ndim == 2 and matrix.shape[1] == n else ""
        hint = " Analyse a stack one matrix at a time." if matrix.ndim == 3 else hint
        raise InputError(
            f"phi: found shape {matrix.shape}. It needs one row for each of the {n} states and one "
            f"column for each feature.{hint}"
        )
    if is_sparse(matrix):
        matrix = _sparse_copy(matrix)
    elif matrix.shape[1] > MAX_DENSE_FEATURES:
        raise InputError(
            f"phi: found {matrix.shape[1]:,} dense features; the limit is {MAX_DENSE_FEATURES:,}. "
            "Pass a scipy.sparse matrix."
        )
    if not np.isfinite(matrix.data if is_sparse(matrix) else matrix).all():
        entries = sparse.coo_array(matrix)
        bad = np.argmin(np.isfinite(entries.data))
        raise InputError(
            f"phi: found {entries.data[bad]} in row {mrp.states.name(entries.row[bad])}, "
            f"column {entries.col[bad]}. Replace it with a finite number."
        )
    return matrix


def _sparse_copy(phi: sparse.sparray) -> sparse.csr_array:
    phi = sparse.csr_array(phi, copy=True)
    phi.data = real_array(phi.data, "phi")
    phi.sum_duplicates()
    phi.eliminate_zeros()
    return phi
