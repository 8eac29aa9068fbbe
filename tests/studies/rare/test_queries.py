"""Against exact answers. A statistical check allows 2.6 half-widths: a false alarm in about 10⁶."""

import numpy as np
import pytest
from scipy import stats

import tdjax
from benchmarks.exact_tails import Chain, mean_reward
from tdjax.studies.rare import rare_curve, rare_level, rare_tail, search
from tdjax.studies.rare.fit import tilts

# With stepsize 1/(t + 1), θ_T is the share of heads. The coin is bent, so the two tails differ.
HEADS, STEPS = 0.3, 120
COIN = tdjax.MRP([[1 - HEADS, HEADS]] * 2, [[0, 1]] * 2, gamma=0)
SHARE = tdjax.methods.td(lambda t: 1 / (t + 1), average="last")
PROBLEM = COIN, np.ones(2), SHARE, "param_error"
ERRORS = (np.arange(STEPS + 1) / STEPS - HEADS) ** 2


def exact(level):
    return stats.binom.pmf(np.arange(STEPS + 1), STEPS, HEADS)[level < ERRORS].sum()


def between_atoms(heads):
    return ((heads + 0.5) / STEPS - HEADS) ** 2


def agrees(found, probability):
    return bool((abs(found.estimate - probability) < 1.3 * (found.upper - found.lower)).all())


@pytest.mark.parametrize("heads", [53, 73])
def test_tails_match_the_binomial_law(heads):
    found = rare_tail(*PROBLEM, between_atoms(heads), steps=STEPS)
    assert agrees(found, exact(between_atoms(heads)))
    assert not agrees(found, exact(between_atoms(heads - 1)))
    assert found.upper - found.lower <= 0.2 * found.estimate
    assert (found.estimator, found.exact, found.note) == ("importance sampling", False, "")


def test_a_route_that_the_fit_misses_is_still_counted(monkeypatch):
    def heads_only(self, level, *_, fit=search.Fitter.fit):
        found = fit(self, level, *_)
        return tilts.Tilts(*(x[found.q[:, STEPS // 2, 1] > HEADS] for x in found))

    monkeypatch.setattr(search.Fitter, "fit", heads_only)
    level = between_atoms(55)
    found = rare_tail(*PROBLEM, level, steps=STEPS, relative_error=0.04)
    assert agrees(found, exact(level))
    assert not agrees(found, stats.binom.sf(55, STEPS, HEADS))


def queue(up, prize):
    """Seven places. A full queue pays the prize, and any other a fair coin's 0 or 1."""
    moves = [(s, min(s + 1, 6), up) for s in range(7)]
    moves += [(s, max(s - 1, 0), 1 - up) for s in range(7)]
    return Chain.of([(s, t, p / 2, prize if s == 6 else x) for s, t, p in moves for x in (0, 1)])


@pytest.mark.parametrize(
    ("up", "prize", "steps", "level"),
    [(0.05, 100, 200, 0.03), (0.05, 30, 200, 0.0612)],
    ids=["one visit", "visits and drift"],
)
def test_a_route_of_several_unlikely_steps_is_counted(up, prize, steps, level):
    problem = mean_reward(queue(up, prize), steps)
    found = rare_tail(**problem.question, level=level)
    assert agrees(found, problem.tail(level)) and found.note == ""
    assert not agrees(found, mean_reward(queue(up, 0), steps).tail(level))


def test_a_climb_between_two_resamplings_is_counted():
    """The level needs one visit to the top, so its tail is the chance of getting there."""
    up, steps = 0.01, 3000
    below = up * np.eye(6, k=1) + (1 - up) * np.eye(6)[[0, 0, 1, 2, 3, 4]]
    reached = 1 - np.linalg.matrix_power(below, steps - 1)[0].sum()
    problem = queue(up, 10**6).mrp(), np.ones(7), SHARE, "potential"
    found = rare_tail(*problem, 100, steps=steps, start=0, relative_error=0.15)
    assert agrees(found, reached) and not agrees(found, reached / 2)


def test_the_features_units_do_not_change_a_tail():
    """Every feature starts with a like part in the error, however small its unit."""
    units = np.array([1e-9, 1e-5, 1])
    mrp, phi = tdjax.chains.garnet(10, 3), tdjax.features.gaussian(10, 3) * units
    facts = tdjax.analyze(mrp, phi)
    problem = {"mrp": mrp, "phi": phi, "method": tdjax.methods.td(0.1), "steps": 30}
    problem["theta0"] = facts.theta_star + 0.05 / units
    runs = tdjax.simulate(**problem, runs=2**18, checkpoints=1, record="theta").samples.theta
    errors = ((runs.values.reshape(-1, 3) - facts.theta_star) @ phi.T) ** 2 @ facts.stationary
    found = rare_tail(**problem, statistic="value_error", level=np.quantile(errors, 0.997))
    assert abs(found.estimate / 0.003 - 1) < 0.25 and not found.exact  # 5 standard errors


def test_levels_and_curves_count_such_a_route_too():
    problem = mean_reward(queue(0.05, 100), 200)
    level = rare_level(**problem.question, delta=1e-6)
    assert problem.tail(level.estimate.item() * 1.05) < 1e-6
    assert problem.tail(level.estimate.item() / 1.05) > 1e-6
    curve = rare_curve(**problem.question, delta=1e-6)
    assert agrees(curve, [problem.tail(x) for x in curve.level.values])


def test_iid_draws_from_a_sticky_chain_follow_the_binomial_law():
    """Its π is the coin's, but along a trajectory the tail would be near 1 in 10."""
    sticky = tdjax.MRP(0.9 * np.eye(2) + 0.1 * np.array([1 - HEADS, HEADS]), [0, 1], gamma=0)
    found = rare_tail(sticky, *PROBLEM[1:], between_atoms(66), steps=STEPS, sampling="iid")
    assert agrees(found, exact(between_atoms(66))) and not agrees(found, exact(between_atoms(65)))
    assert (found.estimator, found.note) == ("importance sampling", "")


def test_a_level_that_is_settled_on_one_value_needs_no_precise_tail():
    asked = {"steps": STEPS, "relative_error": 0.001}  # far more than the work allows
    found = rare_level(
        *PROBLEM, [np.sqrt(exact(between_atoms(66)) * exact(between_atoms(67)))], **asked
    )
    assert found.to_dataarray().values == pytest.approx(ERRORS[67]) and found.note == ""


def test_a_level_at_the_largest_value_needs_no_precise_tail():
    with pytest.warns(UserWarning, match="no run went high enough"):  # and not that work ran out
        found = rare_level(*PROBLEM, 1e-9, steps=10, relative_error=0.001)
    assert found.to_dataarray().values == pytest.approx([(1 - HEADS) ** 2] * 2 + [np.inf])


def test_a_seed_decides_the_result():
    first, again, other = (rare_tail(*PROBLEM, 0.05, steps=STEPS, seed=s) for s in (1, 1, 2))
    assert first.identical(again) and first.estimate != other.estimate


def test_a_level_does_not_depend_on_the_others_that_are_asked():
    problem = COIN, np.ones(2), tdjax.methods.td(0.05, "last"), "param_error"
    both, alone = (rare_level(*problem, deltas, steps=40) for deltas in ([1e-4, 1e-6], [1e-6]))
    assert both.sel(delta=[1e-6]).equals(alone) and both.estimate.min() < alone.estimate


@pytest.mark.parametrize("delta", [0.02, 1e-10])
def test_the_level_for_delta_is_the_binomial_quantile(delta):
    found = rare_level(*PROBLEM, delta, steps=STEPS)
    assert exact(found.estimate.item() + 1e-9) <= delta < exact(found.estimate.item() - 1e-9)
    assert found.lower <= found.estimate <= found.upper < 1.1 * found.estimate
    assert found.exact == (delta == 0.02)


def test_the_curve_falls_from_one_to_delta():
    curve = rare_curve(*PROBLEM, 1e-6, steps=STEPS)
    assert curve.estimate[0] > 0.8 and curve.estimate[-1] < 1e-6
    assert curve.exact[0] and not curve.exact[-1]
    assert agrees(curve, [exact(x) for x in curve.level.values])


@pytest.mark.parametrize("steps", [3, 10])
def test_a_curve_ends_below_the_largest_possible_value(steps):
    end = rare_curve(*PROBLEM, 1e-9, steps=steps).isel(level=-1)
    assert end.level == pytest.approx((1 - HEADS) ** 2) and end.note == ""
    assert agrees(end, HEADS**steps) and not agrees(end, 0)


def test_certain_and_unreachable_levels():
    with pytest.warns(UserWarning, match="no run reached"):
        found = rare_tail(*PROBLEM, [5.0, -1.0], steps=STEPS)
    assert found.estimate.values.tolist() == [0, 1] and found.exact.all()
    assert 0 < found.upper[0] < 1e-3 and found.lower[1] > 0.999


def test_one_very_unlikely_transition_is_found():
    mrp = tdjax.MRP([[1 - 1e-11, 1e-11]] * 2, [[0, 1]] * 2, gamma=0)
    found = rare_tail(mrp, *PROBLEM[1:], (0.5 / STEPS) ** 2, steps=STEPS)
    assert agrees(found, STEPS * 1e-11) and found.upper < 1.2 * found.estimate


def test_running_out_of_time_is_reported():
    with pytest.warns(UserWarning, match="ran out|noisy"):
        found = rare_tail(*PROBLEM, 0.05, steps=STEPS, relative_error=0.001, seconds=1e-3)
    assert agrees(found, exact(0.05)) and found.note != ""


def test_a_fit_that_would_outlast_the_time_is_left_out(monkeypatch):
    monkeypatch.setattr(tilts, "SECONDS_PER_WORK", 1)
    found = rare_tail(*PROBLEM, 0.05, steps=STEPS, relative_error=0.3, seconds=600)
    assert agrees(found, exact(0.05)) and found.estimator == "splitting"


def test_a_maximum_matches_the_law_of_a_run_of_ones():
    def streak(length):
        law, reached = np.eye(length)[0], 0
        for _ in range(60):
            law, reached = (
                np.r_[law.sum() * (1 - HEADS), law[:-1] * HEADS],
                reached + law[-1] * HEADS,
            )
        return reached

    level = np.nextafter(1 - 2.0**-20, 0)
    found = rare_tail(COIN, np.ones(2), tdjax.methods.td(0.5), "sup_norm", level, steps=60)
    assert agrees(found, streak(20)) and not agrees(found, streak(21))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"statistic": "drift"}, "statistic: found 'drift'"),
        ({"level": np.nan}, "level"),
        ({"steps": 10**9}, "steps"),
        ({"relative_error": 10}, "relative_error"),
        ({"seconds": 0}, "seconds"),
        ({"mrp": tdjax.chains.lazy_ring(3000), "phi": None}, "phi: .* simulate"),
    ],
)
def test_bad_input_is_named(change, message):
    usual = dict(zip(("mrp", "phi", "method", "statistic"), PROBLEM, strict=True))
    with pytest.raises(ValueError, match=message):
        rare_tail(**usual | {"level": 0.1, "steps": 10} | change)
