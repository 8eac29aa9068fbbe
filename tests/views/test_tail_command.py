import numpy as np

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
