"""`td` with schedules, thinning and Optax, against plain loops on the replayed path."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tdjax
from tdjax.methods import single_stepsize, td
from tdjax.methods.algorithm import Transition, td_error
from tdjax.methods.own.staging import Staged
from tests import oracles
from tests.oracles import PHI, small_mrp

STEPS, T = 40, np.arange(40)


def replayed(method, **options):
    return tdjax.simulate(small_mrp(), PHI, method, steps=STEPS, runs=1, **options).replay(0)


def test_the_td_error_by_hand():
    z = Transition(jnp.array([1.0, 2.0]), 3.0, 0.5, jnp.array([0.0, 4.0]))
    assert td_error(jnp.array([1.0, -1.0]), z) == 3 + 0.5 * -4 - -1


@pytest.mark.parametrize(
    ("schedule", "etas"),
    [
        (optax.linear_schedule(0.5, 0.1, 20), np.interp(T, [0, 20], [0.5, 0.1])),
        (optax.piecewise_constant_schedule(0.4, {10: 0.5}), np.where(T < 10, 0.4, 0.2)),
        (lambda t: 1 / math.sqrt(t + 1), 1 / np.sqrt(T + 1)),
        (lambda t: [0.1, 0.3][t % 2] if t < 9 else 0, np.where(T < 9, 0.1 + 0.2 * (T % 2), 0)),
    ],
)
def test_a_schedule_is_any_function_of_t(schedule, etas):
    path = replayed(td(schedule))
    thetas = oracles.replayed_iterates(path, small_mrp(), PHI, etas)
    np.testing.assert_allclose(path.theta, thetas, atol=1e-12)
    np.testing.assert_allclose(path.output[-1], oracles.output(thetas, etas, "stepsize", STEPS))


def test_closures_share_a_program_only_if_numbers_alone_differ():
    def staged(table, function=jnp.sin):
        inner = jax.jit(lambda t: function(jnp.asarray(table) * t).sum())
        return Staged.of(lambda t: 2 * inner(t), np.float32(0))

    first, second = staged(np.array([1.0, 2.0])), staged(np.array([3.0, 4.0]))
    assert first.program == second.program != staged(np.array([1.0, 2.0]), jnp.cos).program
    swapped = Staged(second.numbers, first.program)
    assert swapped(np.float32(1)) == pytest.approx(2 * (np.sin(3) + np.sin(4)), rel=1e-5)


def test_thinning_counts_updates_and_is_charged_for_every_transition():
    path = replayed(td(lambda n: 1 / (n + 2), "uniform", thin=3))
    etas = np.where(T % 3 == 2, 1 / (T // 3 + 2), 0)
    thetas = oracles.replayed_iterates(path, small_mrp(), PHI, etas)
    np.testing.assert_allclose(path.theta, thetas, atol=1e-12)
    np.testing.assert_allclose(path.output[-1], thetas[2:STEPS:3].mean(0))


def adam_moves(g, state):
    count, first, second = state or (0, 0, 0)
    count, first, second = count + 1, 0.9 * first + 0.1 * g, 0.999 * second + 0.001 * g**2
    move = first / (1 - 0.9**count) / (np.sqrt(second / (1 - 0.999**count)) + 1e-8)
    return 0.1 * move, (count, first, second)


@pytest.mark.parametrize(
    ("method", "rule"),
    [
        (td(optax.adam(0.1)), adam_moves),
        (td(0.1, transform=optax.scale_by_adam(), thin=2), adam_moves),
        (
            td(0.5, transform=optax.clip_by_global_norm(0.4)),
            lambda g, _: (0.5 * g * min(1, 0.4 / np.linalg.norm(g)), None),
        ),
        (
            td(optax.sgd(optax.linear_schedule(0, 0.2, 4))),
            lambda g, n: (0.05 * min(n or 0, 4) * g, (n or 0) + 1),
        ),
    ],
)
def test_a_transformation_moves_along_g_in_each_run_apart(method, rule):
    result = tdjax.simulate(small_mrp(), PHI, method, steps=STEPS, runs=3, record="theta")
    path, theta, state = replayed(td(0.1)), np.zeros(2), None
    thin = method.arguments["thin"] or 1
    for t in range(thin - 1, STEPS, thin):
        phi, next_phi = PHI[path.state[t]], PHI[path.next_state[t]]
        move, state = rule((path.reward.values[t] + (0.8 * next_phi - phi) @ theta) * phi, state)
        theta = theta + move
    np.testing.assert_allclose(result.samples.last_theta.isel(run=0, step=-1), theta, rtol=1e-6)


def test_a_32_bit_counter_is_not_run_past_its_end():
    with pytest.raises(ValueError, match="32-bit step counter"):
        tdjax.simulate(small_mrp(), PHI, td(optax.adam(0.1)), steps=2**32, dtype="float32")


@given(st.floats(0.01, 5), st.floats(0, 0.99), st.floats(-3, 3), st.integers(0, 1000))
def test_lemma_20_bounds_every_path(c, gamma, first, seed):
    facts = tdjax.analyze(small_mrp(gamma), PHI)
    options = {"steps": STEPS, "runs": 200, "seed": seed, "theta0": [first, 0]}
    result = tdjax.simulate(facts.mrp, PHI, single_stepsize(c, tau=1), **options)
    beta = facts.r_inf / ((1 + gamma) * facts.phi_inf)
    growth = np.cumprod(1 + (1 + gamma) * oracles.paper_stepsizes(STEPS, 1 / c))
    assert (result.samples.sup_norm <= ((abs(first) + beta) * growth - beta) * (1 + 1e-12)).all()


def test_tau_is_needed_only_by_methods_that_use_it():
    periodic = tdjax.MRP([[0, 1], [1, 0]], [1, 0], gamma=0.5)
    with pytest.raises(ValueError, match="period 2"):
        tdjax.simulate(periodic, None, single_stepsize(), steps=5)
    for method in (td(0.5, "last"), single_stepsize(0.01, tau=100)):
        result = tdjax.simulate(periodic, None, method, steps=3000, runs=4)
        assert (result.samples.potential.isel(step=-1) < 0.05).all()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: single_stepsize(0), "c: found 0"),
        (lambda: single_stepsize([1, 1]), "different ones"),
        (lambda: single_stepsize("1"), "c: found '1'"),
        (lambda: single_stepsize(tau=0.5), "tau: .* at least 1"),
        (lambda: td(np.nan), "stepsize: found nan"),
        (lambda: td(0.1, "mean"), "average: .* uniform"),
        (lambda: td(0.1, radius=-1), "radius: found -1"),
        (lambda: td(0.1, thin=1.5), "thin: found 1.5"),
        (lambda: td(0.1, transform=optax.adam), "transform: found"),
        (lambda: td(lambda t: 1 / t), "stepsize: found inf at t = 0"),
        (lambda: td(lambda t: 1 / math.log(t + 1)), "ZeroDivisionError"),
        (lambda: td(optax.sgd(0.0)), "sign is unknown"),
    ],
)
def test_bad_arguments_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        tdjax.simulate(small_mrp(), PHI, build(), steps=5)
