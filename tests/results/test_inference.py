"""Sample complexity, and the law of θ. Each statistical test has false alarms of about 10⁻⁶."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import tdjax
from tdjax import methods
from tdjax.results import room
from tdjax.results.exact import Exact
from tdjax.results.inference import normality
from tests.oracles import PHI, replayed_iterates, small_mrp

MRP, SURE = small_mrp(gamma=0.3), 1 - 1e-6
# With γ = 0 and η = 1/(t + 1), θ_T is the mean of T standard normal rewards.
NOISE = tdjax.MRP([[1.0]], [0.0], 0).with_noise(1)
MEAN = {"mrp": NOISE, "phi": [1.0], "method": methods.td(1, "last", decay=1), "steps": 200}
MEAN |= {"checkpoints": range(5, 200, 5), "record": "theta"}


@pytest.fixture(scope="module")
def means():
    return tdjax.simulate(**MEAN, runs=30_000)


@pytest.fixture(scope="module")
def mixed():
    """Two that the limit describes, one that it does not, and one in which some runs diverge."""
    falling = [methods.td(1, average, decay=0.6, t0=10) for average in ("uniform", "tail")]
    listed = [*falling, methods.td(0.1, "tail"), methods.td(123, "tail", decay=0.6, t0=10)]
    options = {"steps": 30_000, "runs": 2000, "checkpoints": [1, 200, 1000], "record": "theta"}
    return tdjax.simulate(MRP, PHI, listed, **options)


def some_runs(result, first, count):
    return replace(result, kept=Exact(result.samples.isel(run=slice(first, first + count))))


def with_errors(result, values):
    """`values` are by run and step."""
    samples = result.samples.isel(run=slice(len(values)))
    return replace(result, kept=Exact(samples.assign(param_error=(("run", "step"), values))))


def test_a_power_law_stepsize_is_its_formula_and_loads_again(mixed, tmp_path):
    mixed.save(tmp_path / "a.nc")
    path = tdjax.load(tmp_path / "a.nc").replay(3, steps=50).isel(method=0)
    expected = replayed_iterates(path, MRP, PHI, 1 / (np.arange(50) + 10) ** 0.6)
    np.testing.assert_allclose(path.theta, expected, 1e-10)
    falling, constant = methods.implicit_td(1, decay=0.6), methods.implicit_td(1)
    facts = tdjax.analyze(MRP, PHI)
    assert np.allclose(falling.solve(facts, falling.arguments).theta_star, facts.theta_star)
    assert not np.allclose(constant.solve(facts, constant.arguments).theta_star, facts.theta_star)


@pytest.mark.parametrize(
    ("stepsize", "options"), [(1, {"t0": 2}), (abs, {"decay": 0.6}), (1, {"decay": 2})]
)
def test_a_power_law_that_is_not_one_is_refused(stepsize, options):
    with pytest.raises(tdjax.InputError, match="decay"):
        methods.td(stepsize, **options)


def test_steps_to_finds_the_chi_square_answer(means):
    epsilon = np.array([0.5, 0.04, 0.001])
    needed = stats.chi2.isf(0.05, 1) / epsilon  # 7.7, 96.04 and 3841
    found = means.steps_to("param_error", epsilon, 0.05, SURE)
    assert (found.lower <= needed).all() and (needed <= found.upper).all()
    assert found.sel(epsilon=0.5).to_array().values.tolist() == [10, 6, 10]
    assert found.sel(epsilon=0.001).to_array().values.tolist() == [np.inf, 201, np.inf]
    assert found.upper[1] - found.lower[1] < 25


def test_the_limits_of_steps_to_hold_where_checkpoints_are_independent_and_borderline(means):
    """Every checkpoint fails with probability δ, so 40 chances tempt the lower limit above 0."""
    rng, wrong, pointwise = np.random.default_rng(0), 0, 0
    for _ in range(60):
        trial = with_errors(means, rng.random((200, 40)))
        wrong += trial.steps_to("param_error", 0.8, 0.2).lower.item() > 0
        pointwise += (trial.tail("param_error", 0.8).lower > 0.2).any().item()
    assert wrong <= stats.binom.isf(1e-6, 60, 0.025) < pointwise


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(st.booleans(), min_size=40, max_size=40))
def test_steps_to_waits_for_the_last_failure(means, fails):
    found = with_errors(means, np.tile(fails, (100, 1)) * 1.0).steps_to("param_error", 0.5)
    steps = means.experiment.checkpoints
    first = next((step for k, step in enumerate(steps) if not any(fails[k:])), np.inf)
    assert found.lower <= found.estimate == first == found.upper


def test_steps_to_reads_a_summary_of_a_statistic_of_ones_own(means, monkeypatch):
    monkeypatch.setattr(room, "keeps_samples", lambda *_: False)
    own = {"statistics": {"size": lambda theta, _: abs(theta[0])}, "record": ()}
    summary = tdjax.simulate(**MEAN | own, runs=means.runs)
    found, exact = summary.steps_to("size", 0.2), means.steps_to("param_error", 0.04)
    assert not summary.exact
    assert exact.lower - 5 <= found.lower <= exact.lower <= exact.upper <= found.upper < 120


def test_too_few_runs_never_show_a_small_delta(means):
    with pytest.warns(UserWarning, match="runs=368"):
        assert some_runs(means, 0, 100).steps_to("param_error", 9, 0.01).upper == np.inf


def test_steps_to_refuses_a_method_that_is_tuned_to_the_horizon(tmp_path):
    options = {"steps": 50, "runs": 100, "checkpoints": 1}
    with pytest.raises(tdjax.InputError, match="tuned to the horizon"):
        tdjax.simulate(MRP, PHI, methods.lee_2025(), **options).steps_to("potential", 1)
    tdjax.simulate(MRP, PHI, [methods.lee_2025(), methods.td(0.1)], **options, out=tmp_path / "a")
    with pytest.warns(UserWarning, match="NaN for 1 of 2"):
        found = tdjax.load(tmp_path / "a").steps_to("potential", 99)
    np.testing.assert_array_equal(found.estimate, [np.nan, 50])


def test_the_mean_and_covariance_of_theta_hold_the_exact_ones(mixed):
    exact = tdjax.moments(MRP, PHI, mixed.experiment.methods[0], steps=200, checkpoints=[200])
    exact, at = exact.isel(step=-1, drop=True), {"method": 0, "step": 1}
    for found, truth in [
        (mixed.mean("theta", SURE), exact.theta_mean),
        (mixed.mean("last_theta", SURE), exact.last_theta_mean),
        (mixed.covariance("theta", SURE), exact.theta_cov),
    ]:
        found = found.isel(at)
        assert (found.lower < truth).all() and (truth < found.upper).all()
    last = mixed.covariance("last_theta", SURE).isel(at)
    np.testing.assert_allclose(last.estimate, np.cov(mixed.samples.last_theta.isel(at).T))
    assert (last.lower > exact.theta_cov).any()


def test_the_limits_of_a_variance_cover_as_promised(means):
    found = [some_runs(means, first, 300).covariance() for first in range(0, means.runs, 300)]
    variance = 1 / means.samples.step
    covered = np.mean([(x.lower < variance) & (variance < x.upper) for x in found])
    assert 0.9 < covered < 0.99


def test_a_diverged_run_leaves_theta_without_a_mean(mixed):
    assert 0 < mixed.diverged[-1, -1] < mixed.runs
    for found in mixed.mean("theta"), mixed.covariance():
        lost = found.isel(method=-1, step=-1)
        assert lost.estimate.isnull().all() and (lost.upper == np.inf).all()
        assert found.estimate.isel(method=-1, step=0).notnull().all()


def test_the_distance_is_scipys_and_falls_to_its_floor(mixed):
    v, limit = np.array([2, -3]), tdjax.asymptotics(MRP, PHI, methods.td(0.1))
    with pytest.warns(UserWarning, match="NaN for 1 of 4.*stepsize is constant"):
        found = mixed.distance_to_normal(v)
    errors = (mixed.samples.theta.values[:2, :, -1] - limit.theta_star) @ v
    errors *= np.sqrt(30_000 / (v @ limit.covariance @ v))
    for k, factor in enumerate([1, 2]):
        expected = stats.kstest(errors[k] / np.sqrt(factor), "norm").statistic
        assert found.estimate[k, -1] == pytest.approx(expected)
        assert expected < normality.floor(2000, SURE) < found.lower[k, 0]
    assert stats.kstest(errors[1], "norm").statistic > normality.floor(2000, SURE)
    assert found.estimate[2].isnull().all() and "decay=" in found.reason[2].item()
    assert found.estimate[3, -1] >= mixed.diverged[3, -1] / mixed.runs


def test_the_limits_of_a_distance_hold_the_true_one():
    shifted = np.random.default_rng(0).normal(0.3, 1, (2000, 150))
    _, lower, upper = normality.kolmogorov(shifted, 0.9)
    truth = 2 * stats.norm.cdf(0.15) - 1
    assert ((lower <= truth) & (truth <= upper)).mean() > 0.9
    assert 1 < normality.floor(150, 0.9) / stats.kstwo.isf(0.1, 150) < 1.02


def test_a_distance_that_would_mislead_is_refused(means, tmp_path):
    with pytest.raises(tdjax.InputError, match=r"t\^-1 and the output is the last iterate"):
        means.distance_to_normal([1])
    steady, options = tdjax.MRP([[1.0]], [0.3], 0.5), {"steps": 9, "runs": 9, "record": "theta"}
    falling = methods.td(lambda t: (t + 1) ** -0.6, "uniform")
    result = tdjax.simulate(steady, [1.0], falling, **options, out=tmp_path / "a.nc")
    with pytest.raises(tdjax.InputError, match="no variance"):
        result.distance_to_normal([1])
    with pytest.raises(tdjax.InputError, match=r"stores no code.*out="):
        tdjax.load(tmp_path / "a.nc").distance_to_normal([1])
