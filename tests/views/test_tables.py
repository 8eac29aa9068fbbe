import io
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import tdjax
from tdjax.views.tables import latex
from tdjax.views.tables.digits import shown

LABELS = ["=SUM(A1)", "[a]|b_ *c* <i> `d` &amp; \\", "λ = 5% #1 $x^2$ {~} θ₀"]


@pytest.fixture
def levels():
    values = np.array([[1 / 3, 2e-9 / 3], [np.inf, np.nan], [12345.678, 0]])
    dims = "method", "delta"
    limits = {"estimate": values, "lower": 0.99 * values, "upper": 1.01 * values}
    coords = {"method": LABELS, "delta": [1e-6, 1e-9], "step": 1000, "estimator": "splitting"}
    coords |= {"note": (dims, [["", "too few hits"], ["", "not run"], ["", "not run"]])}
    coords |= {"diverged": ("method", [0, 7, 0]), "exact": False}
    about = {"statistic": "sup_norm", "confidence": 0.95}
    return xr.Dataset({name: (dims, x) for name, x in limits.items()}, coords, about)


@settings(derandomize=True, deadline=None)
@given(st.floats(1e-200, 1e200), st.floats(1e-10, 100), st.floats(0, 1), st.sampled_from([1, -1]))
def test_digits_tell_the_limits_apart_and_no_more(size, relative, share, sign):
    lower, width = sign * size, size * relative
    values = [lower + share * width, lower, lower + width]
    words = re.findall(r"[^ \[\]]+", shown(values).replace(",", ""))
    estimate, low, high = found = [*map(float, words)]
    assert low < high and low <= estimate <= high
    assert np.allclose(found, values, rtol=0, atol=width / 7.9)
    digits = len(words[1].partition("e")[0].replace(".", "").strip("-0"))
    assert digits <= max(2, 3 - np.log10(relative))


def test_csv_has_every_digit_and_note_and_no_formula(levels):
    text = tdjax.table(levels, format="csv")
    rows = pd.read_csv(io.StringIO(text), converters={"lower": lambda x: float(x or "nan")})
    np.testing.assert_array_equal(rows["lower"], levels["lower"].values.ravel())
    assert [*rows["method"][::2]] == ["'=SUM(A1)", *LABELS[1:]]
    assert rows["note"][1] == "too few hits" and [*rows["diverged"]] == [0, 0, 7, 7, 0, 0]
    wide = pd.read_csv(io.StringIO(tdjax.table(levels, format="csv", across="method")))
    assert len(wide) == 2 and wide["upper method==SUM(A1)"][0] == pytest.approx(1.01 / 3)


def test_markdown_renders_labels_as_text_with_their_notes(levels):
    parser = MarkdownIt().enable(["table", "strikethrough"])
    inline = [x for x in parser.parse(tdjax.table(levels)) if x.type == "inline"]
    texts = ["".join(child.content for child in x.children) for x in inline]
    assert texts[:3] == ["method", "δ = 1e-06", "δ = 1e-09"] and texts[3:12:3] == LABELS
    assert texts[4:6] == ["0.333 [0.330, 0.337]", "6.67e-10 [6.60e-10, 6.73e-10]<sup>a</sup>"]
    assert texts[8] == "NaN<sup>b</sup> (7 diverged)"
    assert texts[-2:] == ["<sup>a</sup> too few hits.", "<sup>b</sup> not run."]
    assert all(word in texts[12] for word in ("sup_norm", "1,000", "95%", "approximate"))
    assert tdjax.table(levels, across="method").split("|")[1].strip() == "δ"


def test_curves_of_two_lengths_have_a_row_for_each_point():
    dims, values = ("method", "point"), np.array([[0.5, 0.25], [0.75, np.nan]])
    coords = {"method": ["a", "b"], "level": (dims, 1 / values), "exact": (dims, values > 0)}
    coords["estimator"] = dims, np.where(values > 0, "plain Monte Carlo", "")
    curves = xr.Dataset(dict.fromkeys(("estimate", "lower", "upper"), (dims, values)), coords)
    rows = re.findall(r"(?m)^\| ([ab]) .*?\| +(\S+) \| (\S+) \[", text := tdjax.table(curves))
    assert rows == [("a", "2", "0.500"), ("a", "4", "0.250"), ("b", "1.3333333", "0.750")]
    assert "NaN" not in text and "approximate" not in text


def test_latex(levels, tmp_path):
    text = tdjax.table({"a": levels, "b": levels}, tmp_path / "t.tex", across="name")
    assert r"$(6.67\;[6.60, 6.73])\times10^{-10}$\textsuperscript{a}" in text
    assert r"$\lambda$ = 5\% \#1 \$x\^{}2\$ \{$\sim$\} $\theta$\textsubscript{0}" in text
    assert r"\#1 $x^2$ \{" in tdjax.table(levels, format="tex", tex=True)
    assert latex.formula("0.5 [-2e9, 2e9]") == r"0.5\;[-2\times10^{9}, 2\times10^{9}]"
    assert latex.escaped("\"a\" run's td(x='b')") == "``a'' run's td(x=`b')"
    if shutil.which("pdflatex"):
        paper = (
            r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{t}\end{document}"
        )
        command = ["pdflatex", "-halt-on-error", "-draftmode", paper]
        subprocess.run(command, cwd=tmp_path, check=True, stdin=subprocess.DEVNULL)


@pytest.mark.parametrize("suffix", ["csv", "md", "tex"])
def test_only_an_earlier_table_is_replaced(levels, tmp_path, suffix):
    file = tmp_path / f"table.{suffix}"
    tdjax.table(levels, file)
    tdjax.table(levels.isel(delta=0), file)
    file.write_bytes((ours := file.read_bytes()).replace(b"\n", b"\r\n"))  # as Git may
    tdjax.table(levels, file)
    for mine in b"My own words\n" + ours, ours.replace(b"0.333", b"0.334", 1):
        file.write_bytes(mine)
        with pytest.raises(tdjax.InputError, match="overwrite=True"):
            tdjax.table(levels, file)
        assert file.read_bytes() == mine
    assert tdjax.table(levels, file, overwrite=True).rstrip() in file.read_text("utf-8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"across": "c"}, "Choose from method, delta"),
        ({"path": "table.txt"}, r"\.csv, \.md or \.tex"),
        ({"path": "table.md", "format": "tex"}, "Leave it out"),
        ({"estimate": 3}, "no values to show"),
    ],
)
def test_bad_input(levels, options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(tdjax.InputError, match=message):
        tdjax.table(**{"estimate": levels} | options)


def test_a_command_sweeps_a_family_and_writes_its_table(cli):
    line = "run two_state:tau=1,10 --method td:0.1 --steps 20 --runs 400 --out r.nc"
    assert re.search(r"(?m)^10 +td", cli(f"{line} --table t.csv").out)
    rows = pd.read_csv("t.csv").query("statistic == 'potential' and quantile == 0.99 and tau == 10")
    found = tdjax.load("r.nc").sel(tau=10).quantile("potential", 0.99)
    np.testing.assert_allclose(rows["upper"], found["upper"][0], rtol=1e-12)
    left = tdjax.load("r.nc").sel(tau=10).share_left().estimate[0]
    np.testing.assert_allclose(rows["share left"], left, rtol=1e-12)
    assert pd.read_csv("t.csv").query("statistic == 'sup_norm'")["share left"].isna().all()
    assert cli("merge r.nc --json --table t.tex").status == 0
    assert r"$\tau$ & step & share left" in Path("t.tex").read_text()
    Path("notes.md").write_text("mine")
    assert "--overwrite" in cli("inspect two_state --table notes.md").err
    assert cli("inspect two_state --table notes.md --overwrite").status == 0
    assert "| 0.9 " in Path("notes.md").read_text("utf-8")
