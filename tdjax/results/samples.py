"""Keeping every run's statistics in memory, labelled."""

import numpy as np
import xarray as xr

from tdjax.engine.dispatch import dispatch
from tdjax.engine.experiment import VECTORS, Experiment
from tdjax.engine.tasks import Piece
from tdjax.results import room
from tdjax.results.labels import coordinate_arrays


class Samples:
    """Arrays that fill as the engine reports. Runs are adjacent in memory, for fast quantiles."""

    def __init__(self, experiment: Experiment, runs: range):
        self.experiment, self.runs = experiment, runs
        room.require(room.sample_bytes(experiment, len(runs)), "the samples")
        shape = (*experiment.grid, len(experiment.checkpoints), len(runs))
        self.arrays = {
            name: np.zeros(shape + more, dtype)
            for name, (more, dtype) in room.variables(experiment).items()
        }

    def add(self, piece: Piece) -> None:
        for name, values in piece.values.items():
            if (lacking := self.arrays[name].shape[-1] - values.shape[-1]) and name in VECTORS:
                widths = [(0, 0)] * (values.ndim - 1) + [(0, lacking)]  # for a shorter θ
                values = np.pad(values, widths, constant_values=np.nan)
            self.arrays[name][piece.place] = values

    def state(self) -> xr.Dataset:
        """All that has been added so far, for `restore`."""
        dims = [f"_{k}" for k in range(6)]  # No statistic's name begins so.
        return xr.Dataset({name: (dims[: x.ndim], x) for name, x in self.arrays.items()})

    def restore(self, state: xr.Dataset) -> None:
        self.arrays = {name: state[name].to_numpy() for name in self.arrays}

    def labelled(self) -> xr.Dataset:
        """The same arrays, by swept dimension, `run`, `step` and perhaps `coordinate`."""
        experiment, variables = self.experiment, {}
        for name, array in self.arrays.items():
            dims = (*experiment.axes, "run", "step", *["coordinate"] * (array.ndim - 5))
            array = array.swapaxes(3, 4)
            variables[name] = dims, array.reshape(experiment.shape + array.shape[3:])
        runs = np.arange(self.runs.start, self.runs.stop)
        return xr.Dataset(variables, coordinate_arrays(experiment) | {"run": (["run"], runs)})


def simulated(experiment: Experiment, seed: int, runs: range) -> xr.Dataset:
    """The samples of these runs, with no progress bar and no file."""
    samples = Samples(experiment, runs)
    dispatch(experiment, seed, runs, samples.add)
    return samples.labelled()
