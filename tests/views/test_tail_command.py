import numpy as np
import pandas as pd

import tdjax

COMMAND = "tail two_state --features aggregation:dim=1 --method td:0.5 --steps 60"


def test_the_command_prints_the_library_s_answer(cli):
    question = f"{COMMAND} --statistic sup_norm --level 6.5"
    (row,) = cli(f"{question} --json").document["tails"]
    problem = tdjax.chains.two_state(), np.ones(2), tdjax.methods.td(0.5)
    found = tdjax.rare_tail(*problem, "sup_norm", 6.5, steps=60)
    assert row["estimate"] == found.estimate and row["estimator"] == found.estimator
    printed = cli(question).out
    assert f"{row['estimate']:.3g} [" in printed and "γ = 0.9," in printed


def test_a_level_and_a_probability_are_refused_together(cli):
    outcome = cli(f"{COMMAND} --level 1 --delta 0.1")
    assert outcome.status != 0 and "either" in outcome.err


def test_a_grid_is_split_merged_tabled_and_drawn(cli, tmp_path):
    grid = f"{COMMAND},3 --gamma 0.5,0.9 --statistic sup_norm --delta 0.1,0.3"
    whole = cli(f"{grid} --json").document["tails"]
    assert [(x["gamma"], x["step"], x["delta"]) for x in whole[:3]] == [
        (0.5, 3, 0.1),
        (0.5, 3, 0.3),
        (0.5, 60, 0.1),
    ]
    shares = [cli(f"{grid} --part {k}/2 --out {k}.nc --json").document["tails"] for k in range(2)]
    assert shares == [whole[:4], whole[4:]]
    merged = cli("merge 1.nc 0.nc --out all.nc --table all.csv --json").document["tails"]
    assert [x["estimate"] for x in merged] == [x["estimate"] for x in whole]
    assert cli("plot all.nc --x step --csv figure.csv").status == 0
    assert cli(f"{grid} --out all.nc --plot all.svg").status == 0
    for name in ("all.csv", "figure.csv"):
        assert repr(whole[-1]["estimate"]) in (tmp_path / name).read_text()
    assert cli("plot all.nc --only gamma=0.9 --only step=60 --csv some.csv").status == 0
    assert np.allclose(pd.read_csv("some.csv").estimate, [x["estimate"] for x in whole[-2:]])
    assert "7/8" in cli(f"{grid} --part 2/2").err
