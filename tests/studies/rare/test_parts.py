import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import tdjax
from tdjax.studies.rare.budget import Budget
from tdjax.studies.rare.cell.event import Event
from tdjax.studies.rare.cell.grid import Grid, block_bounds
from tdjax.studies.rare.cell.visits import Visits
from tdjax.studies.rare.evidence import Evidence
from tdjax.studies.rare.runs.sampling import TILTED_UNIT, Crossings, Sample
from tdjax.studies.rare.search import Search
from tdjax.studies.rare.splitting.focus import Focus, Movement
from tdjax.studies.rare.splitting.forecast import stages_of
from tdjax.studies.rare.splitting.resampling import resample
from tests import oracles


def by_splitting(search, populations, floor, level, focus=None):
    """The estimate from split runs alone, and its standard error."""
    sample = search.sampler.split(search.untilted, populations, floor, level, focus=focus)
    hits = sample.crossings.at(level)
    estimates = np.bincount(hits.unit, hits.weight, populations)
    return estimates.mean(), stats.sem(estimates)


def test_tilted_and_split_runs_both_match_enumeration():
    steps, start, theta0 = 8, np.array([0.7, 0.1, 0.2]), [0.5, -1.0]
    method, mrp = tdjax.methods.td(0.3, average="tail"), oracles.small_mrp()
    event = Event.of(mrp, oracles.PHI, method, "potential", steps, theta0=theta0, start=start)
    etas, values, masses = np.full(steps, 0.3), [], []
    for path, mass in oracles.all_paths(oracles.P, start, steps):
        moves = path[:-1], path[1:]
        thetas = oracles.iterates(oracles.PHI, *moves, oracles.REWARDS[moves], 0.8, etas, theta0)
        values.append(oracles.output(thetas, etas, "tail", steps))
        masses.append(mass)
    values, masses = event.facts.potential(np.array(values)), np.array(masses)
    order = np.argsort(-values)
    level = values[order][np.searchsorted(masses[order].cumsum(), 3e-4)] * (1 - 1e-9)
    truth = masses[values > level].sum()

    budget = Budget.of(event, 0.05, None)
    with np.errstate(all="ignore"):
        search = Search(event, 0)
        weighing = search.gather([level], level, budget).weigh(level)
    assert weighing.covered.estimate > 0.9 * weighing.total.estimate
    both = (weighing.total.estimate, weighing.total.half_width / 2)
    focus = Focus.of(search.movement, search.sampler.setting.stages.last, event.radius(level), 0.01)
    crowded = by_splitting(search, 100, truth, level, focus._replace(opening=2))
    for estimate, error in both, by_splitting(search, 300, truth, level), crowded:
        assert abs(estimate - truth) < 5.2 * error < truth / 3  # a false alarm in about 10⁶


@pytest.mark.parametrize(
    ("episodic", "method", "statistic", "sampling"),
    [
        (False, tdjax.methods.liu_mean_adjusted(), "value_error", "markov"),
        (True, tdjax.methods.td(optax.adam(0.1), thin=2), "sup_norm", "markov"),
        (True, tdjax.methods.td(optax.adam(0.1), thin=2), "sup_norm", "iid"),
    ],
)
def test_split_runs_follow_the_engine(episodic, method, statistic, sampling):
    mrp = tdjax.MRP(
        [[0.2, 0.7, 0.1], [0.3, 0.3, 0.4], [0, 0, 1]], [1, -2, 0], 0.7, episodic=True, restart=1
    )
    problem = mrp if episodic else oracles.small_mrp(), oracles.PHI, method
    plain = tdjax.simulate(*problem, steps=30, runs=50_000, checkpoints=1, sampling=sampling)
    plain = plain.samples[statistic]
    search = Search(Event.of(*problem, statistic, 30, sampling=sampling), 0)
    level = float(plain.quantile(0.97)) * (1 + 1e-9)
    estimate, error = by_splitting(search, 64, 0.01, level)
    share = float((plain > level).mean())
    allowed = 5.5 * np.hypot(error, np.sqrt(share / 50_000))  # 10⁻⁶
    assert abs(estimate - share) < allowed < share / 3


@given(st.integers(0, 10**6))
def test_resampling_keeps_every_run_s_expected_weight(seed):
    random = np.random.default_rng(seed)
    scores, weight = random.integers(4, size=(2, 8)).astype(float), random.uniform(0.1, 2, 8)
    depth = random.choice(np.uint32([0, 1, 15]), 8)
    *scores, depth, weight = (np.tile(x, (4000, 1)) for x in (*scores, depth, weight))
    parent, factor = resample(scores, depth, weight, 0.01, np.arange(0.5, 4000) / 4000)
    assert (parent // 8 == np.arange(len(parent)) // 8).all()  # Populations stay apart.
    kept = np.bincount(parent % 8, factor, 8) / 4000
    np.testing.assert_allclose(kept, 1, rtol=0.02)


@given(st.integers(1, 3000), st.integers(4, 200), st.sampled_from(["uniform", "tail", "last"]))
def test_coarse_blocks_keep_the_mean_dynamics(steps, count, average):
    method = tdjax.methods.td(0.01, average)
    event = Event.of(oracles.small_mrp(), oracles.PHI, method, "potential", steps, start=0)
    bounds = block_bounds(event, count)
    grid, A, b = Grid.of(event, bounds), event.facts.A, event.facts.b
    assert bounds[:2].tolist() == [0, 1] and bounds[-1] == steps + 1 and len(bounds) <= count + 2
    assert (grid.early + grid.late).sum() == pytest.approx(1)
    theta = np.zeros(2)
    for eta, repeat in zip(grid.stepsize, grid.repeat, strict=True):
        theta = theta + eta * repeat @ (b - A @ theta)
    left = np.linalg.matrix_power(np.eye(2) - 0.01 * A, steps) @ event.facts.theta_star
    np.testing.assert_allclose(theta, event.facts.theta_star - left, atol=1e-10)


def hits(estimates, ratio, each=TILTED_UNIT):
    """A sample in which each unit's estimate is made of so many equal crossings of level 0."""
    units = np.repeat(np.arange(len(estimates)), each)
    ones, weights = np.ones(len(units)), estimates[units] / each
    crossings = Crossings(-ones, ones, weights, ratio * ones, ones, units, ones, ones)
    return Sample(crossings, len(estimates))


def test_heavy_weights_that_splitting_overlooks_still_count():
    noise = np.random.default_rng(0).uniform(0.9, 1.1, 256)
    found = Evidence(hits(1e-9 * noise, 32e-9, each=1), hits(0.5e-9 * noise[:16], 1e-9)).weigh(0)
    assert found.total.lower < 1e-9 * noise.mean() < found.total.upper


def test_disagreement_widens_the_interval_to_cover_both():
    noise = np.random.default_rng(0).uniform(0.9, 1.1, 256)
    tilted = hits(1e-9 * noise, 1e-9)
    agreed = Evidence(tilted, hits(1e-9 * noise[:16], 1e-9)).weigh(0).answer
    assert not agreed.note and agreed.upper < 1.02e-9
    split = Evidence(tilted, hits(3e-9 * noise[:16], 1e-9)).weigh(0).answer
    assert "covers both" in split.note and split.lower < 1e-9 < 3e-9 < split.upper
    unchecked = Evidence(tilted, hits(0 * noise[:16], 1e-9)).weigh(0).answer
    assert "could not check" in unchecked.note and unchecked.upper == 1


@pytest.mark.parametrize("sampling", ["markov", "iid"])
def test_the_forecast_of_large_steps_is_the_conditional_mean(sampling):
    steps, theta0, stepsize = 5, np.array([0.5, -1.0]), 0.9
    method, P = tdjax.methods.td(stepsize, "uniform"), oracles.P
    event = Event.of(
        oracles.small_mrp(), oracles.PHI, method, "potential", steps, sampling=sampling
    )
    stages, etas = stages_of(event, block_bounds(event, 64)), np.full(steps, stepsize)
    if sampling == "iid":  # Independent steps keep the mean on the mean dynamics.
        thetas = [theta0]
        for _ in etas:
            thetas.append(thetas[-1] + stepsize * (event.facts.b - event.facts.A @ thetas[-1]))
        mean = oracles.output(np.array(thetas), etas, "uniform", steps)
    else:
        mean = 0
        for path, mass in oracles.all_paths(P, np.eye(3)[0], steps):
            moves = path[:-1], path[1:]
            thetas = oracles.iterates(
                oracles.PHI, *moves, oracles.REWARDS[moves], 0.8, etas, theta0
            )
            mean += mass * oracles.output(thetas, etas, "uniform", steps)
    centre, factor, _ = event.norm
    forecast = stages.slope[0, 0, 0] @ theta0 + stages.offset[0, 0, 0]
    np.testing.assert_allclose(forecast, (mean - centre[:-1]) @ factor[:-1])


@pytest.mark.parametrize(
    ("stay", "pay", "followed"), [(0, 1, False), (0, 30, True), (0.7, 1, True)]
)
def test_a_rare_state_is_followed_only_if_it_holds_the_chain_or_pays_much(stay, pay, followed):
    mrp = tdjax.MRP([[0.5, 0.5, 0], [0.5, 0.5 - 1e-4, 1e-4], [1 - stay, 0, stay]], [0, 1, pay], 0)
    event = Event.of(mrp, np.ones(3), tdjax.methods.td(0.1), "potential", 500)
    assert Visits.of(event).depth.any() == followed


def test_a_focus_needs_a_tail_that_is_roughly_normal():
    variance = np.r_[0, 0.8, np.full(40, 0.2 / 40)]
    movement = Movement(np.zeros(1), variance[:, None, None])
    ends = np.r_[2:21, np.geomspace(21, 1000, 22)]
    focus = Focus.of(movement, ends, 6, 2 * stats.norm.sf(6))
    forecasts = np.array([[0.0], [-4], [5], [7]])
    bounds = focus.outlooks[1].log_chance(forecasts)
    assert focus.opening and (np.diff(bounds) > 0).all()
    assert (bounds > stats.norm.logsf(6 - abs(forecasts[:, 0]), scale=0.2**0.5)).all()
    assert Focus.of(movement, ends, 60, 1e-9) is None and Focus.of(movement, ends, 2, 1e-9) is None
