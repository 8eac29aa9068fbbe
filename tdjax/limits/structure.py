"""What the operations of a function show about it: whether it is affine in an argument."""

import math
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, Var
from jax.typing import ArrayLike

from tdjax.kernel.program import CALLS, IDENTITIES

T = TypeVar("T")

# Operations that are linear in all of their floats at once. An index or a condition that depends on
# the argument has infinite degree, since no operation from floats to integers is listed.
LINEAR = {
    *("add", "add_any", "sub", "neg", "reduce_sum", "cumsum", "select_n", "broadcast_in_dim"),
    *("reshape", "squeeze", "transpose", "rev", "tile", "pad", "concatenate", "stack", "unstack"),
    *("split", "slice", "dynamic_slice", "dynamic_update_slice", "gather", "scatter"),
    *("scatter-add", "scatter-sub"),
}
PRODUCTS = {"mul", "dot_general", "conv_general_dilated"}


def inlined(function: Callable[..., T], *arguments: object) -> T:
    """`function(*arguments)`, with its calls and branches written out.

    That drops `stop_gradient` and custom derivatives, which would hide how the value changes.
    """
    traced, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
    outputs = _evaluated(traced, jax.tree.leaves(arguments))
    return jax.tree.unflatten(jax.tree.structure(shapes), outputs)


def degrees(function: Callable[[Array], object], example: ArrayLike) -> list[float]:
    """For each output array, a bound on its degree as a polynomial in the argument, or infinity."""
    traced = jax.make_jaxpr(lambda x: inlined(function, x))(example)
    known: dict[Var, float] = dict.fromkeys(traced.jaxpr.invars, 1)

    def of(atom: Var | Literal) -> float:
        return 0 if isinstance(atom, Literal) else known.get(atom, 0)

    for equation in traced.jaxpr.eqns:
        if any(inputs := [*map(of, equation.invars)]):
            known |= dict.fromkeys(equation.outvars, _degree(equation, inputs))
    return [*map(of, traced.jaxpr.outvars)]


def _degree(equation: JaxprEqn, inputs: list[float]) -> float:
    name, parameters = equation.primitive.name, equation.params
    if name in LINEAR:
        return max(inputs)
    if name in PRODUCTS:
        return sum(inputs)
    if name == "div" and not inputs[1]:
        return inputs[0]
    if name == "triangular_solve" and not inputs[0]:
        return inputs[1]
    if name == "integer_pow" and parameters["y"] > 0:
        return inputs[0] * parameters["y"]
    if name == "convert_element_type" and jnp.issubdtype(parameters["new_dtype"], jnp.floating):
        return inputs[0]
    return math.inf


def _evaluated(program: Jaxpr | ClosedJaxpr, inputs: list[Array]) -> list[Array]:
    closed = program if isinstance(program, ClosedJaxpr) else ClosedJaxpr(program, [])
    jaxpr = closed.jaxpr
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*closed.consts, *inputs], strict=True))

    def read(atom: Var | Literal) -> Array:
        return atom.val if isinstance(atom, Literal) else values[atom]

    for equation in jaxpr.eqns:
        outputs = _applied(equation, [*map(read, equation.invars)])
        values |= zip(equation.outvars, outputs, strict=True)
    return [*map(read, jaxpr.outvars)]


def _applied(equation: JaxprEqn, inputs: list[Array]) -> list[Array]:
    primitive, parameters = equation.primitive, equation.params
    if primitive.name in IDENTITIES:
        return inputs
    if primitive.name in CALLS:
        return _evaluated(parameters.get("call_jaxpr") or parameters["jaxpr"], inputs)
    if primitive.name == "custom_linear_solve":  # jnp.linalg.solve
        counts = parameters["const_lengths"]
        constants = inputs[counts.matvec + counts.vecmat :][: counts.solve]
        return _evaluated(parameters["jaxprs"].solve, [*constants, *inputs[sum(counts) :]])
    if primitive.name == "cond":
        branches = [_evaluated(branch, inputs[1:]) for branch in parameters["branches"]]
        return [lax.select_n(inputs[0], *cases) for cases in zip(*branches, strict=True)]
    outputs = primitive.bind(*inputs, **parameters)
    return outputs if primitive.multiple_results else [outputs]
