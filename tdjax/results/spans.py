"""Sets of run numbers, as sorted ranges that do not touch."""

from collections.abc import Iterable

import numpy as np

from tdjax.problem.errors import listing

Spans = list[range]


def of_numbers(numbers: np.ndarray) -> Spans:
    stretches = np.split(numbers, np.flatnonzero(np.diff(numbers) != 1) + 1)
    return [range(each[0], each[-1] + 1) for each in stretches]


def union(spans: Iterable[range]) -> Spans:
    joined: Spans = []
    for span in sorted(spans, key=lambda span: span.start):
        if joined and span.start <= joined[-1].stop:
            span = range(joined[-1].start, max(span.stop, joined.pop().stop))
        joined.append(span)
    return joined


def without(spans: Spans, others: Spans) -> Spans:
    """The runs of `spans` that are not in `others`.

    >>> without([range(10)], [range(2, 4), range(8, 20)])
    [range(0, 2), range(4, 8)]
    """
    for cut in others:
        before = [range(span.start, min(span.stop, cut.start)) for span in spans]
        after = [range(max(span.start, cut.stop), span.stop) for span in spans]
        spans = [span for span in before + after if span]
    return spans


def common(spans: Spans, others: Spans) -> Spans:
    return without(spans, without(spans, others))


def count(spans: Spans) -> int:
    return sum(map(len, spans))


def shown(spans: Spans) -> str:
    return listing(spans, lambda span: f"{span[0]:,} to {span[-1]:,}", most=4)
