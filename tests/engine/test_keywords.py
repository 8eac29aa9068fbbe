"""A keyword of `rollout` gives what `prepare` gives with that value, or is refused."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import tdjax
from tdjax import methods
from tdjax.engine.keywords.checks import checked_keywords
from tdjax.engine.keywords.replacing import replaced
from tdjax.engine.sampling import bits
from tdjax.methods.method import Method
from tdjax.methods.rule import Rule
from tests.oracles import PHI, small_mrp

pytestmark = pytest.mark.filterwarnings("ignore::tdjax.engine.cautions.DivergenceWarning")
OTHER, RUNS = np.array([[0.4, 1.0], [1.5, -0.2], [-0.7, 0.3]]), np.arange(4)


def ring(target=None):
    moves = np.stack([np.eye(3), np.roll(np.eye(3), 1, 1)], 1)
    policy, target = np.tile([0.6, 0.4], (3, 1)), target and np.tile(target, (3, 1))
    return tdjax.MRP.from_mdp(moves, [1.0, -2, 3], policy, gamma=0.9, target_policy=target)


def step(theta, _, z, eta, k):
    return eta * (k * z.reward - z.phi @ theta) * z.phi, None


def scaled_fit(mrp, phi, k):
    return k * jnp.linalg.solve(phi.T @ phi, phi.T @ mrp.mean_reward)


def plan_of(method, mrp=None, phi=PHI, **options):
    return tdjax.prepare(mrp or small_mrp(), phi, method, steps=20, engine="scan", **options)


def test_a_key_is_a_seed():
    for key in jax.random.key(7), jax.random.PRNGKey(7), jax.random.key(7, impl="rbg"):
        np.testing.assert_array_equal(bits.seed_words(key), bits.seed_words(7))
    keys = jax.random.split(jax.random.key(7), 3)
    assert len(np.unique(jax.vmap(bits.seed_words)(keys), axis=0)) == 3
    with pytest.raises(ValueError, match="vmap"):
        bits.seed_words(keys)


@jax.enable_x64(True)
def test_traced_keywords_give_the_runs_of_a_new_plan():
    traces, options = [], {"steps": 20, "checkpoints": 2}

    @jax.jit
    def run(plan, key, **keywords):
        traces.append(plan)
        return tdjax.rollout(plan, key, RUNS, **keywords)

    new = {"c": np.array([0.5, 0.2]), "features": np.stack([OTHER, PHI]), "theta0": np.ones(2)}
    for gamma, old in (0.8, [1, 2]), (0.3, [4, 3]):
        mrp = small_mrp(gamma)
        plan = tdjax.prepare(mrp, [PHI, 2 * PHI], methods.single_stepsize(old), **options)
        method = methods.single_stepsize(new["c"])
        fresh = tdjax.prepare(mrp, new["features"], method, theta0=new["theta0"], **options)
        found = run(plan, jax.random.key(5), **new)
        for name, expected in tdjax.rollout(fresh, 5, RUNS).items():
            np.testing.assert_allclose(found[name], expected, rtol=1e-10)
    assert len(traces) == 1 and len(repr(plan)) < 200 and "c, tau" in repr(plan)


@jax.jit
def readings(job, replaceable, keywords):
    """The numbers of a job's rule, its errors at one θ, and which of those are defined."""
    job, defined = replaced(job, replaceable, keywords, slice(0, 1))
    aims = job.variant_aim or jax.tree.map(lambda x: x[:, None], job.matrix_aim)
    errors = jax.vmap(jax.vmap(lambda aim: {k: f(jnp.arange(2.0)) for k, f in aim.errors.items()}))
    return (job.swept, errors(aims)), defined


def read(plan, **keywords):
    keywords = checked_keywords(keywords, plan.replaceable, 1, 2, np.float64)
    return readings(plan.jobs[0][0], plan.replaceable[0], keywords)


@pytest.mark.parametrize(
    ("mrp", "method", "name"),
    [
        (ring([0.5, 0.5]), lambda x: methods.etd(0.1, lam=x), "lam"),
        (ring(), lambda x: methods.average_reward_td(0.1, lam=x), "lam"),
        (ring(), lambda x: methods.implicit_td(x), "stepsize"),
        (ring(), lambda x: methods.custom(step, 0.1, fixed_point=scaled_fit, k=x), "k"),
        (ring(), lambda x: methods.richardson_romberg(methods.implicit_td(0.1, lam=x)), "lam"),
        (ring(), lambda x: methods.bhandari_fast(), None),
    ],
)
@settings(max_examples=4)
@given(seed=st.integers(0, 99))
def test_the_fixed_point_and_the_rule_follow(mrp, method, name, seed):
    random = np.random.default_rng(seed)
    phi, values = random.normal(size=(3, 2)) * [1e-3, 10], random.uniform(0.01, 0.99, 2)
    with jax.enable_x64():
        plan = plan_of(method([0.3, 0.6]), mrp, record="errors")
        found, defined = read(plan, features=phi, **{name: values} if name else {})
        expected, _ = read(plan_of(method(values), mrp, phi, record="errors"))
    assert {name for name in found[1] if np.all(defined[name])} == expected[1].keys()
    found = found[0], {name: found[1][name] for name in expected[1]}
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-8), found, expected)


@jax.enable_x64(True)
def test_lstd_weighs_new_features_by_their_own_sizes():
    """After one step, its matrix is singular, and the sizes decide θ."""
    phi, options = OTHER * [1, 100], {"record": "theta", "checkpoints": [1]}
    found = tdjax.rollout(plan_of(methods.lstd(), **options), 0, RUNS, features=phi)
    expected = tdjax.rollout(plan_of(methods.lstd(), phi=phi, **options), 0, RUNS)
    np.testing.assert_allclose(found["theta"], expected["theta"], rtol=1e-9)


def test_what_new_features_leave_undefined_is_nan():
    mrp = tdjax.chains.baird()
    plan = plan_of(methods.td(0.01), mrp, np.ones(7), checkpoints=1)
    found = tdjax.rollout(plan, 0, RUNS, features=np.r_[np.ones(6), 2])  # A < 0
    assert np.isnan(found["potential"]).all() and np.isfinite(found["value_error"]).all()
    found = tdjax.rollout(plan, 0, RUNS, features=np.zeros(7))
    assert np.isnan(found["value_error"]).all() and np.isfinite(found["sup_norm"]).all()
    with jax.enable_x64():
        plan = plan_of(methods.bhandari_fast(), ring(), record="errors")
        assert not any(map(np.any, read(plan, features=PHI[:, :1] * [1, 0.3])[1].values()))


def by_hand(recipe):
    return Method("mine", {}, recipe)


@pytest.mark.parametrize(
    ("method", "keywords", "message"),
    [
        (methods.td(0.1), {"eta": 1}, "eta: .*Choose from theta0, features, stepsize,"),
        (methods.td(0.1), {"radius": 1}, "radius: the plan has no number"),
        (methods.td(0.1), {"stepsize": -1}, "stepsize: found -1. Pass a finite number above 0"),
        (methods.td(0.1), {"stepsize": None}, "stepsize: found None"),
        (methods.td(0.1), {"stepsize": [1, 2]}, "Pass one number"),
        (methods.td([1, 2]), {"stepsize": 1}, "sweeps 2 values"),
        (methods.td(0.1), {"theta0": np.ones(3)}, "theta0: found shape"),
        (methods.td(0.1), {"features": PHI.T}, "features: found shape"),
        (methods.td(0.1), {"features": PHI * np.nan}, "NaN"),
        (methods.td(0.1), {"features": sparse.csr_array(PHI)}, "Pass a dense array"),
        (methods.td(0.1, lam=0.5), {"lam": 2}, "from 0 to 1"),
        (methods.average_reward_td(0.1, lam=0.5), {"lam": 1}, "never clears"),
        ([methods.td(0.1, lam=0.5), methods.td(0.1)], {"lam": 0.2}, "without a trace"),
        (methods.tdc(0.1), {"lam": 0.2}, "without a trace"),
        (methods.samsonov(), {"tau": 2}, "tau: samsonov works out its rule"),
        (methods.sun(), {"momentum": 0.1}, "momentum: sun works out its rule"),
        (methods.srikant(), {"features": OTHER}, "features: srikant .* mu and b_max"),
        (methods.custom(step, 1, fixed_point=[1, 2], k=1), {"features": OTHER}, "an array"),
        (
            methods.custom(step, 1, fixed_point=lambda mrp, phi, k: np.full(2, float(k)), k=1),
            {"k": 2},
            "k: custom has a fixed_point that JAX cannot trace",
        ),
        (by_hand(lambda x: Rule(1 / x.facts.phi_inf)), {"features": OTHER}, "on the host"),
        (by_hand(lambda x: Rule(1, lambda t: 1 / x.phi_inf)), {"features": OTHER}, "on the host"),
    ],
)
def test_what_cannot_follow_is_refused(method, keywords, message):
    with pytest.raises(ValueError, match=message):
        tdjax.rollout(plan_of(method), 0, RUNS, **keywords)


def test_the_proof_and_large_problems_refuse_new_features():
    with pytest.raises(ValueError, match='record="proof"'):
        tdjax.rollout(plan_of(methods.td(0.1), record="proof"), 0, RUNS, features=OTHER)
    plan = plan_of(methods.td(0.1), tdjax.chains.garnet(1001, 3), None)
    with pytest.raises(ValueError, match="1,000 features"):
        tdjax.rollout(plan, 0, RUNS, features=np.eye(1001))
