"""From an experiment to its result: in memory, or through a file."""

from os import PathLike

from tdjax.engine.experiment import Experiment
from tdjax.problem.errors import warn
from tdjax.results import room
from tdjax.results.description import undefined_notes
from tdjax.results.files.progress import begun
from tdjax.results.origin import Origin
from tdjax.results.result import Result
from tdjax.simulation import hosts
from tdjax.simulation.journal import Journal
from tdjax.simulation.work import Hardware, Work


def result_of(
    experiment: Experiment,
    seed: int,
    runs: range,
    hardware: Hardware,
    out: str | PathLike[str] | None,
    overwrite: bool,
) -> Result:
    origin = Origin.of(experiment, seed)
    hosts.require_one_experiment(origin, len(runs))
    if out is not None:
        result = Journal(out, origin, runs, overwrite).complete(hardware)
    else:
        work = Work(origin, begun(experiment, runs, room.keeps_samples(experiment, len(runs))))
        result = Result(work.finish(hardware), origin.with_engines(work.engines))
    for note in undefined_notes(result):
        warn(note)
    return result
