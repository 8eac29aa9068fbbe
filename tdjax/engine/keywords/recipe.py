"""A method's recipe as a JAX function, from the numbers that it reads to those of its rule."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Self, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tdjax.methods.method import Inputs, Method
from tdjax.methods.numerics.precision import default_promotion
from tdjax.methods.own.staging import Staged
from tdjax.methods.rule import Rule
from tdjax.problem.analysis import Facts

FOLLOWING = ("phi_inf", "omega", "radius")  # the defaults that can follow traced features
OF_THE_MODEL = {"gamma", "tau", "steps"}  # the defaults that owe nothing to the features
FEATURELESS_FACTS = {"mrp", "dim", "stationary", "value", "r_inf", "tau_mix"}


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Recipe:
    numbers: dict[str, Any]  # the inputs that can be traced, each as (matrices, variants)
    program: Staged | None  # takes one value of each of those, and returns `Rule.swept`
    arguments: tuple[str, ...] = field(metadata={"static": True})  # the method's numeric ones
    # The defaults that depend on the features: those that can follow new ones, and the others.
    following: tuple[str, ...] = field(metadata={"static": True})
    stuck: tuple[str, ...] = field(metadata={"static": True})

    @classmethod
    def of(
        cls,
        method: Method,
        facts: Facts,
        used: list[dict[str, Any]],
        variants: slice,
        dtype: type[np.floating],
    ) -> Self:
        """`used` has the inputs that the recipe read for each matrix; `facts` are of the first."""
        count = np.prod([*map(len, method.sweep.values())], dtype=int)
        numbers = {
            name: np.array(
                [np.broadcast_to(row.get(name, np.nan), count)[variants] for row in used]
            )
            for name, value in used[0].items()
            if isinstance(value, Real) or name in method.sweep
        }
        arguments = tuple(name for name in numbers if name in method.arguments)
        defaults = [x for x in numbers if x not in OF_THE_MODEL and method.arguments.get(x) is None]
        first = {
            name: x[0, 0] if np.ndim(used[0][name]) else used[0][name]
            for name, x in numbers.items()
        }
        trial = _Trial(method, facts, {**method.arguments, **first}, dtype)

        names = {*arguments, *(name for name in defaults if name in FOLLOWING)}
        if not (program := trial.staged(names)):
            names = {name for name in names if trial.staged([name])}
            program = trial.staged(names)
        # What is not traced is a constant of the program, so the whole job must share it.
        differ = any(np.ptp(x) != 0 for name, x in numbers.items() if name not in names)
        # LSTD reads only the features' sizes, and `replaced` brings those up to date.
        reads_features = trial.reads_features and method.iterates
        if not program or differ or (reads_features and len(used) > 1):
            names, program = set(), None
        following = tuple(name for name in defaults if name in names and name in FOLLOWING)
        stuck = [name for name in defaults if name not in following]
        stuck += ["the features"] * reads_features
        traced = {name: numbers[name].astype(dtype) for name in names}
        return cls(traced, program, arguments, following, tuple(stuck))

    def swept(self, numbers: dict[str, Array]) -> dict[str, Any]:
        return jax.vmap(jax.vmap(cast(Staged, self.program)))(numbers)


class _Trial:
    """Runs a recipe with some inputs traced, and stands in for the facts to see which it reads."""

    def __init__(
        self, method: Method, facts: Facts, inputs: Mapping[str, Any], dtype: type[np.floating]
    ):
        self._method, self._facts, self._inputs, self._dtype = method, facts, inputs, dtype
        self.reads_features = False
        self._plain = self._rule({})
        # A recipe that makes a new closure each time may hide anything in it.
        self.reads_features |= not self._changes_only_swept(self._rule({}))

    def __getattr__(self, name: str) -> Any:
        self.reads_features |= name not in FEATURELESS_FACTS
        return getattr(self._facts, name)

    def staged(self, names: Collection[str]) -> Staged | None:
        """The recipe with `names` traced. None if it branches on one, or varies a shared part."""

        def swept(numbers: dict[str, Array]) -> dict[str, Any]:
            if not self._changes_only_swept(rule := self._rule(numbers)):
                raise TypeError("A traced number reaches a part that the variants share.")
            return jax.tree.map(lambda x: jnp.asarray(x, self._dtype).reshape(()), rule.swept)

        try:
            with default_promotion(), np.errstate(all="ignore"):
                return Staged.of(swept, dict.fromkeys(names, self._dtype(1)))
        except Exception:  # A recipe may be anyone's code, and it has run well on plain numbers.
            return None

    def _rule(self, numbers: dict[str, Array]) -> Rule:
        return self._method.recipe(Inputs(cast(Facts, self), {**self._inputs, **numbers}))

    def _changes_only_swept(self, rule: Rule) -> bool:
        old, new = (
            jax.tree.leaves(x.with_swept(dict.fromkeys(x.swept))) for x in (self._plain, rule)
        )
        return all(a is b or np.array_equal(a, b) for a, b in zip(old, new, strict=True))
