"""The decomposition of the proof, against the Poisson equation solved afresh on the pair chain."""

import jax
import numpy as np
import pytest

import tdjax
from tdjax.engine import proof
from tdjax.methods import single_stepsize, td
from tests import oracles
from tests.oracles import PHI, REWARDS, P, small_mrp
from tests.problem.solutions.models import ring

STEPS, THETA0 = 60, np.array([1.0, -2.0])


def noise_and_solution(facts, theta):
    """h and u as (s, s′) tables, with u the series Σ P_Z^k h."""
    error, values = theta - facts.theta_star, PHI @ theta
    deltas = REWARDS + facts.mrp.gamma * values - values[:, None]
    h = deltas * (PHI @ error)[:, None] - (facts.b - facts.A @ theta) @ error
    u, term = np.zeros((3, 3)), h
    for _ in range(200):
        u, term = u + term, np.tile((P * term).sum(1), (3, 1))
    return h, u


def test_each_term_is_the_papers_on_every_step_of_a_path():
    facts = tdjax.analyze(small_mrp(), PHI)
    method = single_stepsize(0.5, tau=1)
    result = tdjax.simulate(
        facts.mrp, PHI, method, steps=STEPS, runs=4, theta0=THETA0, record="proof"
    )
    path = result.replay(3)
    etas = oracles.paper_stepsizes(STEPS, 2 / facts.phi_inf**2)
    thetas = oracles.replayed_iterates(path, facts.mrp, PHI, etas, theta0=THETA0)
    z = list(zip(path.state.values, path.next_state.values, strict=True))
    h, u = zip(*(noise_and_solution(facts, theta) for theta in thetas), strict=True)
    assert all(abs(u[i]).max() <= 16 * facts.tau_mix * abs(h[i]).max() for i in range(STEPS))

    steps = range(STEPS)
    increments = [etas[i] * (u[i][z[i + 1]] - P[z[i][1]] @ u[i][z[i][1]]) for i in steps]
    by_parts = [
        etas[0] * u[0][z[0]]
        - etas[t - 1] * u[t - 1][z[t]]
        - sum((etas[i - 1] - etas[i]) * u[i - 1][z[i]] for i in range(1, t))
        + sum(etas[i] * (u[i] - u[i - 1])[z[i]] for i in range(1, t))
        for t in range(1, STEPS + 1)
    ]
    expected = {
        "quadratic": np.cumsum((np.diff(thetas, axis=0) ** 2).sum(1)),
        "drift": -np.cumsum(etas * facts.potential(thetas[:-1])),
        "markov_noise": np.cumsum([etas[i] * h[i][z[i]] for i in steps]),
        "martingale": np.cumsum(increments),
        "sup_martingale": np.maximum.accumulate(abs(np.cumsum(increments))),
        "remainder": np.array(by_parts),
    }
    stored = result.samples.sel(run=3)
    for name, values in expected.items():
        np.testing.assert_allclose(path[name][1:], values, atol=1e-10, err_msg=name)
        np.testing.assert_allclose(stored[name], values[stored.step - 1], atol=1e-10, err_msg=name)


@pytest.mark.parametrize(
    ("mrp", "phi", "options"),
    [
        (small_mrp(), [PHI, PHI[::-1]], {"start": 0}),
        (small_mrp(), PHI, {"sampling": "iid"}),
        (tdjax.chains.boyan(5), tdjax.features.hat(5, 2), {}),
        (ring(exits=True).with_noise(1), PHI, {}),
    ],
)
def test_the_identity_holds_on_every_path_and_the_martingale_is_centred(mrp, phi, options):
    options |= {"steps": 12, "runs": 50_000, "theta0": THETA0, "record": ["proof", "theta"]}
    result = tdjax.simulate(mrp, phi, td([0.1, 0.3], "last"), checkpoints=4, **options)
    samples = result.samples
    first = tdjax.simulate(
        mrp, phi, td(0.1), **options | {"runs": 1, "record": ()}, checkpoints=[0]
    )
    initial = first.samples.param_error.isel(run=0, step=0, drop=True)
    terms = initial + samples.quadratic + 2 * samples.drift + 2 * samples.markov_noise
    assert abs(terms - samples.param_error).max() < 1e-10

    def centred(name):
        mean = result.mean(name, confidence=1 - 1e-7)  # 16 looks: a false alarm under 2·10⁻⁶
        return ((mean.lower < 0) & (mean.upper > 0)).all()

    assert centred("martingale")
    assert centred("markov_noise") == ("sampling" in options)


@pytest.mark.parametrize("dim", [1, 4, 19])
def test_stored_coefficients_give_the_quadratic_function(dim):
    rng = np.random.default_rng(dim)
    matrix, (vector, *errors) = rng.normal(size=(dim, dim)), rng.normal(size=(3, dim))
    found = jax.jit(proof._evaluated)(proof._coefficients(matrix, vector), *errors)
    np.testing.assert_allclose(found, [vector @ e + e @ matrix @ e for e in errors], 1e-4)


def test_a_projected_method_is_refused():
    with pytest.raises(ValueError, match="projects or transforms"):
        tdjax.simulate(small_mrp(), PHI, td(0.1, radius=1), steps=5, record="proof")


def test_another_algorithm_is_refused():
    with pytest.raises(ValueError, match="another algorithm"):
        tdjax.simulate(small_mrp(), PHI, td(0.1, lam=0.5), steps=5, record="proof")
