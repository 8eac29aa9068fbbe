import numpy as np
import pytest

import tdjax
from tdjax import methods
from tdjax.methods.guarantees.conditions import unmet

MRP = tdjax.MRP([[0.2, 0.8], [0.4, 0.6]], [1.0, -0.3], gamma=0.5)
PHI = np.array([[1.0], [0.4]])  # ω = 0.22
FACTS = tdjax.analyze(MRP, PHI)


@pytest.mark.parametrize(
    ("method", "changes", "reason"),
    [
        (methods.single_stepsize(2e4), {}, None),
        (methods.single_stepsize(2e4), {"sampling": "iid"}, "i.i.d."),
        (methods.lee_2025(281), {}, None),
        (methods.lee_2025(280), {}, "below 281"),
        (methods.lee_2025(), {"stationary": False}, "not stationary"),
        (methods.lee_2025(phi_inf=0.9), {}, "phi_inf=0.9 is below"),
        (methods.bhandari_fast(omega=0.2, radius=10), {}, None),
        (methods.bhandari_fast(omega=0.23), {}, "above the true 0.22"),
        (methods.liu(radius=0.1), {}, "below ‖θ*‖"),
        (methods.sun(), {"theta0": np.array([1e3])}, "below ‖θ_0‖"),
        (methods.srikant(), {"theta0": None}, "random"),
        (methods.mitra(), {}, "does not give the c"),
        (methods.li(), {}, "T = 1,000 is below 268,"),  # 2 (619523 log²T + 90) / ω
        (methods.li(tuned_for="iid"), {}, "for i.i.d. data"),
        (methods.li(tuned_for="iid"), {"sampling": "iid", "steps": 16}, None),
        (methods.li(tuned_for="iid"), {"sampling": "iid", "steps": 15}, "below 16"),
        (methods.patil(), {}, None),
        (methods.patil(), {"steps": 5}, "no update"),
        (methods.patil(thin=1), {}, "own gap"),
        (methods.patil(thin=1), {"sampling": "iid"}, None),
        (methods.patil(delta=0.5, radius=9), {}, "1/2"),
        (methods.patil_regularised(regularisation=1), {}, "default regularisation"),
        (methods.samsonov(), {}, None),
        (methods.samsonov(delta=0.34), {}, "1/3"),
        (methods.samsonov(), {"facts": tdjax.analyze(MRP.with_gamma(0.99), PHI)}, "below 29,958"),
        (methods.samsonov(), {"facts": tdjax.analyze(MRP.with_noise(1), PHI)}, "noise"),
    ],
    ids=lambda x: getattr(x, "name", ""),
)
def test_a_guarantee_needs_its_papers_conditions(method, changes, reason):
    usual = {"facts": FACTS, "steps": 1000, "sampling": "markov", "theta0": np.zeros(1)}
    reasons = unmet(method, **usual | {"stationary": True} | changes)
    assert reason in "; ".join(reasons) if reason else reasons == []


def test_each_method_is_followed_by_its_tuned_self_which_has_no_guarantee():
    rivals = {"theirs": methods.srikant(), "swept": methods.td([0.5, 1], "last")}
    rivals["too large"] = methods.patil(tau=1e308)
    size = {"steps": 50, "runs": 2048, "baseline": False}
    found = tdjax.compare(MRP, [PHI, 10 * PHI], rivals, tuned=True, **size)
    swept = ["swept, stepsize=0.5", "swept, stepsize=1", "swept, tuned"]
    assert found.result.experiment.axes["method"].tolist() == ["theirs", "theirs, tuned", *swept]
    assert [*found.cannot_run] == ["too large"]
    assert (found.guarantees.guarantee != "").values.tolist() == [[True] + [False] * 4] * 2
    high = found.result.quantile("potential", 0.99).estimate.isel(step=-1).values
    assert (high[:, 1] < high[:, 0] / 2).all() and (high[:, 4:] < high[:, 2:4]).all()
    np.testing.assert_allclose(high[:, 1], high[:, 4], rtol=0.05)  # Both are a constant stepsize.


def test_a_method_without_a_fixed_point_here_is_listed_and_the_rest_run():
    problem = tdjax.chains.collision(), tdjax.features.collision()
    rivals = [methods.implicit_td(0.1), methods.td(0.1)]
    found = tdjax.compare(*problem, rivals, steps=5, runs=8, baseline=False)
    assert [*found.result.experiment.axes["method"]] == ["td"]
    assert "on-policy method" in found.cannot_run["implicit_td"]


def test_a_method_that_cannot_run_does_not_choose_what_is_tuned_for():
    unmeasured = methods.custom(lambda theta, memory, z, eta: (z.phi, memory), 1, memory=abs)
    rivals, size = [methods.td(0.1), unmeasured], {"steps": 50, "runs": 8, "sampling": "iid"}
    found = tdjax.compare(MRP, PHI, rivals, **size)
    (best,) = found.tuned.values()
    assert found.cannot_run and "true_error" not in best.result.experiment.statistics
