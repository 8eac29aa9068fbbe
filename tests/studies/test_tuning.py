from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tdjax
from tdjax import InputError, methods
from tdjax.studies.tuning import search
from tdjax.studies.tuning.tuned import LimitWarning

P, REWARDS = [[0.2, 0.8], [0.4, 0.6]], np.array([1.0, -0.3])
MRP, PHI = tdjax.MRP(P, REWARDS, gamma=0.5), np.array([[1.0], [0.4]])
LAST = partial(methods.td, average="last")
SIZE = {"steps": 50, "runs": 2048, "checkpoints": 1}
pytestmark = pytest.mark.filterwarnings("error")


def test_the_mean_has_a_closed_form():
    """With γ = 0 and φ = 1, θ is a moving average of rewards that have mean 1 and variance 1."""
    mrp = tdjax.MRP([[0.5, 0.5]] * 2, [0, 2], gamma=0)
    eta = np.geomspace(1e-3, 1, 3000)
    memory = (1 - eta) ** 100
    exact = memory + eta / (2 - eta) * (1 - memory)
    best = tdjax.tune(mrp, np.ones((2, 1)), LAST, search_runs=8192, **SIZE)
    assert best.numbers.item() == pytest.approx(eta[exact.argmin()], rel=0.15)
    assert best.result.mean("potential").estimate.item() == pytest.approx(exact.min(), rel=0.2)


def test_a_quantile_matches_a_fine_grid_and_is_reported_on_other_runs(monkeypatch):
    from tdjax.studies.tuning import objective

    seen, dispatch = [], objective.dispatch
    monkeypatch.setattr(
        objective, "dispatch", lambda *a, **k: seen.append(a[2]) or dispatch(*a, **k)
    )
    best = tdjax.tune(MRP, PHI, LAST, q=0.9, search_runs=2048, **SIZE)
    sweeps = (LAST(x) for x in np.geomspace(1e-3, 10, 128).reshape(8, 16))
    grid = [tdjax.simulate(MRP, PHI, x, **SIZE).quantile("potential", 0.9).estimate for x in sweeps]
    assert best.result.quantile("potential", 0.9).estimate.item() < 1.1 * np.min(grid)
    assert len(seen) == 2
    assert best.result.samples.run.max() < min(runs.start for runs in seen)


def test_each_problem_keeps_its_own_number_whatever_its_units(tmp_path):
    mrps, stack = [MRP, tdjax.MRP(P, 1e9 * REWARDS, gamma=0.5)], [PHI, 1e-8 * PHI]
    best = tdjax.tune(mrps, stack, LAST, out=tmp_path / "a.nc", **SIZE)
    one = best.numbers[0, 0].item()
    np.testing.assert_allclose(best.numbers, [[one, 1e16 * one]] * 2)
    loaded = tdjax.load(tmp_path / "a.nc")
    np.testing.assert_array_equal(loaded.inputs.stepsize, best.numbers)
    for method in (best.method, *loaded.experiment.methods):
        alone = tdjax.simulate(mrps[1], 1e-8 * PHI, method, **SIZE).samples.potential
        np.testing.assert_allclose(alone, best.result.samples.potential[1, 1], rtol=1e-9)
        for other in [(MRP.with_gamma(0.6), PHI), (MRP, PHI[::-1]), (MRP.with_noise(1), PHI)]:
            with pytest.raises(InputError, match="tuned for each of 4 problems"):
                tdjax.simulate(*other, method, **SIZE)


def test_the_numbers_are_labelled_as_a_result_is():
    best = tdjax.tune([MRP, MRP.with_gamma(0.6)], PHI, LAST, **SIZE)
    assert best.numbers.gamma.values.tolist() == [0.5, 0.6]
    assert tdjax.table(best.numbers).startswith("| γ ")


def test_a_factor_scales_a_methods_own_steps(tmp_path):
    """Srikant and Ying's method is a tiny constant stepsize, with the last iterate."""
    tuned = [tdjax.tune(MRP, PHI, x, **SIZE) for x in (methods.srikant, LAST(1))]
    published = methods.srikant().rule(tdjax.analyze(MRP, PHI), 50)[0].scale.item()
    assert tuned[0].numbers.item() * published == pytest.approx(tuned[1].numbers.item(), rel=0.02)
    assert tuned[0].method.guarantee == ""
    tuned[0].result.save(tmp_path / "a.nc")
    assert repr(tdjax.load(tmp_path / "a.nc").experiment.methods[0]) == repr(tuned[0].method)


def test_a_number_that_moves_the_fixed_point_needs_the_true_error():
    traces = partial(LAST, 0.2)
    for method, name in [(traces, "lam"), (methods.implicit_td, None)]:
        with pytest.raises(InputError, match=r"moves θ\*.*true_error"):
            tdjax.tune(MRP, PHI, method, parameter=name, **SIZE)
    own = {"statistics": {"gap": lambda theta, star: abs(theta - star).max()}}
    with pytest.raises(InputError, match=r"moves θ\*.*gap"):
        tdjax.tune(MRP, PHI, traces, "gap", parameter="lam", **own, **SIZE)
    with pytest.raises(InputError, match="norm of potential"):  # θ* stays, and A does not.
        tdjax.tune(MRP, None, traces, parameter="lam", **SIZE)
    best = tdjax.tune(MRP, PHI, traces, "true_error", parameter="lam", search_runs=2048, **SIZE)
    grid = tdjax.simulate(MRP, PHI, traces(lam=np.linspace(0, 1, 16)), record="errors", **SIZE)
    least = grid.mean("true_error").estimate.min()
    assert (
        best.result.mean("true_error").estimate.item()
        < 1.01 * least
        < grid.mean("true_error").estimate[[0, -1]].max()
    )


def test_a_best_at_a_limit_is_named():
    with pytest.warns(LimitWarning, match="at a limit: 0.002"):
        best = tdjax.tune(MRP, PHI, LAST, bounds=(1e-4, 2e-3), **SIZE)
    assert best.numbers.at_limit
    with pytest.warns(LimitWarning):  # Any step leaves the answer.
        tdjax.tune(MRP, PHI, LAST, theta0=tdjax.analyze(MRP, PHI).theta_star, **SIZE)


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ([methods.td], {}, "one constructor"),
        (methods.lstd, {}, "no stepsize"),
        (methods.td, {"parameter": "lam"}, "functools.partial"),
        (methods.td(0.1), {"parameter": "lam"}, "pass its constructor"),
        (methods.sun, {"parameter": "momentum"}, "a list can sweep"),
        (lambda stepsize: methods.td(lambda t: stepsize), {}, "pass the method itself"),
        (partial(methods.td, lam=[0, 1]), {}, "sweeps lam"),
        (methods.td, {"bounds": (2, 1)}, "low below high"),
        (methods.td, {"q": 1 - 1e-9}, "lower quantile"),
        (LAST, {"bounds": (1e9, 1e10)}, "infinite"),
    ],
)
def test_refusals(method, options, message):
    with pytest.raises(InputError, match=message):
        tdjax.tune(MRP, PHI, method, **options, **SIZE)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.floats(-17, 17), st.floats(0.15, 3), st.sampled_from([0, 1e5]))
def test_a_valley_is_found_between_a_plain_and_a_cliff(centre, cliff, floor):
    def scores(numbers):
        x = np.log10(numbers) - centre
        return floor + np.where(x > cliff, np.inf, 2 - np.exp(-(x**2)))

    best = search.Search(scores, scores, 1e-9).around(1.0)
    assert abs(np.log10(best.number) - centre) < 0.05 and not best.at_limit


def test_a_shallow_valley_that_few_runs_miss_beats_a_limit():
    def rough(numbers):
        return 1 + 1 / numbers

    def exact(numbers):
        return rough(numbers) - 0.05 * np.exp(-(np.log10(numbers / 1000) ** 2))

    best = search.Search(rough, exact, 1e-9).around(1.0)
    assert 900 < best.number < 1200 and not best.at_limit


@pytest.mark.parametrize("seeming", [0.02, 7, 30, 5000])
def test_the_choice_keeps_a_step_back_from_a_cliff_that_few_runs_misplace(seeming):
    def before(cliff):
        return lambda x: np.where(x > cliff, np.inf, 1 / x)

    best = search.Search(before(seeming), before(7), 1e-9).around(1.0)
    assert 7 / 1.4 < best.number < 7 / 1.15 and not best.at_limit
