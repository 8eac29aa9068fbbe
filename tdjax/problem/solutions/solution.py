"""What every fixed point tells the engine."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import Concatenate, ParamSpec, TypeVar

import numpy as np

from tdjax.problem.algebra.gram import Product
from tdjax.problem.algebra.roots import Root
from tdjax.problem.analysis import Facts
from tdjax.problem.errors import InputError
from tdjax.problem.quadratics import Quadratic

P = ParamSpec("P")
T = TypeVar("T")


class Solution(ABC):
    """Where a method should end, and how to measure its distance. Nothing is solved until asked."""

    dim: int

    @property
    @abstractmethod
    def theta_star(self) -> np.ndarray | None:
        """The fixed point: the shortest if there are many, and None if there is none."""

    @abstractmethod
    def objection(self, statistic: str) -> str | None:
        """Why one of the five quadratic errors has no meaning here, as a clause; else None."""

    def quadratic(self, statistic: str) -> Quadratic:
        """That error as a function of θ, or an `InputError` if it has no meaning here."""
        if reason := self.objection(statistic):
            raise InputError(f"statistic: {statistic} has no meaning here: {reason}.")
        return self._quadratic(statistic)

    @property
    def cautions(self) -> list[str]:
        """Warnings to give before simulating, as whole sentences."""
        return []

    @abstractmethod
    def _quadratic(self, statistic: str) -> Quadratic: ...


class LinearSolution(Solution):
    """The fixed point of a method whose mean update is b − Aθ, or has the same root."""

    @property
    @abstractmethod
    def equations(self) -> tuple[Product, np.ndarray]:
        """A and b."""

    @property
    @abstractmethod
    def root(self) -> Root: ...

    @property
    def A(self) -> Product:
        return self.equations[0]

    @property
    def b(self) -> np.ndarray:
        return self.equations[1]

    @property
    def singular(self) -> bool:
        """Whether A is singular, leaving aside features that are never active."""
        return self.objection("param_error") is not None

    @property
    def finite_variance(self) -> bool:
        """Whether the method's trace has a finite variance."""
        return True

    @property
    def theta_star(self) -> np.ndarray | None:
        return self.root.theta


def shared(build: Callable[Concatenate[Facts, P], T]) -> Callable[Concatenate[Facts, P], T]:
    """Build once for the same facts and arguments, and keep the answer as long as the facts."""
    parameters = signature(build)

    @wraps(build)
    def cached(facts: Facts, /, *args: P.args, **kwargs: P.kwargs) -> T:
        call = parameters.bind(facts, *args, **kwargs)
        call.apply_defaults()
        key = build.__name__, *(np.asarray(number).item() for number in call.args[1:])
        if key not in facts.solved:
            facts.solved[key] = build(facts, *args, **kwargs)
        return facts.solved[key]

    return cached
