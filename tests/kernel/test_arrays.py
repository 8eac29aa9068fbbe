"""Everyday jax.numpy on arrays, with indices out of range, and seeded random programs."""

from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tests.kernel.harness import PACKINGS, assert_same, by_jax, by_kernel

RUNS = 21


def everyday(table, own):
    """`x` is a vector, `m` has 3 rows, `i` is an index, `js` several, and `odd` has NaN."""
    x, m, i, js, odd = own
    n, row = len(x), table[i]

    def collatz(state):
        count, value, vector = state
        return count + 1, jnp.where(value % 2, 3 * value + 1, value // 2), vector.at[count].add(1)

    def swap(carry, k):
        a, b = carry
        return (b[::-1], a + k), a[0]

    edited = x.at[i].set(9.0)
    return {
        "views": (
            x[::-1],
            x[1::2],
            m.T,
            m.reshape(-1),
            m.reshape(n, 3)[1],
            jnp.roll(x, 2),
            m[:, None],
        ),
        "joins": (jnp.r_[x, row], jnp.stack([x, row], 1), jnp.tile(x, 2), *jnp.split(x, [2]), *m),
        "pads": (jnp.pad(m, ((1, 0), (0, 2))), lax.pad(x, x[0], [(-1, 2, 1)])),
        "made": (jnp.arange(n) * x, jnp.eye(3) @ m, jnp.diag(m), jnp.tril(m), x * np.arange(n)),
        "sums": (
            x.sum(),
            m.sum(0),
            m.sum(1),
            m.sum(),
            x.mean(),
            x.var(),
            jnp.linalg.norm(x),
            x[:5].prod(),
        ),
        "extremes": (
            odd.max(),
            odd.min(),
            m.max(0),
            odd.argmax(),
            odd.argmin(),
            m.argmax(1),
            js.min(),
        ),
        "logic": (
            (x > 0).any(),
            (x > -2).all(),
            (x > 0).sum(),
            jnp.isnan(odd),
            jnp.nan_to_num(odd),
        ),
        "products": (
            x @ row,
            m @ x,
            x[:3] @ m,
            table @ x,
            m @ m.T,
            jnp.outer(x[:2], x),
            jnp.einsum("ij,ij->i", m, m),
        ),
        "running": (x.cumsum(), m.cumprod(0), lax.cummax(x, reverse=True), lax.cummin(x)),
        "order": (jnp.sort(odd[:7]), jnp.argsort(js), jnp.median(x[:5])),
        "lookups": (
            x[i],
            x[js],
            table[js],
            table[i, js],
            m[js, i],
            x[i.astype("u4")],
            table[i, ::-1],
        ),
        "modes": (
            jnp.take(x, js),
            jnp.take(x, js, mode="clip"),
            jnp.take_along_axis(m, js[:3, None], 1),
        ),
        "windows": (lax.dynamic_slice(x, [i], [3]), lax.dynamic_update_slice(x, row[:2], [i])),
        "edits": (
            edited,
            x.at[js].add(row[0]),
            x.at[js].max(0.1),
            x.at[js].min(0.1),
            x.at[i].mul(2),
        ),
        "more edits": (m.at[i].set(x), x.at[js].subtract(1, mode="clip"), row.at[js].add(1)),
        "old and new": (edited + x, edited.at[js].add(edited[0]) - edited),
        "branches": (
            lax.cond(x[0] > 0, lambda: x + row, lambda: x.at[i].set(0)),
            lax.switch(i, [jnp.negative, jnp.abs, lambda x: 2 * x], x),
            lax.cond(table[0, 0] > 0, lambda: x, lambda: -x),
        ),
        "loops": (
            lax.while_loop(lambda s: s[1] > 1, collatz, (0, abs(i) % 20, x)),
            lax.fori_loop(0, 3, lambda k, y: y * table[k] + x, table[0]),
            lax.scan(swap, (x, row), x[:4], reverse=True),
        ),
        "calls": (
            jax.nn.relu(x),
            jax.nn.softmax(x),
            jax.checkpoint(jnp.abs)(x),
            lax.stop_gradient(x),
        ),
    }


@cache
def case(n):
    rng = np.random.default_rng(n)
    far = [-(2**31), -n - 1, -1, n, 7, 2**31 - 1]
    i, js = (
        np.where(rng.random(s) < 0.4, rng.choice(far, s), rng.integers(0, 5, s))
        for s in (RUNS, (RUNS, 4))
    )
    x, m = rng.normal(size=(RUNS, n)), rng.normal(size=(RUNS, 3, n))
    odd = np.where(
        rng.random(x.shape) < 1 / n, rng.choice([np.nan, np.inf, -np.inf], x.shape), x.round()
    )
    arguments = rng.normal(size=(7, n)), (x, m, i.astype("i4"), js.astype("i4"), odd)
    expected = by_jax(everyday, *arguments)
    # XLA's own maximum may drop a NaN.
    expected["extremes"] = odd.max(1), odd.min(1), *expected["extremes"][2:]
    return arguments, expected


@pytest.mark.parametrize("n", [5, 301], ids=["in registers", "in loops"])
@pytest.mark.parametrize("packing", PACKINGS)
@jax.enable_x64(True)
def test_everyday_numpy(packing, n):
    arguments, expected = case(n)
    assert_same(by_kernel(everyday, *arguments, packing), expected, floor=n)


def random_program(seed, table, own):
    """Any operation may read any earlier vector, so a wrong reuse of memory shows."""
    rng, (vectors, index) = np.random.default_rng(seed), own
    vectors = [*vectors, table[0]]

    def operation(depth):
        pick = rng.integers(12 if depth else 9)
        shift, inner = (
            int(rng.integers(1, 5)),
            depth and (operation(depth - 1), operation(depth - 1)),
        )
        return [
            lambda x, y: (x + y) / 2,
            lambda x, y: jnp.tanh(x * y),
            lambda x, y: jnp.where(x > y + 0.01, x, y[::-1]),
            lambda x, y: jnp.roll(x, shift) - y.mean(),
            lambda x, y: x.at[index].set(y[shift]),
            lambda x, y: x.at[jnp.arange(3) + index].add(y[:3] / 3),
            lambda x, y: table[index + shift] * x[index],
            lambda x, y: x / (1 + y @ y / len(y)),
            lambda x, y: lax.dynamic_update_slice(x, y[:shift], [index]),
            lambda x, y: lax.cond(x[shift] > 0.01, *inner, x, y),
            lambda x, y: lax.fori_loop(0, 2, lambda _, c: (inner[0](*c), c[0]), (x, y))[1],
            lambda x, y: lax.fori_loop(0, index % 3, lambda _, c: inner[1](c, y), x),
        ][pick]

    for _ in range(12):
        x, y = (vectors[-rng.integers(1, min(len(vectors), 5) + 1)] for _ in range(2))
        vectors.append(operation(2)(x, y))
    return [vectors[k] for k in (-1, -2, rng.integers(len(vectors)))]


@pytest.mark.parametrize(("first", "packing"), [*zip(range(0, 100, 4), PACKINGS, strict=False)])
@jax.enable_x64(True)
def test_random_programs(first, packing):
    rng, seeds = np.random.default_rng(first), range(first, first + 4)
    sizes = dict(zip(seeds, (6, 19, 70, 300), strict=True))
    tables = {seed: rng.normal(size=(6, n)) for seed, n in sizes.items()}
    own = {
        k: ([*rng.normal(size=(2, RUNS, n))], rng.integers(-2, n + 2, RUNS))
        for k, n in sizes.items()
    }

    def programs(tables, own):
        return {seed: partial(random_program, seed)(tables[seed], own[seed]) for seed in seeds}

    assert_same(by_kernel(programs, tables, own, packing), by_jax(programs, tables, own), 1000, 1)
