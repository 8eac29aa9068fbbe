import io
import pickle
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.io import mmwrite, savemat

from tdjax.problem.read import read_features, read_mrp

P = np.array([[0.5, 0.25, 0.25], [0.1, 0.0, 0.9], [1.0, 0.0, 0.0]])
BANNER = "%%MatrixMarket matrix coordinate"
SAVERS = {
    "p.npy": np.save,
    "p.npz": np.savez,
    "sparse.npz": lambda path, array: sparse.save_npz(path, sparse.csc_array(array)),
    "p.mat": lambda path, array: savemat(path, {"M": array, "gamma": 0.9, "note": "text"}),
    "sparse.MAT": lambda path, array: savemat(path, {"M": sparse.csc_array(array)}),
    "p.mtx": mmwrite,
    "sparse.mtx": lambda path, array: mmwrite(path, sparse.coo_array(array)),
}


@pytest.mark.parametrize("name", SAVERS)
def test_formats(tmp_path, matrix, name):
    SAVERS[name](tmp_path / name, P)
    SAVERS[name](tmp_path / f"r{name}", np.array([[1.0], [0], [3]]))
    mrp = read_mrp(tmp_path / name, tmp_path / f"r{name}", gamma=0.9)
    assert_allclose(matrix(mrp), P)
    assert_allclose(mrp.mean_reward, [1, 0, 3])


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize("kept", [0, 0.3, 0.8])
def test_truncated(tmp_path, name, kept):
    path = tmp_path / name
    SAVERS[name](path, np.full((20, 20), 0.05) + np.triu(np.ones((20, 20))))
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(ValueError, match="cut short"):
        read_mrp(path, 0, gamma=0.9, normalize=True)


def test_a_graph_as_one_triangle_without_values(write):
    path = write(f"\ufeff{BANNER} pattern symmetric\r\n4 4 4\r\n2 1\n3 1\n3 2\n4 3", "g.mtx")
    mrp = read_mrp(path, "random", gamma=0.9, normalize=True)
    assert_allclose(mrp.stationary, np.array([2, 2, 3, 1]) / 8)


def test_a_large_sparse_chain_is_not_made_dense(tmp_path):
    n = 200_000  # 320 GB if it were
    ring = sparse.csr_array((np.ones(n), (np.arange(n), np.roll(np.arange(n), -1))))
    sparse.save_npz(tmp_path / "ring.npz", ring, compressed=False)
    mrp = read_mrp(tmp_path / "ring.npz", tmp_path / "ring.npz", gamma=0.9)
    assert_allclose(mrp.mean_reward, np.ones(n))


@pytest.fixture
def mdp():
    """State 0 wins (1) with chance 0.8 or 0.4, by its action, or else loses (2)."""
    T = np.zeros((3, 2, 3))
    T[0], T[1:, :, 2] = [[0, 0.8, 0.2], [0, 0.4, 0.6]], 1
    R = np.zeros_like(T)
    R[:, :, 1] = 1  # its rows sum to 1, as T's do
    return {
        "tx": T,
        "r_mat": R,
        "d_0": [1, 0, 0],
        "expert": [[1, 0], [0, 0], [0, 0]],
        "f": P[:, :1],
    }


@pytest.mark.parametrize("axes", [(0, 1, 2), (1, 0, 2), (0, 2, 1)])
@pytest.mark.parametrize("suffix", ["npz", "mat"])
def test_an_mdp_in_one_file(tmp_path, mdp, axes, suffix):
    mdp |= {name: mdp[name].transpose(axes) for name in ("tx", "r_mat")}
    path = tmp_path / f"model.{suffix}"
    np.savez(path, **mdp) if suffix == "npz" else savemat(path, mdp)
    options = {"gamma": 1, "episodic": True, "restart": "d_0"}
    with pytest.warns(UserWarning, match="uniform"):
        assert read_mrp(path, **options).value[0] == pytest.approx(0.6)
    mrp = read_mrp(f"{path}:tx", "r_mat", policy="expert", **options)
    assert mrp.value[0] == pytest.approx(0.8)
    assert_allclose(read_features("f", mrp, model=f"{path}:tx"), P[:, :1])


@pytest.mark.parametrize(
    "text", ["left,right\n0,1\n1,0\n1,0", "1\n0\n0", "state,1,0\n2,0,1\n0,1,0\n1,0,1"]
)
def test_a_policy_from_text(tmp_path, write, mdp, text):
    np.savez(tmp_path / "model.npz", **mdp)
    mrp = read_mrp(tmp_path / "model.npz", gamma=0.9, policy=write(text))
    assert mrp.mean_reward[0] == pytest.approx(0.4)


def test_unclear_arrays_are_listed(tmp_path):
    path = tmp_path / "two.npz"
    np.savez(path, one=P, other=P[::-1])
    with pytest.raises(ValueError, match=r"one \(3, 3\), other \(3, 3\).*two.npz:one"):
        read_mrp(path, 0, gamma=0.9)
    with pytest.raises(ValueError, match='no array "third"'):
        read_mrp(f"{path}:third", 0, gamma=0.9)
    with pytest.raises(ValueError, match="no actions"):
        read_mrp(f"{path}:one", 0, gamma=0.9, policy="other")


def test_nothing_is_unpickled(tmp_path, monkeypatch):
    np.save(tmp_path / "p.npy", np.array([{"P": P}]))
    np.savez(tmp_path / "p.npz", P=np.array([{"P": P}]))
    monkeypatch.setattr(pickle, "load", lambda *_, **__: pytest.fail("unpickled"))
    for name in ("p.npy", "p.npz"):
        with pytest.raises(ValueError, match="pickled"):
            read_mrp(tmp_path / name, 0, gamma=0.9)


def test_headers_that_claim_too_much(tmp_path, write):
    header = io.BytesIO()
    claim = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
    np.lib.format.write_array_header_1_0(header, claim)
    (tmp_path / "p.npy").write_bytes(header.getvalue())
    with zipfile.ZipFile(tmp_path / "p.npz", "w") as archive:
        archive.writestr("P.npy", header.getvalue())
    sparse.save_npz(tmp_path / "s.npz", sparse.coo_array((10**12, 10**12)))
    write(f"{BANNER} real general\n1000000 1000000 {10**12}\n1 1 1\n", "entries.mtx")
    write(f"{BANNER} real general\n{10**12} {10**12} 1\n1 1 1\n", "states.mtx")
    write("%%MatrixMarket matrix array real general\n1000000 1000000\n1\n", "dense.mtx")
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match=r"header claims .* past the limit"):
            read_mrp(path, 0, gamma=0.9)


def test_complex_numbers(tmp_path):
    np.save(tmp_path / "p.npy", P + 1j)
    with pytest.raises(ValueError, match="real numbers"):
        read_mrp(tmp_path / "p.npy", 0, gamma=0.9)


def test_a_short_list_of_rewards_for_matlabs_states_must_show_how_it_counts(tmp_path):
    savemat(model := tmp_path / "p.mat", {"P": P})
    rewards = tmp_path / "r.csv"
    for rows in ("0,1,0\n1,2,5\n", "1,2,0\n2,3,5\n"):
        rewards.write_text("from,to,reward\n" + rows)
        assert_allclose(read_mrp(model, rewards, gamma=0.5).mean_reward, [0, 4.5, 0])
    rewards.write_text("from,to,reward\n1,2,5\n")
    with pytest.raises(ValueError, match="from 0, or from 1 as MATLAB's"):
        read_mrp(model, rewards, gamma=0.5)


def test_a_nul_in_a_matrix_market_file_is_refused(tmp_path):
    (file := tmp_path / "p.mtx").write_text(f"{BANNER} real general\n2 2 2\n1 2 1\x001 1\n")
    with pytest.raises(ValueError, match=r"p\.mtx"):
        read_mrp(file, 1, gamma=0.5)
