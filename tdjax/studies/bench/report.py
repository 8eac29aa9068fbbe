"""Which sizes, precisions and engines are measured, and on what machine."""

import platform
import time
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

import jax

import tdjax
from tdjax.kernel.cpu import cores
from tdjax.methods.numerics.precision import has_float64
from tdjax.studies.bench.measurement import Row, Size, exact_potential, measure

LAST_START = 210.0  # seconds, after which nothing more begins, so that it ends within five minutes


def bench(quick: bool = False) -> dict[str, Any]:
    """The machine, a row for each size, precision and engine, and what was left out and why."""
    began, rows, skipped = time.monotonic(), list[Row](), list[str]()
    engines = ["plain", "scan"]
    if jax.default_backend() in ("cpu", "gpu"):
        engines.append("kernel")
    else:
        skipped.append("kernel: it needs a CPU or a GPU")
    dtypes = ["float32", "float64"] if has_float64() else ["float32"]
    for size in _grid(quick):
        mrp = tdjax.chains.garnet(size.states, branching=5, gamma=0.9, seed=0)
        facts = tdjax.analyze(mrp, tdjax.features.gaussian(size.states, size.dim, seed=0))
        exact = None
        for dtype, engine in ((dtype, engine) for dtype in dtypes for engine in engines):
            name = f"{engine} in {dtype} at {size.states} states, {size.runs:,} runs"
            if time.monotonic() - began > LAST_START:
                skipped.append(f"{name}: out of time")
                continue
            exact = exact or exact_potential(facts)
            try:
                row = measure(facts, size, dtype, engine, exact, 0.05 if quick else 1.0)
            except Exception as error:
                if engine != "kernel":
                    raise
                skipped.append(f"{name}: it failed with {error!r:.200}")
                continue
            if engine == "plain":
                baseline = row.updates_per_second
            rows.append(row._replace(ratio_to_plain=row.updates_per_second / baseline))
    return {**machine(), "rows": [row._asdict() for row in rows], "skipped": skipped}


def _grid(quick: bool) -> Iterator[Size]:
    """The most quoted size comes first, in case time runs out."""
    few, many = (runs * jax.device_count() for runs in (2**12, 2**20))
    if quick:
        yield Size(16, 4, few)
        return
    accelerated = jax.default_backend() != "cpu"
    for states, dim in (64, 8), (16, 4), (1000, 32):
        yield Size(states, dim, many if accelerated else few)
    if accelerated:
        yield Size(64, 8, few)


def machine() -> dict[str, Any]:
    device = jax.devices()[0]
    return {
        "device": {
            "platform": device.platform,
            "kind": device.device_kind,
            "count": jax.device_count(),
            "runtime": device.client.platform_version,
            "host": platform.machine(),
            "host_cores": cores(),
        },
        "versions": {
            "tdjax": tdjax.__version__,
            "python": platform.python_version(),
            **{name: version(name) for name in ("jax", "jaxlib", "llvmlite", "numpy")},
        },
    }
