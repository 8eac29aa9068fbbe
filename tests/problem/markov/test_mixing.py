import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tdjax.problem import chains
from tdjax.problem.markov import mixing
from tdjax.problem.mrp import MRP


def step_by_step(mrp, steps=3000):
    """The least τ and t_mix, from every single step and the second eigenvalue."""
    gap = mrp.chain.continuing.toarray() - mrp.stationary
    power, log_distance = np.eye(len(gap)) - mrp.stationary, []
    for _ in range(steps):
        distance = np.abs(power).sum(axis=1).max() / 2
        log_distance.append(np.log2(distance))
        power = power / distance @ gap
    log_distance = np.cumsum(log_distance)
    limit = -1 / np.log2(np.abs(np.linalg.eigvals(gap)).max())
    scanned = (np.arange(1, steps + 1) / (2 - log_distance)).max()
    return max(1, limit, scanned), np.argmax(log_distance <= -2)


@pytest.mark.parametrize(
    ("P", "least", "t_mix"),
    [
        ([[0.99, 0.01], [0.03, 0.97]], 16.98, 27),
        ([[0.99, 0.01], [0.01, 0.99]], 34.31, 35),
        ([[1, 1e-17], [3e-17, 1]], np.log(2) / 4e-17, np.log(3) / 4e-17),
        ([[1e-17, 1], [1, 1e-17]], np.log(2) / 2e-17, np.log(2) / 2e-17),
        ([[0.3, 0.7], [0.3, 0.7]], 1, 1),
        ([[1]], 1, 0),
    ],
)
def test_closed_forms(P, least, t_mix):
    mrp = MRP(P, 0, 0.9)
    assert least <= mrp.tau_mix <= 1.01 * least
    assert mrp.t_mix == pytest.approx(t_mix)


@given(st.integers(3, 12), st.integers(0, 1000), st.floats(0, 0.9))
def test_random_chains(n, seed, laziness):
    P = np.random.default_rng(seed).dirichlet(np.full(n, 0.2), n)
    mrp = MRP(laziness * np.eye(n) + (1 - laziness) * P, 0, 0.9)
    least, t_mix = step_by_step(mrp, steps=max(100, 10 * mrp.t_mix))
    assert least <= mrp.tau_mix <= 1.01 * least
    assert mrp.t_mix == t_mix


@pytest.mark.parametrize("mrp", [chains.birth_death(60, 0.1, 0.7), chains.garnet(150, 3)])
def test_a_supremum_reached_early(mrp):
    least, t_mix = step_by_step(mrp, steps=300)
    assert least <= mrp.tau_mix <= 1.01 * least
    assert mrp.t_mix == t_mix


@pytest.mark.parametrize(
    ("build", "tight"),
    [(lambda: chains.garnet(300), True), (chains.lazy_ring, False), (chains.boyan, False)],
)
def test_the_scan_for_large_chains_is_valid_and_says_if_it_is_loose(monkeypatch, build, tight):
    exact = build().mixing
    monkeypatch.setattr(mixing, "DENSE_STATES", 0)
    found = build().mixing
    assert exact.tau / mixing.SLACK <= found.tau <= exact.tau * (1.01 if tight else 1.3)
    assert (found.t_mix, found.tight) == (exact.t_mix, tight)


@pytest.mark.parametrize(
    "build", [chains.boyan, chains.birth_death, lambda _: chains.grid_world(3, 50)]
)
def test_a_basis_of_slow_modes_changes_no_mixing_time(monkeypatch, build):
    plain, find, bases = build(150).mixing, mixing._few_modes, []
    monkeypatch.setattr(mixing, "MANY_STATES", 0)
    monkeypatch.setattr(mixing, "_few_modes", lambda x: bases.append(find(x)) or bases[-1])
    assert build(150).mixing == pytest.approx(plain, rel=1e-12)
    assert any(basis is not None for basis in bases)


def test_a_large_slow_chain_asks_for_tau():
    with pytest.raises(ValueError, match=r"5,000 states.*tau=\.\.\."):
        _ = chains.lazy_ring(5000).tau_mix
