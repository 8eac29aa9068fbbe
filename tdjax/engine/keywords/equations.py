"""θ* and the errors' forms in JAX, for features and numbers that are traced.

These are the equations of `problem/solutions/`, dense and in the plan's precision.
"""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.linalg import solve_triangular
from scipy import sparse

from tdjax.engine.job import Aim
from tdjax.engine.statistics import Entries, Form
from tdjax.methods.own.staging import Staged
from tdjax.problem.analysis import Facts
from tdjax.problem.solutions import Solution, traces
from tdjax.problem.solutions.average import AverageReward
from tdjax.problem.solutions.projected import Emphatic, Projected
from tdjax.problem.solutions.values import Values, values

MAX_STATES, MAX_FEATURES = 5000, 1000
MARGIN = 100  # A matrix counts as singular within so many roundings of one.


class Basis(NamedTuple):
    """Masks of features that are independent, and span as much as all do."""

    plain: Any
    of_values: Any  # which differs if the values are centred

    @classmethod
    def of(cls, facts: Facts, solution: Solution) -> Self:
        return cls(facts.span.basis, _values(facts, solution).span.basis)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Equations:
    """What a fixed point needs of the model. By state, but for the matrix and the function."""

    pi: Any
    true: Any = None  # the values, if `true_error` is measured
    bellman: Entries | None = None  # I − K; None for a user's own fixed point
    reward: Any = None
    follow_on: Any = None  # of emphatic TD
    fixed_point: Staged | None = None  # a user's own: (φ, numbers) → θ*
    centred: bool = field(default=False, metadata={"static": True})  # as average-reward TD is
    errors: tuple[str, ...] = field(default=(), metadata={"static": True})

    @classmethod
    def of(cls, facts: Facts, solution: Solution, errors: tuple[str, ...], outcomes: int) -> Self:
        """Models with as many `outcomes` in their tables give arrays of the same shapes."""
        mrp, visited = facts.mrp, facts.span.visited
        centred = isinstance(solution, AverageReward)
        true = (
            np.where(visited, _values(facts, solution).true, 0) if "true_error" in errors else None
        )
        equations = cls(facts.stationary, true, centred=centred, errors=errors)
        if not isinstance(solution, Projected):
            return equations
        bellman, reward = mrp.bellman_matrix, mrp.mean_reward
        if isinstance(solution, AverageReward):
            bellman, reward = solution.values.laplacian, reward - solution.gain
        # A state without weight gets a row of the identity, so that it cannot make I − λK singular.
        kept = sparse.diags_array(visited * 1.0)
        entries = sparse.coo_array(kept @ bellman + sparse.diags_array(~visited * 1.0))
        spare = 0, max(0, outcomes + mrp.n_states - entries.nnz)
        rows, columns = (np.pad(index.astype(np.uint32), spare) for index in entries.coords)
        return replace(
            equations,
            bellman=Entries(rows, columns, np.pad(entries.data, spare), mrp.n_states),
            reward=reward,
            follow_on=traces.follow_on(mrp) if isinstance(solution, Emphatic) else None,
        )

    def basis(self, phi: Array) -> Basis:
        """For new features: all but those that are never active."""
        active = self.pi[:, None] > 0
        return Basis(*((active & (x != 0)).any(axis=0) for x in (phi, self._of_values(phi))))

    def aim(
        self, phi: Array, basis: Basis, numbers: dict[str, Array]
    ) -> tuple[Aim, dict[str, Array]]:
        """With whether "theta_star" and each error are defined. `numbers` move θ*."""
        rows, kept = self._of_values(phi), basis.of_values
        covariance = _product(rows, self.pi, rows)
        gram, independent = _regular(covariance, kept, covariance)
        # Φ = Φ mix, where mix moves all weight to the basis.
        mix = jnp.linalg.solve(gram, jnp.where((kept & independent)[:, None], covariance, 0))
        factor = jnp.linalg.cholesky(gram).T @ mix

        forms, defined = {}, {}
        if self.bellman is None:
            theta = self.fixed_point(phi, numbers) if self.fixed_point else jnp.zeros_like(phi[0])
            solved = jnp.isfinite(theta).all()
        else:
            W = self._weights(phi, numbers)
            A, b = self._sides(rows, W, numbers.get("lam"))
            sizes = _product(rows, W, rows)
            square, regular = _regular(A, kept, sizes)
            solved = independent & regular
            theta = jnp.linalg.solve(square, b * kept)
            theta = mix.T @ jnp.linalg.solve(_filled(mix @ mix.T, kept & independent), theta)
            root, definite = _root((A + A.T) / 2, kept, sizes)
            forms["potential"], defined["potential"] = (root.T @ mix,), solved & definite
            metric = _product(phi, W, phi)
            root, definite = _root(metric, basis.plain, metric)
            forms["bellman_error"] = (solve_triangular(root, A * basis.plain[:, None], lower=True),)
            defined["bellman_error"] = solved & definite
        forms |= {"value_error": (factor,), "param_error": ()}
        defined |= {"value_error": solved & independent, "true_error": independent}
        defined["param_error"] = solved & independent & (kept == basis.plain).all()

        zero = jnp.zeros_like(theta[0])
        errors = {name: Form(theta, zero, bands) for name, bands in forms.items()}
        if self.true is not None:
            best = jnp.linalg.solve(gram, (self.pi * self.true) @ rows * kept)
            errors["true_error"] = Form(best, self.pi @ (rows @ best - self.true) ** 2, (factor,))
        defined = {name: defined[name] for name in self.errors} | {"theta_star": solved}
        return Aim({name: errors[name] for name in self.errors}, theta), defined

    def omega(self, phi: Array, gamma: Array, episodic: bool) -> Array:
        """As `Facts.omega`, and NaN for dependent features."""
        live, covariance = self.basis(phi).plain, _product(phi, self.pi, phi)
        A = self._sides(phi, self.pi, None)[0] if episodic else (1 - gamma) * covariance
        least = jnp.linalg.eigvalsh(A + jnp.diag(~live * jnp.trace(A)), symmetrize_input=True)[0]
        return jnp.where(_regular(covariance, live, covariance)[1], least, jnp.nan)

    def _of_values(self, phi: Array) -> Array:
        if not self.centred:
            return phi
        rows = phi - phi[self.pi.argmax()]  # This leaves a constant feature exactly 0.
        return rows - self.pi @ rows

    def _weights(self, phi: Array, numbers: dict[str, Array]) -> Array:
        lam = numbers.get("lam", 0)
        if self.follow_on is not None:
            return lam * self.pi + (1 - lam) * self.follow_on
        if "stepsize" in numbers:  # Implicit TD has a root of its own only without a trace.
            return self.pi / (1 + jnp.where(lam == 0, numbers["stepsize"], 0) * (phi**2).sum(1))
        return self.pi

    def _sides(self, rows: Array, W: Array, lam: Array | None) -> tuple[Array, Array]:
        """A and b."""
        assert self.bellman is not None
        i, j, n = self.bellman.rows, self.bellman.columns, len(rows)
        bellman = jnp.zeros((n, n), rows.dtype).at[i, j].add(self.bellman.values)
        ahead = jnp.column_stack([bellman @ rows, self.reward])
        if lam is not None:
            decay = (1 - lam) * jnp.eye(n, dtype=rows.dtype) + lam * bellman
            ahead = jnp.linalg.solve(decay, ahead)
        both = _product(rows, W, ahead)
        return both[:, :-1], both[:, -1]


def _values(facts: Facts, solution: Solution) -> Values:
    return solution.values if isinstance(solution, Projected) else values(facts)


def _product(left: Array, weights: Array, right: Array) -> Array:
    return (weights[:, None] * left).T @ right


def _filled(matrix: Array, kept: Array) -> Array:
    """The identity, outside the rows and columns that are kept."""
    return jnp.where(kept & kept[:, None], matrix, jnp.eye(len(matrix), dtype=matrix.dtype))


def _in_units(matrix: Array, kept: Array, sizes: Array) -> Array:
    """Scaled as gives `sizes` a unit diagonal, so that the features' units do not matter."""
    unit = jnp.sqrt(sizes.diagonal())
    return lax.stop_gradient(_filled(matrix / unit / unit[:, None], kept))


def _is_clear_of_zero(spectrum: Array) -> Array:
    return spectrum.min() > MARGIN * jnp.finfo(spectrum.dtype).eps * jnp.maximum(spectrum.max(), 1)


def _regular(matrix: Array, kept: Array, sizes: Array) -> tuple[Array, Array]:
    """Its kept block, and whether that is regular. If not, the identity, so that no NaN spreads."""
    regular = _is_clear_of_zero(jnp.linalg.svdvals(_in_units(matrix, kept, sizes))) & kept.any()
    return _filled(matrix, kept & regular), regular


def _root(matrix: Array, kept: Array, sizes: Array) -> tuple[Array, Array]:
    """In the same way, the Cholesky factor of that block, and whether it is positive definite."""
    definite = _is_clear_of_zero(jnp.linalg.eigvalsh(_in_units(matrix, kept, sizes)))
    return jnp.linalg.cholesky(_filled(matrix, kept & definite)), definite
