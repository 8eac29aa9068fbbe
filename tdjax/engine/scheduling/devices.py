"""Several devices, on one host or many. Each takes some runs of a call, and works alone."""

import time
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
import numpy.typing as npt
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from tdjax.engine.scheduling.workers import Workers
from tdjax.kernel.call import platform
from tdjax.problem.errors import InputError

T = TypeVar("T")
SPLIT, COPIED = PartitionSpec("runs"), PartitionSpec()
SMALL = 2**17  # bytes that each call on a CPU copies in less time than `device_put` takes once


class Devices(NamedTuple):
    mesh: Mesh | None  # None for this host's default device alone

    @classmethod
    def for_runs(cls, runs: int) -> "Devices":
        """All devices, unless the user has chosen one, or there are fewer runs, as in a replay."""
        is_shared = jax.default_device.value is None and 1 < jax.device_count() <= runs
        return cls(Mesh(jax.devices(), ("runs",)) if is_shared else None)

    @property
    def size(self) -> int:
        return 1 if self.mesh is None else self.mesh.size

    @property
    def span_hosts(self) -> bool:
        return self.mesh is not None and self.mesh.is_multi_process

    def position(self) -> jax.Array | int:
        """The number of the device that is running, inside `map`."""
        return 0 if self.mesh is None else jax.lax.axis_index("runs")

    def put(self, tree: T, spec: PartitionSpec = COPIED) -> T:
        """The arrays, ready for a call. Every host passes the same, and keeps its own share."""
        if self.mesh is None and platform() == "cpu":
            return jax.tree.map(lambda x: x if x.nbytes <= SMALL else jax.device_put(x), tree)
        if self.mesh is None:
            return jax.device_put(tree)
        sharding = NamedSharding(self.mesh, spec)

        def placed(leaf: npt.ArrayLike) -> jax.Array:
            array = np.asarray(leaf)
            return jax.make_array_from_callback(array.shape, sharding, array.__getitem__)

        return jax.tree.map(placed, tree)

    def get(self, tree: T) -> T:
        """The arrays in NumPy. Every host receives the whole of each."""
        if self.span_hosts:
            return multihost_utils.process_allgather(tree, tiled=True)
        return jax.tree.map(np.asarray, tree)

    def map(self, function: Callable[..., T]) -> Callable[..., T]:
        """`function(copied, split)` on each device, for its share of the first axis of `split`."""
        if self.mesh is None:
            return function
        specs: Any = {"in_specs": (COPIED, SPLIT), "out_specs": SPLIT}
        return jax.shard_map(function, mesh=self.mesh, check_vma=False, **specs)

    def require_one_job(self, outline: object) -> None:
        """Hosts that differ would wait for each other for ever, or mix their runs."""
        digest = np.array([zlib.crc32(repr(outline).encode())], np.uint32)
        if self.span_hosts and (self.get(digest) != digest).any():
            raise InputError(
                "The hosts differ in their seed, runs, steps or saved progress. Make the same call "
                "on each, with out=... on a file system that they share."
            )

    def agreed(self, opinion: bool) -> bool:
        """The first host's opinion, so that all hosts act alike."""
        if not self.span_hosts:
            return opinion
        return bool(multihost_utils.broadcast_one_to_all(np.int32(opinion)))


class Lockstep(Workers):
    """One worker on each host. All make the same calls, so all halt after the same stretch."""

    def work(self, seconds: float | None, save: Callable[[], None]) -> bool:
        began, hosts = time.monotonic(), Devices.for_runs(jax.device_count())
        while self._do_stretch():
            if seconds is not None and hosts.agreed(time.monotonic() - began >= seconds):
                save()
                return False
        return True
