"""A job on this machine's devices, and the call that takes some of its runs one stretch further."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from typing import Any, Self

import jax
import numpy as np
from jax import Array
from jax.extend.core import Jaxpr, subjaxprs

from tdjax.engine.advance import advance, first_state, usable_engine
from tdjax.engine.bits import Key
from tdjax.engine.job import Job, Time
from tdjax.engine.scheduling import sizes
from tdjax.engine.scheduling.devices import SPLIT, Devices
from tdjax.engine.timeline.stops import Timeline
from tdjax.kernel.loop import Control, Stops, Tree

# On a CPU these wait for XLA's other threads, so a call on every thread at once would hang.
POOLED = {"cholesky", "eig", "eigh", "fft", "lu", "qr", "schur", "svd", "triangular_solve"}


@dataclass(frozen=True, eq=False)
class Runner:
    job: Job
    timeline: Timeline
    key: Key
    devices: Devices
    share: int  # about how many runs each thread or device will get
    engine: str = "scan"
    # What runs that begin pass for their carries, so that one compiled call serves all stretches.
    blanks: dict[Any, Tree] = field(default_factory=dict)

    def with_engine(self, engine: str) -> Self:
        """The one asked for, or for "auto" the kernel if it can lower the job."""
        kernel = replace(self, engine="kernel")

        def trace() -> None:
            _call.eval_shape(*kernel._arguments(range(1), -1, 0, None))

        return kernel if usable_engine(engine, trace) == "kernel" else self

    @cached_property
    def capacity(self) -> int:
        """The runs in a call, idle ones included."""
        size = sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(self._shapes[1]))
        size *= self.timeline.rows
        size += sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(self._carries))
        free = self.engine == "kernel" and jax.default_backend() == "cpu" and self.devices.size == 1
        return sizes.capacity(size, self.share, self.devices.size, free)

    @cached_property
    def must_run_alone(self) -> bool:
        if self.engine != "scan":
            return False
        with jax.enable_x64(self.job.theta0.dtype == np.float64):
            program = _call.trace(*self._arguments(range(1), -1, 0, None)).jaxpr
        return _uses_pool(program.jaxpr)

    def stretch_steps(self, runs: int) -> int:
        memory = jax.tree.leaves(self._carries[1].learner.memory)
        remembered = sum(x.size for x in memory) // self.job.learners
        return sizes.stretch_steps(self.job, runs // self.devices.size, remembered, self.engine)

    def call(
        self, runs: range, after: int, until: int, carries: list[Any] | None
    ) -> tuple[list[Array], dict[str, np.ndarray]]:
        """The carries at `until`, and the new records as (matrix, variant, step, run, …)."""
        state, records = _call(*self._arguments(runs, after, until, carries))
        due = self.timeline.due(after, until)
        if due.start == due.stop:  # Nothing need leave the device.
            return jax.block_until_ready(jax.tree.leaves(state)), {}
        records = {k: x[: len(runs), :, :, due] for k, x in self.devices.get(records).items()}
        return jax.tree.leaves(state), {k: np.moveaxis(x, 0, 3) for k, x in records.items()}

    def warm_up(self) -> None:
        """Make a call with no runs. Until JAX's first call returns, other threads wait for it."""
        if self.engine == "kernel":  # The scan would not skip its idle runs.
            jax.block_until_ready(_call(*self._arguments(range(0), -1, 0, None)))

    def fits(self, carries: list[Any]) -> bool:
        """Whether carries that were saved have this job's shapes."""
        own = [(x.shape[1:], x.dtype) for x in jax.tree.leaves(self._carries)]
        return own == [(x.shape[1:], x.dtype) for x in carries]

    def _arguments(self, runs: range, after: int, until: int, carries: list[Any] | None) -> tuple:
        timeline, devices = self.timeline, self.devices
        job = self._job._replace(time=Time.at(max(after, 0), self.job.shared.rule))
        goes_on = until < timeline.checkpoints[-1]
        control = Control(np.int32(len(runs)), np.bool_(after >= 0), goes_on)
        numbers = (runs.start + np.arange(self.capacity)).astype(np.uint32)
        if devices.size > 1:
            numbers = devices.put(numbers, SPLIT)
        state = jax.tree.unflatten(jax.tree.structure(self._carries), self._placed(carries))
        copied = job, self._stops(after, until), self.key, control
        return copied, (numbers, state), timeline.rows, self.engine, devices

    @cached_property
    def _stops(self) -> Callable[[int, int], Stops]:
        """Most calls take the same steps as the last, with other runs."""
        return lru_cache(4)(self.timeline.stops)

    def _placed(self, carries: list[Any] | None) -> list[Any]:
        """On the devices, and as long as the capacity."""
        kinds = [((self.capacity, *x.shape[1:]), x.dtype) for x in jax.tree.leaves(self._carries)]
        if carries is None:
            if (key := tuple(kinds)) not in self.blanks:
                self.blanks[key] = self.devices.put([np.zeros(*kind) for kind in kinds], SPLIT)
            return self.blanks[key]
        if isinstance(carries[0], np.ndarray):
            filled = [np.resize(x, shape) for x, (shape, _) in zip(carries, kinds, strict=True)]
            return self.devices.put(filled, SPLIT)
        return carries

    @cached_property
    def _shapes(self) -> tuple[Tree, Tree]:
        """Of one run's carries, and of its record at one checkpoint."""
        with jax.enable_x64(self.job.theta0.dtype == np.float64):
            return first_state.eval_shape(self.job)

    @property
    def _carries(self) -> Tree:
        return self._shapes[0]

    @cached_property
    def _job(self) -> Job:
        return self.devices.put(self.job)


def _uses_pool(jaxpr: Jaxpr) -> bool:
    names = {equation.primitive.name for equation in jaxpr.eqns}
    return bool(names & POOLED) or any(map(_uses_pool, subjaxprs(jaxpr)))


@partial(jax.jit, static_argnames=("rows", "engine", "devices"))
def _call(copied: Any, split: Any, rows: int, engine: str, devices: Devices) -> Any:
    def on_one_device(copied: Any, split: Any) -> Any:
        (job, stops, key, control), (runs, carries) = copied, split
        own = control._replace(runs=control.runs - devices.position() * len(runs))
        return advance(job, stops, key, runs, carries, own, rows=rows, engine=engine, threads=1)

    return devices.map(on_one_device)(copied, split)
