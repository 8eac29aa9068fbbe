"""The files in inputs/: each is read as its author meant, or asked about."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tdjax import read_features, read_mrp

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

C = [[0.5, 0.5, 0], [0.25, 0.5, 0.25], [0, 0.5, 0.5]]
OBSERVED = [[1 / 3, 2 / 3, 0], [0.5, 0, 0.5], [0, 1, 0]]
CUBE = [[0.5, 0.5, 0], [0.5, 0, 0.5], [0, 1 / 3, 2 / 3]]
ONE = {"rewards": 1}


@pytest.fixture(autouse=True)
def among_the_inputs(monkeypatch):
    monkeypatch.chdir(Path(__file__).parent / "inputs")


@pytest.fixture
def check(matrix):
    def check(file, options, quantity, expected):
        mrp = read_mrp(file, **{"gamma": 0.5} | options)
        found = matrix(mrp) if quantity == "P" else getattr(mrp, quantity)
        assert_allclose(found, expected, rtol=5e-5, atol=1e-12)

    return check


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize(
    ("file", "options", "quantity", "expected"),
    [
        ("sarsp.csv", {}, "value", [1.0667, 3.2, 3.7333]),
        ("current_state.csv", ONE, "stationary", [1 / 3, 1 / 6, 1 / 2]),
        ("next_first.csv", ONE | {"normalize": True}, "stationary", np.divide([8, 2, 3], 13)),
        ("step.csv", {}, "value", [1.2941, 3.2353, 5.6471]),
        ("terminals.csv", {}, "value", [2, 4, 8]),
        ("truncated.csv", {}, "value", [2, 4, 8]),
        ("from_to_labels.csv", ONE, "P", C),
        ("dashes.csv", ONE, "stationary", np.divide([2, 2, 2, 1], 7)),
        ("na.csv", ONE, "P", C),
        ("cells.mat", {}, "value", [2.6829, 4.0488, 5.5122]),
        ("mdp.csv", {"rewards": "rewards_by_outcome.csv"}, "value", [1.3396, 2.6981, 1.5660]),
        ("chain.csv", {"rewards": "rewards_on_arrival.csv"}, "value", [4 / 3, 4, 20 / 3]),
        ("chain.csv", {"rewards": "rewards_scaled.txt"}, "mean_reward", [2e-4, 5e-4, -4e-4]),
        ("chain.csv", {"rewards": "rewards_fortran.mtx"}, "mean_reward", [0.5, 25, -1]),
        ("chain.csv", {"rewards": "rewards_commas.mtx"}, "mean_reward", [1.5, 2.25, -0.5]),
        ("chain.json", ONE, "P", C),
        ("chain.md", ONE, "P", C),
        ("chain_struct.mat", ONE, "P", C),
        ("chain.xlsx", ONE, "P", C),
    ],
)
def test_one_meaning(check, file, options, quantity, expected, normalize):
    check(file, {"normalize": normalize} | options, quantity, expected)


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("features_numbered.csv", [[1, 0.2], [1, 0.5], [1, 0.9]]),
        ("features_boolean.csv", [[0, 0.2], [1, 0.5], [1, 0.9]]),
    ],
)
def test_features(file, expected):
    assert_allclose(read_features(file, read_mrp("chain.csv", 1, gamma=0.5)), expected)


@pytest.mark.parametrize("insisting", [{}, {"normalize": True, "episodic": True}])
@pytest.mark.parametrize(
    ("file", "options", "message"),
    [
        ("cost.csv", ONE, '"cost" may change the model.*columns='),
        ("seasons.csv", ONE, '"season" may change the model.*columns=.*one chain'),
        ("sequence.csv", ONE, '"day", "level".*columns="state=NAME,time=day"'),
        ("sequence.txt", ONE, 'columns="state=1"'),
        ("panel.csv", ONE, 'columns="state=state,unit=id,time=time"'),
        ("credit.csv", ONE, '"CCC/C" has no row, and may be "CCC"'),
        ("sample_size.csv", ONE, 'sample sizes.*columns="ignore=N"'),
        ("columns_100.csv", ONE, 'columns sum to 100.*layout="to,from"'),
        ("actions_first.npy", ONE, 'layout="action,from,to"'),
        ("policy_from_1.mat", {"policy": "policy"}, "first_action=1"),
    ],
)
def test_several_meanings(file, options, message, insisting):
    with pytest.raises(ValueError, match=f"(?s){message}") as refusal:
        read_mrp(file, gamma=0.5, **options, **insisting)
    assert "normalize" not in str(refusal.value) and "episodic" not in str(refusal.value)


@pytest.mark.parametrize(
    ("file", "options", "quantity", "expected"),
    [
        ("cost.csv", {"columns": "from=from,to=to"}, "stationary", np.divide([4, 2, 3], 9)),
        ("cost.csv", {"columns": {"ignore": "cost"}}, "stationary", np.divide([4, 2, 3], 9)),
        ("sequence.csv", {"columns": "state=level,time=day"}, "P", OBSERVED),
        ("sequence.txt", {"columns": {"state": 1}}, "P", OBSERVED),
        ("panel.csv", {"columns": "state=state,unit=id,time=time"}, "P", OBSERVED),
        ("sample_size.csv", {"columns": "ignore=N"}, "P", C),
        ("columns_100.csv", {"layout": "to,from", "normalize": True}, "P", C),
        ("actions_first.npy", {"layout": "action,from,to"}, "P", CUBE),
        (
            "policy_from_1.mat",
            {"rewards": None, "policy": "policy", "first_action": 1},
            "value",
            [4 / 3, 8 / 3, 16 / 3],
        ),
    ],
)
def test_the_option_settles_it(check, file, options, quantity, expected):
    check(file, ONE | options, quantity, expected)


def test_the_remedy_for_two_spellings(write):
    path = write(Path("credit.csv").read_text().replace("CCC/C", "CCC"))
    years = read_mrp(path, 1, gamma=1, episodic=True).value
    assert_allclose(years, [23.9474, 15.3947, 8.1579, 0], atol=5e-5)


def test_two_chains_are_not_averaged_on_advice():
    with pytest.raises(ValueError, match="several chains") as refusal:
        read_mrp("seasons.csv", 1, gamma=0.5, columns="ignore=season")
    assert "normalize" not in str(refusal.value)
