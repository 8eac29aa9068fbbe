from contextlib import contextmanager
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P

import tdjax
from tdjax.engine.advance import advance
from tdjax.engine.clock import Clock
from tdjax.engine.job import Time
from tdjax.engine.sampling import bits
from tdjax.engine.timeline.stops import Timeline
from tdjax.kernel import call
from tdjax.kernel.loop import Control
from tdjax.methods import single_stepsize, td
from tests.oracles import PHI, small_mrp


def test_rollout_inside_a_jit_gives_simulates_samples():
    problem = (
        [small_mrp(), small_mrp(0.3)],
        [PHI, 2 * PHI],
        [single_stepsize([1, 2]), td(0.1, "tail")],
    )
    options = {"steps": 60, "checkpoints": 5, "record": "theta"}
    samples = tdjax.simulate(*problem, runs=40, seed=3, **options).samples.sel(run=[39, 2, 17])
    with jax.enable_x64():
        plan = tdjax.prepare(*problem, **options)
        values = jax.device_get(jax.jit(tdjax.rollout)(plan, 3, jnp.array([39, 2, 17])))
    np.testing.assert_array_equal(plan.steps, samples.step)
    assert values.keys() == samples.keys()
    for name, expected in samples.items():
        np.testing.assert_allclose(values[name], expected, rtol=1e-10)


def test_neither_precision_nor_jaxs_flags_change_a_path():
    expected = tdjax.simulate(small_mrp(), PHI, td(0.2), steps=99, runs=300, seed=2**40).samples
    with (
        jax.numpy_rank_promotion("raise"),
        jax.numpy_dtype_promotion("strict"),
        jax.threefry_partitionable(False),
        jax.default_prng_impl("rbg"),
    ):
        plan = tdjax.prepare(small_mrp(), PHI, td(0.2), steps=99)
        values = tdjax.rollout(plan, seed=2**40, runs=jnp.arange(300))
    assert values["potential"].dtype == np.float32 and not jax.config.jax_enable_x64
    np.testing.assert_allclose(values["sup_norm"], expected.sup_norm, rtol=1e-5)


def test_rollout_inside_vmap_scan_and_shard_map():
    plan, runs = tdjax.prepare(small_mrp(), PHI, td(0.2), steps=30, checkpoints=2), jnp.arange(6)
    expected = np.array([tdjax.rollout(plan, seed, runs)["potential"] for seed in range(3)])
    assert plan.engines == ("kernel",)

    def potential(seed, runs=runs):
        return tdjax.rollout(plan, seed, runs)["potential"]

    seeds, mesh = jnp.arange(3), Mesh(jax.devices()[:1], ("run",))
    np.testing.assert_array_equal(jax.vmap(potential)(seeds), expected)
    np.testing.assert_array_equal(jax.lax.map(potential, seeds), expected)
    by_run = jax.vmap(lambda run: potential(1, run[None])[0])(runs)
    np.testing.assert_array_equal(by_run, expected[1])
    for engine in ("kernel", "scan"):
        plan = tdjax.prepare(small_mrp(), PHI, td(0.2), steps=30, checkpoints=2, engine=engine)
        sharded = jax.shard_map(
            partial(potential, 2),
            mesh=mesh,
            in_specs=P("run"),
            out_specs=P("run"),
            check_vma=engine == "kernel",
        )
        np.testing.assert_allclose(jax.jit(sharded)(runs), expected[2], rtol=1e-5)


def test_only_the_scan_can_be_exported():
    def exported(engine):
        plan = tdjax.prepare(small_mrp(), PHI, td(0.2), steps=30, checkpoints=2, engine=engine)
        function = jax.jit(lambda runs: tdjax.rollout(plan, 0, runs)["sup_norm"])
        return jax.export.export(function)(jnp.arange(6)).call, function

    restored, function = exported("scan")
    np.testing.assert_allclose(restored(jnp.arange(6)), function(jnp.arange(6)))
    with pytest.raises((ValueError, NotImplementedError)):
        exported("kernel")


@pytest.mark.parametrize("engine", ["kernel", "scan"])
@jax.enable_x64(True)
def test_steps_past_2_to_the_32_count_correctly(engine):
    """Runs begin just short of the wrap, and are compared with their paths drawn step by step."""
    begin, count, runs, seed = 2**32 - 22, 50, jnp.arange(4, dtype="uint32"), np.zeros(2, "uint32")
    mrp = tdjax.MRP(np.full((2, 2), 0.5), [0, 1], gamma=0)
    method = td(lambda t: abs(t - begin + 1) / 100, "last")
    plan = tdjax.prepare(mrp, [1, 1], method, steps=begin + count, start=1, record="theta")
    job = plan.jobs[0][0]._replace(time=Time(Clock.at(begin), np.uint32(0)))
    stops = Timeline.of(np.array([begin + count]), 1, tail=False).stops(begin, begin + count)
    control = Control(np.int32(4), np.False_, np.False_)
    arguments = stops, bits.key_of(seed), runs, (None, None), control
    theta = advance(job, *arguments, rows=1, engine=engine)[1]["theta"].ravel()

    state, expected = jnp.ones(4, "uint32"), np.zeros(4)
    for i in range(count):
        expected += (i + 1) / 100 * (np.asarray(state) - expected)
        words = bits.word(bits.key_of(seed), 0, runs, Clock.at(begin + i))
        state = jax.vmap(lambda s, w: job.shared.sampler.move(s, lambda _: w).target)(state, words)
    np.testing.assert_allclose(np.asarray(theta), expected)


def test_a_long_gap_between_checkpoints_loses_no_step():
    stops = Timeline.of(np.array([5, 10**11]), 2, tail=True).stops(-1, 10**11)
    assert np.cumsum(stops.steps, dtype=int)[stops.row >= 0].tolist() == [5, 10**11]


@contextmanager
def compilations():
    seen, kernels = [], call._kernel.cache_info().misses

    def listen(event, duration, **_):
        if event.endswith("backend_compile_duration"):
            seen.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield seen
        seen += ["kernel"] * (call._kernel.cache_info().misses - kernels)
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


@pytest.mark.parametrize(
    "method",
    [
        single_stepsize,
        lambda x: td(optax.linear_schedule(x / 10, 0.0, int(100 * x)), "tail"),
        lambda x: td(optax.chain(optax.clip(x), optax.adam(x / 100))),
    ],
)
def test_other_numbers_compile_nothing(method):
    mrp, phi = tdjax.chains.garnet(23, 3), tdjax.features.gaussian(23, 5, count=2)
    with compilations() as first:
        tdjax.simulate(mrp, phi[0], method(1.0), steps=1000, runs=300)
    with compilations() as later:
        tdjax.simulate(mrp.with_gamma(0.5), phi[1], method(0.3), steps=777, runs=500, seed=4)
        tdjax.simulate(mrp, phi[1], method(2.0), steps=20, runs=300, first_run=10)
    assert first and not later


def test_float64_needs_jax_to_allow_it():
    with pytest.raises(ValueError, match="enable_x64"):
        tdjax.prepare(small_mrp(), PHI, td(0.1), steps=5, dtype="float64")
    with jax.enable_x64():
        plan = tdjax.prepare(small_mrp(), PHI, td(0.1), steps=5)
    with pytest.raises(ValueError, match="enable_x64"):
        tdjax.rollout(plan, 0, np.arange(3))


@pytest.mark.parametrize("runs", [100, [], [0.5], [-1], [2**32]])
def test_rollout_wants_run_numbers(runs):
    with pytest.raises(ValueError, match=r"^runs: "):
        tdjax.rollout(tdjax.prepare(small_mrp(), PHI, td(0.1), steps=5), 0, runs)
