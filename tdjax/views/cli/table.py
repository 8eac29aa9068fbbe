"""The option --table, which writes what a command prints as a table."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import tdjax
from tdjax.problem.errors import InputError
from tdjax.problem.paths import user_path
from tdjax.views.cli.output import shown

if TYPE_CHECKING:
    from tdjax.views.estimates import Estimates


class TableFile(NamedTuple):
    """The file of --table. Without that option, its methods write nothing."""

    path: Path | None
    overwrite: bool

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """From a command's options, by name. The file is checked now, so that no work is wasted."""
        if given["table"] is None:
            return cls(None, False)
        from tdjax.views.tables import files

        path = files.destination("table", given["table"], given["overwrite"])
        if given.get("out") and path == user_path(given["out"]).resolve():
            raise InputError(f"table: {given['table']!r} is also --out. Choose another name.")
        return cls(path, given["overwrite"])

    @property
    def is_csv(self) -> bool:
        return self.path is not None and self.path.suffix.lower() == ".csv"

    def write(
        self,
        estimate: "Estimates | Sequence[Estimates]",
        notes: Sequence[str] = (),
        across: str | None = None,
    ) -> None:
        """Write an estimate as `tdjax.table` does."""
        if self.path:
            tdjax.table(estimate, self.path, across=across, notes=notes, overwrite=self.overwrite)

    def write_rows(
        self, headers: Sequence[str], rows: Iterable[Sequence[object]], notes: Sequence[str] = ()
    ) -> None:
        """Write plain rows, which have no limits or coordinates."""
        if not self.path:
            return
        import pandas as pd

        from tdjax.views.tables import cells, files, spreadsheet

        if self.is_csv:
            text = spreadsheet.stamped([pd.DataFrame([*rows], columns=[*headers])], notes)
        else:
            head, *body = ([[shown(value)] for value in row] for row in (headers, *rows))
            table = cells.Table(head, body, len(head), [[note] for note in notes])
            text = files.WRITERS[files.kind(self.path)]([table])
        files.write(self.path, text)
