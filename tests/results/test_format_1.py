"""Files that tdjax 0.1.0 wrote."""

import numpy as np
import pytest
import xarray as xr

import tdjax
from tests.results.format_1.calls import FINISHED, unpacked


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
    assert old.exact == (name != "summary")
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
