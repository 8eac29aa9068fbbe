"""Runs a function of one member through the kernel, in a chosen packing, and through `vmap`."""

from contextlib import contextmanager
from typing import Any, NamedTuple

import jax
import numpy as np
import pytest

from tdjax.engine.derivatives import dual, records
from tdjax.engine.scheduling import runner
from tdjax.kernel import call, cpu, tuning
from tdjax.kernel.code import Code
from tdjax.kernel.loop import Control, Loop, Stage, Stops
from tdjax.kernel.tuning import Sweep, Tiling

PACKINGS = {
    "runs across": Sweep("run", lanes=8),
    "both across": Sweep("run", lanes=4, width=8),
    "runs across, AVX2": Sweep("run", lanes=4),
    "coordinates across, AVX2": Sweep("run", width=4),
    "as on a GPU": Sweep(),
}


class Inputs(NamedTuple):
    shared: Any
    own: Any


@contextmanager
def machine(name):
    """Compiles for this processor, for an older one, or with a GPU's tiles and functions."""
    with pytest.MonkeyPatch.context() as patch:
        triple, _, features = cpu.host()
        if "AVX2" in name and "+avx2" in features:
            patch.setattr(cpu, "host", lambda: (triple, "haswell", "+avx,+avx2,+fma"))
        if "GPU" in name:
            patch.setattr(cpu, "Code", lambda on_cpu: Code(on_cpu=False))
            patch.setattr(tuning, "for_vectors", lambda traced, *_: tuning.one_at_a_time(traced))
        forget()
        try:
            yield patch
        finally:
            forget()


def forget():
    """Kernels that were compiled for another machine."""
    call._kernel.cache_clear()
    runner._traced_shapes.cache_clear()
    for function in runner._call, records.by_engine, dual.by_kernel:
        function.clear_cache()


def by_kernel(function, shared, own, packing):
    stage = Stage(("run",), lambda *_: None, lambda *_: (None, None))
    loop = Loop(((), ("run",)), (stage,), lambda *_: None, lambda x, *_: function(*x))
    stops = Stops(np.zeros(1, np.uint32), np.zeros(1, np.int32), None)
    control = Control.afresh(len(jax.tree.leaves(own)[0]))
    with machine(packing) as patch:
        sweep = PACKINGS[packing]
        patch.setattr(tuning, "for_vectors", lambda *_: Tiling({"run": 16}, 1, [sweep], sweep))
        run = jax.jit(lambda x: call.run(loop, x, stops, 1, (None,), control)[1])
        return jax.tree.map(lambda x: np.asarray(x)[:, 0], run(Inputs(shared, own)))


def by_jax(function, shared, own):
    return jax.device_get(jax.jit(jax.vmap(function, (None, 0)))(shared, own))


def assert_same(got, expected, ulps=16, floor=0):
    """Dictionaries of results. `floor` is the size below which errors count as absolute."""
    assert got.keys() == expected.keys()
    for name in expected:
        for x, y in zip(*map(jax.tree.leaves, (got[name], expected[name])), strict=True):
            assert (x.dtype, x.shape) == (y.dtype, y.shape), name
            if y.dtype.kind == "f":
                tolerance = ulps * np.finfo(y.dtype).eps
                np.testing.assert_allclose(x, y, tolerance, tolerance * floor, err_msg=name)
            else:
                np.testing.assert_array_equal(x, y, err_msg=name)
