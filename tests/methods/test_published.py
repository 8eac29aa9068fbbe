"""Every published method against one plain NumPy loop, with its numbers worked out afresh."""

from dataclasses import replace
from math import ceil, log, log2, sqrt

import jax
import numpy as np
import pytest
from scipy import sparse

import tdjax
from tdjax import methods
from tests.oracles import PHI, REWARDS, P, paper_stepsizes, small_mrp

T, GAMMA, THETA0 = 300, 0.8, np.array([0.7, -0.4])
STACK = np.array([2 * PHI, PHI[::-1] * [0.5, 0.2]])  # Neither has φ∞ = 1.
PI = np.linalg.matrix_power(P, 500)[0]
MEAN_REWARD = (P * REWARDS).sum(1)
VALUE = np.linalg.solve(np.eye(3) - GAMMA * P, MEAN_REWARD)
TAU = small_mrp().tau_mix

OVERRIDDEN = {
    "bhandari_fast(omega=0.5, radius=0.9)": methods.bhandari_fast(omega=0.5, radius=0.9),
    "li(tuned_for='iid', phi_inf=1)": methods.li(tuned_for="iid", phi_inf=1),
    "patil_regularised(regularisation=0.7, delta=0.05, thin=2)": methods.patil_regularised(
        regularisation=0.7, thin=2
    ),
    "patil(delta=0.5, tau=1, radius=0.8)": methods.patil(delta=0.5, tau=1, radius=0.8),
    "sun(stepsize=0.3, momentum=0.9, epsilon=2, radius=1)": methods.sun(
        0.3, momentum=0.9, epsilon=2, radius=1
    ),
}
CASES = {method.name: method for method in methods.published()} | OVERRIDDEN


def solved(phi):
    A = phi.T * PI @ (phi - GAMMA * P @ phi)
    return A, np.linalg.solve(A, phi.T * PI @ MEAN_REWARD)


def srikant_stepsize(phi, unit):
    A, star = solved(phi)
    lyapunov = np.kron(A.T, np.eye(2)) + np.kron(np.eye(2), A.T)
    mu = np.linalg.norm(np.linalg.solve(lyapunov / unit, np.eye(2).ravel()).reshape(2, 2), 2)
    noise = max(
        np.linalg.norm((REWARDS[s, z] + (GAMMA * phi[z] - phi[s]) @ star) * phi[s] / unit)
        for s, z in np.argwhere(P > 0)
    )
    waits = np.arange(1, 999)
    epsilons = 0.05 / (62 * mu * (1 + noise) * waits + mu)
    return epsilons[2 * max(1, noise) * 4 * 2 ** (-waits / TAU) <= epsilons].max() / unit


def patil_gap(tau, delta):
    return next(k for k in range(1, T) if (T // k) * 4 * 2 ** (-(k - 1) / tau) <= delta)


def specifications(phi):
    """Each case as arguments of `loop`."""
    t, unit = np.arange(T), (phi**2).sum(1).max()
    least = np.linalg.eigvalsh(phi.T * PI @ phi)[0]
    omega, radius = (1 - GAMMA) * least, 2 * 3 / (sqrt(least) * (1 - GAMMA) ** 1.5)
    robust = 1 / (unit * sqrt(T)), "uniform", {"radius": radius}
    patil, gap = (1 - GAMMA) / ((1 + GAMMA) ** 2 * unit), patil_gap(TAU, 0.05)
    ridge = sum(step % gap == gap - 1 for step in range(T // 2, T)) ** -0.5

    def regularised(ridge, thin):
        bottom = ridge**2 + 2 * ridge * (1 + GAMMA) * unit + (1 + GAMMA) ** 2 * unit**2
        return ridge / bottom, "tail", {"thin": thin, "ridge": ridge}

    samsonov_time = next(k for k in range(99) if 8 * 2 ** (-(k + 1) / TAU) <= 1 / 4)
    samsonov_gap = ceil(samsonov_time * log2(T / 0.05) / 2)
    li = omega / unit**2 / (2 * (619523 * log(T) ** 2 + 90))
    rows = [
        (paper_stepsizes(T, 1 / (TAU * unit)), "stepsize", {}),
        (paper_stepsizes(T, 1 / unit) / np.log(t + 3), "stepsize", {}),
        (1 / (omega * (t + 1)), "uniform", {"radius": radius}),
        robust,
        robust,
        robust,
        (srikant_stepsize(phi, (1 + GAMMA) * unit), "last", {}),
        (patil, "tail", {"thin": gap}),
        regularised(ridge, gap),
        ((1 - GAMMA) / (128 * log(T / 0.05)) / unit, "tail", {"thin": samsonov_gap}),
        (omega / unit**2 / (8 * TAU), "last", {}),
        (li * T ** (-t / T), "last", {}),
        (1.0, "last", {"radius": radius, "adaptive": (0.5, 1)}),
        (paper_stepsizes(T, 1 / (281 * unit * log(T))), "stepsize", {}),
        (2 / (t + 1), "uniform", {"radius": 0.9}),
        ((1 - GAMMA) / 8 * T ** (-t / T), "last", {}),
        regularised(0.7, 2),
        (patil, "tail", {"thin": patil_gap(1, 0.5), "radius": 0.8}),
        (0.3, "last", {"radius": 1, "adaptive": (0.9, 2)}),
    ]
    return dict(zip(CASES, rows, strict=True))


def loop(path, phi, etas, average, radius=np.inf, thin=1, ridge=0, adaptive=None, theta=THETA0):
    """The output, the last iterate and the largest norm."""
    etas, states = np.broadcast_to(etas, T), path.state.values
    seen, weights, peak, m, v = [], [], np.linalg.norm(theta), 0, 0
    for t in range(thin - 1, T, thin):
        seen.append(theta)
        weights.append({"stepsize": etas[t], "tail": t >= T // 2}.get(average, 1))
        s, z = states[t : t + 2]
        g = (REWARDS[s, z] + GAMMA * phi[z] @ theta - phi[s] @ theta) * phi[s]
        if adaptive:
            m, v = adaptive[0] * m + (1 - adaptive[0]) * g, v + g @ g
            g = m / sqrt(v + adaptive[1])
        theta = (1 - etas[t] * ridge) * theta + etas[t] * g
        theta = theta * min(1, radius / np.linalg.norm(theta))
        peak = max(peak, np.linalg.norm(theta))
    return theta if average == "last" else np.average(seen, 0, weights), theta, peak


def value_errors(estimate, fixed_point):
    error = estimate - fixed_point
    dirichlet = (PI[:, None] * P * (error[:, None] - error) ** 2).sum() / 2
    return {
        "value_error": PI @ error**2,
        "potential": (1 - GAMMA) * PI @ error**2 + GAMMA * dirichlet,
        "true_error": PI @ (estimate - VALUE) ** 2,
    }


def simulated(phi, method, **options):
    options = {"steps": T, "runs": 2, "checkpoints": [T], "theta0": THETA0} | options
    return tdjax.simulate(small_mrp(GAMMA), phi, method, **options)


@pytest.fixture(scope="module")
def path():
    return simulated(PHI, methods.td(0.1, "last")).replay(1)


@pytest.fixture(scope="module")
def together():
    return simulated(STACK, list(CASES.values()), record=("theta", "errors")).samples


@pytest.mark.parametrize("case", CASES)
def test_each_method_is_its_plain_loop(case, path, together):
    for matrix, phi in enumerate(STACK):
        etas, average, options = specifications(phi)[case]
        output, last, peak = loop(path, phi, etas, average, **options)
        found = together.isel(features=matrix, method=[*CASES].index(case), run=1, step=-1)
        # Moves are compared, since some stepsizes are too small to show in θ itself.
        np.testing.assert_allclose(found.theta - THETA0, output - THETA0, rtol=1e-5)
        np.testing.assert_allclose(found.last_theta - THETA0, last - THETA0, rtol=1e-5)

        estimate, fixed_point = phi @ output, phi @ solved(phi)[1]
        if case == "liu_mean_adjusted":
            estimate = estimate - PI @ estimate + path.reward.values[:T].mean() / (1 - GAMMA)
            fixed_point = fixed_point - PI @ fixed_point + PI @ VALUE
        for name, value in (value_errors(estimate, fixed_point) | {"sup_norm": peak}).items():
            assert found[name].item() == pytest.approx(value, rel=1e-8), name


@pytest.mark.parametrize("case", CASES)
def test_a_method_repeats_its_call_and_shares_what_the_engine_shares(case):
    method = CASES[case]
    assert case in (method.name, repr(method))
    assert repr(getattr(methods, method.name)(**method.arguments)) == repr(method)
    assert method.citation and method.guarantee and method.evidence

    def rule(gamma, phi, steps):
        return method.rule(tdjax.analyze(small_mrp(gamma), phi), steps)[0]

    first, second = (replace(rule(GAMMA, phi, T), scale=None, radius=None) for phi in STACK)
    assert first == second

    def compiled_for(rule, steps):
        leaves, structure = jax.tree.flatten(rule.staged(2, steps, np.float32))
        return structure, [(leaf.shape, leaf.dtype) for leaf in leaves]

    assert compiled_for(rule(0.3, PHI, 7), 7) == compiled_for(rule(0.9, 3 * PHI, 10**6), 10**6)


def test_shrinkage_reaches_sparse_features_and_is_refused_by_the_proof(path):
    phi, theta0 = np.eye(3, 40), np.linspace(1, 2, 40)
    method = methods.patil_regularised(regularisation=0.2, thin=1)
    found = simulated(sparse.csr_array(phi), method, theta0=theta0, record="theta").samples
    expected = loop(path, phi, 0.2 / 2**2, "tail", ridge=0.2, theta=theta0)[0]
    np.testing.assert_allclose(found.theta.isel(run=1, step=-1), expected)
    with pytest.raises(ValueError, match='"proof" decomposes plain TD'):
        simulated(PHI, method, record="proof")


@pytest.mark.parametrize("tau", [200, 1e30])
def test_thinning_past_the_horizon_leaves_theta0(tau):
    thinned = [build(tau=tau) for build in (methods.patil, methods.patil_regularised)]
    found = simulated(STACK, [*thinned, methods.samsonov(tau=tau)], record=("theta", "errors"))
    assert (found.samples.theta.values == THETA0).all()


@pytest.mark.parametrize(
    ("method", "inputs"),
    [
        (methods.single_stepsize_without_tau(), {"c", "phi_inf"}),
        (methods.bhandari_fast(), {"omega", "radius"}),
        (methods.bhandari_robust(), {"phi_inf", "radius", "steps"}),
        (methods.srikant(), {"gamma", "phi_inf", "mu", "b_max", "tau"}),
        (methods.patil(), {"gamma", "phi_inf", "tau", "delta", "steps"}),
        (methods.patil(thin=1), {"gamma", "phi_inf", "thin"}),
    ],
)
def test_a_method_records_the_inputs_that_it_needed(method, inputs):
    assert set(method.rule(tdjax.analyze(small_mrp(), PHI), T)[1]) == inputs


def test_the_bounds_that_stand_in_for_inputs_hold(monkeypatch):
    chains = [tdjax.chains.garnet(9, 3, gamma=0.95), tdjax.chains.boyan().with_gamma(0.99)]
    for facts in map(tdjax.analyze, chains):
        assert methods.liu().rule(facts, T)[0].radius >= np.linalg.norm(facts.theta_star)
        exact = methods.srikant().rule(facts, T)[0].scale
        with monkeypatch.context() as patch:
            patch.setattr("tdjax.methods.inputs.derived.MAX_LYAPUNOV", 1)
            assert methods.srikant().rule(facts, T)[0].scale < exact


@pytest.mark.parametrize(
    ("method", "gamma", "message"),
    [
        (methods.patil(), 1, "stepsize of patil.* zero or infinite .* γ = 1"),
        (methods.samsonov(), 1, "stepsize of samsonov"),
        (methods.li(tuned_for="iid"), 1, "stepsize of li"),
        (methods.bhandari_fast(), 1, "radius of bhandari_fast.* Pass radius="),
        (methods.liu_mean_adjusted(radius=5), 1, "episodic task"),
        (methods.liu_mean_adjusted(), 0.9, "episodic task"),
    ],
)
def test_an_episodic_task_refuses_the_methods_that_it_breaks(method, gamma, message):
    with pytest.raises(ValueError, match=message):
        tdjax.simulate(tdjax.chains.boyan().with_gamma(gamma), None, method, steps=T)


@pytest.mark.parametrize(
    ("build", "arguments"),
    [
        (methods.patil, {"delta": [0.1, 0.2]}),
        (methods.patil, {"tau": [2, 3]}),
        (methods.patil_regularised, {"regularisation": [0.1, 0.2]}),
        (methods.samsonov, {"thin": [2, 3]}),
        (methods.samsonov, {"delta": 1}),
        (methods.sun, {"momentum": [0.1, 0.2]}),
        (methods.sun, {"epsilon": [1, 2]}),
        (methods.li, {"tuned_for": "IID"}),
        (methods.li, {"omega": 0.1, "tuned_for": "iid"}),
        (methods.lee_2025, {"c": None}),
    ],
)
def test_bad_arguments_and_sweeps_of_shared_parts_are_refused(build, arguments):
    with pytest.raises(ValueError, match=f"^{next(iter(arguments))}: "):
        build(**arguments)
