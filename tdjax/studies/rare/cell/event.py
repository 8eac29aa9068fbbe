"""One method on one problem, and the statistic whose tail is wanted."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self, Unpack

import jax
import numpy as np

from tdjax.engine.arguments import Features, Methods, Models, RunOptions
from tdjax.engine.experiment import Experiment
from tdjax.engine.statistics import MeanShift
from tdjax.methods.numerics.precision import float64_device
from tdjax.methods.rule import Gains, Rule
from tdjax.problem.algebra import linear
from tdjax.problem.analysis import Facts
from tdjax.problem.errors import InputError
from tdjax.problem.model.outcomes import Outcomes
from tdjax.problem.quadratics import ERRORS, EXTRA_ERRORS, Quadratic
from tdjax.studies.rare.device import padded

STATISTICS = (*ERRORS, *EXTRA_ERRORS, "sup_norm")
MAX_STEPS = 10**7
ROUNDING = 1e-12  # the share of θ by which two sums of the same updates may differ
# Tables are padded to at least so many rows, so that most problems share their compiled code.
TICKS_ROOM, STATES_ROOM, EDGES_ROOM = 2**14, 2**8, 2**14
_gains = jax.jit(jax.vmap(Rule.gains, (None, 0)))


class Edges(NamedTuple):
    """The chain's outcomes, sorted by source, with restarts written out.

    The first state is drawn by an edge too: from an extra, last state, at tick 0. Step t of the
    method is tick t + 1. With i.i.d. sampling every other edge leads from state 0 to itself.
    """

    source: np.ndarray
    target: np.ndarray
    probability: np.ndarray
    reward: np.ndarray
    discount: np.ndarray
    ratio: np.ndarray  # ρ
    action: np.ndarray
    left: np.ndarray  # the model's state that the method sees it leave
    entered: np.ndarray  # and enter


class Norm(NamedTuple):
    """The statistic as ‖(y − centre) @ factor‖² + floor; y is the output, then the mean reward.

    For a user's own statistic it is the length of the output.
    """

    centre: np.ndarray
    factor: np.ndarray
    floor: float


@dataclass(frozen=True, eq=False)
class Event:
    experiment: Experiment
    statistic: str
    arguments: dict[str, Any]  # for `simulate`

    @classmethod
    def of(
        cls,
        mrp: Models,
        phi: Features,
        method: Methods,
        statistic: str,
        steps: int,
        **options: Unpack[RunOptions],
    ) -> Self:
        """`options` are those of `simulate`. Nothing is swept."""
        arguments = {"mrp": mrp, "phi": phi, "method": method, "steps": steps, **options}
        experiment = checked_experiment(statistic, **arguments)
        return cls(experiment, statistic, arguments | _measuring(statistic))

    @property
    def facts(self) -> Facts:
        return self.experiment.facts[0][0]

    @property
    def steps(self) -> int:
        return self.experiment.steps

    @property
    def theta0(self) -> np.ndarray:
        return self.experiment.theta0[0][0]

    @property
    def running(self) -> bool:
        """Whether the statistic is a maximum over time, and not a function of the output."""
        return self.statistic in ("sup_norm", *self.experiment.own.peaks)

    @property
    def is_error(self) -> bool:
        """Whether the statistic is one of the quadratic ones."""
        return self.statistic in self.experiment.errors

    @property
    def least(self) -> float:
        """A lower bound on the statistic."""
        return 0.0 if self.statistic in STATISTICS else -np.inf

    @property
    def dim(self) -> int:
        return self.experiment.dim

    @property
    def states(self) -> int:
        """How many states `edges` has, counting the extra one."""
        return 2 if self.iid else self.facts.mrp.n_states + 1

    @property
    def iid(self) -> bool:
        return self.experiment.sampling == "iid"

    def by_state(self, table: np.ndarray) -> np.ndarray:
        """A table by the model's states, for those of `edges`: its mean row, if draws are i.i.d."""
        return (self.facts.stationary @ table)[None] if self.iid else table

    def law_of(self, law: np.ndarray) -> np.ndarray:
        """A law over the model's states, as a law over the states of `edges`."""
        return np.r_[1.0 if self.iid else law, 0]

    @property
    def takes_features(self) -> bool:
        return self.experiment.methods[0].takes_features

    @property
    def modelled(self) -> bool:
        """Whether this is plain on-policy TD(0), for which tilts are fitted and forecasts exact."""
        mrp, scale = self.facts.mrp, self.experiment.theta0_scale
        extras = self.rule.algorithm, mrp.noise, scale, mrp.off_policy or None
        return all(extra is None for extra in extras) and self.statistic in STATISTICS

    @cached_property
    def rule(self) -> Rule:
        with float64_device():
            return self.experiment.rules[0][0][0].staged(self.dim, self.steps, np.float64)

    @cached_property
    def gains(self) -> Gains:
        """The gains by tick. The weights make the output: they sum to 1, or to 0 if that is θ_T."""
        rule = self.rule  # Only its clock is passed, so that other methods share the compiled code.
        clock = Rule(None, rule.schedule, thin=rule.thin, average=rule.average)
        with float64_device():
            gains = _gains(clock, padded(np.arange(self.steps, dtype=float), TICKS_ROOM))
        stepsize, weight, kept = (np.insert(np.asarray(x)[: self.steps], 0, 0) for x in gains)
        weight[: 1 + (self.steps if self.running else rule.first_averaged(self.steps))] = 0
        return Gains(stepsize, weight / (weight.sum() or 1), kept)  # type: ignore[arg-type]

    @property
    def last_weight(self) -> float:
        """The weight of θ_T in the output: 1 if no average is taken, and else 0."""
        return float(not self.gains.weight.any())

    @property
    def pace(self) -> np.ndarray:
        """By tick: roughly the share of itself by which θ can change."""
        return self.rule.scale[0] * self.gains.stepsize * self.facts.phi_inf**2

    @property
    def shrinkage(self) -> float:
        return float(self.rule.shrinkage or 0)

    @cached_property
    def drift(self) -> np.ndarray:
        """The mean update is b − drift · θ."""
        return linear.dense(self.facts.A) + self.shrinkage * np.eye(self.facts.dim)

    @cached_property
    def phi(self) -> np.ndarray:
        """The features, with a row of zeros for the extra state."""
        return np.pad(linear.dense(self.facts.phi), ((0, 1), (0, 0)))

    @cached_property
    def edges(self) -> Edges:
        mrp, actions = self.facts.mrp, "action" in self.rule.update.reads
        if self.iid:
            outcomes = mrp.outcomes if actions else mrp.chain.merged
            probability = outcomes.probability * self.facts.stationary[outcomes.source]
            outcomes = outcomes._replace(probability=probability)
            outcomes = Outcomes(*(x[probability > 0] for x in outcomes))
        else:
            outcomes = mrp.unrolled_outcomes(actions)
        left, entered, probability, reward, continues, ratio, action = outcomes
        source, target = (0 * left,) * 2 if self.iid else (left, entered)
        law = self.law_of(self.experiment.start_laws[0])
        (first,) = np.nonzero(law)
        none = np.zeros(len(first))
        return Edges(
            np.r_[source, none + self.states - 1].astype(np.uint32),
            np.r_[target, first].astype(np.uint32),
            np.r_[probability, law[first]],
            np.r_[reward, none],
            np.r_[mrp.gamma * continues, none],
            np.r_[ratio, none],
            np.r_[action, none].astype(np.uint32),
            np.r_[left, none + mrp.n_states].astype(np.uint32),
            np.r_[entered, first].astype(np.uint32),
        )

    @cached_property
    def padded_edges(self) -> Edges:
        return Edges(*(padded(x, EDGES_ROOM) for x in self.edges))

    @cached_property
    def quadratic(self) -> Quadratic:
        if not self.is_error:
            return Quadratic(None, np.zeros(self.dim))
        return self.experiment.solutions[0][0][0].quadratic(self.statistic)

    @cached_property
    def mean_shift(self) -> MeanShift | None:
        return MeanShift.of(self.facts) if self.rule.adjust_mean and self.is_error else None

    @cached_property
    def norm(self) -> Norm:
        """The norm that steers the search. The engine's own statistic decides whether a run hit."""
        _, centre, floor = self.quadratic
        matrix = np.pad(self.quadratic.dense(), (0, 1))
        shift, mean_reward = self.mean_shift, 0.0
        if shift is not None and self.statistic in shift.constants:
            weight, _ = shift.constants[self.statistic]
            matrix[:-1, :-1] -= weight * np.outer(shift.mean_features, shift.mean_features)
            matrix[-1, -1] = weight * shift.horizon**2
            mean_reward = shift.mean_value / shift.horizon
        centre = np.r_[centre, mean_reward]
        factor = Quadratic(matrix, centre).dense_factor().T
        # The first column is empty unless the mean reward counts.
        return Norm(centre, factor[:, 0 if matrix[-1, -1] else 1 :], floor)

    def radius(self, level: float) -> float:
        """What `norm`'s vector must exceed in length for the statistic to pass `level`."""
        return level if self.running else float(np.sqrt(max(level - self.norm.floor, 0)))

    def rounding(self, level: float) -> float:
        """How far rounding can move a statistic that equals `level`."""
        if not self.is_error:
            return ROUNDING * abs(level)
        slack = ROUNDING * float(np.linalg.norm(abs(self.norm.centre) @ abs(self.norm.factor)))
        return ROUNDING * level + slack * (self.radius(level) + slack)


def checked_experiment(statistic: str, **arguments: Any) -> Experiment:
    """The experiment that `simulate` would run, if it measures `statistic` for every variant."""
    experiment = Experiment.of(**arguments, **_measuring(statistic))
    if statistic not in (names := STATISTICS + experiment.own.names):
        raise InputError(f"statistic: found {statistic!r}. Choose from {', '.join(names)}.")
    if reason := experiment.left_out.get(statistic):
        raise InputError(
            f"statistic: {statistic} has no meaning here: {reason}. Choose another, or give "
            "your own with statistics=."
        )
    return experiment


def _measuring(statistic: str) -> dict[str, Any]:
    return {"checkpoints": 1, "record": "errors" if statistic in EXTRA_ERRORS else ()}
