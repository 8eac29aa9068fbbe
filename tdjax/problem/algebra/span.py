"""What the features span, on the states that the chain keeps visiting."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import qr
from scipy.sparse.linalg import lsqr

from tdjax.problem.algebra import Matrix, dependence, linear
from tdjax.problem.algebra.gram import Product, gram
from tdjax.problem.algebra.roots import Root, find_root, shortest
from tdjax.problem.algebra.sparse_system import BACKWARD_ERROR
from tdjax.problem.errors import InputError, listing

MAX_UNIT = 1e100  # of a feature, and 1 over the least: its square must stay within float64
MAX_DENSIFIED = 5000  # sparse features, where their matrices must be made dense
CANCELLED = 1e-9  # the share that is left of columns whose combination is 0
MAX_FITTING = 10_000  # iterations
RAREST = 1e-8  # the least weight of a rare column, in choosing which columns to drop
INVOLVED = 1e-7  # the least part of a column in such a combination, as a share of the largest


class Span:
    """Which features are live (not 0 wherever π > 0) and which dependent, whatever their units."""

    def __init__(self, phi: Matrix, pi: np.ndarray):
        self.phi, self.visited = phi, pi > 0
        self.units = _units(phi[self.visited])  # each feature's largest size
        self.covariance = gram(phi, sparse.diags_array(pi))
        self.live = self.covariance.diagonal() > 0
        self.dependent = np.arange(0)  # the columns that take part in a dependence
        self._null_found = np.zeros((len(self.live), 0))
        suspected = dependence.null_vectors(linear.block(self.covariance, self.live))
        if suspected.size:
            self._null_found = self._confirmed(_placed(suspected, self.live))
            self.dependent = self._involved(self._null_found)

    @property
    def is_large(self) -> bool:
        """Whether the features are sparse, and too many to make their matrices dense."""
        return sparse.issparse(self.phi) and len(self.live) > MAX_DENSIFIED

    @cached_property
    def one_hot(self) -> bool:
        """Whether each state has one feature at most, with one value: a table or aggregation."""
        rows = sparse.csr_array(self.phi[self.visited])
        return np.diff(rows.indptr).max() <= 1 and (rows.data == self.units[rows.indices]).all()

    @cached_property
    def null(self) -> np.ndarray:
        """(d, k): a basis of the live weights whose values are 0."""
        if not self.dependent.size or linear.is_dense(overlaps := self._overlaps(self.live)):
            return self._null_found
        return _placed(dependence.eliminated(linear.dense(overlaps)), self.live)

    @cached_property
    def basis(self) -> np.ndarray:
        """(d,) bool: independent columns that span as much as all do."""
        basis = self.live.copy()
        if self.dependent.size:
            # Drop the commonest column of each dependence: the rest then differ on common states.
            # The preference is kept in bounds, or rounding would outweigh a rare dependence.
            common = np.sqrt(self.covariance.diagonal()[basis]) / self.units[basis]
            power = np.log(RAREST) / np.log(min(common.min(), RAREST))
            null = self.null * (self.units * _placed(common**power, self.live))[:, None]
            basis[qr(null.T, mode="r", pivoting=True)[1][: null.shape[1]]] = False
        return basis

    def solve(self, matrix: Product, rhs: np.ndarray, name: str) -> np.ndarray:
        """The shortest θ with `matrix` θ = `rhs`, for a matrix ΦᵀMΦ that is regular on the span."""
        iterate = self.dependent.size and not linear.is_dense(linear.block(matrix, self.live))
        kept = self.live if iterate else self.basis
        # Pivots and residuals compare one feature with another, so all take the same unit.
        theta, weight = np.zeros(len(kept)), 1 / self.units[kept]
        matrix = linear.scaled(linear.block(matrix, kept), weight)
        solve = dependence.solve if iterate else linear.solve
        theta[kept] = weight * solve(matrix, weight * rhs[kept], name)
        return self._shortest_sparse(theta, name) if iterate else shortest(theta, self.null)

    def exact_fit(self, values: Callable[[], np.ndarray]) -> np.ndarray | None:
        """The shortest θ with Φθ = `values()`, if sparse features outnumber the states and can.

        Hashed tiles do, and Φθ = V is far better conditioned than Aθ = b.
        """
        if not self.is_large or not self.dependent.size or self.live.sum() < self.visited.sum():
            return None
        rows, wanted = self.phi[self.visited], values()[self.visited]
        theta = lsqr(rows, wanted, atol=0, btol=0, conlim=0, iter_lim=MAX_FITTING)[0]
        left = np.abs(rows @ theta - wanted).max()
        return theta if left <= BACKWARD_ERROR * np.abs(wanted).max() else None

    def root(self, A: Product, b: np.ndarray, rewards: np.ndarray, regular: bool) -> Root:
        """Solve Aθ = b. Unless A is known to be `regular` on the span, find out.

        `rewards` are the states' weighted rewards, which say how much rounding b may hold.
        """
        if regular:
            return Root(self.solve(A, b, "theta_star"))
        self.require_small("solving for θ* when A may be singular")
        A, covariance = (linear.dense(linear.block(x, self.basis)) for x in (A, self.covariance))
        b_sizes = (abs(self.phi).T @ np.abs(rewards))[self.basis]
        theta, free = find_root(A, b[self.basis], np.abs(A) + np.abs(covariance), b_sizes)
        if free is not None:
            free = _placed(free, self.basis)
        if theta is None:
            return Root(None, free)
        null = self.null if free is None else np.c_[self.null, free]
        return Root(shortest(_placed(theta, self.basis), null), free)

    def require_small(self, task: str) -> None:
        if self.is_large:
            raise InputError(
                f"phi: found {len(self.live):,} sparse features, and {task} needs a dense matrix "
                f"of that size. The limit is {MAX_DENSIFIED:,}: use fewer features."
            )

    def _overlaps(self, columns: np.ndarray) -> Product:
        """ΦᵀΦ, in which a rare state counts as much as any other."""
        return gram(self.phi[:, columns], sparse.diags_array(self.visited.astype(float)))

    def _confirmed(self, suspected: np.ndarray) -> np.ndarray:
        """Φ's own null vectors. Those `suspected` from ΦᵀDΦ may hide a small or rare difference."""
        null = _placed(dependence.null_vectors(self._overlaps(self.live)), self.live)
        rows = self.phi[self.visited]
        left, whole = (np.linalg.norm(x, axis=0) for x in (rows @ null, abs(rows) @ abs(null)))
        if null.shape[1] < suspected.shape[1] or (left > CANCELLED * whole).any():
            raise InputError(
                f"phi: columns {listing(self._involved(suspected))} are nearly linearly dependent "
                f"on the {self.visited.sum():,} states that the chain keeps visiting, but not "
                "exactly, so θ* cannot be found in float64. Drop some of those columns, or "
                "orthogonalise them."
            )
        return null

    def _involved(self, null: np.ndarray) -> np.ndarray:
        """The numbers of the columns that take part in these dependences."""
        parts = np.linalg.norm(null * self.units[:, None], axis=1)
        return np.flatnonzero(parts > INVOLVED * parts.max())

    def _shortest_sparse(self, theta: np.ndarray, name: str) -> np.ndarray:
        """Project θ on the rows of Φ. Only the dependent columns have weights to trade."""
        rows = self.phi[self.visited][:, self.dependent]
        overlaps, weights = self._overlaps(self.dependent), theta[self.dependent]
        shorter = dependence.solve(overlaps, overlaps @ weights, name, shortest=True)
        if np.abs(rows @ (shorter - weights)).max() > CANCELLED * (abs(rows) @ abs(weights)).max():
            raise InputError(
                f"phi: the dependent columns {listing(self.dependent)} differ too much in size for "
                "the shortest θ* to be found. Give them like units."
            )
        theta[self.dependent] = shorter
        return theta


def _placed(rows: np.ndarray, where: np.ndarray) -> np.ndarray:
    """`rows` at the places where `where` is True, and zeros elsewhere."""
    whole = np.zeros((len(where), *rows.shape[1:]))
    whole[where] = rows
    return whole


def _units(rows: Matrix) -> np.ndarray:
    units = linear.column_sizes(rows)
    if (extreme := np.flatnonzero((units > MAX_UNIT) | (units > 0) & (units < 1 / MAX_UNIT))).size:
        raise InputError(
            f"phi: the largest entry of column {extreme[0]} is {units[extreme[0]]:.3g}, on the "
            f"states that the chain keeps visiting. It must be from {1 / MAX_UNIT:.0e} to "
            f"{MAX_UNIT:.0e}, or 0. Rescale that column."
        )
    return units
