"""Elementary functions of a vector, or on a GPU, where C's library cannot serve."""

import math
from collections.abc import Iterable

import numpy as np

from tdjax.kernel.code import Unsupported, Value, Variable, joined

# log 2 in two parts. The first has so few bits that its product with an exponent is exact.
LOG_2 = {4: (0.693359375, -2.1219444005469057e-4), 8: (0.6931471803691238, 1.9082149292705877e-10)}


def from_libm(name: str, first: Value, *others: Value) -> Value:
    """C's function, called for each number, or once if they all agree, as step counters do."""
    code, arguments = first.code, first.alike(*others)
    if not code.on_cpu:
        raise Unsupported(f"{name} on a GPU")

    def call(position: int) -> Value:
        symbol = name + "f" * (first.dtype == np.float32)
        return code.call(symbol, [x.element(position) for x in arguments], first.dtype)

    common, lanes, width = call(0), arguments[0].lanes, arguments[0].width
    if lanes * width == 1:
        return common
    result, mixed = Variable(common.spread(lanes, width)), code.constant(False, bool)
    for bits in map(_bits, arguments):
        mixed |= bits.differs(bits.element(0)).any()
    with code.when(mixed):
        result.set(joined([common, *map(call, range(1, lanes * width))]).shaped(lanes, width))
    return result.get()


def exp(x: Value) -> Value:
    exponent, excess = _reduced(x)
    half = (exponent * 0.5).intrinsic("floor")  # Two factors reach both ends of the range.
    return (excess + 1) * _power_of_two(half) * _power_of_two(exponent - half)


def expm1(x: Value) -> Value:
    exponent, excess = _reduced(x)
    return exponent.equals(0).where(excess, exp(x) - 1)


def log(x: Value) -> Value:
    """With x = 2^e (1 + f) and s = f / (2 + f), it is e log 2 + 2 (s + s³/3 + s⁵/5 + …)."""
    info, (high, low) = np.finfo(x.dtype), LOG_2[x.dtype.itemsize]
    tiny = x < info.smallest_normal
    bits = _bits(tiny.where(x * 2.0**info.nmant, x))
    power = (bits - _bits(x.like(math.sqrt(0.5)))) >> info.nmant
    f = (bits - (power << info.nmant)).view(x.dtype) - 1
    exponent = power.astype(np.int32).astype(x.dtype) - tiny.where(x.like(info.nmant), 0)
    s, square = f / (f + 2), 0.5 * f * f
    series = s * s * _polynomial(s * s, (2 / k for k in range(3, 3 + info.nmant // 2, 2)))
    value = exponent * high + (f - (square - (s * (square + series) + exponent * low)))
    edge = x.equals(0).where(-math.inf, (x < 0).where(math.nan, x))
    return ((x > 0) & (x < math.inf)).where(value, edge)


def log1p(x: Value) -> Value:
    rounded = x + 1
    exact = rounded.equals(1) | rounded.equals(math.inf)
    return exact.where(x, log(rounded) * (x / (rounded - 1)))


def tanh(x: Value) -> Value:
    size = x.intrinsic("fabs")
    grown = expm1(2 * (size > 20).where(20, size))
    return (grown / (grown + 2)).intrinsic("copysign", x)


def power(x: Value, y: Value) -> Value:
    """Through float64's logarithm, which leaves a relative error of 10⁻¹⁶ |y log x|."""
    size, wide = x.intrinsic("fabs"), np.float64
    value = size.equals(1).where(1, exp(y.astype(wide) * log(size.astype(wide))).astype(x.dtype))
    whole = y.equals(y.intrinsic("floor"))
    odd = whole & (y * 0.5).differs((y * 0.5).intrinsic("floor"))
    undefined = ((x < 0) & (x > -math.inf) & ~whole) | (y.differs(y) & x.differs(1))
    return y.equals(0).where(
        1, undefined.where(math.nan, odd.where(value.intrinsic("copysign", x), value))
    )


def _reduced(x: Value) -> tuple[Value, Value]:
    """The whole n and the small q with exp x = 2ⁿ (1 + q)."""
    info, (high, low) = np.finfo(x.dtype), LOG_2[x.dtype.itemsize]
    x = (x.intrinsic("fabs") > info.maxexp).where(x.like(info.maxexp).intrinsic("copysign", x), x)
    exponent = (x * (1 / math.log(2))).intrinsic("rint")
    r = x - exponent * high - exponent * low
    terms = (1 / math.factorial(k) for k in range(2, 14 if x.dtype == np.float64 else 8))
    return exponent, r + r * r * _polynomial(r, terms)


def _power_of_two(exponent: Value) -> Value:
    """Adding 2^nmant leaves a whole number in the low bits, from where it is shifted up."""
    info = np.finfo(exponent.dtype)
    return (_bits(exponent + (2.0**info.nmant + info.maxexp - 1)) << info.nmant).view(
        exponent.dtype
    )


def _polynomial(x: Value, coefficients: Iterable[float]) -> Value:
    *lower, total = map(x.like, coefficients)
    for coefficient in reversed(lower):
        total = total * x + coefficient
    return total


def _bits(x: Value) -> Value:
    return x.view(f"i{x.dtype.itemsize}")
