"""Choosing packings and tile sizes, by rules that were measured.

The last stage's packing fixes the order of its sums, so it never depends on the count of runs.
"""

import math
from typing import NamedTuple

import jax

from tdjax.kernel.arrays import Shape
from tdjax.kernel.loop import Traced, Tree
from tdjax.kernel.movement import OVERWRITING
from tdjax.kernel.packing import UNROLLED
from tdjax.kernel.program import Program

RUNS, OTHERS = 64, 16  # in a tile: along the first axis, and along each other one
FEW_RUNS = 32  # for each thread; wider registers would then be mostly idle
# Lanes hold different members if no array of a step passes these: an axis, all of it, or all
# of one that is only edited.
MOST_ACROSS, LARGEST_ACROSS, EDITED_ACROSS = 31, 100, 256
MOST_IN_TURNS = 2**9  # bytes in the largest array, up to which several runs' carries share a cache
LARGE = 2**15  # bytes of one member's carries, past which a smaller tile stays in the cache
HUGE = 2**22  # bytes of one member's carries and records, past which a tile is that member alone


class Sweep(NamedTuple):
    """How a stage goes through the members of a tile."""

    axis: str = ""  # along which the lanes lie
    lanes: int = 1
    width: int = 1  # see Packing, as for the next
    unrolled: int = UNROLLED
    turns: int = 1  # runs that alternate step by step, so that none waits for its last result


class Tiling(NamedTuple):
    extents: dict[str, int]  # of a tile, by axis
    block: int  # steps that a stage takes before the next stage takes them
    steps: list[Sweep]  # by stage
    stops: Sweep  # for all that the last stage does besides its steps


def one_at_a_time(traced: Traced, block: int = 1, width: int = 1) -> Tiling:
    """A tile is one member, as for a thread of a GPU."""
    last, earlier = Sweep(width=width), [Sweep()] * (len(traced.steps) - 1)
    return Tiling(dict.fromkeys(traced.loop.axes, 1), block, [*earlier, last], last)


def for_vectors(
    traced: Traced, records: Tree, sizes: dict[str, int], register_bytes: int, few_runs: bool
) -> Tiling:
    """`sizes` are those of all axes but the first."""
    floats = (x.dtype for x in jax.tree.leaves(traced.carries[-1]) if x.dtype.kind == "f")
    itemsize = max((dtype.itemsize for dtype in floats), default=4)
    runs, lanes, block = traced.loop.axes[0], register_bytes // itemsize, 64
    if _bytes((traced.carries, records)) > HUGE:
        return one_at_a_time(traced, block, lanes)

    extents = {runs: RUNS} | {axis: min(size, OTHERS) for axis, size in sizes.items()}
    longest = max(sizes, key=sizes.__getitem__, default=None)
    length, computed, edited = _footprint(traced.steps[-1])
    # Where a step takes one run at a time, a stop must gather its lanes, which compiles slowly.
    if edited > max(computed, EDITED_ACROSS):
        # Long blocks keep the few entries that a run touches in the cache.
        step, stops = Sweep(runs, width=lanes, turns=4), Sweep(runs, lanes, unrolled=2)
        extents[runs], block = RUNS // 2, 256
        if _bytes(traced.carries) > LARGE:  # They miss the cache anyway, so many wait at once.
            extents[runs], block, step = RUNS // 4, 64, step._replace(turns=RUNS // 4)
        if not _mixes_entries(traced.record):  # Then each run's arrays are read straight through.
            stops = Sweep(runs, width=lanes)
    elif length > MOST_ACROSS or computed > LARGEST_ACROSS:
        turns = 8 if computed * itemsize <= MOST_IN_TURNS else 1
        step, stops = (
            Sweep(runs, width=lanes, unrolled=2 * UNROLLED, turns=turns),
            Sweep(runs, register_bytes // 4, unrolled=2),
        )
        if _footprint(traced.pause)[2] > EDITED_ACROSS:  # Several runs' arrays overfill the cache.
            step = step._replace(turns=turns if 2 * computed * itemsize <= MOST_IN_TURNS else 1)
            stops = Sweep(runs, width=lanes, unrolled=UNROLLED // 2)
    elif longest and sizes[longest] > lanes // 2:
        extents[longest] = lanes * (2 if -sizes[longest] % (2 * lanes) < lanes else 1)
        step = stops = Sweep(longest, extents[longest])
    else:
        step = stops = Sweep(runs, lanes)

    # An earlier stage waits on its lookups, so it takes several registers' worth of runs at once.
    wide = min(register_bytes // (4 if few_runs else 1), extents[runs])
    wide = max(wide, stops.lanes if stops.axis == runs else 1)
    earlier = [Sweep(runs, wide) if runs in x.axes else Sweep() for x in traced.loop.stages[:-1]]
    return Tiling(extents, block, [*earlier, step], stops)


def _bytes(tree: Tree) -> int:
    return sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(tree))


def _mixes_entries(program: Program) -> bool:
    """Whether it looks up many entries at once, or multiplies matrices."""
    return any(
        name in ("gather", "dot_general") and math.prod(outputs[0].shape) > MOST_ACROSS
        for name, _, outputs, _ in program.operations
    )


def _footprint(step: Program) -> tuple[int, int, int]:
    """A step's longest axis and largest array, and apart from those, the largest that it edits."""
    computed, edited = list[Shape]([(1,)]), list[Shape]([(0,)])
    for name, _, outputs, _ in step.operations:
        # A table's row counts only as far as something is computed from it.
        if name not in ("cond", "while", "dynamic_slice", "squeeze"):
            (edited if name in OVERWRITING else computed).extend(x.shape for x in outputs)
    length = max(n for shape in computed for n in shape)
    return length, max(map(math.prod, computed)), max(map(math.prod, edited))
