"""A job on this machine's devices, and the call that takes some of its runs one stretch further."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Self

import jax
import numpy as np
from jax.extend.core import Jaxpr, subjaxprs

from tdjax.engine import AnyArray
from tdjax.engine.advance import advance, first_state, usable_engine
from tdjax.engine.job import Job, Time
from tdjax.engine.sampling.bits import Key
from tdjax.engine.scheduling import sizes
from tdjax.engine.scheduling.devices import SPLIT, Devices
from tdjax.engine.timeline.stops import LONGEST, Timeline
from tdjax.kernel.call import platform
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
    # Zeros that new runs pass as their carries, so that one compiled call serves all stretches.
    blanks: dict[tuple, list[AnyArray]] = field(default_factory=dict)

    def with_engine(self, engine: str) -> Self:
        """With the engine that was asked for. "auto" is the kernel, if it can lower the job."""
        kernel = replace(self, engine="kernel")
        chosen = usable_engine(engine, lambda: _shapes(_call, *kernel._idle_arguments))
        return kernel if chosen == "kernel" else self

    @cached_property
    def capacity(self) -> int:
        """The runs in a call, idle ones included."""
        carries, record = self._first_state
        per_run = _bytes(carries), self.timeline.rows * _bytes(record)
        idle_is_free = self.engine == "kernel" and platform() == "cpu" and self.devices.size == 1
        return sizes.capacity(*per_run, self.share, self.devices.size, idle_is_free)

    @cached_property
    def must_run_alone(self) -> bool:
        """Whether two calls at once could hang."""
        if self.engine != "scan":
            return False
        with jax.enable_x64(self.job.theta0.dtype == np.float64):
            return _uses_pool(_call.trace(*self._idle_arguments).jaxpr.jaxpr)

    def stretch_steps(self, runs: int) -> int:
        """How many steps one call should take, with so many runs."""
        _, variant = self._first_state[0]
        memory = sum(x.size for x in jax.tree.leaves(variant.learner.memory)) // self.job.learners
        return sizes.stretch_steps(self.job, runs // self.devices.size, memory, self.engine)

    def call(
        self, runs: range, after: int, until: int, carries: list[AnyArray] | None
    ) -> tuple[list[AnyArray], dict[str, np.ndarray]]:
        """The carries at `until`, and the new records as (matrix, variant, step, run, …)."""
        state, records = _call(*self._arguments(runs, after, until, carries))
        due = self.timeline.due(after, until)
        if due.start == due.stop:  # Nothing need leave the device.
            return jax.block_until_ready(jax.tree.leaves(state)), {}
        records = {k: x[: len(runs), :, :, due] for k, x in self.devices.get(records).items()}
        return jax.tree.leaves(state), {k: np.moveaxis(x, 0, 3) for k, x in records.items()}

    def warm_up(self) -> None:
        """Make each kind of call with no runs. JAX holds other threads until the first returns."""
        if self.engine != "kernel":  # The scan would not skip its idle runs.
            return
        carries = jax.tree.leaves(jax.block_until_ready(_call(*self._idle_arguments))[0])
        if self.stretch_steps(self.capacity) < self.timeline.checkpoints[-1]:
            jax.block_until_ready(_call(*self._arguments(range(0), 0, 1, carries)))

    def fits(self, carries: list[AnyArray]) -> bool:
        """Whether carries that were saved have this job's shapes."""
        own = [(x.shape[1:], x.dtype) for x in jax.tree.leaves(self._first_state[0])]
        return own == [(x.shape[1:], x.dtype) for x in carries]

    def _arguments(
        self, runs: range, after: int, until: int, carries: list[AnyArray] | None
    ) -> tuple:
        """Those of `_call`."""
        timeline, devices = self.timeline, self.devices
        job = self._placed_job._replace(time=Time.at(max(after, 0), self.job.shared.rule))
        goes_on = until < timeline.checkpoints[-1]
        control = Control(np.int32(len(runs)), np.bool_(after >= 0), goes_on)
        numbers = devices.put((runs.start + np.arange(self.capacity)).astype(np.uint32), SPLIT)
        state = jax.tree.unflatten(jax.tree.structure(self._first_state[0]), self._placed(carries))
        copied = job, self._stops(after, until), self.key, control
        return copied, (numbers, state), _Static(timeline.rows, self.engine, devices)

    @cached_property
    def _idle_arguments(self) -> tuple:
        """Those of a call with no runs. They have the stops that a short job's calls will take."""
        return self._arguments(range(0), -1, min(int(self.timeline.checkpoints[-1]), LONGEST), None)

    @cached_property
    def _stops(self) -> Callable[[int, int], Stops]:
        """Most calls take the same steps as the last, with other runs."""
        return lru_cache(4)(self.timeline.stops)

    def _placed(self, carries: list[AnyArray] | None) -> list[AnyArray]:
        """The carries on the devices, filled up to the capacity."""
        if carries is not None and not isinstance(carries[0], np.ndarray):
            return carries
        leaves = jax.tree.leaves(self._first_state[0])
        kinds = tuple(((self.capacity, *x.shape[1:]), x.dtype) for x in leaves)
        if carries is not None:
            filled: list[AnyArray] = [
                np.resize(x, shape) for x, (shape, _) in zip(carries, kinds, strict=True)
            ]
            return self.devices.put(filled, SPLIT)
        if kinds not in self.blanks:
            self.blanks[kinds] = self.devices.put([np.zeros(*kind) for kind in kinds], SPLIT)
        return self.blanks[kinds]

    @cached_property
    def _first_state(self) -> tuple[Tree, Tree]:
        """The shapes of one run's carries, and of its record at one checkpoint."""
        with jax.enable_x64(self.job.theta0.dtype == np.float64):
            return _shapes(first_state, self.job)

    @cached_property
    def _placed_job(self) -> Job:
        return self.devices.put(self.job)


@jax.tree_util.register_static
@dataclass(frozen=True)
class _Static:
    rows: int
    engine: str
    devices: Devices


@jax.jit
def _call(copied: tuple, split: tuple, static: _Static) -> tuple[Tree, Tree]:
    """`advance` on each device, which has all of `copied` and its share of the runs of `split`."""
    rows, engine, devices = static.rows, static.engine, static.devices

    def on_one_device(copied: tuple, split: tuple) -> tuple[Tree, Tree]:
        (job, stops, key, control), (runs, carries) = copied, split
        own = control._replace(runs=control.runs - devices.position() * len(runs))
        return advance(job, stops, key, runs, carries, own, rows=rows, engine=engine, threads=1)

    return devices.map(on_one_device)(copied, split)


def _shapes(function: Callable[..., Tree], *arguments: Tree) -> Tree:
    """A cached `jax.eval_shape`. JAX's own takes a millisecond even for shapes that it knows."""
    leaves, structure = jax.tree.flatten(arguments)
    kinds = tuple((x.shape, x.dtype) for x in leaves)
    return _traced_shapes(function, structure, kinds, platform())


@lru_cache(maxsize=256)
def _traced_shapes(
    function: Callable[..., Tree], structure: jax.tree_util.PyTreeDef, kinds: tuple, _platform: str
) -> Tree:
    leaves = [jax.ShapeDtypeStruct(*kind) for kind in kinds]
    return jax.eval_shape(function, *jax.tree.unflatten(structure, leaves))


def _bytes(shapes: Tree) -> int:
    return sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(shapes))


def _uses_pool(jaxpr: Jaxpr) -> bool:
    names = {equation.primitive.name for equation in jaxpr.eqns}
    return bool(names & POOLED) or any(map(_uses_pool, subjaxprs(jaxpr)))
