"""Against simulation, dense algebra and closed forms, on problems of other kinds."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import tdjax
from tdjax import MRP, InputError, asymptotics, chains, features, methods
from tdjax.problem.algebra import linear
from tests.problem.solutions.models import PHI, matrices, random_model, ring


def gap(found, expected):
    """The largest difference between two covariances, in units of the deviations."""
    size = np.sqrt(expected.diagonal())
    return np.abs((found - expected) / size / size[:, None]).max()


def test_runs_spread_as_all_lags_say_and_not_as_one_step_does():
    mrp, method, steps = ring(), methods.td(0.02, "tail"), 60_000
    limit = asymptotics(mrp, PHI, method)
    samples = tdjax.simulate(
        mrp, PHI, method, steps=steps, runs=2000, checkpoints=[steps], record="theta"
    ).samples.isel(step=-1)
    theta, last = (samples[name].transpose("run", ...).values for name in ("theta", "last_theta"))
    spread, inverse = np.cov(theta.T) * steps / 2, np.linalg.inv(limit.mean_matrix)
    assert gap(spread, limit.covariance) < 0.1
    assert gap(spread, inverse @ limit.one_step_noise @ inverse.T) > 0.8
    assert gap(np.cov(last.T) / 0.02, limit.last_covariance) < 0.1
    error = 4 * theta.std(0) / np.sqrt(len(theta))
    assert (abs(theta.mean(0) - limit.theta_star - 0.02 * limit.bias) < error).all()
    assert (abs(theta.mean(0) - limit.theta_star) > error).any()


@given(st.integers(0, 10**6), st.booleans(), st.sampled_from([1, 3]))
def test_td_0_against_a_sum_over_lags(seed, episodic, thin):
    rng = np.random.default_rng(seed)
    mrp, phi = random_model(rng, True, episodic, n=3, gamma=0.3), rng.normal(size=(3, 2))
    limit = asymptotics(mrp, phi, methods.lstd(thin=thin))
    o, (P, K, *_), pi = mrp.unrolled_outcomes(), matrices(mrp), mrp.stationary
    value = phi @ limit.theta_star
    delta = o.reward + 0.3 * o.continues * value[o.target] - value[o.source]
    noise = (o.ratio * delta)[:, None] * phi[o.source]
    weighted = (pi[o.source] * o.probability)[:, None] * noise
    ahead = (o.source == np.arange(3)[:, None]) * o.probability @ noise
    powers = (np.linalg.matrix_power(P, lag * thin - 1) for lag in range(1, 300))
    lagged = weighted.T @ (sum(powers) @ ahead)[o.target]
    expected = weighted.T @ noise + lagged + lagged.T
    inverse = np.linalg.inv(phi.T @ (pi[:, None] * (phi - K @ phi)))
    assert gap(limit.noise, expected) < 1e-8
    assert gap(limit.covariance, thin * inverse @ expected @ inverse.T) < 1e-6


def test_independent_draws_have_no_lag_and_no_bias():
    limit = asymptotics(ring(exits=True), PHI, methods.td(0.1), "iid")
    assert_allclose(limit.noise, limit.one_step_noise)
    assert_allclose([limit.bias, limit.stationary_mean - limit.theta_star], 0, atol=1e-12)


@pytest.mark.parametrize("switch", [1, 0.3, 1e-13])
def test_periodic_and_slow_chains(switch):
    """θ averages ±1, whose correlation at lag k is (1 − 2 switch)^k. Rewards play no part."""
    mrp = MRP([[1 - switch, switch], [switch, 1 - switch]], 0, 0.5).with_noise(1, df=1.5)
    limit = asymptotics(mrp, None, methods.linear_sa(np.ones((2, 1, 1)), [[1], [-1]], 0.1))
    assert_allclose(limit.covariance, (1 - switch) / switch, atol=1e-14)


def test_a_rare_state_keeps_its_digits():
    mrp = chains.birth_death(30, up=0.05, down=0.5)
    limit, pi = asymptotics(mrp, None, methods.td(0.1)), mrp.stationary
    inverse = np.linalg.inv(mrp.bellman_matrix.toarray()) / pi
    assert pi.min() < 1e-28
    assert gap(limit.covariance, inverse @ limit.one_step_noise @ inverse.T) < 1e-10
    half = limit.mean_matrix @ limit.last_covariance
    assert gap(half + half.T, limit.noise) < 1e-10


def test_the_solvers_of_large_chains_agree_with_dense_ones(monkeypatch):
    mrp, phi = chains.garnet(120, branching=2), features.gaussian(120, 2)

    def parts():
        traced, plain = (asymptotics(mrp, phi, methods.td(0.1, lam=lam)) for lam in (0.5, 0))
        return [*traced.covariance, traced.bias, plain.stationary_mean]

    dense = parts()
    monkeypatch.setattr(linear, "DENSE_SIZE", 100)
    monkeypatch.setattr("tdjax.problem.algebra.sparse_system.QUICK_LU_WORK", 0)
    monkeypatch.setattr("tdjax.limits.walk.BATCH_ENTRIES", 200)  # several, and a last part
    monkeypatch.setattr("tdjax.limits.stationary.FEW_UNKNOWNS", 2)
    assert_allclose(parts(), dense, rtol=1e-8)


def test_the_stationary_mean_of_a_thinned_shrunk_method_is_where_its_moments_settle():
    method = methods.patil_regularised(regularisation=0.5, thin=2)
    exact = tdjax.moments(ring(exits=True), PHI, method, steps=3000, checkpoints=[3000])
    limit = asymptotics(ring(exits=True), PHI, method)
    assert_allclose(limit.stationary_mean, exact.last_theta_mean.squeeze(), rtol=1e-10)


def test_extrapolation_keeps_the_noise_and_removes_the_bias():
    fine, coarse = (asymptotics(ring(), PHI, methods.td(stepsize)) for stepsize in (0.1, 0.2))
    limit = asymptotics(ring(), PHI, methods.richardson_romberg(methods.td(0.1)))
    assert_allclose(limit.covariance, fine.covariance)
    assert_allclose(limit.stationary_mean, 2 * fine.stationary_mean - coarse.stationary_mean)
    assert not limit.bias.any()
    with pytest.raises(InputError, match="two stepsizes"):
        _ = limit.last_covariance
