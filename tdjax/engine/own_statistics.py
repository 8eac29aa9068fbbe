"""A user's own statistics: functions of the output, and running maxima over the iterates."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from tdjax.engine.arguments import Statistic
from tdjax.engine.proof import TERMS
from tdjax.methods.inputs.arguments import RESERVED, require_name
from tdjax.methods.own.staging import Staged
from tdjax.methods.own.tracing import checked_array, traced
from tdjax.problem.errors import InputError


class Own(NamedTuple):
    """The user's functions, by name. `staged` traces them, which makes each a pytree."""

    statistics: dict[str, Statistic]
    peaks: dict[str, Statistic]

    @classmethod
    def of(cls, statistics: object, peaks: object, axes: Mapping[str, np.ndarray]) -> Self:
        taken = {*RESERVED, *TERMS, *axes}
        statistics = _checked("statistics", statistics, taken)
        return cls(statistics, _checked("peaks", peaks, taken | {*statistics}))

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.statistics, *self.peaks)

    def staged(self, theta: np.ndarray, has_theta_star: bool) -> "Own":
        def stage(argument: str, name: str, function: Statistic) -> Statistic:
            role = f"{argument}[{name!r}]"
            examples = theta, theta if has_theta_star else None
            return traced(role, partial(_one_number, role, function), *examples)

        return Own(
            *(
                {name: stage(argument, name, function) for name, function in functions.items()}
                for argument, functions in self._asdict().items()
            )
        )

    def reads_theta_star(self, name: str) -> bool:
        """Whether `name` is a staged function of the user's that reads θ*."""
        function = (self.statistics | self.peaks).get(name)
        return isinstance(function, Staged) and any(function.used[1:])

    def higher_peaks(
        self, peaks: dict[str, Array] | None, theta: Array, theta_star: Array | None
    ) -> dict[str, Array]:
        """The running maxima after one more iterate. `peaks` is None at θ_0."""
        values = {name: function(theta, theta_star) for name, function in self.peaks.items()}
        return {name: jnp.maximum(peaks[name], x) if peaks else x for name, x in values.items()}

    def measured(
        self, output: Array, theta_star: Array | None, peaks: dict[str, Array], sound: Array
    ) -> dict[str, Array]:
        """All the values at a checkpoint. Divergence and NaN become +inf, −inf the least float."""
        values = {name: f(output, theta_star) for name, f in self.statistics.items()} | peaks
        least = jnp.finfo(output.dtype).min
        return {
            name: jnp.where(sound & ~jnp.isnan(x), jnp.maximum(x, least), jnp.inf)
            for name, x in values.items()
        }


def _one_number(role: str, function: Statistic, theta: Array, theta_star: Array | None) -> Array:
    return checked_array(role, "a value", function(theta, theta_star), theta.dtype.type(0))


def _checked(argument: str, functions: object, taken: set[str]) -> dict[str, Statistic]:
    functions = {} if functions is None else functions
    if not isinstance(functions, Mapping) or not all(map(callable, functions.values())):
        raise InputError(
            f"{argument}: found {functions!r:.60}. Pass a dict of named functions, such as "
            '{"largest": lambda theta, theta_star: abs(theta - theta_star).max()}.'
        )
    for name in functions:
        require_name(argument, name, taken)
    return dict(functions)
