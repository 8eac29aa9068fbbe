"""LLVM's intermediate language, written as text: typed values, variables, loops and branches."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

BOOL, INT32, INT64 = np.dtype(bool), np.dtype(np.int32), np.dtype(np.int64)
TYPES = {BOOL: "i1", np.dtype(np.float32): "float", np.dtype(np.float64): "double"} | {
    np.dtype(f"{kind}{size}"): f"i{8 * size}" for kind in "iu" for size in (1, 2, 4, 8)
}


class Unsupported(Exception):
    """The kernel cannot lower something. The message names it."""


def type_of(dtype: np.dtype, size: int = 1) -> str:
    return TYPES[dtype] if size == 1 else f"<{size} x {TYPES[dtype]}>"


def _operator(**instructions: str) -> Callable[["Value", "Operand"], "Value"]:
    """Each keyword lists the kinds of dtype that its instruction is for."""

    def apply(self: "Value", other: "Operand") -> "Value":
        x, y = self.alike(other)
        name = next(name for kinds, name in instructions.items() if x.dtype.kind in kinds)
        return x._result(f"{name} {x}, {y.name}", BOOL if "cmp" in name else x.dtype)

    return apply


@dataclass(frozen=True, eq=False)
class Value:
    """A number or a vector in the code. Its operators write the matching instruction.

    A vector holds `width` adjacent numbers for each of `lanes` members, member by member. LLVM
    cuts one that is too long for a register into several. Operands broadcast as (lanes, width).

    A product may fuse with a sum. Nothing else is relaxed: other fast-math flags would hide an
    overflow or delete a compensated sum.
    """

    code: "Code"
    name: str
    dtype: np.dtype
    lanes: int = 1
    width: int = 1

    __add__ = __radd__ = _operator(f="fadd contract", iu="add", b="or")
    __sub__ = _operator(f="fsub contract", iu="sub")
    __mul__ = __rmul__ = _operator(f="fmul contract", iu="mul", b="and")
    __truediv__ = _operator(f="fdiv", i="sdiv", u="udiv")
    __mod__ = _operator(i="srem", u="urem")
    __and__, __or__, __xor__ = _operator(iub="and"), _operator(iub="or"), _operator(iub="xor")
    __lshift__, __rshift__ = _operator(iu="shl"), _operator(i="ashr", u="lshr")
    __lt__ = _operator(f="fcmp olt", i="icmp slt", ub="icmp ult")
    __le__ = _operator(f="fcmp ole", i="icmp sle", ub="icmp ule")
    __gt__ = _operator(f="fcmp ogt", i="icmp sgt", ub="icmp ugt")
    __ge__ = _operator(f="fcmp oge", i="icmp sge", ub="icmp uge")
    equals = _operator(f="fcmp oeq", iub="icmp eq")
    differs = _operator(f="fcmp une", iub="icmp ne")

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def __invert__(self) -> "Value":
        return self ^ ~np.zeros((), self.dtype)

    def __neg__(self) -> "Value":
        return self.like(-0.0) - self

    @property
    def size(self) -> int:
        return self.lanes * self.width

    @property
    def type(self) -> str:
        return type_of(self.dtype, self.size)

    def like(self, other: "Operand") -> "Value":
        """A Python number as a constant of this dtype. A Value stays as it is."""
        return other if isinstance(other, Value) else self.code.constant(other, self.dtype)

    def alike(self, *others: "Operand") -> list["Value"]:
        """This and the others, broadcast to the same lanes and width."""
        values = [self, *map(self.like, others)]
        lanes, width = max(x.lanes for x in values), max(x.width for x in values)
        return [value.spread(lanes, width) for value in values]

    def spread(self, lanes: int, width: int = 1) -> "Value":
        """This value, broadcast."""
        if (self.lanes, self.width) == (lanes, width):
            return self
        if self.size == 1 and not self.name.startswith("%"):
            return Value(self.code, f"splat ({self})", self.dtype, lanes, width)
        vector = joined([self, self]) if self.size == 1 else self
        return vector.shuffled(np.broadcast_to(self.positions, (lanes, width)))

    @property
    def positions(self) -> np.ndarray:
        """Of its numbers in the vector, as (lanes, width)."""
        return np.arange(self.size).reshape(self.lanes, self.width)

    def shaped(self, lanes: int, width: int) -> "Value":
        """The same vector, read as other lanes."""
        return replace(self, lanes=lanes, width=width)

    def element(self, position: int) -> "Value":
        if self.size == 1:
            return self
        return self.code.value(f"extractelement {self}, i32 {position}", self.dtype)

    def shuffled(self, picks: np.ndarray, other: "Value | None" = None) -> "Value":
        """The numbers at `picks`, shaped (lanes, width), of this vector followed by `other`."""
        if picks.size == 1 and other is None:
            return self.element(picks.item())
        text = f"shufflevector {self}, {other or self}, {self.code.vector(picks.flat)}"
        return self.code.value(text, self.dtype, picks.size).shaped(*picks.shape)

    def where(self, chosen: "Operand", otherwise: "Operand") -> "Value":
        """A choice by this condition. One of the two may be a Python number."""
        known = next(x for x in (chosen, otherwise) if isinstance(x, Value))
        condition, x, y = self.alike(known.like(chosen), known.like(otherwise))
        return x._result(f"select {condition}, {x}, {y}", x.dtype)

    def any(self) -> "Value":
        if self.size == 1:
            return self
        return self.code.call(f"llvm.vector.reduce.or.v{self.size}i1", [self], BOOL)

    def intrinsic(self, name: str, *others: "Operand") -> "Value":
        """One of LLVM's functions whose arguments and result all have one type."""
        first, *rest = self.alike(*others)
        return first._called(f"llvm.{name}.{first.suffix}", self.dtype, *rest)

    @property
    def suffix(self) -> str:
        """Its type, as the names of LLVM's functions spell it."""
        element = f"f{8 * self.dtype.itemsize}" if self.dtype.kind == "f" else TYPES[self.dtype]
        return element if self.size == 1 else f"v{self.size}{element}"

    def view(self, dtype: DTypeLike) -> "Value":
        """The same bits as another dtype of the same size."""
        return self._cast("bitcast", np.dtype(dtype))

    def astype(self, dtype: DTypeLike) -> "Value":
        """As XLA converts: a float saturates on its way to an integer, and NaN becomes 0."""
        old, new = self.dtype, np.dtype(dtype)
        signed, wider = old.kind == "i", new.itemsize > old.itemsize or old == BOOL
        if old == new:
            return self
        if new == BOOL:
            return self.differs(0)
        if old.kind == new.kind == "f":
            return self._cast("fpext" if wider else "fptrunc", new)
        if new.kind == "f":
            return self._cast("sitofp" if signed else "uitofp", new)
        if old.kind == "f":
            target = replace(self, dtype=new).suffix
            name = f"llvm.fpto{'s' if new.kind == 'i' else 'u'}i.sat.{target}.{self.suffix}"
            return self._called(name, new)
        if wider:
            return self._cast("sext" if signed else "zext", new)
        return self._cast("trunc" if new.itemsize < old.itemsize else "bitcast", new)

    def _cast(self, instruction: str, dtype: np.dtype) -> "Value":
        return self._result(f"{instruction} {self} to {type_of(dtype, self.size)}", dtype)

    def _called(self, function: str, dtype: np.dtype, *others: "Value") -> "Value":
        result = self.code.call(function, [self, *others], dtype, self.size)
        return result.shaped(self.lanes, self.width)

    def _result(self, instruction: str, dtype: np.dtype) -> "Value":
        """Of an instruction that works number by number."""
        return Value(self.code, self.code.assign(instruction), dtype, self.lanes, self.width)


Operand = Value | float | np.ndarray | np.generic


def joined(values: list[Value]) -> Value:
    """Numbers, or a power of two of equally long vectors, end to end in one lane."""
    first, count = values[0], len(values)
    if count == 1:
        return first
    if first.size > 1:
        left, right = joined(values[: count // 2]), joined(values[count // 2 :])
        return left.shuffled(np.arange(2 * left.size)[None], right)
    vector = Value(first.code, "poison", first.dtype, width=count)
    for position, value in enumerate(values):
        vector = vector._result(f"insertelement {vector}, {value}, i32 {position}", first.dtype)
    return vector


class Variable:
    """A value that a loop may change. LLVM keeps it in a register."""

    def __init__(self, first: Value):
        self._first, self._pointer = first, first.code.allocate(first.type)
        self.set(first)

    def get(self) -> Value:
        first = self._first
        return first._result(f"load {first.type}, ptr {self._pointer}", first.dtype)

    def set(self, value: Value) -> None:
        value = value.spread(self._first.lanes, self._first.width)
        value.code.write(f"store {value}, ptr {self._pointer}")


class Code:
    """The body of one function as it is being written, and what its module must declare."""

    def __init__(self, on_cpu: bool):
        self.on_cpu = on_cpu  # where C's mathematical functions can be called
        self.declarations: dict[str, str] = {}
        self._allocations: list[str] = []
        self._lines: list[str] = []
        self._names = map("%v{}".format, itertools.count())

    def module(self, signature: str) -> str:
        body = [*self._allocations, *self._lines, "ret void"]
        return "\n".join([*self.declarations.values(), f"define {signature} {{", *body, "}"])

    def write(self, line: str) -> None:
        self._lines.append(line)

    def assign(self, instruction: str) -> str:
        self.write(f"{(name := next(self._names))} = {instruction}")
        return name

    def value(self, instruction: str, dtype: np.dtype, width: int = 1) -> Value:
        return Value(self, self.assign(instruction), dtype, width=width)

    def constant(self, number: ArrayLike, dtype: DTypeLike) -> Value:
        number = np.asarray(number).astype(dtype)
        if number.dtype.kind == "f":
            return Value(self, f"0x{number.astype(float).view(np.uint64):016X}", number.dtype)
        return Value(self, str(int(number)), number.dtype)

    def vector(self, integers: Iterable[int]) -> Value:
        items = [f"i32 {each}" for each in integers]
        return Value(self, f"<{', '.join(items)}>", INT32, width=len(items))

    def table(self, array: np.ndarray) -> str:
        """A pointer to a constant array."""
        name, data = f"@table{len(self.declarations)}", array.tobytes()
        escaped = "".join(f"\\{byte:02X}" for byte in data)
        self.declarations[name] = (
            f'{name} = private constant [{len(data)} x i8] c"{escaped}", align 64'
        )
        return name

    def allocate(self, kind: str) -> str:
        """A pointer to room on the stack."""
        self._allocations.append(f"{(name := next(self._names))} = alloca {kind}, align 64")
        return name

    def call(self, name: str, arguments: list[Value], dtype: np.dtype, width: int = 1) -> Value:
        start = f"{type_of(dtype, width)} @{name}"
        types = ", ".join(argument.type for argument in arguments)
        self.declarations[name] = f"declare {start}({types}) nounwind willreturn memory(none)"
        return self.value(f"call {start}({', '.join(map(str, arguments))})", dtype, width)

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        body, after = next(self._names), next(self._names)
        self.write(f"br {condition}, label {body}, label {after}\n{body[1:]}:")
        yield
        self.write(f"br label {after}\n{after[1:]}:")

    @contextmanager
    def repeat(self) -> Iterator[Callable[[Value], None]]:
        """An endless loop. It yields a function that leaves the loop unless a condition holds."""
        top, after = next(self._names), next(self._names)

        def go_on(condition: Value) -> None:
            self.write(f"br {condition}, label {(rest := next(self._names))}, label {after}")
            self.write(f"{rest[1:]}:")

        self.write(f"br label {top}\n{top[1:]}:")
        yield go_on
        self.write(f"br label {top}\n{after[1:]}:")

    @contextmanager
    def loop(self, stop: Value | int, stride: Value | int = 1) -> Iterator[Value]:
        """Yields 0, `stride`, … below `stop`."""
        counter = Variable(self.constant(0, INT64))
        with self.repeat() as go_on:
            go_on((index := counter.get()) < stop)
            yield index
            counter.set(index + stride)
