"""The family, noise and random starts on the command line, and in figures of what it saved."""

import numpy as np
import pandas as pd
import pytest

import tdjax
from tdjax.views.cli.specs import named_method, named_theta0

SIZE = "--steps 50 --runs 400"


def test_baird_shows_the_statistics_that_exist(cli):
    outcome = cli(f"run baird --c 2e4 {SIZE} --out run.nc")
    assert outcome.status == 0 and "note: single_stepsize(c=20000): The mean dyn" in outcome.err
    assert "bellman_error 99%" in outcome.out and "potential is left out" in outcome.out
    found = cli("merge run.nc --json").document
    assert {*found["left_out"]} == {"potential", "param_error"}
    assert {row["statistic"] for row in found["quantiles"]} == {*found["statistics"]}
    assert "potential is left out" in cli("plot run.nc --statistic potential --csv x.csv").err
    for figure, series in {"quantiles": {"quantile"}, "survival": {"runs", "R_max"}}.items():
        assert cli(f"plot run.nc --figure {figure} --csv x.csv").status == 0
        assert {*(table := pd.read_csv("x.csv")).series} == series
    assert table.query("series == 'R_max'").level.item() == np.inf


def test_q_learning_goes_without_a_built_ins_features(cli):
    line = f"run collision --method q_learning:0.1 --noise 1 --theta0 normal:scale=2 {SIZE}"
    found = cli(f"{line} --json --out run.nc").document
    mrp = tdjax.chains.collision().with_noise(1)
    assert (found["dim"], found["random_theta0"]) == (mrp.available.sum(), True)
    assert (tdjax.load("run.nc").experiment.theta0_scale[0][0] == 2).all()
    assert "Leave out --features" in cli(f"{line} --features tabular").err


@pytest.mark.parametrize(
    ("options", "outside"),
    [
        ("", [None, None]),
        ("--noise 1", ["noise", "noise"]),
        ("--theta0 normal", ["random", "random"]),
        ("--c 1", ["c_min", None, None]),
    ],
)
def test_compare_shows_a_guarantee_only_where_it_applies(cli, options, outside):
    line = f"compare two_state --method single_stepsize:2e4 --method lee_2025 {SIZE} --json"
    rows = cli(f"{line} {options}").document["comparison"]
    for row, reason in zip(rows, outside, strict=True):
        assert bool(row["guarantee"]) == (reason is None)
        assert reason in row["outside"] if reason else row["outside"] is None


def test_calls_are_read_with_their_sweeps_and_files(tmp_path):
    assert repr(named_method("tdc:stepsize=0.01,lam=0,0.5", None)) == repr(
        tdjax.methods.tdc(0.01, lam=[0, 0.5])
    )
    assert repr(named_theta0("normal:mean=1,2,scale=0.5")) == repr(tdjax.normal([1, 2], 0.5))
    np.savez(both := tmp_path / "sa.npz", b=(b := [[1], [2]]), A=(A := [[[3]], [[4]]]))
    np.save(alone := tmp_path / "b.npy", b)
    for source in (both, alone, f"{both}:b"):
        given = named_method(f"linear_sa:A={both},b={source},stepsize=0.1", None).arguments
        assert (given["A"].tolist(), given["b"].tolist()) == (A, b)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--method custom", "as file.py:name"),
        ("--method linear_sa:A=1,b=2,stepsize=1", "A: found '1'. Name a .npy"),
        ("--theta0 uniform", "Give weights, or normal:"),
        ("--theta0 normal:sd=1", "It takes mean, scale"),
    ],
)
def test_bad_calls_are_refused(cli, option, message):
    outcome = cli(f"run two_state {option}")
    assert outcome.status == 2 and message in outcome.err


def test_compare_takes_a_method_from_the_users_file_and_saves_and_draws(cli, tmp_path):
    (tmp_path / "own.py").write_text(
        "from tdjax import methods\n"
        "slow = methods.lee_2025(1e6)\n"
        "def made(c):\n    return methods.single_stepsize(c)\n"
        "def step(theta, memory, z, eta):\n    return eta * z.phi, memory\n"
    )
    line = f"compare two_state --method own.py:slow --method own.py:made:c=2 {SIZE} --json"
    found = cli(f"{line} --out a.nc --plot a.svg").document
    assert found["methods"] == ["lee_2025(c=1e+06)", "single_stepsize(c=2)"]
    assert found["share_left"][0]["estimate"] == pytest.approx(1, abs=1e-3)
    assert tdjax.load("a.nc").runs == found["runs"] and (tmp_path / "a.svg").exists()
    (tmp_path / "bad.py").write_text("1 / 0")
    for spec, message in [
        ("own.py:fast", "Choose from slow"),
        ("own.py", "as own.py:name. Choose from slow"),
        ("own.py:step", "custom(step, 0.1)"),
        ("own.py:slow:c=1", "takes no settings"),
        ("none.py:slow", "no file"),
        ("bad.py:slow", "ZeroDivisionError"),
    ]:
        assert message in cli(f"compare two_state --method {spec}").err
