"""`tune`, and what it returns."""

import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Unpack

import numpy as np
import xarray as xr

from tdjax.engine import subsets
from tdjax.engine.arguments import Features, Methods, Models, PassedOptions, Record, SimulateOptions
from tdjax.engine.experiment import Experiment
from tdjax.engine.rollout import MAX_RUNS
from tdjax.methods.inputs.per_problem import PerProblem
from tdjax.methods.method import Method
from tdjax.problem.errors import InputError, listing
from tdjax.problem.parameters import probability, whole
from tdjax.problem.quadratics import EXTRA_ERRORS
from tdjax.results import intervals, names
from tdjax.results.description import axis_names
from tdjax.results.labels import other_labels
from tdjax.results.origin import Origin
from tdjax.results.result import Result
from tdjax.simulation import hosts
from tdjax.simulation.progress import progress
from tdjax.simulation.simulate import simulate
from tdjax.simulation.work import Hardware
from tdjax.studies.tuning import search
from tdjax.studies.tuning.knob import Knob, Tunable
from tdjax.studies.tuning.objective import Objective

ROUNDING = {np.float64: 1e-9, np.float32: 1e-5}  # Scores this close are a tie.
MOST_SEARCH_RUNS = 2**22
# The options of `simulate` that shape a search. The others concern only the fresh runs.
SHAPING = ("theta0", "start", "sampling", "dtype", "statistics", "peaks")


class LimitWarning(UserWarning):
    """The best number that was found lies at an end of the range."""


@dataclass(frozen=True, eq=False)
class Tuned:
    """What `tune` returns: the best `method`, its `numbers`, and its `result` on fresh runs."""

    method: Method  # with the best number for each problem
    numbers: xr.DataArray  # by problem; its coordinate `at_limit` marks those at an end
    _simulate: Callable[[Method], Result] = field(repr=False)

    @cached_property
    def result(self) -> Result:
        """The result of `method` on runs that the search did not see, simulated on first use."""
        return self._simulate(self.method)

    def __repr__(self) -> str:
        ends = int(self.numbers["at_limit"].sum())
        return f"Tuned: {self.method!r}" + f", with {ends:,} at a limit" * bool(ends)


def tune(
    mrp: Models,
    phi: Features,
    method: Tunable,
    statistic: str | None = None,
    q: float | None = None,
    *,
    steps: int,
    parameter: str | None = None,
    bounds: tuple[float, float] | None = None,
    runs: int = 4096,
    search_runs: int | None = None,
    seed: int = 0,
    **options: Unpack[PassedOptions],
) -> Tuned:
    """The `.method` whose number minimises a statistic at the last step, and its fresh `.result`.

    Each model and feature matrix gets its own number, in `.numbers`. All candidates see the same
    paths, and a diverged run counts as +inf. The number is found to within about 10%.

    Args:
        mrp, phi: as for `simulate`: one problem, or several.
        method: a constructor such as `methods.td`, with any other arguments bound by
            `functools.partial`. Or a method, to tune its stepsize, its c, or else a factor on it.
        statistic: by default the first error. A number that moves θ* needs "true_error".
        q: the quantile to minimise; None for the mean.
        steps: the horizon.
        parameter: the constructor's keyword to tune; by default `stepsize`, or else `c`.
        bounds: (low, high), to search only there. By default `lam` lies in [0, 1], and any other
            number is positive, in a range that widens for as long as the best is at its edge.
        runs: how many runs `.result` has.
        search_runs: how many the search has; by default 512, or enough to put ten beyond `q`.
        seed, **options: as for `simulate`, such as `theta0`, `sampling` or `statistics`.

    >>> from tdjax import MRP, methods
    >>> from functools import partial
    >>> mrp = MRP([[0.5, 0.5], [0.5, 0.5]], [1, 0], gamma=0.5)
    >>> best = tune(mrp, None, partial(methods.td, average="last"), q=0.9, steps=100)
    >>> 0.1 < best.numbers.item() < 0.4
    True
    """
    knob, q = Knob.of(method, parameter, bounds), None if q is None else probability("q", q)
    record = record_with(statistic, options.get("record"))
    fresh: SimulateOptions = {**options, "record": record, "runs": runs, "seed": seed}
    whole_grid = search_experiment(mrp, phi, knob.set(knob.sample), steps, fresh)
    statistic = names.known_statistic(whole_grid, statistic)
    hardware = Hardware(threads=options.get("threads"), engine=options.get("engine", "auto"))
    count, seed = _search_runs(search_runs, q), whole("seed", seed, least=0)
    hosts.require_one_experiment(Origin.of(whole_grid, seed), count)

    places, found = [*np.ndindex(whole_grid.grid[:2])], dict[str, search.Best]()
    digests = [whole_grid.facts[chain][matrix].digest for chain, matrix in places]
    updates = search.POINTS * whole_grid.steps * (_rough_runs(count) + count)
    with progress(updates * len({*digests})) as advance:
        objective = Objective(knob, statistic, q, seed, hardware, advance)
        for place, digest in zip(places, digests, strict=True):
            if digest not in found:
                found[digest] = _searched(objective, subsets.problem(whole_grid, *place), count)

    by_problem = {digest: best.number for digest, best in found.items()}
    tuned = knob.set(PerProblem(by_problem) if len(found) > 1 else by_problem[digests[0]])
    numbers = _labelled(whole_grid, knob.name, [found[digest] for digest in digests])
    _warn_of_limits(whole_grid, tuned, numbers, statistic)
    best = Tuned(tuned, numbers, partial(simulate, mrp, phi, steps=steps, **fresh))
    if options.get("out") is not None:
        _ = best.result  # which writes the file
    return best


def record_with(statistic: str | None, record: Record | None) -> list[str]:
    """`record`, with "errors" added if `statistic` is measured only then."""
    listed = [record] if isinstance(record, str) else [*(record or ())]
    return listed + ["errors"] * (statistic in EXTRA_ERRORS)


def search_experiment(
    mrp: Models, phi: Features, method: Methods, steps: int, options: SimulateOptions
) -> Experiment:
    """The experiment that a search runs. A misspelt option is refused now, before the search."""
    inspect.signature(simulate).bind(mrp, phi, method, steps=steps, **options)
    whole("runs", options.get("runs", 1), most=MAX_RUNS - MOST_SEARCH_RUNS)
    shaping: dict[str, Any] = {name: x for name, x in options.items() if name in SHAPING}
    record = {"errors"} & {*options["record"]}
    return Experiment.of(mrp, phi, method, steps=steps, checkpoints=1, record=record, **shaping)


def _search_runs(given: int | None, q: float | None) -> int:
    if given is not None:
        count = whole("search_runs", given, most=MOST_SEARCH_RUNS)
        if q is not None and count * (1 - q) < 1:
            intervals.warn_if_too_few(count, intervals.runs_needed(q, 0.95))
        return count
    count = max(512, round(10 / (1 - (q or 0))))
    if count > MOST_SEARCH_RUNS:
        raise InputError(
            f"q: {q} would take {count:,} runs for each number tried; the limit is "
            f"{MOST_SEARCH_RUNS:,}. Tune for a lower quantile, such as 0.999."
        )
    return count


def _rough_runs(runs: int) -> int:
    """Enough runs to tell which decade is best."""
    return min(runs, max(runs // 8, 128))


def _searched(objective: Objective, problem: Experiment, runs: int) -> search.Best:
    knob, measured = objective.knob, objective.statistic
    problem = problem.part(errors=(measured,) if measured in problem.errors else problem.errors[:1])
    rough, exact = (
        partial(objective.scores, problem, count) for count in (_rough_runs(runs), runs)
    )
    finder = search.Search(rough, exact, ROUNDING[problem.dtype])
    if knob.bounds:
        best = finder.within(*knob.bounds)
    else:
        best = finder.around(knob.guess(problem.facts[0][0], problem.steps))
    if best.score == np.inf:
        raise InputError(
            f"method: {measured} is infinite on {problem.mrps[0]!r} at every {knob.name} that was "
            "tried, as in a run that diverges. Try a smaller stepsize, or other bounds."
        )
    return best


def _labelled(experiment: Experiment, name: str, found: list[search.Best]) -> xr.DataArray:
    axes = {axis: labels for axis, labels in experiment.axes.items() if axis != name}
    shape, (numbers, _, at_limit) = experiment.shape[:-1], zip(*found, strict=True)
    others = {key: x for key, x in other_labels(experiment).items() if key != name}
    coords = {**axes, **others, "at_limit": ([*axes], np.reshape(at_limit, shape))}
    return xr.DataArray(np.reshape(numbers, shape), coords, [*axes], name)


def _warn_of_limits(
    experiment: Experiment, method: Method, numbers: xr.DataArray, statistic: str
) -> None:
    labels = [*axis_names(experiment).values()][:-1]

    def shown(index: np.ndarray) -> str:
        place = ", ".join(words[i] for words, i in zip(labels, index, strict=True))
        return f"{numbers.values[*index]:g}" + f" ({place})" * bool(place)

    if ends := [*map(shown, np.argwhere(numbers["at_limit"].values))]:
        warnings.warn(
            f"The best {numbers.name} for {method.name} is at a limit: {listing(ends)}. Its "
            f"{statistic} is least at an end of the range searched, or is flat from there to it.",
            LimitWarning,
            stacklevel=3,
        )
