"""Commas and points, which may be decimal marks, separate thousands or separate cells."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tdjax.problem.errors import InputError
from tdjax.problem.mrp import MRP
from tdjax.problem.read import read_features, read_mrp, read_vector

P = np.full((3, 3), 1 / 3)
# The thousands separator, decimal mark and delimiter.
LOCALES = [",.,", ",.\t", ".,;", ".,\t", "\xa0,;", "\u202f,\t", "'.;"]


def saved(rows, locale, decimals):
    """The text that a spreadsheet saves. Floats get their thousands separated."""
    thousands, decimal, delimiter = locale
    marks = str.maketrans(",.", thousands + decimal)
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(
        [f"{x:,.{decimals}f}".translate(marks) if isinstance(x, float) else x for x in row]
        for row in rows
    )
    return text.getvalue()


def cycle(rewards):
    moves = [[i, (i + 1) % 3, 1, reward] for i, reward in enumerate(rewards)]
    return [["from", "to", "probability", "reward"], *moves]


@given(st.lists(st.integers(-(10**9), 10**9), min_size=3, max_size=3), st.sampled_from(LOCALES))
def test_thousands_before_a_decimal_mark(tmp_path_factory, cents, locale):
    path, values = tmp_path_factory.mktemp("marks") / "table.csv", [x / 100 for x in cents]
    path.write_text(saved(cycle(values), locale, 2), "utf-8")
    assert_allclose(read_mrp(path, gamma=0.9).mean_reward, values)
    path.write_text(saved([["state", "reward"], *enumerate(values)], locale, 2), "utf-8")
    assert_allclose(read_mrp(P, path, gamma=0.9).mean_reward, values)
    path.write_text(saved([["x", "y"], *([x, 0.5] for x in values)], locale, 2), "utf-8")
    assert_allclose(read_features(path, MRP(P, 0, 0.9))[:, 0], values)


@pytest.mark.parametrize("values", [[12017.0, -7.0, 0.0], [1200.0, -3400.0, 5600.0]])
@pytest.mark.parametrize("locale", [",.,", ",.\t", ".,;"])
def test_a_lone_mark_before_three_digits_is_refused(write, locale, values):
    with pytest.raises(InputError, match=r"line 2.*thousands"):
        read_mrp(write(saved(cycle(values), locale, 0)), gamma=0.9)


@pytest.mark.parametrize(
    ("model", "rewards"),
    [
        ("1,0\n0.5,0.5", "12\n35,017"),
        ("1;0\n0,5;0,5", "12\n35.017"),
        ("from\tto\tp\treward\n0\t0\t0,5\t1.200\n0\t1\t0,5\t3\n1\t0\t1\t3", None),
    ],
)
def test_so_is_a_mark_that_the_rest_does_not_settle(write, model, rewards):
    with pytest.raises(InputError, match="thousands"):
        read_mrp(write(model), rewards and write(rewards, "r.csv"), gamma=0.9)


@pytest.mark.parametrize(
    "text",
    [
        "from;to;p;reward\n0;0;0.5;1.250\n0;1;0.5;1.250\n1;0;1;300",
        "from;to;p;reward\n0;0;0,5;1,250\n0;1;0,5;1,250\n1;0;1;300",
        "from;to;count;reward\n0;0;1;1.2500\n0;1;1;1.2500\n1;0;1;300",
    ],
)
def test_other_cells_settle_the_mark(write, text):
    assert_allclose(read_mrp(write(text), gamma=0.9, normalize=True).mean_reward, [1.25, 300])


def test_features_and_laws_follow_the_models_decimal_commas(write):
    mrp = read_mrp(write("0,5;0,5\n1;0"), 0, gamma=0.9)
    assert_allclose(read_features(write("warmth\n1,5\n2,25", "phi.csv"), mrp), [[1.5], [2.25]])
    assert_allclose(read_features(write("1,200.5\n7,300.5", "two.csv"), mrp)[:, 0], [1, 7])
    assert_allclose(read_vector(write("0,25\n0,75", "start.csv"), mrp), [0.25, 0.75])


def test_labels_with_commas_are_no_decimals(write):
    cells = ["0,0", "0,1", "1,1"]
    moves = pd.DataFrame({"from": cells, "to": np.roll(cells, 1), "p": 1, "reward": [1, 2, 3]})
    mrp = read_mrp(write(moves.to_csv(index=False)), gamma=0.9)
    assert_allclose(read_features(write("4,0\n0,7\n4,7", "phi.csv"), mrp), [[4, 0], [0, 7], [4, 7]])


@pytest.mark.parametrize(
    "text",
    [
        'from,to,p,reward\n"0,0","0,1",1,1.125\n"0,1","0,0",1,2.375',
        ',"0,0","0,1",reward\n"0,0",0,1,1.125\n"0,1",1,0,2.375',
    ],
)
def test_labels_with_commas_cast_no_doubt_on_points(write, text):
    path = write(text)
    frame = pd.read_csv(path, index_col=0 if text.startswith(",") else None)
    for source in path, frame:
        assert_allclose(read_mrp(source, gamma=0.9).mean_reward, [1.125, 2.375])


@pytest.mark.parametrize("text", ["warmth\n1,5\n2,25\n7,5", "x\n12,017.25\n-6,982.75\n35,017.25"])
def test_one_name_above_numbers_with_commas(write, text):
    with pytest.raises(InputError, match="stands alone above two columns"):
        read_features(write(text), MRP(P, 0, 0.9))


def test_a_typed_reward_with_a_comma():
    with pytest.raises(InputError, match="one number or two"):
        read_mrp(np.eye(2)[::-1], "0,1", gamma=0.9)
