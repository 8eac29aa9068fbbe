"""The table of JAX's elementwise primitives, as functions of numbers with XLA's edge cases."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tdjax.kernel import elementary
from tdjax.kernel.code import Value
from tdjax.kernel.elementary import from_libm


def maximum(x: Value, y: Value) -> Value:
    """A NaN on either side wins."""
    return x.differs(x).where(x, (x > y).where(x, y))


def minimum(x: Value, y: Value) -> Value:
    return x.differs(x).where(x, (x < y).where(x, y))


def _divide(x: Value, y: Value) -> Value:
    """Integers never trap: x / 0 has all bits set, and the least one over −1 is itself."""
    return x / y if x.dtype.kind == "f" else y.equals(0).where(-1, x / _safe_divisor(x, y))


def _remainder(x: Value, y: Value) -> Value:
    if x.dtype.kind == "f":
        return from_libm("fmod", x, y)
    return y.equals(0).where(x, x % _safe_divisor(x, y))


def _safe_divisor(x: Value, y: Value) -> Value:
    return (y.equals(0) | (x.equals(np.iinfo(x.dtype).min) & y.equals(-1))).where(1, y)


def _shift(shift: Callable[[Value, Value], Value], kind: str, x: Value, count: Value) -> Value:
    """Past the last bit only zeros, or copies of the sign, are left."""
    size = x.dtype.itemsize
    inside, bits = count.view(f"u{size}") < 8 * size, x.view(f"{kind}{size}")
    beyond = bits >> 8 * size - 1 if kind == "i" else 0
    return inside.where(shift(bits, count.view(bits.dtype)), beyond).view(x.dtype)


def _integer_power(x: Value, y: int) -> Value:
    if y <= 1:
        return x.like(1) / _integer_power(x, -y) if y < 0 else x if y else x.like(1)
    half = _integer_power(x, y // 2)
    return half * half * x if y % 2 else half * half


def _select(which: Value, *cases: Value) -> Value:
    chosen = cases[0]
    for index, case in enumerate(cases[1:], 1):
        chosen = (which >= index).where(case, chosen)
    return chosen


def _library_or(name: str, own: Callable[..., Value]) -> Callable[..., Value]:
    """A single number goes to C's library, as in XLA, so that a schedule has the scan's bits."""
    return lambda x: from_libm(name, x) if x.code.on_cpu and x.size == 1 else own(x)


def _power(x: Value, y: Value) -> Value:
    y = y.astype(x.dtype)
    return from_libm("pow", x, y) if x.code.on_cpu else elementary.power(x, y)


def _intrinsic(name: str) -> Callable[[Value], Value]:
    return lambda x: x.intrinsic(name)


_exp = _library_or("exp", elementary.exp)
_FROM_LIBM = (
    "sin cos tan asin acos atan atan2 sinh cosh asinh acosh atanh cbrt log2 erf erfc nextafter"
)

SLOW: dict[str, Callable[..., Value]] = {
    "div": _divide,
    "exp": _exp,
    "exp2": lambda x: _exp(x * math.log(2)),
    "expm1": elementary.expm1,
    "log": _library_or("log", elementary.log),
    "log1p": elementary.log1p,
    "logistic": lambda x: x.like(1) / (1 + _exp(-x)),
    "pow": _power,
    "rem": _remainder,
    "rsqrt": lambda x: x.like(1) / x.intrinsic("sqrt"),
    "sqrt": _intrinsic("sqrt"),
    "tanh": elementary.tanh,
    **{name: partial(from_libm, name) for name in _FROM_LIBM.split()},
}
ELEMENTWISE: dict[str, Callable[..., Value]] = SLOW | {
    "abs": lambda x: x.intrinsic("fabs") if x.dtype.kind == "f" else (x < 0).where(-x, x),
    "add": operator.add,
    "add_any": operator.add,
    "and": operator.and_,
    "bitcast_convert_type": lambda x, new_dtype: x.view(new_dtype),
    "ceil": _intrinsic("ceil"),
    "clamp": lambda least, x, most: minimum(maximum(x, least), most),
    "convert_element_type": lambda x, new_dtype: x.astype(new_dtype),
    "eq": Value.equals,
    "floor": _intrinsic("floor"),
    "ge": operator.ge,
    "gt": operator.gt,
    "integer_pow": _integer_power,
    "is_finite": lambda x: x.intrinsic("fabs") < math.inf,
    "le": operator.le,
    "lt": operator.lt,
    "max": maximum,
    "min": minimum,
    "mul": operator.mul,
    "ne": Value.differs,
    "neg": operator.neg,
    "not": operator.invert,
    "or": operator.or_,
    "population_count": _intrinsic("ctpop"),
    "round": lambda x, rounding_method: x.intrinsic("rint" if rounding_method else "round"),
    "select_n": _select,
    "shift_left": partial(_shift, operator.lshift, "u"),
    "shift_right_arithmetic": partial(_shift, operator.rshift, "i"),
    "shift_right_logical": partial(_shift, operator.rshift, "u"),
    "sign": lambda x: (x > 0).where(1, (x < 0).where(-1, x)),
    "square": lambda x: x * x,
    "sub": operator.sub,
    "xor": operator.xor,
}


def options(parameters: dict[str, Any]) -> dict[str, Any]:
    """Those of a primitive's parameters that the functions above take."""
    return {k: parameters[k] for k in ("new_dtype", "rounding_method", "y") if k in parameters}
