"""When to stop: at a relative error, at a deadline, or at a fixed amount of work."""

import math
import time
from dataclasses import dataclass, replace
from typing import Self

from tdjax.problem.parameters import between
from tdjax.studies.rare.cell.event import Event
from tdjax.studies.rare.runs.population import SIZE

USUAL_ERROR = 0.1
USUAL_WORK = 2**36  # updates × (features + 8): one to four minutes of one core
LEAST_RUNS, USUAL_RUNS, MOST_RUNS = 128 * SIZE, 2048 * SIZE, 8192 * SIZE


@dataclass(frozen=True)
class Budget:
    relative_error: float | None  # None spends all the time
    deadline: float
    runs: int  # for one group of levels

    @staticmethod
    def checked(
        relative_error: float | None, seconds: float | None
    ) -> tuple[float | None, float | None]:
        """Both as numbers. If neither is given, the relative error is the usual one."""
        if relative_error is not None:
            relative_error = between("relative_error", relative_error, 1e-4, 1)
        if seconds is None:
            return relative_error or USUAL_ERROR, None
        return relative_error, between("seconds", seconds, 0, 1e7)

    @classmethod
    def of(cls, event: Event, relative_error: float | None, seconds: float | None) -> Self:
        relative_error, seconds = cls.checked(relative_error, seconds)
        if seconds is not None:
            return cls(relative_error, time.monotonic() + seconds, MOST_RUNS)
        # Without a clock, a seed decides the result.
        runs = USUAL_WORK // (event.steps * (event.dim + 8))
        # A method's own output, such as LSTD's solve, slows every stage.
        most = USUAL_RUNS // 4 if event.rule.update.output else USUAL_RUNS
        runs = min(max(runs, LEAST_RUNS), most)
        return cls(relative_error, math.inf, runs)

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def share(self, parts: int) -> Self:
        """This budget with an even share of the time left, for the next of so many parts."""
        return replace(self, deadline=time.monotonic() + self.seconds_left / parts)

    def excess(self, estimate: float, lower: float, upper: float) -> float:
        """How many times too wide an interval is."""
        allowed = 2 * (self.relative_error or 0) * estimate
        return (upper - lower) / allowed if allowed else math.inf

    def shortfall(self, estimate: float, lower: float, upper: float) -> str:
        """The note for an interval that is too wide, or an empty one."""
        if self.relative_error is None or self.excess(estimate, lower, upper) <= 1:
            return ""
        return (
            f"the work ran out before relative_error={self.relative_error:g}; pass more seconds=..."
        )
