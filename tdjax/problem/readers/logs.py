"""The order of a log: where its episodes end, and which row follows which."""

from dataclasses import replace

import numpy as np

from tdjax.problem.errors import InputError
from tdjax.problem.readers.cells import TRUTH
from tdjax.problem.readers.labels import distinct
from tdjax.problem.readers.sheet import Sheet

FLAGS = ("terminated", "done", "truncated")
_FLAG_VALUES = TRUTH | {"0": "0", "1": "1", "f": "0", "t": "1"}


def endings(sheet: Sheet, at: dict[str, int]) -> np.ndarray:
    """The rows that stop the bootstrap: those that terminate, and never those cut short."""
    terminated, done, truncated = (_flag(sheet, at.get(role)) for role in FLAGS)
    if "terminated" in at:
        return terminated
    return done & ~truncated if done[truncated].all() else done  # `done` may mean "either"


def paired(sheet: Sheet, at: dict[str, int]) -> Sheet:
    """The rows of a sequence that are moves, with the next state in a new last column."""
    unit = np.zeros(len(sheet.body), dtype=np.int64)
    if "unit" in at:
        units = sheet.labelled(at["unit"])
        unit = units.codes(distinct(units.labels), sheet.name)
    time = _times(sheet, at["time"]) if "time" in at else np.arange(len(unit))
    order = np.lexsort((time, unit))
    sheet, unit, time = sheet.rows(order), unit[order], time[order]
    follows = np.append(np.diff(unit) == 0, False)
    if "time" in at:
        _check_steps(sheet, at["time"], time, np.flatnonzero(follows))
    follows &= ~np.any([_flag(sheet, at.get(role)) for role in FLAGS], axis=0)
    if not (moves := follows | endings(sheet, at)).any():
        raise InputError(f"{sheet.name}: no row is followed by another of its unit. Check columns.")
    after = np.where(follows, np.roll(sheet.body[:, at["state"]], -1), "")
    header = sheet.header and [*sheet.header, sheet.header[at["state"]]]
    return replace(sheet, header=header, body=np.column_stack([sheet.body, after])).rows(moves)


def _flag(sheet: Sheet, column: int | None) -> np.ndarray:
    if column is None:
        return np.zeros(len(sheet.body), dtype=bool)
    words, of_row, _ = sheet.labelled(column)
    for k, word in enumerate(words):
        if word.casefold() not in _FLAG_VALUES:
            place = sheet.where(int(np.argmax(of_row == k)), column)
            raise InputError(f'{place}: found "{word}". Write 0 or 1, false or true, no or yes.')
    return np.array([_FLAG_VALUES[word.casefold()] == "1" for word in words], dtype=bool)[of_row]


def _times(sheet: Sheet, column: int) -> np.ndarray:
    if column not in sheet.text:
        return sheet.filled(sheet.places[:, column], [column])
    import pandas as pd

    dates = pd.to_datetime(sheet.labels(column), format="ISO8601", errors="coerce", utc=True)
    if dates.hasnans:
        raise InputError(
            f"{sheet.where(dates.isna().argmax(), column)}: a time is a number or a date such as "
            "2024-01-31. If the rows are in order already, leave time out of columns."
        )
    return dates.tz_localize(None).to_numpy()


def _check_steps(sheet: Sheet, column: int, time: np.ndarray, rows: np.ndarray) -> None:
    """Each of `rows` must be one step before the next. Dates need not be evenly spaced."""
    steps = (time[rows + 1] - time[rows]).astype(float)
    if (steps == 0).any():
        raise InputError(
            f"{sheet.where(rows[steps.argmin()] + 1, column)}: this time comes twice. If the table "
            "follows several units or episodes, add the unit to columns."
        )
    if time.dtype == float and rows.size and not np.allclose(steps, steps.min()):
        raise InputError(
            f"{sheet.where(rows[steps.argmax()] + 1, column)}: the time jumps by {steps.max():g}, "
            f"and elsewhere by {steps.min():g}. If rows are missing, make each unbroken stretch a "
            "unit. If each row follows the one above it, leave time out of columns."
        )
