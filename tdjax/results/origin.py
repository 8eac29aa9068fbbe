"""What a result came from, and whether two results came from the same."""

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib.metadata import version
from typing import Self, TypeVar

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
    "Call tdjax.simulate as before, with the file as out=; it reads the finished runs."
)
NO_REPLAY = f"{NO_CODE} To replay any run, a call with runs=1 and no file is enough."

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Origin:
    """An experiment and its seed, with fingerprints of the code that ran."""

    experiment: Experiment
    seed: int
    rules: list[np.ndarray | None]  # a fingerprint for each method, as it was when it ran
    own: dict[str, np.ndarray | None]  # the same for "statistics" and "peaks", if there are any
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
        return xr.Coordinates(labels.coordinate_arrays(self.experiment))

    @cached_property
    def inputs(self) -> xr.Dataset:
        return labels.inputs(self.experiment)

    @cached_property
    def fingerprints(self) -> dict[str, np.ndarray]:
        """A fingerprint of each argument of `simulate`. With `code`, it is the whole identity."""
        return {name: fingerprint(value) for name, value in self._identity.items()}

    @property
    def knows_actions(self) -> bool:
        """tdjax 0.1.0 kept no model's actions, and none of its methods read them."""
        return self.versions["tdjax"] != "0.1.0"

    def with_engines(self, engines: Iterable[str]) -> Self:
        return _changed(self, engines=frozenset(engines))

    def with_labels_of(self, other: "Origin") -> Self:
        """`other` is of the same experiment, with other names for its models or features."""
        axes, numbers = other.experiment.axes, other.experiment.numbers
        named = _changed(self.experiment, axes=axes, numbers=numbers)
        return _changed(self, experiment=named, coordinates=other.coordinates, inputs=other.inputs)

    def at_last_step(self) -> Self:
        experiment = _changed(self.experiment, checkpoints=self.experiment.checkpoints[-1:])
        coordinates = self.coordinates.to_dataset().isel(step=[-1]).coords
        return _changed(self, experiment=experiment, coordinates=coordinates)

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
        """Whether two origins with no `differences` are sure to give the same values."""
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

    def replayable(self, remedy: str = NO_REPLAY) -> Experiment:
        """The experiment, ready to run again. A loaded one goes without the user's statistics."""
        if self.has_code:
            self.require_unchanged_code()
            return self.experiment
        if any(map(holds_own_code, self.experiment.methods)):
            raise InputError(remedy)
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
    def _identity(self) -> dict[str, object]:
        """All that shapes a run, apart from code, by argument of `simulate`."""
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


def _changed(frozen: T, **changes: object) -> T:
    """As `replace`, but keeping all that is cached: a loaded origin cannot compute it again."""
    changed = copy(frozen)
    vars(changed).update(vars(frozen), **changes)
    return changed


def _process(mrp: MRP) -> tuple[object, ...]:
    """All of a model but its discount and its actions."""
    merged = mrp.chain.merged
    ratio = merged.ratio if mrp.off_policy else None
    return merged[:5], ratio, mrp.noise, mrp.restart, mrp.states.given


@cache
def _versions() -> dict[str, str]:
    return {"tdjax": __version__} | {name: version(name) for name in ("jax", "numpy", "optax")}


def _same(a: object, b: object) -> bool:
    """Whether nested lists of words, numbers and arrays are equal, but for rounding."""
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(map(_same, a, b))
    if isinstance(a, float) and isinstance(b, float) and a == b:  # A long sweep has many.
        return True
    if isinstance(a, np.ndarray | float) and isinstance(b, np.ndarray | float):
        slack = ROUNDING * (np.asarray(a).dtype.kind == "f")
        return np.shape(a) == np.shape(b) and np.allclose(a, b, slack, atol=0, equal_nan=True)
    return not isinstance(a, np.ndarray) and not isinstance(b, np.ndarray) and a == b
