"""What counts as the same experiment."""

import math
from dataclasses import replace

import jax
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tdjax
from tdjax.engine.experiment import Experiment
from tdjax.methods import Method, td
from tdjax.methods.rule import Rule
from tdjax.methods.schedules import Decay
from tdjax.results.identity.fingerprint import fingerprint, match
from tdjax.results.origin import Origin
from tests.oracles import PHI, small_mrp


def simulate(method, **change):
    problem = {"mrp": small_mrp(), "phi": PHI, "steps": 50, "runs": 100}
    return tdjax.simulate(**problem | change, method=method)


def mine(*settings, **more):
    return Method("mine", {}, lambda _: Rule(*settings, **more))


def origin(method):
    return Origin.of(Experiment.of(small_mrp(), [PHI, 2 * PHI], method, steps=50), 0)


def test_another_recipe_is_neither_read_from_a_file_nor_merged(tmp_path):
    first = simulate(mine(0.01), out=(file := tmp_path / "run.nc"))
    with pytest.raises(ValueError, match="differs in method"):
        simulate(mine(0.5), out=file)
    with pytest.raises(ValueError, match="differ in method"):
        tdjax.merge([file, simulate(mine(0.5), first_run=100)])
    assert simulate(mine(0.01 * (1 + 1e-10)), out=file).samples.identical(first.samples)


def test_every_part_of_a_rule_counts_and_how_it_is_written_does_not():
    def methods():
        return [
            mine(0.1),
            mine(0.1, radius=9),
            mine(0.1, shrinkage=9),
            mine(0.1, thin=9),
            mine(0.1, average="last"),
            mine(0.1, adjust_mean=True),
            Method("mine", {}, lambda given: Rule(0.1, thin=1 + (given.phi_inf > 1.5))),
            mine(0.1, thin=1),  # It differs from the last only for the second matrix.
            mine(0.1, lambda t: 1 / (1 + t)),
            mine(0.1, Decay(power=1)),
            mine(0.1, Decay(power=1, rate=0.1)),
            mine(0.1, lambda t: 1 / (2 + t)),
            mine(0.1, lambda t: 1 * (1 + t)),
            mine(0.1, lambda t: 1 / math.sqrt(1 + t)),
            mine(0.1, lambda t: 1 / math.sqrt(1 + t + (t == 37))),
            mine(0.1, lambda t: jax.lax.cond(t < 9, lambda: 1.0, lambda: 0.5)),
            mine(0.1, lambda t: jax.lax.cond(t < 9, lambda: 1.0, lambda: 0.6)),
            mine(0.1, transform=optax.adam(1.0)),
            mine(0.1, transform=optax.adam(1.0, eps=1e-9)),
            mine(0.1, transform=optax.add_noise(1.0, 0.5, jax.random.key(0))),
            mine(0.1, transform=optax.add_noise(1.0, 0.5, jax.random.key(1))),
        ]

    firsts, seconds = ([*map(origin, methods())] for _ in range(2))
    for i, first in enumerate(firsts):
        for j, second in enumerate(seconds):
            assert first.differences(second) == ([] if i == j else ["method"]), (i, j)
        assert first.vouches_for(seconds[i])


@pytest.mark.parametrize("name", ["mine", "td", "published"])
def test_a_function_under_any_name_loads(name, tmp_path):
    method = Method(name, {"rate": lambda t: 0.1 / (1 + t)}, lambda given: Rule(1.0, given.rate))
    live = simulate(method, out=(file := tmp_path / "run.nc"))
    loaded = tdjax.load(file)
    assert loaded.samples.identical(live.samples)
    assert repr(loaded) == repr(live)
    with pytest.raises(ValueError, match="stores no code"):
        loaded.replay(0)


def test_a_recipe_that_has_changed_cannot_replay():
    stepsize = 0.1
    live = simulate(Method("mine", {}, lambda _: Rule(stepsize)))
    stepsize = 0.2
    with pytest.raises(ValueError, match="no longer computes"):
        live.replay(0)


def test_code_that_a_trace_cannot_show_is_unknown():
    def schedule(t):
        return jax.pure_callback(np.cos, t, t, vmap_method="sequential")

    assert not origin(td(schedule)).vouches_for(origin(td(schedule)))


def test_rounding_that_a_run_amplifies_is_no_discrepancy():
    """Features one unit in the last place apart stand in for another engine's rounding."""
    ulp = 1 + float(np.finfo(np.float32).eps)
    wild = [td([0.1, 3, 30], "last"), td(optax.adam(30.0, 0, 0.5), "last")]
    options = {"steps": 2000, "runs": 8, "checkpoints": 9, "dtype": "float32"}
    old, new = simulate(wild, phi=PHI * ulp, **options), simulate(wild, first_run=8, **options)
    again = simulate(wild, **options).samples.potential
    assert old.diverged.any() and (abs(old.samples.potential / again - 1) > 0.1).any()
    old = replace(old, origin=replace(new.origin, versions={"tdjax": "0.0"}))
    assert tdjax.merge([old, new]).runs == 16
    old.samples.potential[:, :, 1] *= 1.1
    with pytest.raises(ValueError, match=r"potential .* at step"):
        tdjax.merge([old, new])


def test_chaos_does_not_pass_one_method_off_as_another():
    def chaotic(rate, **change):
        method = td(optax.adam(rate, 0, 0.5), "last")
        return simulate(method, steps=2000, runs=8, checkpoints=1, **change)

    old, new = chaotic(30.0), chaotic(40.0, first_run=8)
    with pytest.raises(ValueError, match="holds another method"):
        tdjax.merge([replace(old, origin=replace(old.origin, versions={"tdjax": "0.0"})), new])


@given(st.integers(0, 2**32), st.integers(2, 50_000))
def test_a_fingerprint_ignores_rounding_and_sees_any_one_change(seed, size):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=size) * 10.0 ** rng.integers(-200, 200, size)
    original, (i, j) = fingerprint(values), rng.choice(size, 2, replace=False)
    assert match(original, fingerprint(values * (1 + 1e-13 * rng.normal(size=size))))
    for change in ([1.0001 * values[i], values[j]], [-values[i], values[j]], values[[j, i]]):
        changed = values.copy()
        changed[[i, j]] = change
        assert not match(original, fingerprint(changed))
