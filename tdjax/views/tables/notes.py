"""What stands below a table, and the marks in its cells that point there."""

from collections.abc import Iterator
from itertools import count, product
from string import ascii_lowercase

import numpy as np
import xarray as xr

from tdjax.views.estimates import SENTENCES, Index, item, ordered, points
from tdjax.views.tables.cells import Cell, Mark, first_word, listed, named

FLAGS = {  # the coordinates that call for a note where they have this value
    "interim": (True, "the method is tuned for the last step, and would run differently to this"),
    "exact": (False, "the limits are approximate"),
    "at_limit": (True, "at an end of the range that was searched"),
}
SPOKEN_FOR = {*SENTENCES, *FLAGS, "diverged", "estimator", "confidence"}


class Notes:
    """What a reader must know about the cells. A note that holds for all of them needs no mark."""

    def __init__(self, dataset: xr.Dataset, fixed: dict[str, xr.DataArray]):
        self.dataset, self.fixed = dataset, fixed
        self.coords = {str(name): x.compute().variable for name, x in dataset.coords.items()}
        by_cell = [self._of(at) for at in points(dataset, ordered(dataset))]
        found = dict.fromkeys(note for notes in by_cell for note in notes)
        self.general = [note for note in found if all(note in notes for notes in by_cell)]
        marked = (note for note in found if note not in self.general)
        self.marks = dict(zip(marked, _letters(), strict=False))

    def on(self, at: Index) -> Cell:
        marks = ",".join(self.marks[note] for note in self._of(at) if note in self.marks)
        diverged = item(self.coords["diverged"], at) if "diverged" in self.coords else 0
        return [Mark(marks)] * bool(marks) + [f" ({diverged:,.0f} diverged)"] * (diverged > 0)

    def lines(self) -> list[Cell]:
        order = sorted(
            self.fixed, key=lambda name: (name != "statistic", name != "estimand", name == "runs")
        )
        parts = [named(name, first_word(self.fixed[name])) for name in order]
        about = listed([part for part in parts if part != ["quantile"]])  # Its level says so.
        first = [*about, ". "] if about else []
        if "confidence" in self.coords and "lower" in self.dataset:
            levels = " or ".join(f"{100 * x:.10g}%" for x in np.unique(self.coords["confidence"]))
            first.append(f"Brackets hold {levels} confidence limits. ")
        if "estimator" in self.coords and (used := {*self.coords["estimator"].data.flat} - {""}):
            first.append(f"Estimated by {', '.join(sorted(used))}. ")
        first += [f"Throughout, {note.rstrip('.')}. " for note in self.general]
        marked = [[Mark(mark), f" {note.rstrip('.')}."] for note, mark in self.marks.items()]
        return [first] * bool(first) + marked

    def _of(self, at: Index) -> list[str]:
        here = {x: item(self.coords[x], at) for x in (*SENTENCES, *FLAGS) if x in self.coords}
        if "estimator" in self.coords and not item(self.coords["estimator"], at):
            here.pop("exact", None)  # Nothing was estimated, so there are no limits to speak of.
        flagged = [note for name, (value, note) in FLAGS.items() if here.get(name) == value]
        return flagged + [x for name in SENTENCES if isinstance(x := here.get(name), str) and x]


def _letters() -> Iterator[str]:
    return ("".join(x) for size in count(1) for x in product(ascii_lowercase, repeat=size))
