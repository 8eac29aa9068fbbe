"""A user's step, memory and output: traced, checked against each other, and made pytrees."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import Jaxpr, Var
from jax.tree_util import Partial
from jax.typing import ArrayLike

from tdjax.methods.algorithm import Algorithm, Memory, Stepped, Transition, call
from tdjax.methods.own.staging import Staged
from tdjax.methods.own.tracing import OWN_KEY, checked_array, traced
from tdjax.problem.errors import InputError


def staged_algorithm(
    algorithm: Algorithm, theta: np.ndarray, actions: int, names: Sequence[str]
) -> Algorithm:
    """The same algorithm as pytrees of arrays, for a θ like `theta` and numbers with `names`."""
    zero, z = theta[0], _example(theta, actions)
    numbers = dict.fromkeys(names, zero)

    def first(theta: Array, /, **numbers: Array) -> Memory:
        memory = algorithm.memory and call(algorithm.memory, theta, numbers=numbers)
        return jax.tree.map(partial(_widened, theta.dtype), memory)

    def step(
        theta: Array, memory: Memory, z: Transition, eta: Array, /, **numbers: Array
    ) -> Stepped:
        move, later = _pair(call(algorithm.step, theta, memory, z, eta, numbers=numbers))
        later = jax.tree.map(partial(_widened, theta.dtype), later)
        return checked_array("step", "an increment", move, theta), later

    def output(theta: Array, memory: Memory, /, **numbers: Array) -> Array:
        value = algorithm.output and call(algorithm.output, theta, memory, numbers=numbers)
        return checked_array("output", "a value", value, theta)

    start = traced("memory", first, theta, **numbers) if algorithm.memory else None
    memory = start and start.shapes
    staged = traced("step", step, theta, memory, z, zero, **numbers)
    # A memory that starts as whole numbers, such as 0, may go on as floats.
    while (wider := _promoted(memory, staged.shapes[1])) != memory:
        start = traced("memory", partial(_cast, first, memory := wider), theta, **numbers)
        staged = traced("step", step, theta, memory, z, zero, **numbers)
    if staged.shapes[1] != memory:
        staged = traced(
            "step", partial(_cast, step, (theta, memory)), theta, memory, z, zero, **numbers
        )

    fields = slice(skipped := 1 + len(jax.tree.leaves(memory)), skipped + len(z))
    reads = frozenset(compress(z._fields, staged.used[fields]))
    _require_draws_from(Transition(*staged.inputs[fields]).uniform, staged.program.jaxpr)
    _require_increment(staged, start, theta, z, names)
    finish = algorithm.output and traced("output", output, theta, memory, **numbers)
    return Algorithm(Partial(_on_full_transition, staged), start, finish, reads)


def _require_draws_from(uniform: Var, jaxpr: Jaxpr) -> None:
    """Refuse random bits whose key does not depend on z.uniform: all runs would share them."""
    varying = {uniform}
    for equation in jaxpr.eqns:
        if varying.intersection(equation.invars):
            varying.update(equation.outvars)
        elif "random_bits" in f"{equation.primitive} {equation.params}":
            raise InputError(
                f"step: it draws random numbers that z.uniform has no part in. {OWN_KEY}"
            )


def _require_increment(
    step: Staged, start: Staged | None, theta: np.ndarray, z: Transition, names: Sequence[str]
) -> None:
    """Refuse a step that returns the new θ. With η = 0 and tiny features, it gives θ back."""
    # A trial would print, or on these odd arguments might loop for ever.
    if step.program.jaxpr.effects or "while[" in step.program.text:
        return
    theta = np.linspace(2, 3, len(theta), dtype=theta.dtype)
    z = z._replace(phi=theta / 2**20, ratio=theta.dtype.type(1))
    numbers = dict.fromkeys(names, theta.dtype.type(0.5))
    with jax.ensure_compile_time_eval():  # `prepare` may be called inside the user's jit.
        move = _idle_move(step, start, theta, z, numbers)
    if np.allclose(move, theta, rtol=1e-4):
        raise InputError(
            "step: it returns the new θ, and must return θ's increment, as an Optax update does. "
            "Leave out `theta +`, or return `new_theta - theta`."
        )


@jax.jit
def _idle_move(
    step: Staged, start: Staged | None, theta: Array, z: Transition, numbers: dict[str, Array]
) -> Array:
    memory = start and start(theta, **numbers)
    return step(theta, memory, z, jnp.zeros((), theta.dtype), **numbers)[0]


def _example(theta: np.ndarray, actions: int) -> Transition:
    """A transition to trace with. Its integers are as wide as θ, or quotients would be float32."""
    zero, index = theta[0], np.int64(0) if theta.dtype == np.float64 else np.int32(0)
    flags = np.zeros(actions, bool)
    return Transition(theta, zero, zero, theta, zero, index, index, index, flags, index, zero)


def _on_full_transition(
    staged: Staged, theta: Array, memory: Memory, z: Transition, eta: Array, /, **numbers: Array
) -> Stepped:
    """The staged step, once the engine's missing fields are filled and its indices are signed."""
    fields = (jnp.asarray(0 if x is None else x) for x in z)
    fields = (x.astype(z.t.dtype) if x.dtype == jnp.uint32 else x for x in fields)
    return staged(theta, memory, Transition(*fields), eta, **numbers)


def _pair(returned: object) -> Stepped:
    if not isinstance(returned, tuple | list) or len(returned) != 2:
        count = len(returned) if isinstance(returned, tuple | list) else 1
        raise InputError(
            f"step: it returns {count} value{'s' * (count != 1)}, and must return two: θ's "
            "increment and the next memory. Without a memory, write `return increment, None`."
        )
    return returned[0], returned[1]


def _widened(dtype: np.dtype, leaf: ArrayLike) -> Array:
    """Floats take θ's precision."""
    leaf = jnp.asarray(leaf)
    return leaf.astype(dtype) if jnp.issubdtype(leaf.dtype, jnp.floating) else leaf


def _cast(
    function: Callable[..., Memory], kinds: Memory, /, *arguments: object, **named: object
) -> Memory:
    return jax.tree.map(lambda x, kind: x.astype(kind.dtype), function(*arguments, **named), kinds)


def _promoted(before: Memory, after: Memory) -> Memory:
    """The dtypes that hold both. A loop cannot hold a memory that changes its shape."""
    shapes = [jax.tree.map(np.shape, memory) for memory in (before, after)]
    if jax.tree.flatten(shapes[0]) != jax.tree.flatten(shapes[1]):
        raise InputError(
            f"step: it receives a memory of shape {shapes[0]} and returns one of shape "
            f"{shapes[1]}. The two must be alike, containers too. Pass memory=..., a function of "
            "θ_0 that gives the first, and return the next in the same form."
        )

    def both(a: jax.ShapeDtypeStruct, b: jax.ShapeDtypeStruct) -> jax.ShapeDtypeStruct:
        same = a.dtype == b.dtype
        return a if same else jax.ShapeDtypeStruct(a.shape, jnp.promote_types(a.dtype, b.dtype))

    return jax.tree.map(both, before, after)
