"""What is said before a run, against eigenvalues from dense NumPy."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tdjax import MRP, analyze, asymptotics, chains, features, methods
from tdjax.engine.cautions import DivergenceWarning, warn_of_divergence
from tdjax.engine.experiment import Experiment
from tdjax.problem import solutions
from tests.problem.solutions import models

BAIRD = analyze(chains.baird(), features.baird())


def test_baird():
    assert "A has the eigenvalue -0.2393" in solutions.td(BAIRD).cautions[0]
    assert "radius(K₂) = 6.861" in solutions.emphatic(BAIRD, 0).cautions[0]
    assert not solutions.always_stable(BAIRD, 0).cautions
    assert not solutions.td(analyze(chains.baird())).cautions


def test_the_remedies_work():
    (caution,) = solutions.tdrc(BAIRD, 0, 0.01, 0).cautions
    kappa = float(re.search(r"kappa=(\S+) does", caution)[1])
    assert np.linalg.eigvals(solutions.tdrc(BAIRD, 0, 1, 0).mean_matrix(kappa)).real.min() > -1e-12

    (caution,) = solutions.always_stable(BAIRD, 0.5).cautions
    lam = float(re.search(r"lam=(\S+) or less", caution)[1])
    assert solutions.always_stable(BAIRD, lam).finite_variance
    assert not solutions.always_stable(BAIRD, lam + 0.001).finite_variance


@given(st.integers(0, 10_000), st.booleans(), st.sampled_from([0, 0.7]), st.sampled_from([0, 2]))
def test_what_theory_skips_is_true(seed, off_policy, lam, beta):
    rng = np.random.default_rng(seed)
    mrp = models.random_model(rng, off_policy, False, n=3, gamma=0.999)
    facts, kappa = analyze(mrp, 1 + 0.5 * rng.normal(size=(3, 2))), 10 ** rng.uniform(-3, 1)
    growth = np.abs(np.linalg.eigvals(models.matrices(mrp)[2])).max()
    A, C = solutions.td(facts, lam).A, facts.covariance
    emphatic, tdrc = solutions.emphatic(facts, lam), solutions.tdrc(facts, lam, kappa, beta)
    for solution, matrix, decay in [
        (solutions.td(facts, lam), A, lam),
        (emphatic, emphatic.A, 1),
        (
            solutions.always_stable(facts, lam),
            np.block([[0 * A, -A.T], [kappa * A, kappa * C]]),
            lam,
        ),
        (tdrc, tdrc.mean_matrix(kappa), lam),
    ]:
        said = " ".join(solution.cautions)
        assert ("diverge:" in said) == (np.linalg.eigvals(matrix).real.min() < 0)
        assert ("infinite variance" in said) == (decay**2 * growth >= 1)
        assert solution.finite_variance == (decay**2 * growth < 1)


def test_the_mean_matrices_are_the_mean_updates():
    mrp, phi, (theta, w) = models.ring(exits=True), models.PHI, np.array([[1.0, -2], [0.5, 3]])
    facts, o = analyze(mrp, phi), mrp.outcomes
    chance, discount = mrp.stationary[o.source] * o.probability, 0.9 * o.continues
    here, there = phi[o.source], discount[:, None] * phi[o.target]
    td = chance * o.ratio * ((there - here) @ theta) @ here  # without the rewards
    back, fit = chance * o.ratio * (here @ w) @ there, chance * (here @ w) @ here
    for matrix, move in [
        (
            asymptotics(mrp, phi, methods.gtd2(0.1, kappa=2)).mean_matrix,
            np.r_[fit - back, 2 * (td - fit)],
        ),
        (solutions.tdrc(facts, 0, 2, 3).mean_matrix(2), np.r_[td - back, 2 * (td - fit - 3 * w)]),
    ]:
        assert -matrix @ np.r_[theta, w] == pytest.approx(move)


def test_implicit_td_can_diverge_on_policy():
    facts = analyze(MRP(np.full((2, 2), 0.5), [1, 0], 0.99), [1, 3])
    assert "use a smaller one" in solutions.implicit(facts, 0, 10).cautions[0]
    assert not solutions.implicit(facts, 0, 0.01).cautions


def test_a_rotation_never_settles():
    turn = np.tile([[0.0, 1], [-1, 0]], (7, 1, 1))
    assert "± 1i" in solutions.linear_sa(BAIRD, turn, np.ones((7, 2))).cautions[0]


@pytest.mark.parametrize("closed", [True, False])
def test_the_growth_of_a_trace_on_many_states(closed):
    """The target always moves on, and the behaviour half the time. Otherwise the episode ends."""
    n, state = 3000, np.repeat(np.arange(3000), 2)
    on = np.tile([True, False], n)
    goes_on = on & (closed | (state < n - 1))
    mrp = MRP.from_outcomes(
        state, (state + 1) % n, 0.5, 0, gamma=0.9, continues=goes_on, ratio=2 * on
    )
    said = solutions.emphatic(analyze(mrp, np.ones(n)), 0).cautions
    assert "= 1.62 is" in said[0] if closed else not said


def test_a_warning_says_that_it_leaves_out_the_ball():
    both = [methods.td(0.1), methods.td(0.1, radius=20)]
    with pytest.warns(DivergenceWarning) as caught:
        warn_of_divergence(Experiment.of(BAIRD.mrp, BAIRD.phi, both, steps=5))
    bare, projected = str(caught[0].message).splitlines()
    assert "ball" not in bare and "without its ball" in projected
