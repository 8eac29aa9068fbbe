"""The law of a table is read off exactly, in Python integers."""

from fractions import Fraction

import jax.numpy as jnp
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tdjax.engine.sampling import alias


def built(rows):
    rows = [np.array(row, float) / sum(row) for row in rows]
    source = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
    return source, np.concatenate(rows), *alias.alias_table(source, np.concatenate(rows))


def buckets(table, row):
    """Each bucket with its first, threshold and end, among 64-bit words."""
    packed = int(table.rows[row]) if table.rows.ndim else None
    log_width = int(table.rows) if packed is None else packed % 32
    first, size = row << log_width if packed is None else packed // 32, 2**64 >> log_width
    for column in range(2**log_width):
        bucket = first + column
        low = 0 if table.fine is None else int(table.fine[bucket])
        yield bucket, column * size, int(table.threshold[bucket]) * 2**32 + low, (column + 1) * size


def exact_law(source, table, outcome):
    law = [0] * len(source)
    for row in range(source[-1] + 1):
        for bucket, begin, threshold, end in buckets(table, row):
            assert begin <= threshold <= end
            assert source[outcome[2 * bucket]] == source[outcome[2 * bucket + 1]] == row
            law[outcome[2 * bucket + 1]] += threshold - begin
            law[outcome[2 * bucket]] += end - threshold
    return np.array([float(Fraction(count, 2**64)) for count in law])


weights = st.one_of(st.integers(1, 4), st.floats(-10, 0).map(lambda power: 10**power))


@given(st.lists(st.lists(weights, min_size=1, max_size=20), min_size=1, max_size=6))
def test_every_probability_is_met(rows):
    source, probability, table, outcome = built(rows)
    np.testing.assert_allclose(exact_law(source, table, outcome), probability, rtol=1e-4)


def test_only_a_chain_with_rare_transitions_gets_more_bits():
    assert built([[0.3, 0.7], [1e-4, 1]])[2].fine is None
    source, probability, table, outcome = built([[1e-12, 3e-12, 1], [1]])
    assert table.fine is not None
    np.testing.assert_allclose(exact_law(source, table, outcome), probability, rtol=1e-6)


def test_one_wide_row_does_not_widen_the_others():
    rng = np.random.default_rng(0)
    source, probability, table, outcome = built([rng.random(10_000), *rng.random((999, 3))])
    assert len(table.threshold) == 2**14 + 999 * 4
    np.testing.assert_allclose(exact_law(source, table, outcome), probability, rtol=1e-4)


def test_draws_switch_exactly_at_the_thresholds():
    for rows in ([[1, 2, 4]], [[1e-12, 1, 2], [5, 1]], [np.arange(1, 9000), *[[1, 1e-9]] * 9]):
        _, _, table, _ = built(rows)
        cases = [
            (row, word, 2 * bucket + (word < threshold))
            for row in range(len(rows))
            for bucket, begin, threshold, end in buckets(table, row)
            for word in {begin, max(begin, threshold - 1), min(threshold, end - 1), end - 1}
        ]
        row, word, slot = np.array(cases, np.uint64).T
        on_device = alias.AliasTable(*(x if x is None else jnp.asarray(x) for x in table))
        words = (jnp.asarray(x.astype(np.uint32)) for x in (row, word >> 32, word))
        np.testing.assert_array_equal(alias.draw(on_device, *words), slot)
