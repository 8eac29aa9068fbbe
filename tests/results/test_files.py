import json
from dataclasses import replace

import h5py
import numpy as np
import pytest
import xarray as xr
from scipy import sparse

import tdjax
from tdjax.engine.experiment import Experiment
from tdjax.methods import published, single_stepsize, td
from tdjax.problem.markov import mixing
from tdjax.results import room
from tdjax.results.files import atomic, origins
from tdjax.results.origin import Origin
from tests.oracles import PHI, REWARDS, P, small_mrp

LABELS = ["007", "=1+1", "naïve\n\0"]


def simulate(**change):
    problem = {"mrp": small_mrp(), "phi": PHI, "method": td(0.1), "steps": 50, "runs": 100}
    return tdjax.simulate(**problem | change)


def origin(mrp=None, phi=PHI, method=None, **options):
    method = method or td(0.1)
    return Origin.of(Experiment.of(mrp or small_mrp(), phi, method, steps=50, **options), 0)


@pytest.fixture
def file(tmp_path):
    simulate().save(tmp_path / "run.nc")
    return tmp_path / "run.nc"


def test_a_loaded_result_does_what_a_live_one_does_without_computing_tau(tmp_path, monkeypatch):
    mrp = tdjax.MRP(P, REWARDS, 0.8, labels=LABELS)
    methods = [single_stepsize([1, 2]), single_stepsize(tau=3)]
    live = simulate(mrp=[mrp, mrp.with_gamma(0.5)], method=methods, record="theta", seed=2**40)
    live.save(tmp_path / "run.nc")
    monkeypatch.delattr(mixing, "dense_mixing")
    loaded = tdjax.load(tmp_path / "run.nc")
    with xr.open_dataset(tmp_path / "run.nc") as plain:
        assert plain.equals(live.samples) and json.loads(plain.tdjax)["runs"] == [[0, 100]]
    assert loaded.samples.identical(live.samples) and loaded.inputs.identical(live.inputs)
    assert loaded.quantile("potential", 0.5).identical(live.quantile("potential", 0.5))
    assert loaded.replay(3).identical(live.replay(3)) and repr(loaded) == repr(live)
    assert list(loaded.experiment.mrps[1].labels) == LABELS


def test_every_method_and_kind_of_problem_is_rebuilt():
    episodic = tdjax.MRP([[0.2, 0.5, 0.3], [0.5, 0.1, 0.4], [0, 0, 1]], [1, 2, 0], 1, episodic=True)
    for before in (
        origin(method=published(), theta0=[1, 2], start=1, dtype="float32"),
        origin(
            [episodic, small_mrp()], [sparse.csr_array(PHI), 2 * PHI, sparse.csr_array(3 * PHI)]
        ),
    ):
        header, groups = origins.stored(before)
        after = origins.restored(json.loads(json.dumps(header)) | {"format": 2}, groups.get)
        assert after.differences(before) == []
        assert Origin.of(after.experiment, 0).inputs.identical(before.inputs)


def test_a_users_own_code_is_not_stored_but_is_told_apart(tmp_path):
    rate = 0.1
    live = simulate(method=td(lambda t: rate / (1 + t)))
    rate = 0.2  # The digest is of what ran, not of what the closure holds when it is saved.
    live.save(tmp_path / "run.nc")
    loaded = tdjax.load(tmp_path / "run.nc")
    assert loaded.samples.identical(live.samples)
    with pytest.raises(ValueError, match=r"stores no code.*runs=1"):
        loaded.replay(0)
    with pytest.raises(ValueError, match="no longer computes"):
        live.replay(0)
    assert origin(method=td(lambda n: 0.1 / (1 + n))).differences(loaded.origin) == []


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("mrp", {"mrp": tdjax.MRP(P, REWARDS + 1e-9, 0.8)}),
        ("gamma", {"mrp": small_mrp(0.7)}),
        ("phi", {"phi": PHI[::-1]}),
        ("method", {"method": td(0.1, "last")}),
        ("method", {"method": td([0.1])}),
        ("checkpoints", {"checkpoints": 39}),
        ("theta0", {"theta0": [0, 1]}),
        ("start", {"start": 0}),
        ("sampling", {"sampling": "iid"}),
        ("dtype", {"dtype": "float32"}),
        ("record", {"record": "errors"}),
    ],
)
def test_each_difference_is_named(name, change):
    assert origin().differences(origin(**change)) == [name]


def test_merging_sorts_by_run_and_refuses_overlaps_and_strangers(file):
    late, middle = simulate(first_run=200), simulate(first_run=100)
    gapped = tdjax.merge([late, file])
    xr.testing.assert_allclose(tdjax.merge([gapped, middle]).samples, simulate(runs=300).samples)
    with pytest.raises(ValueError, match=r"overlaps .* runs 90 to 99"):
        tdjax.merge([gapped, simulate(first_run=90)])
    with pytest.raises(ValueError, match="differ in seed"):
        tdjax.merge([file, simulate(first_run=100, seed=1)])


def test_saving_replaces_another_experiment_if_asked_and_its_own_runs_never(file, tmp_path):
    (notes := tmp_path / "notes.txt").write_text("mine")
    for result, path, overwrite, message in [
        (simulate(seed=1), file, False, "differs in seed.*overwrite=True"),
        (simulate(), notes, False, "not a tdjax result.*overwrite=True"),
        (simulate(runs=90), file, True, "runs 90 to 99.*delete"),
    ]:
        before = path.read_bytes()
        with pytest.raises(ValueError, match=message):
            result.save(path, overwrite)
        assert path.read_bytes() == before
    simulate(runs=110).save(file)
    simulate(seed=1).save(notes, overwrite=True)
    assert (tdjax.load(file).runs, tdjax.load(notes).seed) == (110, 1)


def test_saving_a_summary_over_samples_keeps_them(file, monkeypatch):
    before = tdjax.load(file).samples
    monkeypatch.setattr(room, "keeps_samples", lambda _, runs: runs <= 100)
    tdjax.merge([file, simulate(first_run=100)]).save(file, overwrite=True)
    tdjax.load(file).save(file)
    assert tdjax.load(file).runs == 200 and simulate(out=file).samples.identical(before)


def test_engines_are_stored_and_united_but_are_no_part_of_the_identity(file):
    other = simulate(first_run=100)
    other = replace(other, origin=other.origin.with_engines(["other"]))
    both = tdjax.load(file).origin.engines | {"other"}
    assert len(both) == 2 and tdjax.merge([file, other]).origin.engines == both
    other.save(file := file.with_name("other.nc"))
    assert simulate(first_run=100, out=file).origin.engines == {"other"}
    assert simulate(runs=200, out=file).origin.engines == tdjax.load(file).origin.engines == both


def test_damage_and_a_newer_format_are_named(file):
    sound = file.read_bytes()
    value = np.float64(tdjax.load(file).samples.potential[50, -1]).tobytes()
    for damaged in (
        sound[: len(sound) // 2],
        sound.replace(value, bytes(8)),
        sound.replace(b'"seed": 0', b'"seed": 1'),
    ):
        file.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"run.nc is damaged"):
            tdjax.load(file)
    file.write_bytes(sound)
    with h5py.File(file, "r+") as opened:
        opened.attrs["tdjax_format"] = 3
    for attempt in (lambda: tdjax.load(file), lambda: simulate(out=file, overwrite=True)):
        with pytest.raises(ValueError, match=r"format 3.*Upgrade"):
            attempt()


def test_a_path_in_the_home_of_no_user_is_refused():
    with pytest.raises(tdjax.InputError, match="~no-such-user"):
        atomic.destination("out", "~no-such-user/run.nc")


def test_the_advice_for_a_loaded_schedules_rates_gives_them(tmp_path):
    call = {"method": td(lambda t: 0.1 / (1 + t)), "out": tmp_path / "run.nc"}
    live, loaded = simulate(**call).worst_ratio(0.5), tdjax.load(call["out"])
    assert np.isnan(loaded.slope().robust_slope)
    with pytest.raises(ValueError, match=r"stores no code.*with the file as out="):
        loaded.worst_ratio(0.5)
    assert simulate(**call).worst_ratio(0.5).identical(live)
