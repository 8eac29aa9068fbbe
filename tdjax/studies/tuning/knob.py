"""The number of a method that is tuned: how to set it, and where to look for it."""

import inspect
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from tdjax.methods.inputs.per_problem import PerProblem
from tdjax.methods.method import FACTOR, Method
from tdjax.problem.analysis import Facts
from tdjax.problem.errors import InputError
from tdjax.problem.parameters import finite_numbers

STEPSIZES = ("stepsize", "c")
TYPICAL_STEP = 0.03  # η φ∞², round which a search begins
SAMPLE = np.array([0.25, 0.5])  # values that every built-in number accepts

Tunable = Method | Callable[..., Method]


class Knob(NamedTuple):
    name: str
    set: Callable[[float | np.ndarray | PerProblem], Method]  # gives the method with that value
    bounds: tuple[float, float] | None  # None for all positive numbers

    @classmethod
    def of(cls, method: Tunable, name: str | None, bounds: object) -> Self:
        if not isinstance(method, Method) and not callable(method):
            raise InputError(
                f"method: found {method!r:.60}. Pass one constructor, such as methods.td, or one "
                "method. Tune several in turn."
            )
        if callable(method) and name is None:
            takes = inspect.signature(method).parameters
            name = next((each for each in STEPSIZES if each in takes), None)
            method = method if name else _called(method)
        if isinstance(method, Method):
            knob = cls(_stepsize_name(method, name), method.with_stepsize, None)
        else:
            knob = cls(str(name), lambda value: _called(method, **{str(name): value}), None)
        knob = knob._replace(bounds=knob._checked(bounds))
        knob._require_sweep()
        return knob

    @property
    def sample(self) -> np.ndarray:
        """Two values that the number may take."""
        return SAMPLE if self.bounds is None else np.array(self.bounds)

    def guess(self, facts: Facts, steps: int) -> float:
        """A value of the right size, whatever the units of the features."""
        unit = self.set(1.0)
        if self.name != unit.stepsize_name:
            return 1.0
        excess = unit.rule(facts, steps)[0].scale.item() * facts.phi_inf**2 / TYPICAL_STEP
        return excess if self.name == "c" else 1 / excess

    def _checked(self, bounds: object) -> tuple[float, float] | None:
        if bounds is None and self.name == "lam":
            never_fades = self.set(0.5).algorithm_name == "average_reward_td"
            return 0.0, 0.99 if never_fades else 1.0
        if bounds is None:
            return None
        ends = finite_numbers("bounds", bounds)
        if ends.shape != (2,) or ends[0] >= ends[1]:
            raise InputError(
                f"bounds: found {bounds!r:.60}. Pass (low, high), with low below high."
            )
        return ends[0].item(), ends[1].item()

    def _require_sweep(self) -> None:
        """A search tries many values in one simulation, so the number must be sweepable."""
        self.set(self.sample[0].item())  # A fault that is not about sweeping is raised here.
        try:
            sweep = self.set(self.sample).sweep
        except (InputError, TypeError, ValueError):
            self.set(self.sample[1].item())
            sweep = {}
        if not np.array_equal(sweep.get(self.name, ()), self.sample):
            raise InputError(
                f"parameter: {self.name} must reach the method as it is, as a number that a list "
                "can sweep, such as stepsize, c, lam or radius. To tune the size of a schedule, "
                "pass the method itself."
            )
        if others := sorted(sweep.keys() - {self.name}):
            raise InputError(f"method: it sweeps {others[0]}. Give that one number, and tune each.")


def _stepsize_name(method: Method, name: str | None) -> str:
    if method.stepsize_name is None or name not in (None, method.stepsize_name):
        own = {None: "no stepsize", FACTOR: "only a factor on its stepsize"}
        offer = own.get(method.stepsize_name, f"only its {method.stepsize_name}")
        raise InputError(
            f"parameter: {method!r} has {offer} to tune. For another number, pass its constructor "
            'and the name: tune(mrp, phi, partial(methods.td, 0.1), parameter="lam", ...).'
        )
    return method.stepsize_name


def _called(constructor: Callable[..., object], **number: object) -> Method:
    try:
        inspect.signature(constructor).bind(**number)
    except TypeError as error:
        raise InputError(
            f"method: its constructor cannot be called with {next(iter(number), 'no argument')} "
            f"alone: {error}. Bind its other arguments with functools.partial, by name, and say "
            "which one to tune with parameter=."
        ) from None
    if not isinstance(method := constructor(**number), Method):
        raise InputError(f"method: its constructor gave {method!r:.60}. It must give one method.")
    return method
