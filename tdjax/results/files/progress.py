"""Unfinished work as JSON and arrays, and back."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from tdjax.engine.experiment import Experiment
from tdjax.engine.job import Place
from tdjax.engine.tasks import Bookmark, Task
from tdjax.results.files import format_1
from tdjax.results.files.netcdf import GroupReader, Header
from tdjax.results.samples import Samples
from tdjax.results.summary.summary import Summary
from tdjax.version import __version__


class Unfinished(NamedTuple):
    """Some runs on their way to the horizon."""

    runs: range
    tally: Samples | Summary  # what they have reported so far
    bookmark: Bookmark | None = None  # the tasks that are left; None before any has begun
    updates: int = 0  # made so far, for the progress bar


def begun(experiment: Experiment, runs: range, exact: bool) -> Unfinished:
    return Unfinished(runs, Samples(experiment, runs) if exact else Summary(experiment, [runs]))


def stored(work: Unfinished) -> tuple[Header, dict[str, xr.Dataset]]:
    """The work as a header and groups. The carries' many small arrays go end to end, as bytes."""
    assert work.bookmark is not None
    tasks = [
        {
            "chain": task.place.chain,
            "spans": [[span.start, span.stop] for span in (*task.place[1:], task.runs)],
            "reported": task.reported,
            "done": task.done,
            "carries": [(x.dtype.str, x.shape) for x in task.carries or ()],
        }
        for task in work.bookmark
    ]
    header = {
        "runs": [work.runs.start, work.runs.stop],
        "exact": isinstance(work.tally, Samples),
        "updates": work.updates,
        "version": __version__,
        "tasks": tasks,
    }
    joined = b"".join(x.tobytes() for task in work.bookmark for x in task.carries or ())
    carries = xr.Dataset({"bytes": ("byte", np.frombuffer(joined, np.uint8))})
    return header, {"unfinished": work.tally.state(), "carries": carries}


def restored(header: Header, group: GroupReader, experiment: Experiment) -> Unfinished:
    work = begun(experiment, range(*header["runs"]), header["exact"])
    work.tally.restore(group("unfinished"))
    if "tasks" in header:
        tasks = _tasks(header, group("carries")["bytes"].to_numpy())
    else:
        tasks = format_1.tasks_left(header, experiment)
    return work._replace(bookmark=tasks, updates=header["updates"])


def _tasks(header: Header, joined: np.ndarray) -> list[Task]:
    """Another version's carries may mean something else, so its runs in mid-course begin again."""
    tasks, offset = [], 0
    for each in header["tasks"]:
        carries = []
        for dtype, shape in each["carries"]:
            carries.append(array := np.ndarray(shape, dtype, joined, offset).copy())
            offset += array.nbytes
        matrices, variants, runs = (range(*span) for span in each["spans"])
        place = Place(each["chain"], matrices, variants)
        task = Task(place, runs, each["reported"], each["done"], carries or None)
        tasks.append(task if header["version"] == __version__ else task.afresh())
    return tasks
