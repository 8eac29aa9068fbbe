"""Files that tdjax 0.1.0 wrote."""

import h5py
import numpy as np
import optax
import pytest
import xarray as xr

import tdjax
from tdjax.engine.dispatch import dispatch
from tdjax.methods import Method, td
from tdjax.methods.rule import Rule
from tdjax.results import room
from tdjax.results.files import contents
from tdjax.results.identity.recheck import discrepancy
from tdjax.results.origin import Origin
from tdjax.simulation import work
from tests.results.format_1.calls import FINISHED, UNFINISHED, unpacked


def assert_close(result, expected):
    rtol = 1e-4 if result.experiment.dtype == np.float32 else 1e-10
    assert result.runs == expected.runs
    xr.testing.assert_allclose(result.mean("potential"), expected.mean("potential"), rtol)
    if result.exact:
        xr.testing.assert_allclose(result.samples, expected.samples, rtol)


@pytest.mark.parametrize("name", FINISHED)
def test_a_finished_file_opens_replays_extends_and_merges(name, tmp_path):
    call, file = FINISHED[name], unpacked(name, tmp_path)
    runs, old = call["runs"], tdjax.load(file)
    assert old.exact == (name != "summary") and old.engines == {"scan"}
    first, second = (tdjax.simulate(**call, first_run=k) for k in (0, runs))
    assert_close(old, first)

    if name not in {"optax", "hand_built"}:  # A file holds no code.
        replayed = old.replay(3).potential.sel(step=first.samples.step)
        np.testing.assert_allclose(replayed, first.samples.potential.sel(run=3), 1e-4)

    both = tdjax.merge([first, second])
    assert_close(tdjax.merge([file, second]), both)
    assert_close(tdjax.merge([second, file]), both)
    tdjax.simulate(**call | {"runs": 2 * runs}, out=file)
    assert_close(extended := tdjax.load(file), both)
    assert not old.exact or extended.samples.isel(run=slice(runs)).equals(old.samples)


@pytest.mark.parametrize(("name", "values"), [("sweep", "potential"), ("summary", "worst_value")])
def test_values_that_this_version_does_not_give_are_never_built_on(name, values, tmp_path):
    call, file = FINISHED[name], unpacked(name, tmp_path)
    with h5py.File(file, "r+") as opened:
        opened[values][...] *= 1.001
    tdjax.load(file).save(copy := tmp_path / "copy.nc")  # Saving it again does not clear it.
    before, more = file.read_bytes(), tdjax.simulate(**call, first_run=call["runs"])
    for attempt in (
        lambda: tdjax.simulate(**call, out=copy),
        lambda: tdjax.simulate(**call | {"runs": 99}, out=file, overwrite=True),
        lambda: tdjax.merge([more, file]),
    ):
        with pytest.raises(ValueError, match=r"from tdjax 0\.1\.0, and its run \d+ of .* at step"):
            attempt()
    assert file.read_bytes() == before


@pytest.mark.parametrize(
    ("name", "method"),
    [
        ("hand_built", Method("mine", {"c": 2.0}, lambda _: Rule(0.0501))),
        ("optax", td(lambda t: 1 / (1 + t / 10), transform=optax.adam(0.051))),
    ],
)
def test_a_method_that_the_header_cannot_tell_apart_is_told_by_its_runs(name, method, tmp_path):
    with pytest.raises(ValueError, match="holds another method"):
        tdjax.simulate(**FINISHED[name] | {"method": method}, out=unpacked(name, tmp_path))


def test_files_of_unknown_recipes_merge_only_with_a_live_result(tmp_path):
    call, old = FINISHED["hand_built"], unpacked("hand_built", tmp_path)
    tdjax.simulate(**call, first_run=8, out=(new := tmp_path / "new.nc"))
    with pytest.raises(ValueError, match="fresh result"):
        tdjax.merge([old, new])
    assert tdjax.merge([old, new, tdjax.simulate(**call, first_run=16)]).runs == 24


@pytest.mark.parametrize("name", ["unfinished_samples", "unfinished_summary"])
def test_the_values_of_unfinished_runs_are_checked_too(name, tmp_path):
    with contents.opened(unpacked(name, tmp_path)) as found:
        experiment, tally = found.origin.experiment, found.unfinished(found.origin.experiment).tally
    seed = UNFINISHED[name]["seed"]
    assert discrepancy(Origin.of(experiment, seed), tally) is None
    assert "at step" in discrepancy(Origin.of(experiment, seed + 1), tally)


@pytest.mark.parametrize("name", UNFINISHED)
def test_an_unfinished_file_keeps_its_finished_runs_and_carries_on(name, tmp_path, monkeypatch):
    call, file, counted = UNFINISHED[name], unpacked(name, tmp_path), []
    monkeypatch.setattr(room, "keeps_samples", lambda *_: name != "unfinished_summary")
    expected = tdjax.simulate(**call)
    with contents.opened(file) as found:
        done = found.unfinished(expected.experiment)

    def counting(experiment, seed, runs, receive, **options):
        dispatch(
            experiment, seed, runs, lambda x: counted.append(x.updates) or receive(x), **options
        )

    monkeypatch.setattr(work, "dispatch", counting)
    result = tdjax.simulate(**call, out=file)
    assert_close(result, expected)
    assert_close(tdjax.load(file), expected)
    xr.testing.assert_allclose(result.quantile("sup_norm", 0.5), expected.quantile("sup_norm", 0.5))
    assert done.updates and done.updates + sum(counted) == 6 * 100 * len(done.runs)
    assert result.engines == {"scan", "kernel"}
