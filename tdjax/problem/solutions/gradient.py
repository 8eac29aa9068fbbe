"""Methods that reach TD(λ)'s fixed point by other dynamics: the gradient methods and LSTD."""

from functools import cached_property
from typing import Any

import numpy as np

from tdjax.problem.algebra import linear
from tdjax.problem.algebra.roots import Root
from tdjax.problem.quadratics import Quadratic
from tdjax.problem.solutions import stability
from tdjax.problem.solutions.projected import Projected
from tdjax.problem.solutions.solution import LinearSolution

KAPPA_FACTORS = (2, 4, 10, 100, 1000)  # tried in search of a remedy


class SameRoot(LinearSolution):
    """TD(λ)'s equations, errors and trace, without its mean dynamics."""

    def __init__(self, td: Projected):
        self.td, self.dim = td, td.dim

    @property
    def equations(self) -> tuple[Any, np.ndarray]:
        return self.td.equations

    @property
    def W(self) -> np.ndarray:
        return self.td.W

    @property
    def root(self) -> Root:
        return self.td.root

    @property
    def finite_variance(self) -> bool:
        return self.td.finite_variance

    @property
    def cautions(self) -> list[str]:
        return self.td.trace_cautions

    def objection(self, statistic: str) -> str | None:
        return self.td.objection(statistic)

    def _quadratic(self, statistic: str) -> Quadratic:
        return self.td.quadratic(statistic)

    def _blocks(self) -> tuple[np.ndarray, np.ndarray]:
        """A and ΦᵀDΦ, dense."""
        self.td.facts.span.require_small("a gradient method's mean matrix")
        return linear.dense(self.A), linear.dense(self.td.facts.covariance)


class GTD2(SameRoot):
    def __init__(self, td: Projected, kappa: float):
        super().__init__(td)
        self.kappa = kappa

    @cached_property
    def mean_matrix(self) -> np.ndarray:
        A, C = self._blocks()
        return np.block([[0 * A, -A.T], [self.kappa * A, self.kappa * C]])


class TDRC(SameRoot):
    def __init__(self, td: Projected, kappa: float, beta: float):
        super().__init__(td)
        self.kappa, self.beta = kappa, beta

    @cached_property
    def mean_matrix(self) -> np.ndarray:
        return self._matrix(self.kappa)

    @cached_property
    def cautions(self) -> list[str]:
        return self._drift_cautions() + self.td.trace_cautions

    def _matrix(self, kappa: float) -> np.ndarray:
        A, C = self._blocks()
        return np.block([[A, C - A.T], [kappa * A, kappa * (C + self.beta * np.eye(self.dim))]])

    def _drift_cautions(self) -> list[str]:
        # An eigenvalue μ of G solves μ² − μ (a + κ(c + β)) + κ(‖Aᵀy‖² + βa) = 0, with a = y*Ay and
        # c = y*Cy for a unit y. If A + Aᵀ is semidefinite, no root has a negative real part.
        if self.objection("potential") is None:
            return []
        live = np.tile(self.td.facts.live, 2)
        small = live.sum() <= stability.MAX_EIGENVALUES
        return stability.cautions(
            self.mean_matrix if small else None, live, self.root, "G", self._remedy
        )

    def _remedy(self) -> str:
        for factor in KAPPA_FACTORS:
            if stability.unstable_eigenvalue(self._matrix(factor * self.kappa)) is None:
                return f"No stepsize cures that, but kappa={factor * self.kappa:g} does."
        return "No stepsize cures that. Use gtd2, which has the same θ*."
