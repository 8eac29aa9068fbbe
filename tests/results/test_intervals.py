import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import stats

import tdjax
from tdjax.problem.model.noise import Noise
from tdjax.results import intervals

chances, confidences = st.floats(0.001, 0.999), st.sampled_from([0.8, 0.95, 0.999])


def test_known_ranks_and_run_counts():
    assert intervals.quantile_ranks(10_000, 0.99, 0.95) == (9900, 9880, 9920)
    assert intervals.quantile_ranks(100, 0.07, 0.95)[0] == 7
    assert intervals.runs_needed(0.999, 0.9) == 2995


@given(st.integers(1, 10**6), chances, confidences)
def test_quantile_limits_cover_and_are_the_tightest_that_do(runs, q, confidence):
    _, lower, upper = intervals.quantile_ranks(runs, q, confidence)
    below, miss = stats.binom(runs, q), (1 - confidence) / 2
    assert below.cdf(lower - 1) <= miss <= below.cdf(lower)
    assert below.sf(upper - 1) <= miss <= below.sf(upper - 2)


@given(chances, confidences)
@example(0.5, 0.75)  # Three runs tie with the confidence.
def test_runs_needed_is_the_fewest_with_finite_limits(q, confidence):
    def finite(runs):
        _, lower, upper = intervals.quantile_ranks(runs, q, confidence)
        return lower >= 1 and upper <= runs

    needed = intervals.runs_needed(q, confidence)
    assert finite(needed) and not finite(needed - 1)


@given(st.integers(1, 500), chances, confidences)
def test_proportions_cover_exactly(runs, p, confidence):
    hits = np.arange(runs + 1)
    _, lower, upper = intervals.proportion(hits, runs, confidence)
    assert stats.binom.pmf(hits, runs, p)[(lower <= p) & (p <= upper)].sum() >= confidence
    peer = stats.binomtest(runs // 3, runs).proportion_ci(confidence)
    assert (lower[runs // 3], upper[runs // 3]) == pytest.approx(peer, abs=1e-9)


def test_the_mean_covers_a_skewed_law_where_students_interval_does_not():
    """χ²₁ is the shape of a squared error. The false-alarm level is 10⁻⁶."""
    repeats, runs = 20_000, 100
    moments = intervals.sample_moments(np.random.default_rng(0).chisquare(1, (repeats, runs)))

    def covers(moments):
        _, lower, upper = intervals.mean(moments, runs, 0.95)
        return ((lower < 1) & (upper > 1)).sum() >= stats.binom.ppf(1e-6, repeats, 0.95)

    assert covers(moments)
    assert not covers(moments * np.array([1, 1, 0])[:, None])


def test_infinite_and_huge_samples():
    samples = np.array([[1, 2, 3, np.inf, np.inf], [0, 0, 0, 0, 5e300], [2, 2, 2, 2, 2]])
    assert intervals.order_statistics(samples, np.array([0, 3, 4, 6]))[:, 0].tolist() == [
        *(-np.inf, 3, np.inf, np.inf)
    ]
    estimate, lower, upper = intervals.mean(intervals.sample_moments(samples), 5, 0.95)
    assert estimate == pytest.approx([np.inf, 1e300, 2])
    assert upper[0] == np.inf and lower[1] < 1e300 < upper[1] < np.inf and lower[2] == upper[2] == 2


def binomial_tail(hits, runs, p, side):
    """P(X ≥ hits) or P(X ≤ hits), as a sum of terms and so with no incomplete beta function."""
    terms = hits + side * np.arange(int(10 * np.sqrt(min(hits, runs - hits))) + 50)
    return stats.binom.pmf(terms, runs, p).sum()


@pytest.mark.parametrize("runs", [10**4, 10**7, 10**9, 2**32])
@pytest.mark.parametrize("confidence", [0.5, 0.95, 1 - 1e-12])
def test_each_limit_of_a_proportion_has_its_stated_tail(runs, confidence):
    hits, miss = np.array([1, 2, 40, 999, 1000, 1001, 9000, runs // 300]), (1 - confidence) / 2
    _, lower, upper = intervals.proportion(hits, runs, confidence)
    for count, low, high in zip(hits, lower, upper, strict=True):
        tails = binomial_tail(count, runs, low, +1), binomial_tail(count, runs, high, -1)
        assert tails == pytest.approx((miss, miss), rel=1e-5, abs=0)
    mirrored = intervals.proportion(runs - hits, runs, confidence)
    np.testing.assert_allclose([1 - mirrored[2], 1 - mirrored[1]], [lower, upper], 1e-8, 3e-16)


@pytest.mark.parametrize("q", [1e-6, 0.5, 0.99, 1 - 1000 / 2**32])
@pytest.mark.parametrize("confidence", [0.95, 1 - 1e-15])
def test_the_ranks_of_four_billion_runs(q, confidence):
    runs, miss = 2**32, (1 - confidence) / 2
    _, lower, upper = intervals.quantile_ranks(runs, q, confidence)
    assert binomial_tail(lower - 1, runs, q, -1) < miss <= binomial_tail(lower, runs, q, -1)
    assert binomial_tail(upper, runs, q, +1) < miss <= binomial_tail(upper - 1, runs, q, +1)


@pytest.mark.parametrize("tail", [1e-3, 1e-6, 3e-8])
@pytest.mark.parametrize("error", [0.5, 0.0625, 0.003])
def test_planned_runs_give_the_error_asked_for(tail, error):
    runs = tdjax.runs_needed(tail=tail, relative_error=error)
    hits = runs * tail  # So rare an event is Poisson, whose limits are those of χ².
    width = stats.chi2.ppf(0.975, 2 * hits + 2) / 2 - stats.chi2.ppf(0.025, 2 * hits) / 2
    assert width / 2 / hits == pytest.approx(error, rel=2e-3)


@pytest.mark.filterwarnings("error")
def test_a_mean_warns_if_the_noise_leaves_it_no_variance():
    intervals.warn_if_heavy_tailed([None, Noise(1.0), Noise(1.0, 4.1)], power=2)
    intervals.warn_if_heavy_tailed([Noise(1.0, 2.1)], power=1)
    with pytest.warns(UserWarning, match=r"t\(4\).*Use quantiles"):
        intervals.warn_if_heavy_tailed([None, Noise(1.0, 4)], power=2)


def test_a_limit_is_never_minus_zero():
    found = intervals.variables(["step"], np.array([[-0.0, -1.0]] * 3))
    assert [str(values.tolist()) for _, values in found.values()] == ["[0.0, -1.0]"] * 3
