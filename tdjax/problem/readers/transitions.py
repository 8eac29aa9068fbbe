"""What every kind of source becomes: transitions as the file has them, before any policy."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tdjax.problem.model.advice import near
from tdjax.problem.readers.reading import Reading


class Transitions(NamedTuple):
    """Parallel arrays. A `weight` is a probability or a count, and is not yet checked."""

    reading: Reading
    states: Sequence[str]
    source: np.ndarray
    target: np.ndarray
    weight: np.ndarray
    reward: np.ndarray | None = None
    continues: np.ndarray | None = None
    actions: Sequence[str] = ()
    action: np.ndarray | None = None
    ratio: np.ndarray | None = None
    axes: tuple[str, ...] = ()  # an array's layout, which rewards of its shape share
    lacks_targets: bool = False  # whether some endings name no next state

    @property
    def is_counted(self) -> bool:
        """Whether each row of the file is one observed move."""
        return self.reading.kind in ("log", "sequence")

    @property
    def row(self) -> np.ndarray:
        """Each move's row: its state, or state and action. A row's weights must sum to 1."""
        return self.source if self.action is None else self.source * len(self.actions) + self.action

    @property
    def is_complete(self) -> bool:
        """Whether the weights are probabilities that leave nothing out."""
        return not self.is_counted and bool(
            near(np.bincount(self.row, self.weight)[self.row]).all()
        )

    def select(self, which: np.ndarray) -> "Transitions":
        return Transitions(*(x[which] if isinstance(x, np.ndarray) else x for x in self))  # type: ignore[arg-type]


def harmful_gap(row: np.ndarray, weight: np.ndarray, rows_may_be_empty: bool = True) -> int | None:
    """The first NaN that cannot be 0, because its row of probabilities falls short without it."""
    gaps, given = np.isnan(weight), np.nan_to_num(weight)
    if not gaps.any():
        return None
    sums = np.bincount(row, given)
    used = sums[sums > 0]
    whole = 100 if 2 * near(used, 100).sum() >= len(used) else 1
    counts = whole == 1 and given.max() > 1 and (given % 1 == 0).all()
    if counts or not (near(used, whole).any() or sums.max() <= 1):
        return None  # in counts and weights, a gap is a move that was never seen
    short = (sums < whole) & ~near(sums, whole) & ((sums > 0) | (not rows_may_be_empty))
    return int((gaps & short[row]).argmax()) if (gaps & short[row]).any() else None
