"""Histograms whose bins are the leading bits of a float: 1,024 to an octave, for either sign.

A bin is (lower, upper], under 0.1% wide. Zero has one to itself. All histograms share these bins,
so merging only adds counts.
"""

import numpy as np

BITS = 10
DROPPED = 52 - BITS  # of the mantissa
PAGE = 2**BITS  # the bins of an octave, which are allocated together
OCTAVES = 2**12  # of a row: one for each sign and exponent
ZERO = OCTAVES * PAGE // 2  # the place of zero's bin in a row
INFINITY = 0x7FF << BITS  # the bin of +inf


def bins_of(values: np.ndarray, signed: bool = True) -> np.ndarray:
    """The bin of each float64 value, counted from zero's bin. Bins rise with the values."""
    bits = values.view(np.int64)
    if signed:
        bits = np.where(bits < 0, np.iinfo(np.int64).min - bits, bits)
    bins = bits + (2**DROPPED - 1)
    bins >>= DROPPED
    return bins


def edges(bins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least and the largest value that each bin may stand for."""

    def edge(offset: np.ndarray) -> np.ndarray:
        return np.sign(offset) * (np.abs(offset) << DROPPED).view(np.float64)

    offset = np.asarray(bins, np.int64)
    single = (offset == 0) | (np.abs(offset) == INFINITY)
    return edge(offset - 1 + single), edge(offset)


class Histograms:
    """A histogram for each row. Only the octaves that a row has met take memory."""

    def __init__(self, rows: int):
        # Where each row's page for each octave starts among the counts; 0 if it has none.
        self.starts = np.zeros(rows * OCTAVES, np.int64)
        self.counts = np.zeros((1, PAGE), np.uint32)

    def add(self, rows: np.ndarray, bins: np.ndarray) -> None:
        """Count `bins`, which is (rows, runs) and is overwritten."""
        bins += ZERO + OCTAVES * PAGE * rows[:, None]
        starts = self._starts_of(bins >> BITS)
        bins &= PAGE - 1
        bins |= starts
        np.add.at(self.counts.reshape(-1), bins.ravel(), self.counts.dtype.type(1))

    def absorb(self, octaves: np.ndarray, counts: np.ndarray) -> None:
        """Add what another's `filled` gave."""
        pages = self._starts_of(octaves) // PAGE
        self.counts[pages] += counts

    def filled(self, rows: np.ndarray | slice = np.s_[:]) -> tuple[np.ndarray, np.ndarray]:
        """The octaves in use, numbered through these rows, and a page of counts for each."""
        starts = self.starts.reshape(-1, OCTAVES)[rows].ravel()
        octaves = np.flatnonzero(starts > 0)
        return octaves, self.counts[starts[octaves] // PAGE]

    def occupied(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of each bin that is not empty, in order: its row's place in `rows`, itself, its count."""
        octaves, counts = self.filled(rows)
        page, place = np.divmod(np.flatnonzero(counts.ravel() > 0), PAGE)
        row, octave = np.divmod(octaves[page], OCTAVES)
        return row, octave * PAGE + place - ZERO, counts[page, place].astype(np.int64)

    def _starts_of(self, octaves: np.ndarray) -> np.ndarray:
        """Where these octaves' pages start. Those that have no page yet are given one."""
        starts = self.starts.take(octaves, mode="wrap")
        if not starts.min(initial=1):
            new, used = np.unique(octaves[starts == 0]), len(self.counts)
            self.counts.resize((used + len(new), PAGE), refcheck=False)  # No view outlives a call.
            self.starts[new] = (used + np.arange(len(new))) * PAGE
            starts = self.starts.take(octaves)
        return starts
