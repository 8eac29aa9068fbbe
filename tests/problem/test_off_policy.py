"""Models with a target policy, with actions, or with noise."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import tdjax
from tdjax import MRP, chains, features
from tdjax.methods.guarantees.theorem import failed_assumptions
from tdjax.problem.model.outcomes import without_actions

# Action 0 stays and action 1 moves on. State 2 is absorbing.
CORRIDOR = np.stack([np.eye(3), np.eye(3)[[1, 2, 2]]], axis=1)
COIN = {"source": [0, 0], "target": 0, "probability": [0.25, 0.75], "reward": [1, 0], "gamma": 0}


def corridor(policy="uniform", gamma=0.5, **options):
    return MRP.from_mdp(CORRIDOR, [1, 2, 0], policy, gamma=gamma, episodic=True, **options)


@settings(max_examples=25)
@given(st.integers(0, 2**32), st.integers(1, 4), st.booleans())
def test_values_are_the_targets_and_paths_the_behaviours(seed, actions, episodic):
    rng, n = np.random.default_rng(seed), 4
    T, R = rng.dirichlet(np.ones(n), (n, actions)), rng.integers(2, size=(n, actions, n))
    behaviour = rng.dirichlet(np.ones(actions), n)
    target = np.eye(actions)[rng.integers(actions, size=(2, n))].mean(axis=0)
    goes_on = np.arange(n) < n - episodic
    if episodic:
        T[-1], R[-1] = np.eye(n)[-1], 0
    mrp = MRP.from_mdp(T, R, behaviour, gamma=0.9, target_policy=target, episodic=episodic)

    K = 0.9 * np.einsum("sa,sat->st", target, T) * np.outer(goes_on, goes_on)
    reward = np.einsum("sa,sat->s", target, T * R)
    P = np.einsum("sa,sat->st", behaviour, T)
    P = P * goes_on + np.outer(P @ ~goes_on, goes_on / goes_on.sum())
    assert mrp.off_policy == (actions > 1)
    np.testing.assert_allclose(mrp.value, np.linalg.solve(np.eye(n) - K, reward), atol=1e-12)
    np.testing.assert_allclose(mrp.stationary @ P, mrp.stationary)
    weighted = mrp.stationary[:, None] * (np.eye(n) - K)
    np.testing.assert_allclose(mrp.weighted_bellman_matrix.toarray(), weighted, atol=1e-14)
    assert (mrp.available == goes_on[:, None]).all()

    o = mrp.outcomes
    joint, live = np.zeros_like(T), goes_on[o.source]
    joint[o.source, o.action, o.target] = o.probability
    np.testing.assert_allclose(joint[goes_on], (behaviour[..., None] * T)[goes_on])
    np.testing.assert_allclose(o.ratio[live], (target / behaviour)[o.source, o.action][live])
    u = mrp.unrolled_outcomes()
    np.testing.assert_allclose(np.bincount(u.source, u.probability * u.ratio * u.reward), reward)
    pairs = [np.bincount(x.source * actions + x.action, x.probability) for x in (o, u)]
    np.testing.assert_allclose(*pairs)


@settings(max_examples=25)
@given(st.integers(0, 2**32))
def test_naming_actions_changes_no_bit_of_what_is_sampled(seed):
    rng = np.random.default_rng(seed)
    source, target, reward, action = rng.integers(3, size=(4, 300))
    edges, options = (source, target, rng.random(300), reward), {"gamma": 0.9, "normalize": True}
    plain = MRP.from_outcomes(*edges, **options)
    named = MRP.from_outcomes(*edges, action=action, **options)
    assert all(map(np.array_equal, plain.outcomes, named.chain.merged))
    assert len(named.outcomes.source) == len({*zip(source, target, reward, action, strict=True)})
    merged, place = without_actions(named.outcomes)
    np.testing.assert_allclose(merged.probability, plain.outcomes.probability)
    assert np.array_equal(merged.reward[place], named.outcomes.reward)


def test_a_model_without_actions_spends_no_memory_on_them():
    for mrp in (chains.garnet(), chains.boyan(), chains.lazy_ring(2), MRP([[1]], 0, 0)):
        assert mrp.outcomes.ratio.strides == mrp.outcomes.action.strides == (0,)
        assert mrp.available is None and mrp.actions is None and not mrp.off_policy


def test_actions_that_share_a_move_do_not_make_its_reward_random():
    T = np.full((2, 2, 2), 0.5)
    assert not failed_assumptions(tdjax.analyze(MRP.from_mdp(T, [1, 0], gamma=0.9)))
    assert (
        "random"
        in failed_assumptions(tdjax.analyze(MRP.from_mdp(T, [[1, 0], [0, 0]], gamma=0.9)))[0]
    )


def test_a_target_that_is_the_behaviour_but_for_rounding_is_on_policy():
    policy = np.array([[0.1 + 0.2, 0.7]] * 3)
    mrp = corridor(policy, target_policy=[[0.3, 0.7], [0.3, 0.7], [1, 0]])
    assert not mrp.off_policy and all(map(np.array_equal, mrp.outcomes, corridor(policy).outcomes))
    assert corridor(policy, target_policy=policy + np.array([1e-9, -1e-9])).off_policy


def test_a_terminal_state_needs_no_coverage_and_no_action():
    for last in ([1, 0], [0, 0]):
        mrp = corridor(
            [[1, 1], [1, 3], [0, 1]], target_policy=[[0, 1], [0, 9], last], normalize=True
        )
        assert mrp.value.tolist() == [2, 2, 0]
        assert mrp.available.tolist() == [[True, True], [True, True], [False, False]]


def test_without_discount_the_target_must_end_its_episodes_too():
    assert corridor(gamma=1, target_policy=[1, 1, 1]).value.tolist() == [3, 2, 0]
    dawdling = corridor(target_policy=[1, 0, 0])
    assert dawdling.value.tolist() == [3, 4, 0]
    with pytest.raises(ValueError, match="under the target policy too, but from state 0, 1"):
        dawdling.with_gamma(1)
    # No episode stands in state 0, so only its own value is undefined.
    unplayed = corridor(gamma=1, target_policy=[0, 1, 0], restart=1)
    np.testing.assert_array_equal(unplayed.value, [np.nan, 2, 0])


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ([1, 0, 0], r'target_policy: state 1 \("b"\) takes action 0, which the behaviour never'),
        ([[0, 0], [0, 1], [0, 1]], r'target_policy: state 0 \("a"\) has no action'),
        ([[1, 1], [0, 1], [0, 1]], "target_policy: row 0 .* sums to 2"),
        ([[-1, 2], [0, 1], [0, 1]], "target_policy: row 0 .* holds -1"),
        ([0, 1], r"target_policy: found shape \(2,\)"),
        ("greedy", "target_policy: found 'greedy'"),
    ],
)
def test_a_bad_target_is_refused_by_name(target, message):
    with pytest.raises(ValueError, match=message):
        corridor([[0.5, 0.5], [0, 1], [0, 1]], target_policy=target, labels="abc")


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ({"ratio": [2, 0]}, "its mean in state 0 is 0.5, not 1"),
        ({"ratio": [2, 0], "normalize": True}, "its mean in state 0 is 0.5, not 1"),
        ({"ratio": [7, -1]}, "ratio: found -1 on the move from state 0"),
        ({"ratio": [np.inf, 0]}, "ratio: found inf"),
        ({"ratio": [np.nan, 1]}, "ratio: found nan"),
        ({"ratio": [1, 1, 1]}, r"ratio: found shape \(3,\)"),
        ({"action": [0, -1]}, "action: entry 1 is -1"),
        ({"action": [0.5, 1]}, "action: entry 0 is 0.5"),
        ({"action": [0, 999_999], "n_states": 2000}, "states × actions may be at most"),
    ],
)
def test_bad_ratios_and_actions_are_refused(column, message):
    with pytest.raises(ValueError, match=message):
        MRP.from_outcomes(**COIN, **column)


def test_rounded_ratios_are_rescaled_with_a_notice():
    with pytest.warns(UserWarning, match="looks like rounding"):
        mrp = MRP.from_outcomes(**COIN, ratio=[2, 0.67])
    assert mrp.value[0] == pytest.approx(0.5 / 1.0025)


def test_gymnasium_takes_a_target():
    target = np.arange(16) % 4
    mrp, followed = (MRP.from_gymnasium("FrozenLake-v1", x) for x in (target, "uniform"))
    both = MRP.from_gymnasium("FrozenLake-v1", target_policy=target)
    np.testing.assert_allclose(both.value, mrp.value, atol=1e-15)
    np.testing.assert_allclose(both.stationary, followed.stationary)
    assert both.available.sum() == 4 * mrp.available.sum() == 44
    with pytest.raises(ValueError, match="state 0 takes action 1, which the behaviour never"):
        MRP.from_gymnasium("FrozenLake-v1", target, target_policy="uniform")


def test_baird_has_its_known_errors():
    mrp, phi, theta = chains.baird(), features.baird(), features.baird_theta0()
    A, C = phi.T @ mrp.weighted_bellman_matrix @ phi, phi.T * mrp.stationary @ phi
    assert mrp.stationary @ (phi @ theta - mrp.value) ** 2 == pytest.approx(28.2857, abs=1e-4)
    assert A @ theta @ np.linalg.pinv(C) @ A @ theta == pytest.approx(67.5915, abs=1e-4)
    assert theta @ A @ theta == pytest.approx(-22.6286, abs=1e-4)
    assert np.linalg.eigvals(A).real.min() == pytest.approx(-0.239250, abs=1e-6)
    assert np.linalg.matrix_rank(A) == 7 and mrp.available.all()
    assert {*zip(mrp.outcomes.action, mrp.outcomes.ratio, strict=True)} == {(0, 0), (1, 7)}


def test_collision_has_its_known_visits_and_values():
    mrp = chains.collision()
    np.testing.assert_allclose(35 * mrp.stationary, [2, 4, 6, 8, 8, 4, 2, 1])
    np.testing.assert_allclose(mrp.value, 0.9 ** np.arange(7, -1, -1))
    assert mrp.available.tolist() == 4 * [[True, False]] + 4 * [[True, True]]
    assert mrp.with_gamma(1).value == pytest.approx(1)


def test_collisions_features_are_three_of_six_at_random():
    stack = features.collision(count=500, seed=3)
    assert np.array_equal(stack[0], features.collision(seed=3))
    rows, counts = np.unique(stack.reshape(-1, 6), axis=0, return_counts=True)
    assert len(rows) == 20 and (rows.sum(axis=1) == 3).all()
    assert stats.chisquare(counts).pvalue > 1e-6


def test_noise_and_discount_keep_each_other():
    plain = chains.collision()
    assert plain.r_inf == 1
    for noisy in (plain.with_noise(2, 5).with_gamma(0.5), plain.with_gamma(0.5).with_noise(2, 5)):
        assert repr(noisy).endswith("gamma=0.5, episodic, off-policy, noise=2 × t(5))")
        assert noisy.r_inf == np.inf and noisy.value[-2] == 0.5
        assert noisy.noise.variance == pytest.approx(stats.t(5, scale=2).var())
        assert noisy.with_noise(0).noise is None and noisy.with_noise(0).r_inf == 1
    assert plain.noise is None and plain.with_noise(3).noise.variance == 9
    assert plain.with_noise(3, df=2).noise.variance == np.inf


@pytest.mark.parametrize(
    ("scale", "df"),
    [(-1, None), (np.nan, None), (np.inf, None), ([1, 2], None), (1, 1), (1, np.inf), (0, "t")],
)
def test_bad_noise_is_refused(scale, df):
    with pytest.raises(ValueError, match="scale: found" if df is None else "df: found"):
        chains.boyan().with_noise(scale, df)
