"""Every transformation that Optax exports follows a plain Optax loop, or is refused."""

import inspect
import re

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from optax import contrib

import tdjax
from tdjax.methods import td
from tdjax.methods.own import orientation
from tdjax.methods.own.transform import Transform
from tests.oracles import PHI, small_mrp

THETA0, INNER = np.array([0.5, 0.25]), optax.adam(0.1)
ARGUMENTS = {
    **dict.fromkeys(["learning_rate", "clipping", "eta", "gamma", "max_delta", "threshold"], 0.1),
    **dict.fromkeys(["max_norm", "decay", "slow_step_size", "step_size", "l2_norm_clip"], 0.5),
    **dict.fromkeys(["inner", "tx", "optimizer", "fast_optimizer", "base_optimizer", "opt"], INNER),
    **dict.fromkeys(["max_consecutive_errors", "sync_period", "every_k_schedule", "key"], 2),
    **dict.fromkeys(["max_backtracking_steps", "max_linesearch_steps", "noise_multiplier"], 3),
    "adv_optimizer": optax.sgd(0.2),
    "should_transform_fn": lambda step: step >= 0,
    "step_size_fn": lambda step: 1 / (step + 1),
    "transforms": {"a": INNER, "b": contrib.schedule_free_sgd()},
    "param_labels": "a",
    "freeze_mask": False,
    "measure_name": "size",
    "measure": optax.tree.norm,
    "measures": {"size": optax.stateless(lambda g, _: optax.tree.norm(g))},
    "f": lambda g, _: 2 * g,
}
BY_HAND = {
    "MultiSteps": lambda: optax.MultiSteps(INNER, 2),
    "add_decayed_weights": lambda: optax.add_decayed_weights(0.5),
    "adadelta": lambda: optax.adadelta(0.1),
    "adafactor": lambda: optax.adafactor(0.1),
    "chain": lambda: optax.chain(INNER, optax.keep_params_nonnegative()),
    "freeze": lambda: optax.freeze(False),
    "inject_hyperparams": lambda: optax.inject_hyperparams(optax.sgd)(0.1),
    "inject_stateful_hyperparams": lambda: optax.inject_stateful_hyperparams(optax.sgd)(0.1),
    "masked": lambda: optax.masked(INNER, True),
    "named_chain": lambda: optax.named_chain(("a", optax.clip(1)), ("b", INNER)),
    "scale_by_learning_rate": lambda: optax.scale_by_learning_rate(0.1),
}
REFUSED = {
    "descends no loss": """lbfgs polyak_sgd scale_by_polyak scale_by_backtracking_linesearch
        scale_by_zoom_linesearch momo momo_adam reduce_on_plateau sophia
        hutchinson_estimator_diag_hessian""",
    "share one noise": "add_noise noisy_sgd dpsgd differentially_private_aggregate",
    "fast and slow": "lookahead",
    "constrains an update": "keep_params_nonnegative",
    "must have shape": "scale_by_muon",
    "changes shape": "measure_with_ema monitor",
    "others ascend": "sam",
    "ignored the gradient": "set_to_zero",
}
# These return a gradient, which a plain loop has still to negate.
STAGES = """adaptive_grad_clip add_decayed_weights apply_every centralize clip clip_by_block_rms
    clip_by_global_norm ema freeze identity normalize
    normalize_by_update_norm scale snapshot stateless stateless_with_tree_map trace zero_nans"""
SCALERS_THAT_DESCEND = "scale_by_learning_rate scale_by_cocob scale_by_madgrad"

EXPORTS = {
    name: function
    for module in (optax, contrib)
    for name, function in inspect.getmembers(module, inspect.isfunction)
    if not re.match("_|update_|matrix_|schedule_free_eval", name)  # helpers with no annotation
    if re.search("Transformation|_empty", str(inspect.signature(function).return_annotation))
}


def built(name):
    if name in BY_HAND:
        return BY_HAND[name]()
    parameters = inspect.signature(EXPORTS[name]).parameters.items()
    needed = [key for key, each in parameters if each.default is each.empty or key == "key"]
    if not set(needed) <= set(ARGUMENTS):
        pytest.skip(f"This version of Optax adds {name}.")
    return EXPORTS[name](**{key: ARGUMENTS[key] for key in needed})


def plain_loop(optimiser, gradient, steps, evaluated=lambda state, theta: theta):
    theta, state, update = THETA0, optimiser.init(jnp.array(THETA0)), jax.jit(optimiser.update)
    outputs = [theta]
    for t in range(steps):
        move, state = update(gradient(t, theta), state, theta)
        theta = theta + np.asarray(move)
        outputs.append(evaluated(state, theta))
    return np.array(outputs)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", sorted({*EXPORTS, *BY_HAND}))
@jax.enable_x64(True)
@jax.disable_jit()  # Compiling them all would take a minute.
def test_every_export(name, monkeypatch):
    monkeypatch.setattr(orientation, "MAX_SILENT_STEPS", 4)
    optimiser = built(name)
    for cause, names in REFUSED.items():
        if name in names.split():
            with pytest.raises(ValueError, match=cause):
                Transform.of(optimiser, 2, 6, np.float64)
            return

    def gradient(t, theta):
        return theta * np.array([1.0, 3.0]) + (-1) ** t * 0.1 + 0.3

    transform = Transform.of(optimiser, 2, 6, np.float64)
    theta, state = THETA0, transform.init(THETA0)
    for t in range(5):
        move, state = transform.update(gradient(t, theta), state, theta)
        theta = theta + np.asarray(move)

    scaler = name.startswith("scale_by") and name not in SCALERS_THAT_DESCEND.split()
    if scaler or name in STAGES.split():
        optimiser = optax.chain(optimiser, optax.scale(-1))
    evaluated = [contrib.schedule_free_eval_params] * name.startswith("schedule_free")
    expected = plain_loop(optimiser, gradient, 5, *evaluated)[-1]
    assert (expected != THETA0).all()
    np.testing.assert_allclose(transform.output(theta, state) - THETA0, expected - THETA0, 1e-5)


@pytest.mark.parametrize("average", ["last", "tail"])
def test_a_schedule_free_optimiser_is_measured_at_its_evaluation_iterate(average):
    optimiser = optax.chain(optax.clip(2.0), contrib.schedule_free_adamw(0.1))
    options = {"steps": 20, "runs": 2, "theta0": THETA0, "record": "theta"}
    result = tdjax.simulate(small_mrp(), PHI, td(optimiser, average), **options)
    path, found = result.replay(1), result.samples.isel(run=1, step=-1)

    def gradient(t, theta):
        phi, next_phi = PHI[path.state.values[t]], PHI[path.next_state.values[t]]
        return -(path.reward.values[t] + (0.8 * next_phi - phi) @ theta) * phi

    with jax.enable_x64(True):
        outputs = plain_loop(
            optimiser, gradient, 20, lambda state, y: contrib.schedule_free_eval_params(state[1], y)
        )
    expected = outputs[20] if average == "last" else outputs[10:20].mean(0)
    np.testing.assert_allclose(found.theta, expected, rtol=1e-6)
    assert found.potential == pytest.approx(tdjax.analyze(small_mrp(), PHI).potential(expected))


def test_a_constraint_holds_after_an_optimiser_and_is_refused_alone():
    def last(method):
        options = {"steps": 20, "runs": 1, "theta0": [0.5], "record": "theta"}
        result = tdjax.simulate(tdjax.MRP([[1.0]], [-1], gamma=0), [[1.0]], method, **options)
        return result.samples.theta.isel(step=-1).item()

    in_a_ball = optax.stateless(
        lambda u, theta: optax.projections.projection_l2_ball(theta + u, 0.6) - theta
    )
    nonnegative = optax.keep_params_nonnegative()
    assert last(td(optax.chain(optax.sgd(0.1), nonnegative), "last")) == 0
    for constraint in (nonnegative, in_a_ball):
        with pytest.raises(ValueError, match="constrains an update"):
            last(td(0.1, "last", transform=constraint))
