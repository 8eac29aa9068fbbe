"""θ* and the errors' forms in JAX, for features and numbers that are traced.

The equations are those of `problem/solutions/formulas.py`. Only their solver is written again: the
host's picks its way by the values and keeps large matrices sparse, and traced code can do neither.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.linalg import solve_triangular
from scipy import sparse

from tdjax.engine import AnyArray
from tdjax.engine.job import Aim
from tdjax.engine.statistics import Entries, Form
from tdjax.methods.own.staging import Staged
from tdjax.problem.analysis import Facts
from tdjax.problem.solutions import Solution, formulas
from tdjax.problem.solutions.average import AverageReward
from tdjax.problem.solutions.projected import Emphatic, Projected
from tdjax.problem.solutions.values import Values, values

MAX_STATES, MAX_FEATURES = 5000, 1000
MARGIN = 100  # A matrix counts as singular within so many roundings of one.


class Basis(NamedTuple):
    """Masks of features that are independent, and span as much as all do."""

    plain: AnyArray
    of_values: AnyArray  # the same, unless the values are centred

    @classmethod
    def of(cls, facts: Facts, solution: Solution) -> Self:
        return cls(facts.span.basis, _values(facts, solution).span.basis)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Equations:
    """What a fixed point needs of the model. Each vector is by state."""

    pi: AnyArray
    true: AnyArray | None = None  # the values, if `true_error` is measured
    bellman: Entries | None = None  # I − K; None for a user's own fixed point
    reward: AnyArray | None = None
    follow_on: AnyArray | None = None  # of emphatic TD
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
        # A state without weight gets a row of the identity, so that it cannot make I − λK singular.
        kept = sparse.diags_array(visited * 1.0)
        entries = sparse.coo_array(kept @ solution.bellman + sparse.diags_array(~visited * 1.0))
        spare = 0, max(0, outcomes + mrp.n_states - entries.nnz)
        rows, columns = (np.pad(index.astype(np.uint32), spare) for index in entries.coords)
        return replace(
            equations,
            bellman=Entries(rows, columns, np.pad(entries.data, spare), mrp.n_states),
            reward=solution.reward,
            follow_on=solution.follow_on if isinstance(solution, Emphatic) else None,
        )

    def basis(self, phi: Array) -> Basis:
        """The basis of new features, taken to be all but those that are never active."""
        active = self.pi[:, None] > 0
        return Basis(*(jnp.any(active & (x != 0), axis=0) for x in (phi, self._of_values(phi))))

    def aim(
        self, phi: Array, basis: Basis, numbers: dict[str, Array]
    ) -> tuple[Aim, dict[str, Array]]:
        """θ* and the errors, and by name whether each is defined. `numbers` move θ*."""
        rows, kept = self._of_values(phi), basis.of_values
        covariance = _product(rows, self.pi, rows)
        gram, independent = _regular(covariance, kept, covariance)
        # mix θ has the same values as θ, with all of its weight on the basis.
        mix = jnp.linalg.solve(gram, jnp.where((kept & independent)[:, None], covariance, 0))
        factor = jnp.linalg.cholesky(gram).T @ mix

        factors: dict[str, tuple[Array, ...]] = {"value_error": (factor,), "param_error": ()}
        defined = {"true_error": independent}
        if self.bellman is None:
            theta = self.fixed_point(phi, numbers) if self.fixed_point else jnp.zeros_like(phi[0])
            solved = jnp.isfinite(theta).all()
        else:
            W = self._weights(phi, numbers)
            A, b = self._A_and_b(rows, W, numbers.get("lam"))
            sizes = _product(rows, W, rows)
            square, regular = _regular(A, kept, sizes)
            solved = independent & regular
            on_basis = jnp.linalg.solve(square, b * kept)
            # The shortest θ with those values.
            theta = mix.T @ jnp.linalg.solve(_filled(mix @ mix.T, kept & independent), on_basis)

            root, definite = _cholesky((A + A.T) / 2, kept, sizes)
            factors["potential"], defined["potential"] = (root.T @ mix,), solved & definite
            metric = _product(phi, W, phi)
            root, definite = _cholesky(metric, basis.plain, metric)
            residual = solve_triangular(root, A * basis.plain[:, None], lower=True)
            factors["bellman_error"], defined["bellman_error"] = (residual,), solved & definite
        defined["value_error"] = solved & independent
        defined["param_error"] = solved & independent & (kept == basis.plain).all()

        zero = jnp.zeros_like(theta[0])
        errors = {name: Form(theta, zero, bands) for name, bands in factors.items()}
        if self.true is not None:
            best = jnp.linalg.solve(gram, (self.pi * self.true) @ rows * kept)
            errors["true_error"] = Form(best, self.pi @ (rows @ best - self.true) ** 2, (factor,))
        defined = {name: defined[name] for name in self.errors} | {"theta_star": solved}
        return Aim({name: errors[name] for name in self.errors}, theta), defined

    def omega(self, phi: Array, gamma: Array | np.ndarray, episodic: bool) -> Array:
        """As `Facts.omega`, and NaN for dependent features."""
        live, covariance = self.basis(phi).plain, _product(phi, self.pi, phi)
        A = self._A_and_b(phi, self.pi, None)[0] if episodic else (1 - gamma) * covariance
        least = jnp.linalg.eigvalsh(A + jnp.diag(~live * jnp.trace(A)), symmetrize_input=True)[0]
        return jnp.where(_regular(covariance, live, covariance)[1], least, jnp.nan)

    def _of_values(self, phi: Array) -> Array:
        """The features whose values are measured."""
        return formulas.centred(phi, jnp.asarray(self.pi)) if self.centred else phi

    def _weights(self, phi: Array, numbers: dict[str, Array]) -> Array:
        pi, lam = jnp.asarray(self.pi), numbers.get("lam", 0)
        if self.follow_on is not None:
            return formulas.emphatic_weights(pi, jnp.asarray(self.follow_on), lam)
        if "stepsize" in numbers:  # Implicit TD has a root of its own only without a trace.
            return pi / formulas.implicit_damping(phi, jnp.where(lam == 0, numbers["stepsize"], 0))
        return pi

    def _A_and_b(self, phi: Array, W: AnyArray, lam: Array | None) -> tuple[Array, Array]:
        assert self.bellman is not None
        entries, identity = self.bellman, jnp.eye(len(phi), dtype=phi.dtype)
        bellman = jnp.zeros_like(identity).at[entries.rows, entries.columns].add(entries.values)
        W, reward = jnp.asarray(W), jnp.asarray(self.reward)
        return formulas.projected_equations(
            phi, W, bellman, reward, lam, identity, jnp.linalg.solve
        )


def _values(facts: Facts, solution: Solution) -> Values:
    return solution.values if isinstance(solution, Projected) else values(facts)


def _product(left: Array, weights: AnyArray, right: Array) -> Array:
    return (weights[:, None] * left).T @ right


def _filled(matrix: Array, kept: AnyArray) -> Array:
    """The matrix on its kept rows and columns, and the identity elsewhere."""
    return jnp.where(kept & kept[:, None], matrix, jnp.eye(len(matrix), dtype=matrix.dtype))


def _in_units(matrix: Array, kept: AnyArray, sizes: Array) -> Array:
    """The matrix under the scaling that gives `sizes` a unit diagonal, so units do not matter."""
    unit = jnp.sqrt(sizes.diagonal())
    return lax.stop_gradient(_filled(matrix / unit / unit[:, None], kept))


def _is_clear_of_zero(spectrum: Array) -> Array:
    return spectrum.min() > MARGIN * jnp.finfo(spectrum.dtype).eps * jnp.maximum(spectrum.max(), 1)


def _regular(matrix: Array, kept: AnyArray, sizes: Array) -> tuple[Array, Array]:
    """The kept block, and whether it is regular. If not, the identity, so that no NaN spreads."""
    regular = _is_clear_of_zero(jnp.linalg.svdvals(_in_units(matrix, kept, sizes))) & kept.any()
    return _filled(matrix, kept & regular), regular


def _cholesky(matrix: Array, kept: AnyArray, sizes: Array) -> tuple[Array, Array]:
    """The kept block's factor, and whether the block is positive definite. If not, the identity."""
    definite = _is_clear_of_zero(jnp.linalg.eigvalsh(_in_units(matrix, kept, sizes)))
    return jnp.linalg.cholesky(_filled(matrix, kept & definite)), definite
