import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from tdjax.problem.mrp import MRP
from tdjax.problem.read import read_features, read_mrp, read_vector

P = np.array([[0.5, 0.25, 0.25], [0.1, 0.0, 0.9], [1.0, 0.0, 0.0]])
PHI = np.array([[1.5, 2], [3, 4.5], [5.5, 6]])
REWARDS = [1.5, -2, 3.25]


def chain(labels="abc"):
    return pd.DataFrame(P, list(labels), list(labels))


def model(labels="abc"):
    return MRP(P, 0, 0.9, labels=list(labels))


@pytest.mark.parametrize(
    ("labels", "text"),
    [
        ("abc", "1.5\n-2\n3.25"),
        ("abc", "1,5\n-2\n3,25"),
        ("abc", "1.5,-2,3.25"),
        ("abc", "My rewards\nreward\n1.5\n-2\n3.25"),
        ("abc", "0\n1.5\n-2.0\n3.25"),
        ("abc", ",0\n0,1.5\n1,-2\n2,3.25"),
        ("abc", ",0\nc,3.25\na,1.5\nb,-2"),
        ("abc", "c,3.25\na,1.5\nb,-2"),
        ("abc", "c,a,b\n3.25,1.5,-2"),
        ("abc", "reward;state\n3,25;C\n1,5;A\n-2;B"),
        ("abc", ",state,visits,reward\n0,c,7,3.25\n1,a,8,1.5\n2,b,9,-2"),
        ("012", "2,3.25\n0,1.5\n1,-2"),
        ("012", "Zustand;Wert\n2;3,25\n0;1,5\n1;-2"),
        ("012", "state,reward\n1,1.5\n2,-2\n3,3.25"),
        ("012", "state,reward\n3,3.25\n1,1.5\n2,-2"),
        ("201", "state,reward\n0,-2\n1,3.25\n2,1.5"),
        ("abc", ",c,a,b\nb,-2,-2,7\nc,9,3.25,9\na,0,3,0"),
        ("012", "state,2,0,1\n1,-2,-2,7\n2,9,3.25,9\n0,0,3,0"),
        ("123", ",3,1,2\n0,0,3,0\n1,-2,-2,7\n2,9,3.25,9"),
        ("012", "3,0,0\n-2,7,-2\n3.25,9,9"),
        ("abc", "from,to,reward\nc,a,3.25\na,a,3\nb,a,-20"),
        ("012", "from,to,reward\n2,0,3.25\n0,0,3\n1,0,-20"),
    ],
)
def test_rewards(write, labels, text):
    assert_allclose(read_mrp(chain(labels), write(text), gamma=0.9).mean_reward, REWARDS)


def test_a_column_of_decimal_commas_follows_the_model(write):
    path, rewards = write("0,5;0,5\n1;0"), write("1,5\n2,25", "r.csv")
    assert_allclose(read_mrp(path, rewards, gamma=0.9).mean_reward, [1.5, 2.25])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,1\nb,2", 'no row for "c"'),
        ("a,1\nb,2\nd,3", 'the model has no "d"'),
        ("a,1\nb,2\nb,3\nc,4", 'more than one row is labelled "b"'),
        ("0\n0\n0\n1", "4 rows"),
        ("1,5\n2,5\n3,5", "decimal commas"),
        ("from,to,reward\na,b,1\na,b,2", "listed twice"),
    ],
)
def test_rewards_that_do_not_match(write, text, message):
    with pytest.raises(ValueError, match=message):
        read_mrp(chain(), write(text), gamma=0.9)


@pytest.mark.parametrize(
    ("labels", "text"),
    [
        ("abc", "1.5 2\n3 4.5\n5.5 6"),
        ("abc", "0,1\n1.5,2\n3,4.5\n5.5,6"),
        ("abc", ",0,1\n0,1.5,2\n1,3,4.5\n2,5.5,6"),
        ("abc", "state,0,1\nc,5.5,6\na,1.5,2\nb,3,4.5"),
        ("abc", "x,shop,y\n5.5,c,6\n1.5,a,2\n3,b,4.5"),
        ("012", "state,x,y\n2,5.5,6\n0,1.5,2\n1,3,4.5"),
        ("579", "9,5.5,6\n5,1.5,2\n7,3,4.5"),
    ],
)
def test_features(write, labels, text):
    assert_allclose(read_features(write(text), model(labels)), PHI)


def test_a_column_of_text_is_a_note_but_never_a_lost_feature(write):
    path = write("state,reward,size\na,1.5,1 kg\nb,-2,2 kg\nc,3.25,3 kg")
    with pytest.warns(UserWarning, match='column "size"'):
        assert_allclose(read_mrp(chain(), path, gamma=0.9).mean_reward, REWARDS)
    with pytest.raises(ValueError, match='"1 kg" is not a number'):
        read_features(path, model())


def test_features_that_count_the_states(write):
    as_data = read_features(write("0.0,1\n1.0,1\n2.0,1"), model("012"))
    assert_allclose(as_data, [[0, 1], [1, 1], [2, 1]])
    assert_allclose(read_features(write("state,x\n0,1\n1,1\n2,1"), model("012")), [[1], [1], [1]])


@pytest.mark.parametrize(
    ("labels", "text"),
    [
        ("012", "0,.5\n1,.1\n2,.7"),
        ("012", "Zustand,x\n2,.5\n0,.1\n1,.7"),
        ("012", "0,1\n1,1\n2,1"),
        ("012", "1,.5\n2,.1\n3,.7"),
        ("abc", "0,.5\n1,.1\n2,.7"),
    ],
)
def test_a_column_that_may_number_the_states_is_never_a_silent_feature(write, labels, text):
    with pytest.raises(ValueError, match="states or data"):
        read_features(write(text), model(labels))


def test_rewards_whose_first_column_counts_the_states(write):
    coin = np.full((2, 2), 0.5)
    with pytest.raises(ValueError, match="states or data"):
        read_mrp(coin, write("0,5\n1,7"), gamma=0.9)
    assert_allclose(read_mrp(coin, write("1,0\n0,1"), gamma=0.9).mean_reward, [0.5, 0.5])
    # Without its first column, this would be neither a vector nor a matrix of rewards.
    square = read_mrp(P, write("0,.4,0\n1,0,0\n2,0,0"), gamma=0.9)
    assert_allclose(square.mean_reward, [0.1, 0.1, 2])


def test_features_from_frames_and_arrays(tmp_path):
    assert_allclose(read_features(pd.DataFrame(PHI, [*"abc"]).iloc[::-1], model()), PHI)
    assert_allclose(read_features(pd.DataFrame(PHI), model()), PHI)
    np.save(tmp_path / "stack.npy", [PHI, -PHI])
    assert_allclose(read_features(tmp_path / "stack.npy", model()), [PHI, -PHI])
    sparse.save_npz(tmp_path / "phi.npz", sparse.csr_array(PHI))
    assert_allclose(read_features(tmp_path / "phi.npz", model()).toarray(), PHI)
    np.save(tmp_path / "wide.npy", PHI.T)
    with pytest.raises(ValueError, match=r"shape \(2, 3\) for 3 states"):
        read_features(tmp_path / "wide.npy", model())


def test_sparse_frames_are_not_made_dense():
    frame = pd.DataFrame(PHI, [*"abc"]).iloc[[2, 0, 1]].astype(pd.SparseDtype(float, 0))
    with pytest.raises(ValueError, match="to_coo"):
        read_features(frame, model())


@pytest.mark.parametrize("text", [".25\n0\n.75", "state,probability\nc,75%\na,25%", "c,a\n.75,.25"])
def test_laws(write, text):
    assert_allclose(read_vector(write(text), model()), [0.25, 0, 0.75])


def test_restart(write):
    path = write(",a,b,end\na,0,1,0\nb,0,0,1\nend,0,0,1")
    for restart in ("b", 1, [0, 1, 0], write("b,1", "start.csv"), pd.Series({"b": 1.0})):
        mrp = read_mrp(path, 1, gamma=1, episodic=True, restart=restart)
        assert_allclose(mrp.restart, [0, 1, 0])
