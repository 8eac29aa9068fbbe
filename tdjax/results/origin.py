"""What a result came from, and whether two results came from the same."""

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib.metadata import version
from typing import Any, Self

import numpy as np
import xarray as xr
from scipy import sparse

from tdjax.engine.experiment import Experiment
from tdjax.engine.own_statistics import Own
from tdjax.problem.errors import InputError
from tdjax.problem.mrp import MRP
from tdjax.results import labels, names
from tdjax.results.identity.fingerprint import fingerprint, match
from tdjax.results.identity.rules import (
    holds_own_code,
    plain_arguments,
    rules_fingerprint,
    statistics_fingerprints,
)
from tdjax.version import __version__

ROUNDING = 1e-12  # Two machines may round a normalised feature differently.
NO_CODE = (
    "This needs your own step, statistic, schedule or transformation, and a file stores no code. "
    "Call tdjax.simulate as before but with runs=1; its result can replay any run."
)


@dataclass(frozen=True, eq=False)
class Origin:
    """Its identity is the model, the features, the resolved rules and what else shapes a run."""

    experiment: Experiment
    seed: int
    rules: list[np.ndarray | None]  # a fingerprint for each method, as it was when it ran
    own: dict[str, np.ndarray | None]  # and one for "statistics" and "peaks", if there are any
    versions: dict[str, str]  # of the packages that gave, or last confirmed, the runs' values
    engines: frozenset[str]  # that simulated the runs; no part of the identity
    has_code: bool = True  # False if it was loaded, and held the user's own code

    @classmethod
    def of(cls, experiment: Experiment, seed: int) -> Self:
        names.require_free_names(experiment)
        rules = [rules_fingerprint(experiment, k) for k in range(len(experiment.methods))]
        own = statistics_fingerprints(experiment)
        return cls(experiment, seed, rules, own, _versions(), frozenset())

    @property
    def code(self) -> list[tuple[str, np.ndarray | None]]:
        """Each fingerprint of a rule or a statistic, with its argument of `simulate`."""
        return [*(("method", each) for each in self.rules), *sorted(self.own.items())]

    @cached_property
    def coordinates(self) -> xr.Coordinates:
        return labels.coordinates(self.experiment)

    @cached_property
    def inputs(self) -> xr.Dataset:
        return labels.inputs(self.experiment)

    @cached_property
    def fingerprints(self) -> dict[str, np.ndarray]:
        """By argument of `simulate`. With `code`, they are the identity in a few numbers."""
        return {name: fingerprint(value) for name, value in self._identity.items()}

    @property
    def has_rules(self) -> bool:
        """Whether its methods can run, even if a file has left its own statistics behind."""
        return self.has_code or not any(map(holds_own_code, self.experiment.methods))

    @property
    def knows_actions(self) -> bool:
        """tdjax 0.1.0 kept no model's actions, and none of its methods read them."""
        return self.versions["tdjax"] != "0.1.0"

    def with_engines(self, engines: Iterable[str]) -> Self:
        changed = copy(self)  # It keeps the labels, which a loaded origin cannot work out again.
        vars(changed)["engines"] = frozenset(engines)
        return changed

    def with_labels_of(self, other: "Origin") -> Self:
        """`other` is of the same experiment."""
        changed, named = copy(self), copy(self.experiment)
        vars(named).update(vars(self.experiment))  # with its code as it was traced for the runs
        vars(named).update(axes=other.experiment.axes, numbers=other.experiment.numbers)
        vars(changed).update(experiment=named, coordinates=other.coordinates, inputs=other.inputs)
        return changed

    def differences(self, other: "Origin") -> list[str]:
        """The arguments of `simulate` in which the two are known to differ."""
        recoded = self._recoded(other)
        found = [
            name
            for name, value in self._identity.items()
            if not _same(value, other._identity[name]) or name in recoded
        ]
        if "actions" in found and (
            "mrp" in found or not (self.knows_actions and other.knows_actions)
        ):
            found.remove("actions")
        if not found and self.experiment.errors != other.experiment.errors:
            return ["the errors that it measures"]
        return found

    def vouches_for(self, other: "Origin") -> bool:
        """Whether, having no differences, the two are sure to give the same values."""
        same_tdjax = self.versions["tdjax"] == other.versions["tdjax"]
        return same_tdjax and all(
            match(a, b) for (_, a), (_, b) in zip(self.code, other.code, strict=True)
        )

    def require_unchanged_code(self) -> None:
        if not self.has_code:
            raise InputError(NO_CODE)
        afresh = replace(self.experiment)  # without the rules that it has cached
        if recoded := self._recoded(Origin.of(afresh, self.seed)):
            raise InputError(
                f"{min(recoded)}: your code no longer computes what it did in this simulation; a "
                "variable that it reads may have changed. Restore it."
            )

    def replayable(self) -> Experiment:
        """The experiment, ready to run again. One from a file goes without its own statistics."""
        if self.has_code or not self.has_rules:
            self.require_unchanged_code()
            return self.experiment
        return replace(self.experiment, own=Own({}, {}))

    def _recoded(self, other: "Origin") -> set[str]:
        """The arguments whose fingerprints differ.

        Other versions may trace the same code differently, so then a mismatch proves nothing.
        """
        if self.versions != other.versions:
            return set()
        pairs = [("method", *pair) for pair in zip(self.rules, other.rules, strict=False)]
        pairs += [(name, each, other.own.get(name)) for name, each in self.own.items()]
        return {name for name, a, b in pairs if a is not None and b is not None and not match(a, b)}

    @cached_property
    def _identity(self) -> dict[str, Any]:
        experiment = self.experiment
        mrps, swept = experiment.mrps, experiment.axes
        matrices = [sparse.csr_array(phi) for row in experiment.matrices for phi in row]
        methods = [
            (method.name, method.own, sorted(plain_arguments(method).items()))
            for method in experiment.methods
        ]
        return {
            "mrp": ("mrp" in swept, [*map(_process, mrps)]),
            "actions": [m.actions and (m.actions, m.outcomes) for m in mrps],
            "gamma": [mrp.gamma for mrp in mrps],
            "phi": (
                "features" in swept,
                [(m.shape, m.indptr, m.indices, m.data) for m in matrices],
            ),
            "method": ("method" in swept, methods),
            "steps": experiment.steps,
            "checkpoints": experiment.checkpoints,
            "seed": self.seed,
            "theta0": (experiment.theta0, experiment.theta0_scale),
            "start": [
                None if np.array_equal(law, mrp.stationary) else law
                for law, mrp in zip(experiment.start_laws, mrps, strict=True)
            ],
            "sampling": experiment.sampling,
            "dtype": experiment.dtype,
            "record": sorted(experiment.record),
            "burn_in, batches or direction": experiment.intervals,
            "statistics": [*experiment.own.statistics],
            "peaks": [*experiment.own.peaks],
        }


def _process(mrp: MRP) -> tuple[Any, ...]:
    """All of a model but its discount and its actions."""
    merged = mrp.chain.merged
    ratio = merged.ratio if mrp.off_policy else None
    return merged[:5], ratio, mrp.noise, mrp.restart, mrp.states.given


@cache
def _versions() -> dict[str, str]:
    return {"tdjax": __version__} | {name: version(name) for name in ("jax", "numpy", "optax")}


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(map(_same, a, b))
    if isinstance(a, np.ndarray | float) and isinstance(b, np.ndarray | float):
        slack = ROUNDING * (np.asarray(a).dtype.kind == "f")
        return np.shape(a) == np.shape(b) and np.allclose(a, b, slack, atol=0, equal_nan=True)
    return not isinstance(a, np.ndarray) and not isinstance(b, np.ndarray) and a == b
