"""Runs against a plain NumPy loop on the same path, in each packing."""

import tracemalloc
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import tdjax
from tdjax.engine.dispatch import dispatch
from tdjax.engine.experiment import Experiment
from tdjax.engine.scheduling.runner import Runner
from tdjax.methods import Method, single_stepsize, td
from tdjax.methods.rule import Rule
from tdjax.methods.schedules import Decay
from tdjax.results.samples import Samples
from tests import oracles

STEPS = 150


def garnet(states=40):
    return tdjax.chains.garnet(states, branching=3, gamma=0.8, seed=3)


def assert_matches_loop(result, run, facts, etas, average, select=None, rtol=1e-9, **options):
    path = tdjax.simulate(
        facts.mrp, np.ones(facts.mrp.n_states), td(0.1), steps=STEPS, runs=1, seed=result.seed
    ).replay(run)
    phi = facts.phi.toarray() if sparse.issparse(facts.phi) else facts.phi
    thetas = oracles.replayed_iterates(path, facts.mrp, phi, etas, **options)
    got = result.samples.sel(run=run).isel(select or {})
    steps = got.step.values
    outputs = np.array([oracles.output(thetas, etas, average, t) for t in steps])
    errors = outputs - facts.theta_star
    expected = {
        "theta": outputs,
        "last_theta": thetas[steps],
        "sup_norm": np.maximum.accumulate(np.linalg.norm(thetas, axis=1))[steps],
        "potential": facts.potential(outputs),
        "param_error": (errors**2).sum(1),
        "value_error": (errors @ phi.T) ** 2 @ facts.stationary,
    }
    for name, values in expected.items():
        np.testing.assert_allclose(got[name], values, rtol=rtol, atol=rtol, err_msg=name)


@pytest.mark.parametrize(
    ("dim", "runs", "average", "dtype"),
    [
        (1, 200, "uniform", "float64"),
        (3, 5, "stepsize", "float64"),
        (8, 200, "tail", "float64"),
        (8, 200, "stepsize", "float32"),
        (19, 70, "last", "float64"),
        (19, 70, "tail", "float32"),
        (33, 70, "tail", "float32"),
        (150, 3, "stepsize", "float64"),
        (530, 3, "uniform", "float64"),
    ],
)
def test_dense_features(dim, runs, average, dtype):
    mrp = garnet(max(40, 2 * dim))
    phi, theta0 = tdjax.features.gaussian(mrp.n_states, dim), np.linspace(-1, 0.5, dim)
    method = td(lambda t: 0.9 / (1 + t) ** 0.3, average)
    result = tdjax.simulate(
        mrp, phi, method, steps=STEPS, runs=runs, seed=5, theta0=theta0, dtype=dtype, record="theta"
    )
    assert result.samples.potential.dtype == dtype
    etas, rtol = 0.9 / (1 + np.arange(STEPS)) ** 0.3, 1e-9 if dtype == "float64" else 1e-4
    facts = tdjax.analyze(mrp, phi)
    assert_matches_loop(result, runs - 1, facts, etas, average, rtol=rtol, theta0=theta0)


@pytest.mark.parametrize(("average", "dtype"), [("tail", "float64"), ("stepsize", "float32")])
def test_sparse_features_with_short_long_and_full_rows(average, dtype, monkeypatch):
    monkeypatch.setattr("tdjax.engine.experiment.SPARSE_COST", 1)
    mrp, rng = garnet(90), np.random.default_rng(0)
    phi = np.eye(90, 70) + np.eye(90, 70, -11) * rng.normal(size=(90, 1))
    phi[5::9, 20:32], phi[mrp.stationary.argmax()] = rng.normal(size=(10, 12)) / 4, 0.1
    options = {"theta0": rng.normal(size=70)}
    result = tdjax.simulate(
        mrp,
        sparse.csr_array(phi),
        td([0.1, 0.2], average),
        steps=STEPS,
        runs=9,
        dtype=dtype,
        record="theta",
        **options,
    )
    options |= {"select": {"stepsize": 1}, "rtol": 1e-9 if dtype == "float64" else 1e-4}
    assert_matches_loop(result, 6, tdjax.analyze(mrp, phi), [0.2] * STEPS, average, **options)


def test_an_episodic_task_with_tabular_features():
    mrp = tdjax.MRP.from_gymnasium("CliffWalking-v1")
    result = tdjax.simulate(mrp, None, td(0.5), steps=STEPS, runs=9, record="theta")
    assert_matches_loop(result, 2, tdjax.analyze(mrp), [0.5] * STEPS, "stepsize")


def test_every_axis_of_a_sweep_lands_in_its_place():
    mrps, c = [garnet(), garnet().with_gamma(0.0)], [0.3, 1.0, 2.0]
    phi = tdjax.features.gaussian(40, 3, count=17) * np.linspace(1, 2, 17)[:, None, None]
    result = tdjax.simulate(mrps, phi, single_stepsize(c), steps=STEPS, runs=21, record="theta")
    assert result.samples.potential.dims == ("mrp", "features", "c", "run", "step")
    for m, f, v, run in [(0, 0, 0, 0), (1, 16, 2, 20), (0, 9, 1, 8)]:
        facts = tdjax.analyze(mrps[m], phi[f])
        etas = oracles.paper_stepsizes(STEPS, 1 / (c[v] * facts.tau_mix * facts.phi_inf**2))
        assert_matches_loop(result, run, facts, etas, "stepsize", {"mrp": m, "features": f, "c": v})


def test_features_of_different_widths_share_a_sweep():
    mrp, phi = garnet(), [tdjax.features.gaussian(40, dim) for dim in (2, 5)]
    both = tdjax.simulate(mrp, phi, td(0.2), steps=STEPS, runs=5).samples
    narrow = tdjax.simulate(mrp, phi[0], td(0.2), steps=STEPS, runs=5).samples
    np.testing.assert_allclose(both.isel(features=0).to_dataarray(), narrow.to_dataarray())


@pytest.mark.parametrize("runs", [4, 200])
def test_projection(runs):
    mrp, phi = garnet(), tdjax.features.gaussian(40, 8)
    method = td(0.9, "uniform", radius=[0.3, 50])
    result = tdjax.simulate(mrp, phi, method, steps=STEPS, runs=runs, record="theta")
    assert result.samples.sup_norm.sel(radius=0.3).max() == pytest.approx(0.3)
    facts = tdjax.analyze(mrp, phi)
    assert_matches_loop(result, 3, facts, [0.9] * STEPS, "uniform", {"radius": 0}, radius=0.3)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_sparse_features_are_projected_and_shrunk_as_dense_ones_are(dtype, monkeypatch):
    method = tdjax.methods.patil_regularised(regularisation=0.3, thin=2, radius=[0.15, 9])
    options = {"steps": STEPS, "runs": 9, "theta0": np.linspace(0, 0.1, 40), "dtype": dtype}
    sparse_steps = tdjax.simulate(garnet(), None, method, **options).samples
    monkeypatch.setattr("tdjax.engine.experiment.SPARSE_COST", 100)
    dense_steps = tdjax.simulate(garnet(), None, method, **options).samples
    rtol = 1e-9 if dtype == "float64" else 1e-4
    np.testing.assert_allclose(sparse_steps.to_dataarray(), dense_steps.to_dataarray(), rtol=rtol)
    assert not np.allclose(*sparse_steps.potential)


@pytest.mark.parametrize("dim", [8, 40, None])
def test_tiles_stretches_threads_and_first_run_change_no_bit(dim, monkeypatch):
    mrp, phi = garnet(50), dim and tdjax.features.gaussian(50, dim)

    def final(runs=200, **options):
        options |= {"steps": STEPS, "runs": runs, "seed": 9}
        result = tdjax.simulate(mrp, phi, td(0.3, "tail", thin=3), **options)
        return result.samples.sel(run=slice(190, 199), step=STEPS).to_dataarray()

    expected = final()
    others = [final(threads=1), final(threads=5), final(runs=11, first_run=189)]
    np.testing.assert_allclose(final(checkpoints=[0, 7, 8, 75, 149]), expected, rtol=1e-12)
    monkeypatch.setattr(Runner, "stretch_steps", lambda *_: 13)
    for other in [*others, final()]:
        np.testing.assert_array_equal(other, expected)


@pytest.mark.parametrize(
    ("tabular", "dtype"),
    [(False, "float64"), (False, "float32"), (True, "float64"), (True, "float32")],
)
def test_a_tail_average_forgets_a_huge_transient(tabular, dtype):
    mrp = tdjax.chains.garnet(20, 20, gamma=0.5)
    phi = np.eye(20) if tabular else np.random.default_rng(0).normal(size=(20, 8))
    spike = 1e17 if dtype == "float64" else 1e10
    method = td(lambda t: (0.5 if tabular else 0.05) + spike * (t == 30), "tail")
    result = tdjax.simulate(mrp, phi, method, steps=20_000, runs=1, dtype=dtype, record="theta")
    path = result.replay(0)
    assert 1 / np.finfo(dtype).eps < path.sup_norm[-1] < np.inf
    expected = path.theta.values[10_000:20_000].mean(0, dtype=float)
    assert abs(expected).max() < 10
    for output in result.samples.theta[0, -1], path.output[-1]:
        np.testing.assert_allclose(output, expected, atol=1000 * np.finfo(dtype).eps)


@settings(max_examples=15)
@given(st.lists(st.integers(0, STEPS), min_size=1, max_size=12))
def test_a_tail_average_at_any_checkpoints(checkpoints):
    mrp, phi = garnet(), tdjax.features.gaussian(40, 3)
    options = {"checkpoints": np.resize(checkpoints, 12), "record": "theta"}
    experiment = Experiment.of(mrp, phi, td(0.2, "tail"), steps=STEPS, **options)
    samples = Samples(replace(experiment, stops=13), range(1))  # so that all share their code
    dispatch(samples.experiment, 0, samples.runs, samples.add)
    thetas = tail_path().theta.values
    expected = [thetas[t // 2 : max(t, 1)].mean(0) for t in experiment.checkpoints]
    np.testing.assert_allclose(samples.labelled().theta[0], expected, atol=1e-13)


@cache
def tail_path():
    phi = tdjax.features.gaussian(40, 3)
    return tdjax.simulate(garnet(), phi, td(0.2, "last"), steps=STEPS, runs=1).replay(0)


def test_a_sparse_average_in_float32_counts_a_late_short_spike():
    mrp = tdjax.MRP(np.full((20, 20), 0.05), np.arange(400.0).reshape(20, 20), gamma=0)
    method = td(lambda t: 0.5 + 1e9 * (t == 99_000), "uniform")
    result = tdjax.simulate(mrp, None, method, steps=10**5, runs=1, dtype="float32", record="theta")
    thetas = result.replay(0).theta.values[:-1]
    np.testing.assert_allclose(result.samples.theta[0, -1], thetas.mean(0, dtype=float), rtol=1e-5)


def test_each_matrix_of_a_stack_has_every_number_of_its_own_rule():
    def recipe(given):
        size = given.phi_inf
        return Rule(0.02, Decay(rate=size / 100), thin=1 + (size > 2.5), shrinkage=size**2)

    phi, method = tdjax.features.gaussian(40, 4), Method("mine", {}, recipe)
    stack = [phi, 2 * phi, 2 * phi[::-1], 3 * phi]
    together = tdjax.simulate(garnet(), stack, method, steps=STEPS, runs=3).samples
    for index, matrix in enumerate(stack):
        alone = tdjax.simulate(garnet(), matrix, method, steps=STEPS, runs=3).samples
        np.testing.assert_allclose(
            together.isel(features=index).to_dataarray(), alone.to_dataarray()
        )


def test_one_full_row_costs_only_its_own_non_zeros():
    n = 20_000
    phi = sparse.vstack([sparse.eye_array(n - 1, n), np.full((1, n), n**-0.5)], "csr")
    mrp = tdjax.MRP(sparse.eye_array(n, k=1) + sparse.eye_array(n, k=1 - n), np.ones(n), gamma=0.5)
    tracemalloc.start()
    result = tdjax.simulate(mrp, phi, td(0.5, "last"), steps=9, runs=2, start=n - 3, record="theta")
    peak, _ = tracemalloc.get_traced_memory()[1], tracemalloc.stop()
    last, facts = result.samples.isel(run=0, step=-1), tdjax.analyze(mrp, phi)
    assert peak < 3e8 and last.theta.all()
    assert last.potential == pytest.approx(facts.potential(last.theta.values), rel=1e-9)


def test_a_diverged_run_is_infinite_from_then_on_and_spares_the_others():
    mrp, phi = garnet(), tdjax.features.gaussian(40, 8)
    for dtype in ("float64", "float32"):
        result = tdjax.simulate(mrp, phi, td([0.1, 1e6]), steps=STEPS, runs=200, dtype=dtype)
        assert result.diverged.isel(step=-1).values.tolist() == [0, 200]
        values = result.samples.to_dataarray()
        assert not values.isnull().any() and np.isfinite(values.isel(stepsize=0)).all()
        assert (values.isel(stepsize=1, step=-1) == np.inf).all()
        assert (result.diverged.diff("step") >= 0).all() and not result.diverged.isel(step=0).any()


def test_float32_keeps_a_million_tiny_steps_and_their_average():
    mrp = tdjax.MRP([[1.0]], [2.0], gamma=0)
    options = {"steps": 10**6, "runs": 1, "theta0": [1.0], "record": "theta", "dtype": "float32"}
    final = tdjax.simulate(mrp, None, td(1e-8), **options).samples.isel(step=-1).squeeze()
    assert final.last_theta - 1 == pytest.approx(-np.expm1(-0.01), rel=1e-4)
    assert final.theta - 1 == pytest.approx(1 + np.expm1(-0.01) / 0.01, rel=1e-4)


def test_the_true_and_the_bellman_error():
    for mrp, phi in [(garnet(), tdjax.features.gaussian(40, 3)), (garnet(60), np.eye(60, 50))]:
        result = tdjax.simulate(mrp, phi, td(0.2), steps=STEPS, runs=4, record=["theta", "errors"])
        got, pi = result.samples.isel(run=1), mrp.stationary
        values = got.theta.values @ phi.T
        backed_up = mrp.mean_reward + mrp.gamma * values @ mrp.chain.continuing.T
        projection = phi @ np.linalg.solve(phi.T * pi @ phi, phi.T * pi)
        np.testing.assert_allclose(got.true_error, (values - mrp.value) ** 2 @ pi)
        np.testing.assert_allclose(got.bellman_error, (values - backed_up @ projection.T) ** 2 @ pi)


def test_the_largest_problem_decides_whether_an_unasked_bellman_error_is_too_slow(monkeypatch):
    monkeypatch.setattr("tdjax.engine.checking.measures.MAX_UNASKED_BELLMAN", 2)
    mrp = oracles.small_mrp()  # With a repeated column θ* is not unique, so errors are added.
    twice = {"narrow": oracles.PHI[:, [0, 0]], "wide": oracles.PHI[:, [0, 1, 1]]}
    assert "bellman_error" in Experiment.of(mrp, twice["narrow"], td(0.1), steps=1).errors
    assert "slow" in Experiment.of(mrp, twice, td(0.1), steps=1).left_out["bellman_error"]
