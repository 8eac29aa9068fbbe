"""TD(0)'s one step, as its analysis needs it: its direction g, g's matrix, and their means.

These work in NumPy too, and compile nothing there. Features lie along the first axis, and any
further axes hold many transitions or many θ at once.
"""

from typing import TypeVar

import numpy as np
from jax import Array

from tdjax.methods.algorithm import TD0, Transition
from tdjax.problem.algebra import linear
from tdjax.problem.analysis import Facts

Weights = TypeVar("Weights", Array, np.ndarray)


def td_direction(theta: Weights, z: Transition) -> Weights:
    """The paper's g(θ, Z): TD(0)'s increment at a stepsize of 1. `jax.vjp` gives its slope."""
    return TD0.step(theta, None, z, 1.0)[0]


def td_matrices(z: Transition) -> np.ndarray:
    """(d, d, transitions): the A(Z) with g(θ, Z) = g(0, Z) − A(Z)θ, for φ of (d, transitions)."""
    without_reward = z._replace(reward=0.0, phi=z.phi[:, None], next_phi=z.next_phi[:, None])
    return -td_direction(np.eye(len(z.phi))[..., None], without_reward)


def mean_transitions(facts: Facts) -> Transition:
    """For each state s, along the last axis, a transition whose g(θ, ·) is E[g(θ, Z) | s].

    There is one because g is linear in the reward and in the discounted next features.
    """
    mrp, phi = facts.mrp, linear.dense(facts.phi)
    return Transition(phi.T, mrp.mean_reward, 1.0, (phi - mrp.bellman_matrix @ phi).T)
