"""LLVM's intermediate language, written as text: typed values, variables, loops and branches."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

BOOL, INT32, INT64 = np.dtype(bool), np.dtype(np.int32), np.dtype(np.int64)
TYPES = {BOOL: "i1", np.dtype(np.float32): "float", np.dtype(np.float64): "double"} | {
    np.dtype(f"{kind}{size}"): f"i{8 * size}" for kind in "iu" for size in (1, 2, 4, 8)
}


class Unsupported(Exception):
    """The kernel cannot lower something. The message names it."""


def type_of(dtype: np.dtype, lanes: int = 1) -> str:
    return TYPES[dtype] if lanes == 1 else f"<{lanes} x {TYPES[dtype]}>"


def _operator(**instructions: str) -> Callable[["Value", Any], "Value"]:
    """Each keyword lists the kinds of dtype that its instruction is for."""

    def apply(self: "Value", other: Any) -> "Value":
        x, y = self.alike(other)
        name = next(name for kinds, name in instructions.items() if x.dtype.kind in kinds)
        return x.code.value(f"{name} {x}, {y.name}", BOOL if "cmp" in name else x.dtype, x.lanes)

    return apply


@dataclass(frozen=True, eq=False)
class Value:
    """One number, or a vector of `lanes` numbers. Its operators write the matching instruction.

    A product may fuse with a sum. Nothing else is relaxed: other fast-math flags would hide an
    overflow or delete a compensated sum.
    """

    code: "Code"
    name: str
    dtype: np.dtype
    lanes: int = 1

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
    def type(self) -> str:
        return type_of(self.dtype, self.lanes)

    def like(self, other: Any) -> "Value":
        """A Python number as a constant of this dtype. A Value stays as it is."""
        return other if isinstance(other, Value) else self.code.constant(other, self.dtype)

    def alike(self, *others: Any) -> list["Value"]:
        """This and the others, all with as many lanes as the widest."""
        values = [self, *map(self.like, others)]
        return [value.spread(max(each.lanes for each in values)) for value in values]

    def spread(self, lanes: int) -> "Value":
        if self.lanes == lanes:
            return self
        if not self.name.startswith("%"):
            return Value(self.code, f"splat ({self})", self.dtype, lanes)
        return joined([self, self]).shuffled([0] * lanes)

    def lane(self, index: int) -> "Value":
        if self.lanes == 1:
            return self
        return self.code.value(f"extractelement {self}, i32 {index}", self.dtype)

    def shuffled(self, picks: Iterable[int], other: "Value | None" = None) -> "Value":
        """The lanes `picks` of this vector followed by `other`."""
        if len(picks := list(picks)) == 1 and other is None:
            return self.lane(picks[0])
        text = f"shufflevector {self}, {other or self}, {self.code.vector(picks)}"
        return self.code.value(text, self.dtype, len(picks))

    def where(self, chosen: Any, otherwise: Any) -> "Value":
        """A choice by this condition. One of the two may be a Python number."""
        known = chosen if isinstance(chosen, Value) else otherwise
        condition, x, y = self.alike(known.like(chosen), known.like(otherwise))
        return self.code.value(f"select {condition}, {x}, {y}", x.dtype, x.lanes)

    def any(self) -> "Value":
        if self.lanes == 1:
            return self
        return self.code.call(f"llvm.vector.reduce.or.v{self.lanes}i1", [self], BOOL)

    def intrinsic(self, name: str, *others: Any) -> "Value":
        """One of LLVM's functions whose arguments and result all have one type."""
        values = self.alike(*others)
        return self.code.call(
            f"llvm.{name}.{values[0].suffix}", values, self.dtype, values[0].lanes
        )

    @property
    def suffix(self) -> str:
        element = f"f{8 * self.dtype.itemsize}" if self.dtype.kind == "f" else TYPES[self.dtype]
        return element if self.lanes == 1 else f"v{self.lanes}{element}"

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
            target = Value(self.code, "", new, self.lanes).suffix
            name = f"llvm.fpto{'s' if new.kind == 'i' else 'u'}i.sat.{target}.{self.suffix}"
            return self.code.call(name, [self], new, self.lanes)
        if wider:
            return self._cast("sext" if signed else "zext", new)
        return self._cast("trunc" if new.itemsize < old.itemsize else "bitcast", new)

    def _cast(self, instruction: str, dtype: np.dtype) -> "Value":
        text = f"{instruction} {self} to {type_of(dtype, self.lanes)}"
        return self.code.value(text, dtype, self.lanes)


def joined(values: list[Value]) -> Value:
    """Numbers, or a power of two of equally long vectors, as one vector."""
    first, count = values[0], len(values)
    if count == 1:
        return first
    if first.lanes > 1:
        left, right = joined(values[: count // 2]), joined(values[count // 2 :])
        return left.shuffled(range(2 * left.lanes), right)
    vector = Value(first.code, "poison", first.dtype, count)
    for lane, value in enumerate(values):
        vector = first.code.value(
            f"insertelement {vector}, {value}, i32 {lane}", first.dtype, count
        )
    return vector


class Variable:
    """A value that a loop may change. LLVM keeps it in a register."""

    def __init__(self, first: Value):
        self._first, self._pointer = first, first.code.allocate(first.type)
        self.set(first)

    def get(self) -> Value:
        first = self._first
        return first.code.value(f"load {first.type}, ptr {self._pointer}", first.dtype, first.lanes)

    def set(self, value: Value) -> None:
        value.code.write(f"store {value.spread(self._first.lanes)}, ptr {self._pointer}")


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

    def value(self, instruction: str, dtype: np.dtype, lanes: int = 1) -> Value:
        return Value(self, self.assign(instruction), dtype, lanes)

    def constant(self, number: Any, dtype: DTypeLike) -> Value:
        number = np.asarray(number).astype(dtype)
        if number.dtype.kind == "f":
            return Value(self, f"0x{number.astype(float).view(np.uint64):016X}", number.dtype)
        return Value(self, str(int(number)), number.dtype)

    def vector(self, integers: Iterable[int]) -> Value:
        items = [f"i32 {each}" for each in integers]
        return Value(self, f"<{', '.join(items)}>", INT32, len(items))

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

    def call(self, name: str, arguments: list[Value], dtype: np.dtype, lanes: int = 1) -> Value:
        start = f"{type_of(dtype, lanes)} @{name}"
        types = ", ".join(argument.type for argument in arguments)
        self.declarations[name] = f"declare {start}({types}) nounwind willreturn memory(none)"
        return self.value(f"call {start}({', '.join(map(str, arguments))})", dtype, lanes)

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
