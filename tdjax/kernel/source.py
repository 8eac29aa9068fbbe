"""What the kernels of both platforms are made from, and LLVM's passes over them."""

import itertools
from typing import NamedTuple

import jax
import llvmlite.binding as llvm

from tdjax.kernel.code import Code
from tdjax.kernel.loop import Traced
from tdjax.kernel.packing import Memory
from tdjax.kernel.tiles import Operands, Tiles
from tdjax.kernel.tuning import Tiling


class Source(NamedTuple):
    traced: Traced
    tiling: Tiling
    sizes: dict[str, int]  # of all axes but the first, in whole registers
    shapes: Operands  # without the grid's axes

    @property
    def operands(self) -> int:
        return len(jax.tree.leaves(self.shapes))

    @property
    def parameters(self) -> str:
        """XLA aligns its buffers at least this well."""
        return ", ".join(f"ptr noalias align 16 %operand{k}" for k in range(self.operands))

    def tiles(self, code: Code, scratch: str) -> Tiles:
        names = map("%operand{}".format, itertools.count())
        pointers = jax.tree.map(lambda _: next(names), self.shapes)
        return Tiles(
            Memory(code, scratch), self.traced, self.tiling, self.sizes, pointers, self.shapes
        )

    @staticmethod
    def optimised(
        text: str, triple: str, processor: str, features: str = ""
    ) -> tuple[llvm.ModuleRef, llvm.TargetMachine]:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        machine = llvm.Target.from_triple(triple).create_target_machine(processor, features, opt=2)
        header = f'target datalayout = "{machine.target_data}"\ntarget triple = "{triple}"\n'
        module = llvm.parse_assembly(header + text)
        # A few chosen passes would compile a third sooner, but run 24 to 29 features slower.
        options = llvm.create_pipeline_tuning_options(speed_level=1)
        # The code is vectorised already, and a second copy of a step might round differently.
        options.loop_unrolling = options.loop_vectorization = options.loop_interleaving = False
        passes = llvm.create_pass_builder(machine, options)
        passes.getModulePassManager().run(module, passes)
        return module, machine
