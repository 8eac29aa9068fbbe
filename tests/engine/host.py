"""One host of test_devices.py: `python -m … FOLDER DEVICES [PORT PROCESS]`."""

import sys
from functools import partial
from pathlib import Path

import jax
import jaxlib._jax as xla
import numpy as np
import pytest
from jax.experimental.multihost_utils import sync_global_devices

import tdjax
from tdjax.engine.scheduling.runner import Runner
from tdjax.results.files import netcdf
from tdjax.simulation import journal
from tests.oracles import PHI, small_mrp


def simulate(runs=301, **options):
    problem = small_mrp(), [PHI, 2 * PHI[::-1]], tdjax.methods.td([0.1, 0.2], "tail")
    return tdjax.simulate(*problem, steps=60, runs=runs, checkpoints=4, record="theta", **options)


def interrupt(out, **options):
    """Leaves a file saved after one stretch."""
    write = journal.Journal.write

    def dying(self, bookmark):
        write(self, bookmark)
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Runner, "stretch_steps", lambda *_: 13)
        patch.setattr(journal, "LEAST_INTERVAL", 0)
        patch.setattr(journal.Journal, "write", dying)
        simulate(out=out, **options)


def join(port, process):
    # Gloo would listen on the address of the machine's name.
    xla.make_gloo_tcp_collectives = partial(xla.make_gloo_tcp_collectives, hostname="127.0.0.1")
    jax.distributed.initialize(
        f"127.0.0.1:{port}",
        num_processes=2,
        process_id=int(process),
        cluster_detection_method="deactivate",
        coordinator_bind_address=f"127.0.0.1:{port}",
        initialization_timeout=60,
    )


def main(folder, devices, *cluster):
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", int(devices))
    if cluster:
        join(*cluster)
    used, advance = set(), Runner.call

    def watched(*arguments):
        carries, records = advance(*arguments)
        used.add((len(carries[0].sharding.device_set), carries[0].sharding.is_fully_replicated))
        return carries, records

    Runner.call, Runner.stretch_steps = watched, lambda *_: 13
    if jax.process_index() > 0:
        netcdf.write = None
    results = {"fresh": simulate()}
    if cluster:
        with pytest.raises(ValueError, match="hosts differ in their seed"):
            simulate(seed=jax.process_index())
        for name, phi, stepsize in [("phi", 1e-4, 0), ("method", 0, 1e-4)]:
            phi, stepsize = (1 + x * jax.process_index() for x in (phi, stepsize))
            method = tdjax.methods.td(lambda t, stepsize=stepsize: stepsize / (1 + t))
            with pytest.raises(ValueError, match=f"hosts differ in their {name}"):
                tdjax.simulate(small_mrp(), phi * PHI, method, steps=60)
        with pytest.raises(ValueError, match="hosts differ in their phi"):
            tdjax.tune(small_mrp(), (1 + jax.process_index()) * PHI, tdjax.methods.td, steps=60)
    interrupt(out := Path(folder, "run.nc"))
    sync_global_devices("saved")
    results["resumed"] = simulate(out=out, engine="scan")
    assert used == {(jax.device_count(), False)}
    arrays = {f"{k} {name}": x for k, each in results.items() for name, x in each.samples.items()}
    np.savez(Path(folder, f"host{jax.process_index()}"), **arrays)


if __name__ == "__main__":
    main(*sys.argv[1:])
