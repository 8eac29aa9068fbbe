"""A jaxpr made ready to lower: calls inlined, rare primitives expanded, and dead code dropped."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Literal, Var

from tdjax.kernel.arrays import Shape
from tdjax.kernel.code import TYPES, Unsupported
from tdjax.kernel.expansions import EXPANSIONS
from tdjax.kernel.threefry import KEY_DTYPE, packed

CALLS = {"jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "checkpoint", "remat2"}
IDENTITIES = {"copy", "device_put", "name", "optimization_barrier", "pvary", "stop_gradient"}


@dataclass(eq=False)
class Node:
    """An array in a program."""

    shape: Shape
    dtype: np.dtype
    constant: np.ndarray | None = None

    @classmethod
    def of(cls, aval: Any, value: Any = None) -> Self:
        dtype = aval.dtype
        if str(dtype) == KEY_DTYPE:
            dtype = np.dtype(np.uint64)
            with jax.ensure_compile_time_eval():
                value = None if value is None else packed(np.asarray(jax.random.key_data(value)))
        elif not isinstance(dtype, np.dtype):
            raise Unsupported(f"the dtype {dtype}")
        if 0 in aval.shape:
            value = np.empty(aval.shape)
        return cls(aval.shape, dtype, None if value is None else np.asarray(value, dtype))


class Operation(NamedTuple):
    name: str  # of the primitive
    inputs: list[Node]
    outputs: list[Node]
    parameters: dict[str, Any]


class Program(NamedTuple):
    inputs: list[Node]
    operations: list[Operation]
    outputs: list[Node]

    @classmethod
    def of(cls, jaxpr: ClosedJaxpr) -> Self:
        inputs, operations = [*map(Node.of, jaxpr.in_avals)], list[Operation]()
        outputs = _inline(jaxpr, inputs, operations)
        needed, kept = set(outputs), []
        for operation in reversed(operations):
            # An operation without outputs is there for its effect, such as printing.
            if needed.intersection(operation.outputs) or not operation.outputs:
                needed.update(operation.inputs)
                kept.append(operation)
        for node in needed:
            if node.dtype not in TYPES:
                raise Unsupported(f"the dtype {node.dtype}")
        return cls(inputs, kept[::-1], outputs)

    def reached_from(self, flags: Sequence[bool]) -> list[bool]:
        """Which outputs may depend on the flagged inputs."""
        reached = {node for node, flag in zip(self.inputs, flags, strict=True) if flag}
        for operation in self.operations:
            if reached.intersection(operation.inputs):
                reached.update(operation.outputs)
        return [node in reached for node in self.outputs]


def _inline(closed: Any, arguments: list[Node], operations: list[Operation]) -> list[Node]:
    jaxpr = getattr(closed, "jaxpr", closed)
    nodes = dict(zip(jaxpr.invars, arguments, strict=True))
    constants = dict(zip(jaxpr.constvars, getattr(closed, "consts", ()), strict=True))

    def node(atom: Var | Literal) -> Node:
        if not isinstance(atom, Literal) and atom not in constants:
            return nodes[atom]
        return Node.of(atom.aval, atom.val if isinstance(atom, Literal) else constants[atom])

    for equation in jaxpr.eqns:
        name, parameters, inputs = (
            equation.primitive.name,
            equation.params,
            [*map(node, equation.invars)],
        )
        outputs = [Node.of(x.aval) for x in equation.outvars]
        if outputs and all(0 in x.shape for x in outputs) and not equation.effects:
            pass  # Empty arrays are constants.
        elif name in IDENTITIES:
            outputs = inputs
        elif name in CALLS:
            outputs = _inline(
                parameters.get("jaxpr") or parameters["call_jaxpr"], inputs, operations
            )
        elif (
            name == "cond"
            and (platforms := parameters.get("branches_platforms"))
            and None in platforms
        ):
            outputs = _inline(parameters["branches"][platforms.index(None)], inputs[1:], operations)
        elif name in EXPANSIONS:
            shapes = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in inputs]
            wide = any(x.dtype == np.uint64 for x in inputs + outputs)  # as keys are
            with jax.enable_x64(True) if wide else nullcontext():
                expanded = jax.make_jaxpr(partial(EXPANSIONS[name], **parameters))(*shapes)
            outputs = _inline(expanded, inputs, operations)
        else:
            operations.append(Operation(name, inputs, outputs, parameters))
        nodes.update(zip(equation.outvars, outputs, strict=True))
    return [*map(node, jaxpr.outvars)]
