"""Beyond on-policy TD(0). Each statistical check is a false alarm about once in 10⁶."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import tdjax
from tdjax import methods
from tdjax.engine.sampling import bits, noise
from tdjax.studies.rare.cell.event import Event
from tdjax.studies.rare.proposal.widening import WideStart
from tdjax.studies.rare.search import Search
from tests.studies.rare.test_parts import by_splitting
from tests.studies.rare.test_queries import agrees

RING = np.stack([np.eye(3), np.roll(np.eye(3), 1, 1)], 1)  # Action 0 stays, and 1 moves on.
PAY, POLICY = np.array([[0.3, 2], [-0.2, 4], [0.1, 3]]), np.array([0.88, 0.12])
ONE_STATE = tdjax.MRP([[1.0]], [0.0], gamma=0)


def ring(**options):
    return tdjax.MRP.from_mdp(RING, PAY, np.tile(POLICY, (3, 1)), gamma=0.8, **options)


def test_q_learning_matches_the_enumeration_of_its_paths():
    steps, runs = 12, np.arange(2**12)
    q, state, mass = np.zeros((len(runs), 3, 2)), 0 * runs, 1
    for action in runs >> np.arange(steps)[:, None] & 1:
        after, mass = (state + action) % 3, mass * POLICY[action]
        target = PAY[state, action] + 0.8 * q[runs, after].max(1)
        q[runs, state, action] += 0.3 * (target - q[runs, state, action])
        state = after
    values = q[:, :, 1].sum(1) - 100  # Negative, so that nothing can take 0 for the least value.
    ask = {"mrp": ring(), "phi": None, "method": methods.q_learning(0.3, "last"), "start": 0}
    ask |= {"statistics": {"moving": lambda q, _: q[1::2].sum() - 100}, "statistic": "moving"}

    found = tdjax.rare_level(**ask, delta=1e-7, steps=steps)
    quantile = min(x for x in np.unique(values) if mass[values > x].sum() <= 1e-7)
    assert found.to_dataarray().values == pytest.approx(quantile)  # The next is far likelier.


def test_one_jump_of_heavy_tailed_noise_is_counted():
    """So far out, the sum of the draws exceeds a level when one of them does."""
    mean = methods.td(lambda t: 1 / (t + 1), "last")
    problem = ONE_STATE.with_noise(1.0, df=2.5), np.ones(1), mean, "param_error"
    found = tdjax.rare_tail(*problem, (1e4 / 20) ** 2, steps=20, relative_error=0.06)
    one_side = 20 * stats.t.sf(1e4, 2.5)
    assert agrees(found, 2 * one_side) and not agrees(found, one_side) and found.note == ""


def test_split_runs_of_a_user_s_method_follow_the_engine():
    """It reads every field of a transition, and its output is not finite at first."""

    def step(theta, count, z, eta):
        where = z.action + z.next_actions.sum() * (z.state > z.next_state)
        delta = z.reward + (z.discount * z.next_phi - z.phi) @ theta
        return eta * (z.ratio * delta * z.uniform + where / (1 + z.t)) * z.phi, count + 1

    def output(theta, count):
        return theta / (count > 5)

    problem = {"mrp": ring(target_policy=np.tile([0.7, 0.3], (3, 1))).with_noise(2.0)}
    problem["phi"], problem["steps"] = np.array([[1, 0], [0.5, 0.5], [0, 1]]), 12
    problem["method"] = methods.custom(step, 0.15, memory=lambda _: 0, output=output)
    problem |= {"theta0": tdjax.normal(scale=[1, 0.3]), "peaks": {"own": lambda x, _: x[0] - x[1]}}
    plain = tdjax.simulate(**problem, runs=200_000, checkpoints=1, engine="scan").samples.own
    search = Search(Event.of(**problem, statistic="own"), 0)
    estimate, error = by_splitting(search, 64, 0.01, float(plain.quantile(0.98)))
    assert abs(estimate - 0.02) < 5.5 * np.hypot(error, np.sqrt(0.02 / 200_000)) < 0.005


def test_a_wide_start_finds_its_axis_and_keeps_the_true_law():
    scale, direction = np.array([1.0, 3, 0, 0.5, 2, 1]), np.array([1, -1, 5, 2, 0, 0.5])
    rehearsed = 3 * scale * np.random.default_rng(0).normal(size=(4096, 6))
    start = WideStart.of(scale).turned(rehearsed, rehearsed @ direction)
    with jax.enable_x64(True):
        draw = partial(WideStart.draw, table=jnp.asarray(noise.quantile_table()))

        def one(run):
            return draw(jax.device_put(start), key=bits.key_of(bits.seed_words(0)), run=run)

        offset, density = map(np.asarray, jax.jit(jax.vmap(one))(np.arange(2**17, dtype=np.uint32)))
    samples = (offset @ direction > 6 * np.linalg.norm(scale * direction)) / density
    assert abs(samples.mean() - stats.norm.sf(6)) < 5 * stats.sem(samples) < stats.norm.sf(6) / 2


@pytest.mark.parametrize(
    ("method", "statistic", "dim", "message"),
    [
        (methods.lstd(), "sup_norm", 1, "sup_norm has no meaning here: lstd.* no iterates"),
        (methods.td(0.1), "param_error", 2, "param_error has no meaning here: for td"),
        (methods.td(0.1), "other", 1, "found 'other'. Choose from .*sup_norm, own"),
        (methods.lstd(), "own", 200, "method: a run remembers 80,"),
    ],
)
def test_what_cannot_be_estimated_is_refused(method, statistic, dim, message):
    own = {"own": lambda theta, _: theta[0]}
    with pytest.raises(ValueError, match=message):
        tdjax.rare_tail(ONE_STATE, np.ones((1, dim)), method, statistic, 1, steps=5, statistics=own)
