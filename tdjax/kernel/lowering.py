"""Lowering a program by the tables of rules, one operation at a time, with loops and branches."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tdjax.kernel import elementwise
from tdjax.kernel.arrays import Array, Buffer, Index, Place
from tdjax.kernel.code import Unsupported, Value
from tdjax.kernel.movement import LOOKUPS, MOVES, OVERWRITING
from tdjax.kernel.packing import Packing
from tdjax.kernel.program import Node, Operation, Program
from tdjax.kernel.reductions import REDUCTIONS

SLOW_COST = 10  # of a division or a function, in simple instructions
MOST_REPEATED = 8  # A large array that costs more is stored, if it is read more than once.
MOST_FUSED = 100  # and one that costs more than this is stored in any case
REREADING = {"broadcast_in_dim", "cond", "dot_general", "gather", "scan", "while"}


def lower(
    p: Packing, program: Program, arguments: Sequence[Array], donated: Sequence[Buffer] = ()
) -> list[Array]:
    """The program's outputs.

    The caller will store the first of them in `donated`. So the program may overwrite those
    buffers, but no other argument's.
    """
    if p.code.on_cpu:  # A volatile load spares LLVM an analysis of the loop that takes cubic time.
        p.code.assign(f"load volatile i8, ptr {p.memory.scratch}")
    return _Lowering(p, program, arguments, donated).outputs()


class _Lowering:
    def __init__(
        self, p: Packing, program: Program, arguments: Sequence[Array], donated: Sequence[Buffer]
    ):
        self.p, self.program = p, program
        self.arrays = dict(zip(program.inputs, arguments, strict=True))
        self.borrowed = {buffer for x in arguments for buffer in x.reads} - set(donated)
        self.homes = dict(zip(program.outputs, donated, strict=False))
        operations = program.operations
        self.reads_left = Counter([*program.outputs, *(x for op in operations for x in op.inputs)])
        self.reread = {
            node
            for op in operations
            if op.name in REREADING and (op.name != "dot_general" or op.outputs[0].shape)
            for node in op.inputs
        }

    def outputs(self) -> list[Array]:
        for operation in self.program.operations:
            if operation.name in OVERWRITING and (whole := self.arrays.get(operation.inputs[0])):
                self._release(whole)
            results = self._apply(operation, [*map(self._array, operation.inputs)])
            self.reads_left.subtract(operation.inputs)
            # All count as readers before any is stored, since one may lie in another's home.
            self.arrays.update(zip(operation.outputs, results, strict=True))
            for node in operation.outputs:
                self.arrays[node] = self._settled(node, self.arrays.pop(node), operation.name)
        return [self.arrays.get(node) or self._array(node) for node in self.program.outputs]

    def _array(self, node: Node) -> Array:
        code = self.p.code
        if node.constant is None:
            array = self.arrays[node]
            return array if node.shape else self.p.computed(array)
        if node.constant.size == 1:
            return Array.full(node.shape, code.constant(node.constant.item(), node.dtype))
        return Buffer(
            code, code.table(node.constant), node.shape, node.dtype, constant=True
        ).array()

    def _settled(self, node: Node, array: Array, primitive: str) -> Array:
        """The array, either worked out now or left to fuse with what reads it."""
        if (home := self.homes.get(node)) and self._stores_early(array, home):
            self.p.write([(home, array)])
            return home.array()
        once = self.reads_left[node] == 1 and node not in self.reread
        if not self.p.is_small(array.shape):
            repeated = MOST_REPEATED if self.reads_left[node] > 1 else MOST_FUSED
            now = array.cost > (0 if node in self.reread else repeated)
        elif not array.shape:
            now = True
        elif primitive in LOOKUPS:  # A constant row comes in whole registers, so it can be reread.
            now = self.p.width == 1 or primitive == "gather" or bool(array.reads or array.cost)
        else:
            now = array.cost > (MOST_REPEATED if once and self.p.width > 1 else 0)
        return self.p.computed(array) if now else array

    def _stores_early(self, output: Array, home: Buffer) -> bool:
        """That frees a pinned output's registers, and spares computing a large one twice."""
        is_alike = (output.shape, output.varying) == (home.shape, home.lanes > 1)
        is_large = is_alike and not self.p.is_small(home.shape)
        return (home.pinned or is_large) and not self._readers(home)

    def _readers(self, buffer: Buffer) -> int:
        """How many more times an array will be read that loads from this buffer."""
        return sum(self.reads_left[x] for x, held in self.arrays.items() if buffer in held.reads)

    def _apply(self, operation: Operation, inputs: list[Array]) -> list[Array]:
        name, _, outputs, parameters = operation
        if name in ("cond", "scan", "while"):
            return getattr(self, f"_{name}")(operation, inputs)
        if name in elementwise.ELEMENTWISE:
            return [_mapped(operation, inputs)]
        operands: list[Any] = [*inputs]
        if name in OVERWRITING:
            operands[0] = self._own(operation.inputs[0], any(x.varying for x in inputs))
        for rules in (MOVES, LOOKUPS, OVERWRITING, REDUCTIONS):
            if name in rules:
                options = {key: value for key, value in parameters.items() if key != "shape"}
                return [rules[name](self.p, outputs[0].shape, *operands, **options)]
        raise Unsupported(f"the primitive {name}")

    def _release(self, whole: Array) -> None:
        """Copy the parts of an array that are still to be read, rather than all of it."""
        for node, held in self.arrays.items():
            if whole.buffer in held.reads and self.reads_left[node] and held.size < whole.size:
                self.arrays[node] = self.p.computed(held)

    def _own(self, node: Node, varying: bool) -> Buffer:
        """A buffer of `node` that may be overwritten: its own, if nothing else needs that."""
        array = self._array(node)
        buffer = array.buffer
        if (
            buffer
            and not buffer.constant
            and buffer not in self.borrowed
            and array.varying >= varying
            and self._readers(buffer) == 1
        ):
            return buffer
        return self.p.copy(array, varying)

    def _while(self, operation: Operation, inputs: list[Array]) -> list[Array]:
        p, parameters = self.p, operation.parameters
        test, body = Program.of(parameters["cond_jaxpr"]), Program.of(parameters["body_jaxpr"])
        first = parameters["cond_nconsts"] + parameters["body_nconsts"]
        tested, fixed = (
            inputs[: parameters["cond_nconsts"]],
            inputs[parameters["cond_nconsts"] : first],
        )
        flags = _varying_carry(body, fixed, inputs[first:], [])
        (uneven,) = test.reached_from([*(x.varying for x in tested), *flags])
        carry = [
            self._own(x, flag or uneven)
            for x, flag in zip(operation.inputs[first:], flags, strict=True)
        ]
        before = [buffer.array() for buffer in carry]
        with p.code.repeat() as go_on:
            going = lower(p, test, tested + before)[0].at(())
            go_on(going.any())
            after = lower(p, body, fixed + before, () if uneven else carry)
            if uneven:  # Lanes that have finished keep their values.
                after = [p.where(going, new, old) for new, old in zip(after, before, strict=True)]
            p.write(zip(carry, after, strict=True))
        return before

    def _scan(self, operation: Operation, inputs: list[Array]) -> list[Array]:
        p, parameters = self.p, operation.parameters
        body, length = Program.of(parameters["jaxpr"]), parameters["length"]
        # What is scanned over, or stacked, has one more axis outside the body than inside.
        last, count = (
            sum(x.shape == y.shape for x, y in zip(*pair, strict=True))
            for pair in [(body.inputs, operation.inputs), (body.outputs, operation.outputs)]
        )
        first = last - count
        fixed, xs = inputs[:first], inputs[last:]
        flags = _varying_carry(body, fixed, inputs[first:last], xs)
        carry = [*map(self._own, operation.inputs[first:last], flags)]
        varying = any(x.varying for x in inputs)
        ys = [p.buffer(y.shape, y.dtype, varying) for y in operation.outputs[count:]]
        with p.code.loop(length) as turn:
            index = Index(value=turn.like(length - 1) - turn if parameters["reverse"] else turn)
            rows = [x.moved(x.shape[1:], lambda place: (index, *place)) for x in xs]
            after = lower(p, body, fixed + [x.array() for x in carry] + rows, carry)
            p.write(zip(carry + [y.row(index) for y in ys], after, strict=True))
        return [buffer.array() for buffer in carry + ys]

    def _cond(self, operation: Operation, inputs: list[Array]) -> list[Array]:
        """A branch runs if any lane takes it."""
        p, which = self.p, inputs[0].at(())
        varying = any(x.varying for x in inputs)
        results = [p.buffer(y.shape, y.dtype, varying) for y in operation.outputs]
        for index, branch in enumerate(operation.parameters["branches"]):
            with p.code.when((taken := which.equals(index)).any()):
                after = lower(p, Program.of(branch), inputs[1:])
                if taken.lanes > 1:
                    after = [
                        p.where(taken, x, y.array()) for x, y in zip(after, results, strict=True)
                    ]
                p.write(zip(results, after, strict=True))
        return [buffer.array() for buffer in results]


def _varying_carry(
    body: Program, fixed: list[Array], carry: list[Array], xs: list[Array]
) -> list[bool]:
    """Whether the lanes can ever come to differ in each part of a loop's carry."""
    before, flags, after = ([x.varying for x in part] for part in (fixed, carry, xs))
    for _ in carry:
        reached = body.reached_from(before + flags + after)
        flags = [old or new for old, new in zip(flags, reached, strict=False)]
    return flags


def _mapped(operation: Operation, inputs: list[Array]) -> Array:
    name, _, (output,), parameters = operation
    function, options = elementwise.ELEMENTWISE[name], elementwise.options(parameters)
    if name == "bitcast_convert_type" and output.shape != inputs[0].shape:
        raise Unsupported("a bitcast between sizes")
    # JAX lets an elementwise primitive stretch a number, or an axis of length 1.
    inputs = [x if x.shape == output.shape else x.stretched(output.shape) for x in inputs]

    def at(place: Place) -> Value:
        return function(*(x.at(place) for x in inputs), **options)

    array = Array.derived(output.shape, output.dtype, at, *inputs)
    return replace(array, cost=array.cost + (SLOW_COST if name in elementwise.SLOW else 1))
