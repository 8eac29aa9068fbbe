import os
import select
import signal
import subprocess
import sys

import pytest

import tdjax

pty = pytest.importorskip("pty")


def test_a_job_survives_being_killed(tmp_path):
    from benchmarks.scale_kills import survives

    struck, _ = survives(3, tmp_path)
    assert struck


def test_a_terminal_shows_a_bar_and_ctrl_c_ends_an_endless_job_with_its_progress_saved(tmp_path):
    file, (screen, terminal) = tmp_path / "run.nc", pty.openpty()
    script = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "from tdjax.__main__ import main; main()"
    )
    command = [sys.executable, "-c", script, "run", "garnet", "--steps", "1e13", "--out", file]
    job = subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=terminal, env=os.environ | {"TERM": "xterm"}
    )
    shown = b""
    try:
        while b"Simulating" not in shown:
            assert select.select([screen], [], [], 60)[0], shown
            shown += os.read(screen, 4096)
        job.send_signal(signal.SIGINT)
        while job.poll() is None or select.select([screen], [], [], 0)[0]:
            if select.select([screen], [], [], 0.1)[0]:
                shown += os.read(screen, 4096)
            assert len(shown) < 100_000  # The bar would go on for ever.
    finally:
        job.kill()
        printed, _ = job.communicate()
        os.close(screen), os.close(terminal)
    assert job.returncode == 130 and not printed and b"Traceback" not in shown
    assert b"0%" in shown and b"\x1b[?25h" in shown  # The cursor is back.
    with pytest.raises(ValueError, match="runs 0 to 4,095 are unfinished"):
        tdjax.load(file)


def test_ctrl_c_during_an_endless_rollout_halts_the_kernels_threads():
    """Called as XLA calls it from the main thread. Its buffers are freed once it returns."""
    script = """
import os, signal, threading, numpy as np, tdjax
from tdjax.kernel import cpu
signal.signal(signal.SIGINT, signal.default_int_handler)
launch, seen = cpu.CpuKernel.launch, []
def keep(kernel, _, buffers, __): seen.extend([kernel, [np.asarray(x).copy() for x in buffers]])
cpu.CpuKernel.launch = keep
plan = tdjax.prepare(tdjax.chains.two_state(2), None, tdjax.methods.td(0.1), steps=10**12)
tdjax.rollout(plan, 0, np.arange(500))["potential"].block_until_ready()
seen[0].function
threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    launch(seen[0], None, seen[1], 3)
except KeyboardInterrupt:
    raise SystemExit(130 if sum("Pool" in x.name for x in threading.enumerate()) == 0 else 1)
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=60).returncode == 130
