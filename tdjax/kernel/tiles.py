"""The code for one tile of a grid: begin, then blocks of steps stage by stage, pausing at stops."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import NamedTuple

import jax

from tdjax.kernel.arrays import Array, Buffer, Index
from tdjax.kernel.code import INT64, Code, Value, Variable
from tdjax.kernel.loop import Axes, Control, Stage, Stops, Traced, Tree
from tdjax.kernel.lowering import lower
from tdjax.kernel.packing import Memory, Packing, pitch_of
from tdjax.kernel.prefetching import STEPS_AHEAD, prefetch_rows
from tdjax.kernel.program import Program
from tdjax.kernel.tuning import Sweep, Tiling

Member = dict[str, Value]  # its position in the tile, by axis
BEGINNING_LANES = 4  # An earlier stage begins only once, so short code serves it best.


class Operands(NamedTuple):
    """The arrays that a kernel reads and writes. The grid's axes come first in each."""

    inputs: Tree
    stops: Stops
    control: Control
    resumed: tuple  # by stage: the carries to start from, or None to begin that stage afresh
    kept: tuple  # the same stages' last carries
    records: Tree  # with an axis for the rows after the grid's


@dataclass(frozen=True)
class Store:
    """Memory with an array for each member of a grid, or of a tile."""

    pointer: str
    aval: jax.ShapeDtypeStruct  # of one member's
    extents: dict[str, int] = field(default_factory=dict)
    interleaved: Sweep = field(default_factory=Sweep)  # the sweep that the layout suits
    origin: Member | None = None  # of the tile, if the memory is for the whole grid
    constant: bool = False

    @property
    def pitch(self) -> int:
        return pitch_of(self.aval.size, self.interleaved.width)

    def buffer(self, code: Code, member: Member, sweep: Sweep) -> Buffer:
        """The arrays of `member` and, in further lanes, of its neighbours along the sweep."""
        is_interleaved = self.interleaved.axis in self.extents and self.interleaved.width == 1
        group = self.interleaved.lanes if is_interleaved else 1
        offset, stride, lane_strides = code.constant(0, INT64), group * self.pitch, {}
        for axis, extent in reversed(self.extents.items()):
            position = member[axis] + (self.origin[axis] if self.origin else 0)
            together = group if axis == self.interleaved.axis else 1
            offset += position / together * stride + position % together
            lane_strides[axis], stride = 1 if together > 1 else stride, stride * extent // together
        lanes = sweep.lanes if sweep.axis in lane_strides else 1
        pointer = code.assign(
            f"getelementptr i8, ptr {self.pointer}, {offset * self.aval.dtype.itemsize}"
        )
        layout, shape = (group, lanes, lane_strides.get(sweep.axis, 0)), self.aval.shape
        # A table's rows are cheaper to load again than to hold, unless a loop takes them in pieces.
        is_long = len(shape) > 1 and 1 < sweep.width < shape[-1] <= sweep.width * sweep.unrolled
        pinned = self.constant and is_long
        return Buffer(
            code, pointer, shape, self.aval.dtype, *layout, constant=self.constant, pinned=pinned
        )


class Tiles:
    """Writes the code that cuts a grid into tiles, and takes one tile through all its steps.

    `pointers` names each operand's pointer, and `shapes` gives one member's share of it.
    """

    def __init__(
        self,
        memory: Memory,
        traced: Traced,
        tiling: Tiling,
        sizes: dict[str, int],
        pointers: Operands,
        shapes: Operands,
    ):
        self.memory, self.code, self.traced, self.tiling = memory, memory.code, traced, tiling
        self.loop, self.pointers, self.shapes = traced.loop, pointers, shapes
        self.sizes = {self.loop.axes[0]: 0} | sizes  # No stride depends on the first axis.
        self.origin: Member = {}
        self.counts: Member = {}
        self.control = Control(*(x.at(()) for x in self._shared(pointers.control, shapes.control)))
        earlier = (x._replace(lanes=min(x.lanes, BEGINNING_LANES)) for x in tiling.steps[:-1])
        self.sweeps = [*earlier, tiling.stops]  # by stage, for all but its steps
        layouts, stages = tiling.steps, self.loop.stages
        self.carries = [*map(self._scratch, traced.carries, stages, layouts)]
        with_steps = jax.tree.map(lambda y: y.update(shape=(tiling.block, *y.shape)), traced.ys)
        self.ys = [*map(self._scratch, with_steps, stages, layouts)]

    def cut(self, threads: Value) -> Value:
        """The count of tiles. They are narrowed if that gives every thread one."""
        first, extents, stops = self.loop.axes[0], self.tiling.extents, self.tiling.stops
        runs, grain = self.control.runs.astype(INT64), stops.lanes if stops.axis == first else 1
        narrowed = (_ceiling(runs, threads * grain) * grain).intrinsic("umin", extents[first])
        self.spans = {axis: runs.like(extent) for axis, extent in extents.items()}
        self.spans[first] = narrowed.intrinsic("umax", 1)
        self.ends = {axis: runs.like(size) for axis, size in self.sizes.items()} | {first: runs}
        return math.prod(
            (_ceiling(self.ends[axis], self.spans[axis]) for axis in extents), start=runs.like(1)
        )

    def run(self, tile: Value, is_wanted: Callable[[], Value]) -> None:
        """All the steps of one tile. It gives up between two blocks if no longer wanted."""
        code = self.code
        for axis, span in reversed(self.spans.items()):
            count = _ceiling(self.ends[axis], span)
            self.origin[axis], tile = tile % count * span, tile / count
            self.counts[axis] = (self.ends[axis] - self.origin[axis]).intrinsic("umin", span)
        # Lanes past the last run begin too, so that they never compute on stale memory.
        for index, begin in enumerate(self.traced.begins):
            self._apply(index, begin, self.carries[:index], [], self.carries[index])
        self._transfer(self.control.resume, "resumed")
        stops = self.pointers.stops, self.shapes.stops
        with code.loop(self.shapes.stops.steps.shape[0]) as stop:
            steps, row, *marks = self._shared(*stops, Index(value=stop))
            left = Variable(steps.at(()).astype(INT64))
            with code.repeat() as go_on:
                go_on((left.get() > 0) & is_wanted())
                length = left.get().intrinsic("umin", self.tiling.block)
                for index in range(len(self.loop.stages)):
                    self._block(index, length)
                left.set(left.get() - length)
            self._apply(-1, self.traced.pause, self.carries, marks, self.carries[-1])
            records = self._grid(self.pointers.records, self.shapes.records, self.loop.axes)
            with code.when((row.at(()) >= 0) & is_wanted()):
                at = Index.clamped(row.at(()), records[0].aval.shape[0] - 1)
                self._apply(-1, self.traced.record, self.carries, marks, records, at)
        self._transfer(self.control.keep, "kept")

    def _block(self, index: int, length: Value) -> None:
        """One stage's steps. Meanwhile the small arrays of its carry stay in registers."""
        sweep, program = self.tiling.steps[index], self.traced.steps[index]
        p = self._packing(sweep)
        with self._members(self.loop.stages[index].axes, sweep) as member:
            homes = self._buffers(self.carries[index], member, sweep)
            if sweep.pins_sums:
                sums = zip(homes, self.traced.running_sums(index), strict=True)
                homes = [replace(x, pinned=is_sum and p.is_small(x.shape)) for x, is_sum in sums]
            small = (x for x in homes if p.is_small(x.shape) and not x.pinned)
            held = {x: p.copy(x.array(), p.lanes > 1) for x in small}
            carry = [held.get(home, home) for home in homes]
            with self.code.loop(length) as time:
                if self.code.on_cpu:
                    later = (time + STEPS_AHEAD).intrinsic("umin", length - 1)
                    self._prefetch(index, member, later)
                *earlier, ys = (
                    [y.row(Index(value=time)) for y in self._buffers(stores, member, sweep)]
                    for stores in self.ys[: index + 1]
                )
                arrays = [x.array() for x in chain(carry, *earlier)]
                outputs = lower(p, program, self._inputs(member, sweep) + arrays, carry)
                p.write(zip(carry + ys, outputs, strict=True))
            p.write((home, buffer.array()) for home, buffer in held.items())

    def _prefetch(self, index: int, member: Member, time: Value) -> None:
        """Ask for the rows that a stage will read at a later `time` of this block."""
        sweep, program = self.tiling.steps[index], self.traced.steps[index]
        ys = self._buffers([*chain(*self.ys[:index])], member, sweep)
        inputs, earlier = (
            self._inputs(member, sweep),
            [y.row(Index(value=time)).array() for y in ys],
        )
        # The carry lies between the two among the step's inputs, and is not known yet.
        nodes = program.inputs[: len(inputs)] + program.inputs[len(program.inputs) - len(ys) :]
        prefetch_rows(program, dict(zip(nodes, inputs + earlier, strict=True)))

    def _apply(
        self,
        stage: int,
        program: Program,
        carries: list[list[Store]],
        marks: list[Array],
        results: list[Store],
        row: Index | None = None,
    ) -> None:
        """A function of the inputs, some carries and the marks, for each member of a stage."""
        sweep = self.sweeps[stage]
        p = self._packing(sweep)
        axes, grain = self.loop.stages[stage].axes, self.tiling.steps[stage].lanes
        with self._members(axes, sweep, grain) as member:
            buffers = [self._buffers(carry, member, sweep) for carry in carries]
            in_place = bool(carries) and results is carries[-1]
            targets = buffers[-1] if in_place else self._buffers(results, member, sweep)
            arrays = self._inputs(member, sweep) + [x.array() for each in buffers for x in each]
            outputs = lower(p, program, arrays + marks, targets)
            p.write(zip([x.row(row) if row else x for x in targets], outputs, strict=True))

    def _transfer(self, wanted: Value, operand: str) -> None:
        """Copy the carries from `resumed`, or to `kept`."""
        p, stages = self._packing(Sweep()), self.loop.stages
        trees = zip(getattr(self.pointers, operand), getattr(self.shapes, operand), strict=True)
        for stage, carry, (pointers, shapes) in zip(stages, self.carries, trees, strict=True):
            if pointers is None:
                continue
            with self.code.when(wanted), self._members(stage.axes, Sweep()) as member:
                stores = carry, self._grid(pointers, shapes, stage.axes)
                for pair in zip(*(self._buffers(x, member, Sweep()) for x in stores), strict=True):
                    source, target = pair if operand == "kept" else pair[::-1]
                    for place in p.places(source.shape, most=1):
                        target.store(place, source.load(place))

    @contextmanager
    def _members(self, axes: Axes, sweep: Sweep, grain: int = 1) -> Iterator[Member]:
        """Loops over a tile's members, `sweep.lanes` at a time, up to a multiple of `grain`."""
        with ExitStack() as loops:
            member = dict.fromkeys(self.loop.axes, self.code.constant(0, INT64))
            for axis in reversed(axes):
                count, stride = self.counts[axis], 1
                if axis == sweep.axis:
                    count, stride = _ceiling(count, count.like(grain)) * grain, sweep.lanes
                if self.tiling.extents[axis] > stride:
                    member[axis] = loops.enter_context(self.code.loop(count, stride))
            yield member

    def _packing(self, sweep: Sweep) -> Packing:
        return Packing(self.memory, sweep.lanes, sweep.width, sweep.unrolled)

    def _buffers(self, stores: list[Store], member: Member, sweep: Sweep) -> list[Buffer]:
        return [store.buffer(self.code, member, sweep) for store in stores]

    def _inputs(self, member: Member, sweep: Sweep) -> list[Array]:
        items = zip(self.pointers.inputs, self.shapes.inputs, self.loop.inputs, strict=True)
        stores = [store for item in items for store in self._grid(*item, is_input=True)]
        return [buffer.array() for buffer in self._buffers(stores, member, sweep)]

    def _grid(
        self, pointers: Tree, shapes: Tree, axes: Axes, is_input: bool = False
    ) -> list[Store]:
        extents, stops = {axis: self.sizes[axis] for axis in axes}, self.tiling.stops
        layout = stops if is_input and stops.axis != self.loop.axes[0] else Sweep()
        leaves = zip(jax.tree.leaves(pointers), jax.tree.leaves(shapes), strict=True)
        return [Store(*leaf, extents, layout, self.origin, is_input) for leaf in leaves]

    def _shared(self, pointers: Tree, shapes: Tree, row: Index | None = None) -> list[Array]:
        buffers = self._buffers(self._grid(pointers, shapes, (), True), {}, Sweep())
        return [(x.row(row) if row else x).array() for x in buffers]

    def _scratch(self, shapes: Tree, stage: Stage, layout: Sweep) -> list[Store]:
        extents = {axis: self.tiling.extents[axis] for axis in stage.axes}
        members = math.prod(extents.values())
        stores = (Store("", x, extents, layout) for x in jax.tree.leaves(shapes))
        return [
            replace(x, pointer=self.memory.reserve(members * x.pitch, x.aval.dtype)) for x in stores
        ]


def _ceiling(count: Value, size: Value) -> Value:
    return (count + size - 1) / size
