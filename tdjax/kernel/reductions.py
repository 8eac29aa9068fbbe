"""Sums, extremes and matrix products. The order of their terms is fixed here, not by LLVM."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from tdjax.kernel.arrays import Array, Place, Shape, width_of
from tdjax.kernel.code import Value, Variable
from tdjax.kernel.elementwise import maximum, minimum
from tdjax.kernel.packing import Packing

CHAINS = 4  # independent running totals, which hide the wait for each addition


class Monoid(NamedTuple):
    combine: Callable[[Value, Value], Value]
    neutral: Callable[[np.dtype], float]


def _limits(dtype: np.dtype) -> tuple[float, float]:
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (False, True) if dtype.kind == "b" else (-math.inf, math.inf)


SUM = Monoid(operator.add, lambda _: -0.0)  # Adding −0 changes nothing, so LLVM leaves it out.
MONOIDS = {
    "reduce_and": Monoid(operator.and_, lambda _: -1),
    "reduce_max": Monoid(maximum, lambda dtype: _limits(dtype)[0]),
    "reduce_min": Monoid(minimum, lambda dtype: _limits(dtype)[1]),
    "reduce_or": Monoid(operator.or_, lambda _: 0),
    "reduce_prod": Monoid(operator.mul, lambda _: 1),
    "reduce_sum": SUM,
    "reduce_xor": Monoid(operator.xor, lambda _: 0),
}


def _fold(
    p: Packing,
    monoid: Monoid,
    terms: Array,
    kept: int,
    along_terms: bool,
) -> Array:
    """Combine over all but the first `kept` axes. A register spans terms, or else results."""
    shape, span = terms.shape[:kept], terms.shape[kept:]
    result = p.buffer(shape, terms.dtype, terms.varying)
    neutral = p.code.constant(monoid.neutral(terms.dtype), terms.dtype)
    width = p.width if along_terms and span else 1
    # The end of a row comes in narrower pieces, and each width has a total of its own.
    narrower = [1 << k for k in range(width.bit_length() - 1) if span[-1] >> k & 1]
    for places in p.batches(shape, 2 * CHAINS, 1 if along_terms else p.width):
        chains = max(1, min(CHAINS // max(len(places), 1), math.prod(span) // (2 * width)))
        widths = [width] * chains + narrower
        totals = [
            [Variable(neutral.spread(result.lanes, k * width_of(x))) for k in widths]
            for x in places
        ]
        for batch in p.batches(span, max(CHAINS, p.unrolled // max(len(places), 1)), width):
            for turn, inner in enumerate(batch):
                chain = turn % chains if width_of(inner) == width else widths.index(width_of(inner))
                for place, running in zip(places, totals, strict=True):
                    total = running[chain]
                    total.set(monoid.combine(total.get(), terms.at(place + inner)))
        for place, running in zip(places, totals, strict=True):
            by_width = groupby((total.get() for total in running), lambda total: total.width)
            parts = [reduce(monoid.combine, same) for _, same in by_width]
            if width > 1:
                parts = [_across_width(monoid, part) for part in parts]
            result.store(place, reduce(monoid.combine, parts))
    return result.array()


def _across_width(monoid: Monoid, total: Value) -> Value:
    """Each lane's numbers, combined. Lanes merge in pairs, so that every register stays full."""
    lanes = groups = total.lanes
    while total.size > lanes:
        sides = np.arange(total.size)
        if groups > 1:  # Neighbouring groups interleave: the first shuffles are the cheapest kind.
            sides = sides.reshape(groups // 2, 2, -1, 2, lanes // groups).transpose(3, 0, 2, 1, 4)
            groups //= 2
        total = monoid.combine(*map(total.shuffled, sides.reshape(2, 1, -1)))
    return total.shaped(lanes, 1)


def _arranged(place: Place, axes: Sequence[int]) -> Place:
    """`place` lists the positions along `axes`. This puts them in the array's own order."""
    return tuple(place[k] for k in np.argsort(axes))


def _reduce(
    monoid: Monoid, p: Packing, shape: Shape, x: Array, axes: Sequence[int], **_: object
) -> Array:
    order = [*(axis for axis in range(len(x.shape)) if axis not in axes), *sorted(axes)]
    terms = x.moved(tuple(x.shape[axis] for axis in order), partial(_arranged, axes=order))
    return _fold(p, monoid, terms, len(shape), len(x.shape) - 1 in axes)


def _product(
    p: Packing,
    shape: Shape,
    x: Array,
    y: Array,
    dimension_numbers: Sequence[Sequence[Sequence[int]]],
    **options: Any,
) -> Array:
    (x_summed, y_summed), (x_batch, y_batch) = dimension_numbers
    x_free = [k for k in range(len(x.shape)) if k not in (*x_batch, *x_summed)]
    y_free = [k for k in range(len(y.shape)) if k not in (*y_batch, *y_summed)]
    dtype = np.dtype(options["preferred_element_type"] or x.dtype)
    middle = len(x_batch) + len(x_free)

    def at(place: Place) -> Value:
        left = _arranged(place[:middle] + place[len(shape) :], [*x_batch, *x_free, *x_summed])
        right = _arranged(place[: len(y_batch)] + place[middle:], [*y_batch, *y_free, *y_summed])
        return x.at(left).astype(dtype) * y.at(right).astype(dtype)

    terms = Array.derived((*shape, *(x.shape[k] for k in x_summed)), dtype, at, x, y)
    larger, summed = (x, x_summed) if x.size > y.size else (y, y_summed)
    return _fold(p, SUM, terms, len(shape), len(larger.shape) - 1 in summed)


REDUCTIONS: dict[str, Callable[..., Array]] = {
    "dot_general": _product,
    **{name: partial(_reduce, monoid) for name, monoid in MONOIDS.items()},
}
