"""Other jobs on the same file, and disks that fail."""

import errno
import itertools
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

import pytest

import tdjax
from tdjax.results.files import atomic
from tests.oracles import PHI, small_mrp


def simulate(**change):
    problem = {"mrp": small_mrp(), "phi": PHI, "method": tdjax.methods.td(0.1)}
    return tdjax.simulate(**problem | {"steps": 50, "runs": 100} | change)


@pytest.fixture
def file(tmp_path):
    simulate(out=tmp_path / "run.nc")
    return tmp_path / "run.nc"


def runs_in(file):
    return set(tdjax.load(file).samples.run.values)


@pytest.mark.parametrize("moment", [(Path, "glob"), (os, "fsync"), (Path, "replace")])
def test_a_second_job_at_any_moment_of_a_save_loses_nothing(file, monkeypatch, moment):
    def raced(*arguments):
        monkeypatch.undo()
        simulate(out=file, first_run=200)
        return getattr(*moment)(*arguments)

    monkeypatch.setattr(*moment, raced)
    with pytest.raises(ValueError, match="Something else wrote") as refusal:
        simulate(out=file, first_run=100)
    (spare,) = set(file.parent.iterdir()) - {file}
    assert str(spare) in str(refusal.value)
    assert runs_in(file) == {*range(100), *range(200, 300)} and runs_in(spare) == {*range(200)}


def test_racing_writers_never_replace_what_they_have_not_read(tmp_path):
    (file := tmp_path / "log").write_bytes(b"")
    written = []

    def append(lines):
        for line in lines:
            old = file.read_bytes()
            with suppress(atomic.Overtaken):
                with atomic.replacing(file, lambda old=old: file.read_bytes() == old) as stream:
                    stream.write(old + line + b" ")
                written.append(line)

    lines = [[b"%d.%d" % (k, n) for n in range(100)] for k in range(4)]
    writers = [threading.Thread(target=append, args=[each]) for each in lines]
    for step, writer in itertools.product(["start", "join"], writers):
        getattr(writer, step)()
    assert written and sorted(file.read_bytes().split()) == sorted(written)


def test_a_killed_jobs_draft_is_cleared(file):
    file.with_name(".run.nc.0123abcd.draft").write_text("half")
    simulate(out=file, runs=200)
    assert [*file.parent.iterdir()] == [file]


@pytest.mark.parametrize("failures", [2, 3])
def test_work_that_a_full_disk_refuses_goes_elsewhere(file, monkeypatch, failures):
    """The file fails, then a spare beside it, then perhaps the temporary folder too."""
    attempts = itertools.count()

    def fsync(_):
        if next(attempts) < failures:
            raise OSError(errno.ENOSPC, "No space left on device")

    (elsewhere := file.with_name("temporary")).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(elsewhere))
    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match=r"cannot write .*run.nc \(No space") as failure:
        simulate(out=file, runs=200)
    assert failure.value.result.runs == 200 and runs_in(file) == {*range(100)}
    assert set(file.parent.iterdir()) == {file, elsewhere}
    spares = re.findall(r"work is in (\S+)\. ", str(failure.value))
    assert spares == [*map(str, elsewhere.iterdir())]
    assert [*map(runs_in, spares)] == [{*range(200)}] * (failures == 2)


def test_samples_that_cannot_fit_are_refused_before_any_work(file, monkeypatch):
    nearly_full = shutil.disk_usage(file)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: nearly_full)
    with pytest.raises(ValueError, match=r"needs .* MB free"):
        simulate(out=file, runs=200)


LIMITED = """
import resource, sys, pytest, tdjax
from tdjax.views.cli import main

result = tdjax.load("run.nc")
for limit in 1, 3000, 50_000, 150_000:
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
    with pytest.raises(OSError, match="Cannot write .*File too large"):
        result.save("run.nc")
problem = result.experiment.mrps[0], result.experiment.facts[0][0].phi, tdjax.methods.td(0.1)
with pytest.raises(ValueError, match="needs .*File too large"):
    tdjax.simulate(*problem, steps=50, runs=1000, out="run.nc")
main("merge run.nc --out all.nc".split())
"""


@pytest.mark.skipif(sys.platform == "win32", reason="It has no ulimit.")
def test_a_limit_on_file_size_gives_one_message_and_no_crash(file):
    before, root = file.read_bytes(), str(Path(tdjax.__file__).parents[1])
    command, environment = [sys.executable, "-B", "-c", LIMITED], os.environ | {"PYTHONPATH": root}
    job = subprocess.run(command, cwd=file.parent, env=environment, capture_output=True, text=True)
    assert job.returncode == 2 and re.fullmatch(r"error: Cannot write .*all.nc .*\n", job.stderr)
    assert file.read_bytes() == before and [*file.parent.iterdir()] == [file]
