"""A method, worked out for one problem. Its numbers are traced, so new ones compile nothing."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tdjax.methods.algorithm import TD0, Algorithm, Memory, Stepped, Transition, call
from tdjax.methods.numerics.lazy import Weights
from tdjax.methods.numerics.momentum import AdaptiveMomentum
from tdjax.methods.numerics.precision import in_precision
from tdjax.methods.own.transform import Transform
from tdjax.methods.schedules import Decay, staged_schedule
from tdjax.problem.errors import InputError

T = TypeVar("T")
Steps = TypeVar("Steps", int, np.ndarray)
AVERAGES = ("stepsize", "uniform", "tail", "last")
MAX_THINNING = 2**31 - 1
# A float in a recipe, an array by variant once the problem is known, and a JAX scalar in a step.
Number = Any


def tail_start(steps: Steps) -> Steps:
    """The first t of the tail average at T = `steps`."""
    return steps // 2


class Gains(NamedTuple):
    """The numbers of a step that depend only on the time, so that all runs share them."""

    stepsize: Array  # before the rule's scale; 0 on a dropped transition
    weight: Array  # of θ_t in the average
    kept: Array  # False where thinning drops the transition


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Rule:
    """An algorithm, with the stepsize η_n = scale · schedule(n) at its nth update, and options."""

    scale: Number
    schedule: Callable[[Array], Array] = field(default_factory=Decay)
    radius: Number = None  # project on the ball of this radius
    thin: Number = None  # update on the last of every `thin` transitions
    transform: Any = None  # an Optax transformation of the direction g; a pytree once staged
    average: str = field(default="stepsize", metadata={"static": True})
    # Shift the estimated values so that their mean is the mean reward seen over 1 − γ.
    adjust_mean: bool = field(default=False, metadata={"static": True})
    shrinkage: Number = None  # λ: each update also takes away η λ θ
    algorithm: Algorithm | None = None  # None is TD(0)
    numbers: dict[str, Number] = field(default_factory=dict)  # the algorithm's own, such as `lam`
    # Whether it needs consecutive transitions, as a trace does.
    needs_path: bool = field(default=False, metadata={"static": True})
    extrapolates: bool = field(default=False, metadata={"static": True})  # 2θ(η) − θ(2η)

    @property
    def steps_sparsely(self) -> bool:
        """Whether a step on sparse features can leave the rest of θ alone."""
        if self.extrapolates:  # The combination's norm can follow only plain moves.
            extras = self.transform, self.radius, self.shrinkage
            return self.update.sparse and not self.needs_path and all(x is None for x in extras)
        if isinstance(self.transform, AdaptiveMomentum):  # The sparse learner holds one trace.
            return self.algorithm is None and self.thin is None
        return self.update.sparse and self.transform is None

    @property
    def touches_all(self) -> bool:
        """Whether its cost grows with d even on sparse features, as that of a trace does slowly."""
        return not self.steps_sparsely or self.needs_path or self.transform is not None

    @property
    def linear(self) -> bool:
        """Whether the update is plain linear TD(0), θ + η g(θ, Z), and nothing more."""
        extras = self.algorithm, self.radius, self.transform, self.shrinkage
        return all(extra is None for extra in extras)

    @property
    def update(self) -> Algorithm:
        """The algorithm, with TD(0) for None."""
        return self.algorithm or TD0

    def first_memory(self, theta: Weights) -> Memory:
        return self.update.memory and call(self.update.memory, theta, numbers=self.numbers)

    def step(self, theta: Weights, memory: Memory, z: Transition, eta: Array) -> Stepped:
        return call(self.update.step, theta, memory, z, eta, numbers=self.numbers)

    def with_shrinkage(self, move: Array, theta: Array, eta: Array) -> Array:
        return move if self.shrinkage is None else move - eta * self.shrinkage * theta

    @property
    def swept(self) -> dict[str, Number]:
        """The rule's numbers that may differ between the variants of a sweep."""
        numbers = {"scale": self.scale, "radius": self.radius, "shrinkage": self.shrinkage}
        numbers["numbers"] = self.numbers or None
        return {name: number for name, number in numbers.items() if number is not None}

    def with_swept(self, numbers: dict[str, Number]) -> Self:
        return replace(self, **numbers)

    def map_swept(self, function: Callable[[Number], Number]) -> Self:
        return self.with_swept(jax.tree.map(function, self.swept))

    def gains(self, t: Array, phase: Array | None = None) -> Gains:
        """Those of step `t`, a float. Pass `phase` = t mod thin if t is too large to be exact."""
        kept, updates = jnp.ones((), bool), t
        if self.thin is not None:
            thin = self.thin.astype(t.dtype)
            phase = (t % thin).astype(jnp.uint32) if phase is None else phase
            kept, updates = phase == self.thin - 1, jnp.round((t - phase.astype(t.dtype)) / thin)
        stepsize = jnp.where(kept, self.schedule(updates), 0)
        return Gains(stepsize, self.weight(stepsize, kept.astype(t.dtype)), kept)

    def weight(self, stepsize: T, kept: T) -> T:
        """An iterate's weight in the average. `kept` is 1, or 0 where thinning drops the step."""
        return stepsize if self.average == "stepsize" else kept

    def first_averaged(self, steps: int) -> int:
        """The output at T = `steps` averages θ_t from this t to T − 1; if none, it is θ_T."""
        return {"tail": tail_start(steps), "last": steps}.get(self.average, 0)

    def staged(self, dim: int, steps: int, dtype: type[np.floating]) -> Self:
        """This rule as a pytree of arrays, with any Python closures traced."""
        # A gap longer than the horizon makes no update, however long it is.
        thin = self.thin and min(self.thin, max(steps + 1, MAX_THINNING))
        if thin is not None and thin > MAX_THINNING:
            raise InputError(
                f"thin: this keeps one transition in {self.thin:.3g}; the limit is one in "
                f"{MAX_THINNING:,}. Use a method that keeps more of its data."
            )
        if isinstance(transform := self.transform, AdaptiveMomentum):
            transform = jax.tree.map(lambda number: np.asarray(number, dtype), transform)
        elif transform is not None:
            transform = Transform.of(transform, dim, steps, dtype)
        return replace(
            self.map_swept(lambda number: np.asarray(number, dtype)),
            schedule=staged_schedule(self.schedule, -(-steps // int(thin or 1)), dtype),
            thin=None if thin is None else np.asarray(thin, np.uint32),
            transform=transform,
            algorithm=jax.tree.map(partial(in_precision, dtype), self.algorithm),
        )
