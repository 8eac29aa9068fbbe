"""A method's limit as users hold it, and which of its parts describe that method."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tdjax.limits import chi_square, stepsizes
from tdjax.limits.expansion import Expansion
from tdjax.limits.stationary import stationary_mean
from tdjax.methods.method import Method
from tdjax.methods.rule import Rule
from tdjax.problem.algebra.blas import one_blas_thread
from tdjax.problem.arrays import read_only
from tdjax.problem.errors import InputError
from tdjax.problem.parameters import probabilities
from tdjax.problem.quadratics import ERRORS, EXTRA_ERRORS, Quadratic
from tdjax.problem.solutions import Solution
from tdjax.problem.solutions.optimal import Optimal

FACTORS = {"uniform": 1.0, "tail": 2.0}
OTHER_OUTPUTS = {"stepsize": "the stepsize-weighted average", "last": "the last iterate"}
SAME_POINT = 1e-8  # of a point's size, or of one transition's spread


class Variant(NamedTuple):
    """One point of a method's sweep, on one problem."""

    method: Method
    rule: Rule  # with this variant's numbers
    solution: Solution  # what its errors are measured from
    start: np.ndarray  # θ_0; NaN where the start of a run is left to chance
    lacks_horizon: bool  # whether it is tuned to a horizon, and none was given


class Limit:
    """What `asymptotics` found. A part that the method does not have raises an `InputError`.

    `mean_matrix` and both noises also cover what is learned beside θ, such as TDC's w, after θ.
    """

    def __init__(self, expansion: Expansion, variant: Variant):
        self._expansion, self._variant, self._rule = expansion, variant, variant.rule
        self._theta = slice(expansion.update.dim)

    @property
    def theta_star(self) -> np.ndarray:
        """θ*, the root of the mean update as the stepsize tends to 0."""
        return self._expansion.root[self._theta]

    @property
    def mean_matrix(self) -> np.ndarray:
        """A: near θ*, the mean increment is −ηA(θ − θ*)."""
        return self._expansion.A

    @property
    def one_step_noise(self) -> np.ndarray:
        """Γ₀ = E[εεᵀ], where ε is the increment at θ*, over η."""
        return self._expansion.one_step_noise

    @property
    def noise(self) -> np.ndarray:
        """Γ = Σ E[ε_0 ε_kᵀ], over all lags k between updates."""
        return self._expansion.noise

    @property
    def covariance(self) -> np.ndarray:
        """Λ = A⁻¹ΓA⁻ᵀ, times any `thin`: √T (θ̄ − θ*) → N(0, Λ) for the uniform average."""
        return (self._rule.thin or 1) * self._expansion.covariance[self._theta, self._theta]

    @property
    def last_covariance(self) -> np.ndarray:
        """X, with AX + XAᵀ = Γ: Cov(θ_t) ≈ η_t X, if η is small or falls more slowly than 1/t."""
        extrapolated = "its output combines two stepsizes" if self._rule.extrapolates else None
        self._refuse("last_covariance", self._why_no_steps or self._why_altered or extrapolated)
        return self._expansion.last_covariance[self._theta, self._theta]

    @property
    def bias(self) -> np.ndarray:
        """B: at a constant stepsize α, Eθ → θ* + αB + O(α²)."""
        self._refuse("bias", self._why_no_steps or self._why_altered)
        if self._rule.extrapolates:
            return np.zeros_like(self.theta_star)
        if self._expansion.has_trace and not self._expansion.update.proportional:
            self._refuse("bias", "it depends on the trace's third moments. Use lam=0")
        return self._expansion.bias[self._theta]

    @cached_property
    def stationary_mean(self) -> np.ndarray:
        """The exact limit of Eθ at the method's constant stepsize."""
        self._refuse("stationary_mean", self._why_no_steps or self._why_no_exact_mean)
        if (stepsize := stepsizes.constant(self._rule)) is None:
            raise self._refusal("stationary_mean", "its stepsize is not constant")

        def at(stepsize: float) -> np.ndarray:
            shrinkage = self._rule.shrinkage or 0.0
            with one_blas_thread():
                return stationary_mean(self._expansion, stepsize, shrinkage)[self._theta]

        return read_only(
            2 * at(stepsize) - at(2 * stepsize) if self._rule.extrapolates else at(stepsize)
        )

    @property
    def factor(self) -> float | None:
        """T · Cov(output) → factor × Λ for this method as it stands; if None, see `why_not`."""
        if self.why_not:
            return None
        return FACTORS[self._rule.average] if self._variant.method.iterates else 1.0

    @cached_property
    def why_not(self) -> str:
        """Why Λ/T does not describe this method's output, as a clause; empty if it does."""
        method, rule = self._variant.method, self._rule
        if not method.iterates:
            return ""
        if reason := self._why_altered or self._why_elsewhere:
            return reason
        if rule.update.output:
            return "the method has an output of its own"
        reasons = [stepsizes.why_not_polyak(rule)]
        if rule.average in OTHER_OUTPUTS:
            reasons.append(f"the output is {OTHER_OUTPUTS[rule.average]}")
        found = " and ".join(filter(None, reasons))
        return found and (
            f"{found}; Λ/T needs a uniform or tail average and a stepsize that falls as t^−ν with "
            f"½ < ν < 1, as in {stepsizes.QUALIFIES}"
        )

    def quantile(self, statistic: str, q: ArrayLike) -> float | np.ndarray:
        """The q-quantile of the limit of T × a quadratic error, for the uniform average.

        That limit is Σ ℓ_i χ²₁, over the eigenvalues ℓ_i of Λ times the error's matrix. Multiply
        by `factor` for the method's own average.

        Args:
            statistic: "potential", "param_error", "value_error", "true_error" or "bellman_error".
            q: a probability; a list gives an array.

        >>> import tdjax
        >>> coin = tdjax.MRP([[0.5, 0.5], [0.5, 0.5]], [1, -1], gamma=0.5)
        >>> limit = tdjax.asymptotics(coin, [[1], [1]], tdjax.methods.lstd())
        >>> limit.quantile("param_error", [0.5, 0.95]).round(2)
        array([ 1.82, 15.37])
        """
        levels, root = probabilities("q", q), self._form(statistic).dense_factor()
        weights = np.linalg.eigvalsh(root @ self.covariance @ root.T)
        found = [chi_square.quantile(weights, level) for level in levels.ravel()]
        return np.array(found) if levels.ndim else found[0]

    def __repr__(self) -> str:
        scope = f"T·Cov(output) → {self.factor:g} Λ" if self.factor else "Λ/T is not its covariance"
        return f"Limit({self._variant.method!r}: tr Λ = {np.trace(self.covariance):.6g}; {scope})"

    def _form(self, statistic: str) -> Quadratic:
        if statistic not in (names := ERRORS + EXTRA_ERRORS):
            raise InputError(f"statistic: found {statistic!r}. Choose from {', '.join(names)}.")
        if self._rule.adjust_mean:
            self._refuse("quantile", "its errors include a shift that θ does not hold")
        form = self._variant.solution.quadratic(statistic)
        # What is never learned stays at its start, which is 0 unless a run says otherwise.
        end = np.where(self._expansion.live[self._theta], self.theta_star, 0)
        if left := self._gap(form, end):
            raise InputError(
                f"statistic: {statistic} tends to {left:.4g} and not to 0, so T times it has no "
                "limit. Use an error that is measured from the method's own θ*, as value_error is."
            )
        return form

    def _gap(self, form: Quadratic, theta: np.ndarray) -> float:
        """The form's value at `theta`, or 0 if that is rounding."""
        matrix, error = form.dense(), theta - form.centre
        value = error @ matrix @ error + form.floor
        size = np.sum(matrix * (np.outer(theta, theta) + self.covariance))
        return value if value > SAME_POINT**2 * size else 0.0

    @property
    def _why_no_steps(self) -> str | None:
        return None if self._variant.method.iterates else "it has no stepsize"

    @property
    def _why_altered(self) -> str | None:
        """What changes the bare step even near θ*: Optax, shrinkage, or too small a ball."""
        rule = self._rule
        if rule.transform is not None:
            return "an Optax transformation changes the update"
        if rule.shrinkage is not None:
            return "shrinkage moves the fixed point away from θ*"
        norm = np.linalg.norm(self.theta_star)
        if rule.radius is not None and norm >= (1 - SAME_POINT) * rule.radius:
            return f"θ*, of norm {norm:.4g}, is not inside the ball of radius {rule.radius:.4g}"
        return None

    @property
    def _why_elsewhere(self) -> str | None:
        """Why runs do not end at the point that they are measured from."""
        method, _, solution, start, _ = self._variant
        assert solution.theta_star is not None
        if method.own and self._gap(Quadratic(None, solution.theta_star), self.theta_star):
            return "the step's mean update has its root elsewhere than at the method's fixed_point"
        if (start != solution.theta_star)[~self._expansion.live[self._theta]].any():
            return "some weights are never learned, and need not start at their θ*"
        return None

    @property
    def _why_no_exact_mean(self) -> str | None:
        reasons = {
            "it is tuned to a horizon. Pass steps=... to say which": self._variant.lacks_horizon,
            "an Optax transformation changes the update": self._rule.transform is not None,
            "a projection is not affine": self._rule.radius is not None,
            "a maximum is not affine": isinstance(self._variant.solution, Optimal),
            "with a trace, no finite system gives it": self._expansion.has_trace,
        }
        return next((reason for reason, applies in reasons.items() if applies), None)

    def _refuse(self, part: str, reason: str | None) -> None:
        if reason:
            raise self._refusal(part, reason)

    def _refusal(self, part: str, reason: str) -> InputError:
        return InputError(f"{part}: found none for {self._variant.method!r}: {reason}.")
