"""The kernel on an NVIDIA GPU: the same code as PTX, with one member of the grid to a thread."""

from functools import cached_property
from typing import Any

import numpy as np
from jax.experimental.buffer_callback import Buffer as DeviceBuffer
from jax.experimental.buffer_callback import ExecutionContext

from tdjax.kernel.code import INT32, INT64, Code, Value
from tdjax.kernel.source import Source

BLOCK = 128  # threads
MOST_SCRATCH = 2**31  # bytes, over all threads
TRIPLE, PROCESSOR = "nvptx64-nvidia-cuda", "sm_75"  # The driver compiles this for any later card.
ADDRESSES = ".address_size 64\n"  # the end of a PTX header


class GpuKernel:
    def __init__(self, source: Source):
        self.source, code = source, Code(on_cpu=False)
        block, thread = (
            code.call(f"llvm.nvvm.read.ptx.sreg.{name}.x", [], INT32).astype(INT64)
            for name in ("ctaid", "tid")
        )
        thread += block * BLOCK
        own = thread * Value(code, "%thread_bytes", INT64)
        tiles = source.tiles(code, code.assign(f"getelementptr i8, ptr %scratch, {own}"))
        tile = thread + Value(code, "%first", INT64)
        with code.when(tile < tiles.cut(code.constant(1, INT64))):
            tiles.run(tile, lambda: code.constant(True, bool))
        self.thread_bytes = tiles.memory.scratch_bytes
        leading = "i64 %first, i64 %thread_bytes, ptr noalias align 16 %scratch"
        self.text = code.module(f"ptx_kernel void @kernel({leading}, {source.parameters})")

    def threads(self, members: int) -> int:
        """In one launch: whole blocks, and one for every member if scratch memory allows."""
        most = min(2**31, MOST_SCRATCH // max(self.thread_bytes, 1))
        return BLOCK * max(1, min(-(-members // BLOCK), most // BLOCK))

    @cached_property
    def ptx(self) -> str:
        module, machine = self.source.optimised(self.text, TRIPLE, PROCESSOR)
        # Left to unroll loops again, NVIDIA's assembler runs out of registers.
        return machine.emit_assembly(module).replace(ADDRESSES, ADDRESSES + '.pragma "nounroll";\n')

    @cached_property
    def function(self) -> Any:
        """As a library's kernel, it serves every device."""
        from cuda.bindings import driver

        code = self.ptx.encode() + b"\0"
        library = _checked(driver.cuLibraryLoadData(code, [], [], 0, [], [], 0))
        return driver.CUfunction(int(_checked(driver.cuLibraryGetKernel(library, b"kernel"))))

    def launch(self, context: ExecutionContext, buffers: list[DeviceBuffer], members: int) -> None:
        """On XLA's stream, without waiting. The last buffer is the scratch memory."""
        from cuda.bindings import driver

        *operands, scratch = (x.__cuda_array_interface__["data"][0] for x in buffers)
        stream, threads = driver.CUstream(context.stream), self.threads(members)
        for first in range(0, members, threads):
            values = np.array([first, self.thread_bytes, scratch, *operands], np.uint64)
            pointers = values.ctypes.data + 8 * np.arange(len(values), dtype=np.uint64)
            shape = threads // BLOCK, 1, 1, BLOCK, 1, 1
            _checked(
                driver.cuLaunchKernel(self.function, *shape, 0, stream, pointers.ctypes.data, 0)
            )


def _checked(answer: tuple[Any, ...]) -> Any:
    if answer[0] != 0:
        raise RuntimeError(f"The CUDA driver answered {answer[0]!r}.")
    return answer[-1]
