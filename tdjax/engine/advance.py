"""One device call, by either engine: some runs of a job advance through some stops."""

import warnings
from collections.abc import Callable
from functools import partial

import jax
import numpy as np
from jax import Array

from tdjax.engine import scan
from tdjax.engine.definition import LOOP
from tdjax.engine.job import Job
from tdjax.engine.sampling.bits import Key
from tdjax.engine.timeline.stops import Marks
from tdjax.engine.timeline.windows import WindowMark
from tdjax.kernel import call as kernel
from tdjax.kernel.call import platform
from tdjax.kernel.code import Unsupported
from tdjax.kernel.loop import Control, Stops, Tree
from tdjax.methods.numerics.precision import default_promotion
from tdjax.problem.errors import InputError

ENGINES = ("auto", "kernel", "scan")


@default_promotion()
def advance(
    job: Job,
    stops: Stops,
    key: Key,
    runs: Array,
    carries: tuple[Tree, Tree],
    control: Control,
    *,
    rows: int,
    engine: str,
    threads: int | None = None,
) -> tuple[tuple[Tree, Tree], dict[str, Array]]:
    """The carries afterwards, and the records as (run, matrix, variant, row, …).

    With `carries` of (None, None), the runs begin afresh and only the records are kept.
    """
    run = scan.run if engine == "scan" else partial(kernel.run, threads=threads)
    last, records = run(LOOP, job.with_runs(key, runs), stops, rows, (None, *carries), control)
    return (last[1], last[2]), records


@jax.jit
@default_promotion()
def first_state(job: Job) -> tuple[tuple[Tree, Tree], Tree]:
    """One run's first carries and record. Only their shapes are used, to size a call."""
    zero, runs = np.uint32(0), np.zeros(1, np.uint32)
    design = job.shared.intervals
    marks = Marks(WindowMark(zero, zero, zero, zero), design.blank_mark() if design else None)
    carries, record = scan.first_state(LOOP, job._replace(key=(zero, zero), run=runs), marks)
    return carries[1:], record


def checked_engine(engine: object) -> str:
    if not isinstance(engine, str) or engine not in ENGINES:
        raise InputError(f"engine: found {engine!r}. Choose from {', '.join(ENGINES)}.")
    return engine


def usable_engine(engine: str, trace_kernel: Callable[[], object]) -> str:
    """The kernel, unless the scan is asked for or the kernel cannot lower the job."""
    if engine == "scan" or (engine == "auto" and platform() not in ("cpu", "gpu")):
        return "scan"
    try:
        trace_kernel()
    except Unsupported as missing:
        if engine == "kernel":
            raise InputError(
                f'engine: the kernel cannot lower {missing}. Use engine="scan".'
            ) from None
        # Every such warning comes from this line, so Python shows each text only once.
        warnings.warn(f"The kernel cannot lower {missing}, so the slower scan runs.", stacklevel=1)
        return "scan"
    return "kernel"
