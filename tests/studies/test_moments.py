import itertools

import jax
import numpy as np
import optax
import pytest

import tdjax
from tdjax import methods
from tdjax.studies.moments import moments, recursion
from tests import oracles
from tests.oracles import PHI, REWARDS, P
from tests.problem.solutions.models import ring

MRP, THETA0, START = oracles.small_mrp(), np.array([0.5, -1.0]), np.array([0.2, 0.0, 0.8])


def assert_moments(found, name, probabilities, vectors):
    np.testing.assert_allclose(found[f"{name}_mean"], probabilities @ vectors, atol=1e-13)
    covariance = np.cov(vectors.T, aweights=probabilities, bias=True)
    np.testing.assert_allclose(found[f"{name}_cov"], covariance, atol=1e-13)


@pytest.mark.parametrize("average", ["stepsize", "uniform", "tail", "last"])
@pytest.mark.parametrize("thin", [1, 2])
def test_every_average_against_enumeration(average, thin):
    method = methods.td(optax.linear_schedule(0.9, 0.1, 8), average, thin=thin)
    found = moments(MRP, PHI, method, steps=6, checkpoints=[0, 4, 5], theta0=THETA0, start=START)
    kept = np.arange(6) % thin == thin - 1
    etas = kept * (0.9 - 0.1 * (np.arange(6) // thin))
    paths, chances = map(np.array, zip(*oracles.all_paths(P, START, 6), strict=True))
    thetas = np.array(
        [
            oracles.iterates(PHI, s[:-1], s[1:], REWARDS[s[:-1], s[1:]], 0.8, etas, THETA0)
            for s in paths
        ]
    )
    assert_moments(found.sel(step=0), "theta", chances, thetas[:, 0])
    for T in (4, 5, 6):
        weights = {"stepsize": etas, "uniform": kept, "tail": kept * (np.arange(6) >= T // 2)}
        outputs = thetas[:, T]
        if average != "last":
            outputs = np.average(thetas[:, :T], 1, weights[average][:T])
        assert_moments(found.sel(step=T), "theta", chances, outputs)
        assert_moments(found.sel(step=T), "last_theta", chances, thetas[:, T])
        potential = chances @ tdjax.analyze(MRP, PHI).potential(outputs)
        assert found.potential.sel(step=T) == pytest.approx(potential, rel=1e-12)


@pytest.mark.parametrize("sampling", ["markov", "iid"])
def test_episodes_random_rewards_and_shrinkage_against_enumeration(sampling, monkeypatch):
    """In batches of two outcomes, of which the last is filled up."""
    monkeypatch.setattr(recursion, "CPU_BATCH_ENTRIES", 0)
    monkeypatch.setattr(recursion, "LEAST_BATCH", 2)
    rows = [
        (0, 1, 0.3, 1, 1),
        (0, 1, 0.2, -4, 1),
        (0, 0, 0.5, 2, 0),
        (1, 0, 0.9, 0, 1),
        (1, 1, 0.1, 3, 0),
    ]
    *columns, goes_on = np.transpose(rows)
    columns[:2], restart, phi = np.array(columns[:2], int), [0.3, 0.7], PHI[:2]
    mrp = tdjax.MRP.from_outcomes(*columns, gamma=0.9, continues=goes_on > 0, restart=restart)
    method = methods.patil_regularised(regularisation=0.7, thin=1)
    eta = method.rule(tdjax.analyze(mrp, phi), 4)[0].scale.item()
    chances, outputs = [], []
    for path in itertools.product(rows, repeat=4):
        law, chance, thetas = mrp.stationary, 1, [THETA0]
        for s, target, p, reward, on in path:
            chance, theta = chance * law[s] * p, thetas[-1]
            error = reward + (0.9 * on * phi[target] - phi[s]) @ theta
            thetas.append(theta + eta * (error * phi[s] - 0.7 * theta))
            law = law if sampling == "iid" else np.eye(2)[target] if on else restart
        chances.append(chance)
        outputs.append(np.mean(thetas[2:4], 0))
    found = moments(mrp, phi, method, steps=4, theta0=THETA0, sampling=sampling)
    assert_moments(found.isel(step=-1), "theta", np.array(chances), np.array(outputs))


def test_a_tiny_covariance_keeps_its_digits():
    found = moments(MRP, PHI, methods.td([1e-9, 1e-12], "last"), steps=50, theta0=THETA0)
    larger, smaller = found.theta_cov.isel(step=-1).values
    np.testing.assert_allclose(smaller, 1e-6 * larger, rtol=1e-5)


def test_sweeps_are_laid_out_as_in_simulate():
    mrps, stack = [MRP, MRP.with_gamma(0.5)], np.stack([PHI, PHI[::-1], PHI**2])
    found = moments(mrps, stack, methods.single_stepsize([0.5, 2]), steps=20, checkpoints=3)
    alone = moments(mrps[1], stack[2], methods.single_stepsize(0.5), steps=20, checkpoints=3)
    assert found.potential.dims == ("mrp", "features", "c", "step")
    np.testing.assert_allclose(found.potential[1, 2, 0], alone.potential)
    np.testing.assert_allclose(found.potential, found.bias + found.variance)


@pytest.mark.filterwarnings("error")
def test_overflow_is_infinite():
    assert moments(MRP, PHI, methods.td(50.0), steps=2000).potential[-1] == np.inf


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_the_engine_at_a_long_horizon(dtype):
    """Each of 42 means within 6 standard errors: a false alarm has probability about 1e-6."""
    mrp, options = (
        tdjax.MRP(0.3 * P + 0.7 * np.eye(3), REWARDS, 0.8),
        {"steps": 100_000, "checkpoints": 4},
    )
    both = [methods.single_stepsize(0.2), methods.td(0.05, "tail")]
    result = tdjax.simulate(mrp, PHI, both, runs=1024, dtype=dtype, record="theta", **options)

    def scores(sampling):
        exact = moments(mrp, PHI, both, sampling=sampling, **options).isel(step=[1, 2, 3])
        pairs = {"theta": "theta_mean", "last_theta": "last_theta_mean"}
        for name in ("potential", "param_error", "value_error", *pairs):
            samples = result.samples[name].isel(step=[1, 2, 3]).astype(float)
            gap = samples.mean("run") - exact[pairs.get(name, name)]
            yield float(abs(gap / samples.std("run")).max() * 32)

    assert max(scores("markov")) < 6
    assert max(scores("iid")) > 10  # The test can see what the sampling does.


@pytest.mark.parametrize(
    "method", [methods.td(0.1, radius=1), methods.td(optax.adam(0.1)), methods.liu_mean_adjusted()]
)
def test_a_method_that_is_not_linear_is_refused(method):
    with pytest.raises(ValueError, match=r"^method:.*linear"):
        moments(MRP, PHI, method, steps=10)


def test_too_much_is_refused():
    with pytest.raises(ValueError, match=r"^steps:.*limit"):
        moments(MRP, PHI, methods.td(0.1), steps=10**12)
    with pytest.raises(ValueError, match=r"^phi:.*limit"):
        moments(tdjax.chains.garnet(400), None, methods.td(0.1), steps=10)


def test_on_a_tpu_the_host_does_the_float64_work(monkeypatch):
    settings = set()

    def schedule(t):
        settings.add((jax.config.jax_default_device, jax.config.jax_enable_x64))
        return 1 / (t + 2)

    expected = moments(MRP, PHI, methods.td(schedule), steps=6)
    assert settings == {(None, True)}
    settings.clear()
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    assert moments(MRP, PHI, methods.td(schedule), steps=6).identical(expected)
    assert settings == {("cpu", True)}


@pytest.mark.parametrize("sampling", ["markov", "iid"])
def test_ratios_noise_a_random_start_and_dependent_features_against_enumeration(sampling):
    """Two moments see no difference between a normal draw and a fair sign."""
    mrp, phi = ring(exits=True), np.c_[PHI, PHI.sum(1)]
    mean, scale, eta = np.array([0.5, -1, 2]), np.array([0.3, 0, 2]), 0.4
    signs = np.array([*itertools.product([-1, 1], repeat=6)])
    chances, outputs = [], []
    for path in itertools.product([*zip(*mrp.outcomes, strict=True)], repeat=3):
        law, chance, theta = mrp.stationary, 1 / len(signs), mean + scale * signs[:, :3]
        thetas = [theta]
        for (s, target, p, reward, on, ratio, _), sign in zip(path, signs[:, 3:].T, strict=True):
            error = reward + 1.5 * sign + theta @ (0.9 * on * phi[target] - phi[s])
            thetas.append(theta := theta + eta * ratio * np.outer(error, phi[s]))
            chance *= law[s] * p
            law = law if sampling == "iid" else np.eye(3)[target if on else 0]
        chances.append(np.full(len(signs), chance))
        outputs.append([np.mean(thetas[:3], 0), theta])
    chances, (averages, lasts) = np.concatenate(chances), np.concatenate(outputs, 1)

    noisy = mrp.with_noise(1.5 / np.sqrt(2), df=4)
    options = {"steps": 3, "theta0": tdjax.normal(mean, scale), "sampling": sampling}
    found = moments(noisy, phi, methods.td(eta), **options).isel(step=-1)
    assert_moments(found, "theta", chances, averages)
    assert_moments(found, "last_theta", chances, lasts)
    msve = chances @ (averages @ phi.T - mrp.value) ** 2 @ mrp.stationary
    assert found.true_error == pytest.approx(msve) and "param_error" not in found


def test_the_engine_off_policy_with_noise_and_a_random_start():
    """Each of 9 means within 6 standard errors: a false alarm has probability about 1e-7."""
    mrp, method, start = ring(exits=True).with_noise(4), methods.td(0.1, "last"), tdjax.normal(1, 2)
    options = {"steps": 30, "checkpoints": [1, 5], "theta0": start}
    samples = tdjax.simulate(mrp, PHI, method, runs=40_000, record="errors", **options).samples

    def score(mrp, **changed):
        exact = moments(mrp, PHI, method, **options | changed)
        errors = samples[["param_error", "true_error", "bellman_error"]]
        return float(abs((errors.mean("run") - exact) / errors.std("run")).to_array().max() * 200)

    assert score(mrp) < 6
    assert min(score(mrp.with_noise(0)), score(mrp, theta0=[1, 1])) > 10


def test_baird_has_only_the_errors_that_have_a_meaning():
    baird, features = tdjax.chains.baird(), tdjax.features
    options = {"steps": 3, "checkpoints": [0], "theta0": features.baird_theta0()}
    found = moments(baird, features.baird(), methods.td(0.1), **options)
    assert found.bellman_error[0] == pytest.approx(67.5915, rel=1e-5)
    assert not {"potential", "bias", "param_error"} & set(found)


def gradient_step(x, phi, reward, next_phi, discount, ratio, eta):
    """TDRC with κ = 2 and β = 0.5."""
    theta, w = x[:2], x[2:]
    delta = ratio * (reward + (discount * next_phi - phi) @ theta)
    move = delta * phi - ratio * discount * (phi @ w) * next_phi
    return x + eta * np.r_[move, 2 * ((delta - phi @ w) * phi - 0.5 * w)]


def average_reward_step(x, phi, reward, next_phi, discount, ratio, eta):
    theta, excess = x[:2], reward - x[2]
    return x + eta * np.r_[(excess + (next_phi - phi) @ theta) * phi, 2 * excess]


def odd_step(x, phi, reward, next_phi, discount, ratio, eta):
    """The reward's noise multiplies θ, and a move does not vanish with η."""
    return x + eta * reward * x[::-1] + (next_phi - phi @ x) / 3


def odd(theta, memory, z, eta):
    return eta * z.reward * theta[::-1] + (z.next_phi - z.phi @ theta) / 3, memory


EPISODES = tdjax.MRP.from_outcomes(
    *ring(exits=True).outcomes[:4], gamma=0.9, continues=np.arange(6) < 5, restart=[0.3, 0.7, 0]
)


@pytest.mark.parametrize(
    ("mrp", "method", "step", "memory", "thin"),
    [
        (ring(exits=True), methods.tdrc(0.4, "last", kappa=[1, 2], beta=0.5), gradient_step, 2, 1),
        (EPISODES, methods.average_reward_td(0.4, "last", kappa=2), average_reward_step, 1, 1),
        (EPISODES, methods.custom(odd, 0.4, "last", thin=2), odd_step, 0, 2),
    ],
)
def test_other_affine_methods_against_enumeration(mrp, method, step, memory, thin):
    """The noise is a fair sign, and each ending is split over the states that follow it."""
    paths = [(p, s, np.r_[THETA0, np.zeros(memory)]) for s, p in enumerate(START) if p]
    outcomes = [*zip(*mrp.unrolled_outcomes(), strict=True)]
    for t in range(4):
        paths = [
            (chance * p / 2, target, x if (t + 1) % thin else step(x, *z, ratio, 0.4))
            for chance, state, x in paths
            for source, target, p, reward, on, ratio, _ in outcomes
            if source == state
            for z in [(PHI[source], reward + sign, PHI[target], 0.9 * on) for sign in (-1, 1)]
        ]
    chances, _, ends = map(np.array, zip(*paths, strict=True))
    found = moments(mrp.with_noise(1), PHI, method, steps=4, theta0=THETA0, start=START)
    assert_moments(
        found.isel(step=-1, kappa=-1, missing_dims="ignore"), "theta", chances, ends[:, :2]
    )


def test_each_implicit_stepsize_is_measured_from_its_own_root():
    found = moments(MRP, PHI, methods.implicit_td([0.5, 4], "last"), steps=400, sampling="iid")
    assert abs(found.theta_mean[0, -1] - found.theta_mean[1, -1]).max() > 0.01
    np.testing.assert_allclose(found.bias[:, -1], 0, atol=1e-12)


def own(step, **options):
    return methods.custom(lambda theta, m, z, eta: (eta * step(theta, z), m), 0.1, **options)


def test_a_step_may_be_nan_where_no_run_goes():
    """The terminal state's features are 0, and the others have length 1."""
    walk = tdjax.MRP([[0.5, 0.3, 0.2], [0.6, 0.4, 0], [0, 0, 0]], [1, -2, 0], 0.9, episodic=True)
    normalised = own(
        lambda theta, z: (
            (z.reward + (z.discount * z.next_phi - z.phi) @ theta) * z.phi / z.phi.sum()
        ),
        fixed_point="td",
    )
    found = moments(walk, np.eye(3, 2), [normalised, methods.td(0.1)], steps=5).potential
    assert np.isfinite(found).all()
    np.testing.assert_allclose(*found)


def test_a_step_is_checked_for_each_size_of_theta():
    method = own(lambda theta, z: z.phi - theta ** (len(theta) - 1))
    with pytest.raises(ValueError, match="affine in θ"):
        moments(MRP, {"two": PHI, "three": np.eye(3)}, method, steps=5)


@pytest.mark.parametrize(
    ("method", "reason"),
    [
        ([methods.td(0.1), methods.tdc(0.1, lam=0.5)], "trace"),
        (methods.etd(0.1), "trace"),
        (methods.lstd(), "output"),
        (methods.richardson_romberg(methods.td(0.1)), "extrapolates"),
        (methods.q_learning(0.1), "affine in θ"),
        (own(lambda theta, z: z.phi - theta * jax.lax.stop_gradient(theta)), "affine in θ"),
        (own(lambda theta, z: z.reward**2 * z.phi), "noisy reward"),
        (own(lambda theta, z: z.uniform * z.phi), "z.uniform"),
        (own(lambda theta, z: z.phi, memory=lambda theta: theta), "memory"),
    ],
)
def test_other_algorithms_are_refused(method, reason):
    with pytest.raises(ValueError, match=f"^method:.*{reason}"):
        moments(ring().with_noise(1), None, method, steps=10)


def test_infinite_variance_is_refused():
    with pytest.raises(ValueError, match="infinite variance"):
        moments(MRP.with_noise(1, df=2), PHI, methods.td(0.1), steps=10)
