"""A GPU's and a TPU's code and host side. The CPU runs what it can of them."""

import ctypes
import re
import subprocess
import warnings
from importlib.resources import files
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import tdjax
from tdjax.engine import scan
from tdjax.engine.experiment import Experiment
from tdjax.engine.partition import jobs_of
from tdjax.engine.scheduling import runner, sizes, trial
from tdjax.engine.scheduling.devices import Devices
from tdjax.kernel import call, cpu, gpu
from tdjax.methods import single_stepsize, td
from tests.engine import host
from tests.kernel.harness import forget
from tests.oracles import PHI, small_mrp


def simulate(**options):
    problem = small_mrp(), [PHI, 2 * PHI[::-1]], td([0.1, 0.2], "tail")
    options = {"steps": 40, "runs": 37, "checkpoints": 4, "record": "theta", **options}
    return tdjax.simulate(*problem, **options)


@pytest.fixture(scope="module")
def expected():
    return simulate().samples


def assert_same(result, expected, tolerance=1e-11):
    for name, values in expected.items():
        got = result.samples[name].sel(run=values.run)
        np.testing.assert_allclose(got, values, tolerance, tolerance, err_msg=name)


@pytest.fixture
def calls(monkeypatch):
    """The engine of each device call, on what passes for a GPU."""
    seen, real = [], runner.Runner.call

    def counted(self, *arguments):
        seen.append(self.engine)
        return real(self, *arguments)

    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(runner.Runner, "call", counted)
    monkeypatch.setattr(scan, "GPU_BLOCK", 3)  # which compiles sooner
    return seen


def test_a_job_that_fits_is_one_call_of_the_scan(expected, calls):
    assert_same(simulate(), expected)
    assert calls == ["scan"]


def test_a_default_device_decides_the_platform_in_every_thread(expected, calls):
    with jax.default_device("cpu"):
        assert_same(simulate(), expected)
    assert set(calls) == {"kernel"}


def test_a_larger_job_is_cut_to_fit(expected, calls, monkeypatch):
    monkeypatch.setattr(sizes, "ACCELERATOR_BYTES", 40 * 3000)
    assert_same(simulate(runs=111), expected)
    assert len(calls) > 2


@pytest.mark.parametrize(("runs", "checkpoints"), [(2**20, 40), (10**9, 40), (10**6, 10**4)])
def test_memory_does_not_grow_with_the_job(runs, checkpoints, calls):
    problem = tdjax.chains.garnet(64), tdjax.features.gaussian(64, 8), single_stepsize()
    experiment = Experiment.of(*problem, steps=10**4, checkpoints=checkpoints, dtype="float32")
    ((_, job, timeline),) = jobs_of(experiment)
    capacity = runner.Runner(job, timeline, None, Devices(None), runs).capacity
    assert capacity == runs if runs == 2**20 else 2**28 < capacity * checkpoints * 4 * 4 <= 2**30


def test_without_float64_the_default_is_float32_and_the_scan(expected, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    with pytest.warns(UserWarning, match="TPU has no float64.*float32"):
        result = simulate()
    assert result.samples.potential.dtype == np.float32 and result.engines == {"scan"}
    assert_same(result, expected, 1e-4)
    with jax.enable_x64():
        plan = tdjax.prepare(small_mrp(), PHI, td(0.1, "tail"), steps=5)
    assert plan.steps.dtype == np.float32
    jax.jit(tdjax.rollout).trace(plan, 0, np.arange(9)).lower(lowering_platforms=("tpu",))
    with pytest.raises(ValueError, match=r"^engine: the kernel cannot lower code for a TPU"):
        simulate(dtype="float32", engine="kernel")


@pytest.mark.parametrize("saved_by", ["gpu", "cpu"])
def test_a_job_moves_between_a_cpu_and_a_gpu(saved_by, tmp_path, monkeypatch):
    monkeypatch.setattr(scan, "GPU_BLOCK", 3)
    expected, engines = host.simulate().samples, {"gpu": "scan", "cpu": "kernel"}
    monkeypatch.setattr(jax, "default_backend", lambda: saved_by)
    host.interrupt(tmp_path / "run.nc", engine=engines.pop(saved_by))
    ((platform, engine),) = engines.items()
    monkeypatch.setattr(jax, "default_backend", lambda: platform)
    result = host.simulate(out=tmp_path / "run.nc", engine=engine)
    assert_same(result, expected)
    assert result.engines == {"kernel", "scan"}


@pytest.mark.parametrize(
    ("kernel", "notice"),
    [("faster", ""), ("slower", ""), ("wrong", "differed"), ("broken", "failed")],
)
def test_a_long_job_takes_the_kernel_only_if_it_is_right_and_faster(
    kernel, notice, expected, calls, monkeypatch
):
    measured, _ = trial.Trial.of, forget()

    def staged(runner, runs):
        is_kernel, records = runner.engine == "kernel", measured(runner, runs).records
        if is_kernel and kernel == "wrong":
            records["potential"] = records["potential"].copy()
            records["potential"][1, 1, 0, 20] *= 1.0001
        return trial.Trial(records, 2 if is_kernel == (kernel == "slower") else 1)

    monkeypatch.setattr(trial.Trial, "of", staged)
    monkeypatch.setattr(sizes, "ACCELERATOR_WORK", 10**7)
    if kernel != "broken":  # as a GPU's kernel is without a GPU
        monkeypatch.setattr(call, "platform", lambda: "cpu")
    with warnings.catch_warnings(record=True) as notices:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", UserWarning)
        result = simulate()
    assert_same(result, expected)
    assert result.engines == {"kernel" if kernel == "faster" else "scan"}
    assert [notice in str(each.message) for each in notices] == [True] * bool(notice)


def kernel_for(dim, dtype, monkeypatch):
    """That of the paper's method on 64 states, written but not yet compiled."""
    made, real = [], call._kernel_for
    monkeypatch.setattr(call, "_kernel_for", lambda *x: made.append(real(*x)) or made[-1])
    phi = dim and tdjax.features.gaussian(64, dim)
    with jax.enable_x64(dtype == "float64"):
        forget()
        tdjax.prepare(tdjax.chains.garnet(64), phi, single_stepsize(), steps=99, engine="kernel")
    forget()
    return made[0]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("dim", [4, 16, None])
def test_a_gpus_kernel_assembles_for_an_h100_without_spills(dim, dtype, tmp_path, monkeypatch):
    pytest.importorskip("nvidia.cu13")
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    (source := tmp_path / "kernel.ptx").write_text(kernel_for(dim, dtype, monkeypatch).ptx)
    command = [
        files("nvidia.cu13") / "bin" / "ptxas",
        "-v",
        "-arch=sm_90",
        source,
        "-o",
        tmp_path / "out",
    ]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert " 0 bytes spill stores, 0 bytes spill loads" in report


def test_a_gpus_launches_cover_every_member_and_pass_each_parameter(monkeypatch):
    driver, launches = pytest.importorskip("cuda.bindings.driver"), []
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(gpu, "MOST_SCRATCH", 300)
    kernel = kernel_for(4, "float32", monkeypatch)
    count = kernel.ptx.count(".param .u64")

    def launch(function, blocks, _y, _z, threads, *others):
        pointers = ctypes.cast(others[-2], ctypes.POINTER(ctypes.POINTER(ctypes.c_uint64)))
        launches.append(
            (int(function), int(others[-3]), blocks * threads, [x[0] for x in pointers[:count]])
        )
        return (driver.CUresult.CUDA_SUCCESS,)

    monkeypatch.setattr(driver, "cuLibraryLoadData", lambda *_: (0, driver.CUlibrary(1)))
    monkeypatch.setattr(driver, "cuLibraryGetKernel", lambda *_: (0, driver.CUkernel(2)))
    monkeypatch.setattr(driver, "cuLaunchKernel", launch)
    *operands, scratch = range(100, 101 + kernel.source.operands)
    buffers = [
        SimpleNamespace(__cuda_array_interface__={"data": (x, False)}) for x in (*operands, scratch)
    ]
    kernel.launch(SimpleNamespace(stream=3), buffers, 600)
    assert launches == [(2, 3, 256, [first, 0, scratch, *operands]) for first in (0, 256, 512)]


def test_an_arm_processor_gets_vector_code(monkeypatch):
    monkeypatch.setattr(cpu, "host", lambda: ("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon"))
    kernel = kernel_for(8, "float64", monkeypatch)
    module, machine = kernel.source.optimised(kernel.text, *cpu.host())
    assert re.search(r"fmla\s+v\d+\.2d", machine.emit_assembly(module))
