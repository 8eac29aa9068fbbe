import numpy as np

import tdjax
from tdjax.methods.mean_update import mean_transitions, td_direction, td_matrices
from tests.oracles import PHI
from tests.problem.solutions.models import ring


def test_the_mean_step_by_state_against_a_sum_over_outcomes():
    mrp, theta = ring(exits=True), np.array([0.5, -1.0])
    A, b = np.zeros((2, 2, 3)), np.zeros((2, 3))
    for s, target, p, reward, on, ratio, _ in zip(*mrp.outcomes, strict=True):
        A[..., s] += p * ratio * np.outer(PHI[s], PHI[s] - mrp.gamma * on * PHI[target])
        b[:, s] += p * ratio * reward * PHI[s]
    z = mean_transitions(tdjax.analyze(mrp, PHI))
    np.testing.assert_allclose(td_matrices(z), A)
    np.testing.assert_allclose(td_direction(theta[:, None], z), b - theta @ A)
