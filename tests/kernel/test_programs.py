"""Random programs against XLA. They edit, swap and reuse arrays, in loops and in branches.

The kernel writes in place wherever it believes that an array is no longer needed, and these
programs look for a case where it still is.
"""

import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax import lax

from tests.kernel.harness import PACKINGS, assert_same, by_jax, by_kernel

# Each makes a vector from two vectors and an integer that differs from run to run.
OPERATIONS = [
    lambda a, b, k: a / 2 - b / 3 + 1,
    lambda a, b, k: jnp.maximum(a, -b),
    lambda a, b, k: a * jnp.tanh(a @ b / len(a)),
    lambda a, b, k: a[::-1],
    lambda a, b, k: jnp.roll(a, 1),
    lambda a, b, k: a.reshape(2, -1).T.ravel(),
    lambda a, b, k: a.cumsum() / len(a),
    lambda a, b, k: a[(np.arange(len(a)) * 3 + k) % len(a)],
    lambda a, b, k: jnp.full_like(a, b[1]),
    lambda a, b, k: jnp.linspace(0, 1, len(a)),
    lambda a, b, k: a.at[k % len(a)].set(b[0] + 1),
    lambda a, b, k: a.at[jnp.stack([k, 3 * k]) % len(a)].add(b[:2]),
    lambda a, b, k: lax.dynamic_update_slice(a, b[1 : len(b) // 2], (k % 3,)),
]
# Each makes vectors from `program(branch, vectors, k)`, which gives as many as it gets.
NESTINGS = [
    lambda program, xs, k: lax.fori_loop(0, 2, lambda i, xs: program(0, xs, k + i), xs),
    lambda program, xs, k: lax.fori_loop(0, k % 3, lambda i, xs: program(0, xs, k + i), xs),
    lambda program, xs, k: lax.cond(k % 2, *(lambda i=i: program(i, xs, k) for i in (0, 1))),
    lambda program, xs, k: lax.scan(lambda xs, _: (program(0, xs, k), xs[0]), xs, length=2)[1],
]


def random_program(seed, vectors, count, k, depth):
    """`count` vectors, made from `vectors` by a few operations."""
    chance, vectors = random.Random(seed), list(vectors)
    for turn in range(chance.randint(1, 4)):
        if depth and chance.random() < 0.5:
            outer = chance.choice(vectors)

            def inner(branch, xs, k, seed=f"{seed} {turn}", outer=outer):
                return random_program(f"{seed} {branch}", [outer, *xs], len(xs), k, depth - 1)

            carried = chance.sample(vectors, min(chance.randint(1, 3), len(vectors)))
            vectors.extend(chance.choice(NESTINGS)(inner, carried, k))
        else:
            vectors.append(chance.choice(OPERATIONS)(*chance.choices(vectors, k=2), k))
    return chance.choice([chance.sample(vectors[-count:], count), chance.choices(vectors, k=count)])


@given(st.integers(0, 10**6), st.sampled_from([270, 34, 12]), st.sampled_from([*PACKINGS]))
def test_random_programs(seed, d, packing):
    def stepped(_, own):
        def step(t, vectors):
            return random_program(seed, vectors, 3, own[1] + t, depth=2)

        return {"vectors": lax.fori_loop(0, 3, step, [*own[0]])}

    rng = np.random.default_rng(0)
    own = rng.normal(size=(11, 3, d)), rng.integers(0, 100, 11)
    with jax.enable_x64(True):
        assert_same(by_kernel(stepped, None, own, packing), by_jax(stepped, None, own), 1e6, 1)


def swapped(_, own):
    def step(_, xs):
        a, b = xs
        return lax.fori_loop(0, 2, lambda _, ys: (ys[0] + 1, ys[1] / 2), (b, a))

    return {"swapped": lax.fori_loop(0, 3, step, tuple(own))}


@pytest.mark.parametrize("packing", PACKINGS)
def test_a_loop_may_leave_each_result_where_another_belongs(packing):
    own = np.random.default_rng(0).normal(size=(11, 2, 270)).astype(np.float32)
    assert_same(by_kernel(swapped, None, own, packing), by_jax(swapped, None, own))
