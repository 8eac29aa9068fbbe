"""The linear family against known values and against its formulas in dense NumPy."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.linalg import inv, pinv
from scipy import sparse

from tdjax import MRP, analyze, chains, features
from tdjax.problem import solutions
from tdjax.problem.quadratics import ERRORS, EXTRA_ERRORS
from tests.problem.solutions import models
from tests.problem.solutions.models import PHI, error

ALL = ERRORS + EXTRA_ERRORS
RING, EXIT = analyze(models.ring(), PHI), analyze(models.ring(exits=True), PHI)


def near(*values):
    return pytest.approx(values if len(values) > 1 else values[0], rel=1e-5)


@pytest.mark.parametrize(
    ("solution", "theta_star", "msve", "mspbe"),
    [
        (solutions.td(RING), (-0.883392, 1.94346), 41.1281, 0.666667),
        (solutions.td(EXIT, 0.5), (-0.215416, 2.45709), 6.11018, 1.68857),
        (solutions.tdrc(EXIT, 0.5, 1, 1), (-0.215416, 2.45709), 6.11018, 1.68857),
    ],
)
def test_known_errors(solution, theta_star, msve, mspbe):
    assert solution.theta_star == near(*theta_star)
    assert error(solution, "true_error", solution.theta_star) == near(msve)
    assert error(solution, "bellman_error", np.zeros(2)) == near(mspbe)


def test_known_fixed_points():
    assert solutions.emphatic(EXIT, 0.5).theta_star == near(-1.02555, 3.40159)
    assert solutions.emphatic(RING, 0).theta_star == near(-0.883392, 1.94346)
    assert solutions.implicit(RING, 0, 0.5).theta_star == near(0.684346, 2.82293)
    average = solutions.average_reward(RING, 0)
    assert [*average.theta_star, average.values.gain] == near(-6.66667, -0.833333, 0.666667)
    boyan = solutions.td(analyze(chains.boyan(), features.hat(13)))
    assert error(boyan, "bellman_error", np.zeros(4)) == near(8.56880)


def test_baird():
    td, theta = solutions.td(analyze(chains.baird(), features.baird())), features.baird_theta0()
    assert td.singular
    assert not td.theta_star.any()
    assert error(td, "true_error", theta) == near(28.2857)
    assert error(td, "value_error", theta) == near(28.2857)
    assert error(td, "bellman_error", theta) == near(67.5915)
    assert "not positive semidefinite" in td.objection("potential")
    with pytest.raises(ValueError, match="param_error has no meaning here: features 0, 1, "):
        td.quadratic("param_error")


def test_equal_arguments_give_one_object():
    assert solutions.td(RING) is solutions.td(RING, lam=np.array(0.0))
    assert solutions.td(RING, 0.5) is solutions.implicit(RING, 0.5, 0.1)
    assert solutions.td(RING) is solutions.implicit(RING, 0, None) is not solutions.td(EXIT)


@given(
    st.integers(0, 10_000),
    st.sampled_from(["td", "emphatic", "implicit", "average"]),
    st.sampled_from([0, 0.6, 1]),
    st.tuples(*[st.booleans()] * 4),
)
def test_against_dense_formulas(seed, method, lam, kinds):
    rng, (off_policy, episodic, dependent, is_sparse) = np.random.default_rng(seed), kinds
    mrp = models.random_model(rng, off_policy and method in ("td", "emphatic"), episodic)
    phi = rng.normal(size=(6, 3))
    phi = np.c_[phi, phi @ [1, 0, -2], np.ones(6)] if dependent else phi
    facts = analyze(mrp, sparse.csr_array(phi) if is_sparse else phi)
    (P, K, _, reward), pi, eye = models.matrices(mrp), mrp.stationary, np.eye(6)
    W, D, value = pi, np.diag(pi), inv(eye - K) @ reward
    if method == "td":
        found = solutions.td(facts, lam)
    elif method == "emphatic":
        found, W = solutions.emphatic(facts, lam), lam * pi + (1 - lam) * inv(eye - K.T) @ pi
    elif method == "implicit":
        found, W, lam = solutions.implicit(facts, 0, 2), pi / (1 + 2 * (phi**2).sum(1)), 0
    else:
        lam, K, reward, D = min(lam, 0.9), P, reward - pi @ reward, D - np.outer(pi, pi)
        found, value = solutions.average_reward(facts, lam), inv(eye - P + pi) @ reward
    traces = phi.T * W @ inv(eye - lam * K)
    A, b, theta = traces @ (eye - K) @ phi, traces @ reward, rng.normal(size=phi.shape[1])
    theta_star = pinv(A, 1e-12) @ b
    e, gap, left = theta - theta_star, phi @ theta - value, b - A @ theta
    expected = {
        "potential": e @ A @ e if np.linalg.eigvalsh(A + A.T)[0] > -1e-12 else None,
        "param_error": None if dependent else e @ e,
        "value_error": e @ phi.T @ D @ phi @ e,
        "true_error": gap @ D @ gap,
        "bellman_error": left @ pinv(phi.T * W @ phi, 1e-12) @ left,
    }
    assert found.theta_star == pytest.approx(theta_star, rel=1e-7, abs=1e-9)
    assert found.singular == dependent
    for name, number in expected.items():
        assert (found.objection(name) is None) == (number is not None)
        assert number is None or error(found, name, theta) == pytest.approx(number, rel=1e-6)


def seesaw(rewards, phi=((1,), (2,))):
    """The target always moves to state 1, and at this γ the first feature has A = 0."""
    source, target = [0, 0, 1, 1], np.array([0, 1, 0, 1])
    paid = np.array(rewards, float)[source]
    mrp = MRP.from_outcomes(source, target, 0.5, paid, gamma=5 / 6, ratio=2 * target)
    return analyze(mrp, phi)


@pytest.mark.parametrize("unit", [1, 1e-20, 3e20])
def test_equations_without_a_solution(unit):
    facts = seesaw([1, 0], np.array([1, 2]) * unit)
    td = solutions.td(facts)
    assert td.theta_star is None and td.singular
    assert "no θ* to converge" in td.cautions[0] and "theta_star" not in repr(facts)
    for name in ("potential", "param_error", "value_error"):
        assert "no solution" in td.objection(name)
    assert error(td, "bellman_error", np.array([7 / unit])) == pytest.approx(0.5**2 / 2.5)
    with pytest.raises(ValueError, match="no solution"):
        _ = facts.theta_star


@pytest.mark.parametrize("rewards", [[2, -1], [0.2, -0.3 / 3]])
def test_equations_that_every_theta_solves(rewards):
    td = solutions.td(seesaw(rewards))
    assert td.theta_star == pytest.approx([0])
    assert "values Φθ* are unique" in td.objection("value_error")
    assert error(td, "bellman_error", np.array([7.0])) == pytest.approx(0, abs=1e-20)


def test_a_negative_diagonal_and_sparse_factors_off_policy():
    facts = analyze(chains.baird(), sparse.csr_array(features.baird()[:, 1:]))
    mrp = models.random_model(np.random.default_rng(0), True, False, n=40, gamma=0.3)
    assert facts.A.diagonal().min() < 0 and not facts.theta_star.any()
    phi = sparse.csr_array(np.random.default_rng(1).normal(size=(40, 40)) + 9 * np.eye(40))
    td, theta = solutions.td(analyze(mrp, phi)), np.arange(40.0)
    gap = phi @ theta - mrp.value
    expected = gap @ (mrp.stationary * (gap - models.matrices(mrp)[1] @ gap))
    assert error(td, "potential", theta) == pytest.approx(expected)


@pytest.mark.parametrize("build", [solutions.td, solutions.emphatic])
def test_large_models_stay_sparse(build):
    mrp = chains.garnet(4000)
    phi = np.c_[mrp.value, features.gaussian(4000, 3)]
    tracemalloc.start()
    theta_star = build(analyze(mrp, phi), 0.9).theta_star
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert theta_star == pytest.approx([1, 0, 0, 0], abs=1e-8)
    assert peak < 4000**2


def test_refusals():
    with pytest.raises(ValueError, match=r"6,000 sparse features.* limit is 5,000"):
        _ = solutions.td(analyze(chains.lazy_ring(6000)), 0.5).theta_star
    for build, *numbers in [(solutions.implicit, 0, 1), (solutions.average_reward, 0)]:
        with pytest.raises(ValueError, match="on-policy method"):
            build(EXIT, *numbers)
    with pytest.raises(ValueError, match="lam must be below 1"):
        solutions.average_reward(RING, 1)


def test_average_reward_with_the_constants_among_the_features():
    average = solutions.average_reward(analyze(models.ring()), 0.5)
    assert "span the constants" in average.objection("param_error")
    assert error(average, "true_error", average.theta_star + 100) == pytest.approx(0, abs=1e-20)
    assert average.theta_star.sum() == pytest.approx(0, abs=1e-12)


def test_a_given_fixed_point():
    own, unknown = solutions.given(RING, [1, 2]), solutions.given(RING, None)
    meant = [[name for name in ALL if not each.objection(name)] for each in (own, unknown)]
    assert meant == [["param_error", "value_error", "true_error"], ["true_error"]]
    assert error(own, "value_error", np.array([2.0, 2])) == pytest.approx(2 / 3)
    with pytest.raises(ValueError, match=r"^fixed_point: found shape \(3,\)"):
        solutions.given(RING, [1, 2, 3])


def test_linear_sa():
    rng, facts = np.random.default_rng(0), analyze(chains.garnet(5, 2))
    A, b, theta = rng.normal(size=(5, 3, 3)) + 4 * np.eye(3), rng.normal(size=(5, 3)), np.ones(3)
    mean_A, mean_b = (np.average(x, 0, facts.stationary) for x in (A, b))
    found, e = solutions.linear_sa(facts, A, b), theta - inv(mean_A) @ mean_b
    assert error(found, "potential", theta) == pytest.approx(e @ mean_A @ e)
    assert error(found, "bellman_error", theta) == pytest.approx(((mean_A @ e) ** 2).sum())
    assert found.objection("value_error") and not found.cautions
    assert solutions.linear_sa(facts, A * [1, 1e-20, 1e20], b).theta_star == pytest.approx(
        found.theta_star / [1, 1e-20, 1e20]
    )

    flat = solutions.linear_sa(facts, A[:, :, [0, 1, 1]], b)
    left = mean_b - flat.A @ theta
    assert flat.theta_star is None and flat.singular
    assert error(flat, "bellman_error", theta) == pytest.approx(left @ left)
    for bad, message in [((A[1:], b), "A: found shape"), ((A, b.T), "b: found shape")]:
        with pytest.raises(ValueError, match=message):
            solutions.linear_sa(facts, *bad)
    with pytest.raises(ValueError, match="b: found inf in state 0"):
        solutions.linear_sa(facts, A, abs(b) * np.inf)
