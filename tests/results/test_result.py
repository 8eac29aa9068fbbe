import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tdjax
from tdjax.engine.timeline.stops import checkpoint_steps
from tdjax.methods import single_stepsize, td
from tests.oracles import PHI, small_mrp


@pytest.fixture(scope="module")
def result():
    return tdjax.simulate(small_mrp(), PHI, td([0.1, 1e5], "last"), steps=200, runs=1000)


def test_estimates_are_those_of_the_samples(result):
    calm = result.samples.sel(stepsize=0.1).potential
    quantiles = result.quantile("potential", [0.5, 0.99]).sel(stepsize=0.1)
    expected = np.quantile(calm, [0.5, 0.99], axis=0, method="inverted_cdf")
    np.testing.assert_array_equal(quantiles.estimate.transpose("quantile", "step"), expected)
    assert ((quantiles.lower <= expected) & (expected <= quantiles.upper)).all()
    tail = result.tail("potential", 0.05).sel(stepsize=0.1)
    np.testing.assert_array_equal(tail.estimate, (calm > 0.05).mean("run"))
    np.testing.assert_allclose(result.mean("potential").estimate[0], calm.mean("run"))


def test_diverged_runs_count_as_infinite_and_are_reported(result):
    end = {"stepsize": 1e5, "step": 200}
    assert result.quantile("potential", 0.5).sel(end).estimate == np.inf
    assert result.tail("sup_norm", 1e300).sel(end).estimate == 1
    assert result.mean("sup_norm").sel(end).diverged == 1000
    assert "1,000 diverged" in repr(result)


def test_too_few_runs_give_an_infinite_limit_and_say_how_many_would_do(result):
    with pytest.warns(UserWarning, match="runs=3688 "):
        quantile = result.quantile("sup_norm", 0.999)
    assert (quantile.upper == np.inf).all() and quantile.runs_needed == 3688


def test_a_replay_passes_through_the_stored_samples(result):
    stored = result.samples.sel(run=17)
    path = result.replay(17)
    assert path.state.dims == ("step",) and len(path.step) == 201
    np.testing.assert_array_equal(path.state[1:], path.next_state[:-1])
    np.testing.assert_allclose(path.sup_norm.sel(step=stored.step), stored.sup_norm)
    assert result.replay(17, steps=9).equals(path.isel(step=slice(10)))


@given(st.integers(1, 200), st.integers(1, 2**53))
def test_checkpoints_are_as_many_as_fit_and_end_at_the_horizon(count, steps):
    for horizon in (steps, steps % 300 + 1):
        times = checkpoint_steps(count, horizon)
        assert len(times) == min(count, horizon) and times[0] >= 1 and times[-1] == horizon
        assert (np.diff(times) > 0).all()


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda r: r.quantile("potentail", 0.5), "Choose from potential"),
        (lambda r: r.mean("drift"), 'record="proof"'),
        (lambda r: r.quantile("potential", 99), "q: found 99"),
        (lambda r: r.tail("potential", np.nan), "level: found nan"),
        (lambda r: r.mean("potential", confidence=95), "confidence: found 95"),
        (lambda r: r.replay(-1), "run: found -1"),
    ],
)
def test_bad_questions_are_named(result, ask, message):
    with pytest.raises(ValueError, match=message):
        ask(result)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"steps": 0}, "steps: found 0"),
        ({"runs": 2.5}, "runs: found 2.5"),
        ({"seed": -1}, "seed: found -1"),
        ({"first_run": 2**32 - 1, "runs": 2}, "runs: found 2"),
        ({"checkpoints": [5, 11]}, "checkpoints: found 11"),
        ({"theta0": [1, 2, 3]}, r"theta0: found shape \(3,\)"),
        ({"theta0": [1, np.nan]}, "theta0: found NaN"),
        ({"start": 3}, "start: 3 is not a state"),
        ({"start": 0, "sampling": "iid"}, "start: "),
        ({"dtype": "float16"}, "dtype: found 'float16'"),
        ({"record": ["thetas"]}, "record: found 'thetas'"),
        ({"method": single_stepsize}, "method: found"),
        ({"mrp": np.eye(3)}, "mrp: found"),
        ({"runs": 10**9, "record": "theta", "checkpoints": 10}, "GB"),
    ],
)
def test_bad_jobs_are_refused_before_they_start(change, message):
    with pytest.raises(ValueError, match=message):
        tdjax.simulate(**{"mrp": small_mrp(), "phi": PHI, "method": td(0.1), "steps": 10} | change)


def test_paired_differences_are_taken_run_by_run():
    methods = [td(0.1), td(0.11), td(1e5)]
    result = tdjax.simulate(small_mrp(), PHI, methods, steps=200, runs=1000)
    first, second, wild = result.samples.method.values
    gap = result.difference("potential", method=first).isel(step=-1)
    values = result.samples.potential.isel(step=-1).values
    assert gap.estimate.values == pytest.approx([0, (values[1] - values[0]).mean(), np.inf])
    assert gap.diverged.values.tolist() == [0, 0, 1000]
    apart = result.mean("potential").isel(step=-1).sel({"method": second})
    assert 0 < (gap.upper - gap.lower).sel({"method": second}) < (apart.upper - apart.lower) / 3
    median = result.difference("potential", 0.5, method=wild).isel(step=-1)
    assert median.estimate.values.tolist() == [-np.inf, -np.inf, 0]
    with pytest.raises(ValueError, match=r"baseline: .* method= one of .td\(stepsize=0.1,"):
        result.difference("potential", method="td")


def test_a_result_records_the_inputs_that_each_method_needed():
    mrps, methods = [small_mrp(), small_mrp(0.5)], [single_stepsize([1, 2]), td(0.1)]
    result = tdjax.simulate(mrps, [PHI, 2 * PHI], methods, steps=9, runs=2)
    assert result.samples.gamma.values.tolist() == [0.8, 0.5]
    inputs = result.inputs.isel(mrp=1, features=1)
    np.testing.assert_allclose(inputs.tau, [mrps[0].tau_mix] * 2 + [np.nan])
    np.testing.assert_allclose(inputs.phi_inf[0], 2 * np.hypot(1, 0.2))
    np.testing.assert_array_equal(inputs.c, [1, 2, np.nan])


def test_a_result_says_which_variants_the_theorem_covers():
    result = tdjax.simulate(small_mrp(), [PHI, 2 * PHI], single_stepsize([1, 2e4]), steps=9, runs=2)
    assert result.theorem.covered.values.tolist() == [[False, True]] * 2
    episodic = tdjax.simulate(tdjax.chains.boyan(3), None, single_stepsize(2e4), steps=9, runs=2)
    assert not episodic.theorem.covered and "episodic" in episodic.theorem.reason.item()


def test_simulate_warns_before_long_work_that_learns_little(monkeypatch):
    monkeypatch.setattr("tdjax.simulation.forecast.LONG_WORK", 0)
    monkeypatch.setattr("tdjax.simulation.forecast.ENTRY_COST", 0)
    with pytest.warns(UserWarning, match="100% of the initial potential will remain"):
        tdjax.simulate(small_mrp(), PHI, single_stepsize(2e4), steps=9, runs=2)
