"""Steps on sparse features, against plain loops that are not sparse."""

from functools import cache, partial

import numpy as np
import pytest

import tdjax
from tdjax import methods
from tdjax.engine.partition import jobs_of
from tdjax.engine.scheduling.runner import Runner
from tests.methods.plain_family import iterates
from tests.methods.test_family import path_of
from tests.oracles import output
from tests.problem.solutions.models import random_model

STEPS = 1500
GARNET = tdjax.chains.garnet(300, 3)
EPISODIC = random_model(np.random.default_rng(0), True, True, n=40, gamma=0.8)
RAGGED = np.eye(40) + np.eye(40, k=30) / 2
RAGGED[7] = 0.2  # One full row goes in a table of its own.
CASES = {
    "projected": (GARNET, methods.td([1e-4, 0.5, 1e6], "uniform", 1), "float64"),
    "trace": (EPISODIC, methods.td([1e-3, 0.3], "tail", 0.2, lam=[0, 0.9]), "float64"),
    "momentum": (EPISODIC, methods.sun([0.01, 30], momentum=0.7, radius=2), "float32"),
    "shrunk": (
        EPISODIC,
        methods.patil_regularised(regularisation=1.8, thin=1, phi_inf=1, radius=0.5).with_stepsize(
            [1e-6, 1, 4, 7]  # 1 − ηλ is within rounding of 1, then ¾, 0 and −¾
        ),
        "float32",
    ),
}


path_on = cache(partial(path_of, steps=STEPS))


def plain_loop(path, phi, theta, stepsize, radius, lam=0, momentum=None, shrinkage=0):
    thetas, trace, squares = [theta], 0, 0
    for state, _, reward, gamma, rho, after in path:
        delta = reward + (gamma * phi[after] - phi[state]) @ theta
        if momentum:
            trace = momentum * trace + (1 - momentum) * rho * delta * phi[state]
            squares += (rho * delta) ** 2 * phi[state] @ phi[state]
            move = trace / np.sqrt(squares + 1)
        else:
            trace = rho * (trace + phi[state])
            move, trace = delta * trace, gamma * lam * trace
        theta = theta + stepsize * (move - shrinkage * theta)
        thetas.append(theta := theta * min(1, radius / np.sqrt(theta @ theta)))
    return np.array(thetas)


@pytest.mark.parametrize("name", CASES)
def test_it_follows_a_plain_loop_and_resumes_to_the_bit(name, monkeypatch):
    mrp, method, dtype = CASES[name]
    phi = RAGGED if name == "trace" else np.eye(mrp.n_states)
    theta0 = np.linspace(-0.1, 0.2, len(phi))
    options = {"steps": STEPS, "dtype": dtype, "theta0": theta0, "record": "theta"}
    result, path = tdjax.simulate(mrp, phi, method, runs=2, **options), path_on(mrp)
    assert all(job.shared.sparse_step for _, job, _ in jobs_of(result.experiment))

    for variant in method.variants:
        given = variant.arguments
        numbers = {key: given[key] for key in ("radius", "lam", "momentum") if key in given}
        stepsize = given.get("stepsize") or given["stepsize_factor"] / (4 * 1.8)
        thetas = plain_loop(
            path, phi, theta0, stepsize, **numbers, shrinkage=1.8 * (name == "shrunk")
        )
        found = result.samples.sel({key: given[key] for key in method.sweep}).sel(run=0)
        average = {"momentum": "last", "projected": "uniform"}.get(name, "tail")
        steps, norms = found.step.values, np.linalg.norm(thetas, axis=1)
        error = (1e-10 if dtype == "float64" else 1e-5) * norms.max()
        outputs = [output(thetas, np.ones(STEPS), average, t) for t in steps]
        np.testing.assert_allclose(found.theta, outputs, rtol=0, atol=error)
        np.testing.assert_allclose(found.last_theta, thetas[steps], rtol=0, atol=error)
        peaks = np.maximum.accumulate(norms)[steps]
        np.testing.assert_allclose(found.sup_norm, peaks, rtol=0, atol=error)

    monkeypatch.setattr(Runner, "stretch_steps", lambda *_: 333)
    assert tdjax.simulate(mrp, phi, method, runs=2, **options).samples.equals(result.samples)


def test_an_extrapolated_gradient_method_follows_a_plain_loop():
    """Its step moves two rows, which may share entries, and its peak is of a combination."""
    method, theta0 = methods.richardson_romberg(methods.tdc(0.1, "last")), np.linspace(0, 1, 40)
    phi = np.eye(40) + np.eye(40, k=1) / 2
    result = tdjax.simulate(EPISODIC, phi, method, steps=300, runs=1, theta0=theta0, record="theta")
    assert all(job.shared.sparse_step for _, job, _ in jobs_of(result.experiment))
    path, found = path_on(EPISODIC)[:300], result.samples.sel(run=0)
    fine, coarse = (iterates("tdc", phi, path, theta0, stepsize) for stepsize in (0.1, 0.2))
    np.testing.assert_allclose(found.theta, (2 * fine - coarse)[found.step], atol=1e-12)
    peaks = np.maximum.accumulate(np.linalg.norm(2 * fine - coarse, axis=1))
    np.testing.assert_allclose(found.sup_norm, peaks[found.step], rtol=1e-12)
    assert peaks[-1] > peaks[0]


@pytest.mark.parametrize("states", [3, 20], ids=["dense", "sparse"])
def test_float32_keeps_its_digits_over_a_long_horizon(states):
    """θ_0 lies on the unit sphere, where tiny steps project by about one ulp.

    The long steps, in the wide ball, would each leave some rounding in a sparse average.
    """
    mrp, theta0 = tdjax.chains.garnet(states, 3, gamma=0.5), np.eye(states)[0]
    options = {"steps": 4_000_000, "runs": 1, "theta0": theta0, "record": "theta"}
    method = methods.td([1e-7 * states, 0.9], "uniform", [1, 99])
    wide, narrow = (
        tdjax.simulate(mrp, None, method, dtype=dtype, **options).samples.theta
        for dtype in ("float64", "float32")
    )
    assert abs(wide[0, 0, 0, -1] - theta0).max() > 0.01
    np.testing.assert_allclose(narrow, wide, rtol=0, atol=1e-6)


def test_a_huge_reward_after_none_leaves_the_momentum_its_digits():
    """The adaptive stepsize then falls at once, far below what the earlier steps have summed."""
    source, target, probability, reward, continues, ratio, action = EPISODIC.outcomes
    mrp = tdjax.MRP.from_outcomes(
        *(source, target, probability, np.where(reward > 2, 1e9 * reward, 1e-3 * reward)),
        **{"continues": continues, "ratio": ratio, "action": action},
        **{"gamma": EPISODIC.gamma, "restart": EPISODIC.restart},
    )
    _, method, dtype = CASES["momentum"]
    result = tdjax.simulate(
        mrp, np.eye(40), method, steps=STEPS, runs=2, dtype=dtype, record="theta"
    )
    found = result.samples.last_theta.sel(stepsize=0.01, run=0)
    thetas = plain_loop(path_on(mrp), np.eye(40), np.zeros(40), 0.01, 2, momentum=0.7)
    np.testing.assert_allclose(found, thetas[found.step], rtol=0, atol=1e-6)


def test_a_projected_average_survives_the_moves_of_a_diverging_w():
    method = methods.gtd2(30, "uniform", 1)
    result = tdjax.simulate(EPISODIC, None, method, steps=200, runs=1, record="theta")
    assert all(job.shared.sparse_step for _, job, _ in jobs_of(result.experiment))
    thetas, w, unit = [np.zeros(40)], np.zeros(40), np.eye(40)
    for state, _, reward, gamma, rho, after in path_on(EPISODIC)[:200]:
        theta = thetas[-1] + 30 * w[state] * (unit[state] - gamma * rho * unit[after])
        w[state] += 30 * (rho * (reward + gamma * thetas[-1][after] - thetas[-1][state]) - w[state])
        thetas.append(theta / max(1, np.linalg.norm(theta)))
    assert abs(w).max() > 1e12
    found = result.samples.theta.sel(run=0, step=200)
    np.testing.assert_allclose(found, np.mean(thetas[:-1], 0), rtol=0, atol=1e-9)
