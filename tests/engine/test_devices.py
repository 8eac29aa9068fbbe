"""Virtual CPU devices and real processes on loopback. 301 runs divide by neither 3 nor 4."""

import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import tdjax
from tests.engine import host


@pytest.fixture(scope="module")
def expected():
    return host.simulate().samples


def run_hosts(*arguments):
    root = Path(__file__).parents[2]
    commands = ([sys.executable, "-m", host.__name__, *map(str, each)] for each in arguments)
    processes = [subprocess.Popen(command, cwd=root) for command in commands]
    try:
        assert [process.wait(120) for process in processes] == [0] * len(processes)
    finally:
        for process in processes:
            process.kill()


def assert_same(file, expected):
    with np.load(file) as arrays:
        assert len(arrays) == 2 * len(expected)
        for name, values in arrays.items():
            np.testing.assert_allclose(values, expected[name.split()[-1]], 1e-11, 1e-13)


def test_three_devices_give_one_devices_samples(tmp_path, expected):
    host.interrupt(tmp_path / "run.nc", threads=1)  # They also carry on from one device's file.
    run_hosts([tmp_path, 3])
    assert_same(tmp_path / "host0.npz", expected)


def test_two_hosts_each_get_one_devices_samples(tmp_path, expected):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    run_hosts([tmp_path, 2, port, 0], [tmp_path, 2, port, 1])
    assert_same(tmp_path / "host0.npz", expected)
    assert_same(tmp_path / "host1.npz", expected)
    xr.testing.assert_allclose(tdjax.load(tmp_path / "run.nc").samples, expected, 1e-11, 1e-13)
