"""Finite derivatives where a root is taken of 0, or a number is divided by it.

At θ = 0 that happens in every norm, in Adam's √v and in an empty average. The value is harmless, or
is hidden by a `where`, but its infinite slope times 0 would turn the whole gradient into NaN. Much
of that code is Optax's or the user's, so the traced program is rewritten, and not the source.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, jaxpr_as_fun

SINGULAR = {"sqrt": 0, "rsqrt": 0, "log": 0, "pow": 0, "div": 1}  # which operand must not be 0


def with_finite_slopes(function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*arguments)`, in which those operations have the slope 0 at such a point."""
    program, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
    outputs = jaxpr_as_fun(_rewritten(program))(*jax.tree.leaves(arguments))
    return jax.tree.unflatten(jax.tree.structure(shapes), outputs)


def _rewritten(part: Any) -> Any:
    """A program with those operations guarded; or an equation's parameter, which may hold some."""
    if isinstance(part, Jaxpr):
        return part.replace(eqns=[*map(_equation, part.eqns)])
    if isinstance(part, ClosedJaxpr):
        return part.replace(jaxpr=_rewritten(part.jaxpr))
    return tuple(map(_rewritten, part)) if type(part) is tuple else part


def _equation(old: JaxprEqn) -> JaxprEqn:
    operands: list[Any] = [atom.aval for atom in old.invars]
    if old.primitive.name in SINGULAR and jnp.issubdtype(operands[0].dtype, jnp.floating):
        (call,) = jax.make_jaxpr(jax.jit(partial(_guarded, old)))(*operands).eqns
        return call.replace(invars=old.invars, outvars=old.outvars)
    return old.replace(params={name: _rewritten(value) for name, value in old.params.items()})


def _guarded(equation: JaxprEqn, *operands: Array) -> Array:
    operation = partial(equation.primitive.bind, **equation.params)
    safe, which = list(operands), SINGULAR[equation.primitive.name]
    singular = operands[which] == 0
    if equation.primitive.name == "pow":
        singular &= operands[1] < 1
    safe[which] = jnp.where(singular, 1, operands[which])
    return jnp.where(singular, operation(*lax.stop_gradient(operands)), operation(*safe))
