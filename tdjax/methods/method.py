"""A method as users hold it: a recipe that becomes a rule once the problem is known."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import Literal

import numpy as np
import numpy.typing as npt

from tdjax.methods.inputs.arguments import Arguments, Sweep, checked
from tdjax.methods.inputs.derived import DERIVED
from tdjax.methods.inputs.per_problem import PerProblem
from tdjax.methods.pickling import HoldsClosures
from tdjax.methods.rule import Number, Rule
from tdjax.problem import solutions
from tdjax.problem.analysis import Facts
from tdjax.problem.errors import InputError
from tdjax.problem.solutions import Solution

FACTOR = "stepsize_factor"
Solver = Callable[[Facts, Arguments], Solution]  # what a variant is measured from


class Inputs:
    """What a recipe reads, as attributes: the user's keyword, or else the problem's own value.

    Only what is read is computed, and `used` records it.
    """

    def __init__(self, facts: Facts, given: Arguments):
        self.facts, self._given = facts, given
        self.used: dict[str, Number] = {}

    def __getattr__(self, name: str) -> Number:
        if name not in self.used:
            given = self._given.get(name)
            self.used[name] = float(DERIVED[name](self.facts)) if given is None else given
        return self.used[name]


def _td_solution(facts: Facts, arguments: Arguments) -> Solution:
    return solutions.td(facts)


@dataclass(frozen=True, eq=False, repr=False)
class Method(HoldsClosures):
    """An algorithm with its stepsize and options, as the functions of `tdjax.methods` return it.

    `name` and `arguments` repeat the call that made it. `citation`, `guarantee` and `evidence` say
    where it comes from.
    """

    name: str
    arguments: Arguments  # a swept number is a 1-D array
    recipe: Callable[[Inputs], Rule]
    citation: str = ""
    guarantee: str = ""  # what its paper proves, in a few words
    # Where the least certain part of the formula comes from.
    evidence: Literal["", "paper", "authors' code", "secondary source", "reconstruction"] = ""
    solve: Solver = field(default_factory=lambda: _td_solution)
    takes_features: bool = True  # If not, θ is no vector of weights, and `phi` is None.
    iterates: bool = True  # False for LSTD, which has no θ between checkpoints
    own: bool = False  # whether the algorithm is the user's
    fixed_point: Callable[..., npt.ArrayLike] | None = (
        None  # the user's function, which `solve` calls
    )

    @property
    def algorithm_name(self) -> str:
        """The method's name, or for an extrapolation that of the method inside it."""
        return self.arguments.get("method", self.name)

    @property
    def sweep(self) -> dict[str, np.ndarray]:
        """The arguments that are lists, by name."""
        return {k: v for k, v in self.arguments.items() if getattr(v, "ndim", 0) == 1}

    @property
    def variants(self) -> list["Method"]:
        """One method for each point of the sweep; the last parameter varies fastest."""
        grid = self._grid
        points = zip(*(values.tolist() for values in grid.values()), strict=True) if grid else [()]
        return [
            replace(self, arguments={**self.arguments, **dict(zip(grid, point, strict=True))})
            for point in points
        ]

    @property
    def _grid(self) -> dict[str, np.ndarray]:
        axes = np.meshgrid(*self.sweep.values(), indexing="ij")
        return {name: axis.ravel() for name, axis in zip(self.sweep, axes, strict=True)}

    def on(self, facts: Facts) -> "Method":
        """This method with one problem's own numbers, if it was tuned on several.

        Args:
            facts: the problem, from `tdjax.analyze`.

        >>> import tdjax
        >>> facts = tdjax.analyze(tdjax.chains.two_state(), [1.0, 2.0])
        >>> tdjax.methods.td(0.1).on(facts)
        td(stepsize=0.1, average='stepsize')
        """
        own = {k: x.on(facts, k) for k, x in self.arguments.items() if isinstance(x, PerProblem)}
        return replace(self, arguments={**self.arguments, **own}) if own else self

    @property
    def stepsize_name(self) -> str | None:
        """The argument that sets the size of its steps, or would. None if it takes no steps."""
        if not self.iterates:
            return None
        name = "stepsize" if "stepsize" in self.arguments else "c"  # A custom c may be anything.
        return name if name in self.arguments and not callable(self.arguments[name]) else FACTOR

    def with_stepsize(self, value: Sweep) -> "Method":
        """This method with another stepsize.

        Args:
            value: its new `stepsize` or `c`, or if it has neither, a factor on its steps. A list is
                a sweep.

        >>> from tdjax import methods
        >>> methods.td(0.1).with_stepsize(0.2), methods.samsonov().with_stepsize([10, 100])
        (td(stepsize=0.2, average='stepsize'), samsonov(delta=0.05, stepsize_factor=[10, 100]))
        """
        if (name := self.stepsize_name) is None:
            raise InputError(f"method: {self!r} has no stepsize.")
        changed = replace(self, arguments={**self.arguments, **checked(**{name: value})})
        if name in self.arguments:
            return changed

        @wraps(self.recipe)  # Its module tells a built-in method from a user's.
        def recipe(given: Inputs) -> Rule:
            rule = self.recipe(given)
            return replace(rule, scale=rule.scale * given.stepsize_factor)

        return replace(changed, recipe=recipe, guarantee="")

    def rule(self, facts: Facts, steps: int) -> tuple[Rule, dict[str, Number]]:
        """The rule on a problem, with an array entry for each variant, and the inputs that it read.

        Args:
            facts: the problem, from `tdjax.analyze`.
            steps: the horizon T.

        >>> import tdjax
        >>> facts = tdjax.analyze(tdjax.chains.two_state(), [1.0, 2.0])
        >>> rule, inputs = tdjax.methods.bhandari_robust(radius=5).rule(facts, steps=100)
        >>> rule.scale, inputs
        (array([0.025]), {'phi_inf': 2.0, 'steps': 100, 'radius': 5.0})
        """
        grid = self._grid
        inputs = Inputs(facts, {**self.on(facts).arguments, **grid, "steps": steps})
        try:
            with np.errstate(all="ignore"):
                rule = self.recipe(inputs)
        except (OverflowError, ZeroDivisionError):
            rule = Rule(scale=np.inf)
        count = np.prod([len(values) for values in self.sweep.values()], dtype=int)
        scale, radius = (
            None if number is None else np.broadcast_to(number, count).astype(float)
            for number in (rule.scale, rule.radius)
        )
        for name, number in {"stepsize": scale, "radius": radius}.items():
            if number is not None and not ((number > 0) & (number < np.inf)).all():
                raise InputError(
                    f"method: the {name} of {self!r} is zero or infinite on this problem, with "
                    f"γ = {facts.mrp.gamma:g}, r∞ = {facts.r_inf:g} and T = {steps:,}. "
                    + ("Pass radius=..." if name == "radius" else "Choose another method.")
                )
        numbers = {name: np.full(count, number, float) for name, number in rule.numbers.items()}
        return replace(rule, scale=scale, radius=radius, numbers=numbers), inputs.used

    def __repr__(self) -> str:
        given = (f"{k}={_shown(v)}" for k, v in self.arguments.items() if v is not None)
        return f"{self.name}({', '.join(given)})"


def _shown(value: object) -> str:
    if isinstance(value, np.ndarray) and value.ndim > 1:
        return f"<{' × '.join(map(str, value.shape))}>"
    if isinstance(value, np.ndarray):
        return f"[{', '.join(map(_shown, value))}]"
    if isinstance(value, float):
        return f"{value:.6g}"
    return repr(value) if isinstance(value, str | int | PerProblem) else "<function>"
