"""The learner of `richardson_romberg`: two copies of a method, on one path."""

from dataclasses import replace
from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from tdjax.methods.algorithm import Memory, Transition
from tdjax.methods.learners.dense import Learner
from tdjax.methods.numerics.arithmetic import dot
from tdjax.methods.rule import Gains, Rule


class Extrapolated(NamedTuple):
    """It has Learner's interface, for the combination 2 · fine − coarse."""

    fine: Learner
    coarse: Learner  # with twice the stepsize
    peak: Array

    @classmethod
    def of(cls, rule: Rule, theta: Array) -> Self:
        learner = Learner.of(rule, theta)
        return cls(learner, learner, learner.peak)

    def step(self, rule: Rule, z: Transition, gains: Gains) -> "Extrapolated":
        coarse = self.coarse.step(replace(rule, scale=2 * rule.scale), z, gains)
        after = self._replace(fine=self.fine.step(rule, z, gains), coarse=coarse)
        squared_norm = dot(after.last, after.last)
        if rule.radius is not None:  # A projection hides an overflow from all but its own peak.
            squared_norm += 0 * (after.fine.peak + coarse.peak)
        return after._replace(peak=jnp.maximum(self.peak, squared_norm))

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
