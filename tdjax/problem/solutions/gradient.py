"""Methods that reach TD(λ)'s fixed point by other dynamics: the gradient methods and LSTD."""

from functools import cached_property, partial

import numpy as np

from tdjax.problem.algebra import linear
from tdjax.problem.algebra.gram import Product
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
    def equations(self) -> tuple[Product, np.ndarray]:
        return self.td.equations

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


class TDRC(SameRoot):
    """TDRC and TDC, whose mean dynamics may diverge off-policy if κ is small."""

    def __init__(self, td: Projected, kappa: float, beta: float):
        super().__init__(td)
        self.kappa, self.beta = kappa, beta

    @cached_property
    def cautions(self) -> list[str]:
        return self._drift_cautions() + self.td.trace_cautions

    def mean_matrix(self, kappa: float) -> np.ndarray:
        """G, with which the mean increment of (θ − θ*, w) is −ηG times that vector."""
        self.td.facts.span.require_small("a gradient method's mean matrix")
        A, C = linear.dense(self.A), linear.dense(self.td.facts.covariance)
        return np.block([[A, C - A.T], [kappa * A, kappa * (C + self.beta * np.eye(self.dim))]])

    def _drift_cautions(self) -> list[str]:
        # An eigenvalue μ of G solves μ² − μ (a + κ(c + β)) + κ(‖Aᵀy‖² + βa) = 0, with a = y*Ay and
        # c = y*Cy for a unit y. If A + Aᵀ is semidefinite, no root has a negative real part.
        if self.objection("potential") is None:
            return []
        live = np.tile(self.td.facts.live, 2)
        G = partial(self.mean_matrix, self.kappa)
        return stability.cautions(G, live, self.root, "G", self._remedy)

    def _remedy(self) -> str:
        for factor in KAPPA_FACTORS:
            if stability.unstable_eigenvalue(self.mean_matrix(factor * self.kappa)) is None:
                return f"No stepsize cures that, but kappa={factor * self.kappa:g} does."
        return "No stepsize cures that. Use gtd2, which has the same θ*."
