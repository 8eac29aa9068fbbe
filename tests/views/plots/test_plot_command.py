from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tdjax
from tdjax.views.plots.choice import FIGURES

RUN = "run two_state --steps 300 --runs 400"


def test_run_draws_and_plot_draws_again_without_simulating(cli, monkeypatch):
    assert cli(f"{RUN} --c 0.5,2 --gamma 0.5,0.9 --out a.nc --plot a.png --json").document
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")
    monkeypatch.setattr("tdjax.results.samples.dispatch", None)
    monkeypatch.setattr("tdjax.simulate", None)
    options = "--statistic sup_norm --quantiles 0.5 --only gamma=0.9 --label $a --label =b"
    assert cli(f"plot a.nc --out b.pdf --csv b.csv {options} --title $x^$") == (0, "", "")
    rows = pd.read_csv("b.csv").query("step == 300 and c == 2")
    last = tdjax.load("a.nc").samples.sup_norm.sel(mrp=1, c=2, step=300)
    assert rows.estimate.tolist() == pytest.approx([np.sort(last)[199]], rel=1e-12)
    assert rows.label.tolist() == ["'=b"] and Path("b.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize("figure", FIGURES)
def test_a_file_gives_the_numbers_of_the_result_in_memory(cli, figure, sweep, suited):
    result = suited(figure)
    only = {"c": 2e4} if result is sweep else {}
    result.save("a.nc")
    assert cli(f"plot a.nc --figure {figure} --csv a.csv" + " --only c=2e4" * len(only)).status == 0
    tdjax.plots.save(result.plot(figure=figure, only=only), "b.csv")
    pd.testing.assert_frame_equal(pd.read_csv("a.csv"), pd.read_csv("b.csv"))


@pytest.mark.parametrize("path", ["a.docx", "no/a.pdf", "folder.pdf", "a.pdf --out a.pdf"])
def test_a_bad_plot_path_fails_before_the_simulation(cli, path, monkeypatch):
    Path("folder.pdf").mkdir()
    monkeypatch.setattr("tdjax.simulate", None)
    outcome = cli(f"{RUN} --plot {path}")
    assert outcome.status == 2 and outcome.err.startswith("error: plot: ")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "name a file to write"),
        ("--csv a.nc", "End the name in .csv"),
        ("--out a.pdf --figure proof", "with --only"),
        ("--out a.pdf --only c=7", "Choose from 0.5, 2"),
        ("--out a.pdf --rare 1e-6", "the quantiles figure has no such option"),
    ],
)
def test_bad_options_end_with_one_message(cli, sweep, options, message):
    sweep.save("a.nc")
    outcome = cli(f"plot a.nc {options}")
    assert outcome.status == 2 and message in outcome.err and not Path("a.pdf").exists()
