"""A user's Python closure as a pytree, so that other numbers in it do not compile again."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

import jax
import numpy as np
from jax.extend.core import Jaxpr, Literal, Var
from jax.tree_util import PyTreeDef


@dataclass(frozen=True)
class Program:
    """What a function computes, without its numbers. Equal if they print the same."""

    text: str
    outputs: PyTreeDef
    jaxpr: Jaxpr = field(compare=False)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Staged:
    """A traced function. Its constants are leaves, and its program is static."""

    numbers: list[np.ndarray]
    program: Program = field(metadata={"static": True})

    @classmethod
    def of(cls, function: Callable[..., object], /, *examples: object, **named: object) -> Self:
        # Inner jits are inlined, or they would hide their constants from the text. The fresh
        # lambda defeats JAX's trace cache, which would miss a change in a global variable.
        # A product of matrices would round to TF32 or bfloat16 on an accelerator.
        with jax.disable_jit(), jax.default_matmul_precision("highest"):
            trace = jax.make_jaxpr(lambda x, y: function(*x, **y), return_shape=True)
            closed, shapes = trace(examples, named)
        jaxpr = closed.jaxpr
        numbers = dict(zip(jaxpr.constvars, map(np.asarray, closed.consts), strict=True))

        def hoist(atom: Var | Literal) -> Var:
            if not isinstance(atom, Literal):
                return atom
            aval: Any = atom.aval
            numbers[variable := Var(aval)] = np.array(atom.val, aval.dtype)
            return variable

        eqns = [eqn.replace(invars=[*map(hoist, eqn.invars)]) for eqn in jaxpr.eqns]
        outvars = [*map(hoist, jaxpr.outvars)]
        jaxpr = Jaxpr(
            [],
            [*numbers, *jaxpr.invars],
            outvars,
            eqns,
            jaxpr.effects,
            jaxpr.debug_info.with_unknown_names(),
        )
        return cls([*numbers.values()], Program(str(jaxpr), jax.tree.structure(shapes), jaxpr))

    @property
    def shapes(self) -> Any:
        """The shapes and dtypes of what the function returns."""
        kinds: Any = (variable.aval for variable in self.program.jaxpr.outvars)
        leaves = [jax.ShapeDtypeStruct(kind.shape, kind.dtype) for kind in kinds]
        return jax.tree.unflatten(self.program.outputs, leaves)

    @property
    def inputs(self) -> list[Var]:
        """The variable of each leaf of the arguments."""
        return self.program.jaxpr.invars[len(self.numbers) :]

    @property
    def used(self) -> list[bool]:
        """For each leaf of the arguments, whether the function reads it."""
        jaxpr = self.program.jaxpr
        read = {*jaxpr.outvars, *(atom for eqn in jaxpr.eqns for atom in eqn.invars)}
        return [variable in read for variable in self.inputs]

    def __call__(self, /, *arguments: object, **named: object) -> Any:
        inputs = jax.tree.leaves((arguments, named))
        outputs = jax.core.eval_jaxpr(self.program.jaxpr, [], *self.numbers, *inputs)
        return jax.tree.unflatten(self.program.outputs, outputs)
