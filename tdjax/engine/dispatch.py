"""Driving an experiment from the host: tasks go to every core or device, a stretch at a time."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache

import jax
import numpy as np

from tdjax.engine import AnyArray
from tdjax.engine.advance import checked_engine
from tdjax.engine.experiment import Experiment
from tdjax.engine.job import Job, Place
from tdjax.engine.partition import jobs_of, places_of
from tdjax.engine.sampling import bits
from tdjax.engine.scheduling import sizes
from tdjax.engine.scheduling.devices import Devices, Lockstep
from tdjax.engine.scheduling.runner import Runner
from tdjax.engine.scheduling.trial import after_trial
from tdjax.engine.scheduling.workers import Workers
from tdjax.engine.tasks import Journal, Piece, Task
from tdjax.engine.timeline.stops import Timeline
from tdjax.kernel.call import platform
from tdjax.kernel.cpu import compiling_ahead, cores
from tdjax.problem.errors import InputError

GROUP = 16  # feature matrices in one call on a CPU


@compiling_ahead()
def dispatch(
    experiment: Experiment,
    seed: int,
    runs: range,
    receive: Callable[[Piece], None],
    threads: int | None = None,
    journal: Journal | None = None,
    engine: str = "auto",
) -> None:
    """Simulate `runs`. Worker threads pass each piece to `receive` as it is finished.

    With a journal, the work begins at its bookmark, and leaves new ones in it, also at Ctrl-C.
    """
    devices, engine = Devices.for_runs(len(runs)), checked_engine(engine)
    workers, wide = _thread_count(devices, threads), experiment.dtype == np.float64
    left = journal.bookmark if journal else None
    if left is None:
        chains, matrices, variants = map(range, experiment.grid)
        left = [Task(Place(chain, matrices, variants), runs) for chain in chains]
    devices.require_one_job((seed, runs, experiment.steps, [task[:4] for task in left]))

    tasks = [task for place in places_of(experiment) for task in _shares(place, left)]
    runners = _runners(experiment, tasks, seed, runs, workers, engine)
    tasks = [x if x.carries and runners[x.place].fits(x.carries) else x.afresh() for x in tasks]

    if workers > 1 and any(runner.must_run_alone for runner in runners.values()):
        workers = 1
    warm_up, device = cache(Runner.warm_up), jax.default_device.value

    def size(task: Task) -> int:
        capacity = runners[task.place].capacity
        return capacity if task.carries else sizes.task_runs(len(runs), workers, capacity)

    def advance(task: Task) -> Task | None:
        with jax.enable_x64(wide), jax.default_device(device):  # Each thread has its own settings.
            if len(runners) < workers:
                warm_up(runners[task.place])
            task, piece = _advanced(runners[task.place], task, runs.start)
        receive(piece)
        return task if task.done < experiment.checkpoints[-1] else None

    def save() -> None:
        if journal:
            on_host = (task._replace(carries=devices.get(task.carries)) for task in pool.tasks)
            journal.write([task.only(slice(len(task.runs))) for task in on_host])

    pool = (Lockstep if devices.span_hosts else Workers)(tasks, size, advance, workers)
    while not pool.work(journal.interval if journal else None, save):
        pass


def trace_first_kernel(experiment: Experiment, runs: range, threads: int | None) -> None:
    """Trace the first kernel that `dispatch` needs, so that `compiling_ahead` can begin on it."""
    if platform() == "cpu":
        place, devices = next(iter(places_of(experiment))), Devices.for_runs(len(runs))
        first = next(_shares(place, [Task(place, runs)]))
        with suppress(InputError):  # `dispatch` will report it.
            _runners(experiment, [first], 0, runs, _thread_count(devices, threads), "kernel")


def _thread_count(devices: Devices, threads: int | None) -> int:
    return (threads or cores()) if platform() == "cpu" and devices.size == 1 else 1


def _runners(
    experiment: Experiment, tasks: list[Task], seed: int, runs: range, workers: int, engine: str
) -> dict[Place, Runner]:
    """A runner for each place that has a task, with its engine chosen."""
    devices, key = Devices.for_runs(len(runs)), bits.key_of(bits.seed_words(seed))
    share, blanks = -(-len(runs) // (workers * devices.size)), dict[tuple, list[AnyArray]]()

    def runner(job: Job, timeline: Timeline) -> Runner:
        scan = Runner(job, timeline, key, devices, share, blanks=blanks)
        on_trial = engine == "auto" and platform() == "gpu"
        return after_trial(scan, runs) if on_trial else scan.with_engine(engine)

    with jax.enable_x64(experiment.dtype == np.float64):
        jobs = jobs_of(experiment, dict.fromkeys(task.place for task in tasks))
        return {place: runner(job, timeline) for place, job, timeline in jobs}


def _shares(job: Place, tasks: list[Task]) -> Iterator[Task]:
    """The part of each task that lies in a job. A CPU takes the matrices in groups."""
    for task in tasks:
        matrices = _overlap(task.place.matrices, job.matrices)
        variants = _overlap(task.place.variants, job.variants)
        if task.place.chain == job.chain and matrices and variants:
            is_whole = task.carries or platform() != "cpu"
            for group in np.array_split(matrices, 1 if is_whole else -(-len(matrices) // GROUP)):
                yield task._replace(
                    place=Place(job.chain, range(group[0], group[-1] + 1), variants)
                )


def _overlap(a: range, b: range) -> range:
    return range(max(a.start, b.start), min(a.stop, b.stop))


def _advanced(runner: Runner, task: Task, first_run: int) -> tuple[Task, Piece]:
    """The task after one more stretch of steps, and the values that this has finished."""
    timeline, done = runner.timeline, max(task.done, 0)
    until = min(int(timeline.checkpoints[-1]), done + runner.stretch_steps(len(task.runs)))
    if task.done < task.reported:  # It is catching up, and the result has these records already.
        until = min(until, task.reported)
    carries, records = runner.call(task.runs, task.done, until, task.carries)
    is_new = until > task.reported
    runs = slice(task.runs.start - first_run, task.runs.stop - first_run)
    place = *task.place.slices, timeline.due(task.done, until), runs
    updates = (until - done) * len(task.runs) * len(task.place.matrices) * len(task.place.variants)
    piece = Piece(place, records if is_new else {}, updates * is_new, runner.engine)
    return Task(task.place, task.runs, max(task.reported, until), until, carries), piece
