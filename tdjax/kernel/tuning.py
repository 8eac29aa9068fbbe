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

RUNS, OTHERS = 64, 16  # members of a tile: along the first axis, and along each other one
BLOCK = 64  # steps that a stage takes before the next stage takes them
FEW_RUNS = 32  # for each thread; wider registers would then be mostly idle

# A register holds one number of several members while a step's arrays are no larger than these.
MOST_ACROSS = 31  # along any axis
LARGEST_ACROSS = 100  # numbers in all
EDITED_ACROSS = 256  # numbers in an array of which a step changes only a few

SIDE_BY_SIDE = 8  # the most runs that step together where each keeps its own numbers in a row
LARGE = 2**15  # bytes of one member's carries, past which a smaller tile stays in the cache
HUGE = 2**22  # bytes of one member's carries and records, past which a tile is that member alone


class Sweep(NamedTuple):
    """How a stage goes through the members of a tile."""

    axis: str = ""  # along which the lanes lie
    lanes: int = 1  # members that one instruction works on
    width: int = 1  # adjacent numbers of each of them
    unrolled: int = UNROLLED  # pieces of an array that are written out, rather than looped over
    pins_sums: bool = False  # Running sums stay in memory, to leave the registers to other arrays.


class Tiling(NamedTuple):
    extents: dict[str, int]  # of a tile, by axis
    block: int
    steps: list[Sweep]  # by stage
    stops: Sweep  # for all that the last stage does besides its steps


def one_at_a_time(traced: Traced, block: int = 1, width: int = 1) -> Tiling:
    """A tile is one member, as for a thread of a GPU."""
    last, earlier = Sweep(width=width), [Sweep()] * (len(traced.steps) - 1)
    return Tiling(dict.fromkeys(traced.loop.axes, 1), block, [*earlier, last], last)


def for_vectors(
    traced: Traced, records: Tree, sizes: dict[str, int], register_bytes: int, few_runs: bool
) -> Tiling:
    """The tiling for a processor with vector registers. `sizes` are of all axes but the first."""
    floats = (x.dtype for x in jax.tree.leaves(traced.carries[-1]) if x.dtype.kind == "f")
    numbers = register_bytes // max((dtype.itemsize for dtype in floats), default=4)
    if _bytes((traced.carries, records)) > HUGE:
        return one_at_a_time(traced, BLOCK, numbers)

    runs = traced.loop.axes[0]
    extents = {runs: RUNS} | {axis: min(size, OTHERS) for axis, size in sizes.items()}
    other = max(sizes, key=sizes.__getitem__, default="")
    longest, largest, edited = _footprint(traced.steps[-1])
    registers = 16 if register_bytes == 32 else 32  # AVX2 has fewer than AVX-512 and NEON.
    # Where a step keeps each run's numbers together, a stop must gather its lanes, which compiles
    # slowly unless it stays a loop.
    if edited > max(largest, EDITED_ACROSS):
        # Runs go side by side, so that their lookups miss the cache together.
        looped = min(UNROLLED, EDITED_ACROSS // numbers)  # so that no edited array is written out
        step = Sweep(runs, min(numbers, SIDE_BY_SIDE), numbers, looped)
        stops = step._replace(unrolled=4)
        if _gathers_several(traced.steps[-1]):  # One run's lookups overlap already.
            step = step._replace(lanes=1)
        if _mixes_entries(traced.record):
            stops = Sweep(runs, numbers, unrolled=2)
        if _bytes(traced.carries) > LARGE:
            extents[runs] = RUNS // 4
    elif largest > LARGEST_ACROSS or longest > MOST_ACROSS:
        # Runs go side by side, to hide the wait for each sum, as long as their largest arrays
        # leave some registers free. A float32 also takes 8 bytes, with what rounding has dropped.
        fitting = registers * 5 // 8 // math.ceil(8 * largest / register_bytes)
        lanes = max(min(fitting, numbers, SIDE_BY_SIDE), 1)
        step = Sweep(runs, 1 << lanes.bit_length() - 1, numbers, 3 * UNROLLED // 2)
        stops = Sweep(runs, register_bytes // 4, unrolled=2)
        if _footprint(traced.pause)[2] > EDITED_ACROSS:  # Several runs' arrays overfill the cache.
            stops = step._replace(unrolled=UNROLLED // 2)
    elif sizes.get(other, 0) > numbers // 2:
        extents[other] = numbers * (2 if -sizes[other] % (2 * numbers) < numbers else 1)
        step = stops = Sweep(other, extents[other])
    else:
        step = stops = Sweep(runs, numbers)

    carried = step.lanes * _bytes(traced.carries[-1])
    step = step._replace(pins_sums=carried > registers * register_bytes * 2 // 3)

    # An earlier stage waits on its lookups, so it takes several registers' worth of runs at once.
    wide = min(register_bytes // (4 if few_runs else 1), extents[runs])
    wide = max(wide, stops.lanes if stops.axis == runs else 1)
    earlier = [Sweep(runs, wide) if runs in x.axes else Sweep() for x in traced.loop.stages[:-1]]
    return Tiling(extents, BLOCK, [*earlier, step], stops)


def _bytes(tree: Tree) -> int:
    return sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(tree))


def _mixes_entries(program: Program) -> bool:
    """Whether it looks up many entries at once, or multiplies matrices."""
    return any(
        name in ("gather", "dot_general") and math.prod(outputs[0].shape) > MOST_ACROSS
        for name, _, outputs, _ in program.operations
    )


def _gathers_several(program: Program) -> bool:
    """Whether a step, or a loop in it, looks up several scattered entries at once."""
    return any(
        (name == "gather" and math.prod(inputs[1].shape[:-1]) > 1)
        or (name == "while" and _gathers_several(Program.of(parameters["body_jaxpr"])))
        for name, inputs, _, parameters in program.operations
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
