"""How many runs and steps go in one device call. None of this changes a run's values."""

from tdjax.engine.job import Job
from tdjax.kernel.call import platform
from tdjax.kernel.tuning import FEW_RUNS, RUNS

# On a CPU a call stays in cache, and is short enough for Ctrl-C. An accelerator takes all it can.
CPU_BYTES, ACCELERATOR_BYTES = 2**22, 2**30  # of a call's carries and records, on each device
CPU_WORK, ACCELERATOR_WORK = 2**29, 2**39  # updates × features: a tenth of a second, and seconds
CPU_RUNS, ACCELERATOR_RUNS = 16, 2**17  # With fewer, a step takes no less time.
MOST_CPU_RUNS = 1024  # so that all threads get several calls


def capacity(carried: int, recorded: int, share: int, devices: int, idle_is_free: bool) -> int:
    """The runs in a call, for a `share` of runs to each thread or device.

    `carried` and `recorded` are one run's bytes. The count is rounded, so that jobs of a like size
    share their compiled code.
    """
    bytes_per_run = carried + recorded
    if on_cpu := platform() == "cpu":
        # The kernel keeps a tile in the cache, however many its call has.
        room = CPU_BYTES * (4 if idle_is_free else 1)
        least = min(CPU_RUNS, 16 * CPU_BYTES // bytes_per_run)
        most = min(max(room // bytes_per_run, least), MOST_CPU_RUNS)
        # Larger records get fresh pages at every call, which can take as long as the steps.
        most = min(most, max(CPU_BYTES // recorded, RUNS))
    else:  # The records of all devices come to one host.
        most = ACCELERATOR_BYTES // bytes_per_run // min(_ceiling(devices, 2), 4)
    most = 1 << max(most, 1).bit_length() - 1
    if idle_is_free:
        return most if share > FEW_RUNS else min(most, FEW_RUNS)
    even = _ceiling(share, _ceiling(share, most))
    grain = 1 << max(0, even.bit_length() - (1 if on_cpu else 4))
    return devices * min(most, grain * _ceiling(even, grain))


def task_runs(runs: int, workers: int, capacity: int) -> int:
    """The runs in a task: so many that all workers finish together, in whole tiles if possible."""
    even = _ceiling(runs, workers * _ceiling(runs, workers * capacity))
    return min(capacity, even + -even % (RUNS if even > RUNS else 4))


def stretch_steps(job: Job, runs: int, memory: int, engine: str) -> int:
    """The steps in one call, for `runs` on each device and `memory` numbers in each learner."""
    features, members = job.features, runs * job.learners
    dim = job.theta0.shape[1]
    cost = dim + 4 + max(memory, dim**2 * (job.poisson is not None))
    touches_all = job.shared.own.peaks or job.shared.rule.touches_all
    if job.shared.sparse_step and not touches_all:
        columns = features and features[0].columns
        cost = 32 * (1 if columns is None else columns.shape[-1])
    if platform() != "cpu":
        return _ceiling(ACCELERATOR_WORK, cost * max(members, ACCELERATOR_RUNS))
    return _ceiling(CPU_WORK, cost * max(members, CPU_RUNS) * (8 if engine == "scan" else 1))


def _ceiling(count: int, size: int) -> int:
    return -(-count // size)
