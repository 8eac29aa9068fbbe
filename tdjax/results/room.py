"""What fits in memory, and so whether a result keeps its samples or a summary of them."""

import math
from pathlib import Path

import numpy as np
import psutil
from numpy.typing import DTypeLike

from tdjax.engine import intervals
from tdjax.engine.experiment import VECTORS, Experiment
from tdjax.problem.errors import InputError, warn

EXACT_RUNS = 2**20  # are kept whenever the machine has room for them
EXACT_BYTES = 10**9  # and so are more runs, up to this size
ROW_BYTES = 2**17  # of a summary, for one statistic at one step of one variant: 32 octaves
PATH: dict[str, type] = dict.fromkeys(("state", "next_state", "action"), int)
PATH |= dict.fromkeys(("reward", "discount", "ratio"), float)


def variables(experiment: Experiment) -> dict[str, tuple[tuple[int, ...], DTypeLike]]:
    """The shape and type of each thing that a run leaves at a checkpoint."""
    kinds: dict[str, tuple[tuple[int, ...], DTypeLike]] = {}
    kinds |= dict.fromkeys(experiment.statistics, ((), experiment.dtype))
    if "theta" in experiment.record:
        kinds |= dict.fromkeys(VECTORS, ((experiment.dim,), experiment.dtype))
    if experiment.intervals:
        shape = (experiment.dim,) if experiment.intervals.direction is None else ()
        kinds |= dict.fromkeys(intervals.VARIABLES, (shape, experiment.dtype))
    if "path" in experiment.record:
        kinds |= {name: ((), dtype) for name, dtype in PATH.items()}
    return kinds


def sample_bytes(experiment: Experiment, runs: int) -> int:
    kinds = variables(experiment).values()
    return runs * _cells(experiment) * sum(math.prod(s) * np.dtype(t).itemsize for s, t in kinds)


def keeps_samples(experiment: Experiment, runs: int) -> bool:
    """Whether to keep these runs' samples, or a summary. A job that fits neither is refused."""
    samples = sample_bytes(experiment, runs)
    summary = _cells(experiment) * len(experiment.statistics) * ROW_BYTES
    if whole := experiment.record & {"theta", "intervals"}:
        require(samples, f'record="{min(whole)}" needs whole runs, and they')
        return True
    wanted = runs <= EXACT_RUNS or samples <= max(EXACT_BYTES, summary)
    if samples <= summary or (wanted and samples <= room()):
        require(samples, "the samples")
        return True
    require(summary, "even a summary")
    if wanted:
        warn(
            f"The samples would take {samples / 1e9:,.1f} GB, and there is room for "
            f"{room() / 1e9:,.1f} GB, so only a summary of them is kept."
        )
    return False


def require(size: int, subject: str) -> None:
    if size > (most := room()):
        raise InputError(
            f"runs: {subject} would take {size / 1e9:,.1f} GB, and there is room for "
            f"{most / 1e9:,.1f} GB. Ask for fewer runs, checkpoints or variants, or record less."
        )


def room() -> float:
    """The bytes that a result may take: half the memory, as saving copies, if that is free."""
    memory = psutil.virtual_memory()
    return min(min([memory.total, *_quotas()]) / 2, 0.8 * memory.available)


def _quotas() -> list[int]:
    """What Slurm or a container allows this process, through Linux's control groups."""
    listed = Path("/proc/self/cgroup")
    group = Path(listed.read_text().strip().rpartition(":/")[2] if listed.exists() else "")
    files = (Path("/sys/fs/cgroup", each, "memory.max") for each in (group, *group.parents))
    limits = (file.read_text().strip() for file in files if file.is_file())
    return [int(limit) for limit in limits if limit != "max"]


def _cells(experiment: Experiment) -> int:
    return math.prod(experiment.grid) * len(experiment.checkpoints)
