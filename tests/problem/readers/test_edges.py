import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tdjax.problem.read import read_mrp

P = [[0.25, 0.75], [1, 0]]
MDP = """state,action,next_state,prob,reward,done
a,go,b,1,2,False
a,stay,a,1,0,False
b,go,a,0.5,1,False
b,go,b,0.5,3,False
"""


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("from,to,probability\na,a,.25\na,b,.75\nb,a,1", "ab"),
        ("P (%),Target,Source,note\n25%,a,a,x\n75%,b,a,y\n100%,a,b,z", "ab"),
        (",from,to,chance\n0,a,a,.25\n1,a,b,.75\n2,b,a,1", "ab"),
        ("a;a;0,25\na;b;0,75\nb;a;1,0", "ab"),
        ("a a .25\na b .75\nb a 1", "ab"),
        ("1,0,1\n0,0,.25\n0,1,.75", "01"),
        ("1.0e+00 1.0e+00 .25\n1.0e+00 2.0e+00 .75\n2.0e+00 1.0e+00 1", "12"),
        ("# to from p\n0 0 .25\n1 0 .75\n0 1 1", "01"),
        ("from,to,p\n10,9,1\n9,9,.25\n9,10,.75", ["9", "10"]),
        ("from,to,p\nNA,NA,.25\nNA,to,.75\nto,NA,1", ["NA", "to"]),
        ("0,0,.25\n0,end,.75\nend,0,1", ["0", "end"]),
    ],
)
def test_layouts(write, matrix, text, labels):
    mrp = read_mrp(write(text), 0, gamma=0.9)
    assert mrp.labels == tuple(labels)
    assert_allclose(matrix(mrp), P)


@pytest.mark.parametrize("header", ["from to", "# FromNodeId\tToNodeId", ""])
def test_a_graph_without_weights(write, matrix, header):
    path = write(header + "\n0 0\n0 1\n0 1\n0 1\n1 0")
    assert_allclose(matrix(read_mrp(path, 0, gamma=0.9, normalize=True)), P)


def test_outcomes_with_one_target_stay_apart(write):
    path = write("from,to,probability,reward\ns0,s0,.25,-1\ns0,s0,.25,−9\ns0,s1,.5,0\ns1,s0,1,0\n")
    source, _, probability, reward, *_ = read_mrp(path, gamma=0.9).outcomes
    p, r = probability[source == 0], reward[source == 0]
    assert (p @ r, p @ (r + 2.5) ** 2) == (-2.5, 14.25)


def test_frames(matrix):
    frame = pd.DataFrame({"from": [*"aab"], "to": [*"aba"], "p": [0.25, 0.75, 1], "r": [4, 0, 2]})
    unnamed = pd.DataFrame(frame.to_numpy())
    for source in (frame, frame.set_index(["from", "to"]), frame.set_index("from"), unnamed):
        mrp = read_mrp(source, gamma=0.9)
        assert_allclose(matrix(mrp), P)
        assert_allclose(mrp.mean_reward, [1, 2])


def test_a_label_that_pandas_lost(write):
    with pytest.raises(ValueError, match="keep_default_na"):
        read_mrp(pd.read_csv(write("from,to,p\nNA,EU,1\nEU,NA,1")), 0, gamma=0.9)


def test_rewards_from_elsewhere_replace_the_column(write):
    path = write("from,to,p,reward\na,a,.25,9\na,b,.75,9\nb,a,1,9")
    listed = write("from,to,reward\nb,a,2\na,a,4", "r.csv")
    for rewards in (listed, [1, 2], [[4, 0], [2, 7]], pd.Series({"b": 2, "a": 1})):
        assert_allclose(read_mrp(path, rewards, gamma=0.9).mean_reward, [1, 2])


@pytest.mark.parametrize(
    ("policy", "first_row"),
    [
        ("state,stay,go\nb,0,1\na,.4,.6", [0.4, 0.6]),
        ("state,action\nb,go\na,stay", [1, 0]),
        ("b,go\na,stay", [1, 0]),
        ("state,action,probability\nb,go,1\na,go,.6\na,stay,.4", [0.4, 0.6]),
        (None, [0.5, 0.5]),
    ],
)
def test_actions_under_a_policy(write, matrix, policy, first_row):
    policy = write(policy, "policy.csv") if policy else "uniform"
    mrp = read_mrp(write(MDP), gamma=0.9, policy=policy)
    assert_allclose(matrix(mrp), [first_row, [0.5, 0.5]])
    assert_allclose(mrp.mean_reward, [2 * first_row[1], 2])


@pytest.mark.parametrize(
    "text", ["state,action,reward\na,stay,4\nb,go,1", "state,stay,go\nb,7,1\na,4,0", "a,2\nb,1"]
)
def test_rewards_by_action(write, text):
    mrp = read_mrp(write(MDP), write(text, "r.csv"), gamma=0.9, policy="uniform")
    assert_allclose(mrp.mean_reward, [2, 1])


def test_counts_are_normalized_per_action(write, matrix):
    path = write("s,a,s',count\n0,0,0,90\n0,1,1,10\n1,0,0,3")
    mrp = read_mrp(path, 0, gamma=0.9, policy="uniform", normalize=True)
    assert_allclose(matrix(mrp)[0], [0.5, 0.5])


def test_done_ends_an_episode(write):
    path = write("from,to,p,reward,done\na,a,.5,1,0\na,a,.5,3,TRUE")
    assert_allclose(read_mrp(path, gamma=1).value, [4])


def test_memory_follows_the_edges(write):
    n = 5000
    path = write("".join(f"{s},{(s + 1) % n},1,{s}\n" for s in range(n)))
    tracemalloc.start()
    mrp = read_mrp(path, gamma=0.9)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < n * n  # an eighth of the dense matrix
    assert_allclose(mrp.mean_reward, np.arange(n))
