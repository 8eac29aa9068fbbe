"""Dependent features: found whatever their units, and solved for the shortest θ*."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from tdjax import analyze, chains, features, methods
from tdjax.engine.experiment import Experiment
from tdjax.problem import solutions
from tdjax.problem.algebra import linear
from tests.problem.solutions.models import error

GARNET = chains.garnet()


def plain_tiles(n, tilings, tiles):
    state, shift = np.arange(n), np.arange(tilings)[:, None]
    tile = (state * tiles * tilings + shift * n) // (n * tilings) + shift * (tiles + 1)
    return sparse.csr_array((np.ones(tile.size), (np.tile(state, tilings), tile.ravel())))


@given(st.integers(0, 10_000), st.sampled_from([0, 0.5]))
def test_units_neither_hide_a_dependence_nor_move_the_values(seed, lam):
    rng = np.random.default_rng(seed)
    basis = rng.normal(size=(50, 5))
    phi = np.c_[basis, basis[:, 0] - 2 * basis[:, 1], basis[:, 3]] * 10 ** rng.uniform(-30, 30, 7)
    facts = analyze(GARNET, phi)
    assert facts.dependent.tolist() == [0, 1, 3, 5, 6]
    found, expected = (solutions.td(each, lam) for each in (facts, analyze(GARNET, basis)))
    np.testing.assert_allclose(phi @ found.theta_star, basis @ expected.theta_star, atol=1e-9)
    for name in ("potential", "true_error", "bellman_error"):
        assert error(found, name, np.zeros(7)) == pytest.approx(error(expected, name, np.zeros(5)))


@pytest.mark.parametrize("dense_size", [0, 1500])
@pytest.mark.parametrize("mrp", [chains.garnet(200), chains.birth_death(200, 0.1, 0.4)])
def test_plain_tile_coding(mrp, dense_size, monkeypatch):
    """The second chain's π falls to 1e-120, and its rare states still get their values."""
    phi, basis = plain_tiles(200, 4, 40), features.tile_coding(200, 4, 40)
    expected = np.linalg.pinv(phi.toarray(), 1e-10) @ (basis @ analyze(mrp, basis).theta_star)
    monkeypatch.setattr(linear, "DENSE_SIZE", dense_size)
    facts = analyze(mrp, phi)
    np.testing.assert_allclose(facts.theta_star, expected, atol=1e-3 if dense_size == 0 else 1e-9)
    np.testing.assert_allclose(phi @ facts.theta_star, phi @ expected, atol=1e-7)
    traced = [x @ solutions.td(analyze(mrp, x), 0.5).theta_star for x in (phi, basis)]
    np.testing.assert_allclose(*traced, atol=1e-7)
    assert facts.lambda_min == 0
    with pytest.raises(ValueError, match=r"^omega: features 0, 1, .* linearly dependent"):
        _ = facts.omega


def test_errors_have_no_floor_along_a_dependence():
    td = solutions.td(analyze(chains.baird(), features.baird()))
    limit = np.array([1.0] * 6 + [4, -2])
    assert max(error(td, name, limit) for name in ("value_error", "bellman_error")) < 1e-22


def test_a_difference_that_is_small_or_rare_is_no_dependence():
    rare = np.c_[np.ones(40), np.arange(40) < 39]
    for mrp, phi in (
        (GARNET, np.vander(np.arange(50.0), 12)),
        (chains.birth_death(40, 0.1, 0.4), rare),
    ):
        with pytest.raises(ValueError, match="nearly linearly dependent"):
            analyze(mrp, phi)


def test_many_tiles_get_the_bellman_error_only_on_request():
    problem = chains.lazy_ring(2000), plain_tiles(2000, 2, 1000), methods.td(0.1)
    assert Experiment.of(*problem, steps=9).errors == ("potential", "value_error", "true_error")
    assert "bellman_error" in Experiment.of(*problem, steps=9, record="errors").errors


@pytest.mark.parametrize("seed", range(4))
def test_dependences_among_common_states_and_among_rare_ones(seed):
    mrp, rng = chains.birth_death(100, 0.1, 0.4), np.random.default_rng(seed)
    extra = np.zeros((100, 3))
    extra[:3, 0], extra[-3:, 1], extra[:, 2] = *rng.uniform(1, 2, (2, 3)), 1
    facts = analyze(mrp, np.c_[np.eye(100), extra][:, rng.permutation(103)])
    np.testing.assert_allclose(facts.phi @ facts.theta_star, mrp.value, atol=1e-8)


def test_hashed_features_that_outnumber_the_states_fit_the_values_with_least_norm(monkeypatch):
    # Limits are scaled down with the features: `error` takes a minute to factorise 6,000.
    monkeypatch.setattr("tdjax.problem.algebra.span.MAX_DENSIFIED", 500)
    monkeypatch.setattr("tdjax.problem.algebra.gram.ALWAYS_FORMED", 0)
    monkeypatch.setattr(linear, "DENSE_SIZE", 150)
    mrp, rng = chains.garnet(30), np.random.default_rng(0)
    places = np.repeat(np.arange(30), 40), rng.integers(0, 600, 1200)
    phi = sparse.csr_array((np.ones(1200), places), shape=(30, 600))
    facts = analyze(mrp, phi)
    shortest = phi.T @ np.linalg.solve((phi @ phi.T).toarray(), mrp.value)
    np.testing.assert_allclose(facts.exact_weights, shortest, atol=1e-10)
    for solution in solutions.td(facts), solutions.emphatic(facts, 0):
        np.testing.assert_allclose(solution.theta_star, shortest, atol=1e-10)
        assert error(solution, "true_error", shortest) < 1e-20
    assert analyze(mrp, phi[[0, *range(29)]]).exact_weights is None  # Two states look alike.
