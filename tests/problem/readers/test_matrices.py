"""Transition matrices in text files and DataFrames."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tdjax.problem.errors import InputError
from tdjax.problem.read import read_mrp

P = np.array([[0.5, 0.25, 0.25], [0.1, 0.0, 0.9], [1.0, 0.0, 0.0]])
BARE = "0.5,0.25,0.25\n0.1,0,0.9\n1,0,0\n"
NAMED = "state,café,NA,way out\ncafé,0.5,0.25,0.25\nNA,0.1,0,0.9\nway out,1,0,0\n"
STATES = ("café", "NA", "way out")

SAVINGS = {
    "clean": lambda text: text,
    "tabs": lambda text: text.replace(",", "\t"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": lambda text: text.replace(",", "\t").replace(".", ","),
    "spaces after commas": lambda text: text.replace(",", ", "),
    "tabs after commas": lambda text: text.replace(",", ",\t"),
    "white space": lambda text: text.replace(",", "   ").replace("way out", '"way out"'),
    "byte-order mark": lambda text: "\ufeff" + text,
    "Windows line ends": lambda text: text.replace("\n", "\r\n"),
    "old Mac line ends": lambda text: text.replace("\n", "\r"),
    "title": lambda text: "Moves, in 2024; all shops\n\n" + text,
    "padded title": lambda text: "Moves,,,\nExported,today,,\n,,,\n" + text,
    "comments": lambda text: "# a, b, c\n" + text + "# end\n",
    "sep line": lambda text: "sep=;\n" + text.replace(",", ";"),
    "empty rows": lambda text: text.replace("\n", "\n\n,,\n"),
    "trailing delimiter": lambda text: text.replace("\n", ",\n"),
    "empty cells": lambda text: text.replace(",0,", ",,").replace(",0\n", ",\n"),
    "percentages": lambda text: text.replace("0.25", "25%").replace("0.9", "90 %"),
    "fractions": lambda text: text.replace("0.25", "1/4"),
    "decomposed accent": lambda text: text.replace("é,0", "e\u0301,0"),
}


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize(("text", "labels"), [(BARE, ("0", "1", "2")), (NAMED, STATES)])
def test_as_people_save_it(write, matrix, saving, text, labels):
    mrp = read_mrp(write(SAVINGS[saving](text)), 0, gamma=0.9)
    assert mrp.labels == labels
    assert_allclose(matrix(mrp), P)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings(write, encoding):
    assert read_mrp(write(NAMED, encoding=encoding), 0, gamma=0.9).labels == STATES


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [("mac_roman", "çèê"), ("cp850", "üìÅ"), ("cp1250", "ŤŹť"), ("cp1251", "ЃЌЏ")],
)
def test_labels_in_other_encodings_stay_distinct(write, matrix, monkeypatch, encoding, labels):
    monkeypatch.setattr("bs4.dammit.chardet_module", None)  # as in a plain install
    edges = "from,to,count\n{0},{1},1\n{1},{2},1\n{2},{0},1\n{2},{2},3".format(*labels)
    mrp = read_mrp(write(edges, encoding=encoding), 0, gamma=0.9, normalize=True)
    assert_allclose(matrix(mrp), [[0, 1, 0], [0, 0, 1], [0.25, 0, 0.75]])


def test_a_result_is_not_taken_for_a_model(tmp_path):
    (path := tmp_path / "run.nc").write_bytes(b"\x89HDF\r\n\x1a\n\0")
    with pytest.raises(InputError, match=r"run\.nc is a netCDF file.*tdjax\.load"):
        read_mrp(path, 0, gamma=0.9)


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("0,1,2\n" + BARE, "012"),
        ("1,2,3\n" + BARE, "123"),
        (",c,b,a,\na,.25,.25,.5,\nb,.9,0,.1,\nc,0,0,1,", "abc"),
        ("3 2 1\n1 .25 .25 .5\n2 .9 0 .1\n3 0 0 1", "123"),
        ("a,b,c\n" + BARE, "abc"),
        ("i,j,p\n" + BARE, ["i", "j", "p"]),
        (",0,1,2\n0,.5,.25,.25\n1,.1,0,.9\n2,1,0,0", "012"),
        ("rating,30,10,20\n10,.25,.5,.25\n20,.9,.1,0\n30,0,1,0", ["10", "20", "30"]),
        (",end,0,1\n0,.25,.5,.25\n1,.9,.1,0\nend,0,1,0", ["0", "1", "end"]),
        (",c,b,a\na,.25,.25,.5\nb,.9,0,.1\nc,0,0,1", "abc"),
        ("C,B,A,state\n.25,.25,.5,a\n.9,0,.1,b\n0,0,1,c", "abc"),
        ("a,.5,.25,.25\nb,.1,0,.9\nc,1,0,0", "abc"),
        ("1,.5,.25,.25\n2,.1,0,.9\n3,1,0,0", "123"),
        (",a,b,c\n0,.5,.25,.25\n1,.1,0,.9\n2,1,0,0", "abc"),
        (",0,1,2\na,.5,.25,.25\nb,.1,0,.9\nc,1,0,0", "abc"),
        (",from,a,b,c\n0,a,.5,.25,.25\n1,b,.1,0,.9\n2,c,1,0,0", "abc"),
        ('"c" "a" "b"\n"a" .25 .5 .25\n"b" .9 .1 0\n"c" 0 1 0', "abc"),
        ('"","V1","V2","V3"\n"1",.5,.25,.25\n"2",.1,0,.9\n"3",1,0,0', "123"),
        (",to,from,n\nfrom,.25,.5,.25\nto,0,.1,.9\nn,0,1,0", ["from", "to", "n"]),
    ],
)
def test_layouts(write, matrix, text, labels):
    mrp = read_mrp(write(text), 0, gamma=0.9)
    assert mrp.labels == tuple(labels)
    assert_allclose(matrix(mrp), P)


def test_empty_first_and_last_columns_are_zeros(write, matrix):
    mrp = read_mrp(write(",1,,\n,.5,.5,\n,1,,\n,,1,"), 0, gamma=0.9)
    assert_allclose(matrix(mrp), [[0, 1, 0, 0], [0, 0.5, 0.5, 0], [0, 1, 0, 0], [0, 0, 1, 0]])


def test_counts_that_begin_like_a_header(write, matrix):
    mrp = read_mrp(write("1,2,3\n4,5,6\n7,8,9"), 0, gamma=0.9, normalize=True)
    assert_allclose(matrix(mrp)[0], [1 / 6, 2 / 6, 3 / 6])


def test_margins_are_not_states(write, matrix):
    counts = pd.crosstab(list("aaaabb"), list("abbbab"), margins=True)
    with pytest.warns(UserWarning, match="totals"):
        mrp = read_mrp(write(counts.to_csv()), 0, gamma=0.9, normalize=True)
    assert_allclose(matrix(mrp), [[0.25, 0.75], [0.5, 0.5]])
    with pytest.warns(UserWarning, match="totals"):
        assert read_mrp(counts, 0, gamma=0.9, normalize=True).labels == ("a", "b")


def test_a_state_that_only_a_column_names(write):
    path = write(",b,c\na,.5,.5\nb,.2,.8")
    with pytest.raises(ValueError, match=r'"c"\) has no row'):
        read_mrp(path, 1, gamma=0.9)
    assert_allclose(read_mrp(path, 1, gamma=1, episodic=True).value, [1.625, 1.25, 0])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (",a,b\n", "no rows"),
        ("\0\1\2", "not text"),
        (".5,.5\n.1,.9\n.2", "line 3: 1 cells"),
        (",a,b\na,.5,n/a\nb,1,0", 'line 2, column "b": "n/a" is not a number'),
        ("#DIV/0!,.5,0\n1,0,0\n1,0,0", "line 1, column 1"),
        (",a,b\na,.5,.5\na,1,0", 'more than one row is labelled "a"'),
        (",x,y\na,.5,.5\nb,1,0", "same names"),
        (".5,.25,.25\n.1,0,.9", "2 rows of 3"),
        ("0,1,2\n.5,.25,.25\n.1,.2,.7", "2 rows of 3"),
        ('"1,200",3\n4,5', "thousands"),
        ("0,5;0.5\n1;0", "one decimal mark"),
        ("0,1\n1,2\n2,0", "may be an edge, or a header"),
    ],
)
def test_refusals(write, text, message):
    with pytest.raises(ValueError, match=message):
        read_mrp(write(text), 0, gamma=0.9, normalize=True)


def test_what_is_not_there_to_read(write, tmp_path):
    with pytest.raises(ValueError, match=r"not a \.xlsx file"):
        read_mrp(write("PK", "chain.xlsx"), 0, gamma=0.9)
    with pytest.raises(ValueError, match="no file"):
        read_mrp(tmp_path / "absent.csv", 0, gamma=0.9)
    with pytest.raises(ValueError, match='rewards="random"'):
        read_mrp(write(BARE), gamma=0.9)


@example(states=["to", "7"], sep=",", seed=0)
@given(
    states=st.one_of(
        st.lists(st.sampled_from([*STATES, "s 1", "x,y", "to", "7"]), min_size=2, unique=True),
        st.lists(st.integers(0, 9), min_size=2, unique=True),
    ),
    sep=st.sampled_from(",;\t"),
    seed=st.integers(0, 99),
)
def test_what_pandas_holds_or_writes(tmp_path_factory, matrix, states, sep, seed):
    rng = np.random.default_rng(seed)
    truth = rng.dirichlet(np.ones(len(states)), len(states))
    frame = pd.DataFrame(truth, states, states).iloc[:, rng.permutation(len(states))]
    path = tmp_path_factory.mktemp("pandas") / "chain.csv"
    frame.to_csv(path, sep=sep, decimal="," if sep == ";" else ".")
    for source in (frame, path, frame.rename_axis("state").reset_index()):
        mrp = read_mrp(source, 0, gamma=0.9)
        assert mrp.labels == tuple(map(str, states))
        assert_allclose(matrix(mrp), truth)
