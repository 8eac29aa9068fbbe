"""Sparse features with long rows, whose ΦᵀDΦ is dense."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import tdjax
from tdjax import chains
from tdjax.problem import solutions


def with_full_rows(n, rows):
    """Tabular but for `rows`, so that Φθ* is still V."""
    phi = sparse.lil_array(sparse.eye_array(n))
    phi[rows] = np.random.default_rng(0).uniform(0.5, 1, (len(rows), n))
    return phi.tocsr()


def ring_that_resets(n):
    """Every state leads to state 0."""
    state = np.tile(np.arange(n), 3)
    target = np.r_[(state[:n] + 1) % n, (state[:n] - 1) % n, np.zeros(n, int)]
    probability = np.repeat([0.9, 0.1 - 1 / n, 1 / n], n)
    return tdjax.MRP.from_outcomes(state, target, probability, np.sin(state), gamma=0.99)


@pytest.mark.parametrize("build", [chains.garnet, ring_that_resets])
def test_memory_follows_the_non_zeros(build):
    mrp, phi = build(20_000), with_full_rows(20_000, [0])
    theta = np.random.default_rng(1).normal(size=20_000)
    pi, error = mrp.stationary, phi @ theta - mrp.value
    expected = {"potential": pi @ (error * (mrp.bellman_matrix @ error))}
    expected |= {"value_error": pi @ error**2, "true_error": pi @ error**2}

    tracemalloc.start()
    facts = tdjax.analyze(mrp, phi)
    forms = {name: solutions.td(facts).quadratic(name) for name in expected}
    factors = {name: form.sparse_factors() for name, form in forms.items()}
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
    assert facts.approximation_error < 1e-14
    assert facts.potential(theta) == pytest.approx(expected["potential"])
    for name, (first, second) in factors.items():
        image = second @ (first @ (theta - forms[name].centre))
        assert image @ image + forms[name].floor == pytest.approx(expected[name])


def test_an_episodic_task_against_dense_features(monkeypatch):
    mrp = chains.random_walk(150)
    phi = with_full_rows(mrp.n_states, [3, 40, 41])[:, 1:-1]
    phi = sparse.hstack([phi, sparse.csr_array((mrp.n_states, 1))])  # and a dead feature
    dense = tdjax.analyze(mrp, phi.toarray())
    monkeypatch.setattr(tdjax.problem.algebra.gram, "ALWAYS_FORMED", 0)
    monkeypatch.setattr(tdjax.problem.algebra.linear, "DENSE_SIZE", 0)
    facts = tdjax.analyze(mrp, phi)
    assert isinstance(facts.A, sparse.linalg.LinearOperator)
    np.testing.assert_allclose(facts.A.toarray(), dense.A, atol=1e-15)
    np.testing.assert_allclose(facts.theta_star, dense.theta_star, rtol=1e-6, atol=1e-8)
    assert facts.omega == pytest.approx(dense.omega, rel=1e-5)
    for name in ("potential", "bellman_error"):
        expected = solutions.td(dense).quadratic(name).dense()
        np.testing.assert_allclose(
            solutions.td(facts).quadratic(name).dense(), expected, atol=1e-10
        )


def test_dependence_is_found_among_long_rows():
    phi = with_full_rows(3000, [5, 6])[:, :-1]
    mrp = chains.lazy_ring(3000)
    facts = tdjax.analyze(mrp, sparse.hstack([phi, phi[:, [1]] - 2 * phi[:, [5]]]))
    assert facts.dependent.tolist() == [1, 5, 2999]
    expected = phi @ tdjax.analyze(mrp, phi).theta_star
    np.testing.assert_allclose(facts.phi @ facts.theta_star, expected, atol=1e-8)
