import re
import subprocess
import sys
from io import BytesIO, TextIOWrapper
from pathlib import Path

import numpy as np
import pytest
from scipy import io, sparse

import tdjax
from tests.oracles import PHI, P

SMALL = "--steps 200 --runs 400"


@pytest.fixture
def files(cli):
    np.savetxt("chain.csv", P, delimiter=",")
    np.savetxt("r.csv", [1, 0, -2])
    np.savetxt("phi.csv", PHI, delimiter=",")
    np.save("chain.npy", P)
    np.savez("chain.npz", P=P, weights=PHI)
    io.mmwrite("chain.mtx", sparse.coo_array(P))


def last(document, statistic, q, **labels):
    wanted = {"statistic": statistic, "quantile": q, "step": document["steps"], **labels}
    (row,) = (row for row in document["quantiles"] if wanted.items() <= row.items())
    return row


@pytest.mark.parametrize(
    "source",
    [
        "chain.csv --features phi.csv",
        "chain.npy --features phi.csv",
        "chain.mtx --features phi.csv",
        "chain.npz --features weights",
    ],
)
def test_run_gives_the_librarys_numbers(cli, files, source):
    document = cli(f"run {source} --rewards r.csv --gamma 0.5 --seed 3 {SMALL} --json").document
    mrp = tdjax.MRP(P, [1, 0, -2], 0.5)
    c = sorted({1, 1 / mrp.tau_mix})
    result = tdjax.simulate(mrp, PHI, tdjax.methods.single_stepsize(c), steps=200, runs=400, seed=3)
    expected = result.quantile("potential", 0.99).isel(step=-1, c=0)
    row = last(document, "potential", 0.99, c=c[0])
    assert [row[name] for name in expected] == [x.item() for x in expected.values()]


def test_run_prints_a_short_table_and_nothing_on_standard_error(cli):
    status, out, err = cli(f"run garnet {SMALL}")
    assert (status, err) == (0, "") and len(out.splitlines()) < 18
    assert "not above c_min" in out
    assert "potential 99%" in out and "400 runs of 200 steps" in out


def test_run_sweeps_methods_and_discounts_and_marks_what_diverged_or_is_interim(cli):
    methods = "--method td:0.1,1e6,average=last --method bhandari_robust"
    line = f"run garnet {methods} --gamma 0,0.5 {SMALL}"
    document = cli(f"{line} --json").document
    wild = last(document, "sup_norm", 0.5, method="td(stepsize=1e+06, average='last')", gamma=0.5)
    assert (wild["estimate"], wild["diverged"]) == ("inf", 400)
    interim = {
        (row["method"], row["step"] < 200) for row in document["quantiles"] if row["interim"]
    }
    assert interim == {("bhandari_robust", True)}
    out = cli(line).out
    assert "diverged" in out and "1*" in out and "tuned for the last step" in out


def test_inspect_solves_exactly(cli):
    Path("two.csv").write_text(",sun,[red]rain\nsun,.2,.8\n[red]rain,.4,.6\n")
    Path("r.csv").write_text("state,reward\n[red]rain,0\nsun,1\n")
    document = cli("inspect two.csv --rewards r.csv --gamma 0.5 --json").document
    assert document["value"] == pytest.approx([14 / 11, 4 / 11])
    assert document["stationary"] == pytest.approx([1 / 3, 2 / 3])
    assert document["theorem"]["c_min"] == pytest.approx(9028.65, abs=0.01)
    assert document["corollary"]["c_min"] == pytest.approx(12485.68, abs=0.01)
    assert "not above c_min" in cli("inspect two.csv --rewards r.csv --c 1").out
    assert "[red]rain: 0.6667" in cli("inspect two.csv").out


def test_inspect_shows_the_limit_of_each_method_or_why_it_has_none(cli):
    assert "140.2" in cli("inspect boyan").out  # tr Λ of TD(0)
    line = "inspect boyan --method td:0.1 --method lstd --method average_reward_td:0.1"
    td, lstd, average = cli(f"{line} --json").document["limits"]
    assert td["bias"][0] == pytest.approx(0.618632, 1e-5) and "bias" not in lstd
    assert td["quantiles"]["potential"] == pytest.approx(lstd["quantiles"]["potential"])
    assert "span the constants" in average["reason"]
    assert "Pass --steps" in cli("inspect boyan --method samsonov --gamma 0.5").err


def test_inspect_says_what_is_wrong_with_td_on_baird(cli):
    found = cli("inspect baird --json").document
    assert "eigenvalue -0.2393" in found["td_cautions"][0] and len(found["dependent"]) == 8
    assert list(found["left_out"]) == ["potential", "param_error"] and "omega" not in found
    assert "off-policy" in found["theorem"]["reason"]
    assert "mean dynamics converge" in cli("inspect baird --features tabular").out


@pytest.mark.parametrize(
    "command",
    ["inspect", f"run {SMALL}", f"compare --method td:0.1 {SMALL}", "tail --steps 5 --level 0"],
)
def test_every_command_says_how_it_read_the_file(cli, command):
    Path("log.csv").write_text("x,y,gain\na,a,1\na,b,0\nb,a,2\n")
    line = f"{command} log.csv"
    assert "--columns from=NAME,to=NAME" in cli(line).err
    line += " --columns from=x,to=y,reward=gain"
    said = "Read log.csv as log with from=x, to=y, reward=gain; 2 states, 3 outcomes"
    assert cli(line).out.splitlines()[0] == said
    reading = cli(f"{line} --json").document["reading"]
    assert (reading["roles"]["reward"], reading["outcomes"]) == ("gain", 3)


def test_inspect_names_closed_classes_and_picks_no_stationary_law(cli):
    Path("split.csv").write_text("1,0,0\n.3,.1,.6\n0,0,1\n")
    status, out, err = cli("inspect split.csv")
    assert status == 0 and "{0}, {2}" in out and "π" not in out and "--episodic" in err


def test_compare_prints_the_table_and_lists_what_cannot_run(cli, monkeypatch):
    rows = [
        tdjax.methods.single_stepsize(),
        tdjax.methods.bhandari_fast(),
        tdjax.methods.samsonov(),
    ]
    monkeypatch.setattr(tdjax.methods, "published", lambda: rows)
    ours, projected, _, last_row = cli(f"compare garnet --c 1 {SMALL} --json").document[
        "comparison"
    ]
    assert (last_row["method"], last_row["guarantee"]) == ("constant stepsize, tuned", "")
    assert (ours["projection"], projected["projection"]) == (False, True)
    assert projected["sup_norm_99"]["estimate"] <= projected["inputs"]["radius"] * (1 + 1e-12)
    run = cli(f"run garnet --c 1 {SMALL} --json").document
    assert ours["potential_99"]["estimate"] == pytest.approx(
        last(run, "potential", 0.99)["estimate"]
    )
    status, out, _ = cli(f"compare boyan --c 1 --method samsonov {SMALL}")
    assert status == 0 and re.search("samsonov +cannot run: the stepsize", out)
    assert re.search(r"Barely moved.*: single_stepsize", out) and "initial potential is 39.8" in out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run counts.csv --rewards random", "--normalize"),
        ("run chain.csv", "--rewards random"),
        ("run absent.csv --rewards random", "absent.csv"),
        ("run garnet --gamma 1.5", "gamma: found 1.5"),
        ("run garnet --gamma 0,05", "Commas separate values"),
        ("run garnet --steps 1.5", "whole number"),
        ("run garnet --steps nan", "whole number"),
        ("run garnet --c fast", "c: found"),
        ("run garnet --rewards r.csv", "Leave out --rewards"),
        ("run garnet --method sarsa", "Choose from"),
        ("run garnet --method td", "It takes stepsize"),
        ("run garnet --quantiles 99", "between 0 and 1"),
        ("run garnet --method td:stepsize=", "stepsize has no value"),
        ("inspect garnet --features gaussian:count=2", "one feature matrix"),
    ],
)
def test_bad_input_gets_one_message_and_status_2(cli, files, line, message):
    Path("counts.csv").write_text("3,5\n2,9\n")
    status, out, err = cli(line)
    assert (status, out) == (2, "") and message in err and "Traceback" not in err


def printed_and_imported(line, prologue=""):
    script = "import sys, atexit; atexit.register(lambda: print(*sys.modules, file=sys.stderr))\n"
    script += f"{prologue}\nfrom tdjax.__main__ import main; main()"
    command = [sys.executable, "-c", script, *line.split()]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return done.stdout, set(done.stderr.split())


def test_help_loads_nothing_heavy():
    printed, loaded = printed_and_imported("--help")
    assert "inspect" in printed and "typer" in loaded and not loaded & {"jax", "numpy"}


def test_run_writes_one_kernel_before_it_imports_xarray_and_loads_nothing_that_it_does_not_need():
    watch = """
from tdjax.kernel.cpu import CpuKernel
write = CpuKernel.__init__
CpuKernel.__init__ = lambda *x: print("kernel", "xarray" in sys.modules) or write(*x)
"""
    printed, loaded = printed_and_imported("run garnet --steps 9 --runs 400", watch)
    assert printed.startswith("kernel False\ngarnet: 50 states") and "xarray" in loaded
    heavy = {"scipy.stats", "scipy.optimize", "scipy.integrate", "optax", "matplotlib", "bs4"}
    assert not loaded & heavy


@pytest.mark.parametrize("line", ["run garnet --steps 9 --runs 4", "inspect garnet", "run --help"])
def test_output_in_cp1252(cli, monkeypatch, line):
    expected, pipe = cli(line).out, TextIOWrapper(BytesIO(), "cp1252", write_through=True)
    monkeypatch.setattr(sys, "stdout", pipe)
    assert cli(line).status == 0
    assert pipe.buffer.getvalue()[-200:] == expected.encode("cp1252", "backslashreplace")[-200:]
    assert rb"\u03" in pipe.buffer.getvalue()


@pytest.mark.parametrize("line", ["inspect garnet", "compare garnet --steps 9 --runs 4"])
def test_an_internal_error_is_not_called_bad_input(cli, monkeypatch, line):
    def broken(*_):
        raise ValueError("shapes do not match")

    monkeypatch.setattr("tdjax.problem.algebra.linear.least_eigenvalue", broken)
    with pytest.raises(ValueError, match="shapes do not match"):
        cli(line)


@pytest.mark.parametrize(
    "line",
    ["inspect gym:a:b:c", "run garnet --steps 1e999999999", "run garnet --method patil:tau=1e308"],
)
def test_a_librarys_error_on_bad_input_becomes_a_message(cli, line):
    assert cli(line).status == 2
