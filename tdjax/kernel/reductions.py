"""Sums, extremes and matrix products. The order of their terms is fixed here, not by LLVM."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from tdjax.kernel.arrays import Array, Place, Shape, width_of
from tdjax.kernel.code import Value, Variable
from tdjax.kernel.elementwise import maximum, minimum
from tdjax.kernel.packing import Packing

CHAINS = 4  # independent running totals, which hide the wait for each addition


class Monoid(NamedTuple):
    combine: Callable[[Value, Value], Value]
    neutral: Callable[[np.dtype], Any]


def _limits(dtype: np.dtype) -> tuple[Any, Any]:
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
    width = min(p.width, 1 << (span[-1] - 1).bit_length()) if along_terms and span else 1
    for places in p.batches(shape, 2 * CHAINS, 1 if along_terms else p.width):
        chains = max(1, min(CHAINS // max(len(places), 1), math.prod(span) // (CHAINS * width)))
        totals = [
            [Variable(neutral.spread(result.lanes * width * width_of(x))) for _ in range(chains)]
            for x in places
        ]
        for batch in p.batches(span, max(CHAINS, p.unrolled // max(len(places), 1)), width):
            for turn, inner in enumerate(batch):
                for place, running in zip(places, totals, strict=True):
                    term, count = terms.at(place + inner), width_of(inner)
                    if count < width:  # The end of a row does not fill its register.
                        picks = [k if k < count else max(count, 2) for k in range(width)]
                        term = term.spread(max(count, 2)).shuffled(
                            picks, neutral.spread(max(count, 2))
                        )
                    total = running[turn % chains]
                    total.set(monoid.combine(total.get(), term))
        for place, running in zip(places, totals, strict=True):
            value = reduce(monoid.combine, (total.get() for total in running))
            while width > 1 and (half := value.lanes // 2):
                value = monoid.combine(*(value.shuffled(range(k, k + half)) for k in (0, half)))
            result.store(place, value)
    return result.array()


def _arranged(place: Place, axes: Sequence[int]) -> Place:
    """`place` lists the positions along `axes`. This puts them in the array's own order."""
    return tuple(place[k] for k in np.argsort(axes))


def _reduce(monoid: Monoid, p: Packing, shape: Shape, x: Array, axes: Any, **_: Any) -> Array:
    order = [*(axis for axis in range(len(x.shape)) if axis not in axes), *sorted(axes)]
    terms = x.moved(tuple(x.shape[axis] for axis in order), partial(_arranged, axes=order))
    return _fold(p, monoid, terms, len(shape), len(x.shape) - 1 in axes)


def _product(
    p: Packing, shape: Shape, x: Array, y: Array, dimension_numbers: Any, **options: Any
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
