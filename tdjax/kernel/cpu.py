"""The kernel on a CPU: threads take tiles from a shared counter until none is left."""

import ctypes
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, cached_property
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from jax.experimental.buffer_callback import Buffer as DeviceBuffer
from jax.experimental.buffer_callback import ExecutionContext

from tdjax.kernel.code import INT32, INT64, Code, Unsupported, Value
from tdjax.kernel.source import Source

HALT = 2**62  # A counter this high tells every thread to give up.
COMPILER = ContextVar[Executor | None]("compiler", default=None)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def host() -> tuple[str, str, str]:
    """This machine's triple, processor and features."""
    features = llvm.get_host_cpu_features().flatten()
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features


def register_bytes() -> int:
    features = host()[2].split(",")
    return 64 if "+avx512f" in features else 32 if "+avx" in features else 16


@contextmanager
def compiling_ahead() -> Iterator[None]:
    """Kernels that are traced inside compile at once, on another core, and not at first use."""
    compiler = ThreadPoolExecutor(1)  # llvmlite lets one thread into LLVM at a time.
    token = COMPILER.set(compiler)
    try:
        yield
    finally:
        COMPILER.reset(token)
        compiler.shutdown(cancel_futures=True)


class CpuKernel:
    def __init__(self, source: Source):
        self.source, code = source, Code(on_cpu=True)
        tiles = source.tiles(code, "%scratch")

        def is_wanted() -> Value:
            return code.value("load atomic i64, ptr %counter monotonic, align 8", INT64) < HALT

        count = tiles.cut(Value(code, "%threads", INT64))
        with _flushing_subnormals(code), code.repeat() as go_on:
            tile = code.value("atomicrmw add ptr %counter, i64 1 monotonic", INT64)
            go_on(tile < count)
            tiles.run(tile, is_wanted)
        self.thread_bytes = tiles.memory.scratch_bytes
        leading = "i64 %threads, ptr %counter, ptr noalias align 64 %scratch"
        # Tuned to one processor, LLVM hoists loads until registers run out.
        tuning = '"tune-cpu"="generic"'
        self.text = code.module(f"void @kernel({leading}, {source.parameters}) {tuning}")
        self._compiling = threading.Lock()
        if compiler := COMPILER.get():
            compiler.submit(lambda: self.function)

    @property
    def function(self) -> Callable[..., None]:
        with self._compiling:  # The first thread compiles, and the others wait for it.
            return self._compiled

    @cached_property
    def _compiled(self) -> Callable[..., None]:
        module, machine = self.source.optimised(self.text, *host())
        engine = llvm.create_mcjit_compiler(module, machine)
        engine.finalize_object()
        pointers = [ctypes.c_void_p] * (2 + self.source.operands)
        signature = ctypes.CFUNCTYPE(None, ctypes.c_int64, *pointers)
        function: Any = signature(engine.get_function_address("kernel"))
        function.engine = engine  # which owns the machine code
        return function

    def launch(self, _: ExecutionContext, buffers: list[DeviceBuffer], threads: int) -> None:
        function = self.function
        pointers, counter = [np.asarray(x).ctypes.data for x in buffers], np.zeros(8, np.int64)

        def work() -> None:
            scratch = np.empty(self.thread_bytes + 64, np.uint8)
            aligned = scratch.ctypes.data + -scratch.ctypes.data % 64
            function(threads, counter.ctypes.data, aligned, *pointers)  # It frees the GIL.

        if threads == 1:
            return work()
        # XLA frees the buffers once this returns, so even after Ctrl-C the threads end first.
        with ThreadPoolExecutor(threads) as pool:
            try:
                for future in [pool.submit(work) for _ in range(threads)]:
                    future.result()
            finally:
                counter[0] = HALT
        return None


@contextmanager
def _flushing_subnormals(code: Code) -> Iterator[None]:
    """As XLA's threads do. Otherwise a result would depend on which thread computed it."""
    if host()[0].startswith("x86_64"):
        slot, names = code.allocate("i32"), ("llvm.x86.sse.stmxcsr", "llvm.x86.sse.ldmxcsr")
        code.declarations |= {name: f"declare void @{name}(ptr)" for name in names}
        code.write(f"call void @{names[0]}(ptr {slot})")
        before, flush = code.value(f"load i32, ptr {slot}", INT32), 0x8040
        setting = f"store {{}}, ptr {slot}\ncall void @{names[1]}(ptr {slot})"
    elif host()[0].startswith(("aarch64", "arm64")):
        code.declarations["get"] = "declare i64 @llvm.aarch64.get.fpcr()"
        code.declarations["set"] = "declare void @llvm.aarch64.set.fpcr(i64)"
        before, flush = code.value("call i64 @llvm.aarch64.get.fpcr()", INT64), 1 << 24
        setting = "call void @llvm.aarch64.set.fpcr({})"
    else:
        raise Unsupported(f"code for {host()[0]}")
    code.write(setting.format(before | flush))
    yield
    code.write(setting.format(before))
