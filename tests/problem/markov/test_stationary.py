import numpy as np
import pytest
from scipy import sparse

from tdjax.problem import chains
from tdjax.problem.markov import elimination, stationary
from tdjax.problem.mrp import MRP


def joined(first, second, link):
    """Two chains that swap mass only between their states 0, and the exact π of the whole."""
    n = first.n_states
    P = sparse.block_diag([first.chain.continuing, second.chain.continuing])
    bridge = [link, 3 * link, 1 - link, 1 - 3 * link], ([0, n, 0, n], [n, 0, 0, n])
    idle = sparse.diags_array(1.0 * ~np.isin(np.arange(P.shape[0]), [0, n]))
    pi = np.r_[3 * first.stationary / first.stationary[0], second.stationary / second.stationary[0]]
    return MRP((P + idle + sparse.coo_array(bridge, P.shape)) / 2, 0, 0.9), pi / pi.sum()


def test_a_link_below_rounding():
    assert MRP([[1, 1e-17], [3e-17, 1]], 0, 0.9).stationary == pytest.approx([0.75, 0.25])


@pytest.mark.parametrize("link", [0.1, 1e-17])
@pytest.mark.parametrize(
    ("build", "n"), [(chains.garnet, 100), (chains.garnet, 1500), (chains.lazy_ring, 5000)]
)
def test_nearly_split_chains(build, n, link):
    mrp, pi = joined(build(n), build(n + 7), link)
    assert np.allclose(mrp.stationary, pi, rtol=1e-8, atol=0)


@pytest.mark.parametrize(("up", "down"), [(0.1, 0.4), (0.4, 0.1)])
@pytest.mark.parametrize("n", [900, 9000])
def test_a_law_that_outranges_floats(n, up, down):
    pi = chains.birth_death(n, up, down).stationary[:: 1 if up < down else -1]
    assert np.allclose(pi[:400], 0.75 * 0.25 ** np.arange(400), rtol=1e-10, atol=0)


@pytest.mark.parametrize("half", [300, 600, 1200])
def test_two_wells_share_the_law_or_are_refused_once_their_barrier_underflows(half):
    outward, inward = np.full(half, 0.5), np.full(half, 0.1)
    moves = sparse.diags_array([np.r_[outward, inward], np.r_[inward, outward]], offsets=[-1, 1])
    mrp = MRP(moves + sparse.diags_array(1 - moves.sum(axis=1)), 0, 0.9)
    if 0.2**half:
        assert mrp.stationary[:half].sum() == pytest.approx(0.5)
    else:
        with pytest.raises(ValueError, match="two regions"):
            _ = mrp.stationary


def test_a_grid_against_its_degrees():
    path = sparse.diags_array([1.0, 1.0], offsets=[-1, 1], shape=(70, 70))
    graph = sparse.kronsum(path, path)
    degree = np.ravel(graph.sum(axis=1))
    assert np.allclose(MRP(graph, 0, 0.9, normalize=True).stationary * degree.sum(), degree)


@pytest.mark.parametrize(("link", "factorised"), [(1, True), (1e-4, True), (1e-17, False)])
def test_lu_gives_a_grid_s_law_to_full_precision_or_not_at_all(monkeypatch, link, factorised):
    monkeypatch.setattr(stationary, "QUICK_LU_WORK", 0)
    path = sparse.diags_array([1.0, 1.0], offsets=[-1, 1], shape=(20, 20))
    graph = sparse.coo_array(sparse.kronsum(path, path))
    graph.data *= np.random.default_rng(0).uniform(0.5, 1.5, graph.nnz)  # not reversible
    graph.data[(graph.row < 200) != (graph.col < 200)] *= link
    mrp = MRP(graph, 0, 0.9, normalize=True)
    law = stationary._factorise(mrp.chain.graph)
    assert (law is not None) == factorised
    assert law is None or np.allclose(law, mrp.stationary, rtol=1e-12, atol=0)


def test_a_huge_chain_iterates_for_as_long_as_that_gains(monkeypatch):
    path = sparse.diags_array([1.0, 1.0], offsets=[-1, 1], shape=(12, 12))
    graph = sparse.kronsum(sparse.kronsum(path, path), path)
    P, degree = MRP(graph, 0, 0.9, normalize=True).chain.graph, np.ravel(graph.sum(axis=1))
    assert stationary._iterate(P, rounds=1) is None
    monkeypatch.setattr(stationary, "HUGE", 0)
    assert np.allclose(stationary._iterate(P, rounds=1) * degree.sum(), degree, rtol=1e-9, atol=0)


def test_a_small_residual_is_not_trusted(monkeypatch):
    mrp, _ = joined(chains.garnet(1001), chains.garnet(1002), 1e-17)
    monkeypatch.setattr(stationary, "WEAK", 0)
    monkeypatch.setattr(elimination, "LARGEST_CORE", 0)
    monkeypatch.setattr(elimination, "MAX_FILL", 0)
    with pytest.raises(ValueError, match="out of reach"):
        _ = mrp.stationary
