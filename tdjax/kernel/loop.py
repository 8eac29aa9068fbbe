"""What the kernel compiles: stages that take a step in turn, and pause at stops to record."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from tdjax.kernel.code import Unsupported
from tdjax.kernel.program import Program

Axes = tuple[str, ...]
Tree = Any  # a pytree of arrays


class Stage(NamedTuple):
    """Part of a step, in plain JAX for one member. It runs once for each point along `axes`."""

    axes: Axes
    begin: Callable[[Tree, tuple], Tree]  # (inputs, earlier stages' carries) → carry
    step: Callable[[Tree, Tree, tuple], tuple]  # (inputs, carry, earlier stages' ys) → carry, y


class Loop(NamedTuple):
    """Stages that run on a grid, whose members are the points along some named axes.

    The last stage has all the grid's axes. The first axis is the long one, of runs.
    """

    inputs: tuple[Axes, ...]  # The inputs are a named tuple. These are each item's leading axes.
    stages: tuple[Stage, ...]
    pause: Callable[[Tree, tuple, Tree], Tree]  # (inputs, carries, mark) → the last stage's carry
    record: Callable[[Tree, tuple, Tree], Tree]  # the same → what to keep

    @property
    def axes(self) -> Axes:
        return self.stages[-1].axes


class Stops(NamedTuple):
    """Where a loop pauses. Each array has an entry for each stop."""

    steps: Any  # uint32: to take before it
    row: Any  # int32: of the records, or −1 to record nothing
    marks: Tree  # for `pause` and `record`


class Control(NamedTuple):
    """What may change from one call of a compiled loop to the next."""

    runs: Any  # int32: how many are real. The others' results are undefined.
    resume: Any  # whether to start from the carries that are passed
    keep: Any  # whether the last carries are wanted

    @classmethod
    def afresh(cls, runs: int) -> Self:
        """For a call that neither resumes nor keeps its carries."""
        return cls(np.int32(runs), np.False_, np.False_)


def sizes_of(loop: Loop, inputs: Tree) -> dict[str, int]:
    """The length of each of the grid's axes."""
    found = {
        axis: size
        for item, axes in zip(inputs, loop.inputs, strict=True)
        for leaf in jax.tree.leaves(item)
        for axis, size in zip(axes, leaf.shape, strict=False)
    }
    return {axis: found[axis] for axis in loop.axes}


def shapes_of(tree: Tree, dropped: int = 0) -> Tree:
    """Its arrays' shapes and dtypes, without their first `dropped` axes."""
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(np.shape(x)[dropped:], x.dtype), tree)


class Traced(NamedTuple):
    """A loop's functions as programs, with the shapes that one member's arrays have."""

    loop: Loop
    inputs: Tree
    marks: Tree
    carries: tuple
    ys: tuple
    records: Tree
    begins: list[Program]
    steps: list[Program]
    pause: Program
    record: Program

    @classmethod
    def of(cls, loop: Loop, inputs: Tree, marks: Tree) -> Self:
        def trace(function: Callable[..., Tree], *arguments: Tree) -> tuple[Program, Tree]:
            jaxpr, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
            if any(not isinstance(x.dtype, np.dtype) for x in jaxpr.in_avals + jaxpr.out_avals):
                raise Unsupported("a random key that outlives a step")
            return Program.of(jaxpr), shapes_of(shapes)

        carries: tuple = ()
        ys: tuple = ()
        begins, steps = list[Program](), list[Program]()
        for stage in loop.stages:
            begin, carry = trace(stage.begin, inputs, carries)
            step, (after, y) = trace(stage.step, inputs, carry, ys)
            require_same(carry, after)
            carries, ys, begins, steps = (
                (*carries, carry),
                (*ys, y),
                [*begins, begin],
                [*steps, step],
            )
        pause, after = trace(loop.pause, inputs, carries, marks)
        require_same(carries[-1], after)
        record, records = trace(loop.record, inputs, carries, marks)
        return cls(loop, inputs, marks, carries, ys, records, begins, steps, pause, record)

    def running_sums(self, stage: int) -> list[bool]:
        """For each leaf of a stage's carry: is it an array that a step reads only to update it?"""
        step, first = self.steps[stage], len(jax.tree.leaves(self.inputs))
        carry = step.inputs[first:][: len(jax.tree.leaves(self.carries[stage]))]
        reached = [step.reached_from([x is leaf for x in step.inputs]) for leaf in carry]
        return [
            bool(x.shape) and sum(reached[k]) == reached[k][k] == 1 for k, x in enumerate(carry)
        ]


def require_same(before: Tree, after: Tree) -> None:
    if jax.tree.flatten(before) != jax.tree.flatten(after):
        raise TypeError(f"A carry must keep its shapes and dtypes, but {before} became {after}.")
