"""A job: one method on one chain, with some feature matrices, as the arrays that a device reads."""

from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple, TypeAlias, TypeVar, get_type_hints

import jax
import numpy as np
from jax import Array

from tdjax.engine.clock import Clock
from tdjax.engine.intervals import Design
from tdjax.engine.own_statistics import Own
from tdjax.engine.proof import Poisson
from tdjax.engine.sampling import bits
from tdjax.engine.sampling.law import Law
from tdjax.engine.sampling.sampler import Sampler
from tdjax.engine.statistics import Concentric, Form, MeanShift
from tdjax.methods.rule import Rule

# The axes that come first in each array of a field. The definition of a run does not see them.
T = TypeVar("T")
ByMatrix: TypeAlias = Annotated[T, "matrix"]
ByVariant: TypeAlias = Annotated[T, "matrix", "variant"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Shared:
    """What all runs, matrices and variants of a job have in common."""

    sampler: Sampler
    start: Law  # of the first state
    rule: Rule  # without the numbers that are swept
    own: Own
    available: Any  # (states, actions), if the step reads `next_actions`
    normal: Any  # the quantile table, if θ_0 is random
    intervals: Design | None
    record: frozenset[str] = field(metadata={"static": True})
    iterates: bool = field(metadata={"static": True})  # as in Method
    has_sup_norm: bool = field(metadata={"static": True})
    slots: int = field(metadata={"static": True})  # for a tail average's windows; 0 without one
    # Whether a step changes only the weights of the features that are not zero.
    sparse_step: bool = field(metadata={"static": True})
    # Whether a step keeps φ(s′) for the next one, which saves looking it up again as φ(s).
    carries_phi: bool = field(metadata={"static": True})


class Aim(NamedTuple):
    """What a method's output is measured against."""

    errors: dict[str, Form]
    theta_star: Any  # None unless the user's own statistics or the intervals read it
    concentric: Concentric | None = None  # further errors, on sparse features


class Time(NamedTuple):
    now: Clock
    phase: Any  # the step, modulo the thinning

    @classmethod
    def at(cls, step: int, rule: Rule) -> "Time":
        return cls(Clock.at(step), np.uint32(step % int(rule.thin or 1)))


class Job(NamedTuple):
    """The input of a run. Either engine hands each run, matrix and variant its slice of it."""

    shared: Shared
    features: ByMatrix[Any]  # (states, d), the list of tables of a sparse matrix, or None
    theta0: ByMatrix[Array]
    theta0_scale: ByMatrix[Array | None]  # the standard deviations of a random θ_0
    mean_shift: ByMatrix[MeanShift | None]
    poisson: ByMatrix[Poisson | None]
    matrix_aim: ByMatrix[Aim | None]  # if all variants have one fixed point
    variant_aim: ByVariant[Aim | None]  # if they do not
    swept: ByVariant[dict[str, Any]]  # the numbers of the rule
    time: Time  # at which a device call begins
    key: Any = None  # of the seed. A device call fills in this and `run`, by `with_runs`.
    run: Annotated[Any, "run"] = None  # the number of the run
    direction: Any = None  # in which a derivative moves the leaves of `theta0` and `swept`

    def with_runs(self, key: bits.Key, runs: Array) -> "Job":
        return self._replace(key=key, run=runs)

    @property
    def learners(self) -> int:
        """How many learn from each run's path: one for each matrix and variant."""
        return self.swept["scale"].size

    @property
    def rule(self) -> Rule:
        return self.shared.rule.with_swept(self.swept)

    @property
    def aim(self) -> Aim:
        aim = self.variant_aim or self.matrix_aim
        assert aim is not None
        return aim


# For each field of a job, the axes that its annotation names.
AXES = tuple(
    getattr(kind, "__metadata__", ()) for kind in get_type_hints(Job, include_extras=True).values()
)


class Place(NamedTuple):
    """Where a job's values belong in the result."""

    chain: int
    matrices: range
    variants: range

    @property
    def slices(self) -> tuple[int, slice, slice]:
        matrices, variants = (slice(span.start, span.stop) for span in self[1:])
        return self.chain, matrices, variants
