import math

import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tdjax
from tdjax.methods import single_stepsize, single_stepsize_without_tau, td
from tdjax.methods.guarantees.stepsize_sums import on_host, partial_sum, stepsize_sums
from tdjax.methods.guarantees.theorem import SHAPE, Constants, coverage, squared_sum
from tdjax.methods.schedules import Decay
from tests import oracles


def test_known_sums_and_thresholds():
    sums = partial_sum(SHAPE, [0, 1, 1e3, 1e6, 1e9])
    np.testing.assert_allclose(sums, [0, 1 / math.log(3), 14.110314, 178.21990, 3434.5193], 5e-8)
    assert squared_sum() == pytest.approx(1.888002, abs=1e-6)
    thresholds = [Constants.of(s, 0.05).c_min for s in ("Theorem 6", "Theorem 7", "Corollary 21")]
    assert thresholds == pytest.approx([8037.28, 9028.65, 12485.68], abs=0.006)


@given(st.integers(1, 200_000), st.sampled_from([0, 0.5, 1]), st.integers(0, 2), st.floats(0, 1e-4))
def test_sums_equal_the_added_terms(count, power, log_power, rate):
    t = np.arange(count)
    terms = np.exp(-rate * t) / ((t + 1) ** power * np.log(t + 3) ** log_power)
    found = partial_sum(on_host(Decay(power, log_power, rate)), count)
    assert found == pytest.approx(math.fsum(terms), rel=1e-12)


def test_far_sums_match_closed_forms():
    harmonic = partial_sum(lambda t: 1 / (t + 1), 1e18)
    assert harmonic == pytest.approx(math.log(1e18) + np.euler_gamma, rel=1e-13)
    assert partial_sum(lambda t: (t + 1) ** -0.5, 1e300) == pytest.approx(2e150, rel=1e-10)


def test_host_decay_is_the_device_decay():
    decay, t = Decay(0.5, 2, 0.01), np.arange(50.0)
    np.testing.assert_allclose(on_host(decay)(t), decay(t), rtol=1e-5)


def test_a_thinned_schedule_with_a_jump_sums_exactly():
    method = td(optax.piecewise_constant_schedule(0.5, {3000: 0.25}), thin=2)
    rule, _ = method.rule(tdjax.analyze(oracles.small_mrp()), 10_001)
    assert stepsize_sums(rule, np.array([1, 5, 10_001])).tolist() == [[0, 1, 1750]]


@given(st.floats(2.001, 1e3), st.floats(1e-12, 0.99))
def test_rho_and_its_inverse(rho, delta):
    constants = Constants.of("Theorem 6", delta)
    assert constants.rho(constants.c_for(rho)) == pytest.approx(rho)
    assert constants.rho(constants.c_min) == constants.c_for(2) == math.inf


SWITCH, LARGE = [[0.99, 0.01], [0.03, 0.97]], single_stepsize(2e4)
COIN = tdjax.MRP.from_outcomes(
    [0, 0, 0, 1], [0, 0, 1, 0], [0.2, 0.3, 0.5, 1], [1, 2, 0, 0], gamma=0.5
)


@pytest.mark.parametrize(
    ("mrp", "method", "sampling", "words"),
    [
        (oracles.small_mrp(), td(0.1), "markov", "not td"),
        (oracles.small_mrp(), single_stepsize(9028), "markov", "c_min = 9,028.65"),
        (oracles.small_mrp(), single_stepsize_without_tau(1e4), "markov", "12,485.68"),
        (oracles.small_mrp(), LARGE, "iid", "i.i.d."),
        (tdjax.chains.boyan(), LARGE, "markov", "episodic"),
        (tdjax.MRP([[0, 1], [1, 0]], [1, 0], 0.5), LARGE, "markov", "period 2"),
        (tdjax.MRP([[0, 0.5, 0.5]] * 3, [1, 0, 0], 0.5), LARGE, "markov", "transient"),
        (COIN, LARGE, "markov", "reward is random"),
    ],
)
def test_each_failed_assumption_is_named(mrp, method, sampling, words):
    covered, reason = coverage(method, tdjax.analyze(mrp), sampling)
    assert not covered and words in reason


def verdicts(mrp, tau):
    result = tdjax.simulate(
        mrp, np.ones(mrp.n_states), single_stepsize(2e4, tau=tau), steps=1, runs=1
    )
    certificate = tdjax.certify(mrp, np.ones(mrp.n_states), 2e4, tau=tau)
    assert result.theorem.reason.item() == certificate.reason
    return result.theorem.covered.item(), certificate.reason, certificate.t_mix


@pytest.mark.parametrize(("tau", "valid"), [(1, False), (16.8, False), (17.2, True), (1e3, True)])
def test_a_given_tau_is_covered_only_if_valid_whatever_was_computed_before(tau, valid):
    k = np.arange(10_000)  # This chain's distance from π is ¾ · 0.96ᵏ.
    assert (0.75 * 0.96**k <= 4 * 2 ** (-(k + 1) / tau)).all() == valid
    fresh, solved = (tdjax.MRP(SWITCH, [1, 0], 0.5) for _ in range(2))
    assert solved.tau_mix > 1
    covered, reason, _ = found = verdicts(fresh, tau)
    assert found == verdicts(solved, tau) and covered == valid
    if not valid:
        assert verdicts(fresh, float(reason.split()[-1].rstrip(".")))[0]


def test_tau_is_checked_on_a_large_chain_unless_it_cannot_be_computed():
    assert not tdjax.certify(tdjax.chains.garnet(513, 2), np.ones(513), tau=1).covered
    ring = tdjax.analyze(tdjax.chains.lazy_ring(20_000))
    assert "if tau=5 is a valid" in coverage(single_stepsize(2e4, tau=5), ring).reason
