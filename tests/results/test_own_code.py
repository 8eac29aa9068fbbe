"""A user's step, fixed point, statistics and random start: their identity, files and estimates."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tdjax
from tdjax import methods
from tdjax.engine.experiment import Experiment
from tdjax.engine.scheduling.runner import Runner
from tdjax.results import rates, room
from tdjax.results.exact import Exact
from tdjax.results.files import origins
from tdjax.results.origin import Origin
from tdjax.simulation import hosts, journal
from tests.oracles import PHI, small_mrp

pytestmark = pytest.mark.filterwarnings("ignore:.*runs leave a limit")


def mine(fade=1.0, **change):
    def step(theta, memory, z, eta, lam):
        trace = z.ratio * memory["trace"] + z.phi
        delta = z.reward + (z.discount * z.next_phi - z.phi) @ theta
        later = {"trace": fade * z.discount * lam * trace, "count": memory["count"] + 1}
        return eta * delta * trace * (z.uniform + (z.t >= z.action)) / later["count"] ** 0.1, later

    options = {"memory": lambda theta: {"trace": 0 * theta, "count": 0}, "lam": [0, 0.5]}
    return methods.custom(
        step, 0.1, **options | {"fixed_point": "td_lambda", "name": "td"} | change
    )


def call(sign=1.0, **change):
    statistics = {
        "gap": lambda theta, star: sign * (theta - star)[0],
        "weights": lambda theta, star: (theta > star).sum() - 1,
        "constant": lambda theta, star: -2,
    }
    problem = {"mrp": small_mrp().with_noise(0.5), "phi": PHI, "method": mine(), "steps": 100}
    own = {"statistics": statistics, "peaks": {"top": lambda theta, star: -abs(theta - star).max()}}
    return problem | own | {"checkpoints": 5, "theta0": tdjax.normal()} | change


def simulate(**change):
    return tdjax.simulate(**call(**{"runs": 200} | change))


def origin(**change):
    return Origin.of(Experiment.of(**call(**change)), 0)


def from_another_version(result):
    return replace(result, origin=replace(result.origin, versions={"tdjax": "0.1.9"}))


@pytest.fixture(scope="module")
def result():
    return simulate()


def test_every_part_of_a_users_code_counts():
    def others():
        given = [None, "td_lambda", [1, 2], [1, 2 + 1e-7], lambda mrp, phi, lam: [lam, 0]]
        fixed = [mine(fixed_point=each) for each in given] + [mine(fixed_point="td", lam=0)]
        return [
            *fixed,
            mine(0.999999),
            mine(0.9999999),
            mine(memory=lambda theta: {"trace": 0 * theta, "count": 1}),
            mine(output=lambda theta, memory: theta),
            mine(output=lambda theta, memory: memory["trace"]),
            mine(needs_path=False),
            methods.td(0.1, lam=[0, 0.5]),
        ]

    firsts, seconds = (
        [origin(method=each, statistics=None, peaks=None) for each in others()] for _ in range(2)
    )
    for i, first in enumerate(firsts):
        for j, second in enumerate(seconds):
            assert first.differences(second) == ([] if i == j else ["method"]), (i, j)
        assert first.vouches_for(seconds[i])


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"sign": 1 + 1e-8}, ["statistics"]),
        ({"statistics": dict(reversed(call()["statistics"].items()))}, ["statistics"]),
        ({"peaks": {"top": lambda theta, star: -abs(theta - star).min()}}, ["peaks"]),
        ({"theta0": tdjax.normal(scale=2)}, ["theta0"]),
        ({"theta0": None}, ["theta0"]),
    ],
)
def test_statistics_and_a_random_start_count(result, change, named):
    assert result.origin.differences(origin(**change)) == named


def test_hosts_with_different_statistics_are_refused(result, monkeypatch):
    theirs = []
    monkeypatch.setattr(jax, "process_count", lambda: 2)
    monkeypatch.setattr(
        hosts.multihost_utils, "process_allgather", lambda x: theirs.append(x) or [x]
    )
    hosts.require_one_experiment(origin(sign=-1.0), 100)
    monkeypatch.setattr(hosts.multihost_utils, "process_allgather", lambda x: [x, theirs.pop(0)])
    with pytest.raises(ValueError, match="hosts differ in their statistics"):
        hosts.require_one_experiment(result.origin, 100)


def test_a_fixed_points_rounding_near_zero_does_not_count():
    first, second = (origin(method=mine(fixed_point=[1, tiny])) for tiny in (1e-17, -3e-16))
    assert first.vouches_for(second)


def test_the_same_code_has_the_same_fingerprints_in_another_process(result):
    script = f"from {__name__} import origin; print([x.tolist() for _, x in origin().code])"
    environment = os.environ | {"PYTHONHASHSEED": "7", "PYTHONPATH": os.pathsep.join(sys.path)}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed.strip() == str([x.tolist() for _, x in result.origin.code])


def test_a_statistic_with_a_callback_is_vouched_for_by_nothing():
    own = {"f": lambda theta, _: jax.pure_callback(np.cos, theta[0], theta[0])}
    assert not origin(statistics=own).vouches_for(origin(statistics=own))


def test_changed_code_cannot_replay(result):
    number = 1.0
    changed = replace(result, origin=origin(statistics={"f": lambda theta, _: number * theta[0]}))
    number = 2.0
    with pytest.raises(ValueError, match="statistics: your code no longer computes"):
        changed.replay(0)


def test_a_loaded_result_has_all_but_the_code(result, tmp_path):
    result.save(file := tmp_path / "run.nc")
    loaded = tdjax.load(file)
    assert loaded.samples.identical(result.samples) and repr(loaded) == repr(result)
    assert loaded.theta_star.identical(result.theta_star)
    assert loaded.inputs.identical(result.inputs) and [*loaded.inputs.lam] == [0, 0.5]
    assert loaded.slope().estimate.identical(result.slope().estimate)
    with pytest.raises(ValueError, match="stores no code"):  # and is not taken for methods.td
        loaded.replay(0)
    with pytest.raises(ValueError, match=r"is not TD\(0\)"):  # which no code would change
        loaded.worst_ratio(0.5)
    with pytest.raises(ValueError, match="differs in statistics"):
        simulate(sign=-1.0, out=file)
    merged = tdjax.merge([file, simulate(first_run=200)])
    assert merged.runs == 400 and merged.origin.has_code


def test_a_loaded_built_in_method_has_its_stepsizes_beside_a_custom_one():
    header, groups = origins.stored(origin(method=[mine(), methods.td(0.25)]))
    loaded = origins.restored(json.loads(json.dumps(header)) | {"format": 2}, groups.get).experiment
    *custom, built_in = rates.stepsize_totals(loaded)[0, 0]
    assert np.isnan(custom).all() and built_in == pytest.approx(0.25 * loaded.checkpoints)


def test_a_file_keeps_each_given_fixed_point(result, tmp_path):
    method = mine(fixed_point=lambda mrp, phi, lam: [lam, mrp.gamma])
    kept = Exact(result.samples.rename(potential="true_error"))  # It spares a simulation.
    tdjax.Result(kept, origin(method=method)).save(file := tmp_path / "run.nc")
    loaded = tdjax.load(file)
    assert loaded.theta_star.values.tolist() == [[0, 0.8], [0.5, 0.8]]
    with pytest.raises(ValueError, match=r"potential is left out: for td.*Choose from param_error"):
        loaded.quantile("potential", 0.5)
    unknown = origin(method=mine(fixed_point=None), statistics=None, peaks=None)
    assert replace(result, origin=unknown).theta_star is None


def test_another_versions_statistics_are_simulated_again(result):
    more = simulate(first_run=200)
    assert tdjax.merge([from_another_version(result), more]).runs == 400
    with pytest.raises(ValueError, match="has gap"):
        tdjax.merge([from_another_version(simulate(sign=-1.0)), more])


def test_memory_and_peaks_survive_an_interruption(result, tmp_path, monkeypatch):
    def dying(self, bookmark, write=journal.Journal.write):
        write(self, bookmark)
        if any(task.carries for task in bookmark):
            raise KeyboardInterrupt

    monkeypatch.setattr(Runner, "stretch_steps", lambda *_: 40)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(journal, "LEAST_INTERVAL", 0)
        patch.setattr(journal, "WORK_PER_SAVE", 0)
        patch.setattr(journal.Journal, "write", dying)
        simulate(out=(file := tmp_path / "run.nc"), threads=1)
    assert simulate(out=file).samples.identical(result.samples)


@pytest.mark.parametrize("name", ["gap", "weights", "constant", "top"])
def test_signed_and_discrete_statistics_are_summarised(result, name, tmp_path, monkeypatch):
    monkeypatch.setattr(room, "keeps_samples", lambda *_: False)
    simulate(out=(file := tmp_path / "run.nc"))
    summary, values = tdjax.load(file), result.samples[name]
    quantile = values.quantile(0.3, "run", method="inverted_cdf")
    np.testing.assert_allclose(summary.quantile(name, 0.3).estimate, quantile, rtol=5e-4)
    np.testing.assert_allclose(summary.tail(name, -1).estimate, (values > -1).mean("run"))
    np.testing.assert_allclose(summary.mean(name).estimate, values.mean("run"), atol=1e-12)
    assert (summary.worst_runs(name, 1).value[..., 0] == values.max("run")).all()
    assert ((values <= result.band(name, 0.2).upper).all("step").mean("run") > 0.75).all()


def test_nan_in_a_sound_run_is_told_from_divergence(result):
    with pytest.warns(UserWarning, match="'gap' is NaN or .inf in up to 200 of 200 runs"):
        found = simulate(sign=jnp.nan)
    assert found.undefined == {"gap": 200} and not result.undefined
    assert not found.diverged.any() and not found.band("gap").diverged.any()


@pytest.mark.parametrize("name", ["inputs", "rate", "initial"])
def test_a_name_that_results_use_is_refused_before_any_work(name):
    method = methods.custom(lambda theta, memory, z, eta, **_: (theta, None), 1, **{name: [1, 2]})
    with pytest.raises(ValueError, match=f"{name}: results use this name"):
        origin(method=method, statistics=None, peaks=None)
