"""What an algorithm is: a step for one run, its first memory, and what it reports."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
from jax import Array
from jax.tree_util import Partial

from tdjax.methods.numerics.arithmetic import dot
from tdjax.methods.numerics.lazy import read
from tdjax.methods.numerics.sparse_rows import SparseRow

Memory = Any  # a pytree of arrays, or None


class Transition(NamedTuple):
    """Z = (s, a, r, s′), as a step sees it.

    Where an episode ends, `discount` is 0 and s′ is the first state of the next episode. Under
    i.i.d. sampling s′ is then the terminal state, which has no `next_actions`.
    """

    phi: Any  # φ(s), of θ's shape
    reward: Any
    discount: Any
    next_phi: Any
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
    """Each function is a pytree, and also receives those of the method's numbers that it names."""

    step: Callable[..., tuple[Any, Memory]]  # (θ, memory, z, η) → θ's increment, the next memory
    memory: Callable[..., Memory] | None = None  # θ_0 → the first memory
    output: Callable[..., Array] | None = None  # (θ, memory) → what is measured, for the average
    # The fields of z that need a draw or a table of their own, and so are made only if listed.
    reads: frozenset[str] = field(default=frozenset({"ratio"}), metadata={"static": True})
    # Whether the step takes a SparseRow for φ, and returns one.
    sparse: bool = field(default=False, metadata={"static": True})


def named_by(function: Callable[..., Any], names: Collection[str]) -> list[str]:
    """Those of `names` that `function` takes as keywords."""
    parameters = inspect.signature(function).parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return [name for name in names if takes_any or name in parameters]


def call(function: Callable[..., Any], *arguments: Any, numbers: dict[str, Any]) -> Any:
    wanted = named_by(function, numbers) if numbers else ()
    return function(*arguments, **{name: numbers[name] for name in wanted})


def td_error(theta: Array, z: Transition) -> Array:
    """δ = r + γ φ(s′)ᵀθ − φ(s)ᵀθ. The paper's g(θ, Z) is this times φ(s)."""
    if isinstance(z.phi, SparseRow):
        return z.reward + z.discount * read(theta, z.next_phi.dot) - read(theta, z.phi.dot)
    return z.reward + dot(z.discount * z.next_phi - z.phi, theta)


def _td0(theta: Array, _: None, z: Transition, eta: Array) -> tuple[Any, None]:
    return eta * z.ratio * td_error(theta, z) * z.phi, None


TD0 = Algorithm(Partial(_td0), sparse=True)
