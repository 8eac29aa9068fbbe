"""The unfinished work in a file of format 1, as today's tasks.

That format numbers its tasks in the order in which they began, and lists those that were paused.
Their state cannot be used, so they begin again, and report only the checkpoints that are missing.
"""

from collections.abc import Iterator
from itertools import chain, zip_longest

from tdjax.engine.experiment import Experiment
from tdjax.engine.job import Place
from tdjax.engine.tasks import Task
from tdjax.results.files.netcdf import Header

GROUP, SPARSE_COST = 16, 16  # as the format fixes them


def tasks_left(header: Header, experiment: Experiment) -> list[Task]:
    runs, paused = range(*header["runs"]), {number: after for number, after, _ in header["paused"]}
    queues = [
        [
            Task(group, runs[k : k + cut["runs"]])
            for group in groups
            for k in range(0, len(runs), cut["runs"])
        ]
        for groups, cut in zip(_parts(experiment), header["cuts"], strict=True)
    ]
    in_turn = filter(None, chain.from_iterable(zip_longest(*queues)))
    return [
        task._replace(reported=paused.get(number, -1))
        for number, task in enumerate(in_turn)
        if number in paused or number >= header["begun"]
    ]


def _parts(experiment: Experiment) -> Iterator[list[Place]]:
    """A part is one method on one chain, with one sparse matrix or with groups of dense ones."""
    facts, matrices = experiment.facts[0], range(experiment.grid[1])
    is_sparse = all(SPARSE_COST * (x.phi != 0).sum(axis=1).max() < x.dim for x in facts)
    size = -(-len(matrices) // -(-len(matrices) // GROUP))
    for index, by_method in enumerate(experiment.rules):
        first = 0
        for rule, *_ in by_method:
            variants = range(first, first := first + len(rule.scale))
            if is_sparse and rule.transform is None and "proof" not in experiment.record:
                yield from ([Place(index, matrices[k : k + 1], variants)] for k in matrices)
            else:
                yield [Place(index, matrices[k : k + size], variants) for k in matrices[::size]]
