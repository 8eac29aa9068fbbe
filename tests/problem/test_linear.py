import numpy as np
import pytest
from scipy import sparse

from tdjax.problem import chains
from tdjax.problem.algebra import linear, sparse_system


def ring_with_a_hub():
    n = 20_000
    hub = sparse.csr_array(
        (np.full(n // 2, -1 / n), (np.zeros(n // 2), np.arange(0, n, 2))), (n, n)
    )
    return (
        chains.lazy_ring(n, 0.999).bellman_matrix
        + hub
        + sparse.diags_array(1.0 * (np.arange(n) == 0))
    )


@pytest.mark.parametrize(
    "build",
    [
        ring_with_a_hub,
        lambda: chains.grid_world(130, 130).bellman_matrix,
        lambda: chains.garnet(3000, gamma=0.999).bellman_matrix,
    ],
)
def test_sparse_systems_of_each_kind(build):
    matrix = build()
    x = np.random.default_rng(0).uniform(size=matrix.shape[0])
    assert np.allclose(linear.solve(matrix, matrix @ x, "x"), x, atol=1e-6)


def test_an_unfinished_solve_is_refused(monkeypatch):
    monkeypatch.setattr(sparse_system, "QUICK_LU_WORK", 0)
    monkeypatch.setattr(sparse_system, "MAX_LU_WORK", 0)
    monkeypatch.setattr(sparse_system, "MAX_ROUNDS", 2)
    with pytest.raises(ValueError, match="value: its 2,000 equations"):
        _ = chains.random_walk(2000).value


def test_least_eigenvalue_of_a_large_second_difference():
    n = 2000
    matrix = sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(n, n), format="csr")
    exact = 4 * np.sin(np.pi / (2 * n + 2)) ** 2
    assert linear.least_eigenvalue(matrix, "x") == pytest.approx(exact, rel=1e-6)
