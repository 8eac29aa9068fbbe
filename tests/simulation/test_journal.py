import json

import pytest
import xarray as xr

import tdjax
from tdjax.engine import dispatch
from tdjax.engine.scheduling.runner import Runner
from tdjax.methods import td
from tdjax.results import room
from tdjax.simulation import journal, work
from tdjax.views.cli import main
from tests.oracles import PHI, small_mrp


def simulate(**change):
    methods = [td([0.1, 0.2], "tail"), td(0.3, "tail")]
    problem = {"mrp": small_mrp(), "phi": PHI, "method": methods, "steps": 100, "runs": 200}
    return tdjax.simulate(**problem | {"checkpoints": 5, "threads": 2} | change)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "run.nc"


@pytest.fixture
def interrupted(monkeypatch, file):
    """Simulates until a first save, which comes after a few stretches of 40 steps."""
    monkeypatch.setattr(Runner, "stretch_steps", lambda *_: 40)

    def interrupted(**change):
        write = journal.Journal.write

        def dying(self, bookmark):
            write(self, bookmark)
            raise KeyboardInterrupt

        with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(journal, "LEAST_INTERVAL", 0)
            patch.setattr(journal.Journal, "write", dying)
            simulate(out=file, **{"threads": 1} | change)

    return interrupted


@pytest.fixture
def updates(monkeypatch):
    """Those that are really simulated."""
    counted = []

    def counting(experiment, seed, runs, receive, **options):
        def count(piece):
            counted.append(piece.updates)
            receive(piece)

        dispatch.dispatch(experiment, seed, runs, count, **options)

    monkeypatch.setattr(work, "dispatch", counting)
    return counted


@pytest.mark.parametrize("exact", [True, False])
def test_resuming_within_a_horizon_repeats_no_work_and_changes_nothing(
    file, interrupted, updates, monkeypatch, exact
):
    monkeypatch.setattr(room, "keeps_samples", lambda *_: exact)
    interrupted()
    interrupted(threads=2)
    with pytest.raises(ValueError, match="runs 0 to 199 are unfinished"):
        tdjax.load(file)
    resumed = simulate(out=file, threads=16)  # On its own, this would choose other tiles.
    assert sum(updates) == 3 * 100 * 200
    whole = simulate(threads=1)
    for result in (resumed, tdjax.load(file)):
        assert result.quantile("potential", 0.5).identical(whole.quantile("potential", 0.5))
        xr.testing.assert_allclose(result.mean("sup_norm"), whole.mean("sup_norm"), rtol=1e-12)
        assert not exact or result.samples.identical(whole.samples)


def test_more_runs_extend_a_file_and_fewer_leave_it_whole(file, interrupted, updates):
    simulate(out=file)
    interrupted(runs=400)
    with pytest.warns(UserWarning, match="runs 200 to 399 are unfinished"):
        assert tdjax.load(file).runs == 200
    with pytest.raises(ValueError, match="unfinished work on runs 200 to 399"):
        simulate(out=file, runs=300)
    extended = simulate(out=file, runs=600)
    assert simulate(out=file, first_run=10, runs=5).samples.run.values.tolist() == [*range(10, 15)]
    assert sum(updates) == 3 * 100 * 600 and tdjax.load(file).runs == 600
    xr.testing.assert_allclose(extended.samples, simulate(runs=600).samples, rtol=1e-12)


def test_a_file_that_outgrows_its_samples_keeps_them_beside_a_summary(file, monkeypatch, updates):
    monkeypatch.setattr(room, "keeps_samples", lambda _, runs: runs <= 200)
    first = simulate(out=file)
    with pytest.warns(UserWarning, match="becomes a summary"):
        simulate(out=file, runs=400)
    simulate(out=file, runs=600)
    before = file.read_bytes()
    assert simulate(out=file, overwrite=True).samples.identical(first.samples)
    with pytest.raises(ValueError, match="cannot leave some out"):
        simulate(out=file, runs=300, overwrite=True)
    assert file.read_bytes() == before and sum(updates) == 3 * 100 * 600
    whole = simulate(runs=600).quantile("potential", 0.9)
    assert tdjax.load(file).quantile("potential", 0.9).equals(whole)
    with xr.open_dataset(file) as plain:
        assert plain.equals(first.samples)


def test_samples_that_were_begun_are_kept_too(file, interrupted, monkeypatch):
    monkeypatch.setattr(room, "keeps_samples", lambda _, runs: runs <= 200)
    interrupted()
    assert not simulate(out=file, runs=400).exact
    assert simulate(out=file).samples.identical(simulate(threads=1).samples)


def test_overwrite_spares_unfinished_work_and_samples_too_large_to_load(
    file, interrupted, monkeypatch
):
    simulate(out=file)
    interrupted(runs=400)
    before = file.read_bytes()
    with pytest.raises(ValueError, match="unfinished work on runs 200 to 399"):
        simulate(out=file, runs=201, overwrite=True)
    monkeypatch.setattr(room, "room", lambda: 50_000)
    with pytest.raises(ValueError, match="there is room for"):
        simulate(out=file, runs=10, overwrite=True)
    assert file.read_bytes() == before


def test_a_bad_destination_fails_before_any_work(file, updates):
    simulate(out=file)
    before, _ = file.read_bytes(), updates.clear()
    for out, message in [
        (file, "differs in seed.*overwrite=True"),
        (file.parent, "not a file"),
        (file.parent / "missing" / "run.nc", "cannot write in"),
    ]:
        with pytest.raises(ValueError, match=message):
            simulate(out=out, seed=1)
    assert not updates and file.read_bytes() == before
    simulate(out=file, seed=1, overwrite=True)
    assert tdjax.load(file).seed == 1


def test_a_job_array_on_the_command_line(tmp_path, monkeypatch, capsys):
    def tdjax_(line, status=0):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        assert stop.value.code == status
        return capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    run = "run garnet:states=10 --steps 50 --json"
    tdjax_(f"{run} --runs 400 --out a.nc")
    tdjax_(f"{run} --runs 400 --first-run 400 --out b.nc")
    merged = json.loads(tdjax_("merge b.nc a.nc --out all.nc --json").out)
    assert merged["quantiles"] == json.loads(tdjax_(f"{run} --runs 800").out)["quantiles"]
    assert "--overwrite" in tdjax_(f"{run} --seed 1 --out all.nc", status=2).err
    assert "--first-run" in tdjax_("merge a.nc all.nc", status=2).err
