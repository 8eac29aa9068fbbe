"""What a search minimises on one problem: a statistic's quantile or mean at the last step."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tdjax.engine.dispatch import dispatch
from tdjax.engine.experiment import Experiment
from tdjax.engine.rollout import MAX_RUNS
from tdjax.engine.tasks import Piece
from tdjax.problem.algebra.blas import one_blas_thread
from tdjax.problem.errors import InputError
from tdjax.results.samples import Samples
from tdjax.simulation.work import Hardware
from tdjax.studies.tuning.knob import Knob


@dataclass(frozen=True)
class Objective:
    knob: Knob
    statistic: str
    q: float | None
    seed: int
    hardware: Hardware
    advance: Callable[[int], None]  # moves the progress bar on by so many updates

    def scores(self, problem: Experiment, runs: int, numbers: np.ndarray) -> np.ndarray:
        """The objective at each number, on the seed's last `runs` runs, which no result uses."""
        sweep = problem.part(methods=[self.knob.set(numbers)], axes={self.knob.name: numbers})
        with one_blas_thread():
            if not self._has_one_measure(sweep):
                raise InputError(
                    f"statistic: {self.knob.name} moves θ* or the norm of {self.statistic}, so its "
                    'values would each be measured differently. Tune "true_error", which is the '
                    "same for all."
                )
        samples = Samples(sweep, range(MAX_RUNS - runs, MAX_RUNS))

        def receive(piece: Piece) -> None:
            if piece.values:
                samples.add(piece)
            self.advance(piece.updates)

        dispatch(sweep, self.seed, samples.runs, receive, **self.hardware)
        values = samples.labelled()[self.statistic].isel(step=-1).to_numpy().astype(float)
        if self.statistic in problem.errors:  # Rounding alone must not look like a valley.
            form = sweep.solutions[0][0][0].quadratic(self.statistic)
            values = values.clip(form.rounding(problem.dtype))
        if self.q is not None:
            return np.quantile(values, self.q, axis=-1, method="inverted_cdf")
        with np.errstate(over="ignore"):
            return values.mean(axis=-1)

    def _has_one_measure(self, sweep: Experiment) -> bool:
        """Whether all the numbers share a fixed point and a norm, so that they can be ranked."""
        found = [*dict.fromkeys(sweep.solutions[0][0])]
        if len(found) == 1 or self.statistic == "true_error":
            return True
        if self.statistic not in sweep.errors:
            if not sweep.staged_own[sweep.dim].reads_theta_star(self.statistic):
                return True
            stars = np.array([each.theta_star for each in found])
            return np.allclose(stars, stars[0], rtol=0, atol=1e-6 * np.abs(stars).max())
        if any(each.objection(self.statistic) for each in found):
            return False
        forms = [each.quadratic(self.statistic) for each in found]
        draws = np.random.default_rng(0).normal(size=(4, sweep.dim))
        points = draws * (np.abs(forms[0].centre).max() or 1)
        values = np.array([form.at(points) for form in forms])
        return np.allclose(values, values[0], rtol=1e-6, atol=0)
