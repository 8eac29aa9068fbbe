"""The program that one would write without tdjax: a scan over steps, vmapped over keys."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from tdjax.engine.scheduling.devices import SPLIT, Devices
from tdjax.problem.analysis import Facts

Carry = tuple[Array, ...]  # the key, the state, θ, Σ η θ and the largest ‖θ‖²


def plain(facts: Facts, runs: int, dtype: str, chunk: int) -> Callable[[int], np.ndarray]:
    """The paper's method with c = 1, on a chain whose states have equally many successors.

    The function returned takes a multiple of `chunk` steps, and gives each run's averaged θ after
    the first `chunk`.
    """
    mrp, scale = facts.mrp, 1 / float(facts.tau_mix * facts.phi_inf**2)
    outcomes = mrp.outcomes
    probability, targets, rewards = (
        x.reshape(mrp.n_states, -1)
        for x in (outcomes.probability, outcomes.target, outcomes.reward)
    )
    tables = [x.astype(dtype) for x in (probability.cumsum(1)[:, :-1], rewards, facts.phi)]

    def one_run(carry: Carry, etas: Array) -> Carry:
        edges, reward, phi, target = map(jnp.asarray, (*tables, targets.astype(np.int32)))

        def step(carry: Carry, eta: Array) -> tuple[Carry, None]:
            key, state, theta, total, peak = carry
            key, draw = jax.random.split(key)
            at = state, jnp.sum(edges[state] <= jax.random.uniform(draw, dtype=dtype))
            error = reward[at] + float(mrp.gamma) * phi[target[at]] @ theta - phi[state] @ theta
            after = theta + eta * error * phi[state]
            peak = jnp.maximum(peak, after @ after)
            return (key, target[at], after, total + eta * theta, peak), None

        return lax.scan(step, carry, etas)[0]

    advance = jax.jit(jax.vmap(one_run, (0, None)))
    rng, zeros = np.random.default_rng(0), np.zeros((runs, facts.dim), dtype)
    keys = rng.integers(2**32, size=(runs, 2), dtype=np.uint32)
    states = rng.choice(mrp.n_states, runs, p=facts.stationary).astype(np.int32)
    with jax.enable_x64(dtype == "float64"):
        start = Devices.for_runs(runs).put((keys, states, zeros, zeros, zeros[:, 0]), SPLIT)

    def run(steps: int) -> np.ndarray:
        t = np.arange(steps).reshape(-1, chunk)
        first, *later = (scale / (np.sqrt(t + 1) * np.log(t + 3))).astype(dtype)
        with jax.enable_x64(dtype == "float64"):
            carry = early = advance(start, first)
            for etas in later:
                carry = advance(carry, etas)
            jax.block_until_ready(carry)
        return np.asarray(early[3]) / first.sum()

    return run
