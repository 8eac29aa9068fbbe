import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from jax.extend.random import threefry_2x32

from tdjax.engine.clock import Clock
from tdjax.engine.sampling import bits

words = st.integers(0, 2**32 - 1)


@given(st.tuples(words, words), st.tuples(words, words))
def test_threefry_is_jaxs(key, counter):
    key, counter = jnp.array(key, "uint32"), jnp.array(counter, "uint32")
    np.testing.assert_array_equal(bits.threefry(key, *counter), threefry_2x32(key, counter))


@given(st.integers(0, 2**21), st.sampled_from([-2, -1, 0, 77]))
def test_the_clock_counts_like_python(high, low):
    now = (high + 1) * 2**32 + low
    assert jax.tree.map(jnp.asarray, Clock.at(now)).next() == Clock.at(now + 1)


def test_seeds_streams_runs_and_far_steps_all_draw_apart():
    runs = jnp.arange(4, dtype="uint32")
    draws = [
        bits.word(bits.key_of(jnp.asarray(bits.seed_words(seed))), stream, runs, Clock.at([step]))
        for seed in (0, 1, 2**32)
        for stream in range(6)
        for step in (0, 1, 2**32, 2**32 + 1)
    ]
    assert len(np.unique(draws)) == np.size(draws)


def test_a_traced_seed_is_the_same_seed():
    np.testing.assert_array_equal(jax.jit(bits.seed_words)(7), bits.seed_words(7))
    for words in map(bits.seed_words, [0, 7, 2**63 - 1]):
        np.testing.assert_array_equal(jax.jit(bits.key_of)(words), bits.key_of(words))
    with jax.enable_x64():
        np.testing.assert_array_equal(jax.jit(bits.seed_words)(2**40 + 5), [256, 5])
