"""Derivatives of `rollout`, against finite differences and closed forms."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import sparse

import tdjax
from tdjax.methods import custom, td
from tests.oracles import PHI, small_mrp


def assert_gradient(plan, **keywords):
    """Of every statistic at every checkpoint, along a random direction."""

    def loss(keywords):
        values = tdjax.rollout(plan, 1, np.arange(3), **keywords)
        return sum(jnp.log(9 + x).mean() for x in values.values())

    random, both = np.random.default_rng(0), jax.jit(jax.value_and_grad(loss))
    gradient = both(keywords)[1]
    for name, x in keywords.items():
        move = 1e-6 * random.normal(size=np.shape(x))
        above, below = (float(both(keywords | {name: np.asarray(x + h)})[0]) for h in (move, -move))
        np.testing.assert_allclose(np.sum(gradient[name] * move), (above - below) / 2, 1e-5, 1e-14)


@pytest.mark.parametrize("engine", ["kernel", "scan"])
@jax.enable_x64(True)
def test_gradient_from_zero_through_all_that_wraps_a_step(engine):
    """Thinning keeps θ at 0 for two steps, where each root and quotient is singular."""
    adam = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(0.3))
    plan = tdjax.prepare(
        small_mrp().with_noise(0.5),
        np.eye(3),
        td(1.0, "tail", 1.0, thin=3, transform=adam),
        steps=37,
        checkpoints=[0, 1, 9, 20],
        peaks={"norm": lambda theta, _: jnp.linalg.norm(theta)},
        engine=engine,
    )
    assert_gradient(plan, stepsize=np.asarray(0.83), radius=np.asarray(0.7))


@jax.enable_x64(True)
def test_gradient_of_a_sparse_step_from_an_empty_average():
    """The kernel takes the stepsize alone, and the scan takes θ_0's many numbers."""
    ragged = sparse.csr_array(np.eye(80) + np.diag(np.arange(79) % 3 / 4, 1) + np.eye(80, k=-70))
    problem = tdjax.chains.garnet(80, 3), ragged, td(0.1, radius=1)
    plan = tdjax.prepare(*problem, steps=30, checkpoints=[0, 1, 30])
    assert plan.jobs[0][0].shared.sparse_step
    assert_gradient(plan, stepsize=np.asarray(0.4))
    assert_gradient(plan, stepsize=np.asarray(0.4), theta0=np.linspace(0, 0.5, 80))


@jax.enable_x64(True)
def test_the_kernel_alone_differentiates_a_stack_and_a_sweep(monkeypatch):
    def step(theta, trace, z, eta, fade):
        trace += z.phi
        delta = z.reward + (z.discount * z.next_phi - z.phi) @ theta
        return eta * jnp.tanh(delta) * trace, fade * trace

    monkeypatch.delattr("tdjax.engine.derivatives.records.by_static_scan")
    method = custom(step, 0.1, "tail", memory=jnp.zeros_like, fade=[0, 0.3, 0.6], fixed_point="td")
    plan = tdjax.prepare(small_mrp(), [PHI, PHI**2], method, steps=30, checkpoints=3)
    keywords = {"stepsize": 0.2, "fade": [0.1, 0.2, 0.7], "theta0": [0.3, -1.0]}
    assert_gradient(plan, **{name: np.asarray(x) for name, x in keywords.items()})


def test_a_steps_own_reverse_rule_is_obeyed():
    """θ_1 = η, but the rule says that its slope is 3."""
    tripled = jax.custom_vjp(lambda x: x)
    tripled.defvjp(lambda x: (x, None), lambda _, slope: (3 * slope,))
    method = custom(lambda theta, _, z, eta: (tripled(eta) * z.phi, None), 0.1, "last")
    plan = tdjax.prepare(tdjax.MRP([[1.0]], [1.0], 0), [1.0], method, steps=1, record="theta")
    assert jax.grad(lambda x: tdjax.rollout(plan, 0, [0], stepsize=x)["theta"].sum())(0.5) == 3


def test_a_variant_that_is_about_to_overflow_spoils_no_gradient():
    method, every = td([0.1, 1], "last"), range(1, 401)
    plan = tdjax.prepare(small_mrp(), PHI, method, steps=400, checkpoints=every, record="theta")

    def error(theta0, other):
        values = tdjax.rollout(plan, 0, np.arange(64), theta0=theta0, stepsize=[0.1, other])
        return values["potential"][0].mean(), values["potential"][1, :, -1]

    gradient = jax.grad(error, has_aux=True)
    (calm, _), (beside, diverged) = (gradient(np.full(2, 1e-4, "f"), x) for x in (0.1, 9.0))
    assert np.isinf(diverged).all() and np.isfinite(calm).all()
    np.testing.assert_array_equal(beside, calm)


def test_hessian_beside_a_variant_that_diverges():
    """One state, with r = 1 and γ = 0, gives ‖θ_t − θ*‖² = (1 − η)²ᵗ (θ_0 − 1)²."""
    plan = tdjax.prepare(tdjax.MRP([[1.0]], [1.0], 0), [1.0], td([1, 2], "last"), steps=50)

    def error(theta0):
        values = tdjax.rollout(plan, 0, np.arange(1), theta0=theta0, stepsize=[0.01, 1e3])
        return values["param_error"][0, 0, -1], values["param_error"][1, 0, -1]

    second, diverged = jax.jit(jax.hessian(error, has_aux=True))(np.zeros(1, np.float32))
    np.testing.assert_allclose(second, [[2 * 0.99**100]], rtol=1e-4)
    assert diverged == np.inf


def test_a_gradients_memory_grows_like_the_root_of_the_steps():
    def stored(steps):
        """The longest scan is what reverse mode keeps at a time."""
        plan = tdjax.prepare(small_mrp(), PHI, td(0.1), steps=steps, checkpoints=1, engine="scan")
        grad = jax.grad(lambda x: tdjax.rollout(plan, 0, [0], stepsize=x)["sup_norm"].sum())
        lines = str(jax.make_jaxpr(grad)(0.1)).split()
        return max(int(word[7:]) for word in lines if word.startswith("length="))

    assert 2**15 <= stored(2**30) < 2**15 + 10
