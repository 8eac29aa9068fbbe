"""Reward noise and random starts. Each statistical test has a false-alarm level of 10⁻⁶."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import tdjax
from tdjax.engine.experiment import Experiment
from tdjax.engine.keywords.replacing import replaced
from tdjax.engine.sampling import noise
from tdjax.engine.sampling.bits import Stream
from tests.oracles import PHI, REWARDS, small_mrp


@jax.jit
@partial(jax.vmap, in_axes=(None, 0))
def drawn(table, words):
    return noise.draw(table, lambda stream: words[stream - Stream.NOISE], Stream.NOISE)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("df", [None, 1.1, 3, 30])
def test_a_draw_is_the_quantile_of_its_words_far_into_the_tail(df, dtype):
    digits = (np.geomspace(1e-15, 0.499, 4001) * 2.0**64).astype(np.uint64)
    sign = np.arange(len(digits), dtype=np.uint64) % 2
    words = np.c_[digits >> 32 << 1 | sign, digits % 2**32].astype(np.uint32)
    with jax.enable_x64(dtype == np.float64):
        draws = np.asarray(drawn(noise.quantile_table(df).astype(dtype), words), float)
    tails = (stats.norm if df is None else stats.t(df)).sf(np.where(sign, draws, -draws))
    np.testing.assert_allclose(tails, (digits + 0.5) / 2.0**64, rtol=1e-5)


def replayed(mrp):
    return tdjax.simulate(mrp, PHI, tdjax.methods.td(0.01), steps=20_000, runs=1).replay(0)


@pytest.mark.parametrize(("df", "law", "wrong"), [(None, "norm", stats.t(4)), (4, "t", stats.norm)])
def test_noise_has_its_law_and_leaves_the_path_alone(df, law, wrong):
    quiet, noisy = replayed(small_mrp()), replayed(small_mrp().with_noise(0.5, df))
    np.testing.assert_array_equal(noisy.state, quiet.state)
    draws = (noisy.reward.values - REWARDS[noisy.state, noisy.next_state]) / 0.5
    assert stats.kstest(draws, law, () if df is None else (df,)).pvalue > 1e-6
    assert stats.kstest(draws, wrong.cdf).pvalue < 1e-6
    assert stats.spearmanr(draws[1:], draws[:-1]).pvalue > 1e-6
    for part in (draws, abs(draws)):
        assert stats.kruskal(*(part[noisy.next_state == s] for s in range(3))).pvalue > 1e-6


def test_each_run_draws_its_own_start_which_its_variants_share():
    def step(theta, _, z, eta):
        return eta * jnp.array([z.state == 0, 0]), None

    method, theta0 = tdjax.methods.custom(step, [1, 2], "last"), tdjax.normal([1, -2], [0.5, 3])
    options = {"theta0": theta0, "checkpoints": [0], "record": "theta", "dtype": "float32"}
    thetas = tdjax.simulate(small_mrp(), PHI, method, steps=1, runs=20_000, **options).samples.theta
    np.testing.assert_array_equal(thetas[0, :, 0], thetas[1, :, 0])
    draws = (thetas.values[0, :, 0] - [1, -2]) / [0.5, 3]
    began_in_0 = (thetas[0, :, 1, 0] - thetas[0, :, 0, 0]).values > 0.5
    for each in draws.T:
        assert stats.kstest(each, "norm").pvalue > 1e-6 > stats.kstest(1.2 * each, "norm").pvalue
        assert stats.ks_2samp(each[began_in_0], each[~began_in_0]).pvalue > 1e-6
    assert stats.pearsonr(*draws.T).pvalue > 1e-6


def test_a_random_start_leaves_out_the_padding_of_a_stack():
    stack, method = [PHI[:, :1], PHI], tdjax.methods.td(0.1)
    drawn = Experiment.of(small_mrp(), stack, method, steps=1, theta0=tdjax.normal(3, 2))
    assert np.array(drawn.theta0).tolist() == [[[3, 0], [3, 3]]]
    assert np.array(drawn.theta0_scale).tolist() == [[[2, 0], [2, 2]]]

    plan = tdjax.prepare(small_mrp(), stack, method, steps=1, engine="scan")
    keywords = {"theta0": (np.full((2, 2), 3.0), np.full((2, 2), 2.0))}
    job, _ = replaced(plan.jobs[0][0], plan.replaceable[0], keywords, slice(None))
    np.testing.assert_equal(np.array([job.theta0]), drawn.theta0)
    np.testing.assert_equal(np.array([job.theta0_scale]), drawn.theta0_scale)
