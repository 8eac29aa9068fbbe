"""The learner of `richardson_romberg`: two copies of a method, on one path."""

from dataclasses import replace
from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from tdjax.methods.algorithm import Memory, Transition
from tdjax.methods.learners.dense import Learner
from tdjax.methods.learners.sparse import SparseLearner
from tdjax.methods.numerics.arithmetic import Sum, dot
from tdjax.methods.numerics.lazy import Vector, inner
from tdjax.methods.rule import Gains, Rule


class Extrapolated(NamedTuple):
    """It has Learner's interface, for the combination 2 · fine − coarse."""

    fine: Learner | SparseLearner
    coarse: Learner | SparseLearner  # with twice the stepsize
    peak: Array
    squared_norm: Sum | None  # of the combination, if the steps are sparse

    @classmethod
    def of(cls, learner: Learner | SparseLearner) -> Self:
        squared_norm = Sum.of(learner.peak) if isinstance(learner, SparseLearner) else None
        return cls(learner, learner, learner.peak, squared_norm)

    def step(self, rule: Rule, z: Transition, gains: Gains) -> "Extrapolated":
        if self.squared_norm:  # A move m adds ⟨m, θ before⟩ + ⟨m, θ after⟩ to ‖θ‖².
            moves = self._moves(rule, z, rule.scale * gains.stepsize)
            squared_norm = self.squared_norm.plus(self._along(*moves))
        coarse = self.coarse.step(replace(rule, scale=2 * rule.scale), z, gains)
        after = self._replace(fine=self.fine.step(rule, z, gains), coarse=coarse)
        if self.squared_norm:
            after = after._replace(squared_norm=squared_norm.plus(after._along(*moves)))
        size = after.squared_norm.value if after.squared_norm else dot(after.last, after.last)
        if rule.radius is not None:  # A projection hides an overflow from all but its own peak.
            size += 0 * (after.fine.peak + coarse.peak)
        return after._replace(peak=jnp.maximum(self.peak, size))

    def _moves(self, rule: Rule, z: Transition, eta: Array) -> tuple[Vector, Vector]:
        fine, _ = rule.step(self.fine.weights, self.fine.memory, z, eta)
        coarse, _ = rule.step(self.coarse.weights, self.coarse.memory, z, 2 * eta)
        return fine, coarse

    def _along(self, fine: Vector, coarse: Vector) -> Array:
        """The inner product of the combined θ with the combination of these two moves."""

        def of(move: Vector) -> Array:
            return 2 * inner(move, self.fine.weights) - inner(move, self.coarse.weights)

        return 2 * of(fine) - of(coarse)

    @property
    def last(self) -> Array:
        return 2 * self.fine.last - self.coarse.last

    @property
    def iterate(self) -> Array:
        return 2 * self.fine.iterate - self.coarse.iterate

    @property
    def memory(self) -> Memory:
        return self.fine.memory, self.coarse.memory

    @property
    def sums(self) -> tuple[Array, Array]:
        """Both copies weigh their iterates alike."""
        total, weight = self.fine.sums
        return 2 * total - self.coarse.sums[0], weight

    def restarted(self) -> "Extrapolated":
        return self._replace(fine=self.fine.restarted(), coarse=self.coarse.restarted())
