"""Populations of runs of the true method, drawn from a mixture or split as they go."""

from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import numpy as np

from tdjax.engine.advance import usable_engine
from tdjax.kernel.loop import Stops
from tdjax.studies.rare.cell.event import STATES_ROOM
from tdjax.studies.rare.device import host_float64, on_host, one_stop, padded, run_loop
from tdjax.studies.rare.proposal import paths
from tdjax.studies.rare.proposal.mixture import UNTILTED, Mixture
from tdjax.studies.rare.proposal.paths import LEG, Paths
from tdjax.studies.rare.runs import learning
from tdjax.studies.rare.runs.learning import Course, Pupil, Reading
from tdjax.studies.rare.splitting.focus import Outlook
from tdjax.studies.rare.splitting.forecast import Stages
from tdjax.studies.rare.splitting.resampling import resample

SIZE = 1024


class Setting(NamedTuple):
    """All that a batch needs, apart from its mixture."""

    course: Course
    stages: Stages
    depth: np.ndarray  # by state
    blank: Pupil  # with the shapes of a batch's
    seed: np.ndarray
    engine: str = "kernel"

    @property
    def runs(self) -> int:
        return len(self.blank.weight)

    def usable_engine(self) -> str:
        path = np.zeros((self.runs, LEG), np.uint32)
        numbers = jax.device_put(path[:, 0])
        given = self.course, self.seed, np.False_, path, numbers, np.uint32(0), numbers
        state = learning.Inputs(*given), self.stop(0, 0), (self.blank,), np.False_
        with host_float64():
            return usable_engine(
                "auto", lambda: run_loop.eval_shape(learning.LOOP, "kernel", 1, *state)
            )

    def stop(self, ticks: int, stage: int, read: bool = True) -> Stops:
        """A stop after so many ticks, which carries the forecast from the start of `stage`."""
        first, last, slope, offset = jax.tree.map(lambda x: x[stage][None], self.stages)
        if offset is not None:
            offset = padded(offset[0], STATES_ROOM)[None]
            slope = padded(slope[0], STATES_ROOM if slope.shape[1] > 1 else 1)[None]
        return one_stop(ticks, read, Stages(first, last, slope, offset))


@dataclass
class Batch:
    """Some populations that share their device calls. Runs lie on the first axis."""

    setting: Setting
    mixture: Mixture
    first_run: int
    floor: float  # the least probability that splitting aims at; 0 for runs that are never split
    records: Reading = field(init=False)  # from the last device call, with an axis for its one row

    def __post_init__(self) -> None:
        setting, share = self.setting, np.asarray(self.mixture.share)
        self.numbers = jax.device_put(self.first_run + np.arange(setting.runs, dtype=np.uint32))
        self.random = np.random.default_rng([*setting.seed, self.first_run])
        component = self.random.choice(len(share), setting.runs, p=share)
        component = np.full_like(component, UNTILTED) if self.floor else component
        self.paths = Paths.begun(self.mixture, component, len(setting.depth) - 1)
        self.pupil, self.tick = setting.blank, 0
        self.seen = np.full(setting.runs, -np.inf)  # the statistic when crossings were last noted
        first_state = self._walk(1)  # Tick 0 draws it, and the method takes no step.
        self._learn(first_state, setting.stop(0, 0), resume=False)

    def advance(self, stage: int) -> None:
        """Take the runs to the end of this stage, and read them there."""
        ends = self.setting.stages.last
        while left := int(ends[stage]) - self.tick:
            ticks = min(left, LEG)
            stop = self.setting.stop(ticks, min(stage + 1, len(ends) - 1), ticks == left)
            self._learn(self._walk(ticks), stop, resume=True)

    def split(self, outlook: Outlook | None = None) -> np.ndarray:
        """Resample each population on its own, to `SIZE` runs, and return each child's parent."""
        populations, scores = self.setting.runs // SIZE, self.reading.scores
        weight, chance = self.weight.reshape(populations, -1), self.random.random(populations)
        depth = self.setting.depth[np.asarray(self.paths.walker.state)].reshape(weight.shape)
        promise = outlook.log_chance(self.forecast).reshape(weight.shape) if outlook else None
        parent, factor = resample(
            scores.ranked(weight), depth, weight, self.floor, chance, promise, SIZE
        )
        self.paths, pupil, self.seen = jax.tree.map(
            lambda x: np.asarray(x).take(parent, 0), (self.paths, self.pupil, self.seen)
        )
        self.pupil = pupil._replace(weight=pupil.weight * factor)
        return parent

    def absorb(self, others: list["Batch"]) -> None:
        """Take in their runs, which makes each population larger until the next `split`."""
        parts = [on_host((x.paths, x.pupil, x.seen, x.records)) for x in (self, *others)]
        joined = jax.tree.map(lambda *each: np.concatenate(each), *parts)
        self.paths, self.pupil, self.seen, self.records = joined

    @property
    def reading(self) -> Reading:
        return jax.tree.map(lambda x: x[:, 0], on_host(self.records))

    @property
    def forecast(self) -> np.ndarray:
        return np.asarray(self.reading.scores.forecast)

    @property
    def weight(self) -> np.ndarray:
        """Each run's weight under P, if all were drawn from the untilted component."""
        return np.asarray(self.pupil.weight) / self.paths.roamed

    def ratio(self, runs: np.ndarray) -> np.ndarray:
        """The likelihood ratio of P to the mixture, for these runs."""
        home, away = (np.asarray(x)[runs] for x in self.paths.likelihood)
        density = (home + away) @ np.asarray(self.mixture.share)
        return 1 / (np.asarray(self.pupil.widened)[runs] * density)

    def _walk(self, ticks: int) -> learning.Inputs:
        setting, tick = self.setting, np.uint32(self.tick)
        inputs = paths.Inputs(self.mixture, setting.seed, tick, self.numbers)
        self.paths, edges = self.paths.extended(setting.engine, inputs, ticks)
        self.tick += ticks
        given = setting.course, setting.seed, np.bool_(self.floor)
        return learning.Inputs(*given, edges, self.paths.walker.state, tick, self.numbers)

    def _learn(self, inputs: learning.Inputs, stop: Stops, resume: bool) -> None:
        state = inputs, stop, (self.pupil,), np.bool_(resume)
        found = run_loop(learning.LOOP, self.setting.engine, 1, *state)
        (self.pupil,), self.records = jax.block_until_ready(found)
