import json

import jax
import pytest

import tdjax
from tdjax.studies.bench import report as bench
from tdjax.views.cli import main


def command(capsys, *options):
    with pytest.raises(SystemExit) as ending:
        main(["bench", "--quick", *options])
    return ending.value.code, capsys.readouterr().out


def test_every_engine_and_precision_agrees_with_the_exact_mean(capsys):
    status, out = command(capsys, "--json")
    report = json.loads(out)
    rows = {(row["dtype"], row["engine"]): row for row in report["rows"]}
    engines = "plain", "scan", "kernel"
    assert rows.keys() == {(t, e) for t in ("float32", "float64") for e in engines}
    assert status == 0 and all(row["accurate"] for row in rows.values())
    scan, plain = rows["float64", "scan"], rows["float64", "plain"]
    assert scan["ratio_to_plain"] == scan["updates_per_second"] / plain["updates_per_second"]
    assert report["versions"]["jax"] == jax.__version__
    assert report["device"]["kind"] == jax.devices()[0].device_kind


def test_a_stepsize_that_is_off_by_a_tenth_fails_the_check(capsys, monkeypatch):
    simulate, wrong = tdjax.simulate, tdjax.methods.single_stepsize(1.1)
    monkeypatch.setattr(
        tdjax, "simulate", lambda m, phi, _, **more: simulate(m, phi, wrong, **more)
    )
    monkeypatch.setattr(bench, "has_float64", lambda: False)
    status, out = command(capsys)
    verdicts = {line.split()[4]: line.split()[9] for line in out.splitlines() if "(z =" in line}
    assert status == 1 and verdicts == {"plain": "ok", "scan": "WRONG", "kernel": "WRONG"}


def test_what_time_does_not_allow_is_named(monkeypatch):
    monkeypatch.setattr(bench, "LAST_START", -1)
    report = bench.bench(quick=True)
    assert not report["rows"] and "scan in float32 at 16 states" in str(report["skipped"])
