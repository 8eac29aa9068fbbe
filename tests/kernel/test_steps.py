"""Steps and statistics as researchers write them, against XLA, and the packings that they get."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax, random

from tdjax.kernel import tuning
from tdjax.kernel.code import Code, Unsupported
from tdjax.kernel.loop import Loop, Stage, Traced
from tdjax.kernel.lowering import lower
from tdjax.kernel.packing import Memory, Packing
from tdjax.kernel.program import Program
from tests.kernel.harness import assert_same, by_jax, by_kernel

GRID = np.linspace(-2, 2, 5)


def delayed(carry, x):
    """It reads a row of its ring buffer before it overwrites that row, and uses it after."""
    theta, ring, t = carry
    old, ring = ring[t % len(ring)], ring.at[t % len(ring)].set(x)
    return (theta + (1 - old @ theta) * old / len(x), ring, t + 1), None


def least_squares(carry, x):
    theta, P = carry
    gain = P @ x / (1 + x @ P @ x)
    return (theta + gain * (1 - x @ theta), P - jnp.outer(gain, x @ P)), None


def shuffled(carry, x):
    """Each new array is ready while an old one is still to be read, whole or out of order."""
    a, b, c = carry
    new_a, new_c = a[::-1] + x, 2 * c - b
    return (new_a, a * (new_a @ c), new_c.at[1].set(new_c[0] + c[2])), None


def memories(d, rows=3):
    zeros, ramp = jnp.zeros(d), jnp.arange(d) / d
    return {
        delayed: (zeros, jnp.zeros((rows, d)), 0),
        least_squares: (zeros, jnp.eye(d)),
        shuffled: (ramp, zeros, ramp / 99),
    }


def researched(_, own):
    """`odd` has ties, NaN, infinities and both zeros."""
    path, odd = own
    x, none = path[0], path[0, :0]
    return {
        "steps": [lax.scan(step, first, path)[0] for step, first in memories(len(x)).items()],
        "largest": (*lax.top_k(odd, 3), lax.top_k((path > 0).astype(int), 2)[1]),
        "searches": (
            jnp.searchsorted(GRID, odd),
            jnp.digitize(odd, GRID),
            jnp.interp(x, GRID, GRID),
        ),
        "filters": (jnp.convolve(x, GRID), lax.cumlogsumexp(x)),
        "empty": (none.cumsum(), jnp.r_[none, x], x.at[none.astype(int)].add(1), none @ none),
    }


@jax.enable_x64(True)
def test_steps_and_statistics():
    rng, d, packing = np.random.default_rng(0), 34, "runs across"
    values = [-np.inf, -1, -0.0, 0, 1, np.inf, np.nan]
    own = rng.normal(size=(21, 7, d)), rng.choice(values, (21, d))
    assert_same(by_kernel(researched, None, own, packing), by_jax(researched, None, own), 1000, 1)


def test_random_numbers_are_jaxs():
    fixed = random.key(2**31 - 1)

    def draws(_, seed):
        keys = random.split(random.key(seed), 3)
        return {
            "words": (random.key_data(keys), random.split(random.PRNGKey(seed))),
            "uniform": jax.vmap(random.uniform)(keys),
            "chosen": random.randint(keys[seed % 3], (), 0, 1000),
            "normal": random.normal(random.fold_in(fixed, seed), (2,)),
        }

    seeds = np.arange(-3, 18, dtype=np.int32)
    assert_same(by_kernel(draws, None, seeds, "runs across"), by_jax(draws, None, seeds), 100, 1)
    with pytest.raises(Unsupported, match="key that outlives a step"):
        by_kernel(lambda _, x: random.key(x), None, seeds, "runs across")
    with pytest.raises(Unsupported, match="key<rbg>"):
        by_kernel(lambda _, x: random.bits(random.key(x, impl="rbg")), None, seeds, "runs across")


def test_a_ring_buffer_is_edited_in_place():
    carry, x = memories(300, rows=1000)[delayed], jnp.ones(300)
    p = Packing(Memory(Code(on_cpu=True), "%scratch"), width=8)
    buffers = [p.buffer(y.shape, y.dtype, False) for y in map(jnp.asarray, (*carry, x))]
    program = Program.of(jax.make_jaxpr(delayed)(carry, x))
    assert lower(p, program, [y.array() for y in buffers], buffers)[1].buffer is buffers[1]


@pytest.mark.parametrize(
    ("step", "d", "lanes"), [(least_squares, 8, 16), (least_squares, 16, 1), (delayed, 8, 16)]
)
def test_runs_share_a_register_while_a_memory_is_small(step, d, lanes):
    stage = Stage(("run",), lambda *_: memories(d)[step], lambda x, carry, _: step(carry, x))
    loop = Loop((("run",),), (stage,), lambda _, carries, mark: carries[0], lambda *_: None)
    traced = Traced.of(loop, jnp.ones(d), None)
    assert tuning.for_vectors(traced, None, {}, 64, False).steps[0].lanes == lanes


@pytest.mark.parametrize(
    ("count", "is_rare", "lanes"), [(1, False, 8), (4, False, 1), (4, True, 1)]
)
def test_runs_go_side_by_side_only_while_each_looks_up_single_entries(count, is_rare, lanes):
    """Each lookup of each lane is an instruction, so long rows would compile for many seconds."""

    def step(indices, theta, _):
        def doubled(_, theta):
            return theta.at[indices].add(theta[indices])

        theta = theta.at[indices[0]].add(1)
        return lax.fori_loop(0, indices[0], doubled, theta) if is_rare else doubled(0, theta), None

    stage = Stage(("run",), lambda *_: jnp.ones(1000), step)
    loop = Loop((("run",),), (stage,), lambda _, carries, mark: carries[0], lambda *_: None)
    traced = Traced.of(loop, jnp.arange(count), None)
    assert tuning.for_vectors(traced, None, {}, 64, False).steps[0].lanes == lanes
