"""What a result came from, and whether two results came from the same."""

import hashlib
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import jax
import numpy as np
import xarray as xr
from scipy import sparse

from tdjax.engine.experiment import Experiment
from tdjax.methods.method import Method
from tdjax.methods.staging import Staged
from tdjax.problem.errors import InputError
from tdjax.results import labels

ROUNDING = 1e-12  # Two machines may round c = 1/τ or a normalised feature differently.


@dataclass(frozen=True, eq=False)
class Origin:
    experiment: Experiment
    seed: int
    digests: list[str | None]  # by method: of the user's own code in it, as that was when it ran

    @classmethod
    def of(cls, experiment: Experiment, seed: int) -> Self:
        return cls(
            experiment, seed, [_digest(experiment, k) for k in range(len(experiment.methods))]
        )

    @cached_property
    def coordinates(self) -> xr.Coordinates:
        return labels.coordinates(self.experiment)

    @cached_property
    def inputs(self) -> xr.Dataset:
        return labels.inputs(self.experiment)

    def differences(self, other: "Origin") -> list[str]:
        """The arguments of `simulate` in which the two differ."""
        return [name for name, x in self._identity.items() if not _same(x, other._identity[name])]

    def require_unchanged_code(self) -> None:
        if Origin.of(self.experiment, self.seed).digests != self.digests:
            raise InputError(
                "method: your schedule or transformation no longer computes what it did in this "
                "simulation; a variable that it reads may have changed. Restore it to replay."
            )

    @cached_property
    def _identity(self) -> dict[str, Any]:
        experiment = self.experiment
        mrps, swept = experiment.mrps, experiment.axes
        matrices = [sparse.csr_array(facts.phi) for facts in experiment.facts[0]]
        methods = [
            (method.name, sorted(plain_arguments(method).items())) for method in experiment.methods
        ]
        return {
            "mrp": ("mrp" in swept, [(m.outcomes, m.restart, m.states.given) for m in mrps]),
            "gamma": [mrp.gamma for mrp in mrps],
            "phi": (
                "features" in swept,
                [(m.shape, m.indptr, m.indices, m.data) for m in matrices],
            ),
            "method": ("method" in swept, methods, self.digests),
            "steps": experiment.steps,
            "checkpoints": experiment.checkpoints,
            "seed": self.seed,
            "theta0": experiment.theta0,
            "start": [
                None if np.array_equal(law, mrp.stationary) else law
                for law, mrp in zip(experiment.start_laws, mrps, strict=True)
            ],
            "sampling": experiment.sampling,
            "dtype": experiment.dtype,
            "record": experiment.record,
        }


CODE = {"code": "not stored"}


def plain_arguments(method: Method) -> dict[str, Any]:
    """As JSON can hold them: sweeps are lists, and a function or a transformation is CODE."""

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        return value if isinstance(value, str | int | float | None) else CODE

    return {name: plain(value) for name, value in method.arguments.items()}


def _digest(experiment: Experiment, index: int) -> str | None:
    """Of the traced programs and of every number in them, so no difference can hide."""
    if CODE not in plain_arguments(experiment.methods[index]).values():
        return None
    rule, dtype = experiment.rules[0][index][0], experiment.dtype
    with jax.enable_x64(dtype == np.float64):
        rule = rule.staged(experiment.facts[0][0].dim, experiment.steps, dtype)
    code, digest = (rule.schedule, rule.transform), hashlib.sha256()
    for node in jax.tree.leaves(code, is_leaf=lambda node: isinstance(node, Staged)):
        if isinstance(node, Staged):
            digest.update(re.sub(r" at 0x\w+|\s+", "", node.program.text).encode())
    for number in jax.tree.leaves(code):
        digest.update(np.asarray(number).tobytes())
    return digest.hexdigest()


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(map(_same, a, b))
    if isinstance(a, np.ndarray | float) and isinstance(b, np.ndarray | float):
        slack = ROUNDING * (np.asarray(a).dtype.kind == "f")
        return np.shape(a) == np.shape(b) and np.allclose(a, b, rtol=slack, atol=0)
    return not isinstance(a, np.ndarray) and not isinstance(b, np.ndarray) and a == b
