"""Errors of the values Φθ, weighted by π, and a fixed point that a user supplies."""

from functools import cached_property

import numpy as np
from scipy import sparse

from tdjax.problem.algebra.gram import Product
from tdjax.problem.algebra.span import Span
from tdjax.problem.analysis import Facts
from tdjax.problem.arrays import read_only, real_array
from tdjax.problem.errors import InputError
from tdjax.problem.quadratics import Quadratic, cheaper
from tdjax.problem.solutions.solution import Solution, shared


class Values:
    """The true values V, and how far the values Φθ are from them."""

    def __init__(self, facts: Facts):
        self.facts = facts

    @property
    def span(self) -> Span:
        return self.facts.span

    @property
    def true(self) -> np.ndarray:
        return self.facts.value

    @cached_property
    def covariance(self) -> Product:
        weights = sparse.diags_array(self.facts.stationary)
        return cheaper(self.span.covariance, self.span.phi, weights)

    @cached_property
    def true_error(self) -> Quadratic:
        """‖Φθ − V‖²_D, by Pythagoras about the projection of V."""
        if (exact := self.facts.exact_weights) is not None:
            return Quadratic(self.covariance, exact)
        span, pi = self.span, self.facts.stationary
        value = np.where(pi > 0, self.true, 0)
        best = span.solve(span.covariance, span.phi.T @ (pi * value), "true_error")
        return Quadratic(self.covariance, best, pi @ (span.phi @ best - value) ** 2)

    @property
    def why_many_weights(self) -> str | None:
        """Why several θ give the same values, if they do."""
        reason = self.facts.why_dependent
        return reason and f"{reason}, so θ* is not unique"


values = shared(Values)


class Given(Solution):
    """A fixed point of which only θ* is known, or not even that."""

    def __init__(self, facts: Facts, theta_star: np.ndarray | None):
        self.dim, self.values, self._theta_star = facts.dim, values(facts), theta_star

    @property
    def theta_star(self) -> np.ndarray | None:
        return self._theta_star

    def objection(self, statistic: str) -> str | None:
        if statistic == "true_error":
            return None
        if statistic in ("potential", "bellman_error"):
            return 'it needs TD\'s matrix A, which a custom method has only with fixed_point="td"'
        if self.theta_star is None:
            return "the method has no fixed_point to measure from"
        return self.values.why_many_weights if statistic == "param_error" else None

    def _quadratic(self, statistic: str) -> Quadratic:
        if statistic == "true_error":
            return self.values.true_error
        assert self.theta_star is not None
        matrix = self.values.covariance if statistic == "value_error" else None
        return Quadratic(matrix, self.theta_star)


def given(facts: Facts, theta_star: object) -> Solution:
    """The Solution around a user's own θ*, which is None if they gave none."""
    if theta_star is None:
        return Given(facts, None)
    theta = np.atleast_1d(real_array(theta_star, "fixed_point"))
    if theta.shape != (facts.dim,):
        raise InputError(
            f"fixed_point: found shape {theta.shape}. Give one weight a feature: ({facts.dim},)."
        )
    if not np.isfinite(theta).all():
        raise InputError("fixed_point: found NaN or infinity. Give finite weights.")
    return Given(facts, read_only(theta))
