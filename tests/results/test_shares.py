import numpy as np
import pytest
from scipy import stats

import tdjax
from tdjax import methods
from tdjax.results import room

MRP = tdjax.MRP([[0.2, 0.8], [0.4, 0.6]], [1, 0], gamma=0.5)  # π = (1, 2)/3, V = (14, 4)/11
SIZE = {"steps": 200, "runs": 100}
STEPS = methods.td([1e-9, 0.1], "last")


def words(result):
    return " ".join(repr(result).split())


@pytest.mark.parametrize("summarised", [False, True])
def test_a_stuck_variant_is_named_also_from_a_file(summarised, tmp_path, monkeypatch):
    if summarised:
        monkeypatch.setattr(room, "keeps_samples", lambda *_: False)
    tdjax.simulate(MRP, None, STEPS, out=tmp_path / "a.nc", **SIZE)
    result = tdjax.load(tmp_path / "a.nc")
    left = result.share_left().isel(step=-1)
    assert result.exact != summarised
    np.testing.assert_allclose(left.initial, 14 / 33)  # VᵀD r̄
    assert left.estimate[0] == pytest.approx(1, abs=0.02) and left.estimate[1] < 0.05
    assert "initial potential is 0.424" in words(result)
    assert "half of it left: stepsize = 1e-09." in words(result)


def test_a_random_start_and_a_start_at_the_answer():
    drawn = tdjax.normal([14 / 11, 4 / 11], 3)
    result = tdjax.simulate(MRP, None, STEPS, theta0=drawn, **SIZE)
    left = result.share_left("param_error").isel(step=-1, stepsize=0)
    assert left.initial == pytest.approx(9 * stats.chi2.median(2), rel=0.03)
    assert left.lower < 1 < left.upper

    result = tdjax.simulate(MRP, None, STEPS, theta0=[14 / 11, 4 / 11], **SIZE)
    assert result.share_left().estimate.isnull().all()
    assert "No error to remove" in words(result) and "Barely" not in words(result)
    with pytest.raises(tdjax.InputError, match="no share left"):
        result.share_left("sup_norm")


def test_a_floor_is_not_counted_and_thinning_past_the_horizon_is_named():
    rivals = [methods.td(0.02, "last", thin=1), methods.td(0.02, "last", thin=201)]
    result = tdjax.simulate(MRP, [1, 1], rivals, record="errors", **SIZE)
    left = result.share_left("true_error").isel(step=-1)
    mean_value = 2 / 3
    np.testing.assert_allclose(left.floor, 76 / 121 - mean_value**2)
    np.testing.assert_allclose(left.initial, 76 / 121)
    assert left.estimate[0] < 0.05 and left.estimate[1] == pytest.approx(1)
    assert "all 200 steps: (td(stepsize=0.02, average='last', thin=201))." in words(result)
    assert "Barely" not in words(result)


def test_rounding_is_no_floor():
    problem = tdjax.chains.boyan(), tdjax.features.hat(13, dim=4)  # These features hold V.
    unmeasured = methods.custom(lambda theta, memory, z, eta: (z.phi, memory), 1)
    assert "share of it. " in words(tdjax.simulate(*problem, unmeasured, steps=1, runs=8))
