"""A column's role is known or asked for: logs, sequences, and columns that could mislead."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.io import savemat

from tdjax import MRP, read_features, read_mrp
from tdjax.problem.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

P = [[0.25, 0.75], [1, 0]]
SPELLINGS = {
    "from": ["from", "s", "State", "current_state", "idstatefrom", "observations", "Source"],
    "to": ["to", "sp", "Next State", "state_next", "idstateto", "next_observations", "s'"],
    "action": ["action", "a", "idaction", "Actions"],
    "probability": ["probability", "p", "Probabilities", "transition_prob"],
    "reward": ["reward", "r", "REWARDS"],
    "done": ["done", "terminated", "is_terminal", "terminals"],
}
UNKNOWN = ["alpha", "beta", "gamma", "delta", "kappa", "omega"]


def random_moves(rng, roles, named):
    """A table in which every column matters, and the value function that it means."""
    n, rows = 4, 40
    table = {"from": np.r_[np.arange(n), rng.integers(n, size=rows - n)]}
    table["to"] = rng.integers(n, size=rows)
    table["reward"] = rng.integers(-3, 4, size=rows)
    table["action"] = rng.integers(2, size=rows) * ("action" in roles)
    table["done"] = (rng.random(rows) < 0.3) * ("done" in roles) * 1
    frame = pd.DataFrame(table).assign(weight=rng.random(rows) if "probability" in roles else 1)
    by_pair = frame.groupby(["from", "action"])
    frame["probability"] = frame.weight / by_pair.weight.transform("sum")
    chance = frame.probability / frame.groupby("from").action.transform("nunique")
    going_on = np.zeros((n, n))
    np.add.at(going_on, (frame["from"], frame["to"]), chance * (1 - frame.done))
    mean_reward = np.bincount(frame["from"], chance * frame.reward)
    labels = np.array(["low", "mid", "high", "top"] if named else ["0", "1", "2", "3"])
    frame[["from", "to"]] = labels[frame[["from", "to"]]]
    value = np.linalg.solve(np.eye(n) - going_on / 2, mean_reward)
    return frame[["from", "to", "reward", *roles]], dict(zip(labels, value, strict=True))


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    seed=st.integers(0, 10**6),
    roles=st.lists(st.sampled_from(["action", "probability", "done"]), unique=True),
    unknown=st.sets(st.sampled_from(list(SPELLINGS))),
    named=st.booleans(),
    normalize=st.booleans(),
)
def test_permuting_or_renaming_columns_never_silently_changes_the_model(
    tmp_path_factory, seed, roles, unknown, named, normalize
):
    rng = np.random.default_rng(seed)
    frame, value = random_moves(rng, roles, named)
    names = {role: str(rng.choice(SPELLINGS[role])) for role in frame}
    names |= dict(zip(sorted(unknown & set(frame)), UNKNOWN, strict=False))
    frame = frame[rng.permutation(frame.columns)].rename(columns=names)
    path = tmp_path_factory.getbasetemp() / "moves.csv"
    frame.to_csv(path, index=bool(seed % 2))

    def check(source, **options):
        mrp = read_mrp(source, gamma=0.5, normalize=normalize, **options)
        assert dict(zip(mrp.labels, mrp.value, strict=True)) == pytest.approx(value)

    for source in (path, frame):
        check(source, columns=names)
        try:
            check(source)
        except InputError as refusal:
            assert set(names.values()) & set(UNKNOWN) and "columns=" in str(refusal)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(seed=st.integers(0, 10**6), named=st.booleans(), unknown=st.sampled_from([None, 0, 1, 2]))
def test_nor_the_rewards(seed, named, unknown):
    rng = np.random.default_rng(seed)
    labels = ["low", "mid", "high"] if named else [0, 1, 2]
    chain = pd.DataFrame(rng.dirichlet(np.ones(3), 3), labels, labels)
    to, paid = rng.permutation(3), rng.integers(10, 20, 3)
    names = [str(rng.choice(SPELLINGS[role])) for role in ("from", "to", "reward")]
    if unknown is not None:
        names[unknown] = "alpha"
    table = pd.DataFrame(dict(zip(names, [labels, np.array(labels)[to], paid], strict=True)))
    try:
        mrp = read_mrp(chain, table[rng.permutation(names)], gamma=0.5)
    except InputError:
        assert unknown in (0, 1)
    else:
        assert_allclose(mrp.mean_reward, chain.to_numpy()[range(3), to] * paid)


@pytest.mark.parametrize(
    "text",
    [
        "previous_state,state\na,a\na,b\na,b\na,b\nb,a",
        "s,sp\na,a\na,b\ns,sp\na,b\na,b\nb,a",
        ",0,1,2\n0,0,0,.25\n1,0,1,.5\n2,0,1,.25\n3,1,0,1",
        "from,to,p\na,a,.25,\na,b,.75,\nb,a,1,",
        "from,to,p\na,a,.25\na,b,.75\nb,a,1\nb,b,",
        "s,s',T\na,a,.25\na,b,.75\nb,a,1",
        "2 3\n0 0 .25\n0 1 .75\n1 0 1",
        "| from | to | p |\n|:--|--:|---|\n| a | a | .25 |\n| a | b | .75 |\n| b | a | 1 |",
        "     [,1] [,2]\n[1,] 0.25 0.75\n[2,] 1.00 0.00",
        "[[0.25 0.75]\n [1.   0.  ]]",
        "array([[0.25,\n        0.75],\n       [1.  , 0.  ]], dtype=float32)",
        "P = [0.25 0.75; 1 0];",
        "P =\n\n 1.0e+02 *\n\n Columns 1 through 1\n 0.0025\n 0.0100\n\n Column 2\n 0.0075\n 0",
        "Run,Done\n.25,.75\n1,0",
        "0,0,0.25\n0,1,0.75\n1,0,1.0\n1,1,0.0",
        ",a,b,row_sum\na,.25,.75,1\nb,1,0,1",
        ",a,All\na,.25,.75\nAll,1,0",
        "a,.25,.75\nAll,1,0",
        "from,to,p\na,a,.25\na,All,.75\nAll,a,1",
        ",to,to\nfrom,a,b\na,.25,.75\nb,1,0\nSource: a survey,,",
        "state,action,a,b\na,x,.5,.5\na,y,0,1\nb,x,1,0",
        "s,a,p0,p1\n0,0,.5,.5\n0,1,0,1\n1,0,1,0",
        json.dumps(P),
    ],
)
def test_layouts_with_one_reading(write, matrix, text):
    assert_allclose(matrix(read_mrp(write(text), 0, gamma=0.9)), P)


@pytest.mark.parametrize("orient", ["columns", "index", "records", "split", "table", "values"])
def test_json_from_pandas(write, matrix, orient):
    edges = pd.DataFrame({"s": [*"aab"], "sp": [*"aba"], "p": [0.25, 0.75, 1]})
    assert_allclose(matrix(read_mrp(write(edges.to_json(orient=orient), "e.json"), 0, gamma=0)), P)


def test_nested_json_that_omits_zeros_stays_sparse(write, matrix):
    ring = {"end": {}} | {f"s{i}": {f"s{(i + 1) % 9000}": 0.75, "end": 0.25} for i in range(9000)}
    mrp = read_mrp(write(json.dumps(ring), "ring.json"), 1, gamma=1, episodic=True)
    assert mrp.labels == tuple(ring)
    assert_allclose(mrp.value, [0] + [4] * 9000)
    turned = {f"s{i}": {f"s{i}": 1 - 1 / (i + 2), f"s{(i - 1) % 2000}": 0} for i in range(2000)}
    for i in range(2000):
        turned[f"s{(i + 1) % 2000}"][f"s{i}"] = 1 / (i + 2)
    path = write(json.dumps(turned), "turned.json")
    with pytest.raises(InputError, match="may be transposed"):
        read_mrp(path, 1, gamma=0, normalize=True)
    pi = read_mrp(path, 1, gamma=0, layout="to,from").stationary
    assert_allclose(pi / pi[0], np.arange(2, 2002) / 2)
    paying = {"a": {"a": 0.25, "b": 0.75, "reward": 2}, "b": {"a": 1, "reward": 3}}
    mrp = read_mrp(write(json.dumps(paying), "paying.json"), gamma=0)
    assert_allclose(matrix(mrp), P)
    assert_allclose(mrp.value, [2, 3])


@pytest.mark.parametrize("text", ['[{"s": 0, "sp": 0}, 3]', '{"a": {"a": 1}, "b": ["a", "b"]}'])
def test_json_rows_are_of_one_kind(write, text):
    with pytest.raises(InputError, match="mixes kinds of rows"):
        read_mrp(write(text, "mixed.json"), 0, gamma=0)


def test_a_state_called_s0_is_no_row_number(write):
    mrp = read_mrp(write(",s0,s1\ns0,0,1\ns1,1,0\ns2,1,0\ns3,0,1"), [1, 2, 3, 4], gamma=0)
    assert mrp.outcomes.target.tolist() == [1, 0, 0, 1]


def test_json_counts_may_run_either_way(write, matrix):
    path = write(pd.DataFrame([[1, 3], [2, 0]], [*"ab"], [*"ab"]).to_json(), "counts.json")
    with pytest.raises(InputError, match='layout="to,from"'):
        read_mrp(path, 0, gamma=0.9, normalize=True)
    assert_allclose(matrix(read_mrp(path, 0, gamma=0.9, normalize=True, layout="to,from")), P)


def test_a_workbook_with_several_sheets(tmp_path, matrix):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.Series(["Made by hand"]).to_excel(book, sheet_name="About", index=False, header=False)
        pd.DataFrame(P, [*"ab"], [*"ab"]).to_excel(book, sheet_name="Chain", startrow=2, startcol=1)
        pd.Series({"b": 2, "a": 1}).to_excel(book, sheet_name="Rewards")
    mrp = read_mrp(tmp_path / "book.xlsx", gamma=0.9)
    assert_allclose(matrix(mrp), P)
    assert_allclose(mrp.mean_reward, [1, 2])


def test_a_replay_buffer(tmp_path):
    columns = {"obs": [0, 1], "next_obs": [1, 0], "rewards": [1, 2], "dones": [False, True]}
    np.savez(tmp_path / "buffer.npz", **columns)
    assert_allclose(read_mrp(tmp_path / "buffer.npz", gamma=0.5).value, [2, 2])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("von;nach;Anteil\na;a;0,25\na;b;0,75\nb;a;1", '"von", "nach", "Anteil"'),
        ("from,to,weight,probability\na,b,3,1\nb,a,2,1", "same role"),
        ("from,to,time\na,b,3\nb,a,2", '"time" may change'),
        ("from,to,count,year\na,b,3,2020\nb,a,2,2020\na,a,1,2021", '"year" may change'),
        ("from,to,p,status\na,b,1,running\nb,a,1,over", '"status" may change'),
        ("Source,Target,Type\na,b,Undirected\nb,a,Undirected", "both ways"),
        ("s,sp\nLow,mid\nmid,low\nlow,mid\nmid,Low", "spelled two ways"),
        ("s,sp,p\nlow,middle,1\nmiddel,low,1", "spelled another way"),
        ("s,sp\n1,2\n2,NA\nNA,1", "missing observation"),
        ("from,to,n\na,a,1\na,b,3\na,Total,4\nb,a,2\nb,Total,2", "subtotals"),
        ("current,next\nstate,state\na,b\nb,a", "two lines"),
        ("3 4 6\n0 0 1 1\n1 0 0 .7\n1 0 2 .3\n1 1 2 1\n2 0 2 .5\n2 0 0 .5", "columns="),
        ("next state  this state  n\na b 3\nb a 1\na a 1\nb b 2", "columns="),
        ("1,1\n2,1\n3,2\n4,1", "next row"),
        ("from,to\na,a,1\nb,a,1\nb,b,2", "2 names stand above 3"),
        ("s,a,sp,p\na,x,a,\na,y,a,1", "the cell is empty"),
        (",a,b,seen\na,1,3,4\nb,2,0,2", "totals"),
        ("to/from,a,b\na,1,2\nb,3,0", "transposed"),
        (",a,b\na,.5,\nb,1,0", 'line 2, column "b": the cell is empty'),
        (";a;b\na;1.200;300\nb;50;2.000", "thousands"),
    ],
)
def test_what_no_flag_turns_into_a_model(write, text, message):
    with pytest.raises(InputError, match=message):
        read_mrp(write(text), 0, gamma=0.9, normalize=True, episodic=True)


def test_a_matrix_with_a_column_of_rewards(write):
    mrp = read_mrp(write(",a,b,reward\na,.25,.75,3\nb,1,0,-1"), gamma=0.9)
    assert mrp.labels == ("a", "b") and mrp.mean_reward.tolist() == [3, -1]
    sir = read_mrp(write(",S,I,R\nS,.5,.5,0\nI,0,.5,.5"), 1, gamma=1, episodic=True)
    assert_allclose(sir.value, [4, 2, 0])


@pytest.mark.parametrize(
    "flags",
    [
        "done,terminated\n0,0\n1,0\n1,1",
        "done,truncated\n0,0\n1,1\n1,0",
        "done,truncated\n0,0\n0,1\n1,1",
        "terminals,timeouts\nF,F\nF,T\nT,T",
    ],
)
def test_only_termination_stops_the_bootstrap(flags):
    moves = pd.DataFrame({"s": [*"aab"], "sp": [*"bba"], "r": [0, 0, 8]})
    log = moves.join(pd.read_csv(io.StringIO(flags)))
    assert_allclose(read_mrp(log, gamma=0.5).value, [4, 8])


def test_a_state_seen_only_at_a_truncation_is_not_terminal(write):
    path = write("s,sp,r,terminated,truncated\na,b,1,0,1\na,end,1,1,0")
    with pytest.raises(InputError, match=r'"b"\) is entered with the episode going on'):
        read_mrp(path, gamma=0.5)


def test_the_logged_policy(write):
    path = write("s,a,r,sp\n0,0,1,0\n0,0,1,0\n0,0,1,0\n0,1,5,0")
    assert read_mrp(path, gamma=0).value == pytest.approx([3])
    assert read_mrp(path, gamma=0, policy="logged").value == pytest.approx([2])


def test_a_log_whose_next_state_is_the_next_row():
    rows = [(0, 0, "a", 0, 0, 0), (0, 1, "b", 8, 1, 0), (1, 0, "a", 0, 0, 0), (1, 1, "b", 99, 0, 1)]
    log = pd.DataFrame(rows, columns=["episode", "t", "obs", "r", "over", "cut"])
    columns = {"state": "obs", "reward": "r", "terminated": "over", "truncated": "cut"}
    assert_allclose(read_mrp(log, gamma=0.5, columns=columns).value, [4, 8])
    by_time = columns | {"unit": "episode", "time": "t"}
    assert_allclose(read_mrp(log.iloc[[3, 1, 2, 0]], gamma=0.5, columns=by_time).value, [4, 8])


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        ("t,x\n1,a\n2,b\n4,a", "state=x,time=t", "jumps by 2"),
        ("t,x\n1,a\n2,b\n1,b\n2,a", "state=x,time=t", "comes twice"),
        ("t,x\n01/02/2024,a\n02/01/2024,b", "state=x,time=t", "2024-01-31"),
        ("t,x\n1,a\n2,NA\n3,b\n4,a", "state=x", "missing observation"),
        ("start\na\nb\na", "state=1", "first line"),
        ("t,x\n1,a\n2,a", "state=y", 'no columns are called "y"'),
        ("t,x\n1,a\n2,a", "colour=x", "The roles are"),
        ("t,x\n1,a\n2,a", "from=x,to=x", "repeats"),
    ],
)
def test_sequences_that_cannot_be_trusted(write, text, columns, message):
    with pytest.raises(InputError, match=message):
        read_mrp(write(text), 0, gamma=0.5, columns=columns)


@pytest.mark.parametrize(
    ("rows", "cause", "normalize"),
    [
        ([[25, 75], [100, 0]], "percentages", True),
        ([[1, 3], [2, 0]], "counts", True),
        ([[0.1, 0.3], [0.6, 0]], "joint law", True),
        ([[25, 60], [75, 40]], "transposed", False),
        ([[0.25, 1], [0.5, 1]], "cumulative", False),
        ([[-2, 2], [0.5, -0.5]], "continuous time", False),
        ([[0.4, 0.5], [0.3, 0.4]], "left out", False),
        ([[25, 75], [80, 10]], "wrong or missing", False),
        ([[1, 3, 4], [2, 5, 7], [3, 8, 11]], "totals", False),
    ],
)
def test_normalize_is_advised_only_where_it_is_the_remedy(rows, cause, normalize):
    with pytest.raises(InputError, match=cause) as refusal:
        MRP(rows, 0, 0.9)
    assert ("normalize" in str(refusal.value)) == normalize


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("state,reward\na,1\nb,", 'line 3, column "reward": the cell is empty'),
        ("state,reward\na,NA\nb,1", 'line 2, column "reward": "NA" is not a number'),
        ('0\n1.5\n""', "line 3: the row is empty"),
        (",a,b\na,1,\nb,2,3", 'line 2, column "b": the cell is empty'),
        ("from,to,reward\na,b,\nb,a,1", 'line 2, column "reward": the cell is empty'),
        ("state,reward\na,1,5\nb,2,25", "decimal commas"),
        ("state,entry reward\na,1\nb,2", "on entering"),
        ("state,reward,terminal\na,1,0\nb,2,1", '"terminal" may say when'),
    ],
)
def test_rewards_are_never_made_up(write, text, message):
    with pytest.raises(InputError, match=message):
        read_mrp(pd.DataFrame(P, [*"ab"], [*"ab"]), write(text), gamma=0.9)


def test_gaps_in_rewards_and_features(write):
    chain = pd.DataFrame(P, [*"ab"], [*"ab"])
    mrp = read_mrp(chain, write(",a,b\na,4,0\nb,2,"), gamma=0.9)  # b never leads to b
    assert_allclose(mrp.mean_reward, [1, 2])
    with pytest.raises(InputError, match='line 3, column "r": the cell is empty'):
        read_mrp(write("from,to,r\na,b,1\nb,a,"), gamma=0.9)
    with pytest.raises(InputError, match='line 3, column "x": the cell is empty'):
        read_features(write("state,x,y\na,1,2\nb,,3"), mrp)
    with pytest.raises(InputError, match="line 3: the row is empty"):
        read_features(write("0,1\n1.0,0.5\n,"), mrp)


@pytest.mark.parametrize("entry", ["1 1 1.5.2", "1 1 2x", "1 1 1 5", "1 1 1,200"])
def test_a_number_is_never_cut_short(write, entry):
    path = write(f"%%MatrixMarket matrix coordinate real general\n2 1 1\n{entry}\n", "r.mtx")
    with pytest.raises(InputError, match=r"not a number|3 numbers|thousands"):
        read_mrp(np.array(P), path, gamma=0.9)


def test_actions_that_a_list_numbers_from_1(write):
    path = write("s,a,sp,p,r\n0,1,0,1,10\n0,2,0,1,20")
    assert read_mrp(path, gamma=0, policy=write("1", "policy.csv")).value == [10]
    with pytest.raises(InputError, match="first_action"):
        read_mrp(path, gamma=0, policy=[1])
    assert read_mrp(path, gamma=0, policy=[1], first_action=0).value == [20]


def test_a_list_of_rewards_counts_both_states_from_1(write):
    rewards = write("from,to,reward\n1,1,4\n2,1,2")
    assert_allclose(read_mrp(np.array(P), rewards, gamma=0).value, [1, 2])


def test_a_cell_array_says_nothing_of_a_cube_of_rewards(tmp_path):
    cells = np.empty(2, dtype=object)
    cells[:] = [sparse.csc_array(P), sparse.csc_array(np.eye(2))]
    savemat(tmp_path / "m.mat", {"P": cells, "R": np.arange(8).reshape(2, 2, 2), "paid": cells})
    with pytest.raises(InputError, match="as many actions as states"):
        read_mrp(tmp_path / "m.mat", gamma=0)
    assert_allclose(read_mrp(tmp_path / "m.mat", "paid", gamma=0).value, [0.8125, 1])


def test_an_ending_needs_no_next_state(write):
    path = write("state,reward,next_state,done\n0,1,1,False\n1,2,,True")
    assert_allclose(read_mrp(path, gamma=0.5).value, [2, 2])
    with pytest.raises(InputError, match="depend on the next state"):
        read_mrp(path, write("next_state,reward\n1,5", "r.csv"), gamma=0.5)
    nested = write('{"a": {"a": 0.5, "end": 0.5}, "end": {}}', "m.json")
    assert_allclose(read_mrp(nested, 1, gamma=1, episodic=True).value, [2, 0])


def test_a_model_says_how_it_was_read(write):
    mrp = read_mrp(write("step,s,sp,r\n0,a,b,1\n1,b,a,2"), gamma=0.5).with_gamma(0.9)
    read = "log with from=s, to=sp, reward=r; ignored step"
    assert repr(mrp) == f"MRP(2 states, 2 outcomes, gamma=0.9; read as {read})"
