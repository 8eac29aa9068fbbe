"""What an algorithm is: a step for one run, its first memory, and what it reports."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import jax
from jax import Array
from jax.tree_util import Partial

from tdjax.methods.numerics.lazy import Vector, Weights, inner

T = TypeVar("T")
Memory = Any  # a pytree of arrays, or None
Stepped = tuple[Vector, Memory]  # what a step returns: θ's increment, and the next memory


class Transition(NamedTuple):
    """Z = (s, a, r, s′), as a step sees it.

    Where an episode ends, `discount` is 0 and s′ is the first state of the next episode. Under
    i.i.d. sampling s′ is then the terminal state, which has no `next_actions`.
    """

    phi: Vector  # φ(s), of θ's shape
    reward: Any
    discount: Any
    next_phi: Vector
    ratio: Any = 1.0  # ρ: the action's probability under the target, over that under the behaviour
    state: Any = None
    next_state: Any = None
    action: Any = None  # 0 in a model without actions
    next_actions: Any = None  # a bool for each action: whether it is available in s′
    t: Any = None  # the step, from 0
    uniform: Any = None  # a fresh draw from (0, 1), independent of the path


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Algorithm:
    """The functions that define an algorithm. Wrap each in `Partial`, so that it is a pytree.

    A function also receives, by keyword, each of the method's numbers that it has a parameter for.
    """

    step: Callable[..., Stepped]  # of (θ, memory, z, η)
    memory: Callable[..., Memory] | None = None  # θ_0 → the first memory
    output: Callable[..., Array] | None = None  # (θ, memory) → what replaces the average
    # The fields of z that need a draw or a table of their own, and so are made only if listed.
    reads: frozenset[str] = field(default=frozenset({"ratio"}), metadata={"static": True})
    # Whether the step also works on a SparseRow for φ, and on the vectors of numerics/lazy.py.
    sparse: bool = field(default=False, metadata={"static": True})


def named_by(function: Callable[..., object], names: Collection[str]) -> list[str]:
    """Those of `names` that `function` takes as keywords."""
    parameters = inspect.signature(function).parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return [name for name in names if takes_any or name in parameters]


def call(function: Callable[..., T], *arguments: object, numbers: dict[str, Array]) -> T:
    """`function(*arguments)`, with those of the `numbers` that it takes."""
    wanted = named_by(function, numbers) if numbers else ()
    return function(*arguments, **{name: numbers[name] for name in wanted})


def td_error(theta: Weights, z: Transition) -> Array:
    """δ = r + γ φ(s′)ᵀθ − φ(s)ᵀθ. The paper's g(θ, Z) is this times φ(s)."""
    return z.reward + inner(z.discount * z.next_phi - z.phi, theta)


def _td0(theta: Weights, _: None, z: Transition, eta: Array) -> Stepped:
    return eta * z.ratio * td_error(theta, z) * z.phi, None


TD0 = Algorithm(Partial(_td0), sparse=True)
