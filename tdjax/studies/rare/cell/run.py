"""The engine's own run, for transitions that are chosen here and not by the engine's walk."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tdjax.engine import definition
from tdjax.engine.clock import Clock
from tdjax.engine.definition import VariantState
from tdjax.engine.job import AXES, Aim, Job, Shared, Time
from tdjax.engine.partition import jobs_of
from tdjax.engine.sampling.law import Law
from tdjax.engine.sampling.sampler import Move
from tdjax.engine.statistics import Form
from tdjax.engine.timeline.stops import Marks
from tdjax.methods.numerics.arithmetic import Sum
from tdjax.methods.numerics.indexing import row
from tdjax.methods.numerics.precision import float64_device
from tdjax.methods.rule import Gains
from tdjax.methods.schedules import Decay
from tdjax.problem.errors import InputError
from tdjax.studies.rare.cell.event import STATES_ROOM, TICKS_ROOM, Event
from tdjax.studies.rare.device import padded

MOST_CARRIED = 2**15  # numbers, by one run
ZERO = np.uint32(0)


class Carry(NamedTuple):
    student: VariantState
    rewards: Array | None  # their sum, if the method adjusts the mean


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Run:
    """The engine's `begin`, `step` and `measure` for one run of an event."""

    job: Job
    gains: Gains  # by tick
    steps: int
    statistic: str = field(metadata={"static": True})
    running: bool = field(metadata={"static": True})

    @classmethod
    def of(cls, event: Event) -> Self:
        with float64_device():
            ((_, job, _),) = jobs_of(event.experiment)
        job = Job(*map(_first, job, AXES))
        # Errors share a name, and so their compiled code, unless a shift tells them apart.
        name = "error" if event.is_error and not event.mean_shift else event.statistic
        errors = {name: Form.of(event.quadratic, keep_sparse=False)} if event.is_error else {}
        # Every split copies all of θ, so a sparse step saves little. The gains hold the window.
        layout: Any = {"sparse_step": False, "carries_phi": False, "slots": 0}
        job = job._replace(
            shared=replace(_without_tables(job.shared), record=frozenset({"theta"}), **layout),
            features=padded(event.phi, STATES_ROOM) if event.takes_features else None,
            theta0_scale=None,
            matrix_aim=Aim(errors, job.aim.theta_star),
            key=(ZERO, ZERO),
            run=ZERO,
        )
        gains = jax.tree.map(lambda x: padded(x, TICKS_ROOM), event.gains)
        return cls(job, gains, event.steps, name, event.running)

    def shapes(self) -> Carry:
        """The shapes of a carry. One that is too large to copy at every split is refused."""
        with float64_device():
            shapes = jax.eval_shape(self.begin, self.job.theta0)
        if (size := sum(x.size for x in jax.tree.leaves(shapes))) > MOST_CARRIED:
            raise InputError(
                f"method: a run remembers {size:,} numbers, and a rare tail allows "
                f"{MOST_CARRIED:,}. Use fewer features, or simulate for the tails that plain runs "
                "reach."
            )
        return shapes

    def begin(self, theta0: Array) -> Carry:
        job = self.job._replace(theta0=theta0)
        student = definition.first_iterate(job, (job.time, self._walker))
        return Carry(student, jnp.zeros(()) if job.mean_shift else None)

    def step(self, tick: Array, carry: Carry, move: Move) -> Carry:
        now = Clock(jnp.uint32(0), tick - 1), row(self.gains, tick)
        student, _ = definition.learn(self.job, carry.student, (now, move))
        return Carry(student, None if carry.rewards is None else carry.rewards + move.reward)

    def measure(self, carry: Carry) -> tuple[Array, Array]:
        """The statistic and the output, if the run ends with this carry."""
        time = Time(Clock(jnp.uint32(0), jnp.uint32(self.steps)), ZERO)
        walker = self._walker._replace(
            rewards=None if carry.rewards is None else Sum.of(carry.rewards)
        )
        values = definition.measure(self.job, (time, walker, carry.student), Marks(None, None))
        return values[self.statistic], values["theta"]

    def mean_reward(self, carry: Carry) -> Array:
        """The rewards so far over all the steps; 0 unless the method adjusts the mean."""
        return jnp.zeros(()) if carry.rewards is None else carry.rewards / self.steps

    def peak(self, carry: Carry) -> Array:
        """A running maximum before the end, when a method's own output need not be finite yet."""
        shared = self.job.shared
        rule = replace(shared.rule, algorithm=replace(shared.rule.update, output=None))
        run = replace(self, job=self.job._replace(shared=replace(shared, rule=rule)))
        return run.measure(carry)[0]

    @property
    def _walker(self) -> definition.Walker:
        return definition.first_state(self.job, ())


def _first(field: Any, axes: tuple[str, ...]) -> Any:
    """A job's field for its first matrix and variant."""
    return jax.tree.map(lambda x: x[(0,) * len(axes)], field) if axes else field


def _without_tables(job: Shared) -> Shared:
    """`job` with a dummy chain and schedule. Neither is read, so neither should cause a compile."""
    only = Law.of_vector(np.ones(1))
    chain: Any = {"targets": only, "rewards": np.zeros((2, 2)), "episodic": False, "iid": False}
    sampler = replace(job.sampler, ratios=None, actions=None, restart=None, **chain)
    available = None if job.available is None else padded(job.available, STATES_ROOM)
    rule = replace(job.rule, schedule=Decay())
    return replace(job, sampler=sampler, start=only, available=available, rule=rule)
