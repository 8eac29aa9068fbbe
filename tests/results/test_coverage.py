"""One run's intervals, against their definitions on its replayed iterates."""

from unittest.mock import Mock

import numpy as np
import pytest
from scipy import stats

import tdjax
from tdjax.engine.scheduling.runner import Runner
from tdjax.engine.timeline.batches import Batches
from tdjax.results import samples
from tdjax.results.inference.coverage import random_scaling_point
from tests.oracles import PHI, small_mrp

MRP = small_mrp()
STAR = tdjax.analyze(MRP, PHI).theta_star
OPTIONS = {"record": "intervals", "burn_in": 13, "batches": 5, "steps": 300, "runs": 64}
OPTIONS["checkpoints"] = [10, 17, 18, 40, 41, 299]
METHOD = tdjax.methods.td(0.1, "tail")


@pytest.fixture(scope="module")
def result():
    return tdjax.simulate(MRP, PHI, METHOD, **OPTIONS)


def by_definition(thetas, batches):
    n, mean = len(thetas), thetas.mean(0)
    length, t = n // batches, np.arange(1, n + 1)[:, None]
    means = thetas[: length * batches].reshape(batches, length, -1).mean(1)
    scaling = ((thetas.cumsum(0) - t * mean) ** 2).sum(0) / n**2
    return mean, np.sqrt(means.var(0, ddof=1) / batches), np.sqrt(scaling / n)


def recorded(values):
    return [values[name] for name in ("average_error", "batch_means", "random_scaling")]


def test_each_checkpoint_has_the_intervals_of_the_iterates_since_the_burn_in(result):
    errors = result.replay(7).theta.values - STAR
    for step in 18, 40, 41, 299, 300:
        found = recorded(result.samples.sel(run=7, step=step))
        np.testing.assert_allclose(found, by_definition(errors[13:step], 5), 1e-9)
    assert result.coverage("batch_means").estimate.sel(step=[10, 17]).isnull().all()


def test_stretches_the_scan_and_a_file_change_nothing(result, monkeypatch, tmp_path):
    monkeypatch.setattr(Runner, "stretch_steps", lambda *_: 19)
    tdjax.simulate(MRP, PHI, METHOD, **OPTIONS, engine="scan", out=tmp_path / "a.nc")
    loaded = tdjax.load(tmp_path / "a.nc")
    np.testing.assert_allclose(recorded(loaded.samples), recorded(result.samples), 1e-9)
    assert loaded.coverage("random_scaling").attrs["burn_in"] == 13
    with pytest.raises(tdjax.InputError, match="burn_in"):
        tdjax.simulate(MRP, PHI, METHOD, **OPTIONS | {"burn_in": 14}, out=tmp_path / "a.nc")


def test_a_direction_can_be_asked_for_before_or_after(result):
    along = tdjax.simulate(MRP, PHI, METHOD, **OPTIONS, direction=[2, -1])
    errors = (result.replay(3).theta.values - STAR) @ [[2], [-1]]
    found = recorded(along.samples.sel(run=3, step=300))
    np.testing.assert_allclose(found, np.ravel(by_definition(errors[13:300], 5)), 1e-9)
    assert result.coverage("batch_means", [2, -1]).equals(along.coverage("batch_means"))


def test_the_figure_simulates_a_new_direction_once_for_both_kinds(result, monkeypatch):
    monkeypatch.setattr(samples, "dispatch", spy := Mock(wraps=samples.dispatch))
    drawn = tdjax.plots.table(tdjax.plots.coverage(result, [2, -1]))
    assert spy.call_count == 1 and {"batch_means", "random_scaling"} < {*drawn.series}


def test_coverage_and_width_count_the_runs(result):
    last = result.samples.isel(step=-1)
    half = stats.t.ppf(0.9, 4) * last.batch_means.values
    found = result.coverage("batch_means", level=0.8).isel(step=-1)
    np.testing.assert_array_equal(found.estimate, (abs(last.average_error) <= half).mean("run"))
    width = result.interval_width("batch_means", level=0.8).isel(step=-1)
    assert (width.lower < 2 * np.median(half, 0)).all() and (found.width < width.upper).all()


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_both_kinds_cover_as_promised_even_far_from_zero(dtype):
    """With γ = 0 and η = 1, each iterate is a fresh normal reward. False alarms: about 10⁻⁶."""
    mrp = tdjax.MRP([[1.0]], [1000.0], 0).with_noise(1)
    options = {"record": "intervals", "burn_in": 1, "checkpoints": 1, "dtype": dtype}
    result = tdjax.simulate(mrp, [1.0], tdjax.methods.td(1), steps=1001, runs=20_000, **options)
    for kind in "batch_means", "random_scaling":
        found = result.coverage(kind, confidence=1 - 1e-6).squeeze()
        assert found.lower < 0.95 < found.upper
    with_normal_point = abs(result.samples.average_error) <= 1.96 * result.samples.batch_means
    assert with_normal_point.mean() < found.lower


def test_random_scaling_has_abadir_and_paruolos_points():
    points = [random_scaling_point(level) for level in (0.8, 0.9, 0.95, 0.98)]
    np.testing.assert_allclose(points, [3.875, 5.323, 6.747, 8.613], atol=2e-3)


def test_the_slots_do_not_grow_with_the_horizon():
    def slots(steps):
        return Batches.of(np.geomspace(100, steps, 40).astype(np.int64), 0, 20).slots

    assert slots(10**15) <= slots(10**5) <= 256


@pytest.mark.parametrize(
    ("phi", "method", "options", "message"),
    [
        (PHI, METHOD, {"record": ()}, "shapes only the intervals"),
        (PHI, METHOD, {"burn_in": 298}, "leave no iterate"),
        (PHI, METHOD, {"direction": [1, 2, 3]}, "Give 2 finite numbers"),
        (PHI, tdjax.methods.lstd(), {}, "output of its own"),
        (PHI, tdjax.methods.td(0.1, thin=2), {}, "drops transitions"),
        (PHI[:, [0, 0]], METHOD, {}, "need one θ"),
    ],
)
def test_refusals(phi, method, options, message):
    with pytest.raises(tdjax.InputError, match=message):
        tdjax.simulate(MRP, phi, method, **OPTIONS | options)
