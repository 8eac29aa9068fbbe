"""From what the user names (a file, an array in a file, a DataFrame) to a sheet or an array."""

import os
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tdjax.problem.errors import InputError
from tdjax.problem.readers import binary
from tdjax.problem.readers.binary import Stored
from tdjax.problem.readers.cells import keyword
from tdjax.problem.readers.sheet import from_frame, from_rows
from tdjax.problem.readers.text import read_rows
from tdjax.problem.states import is_pandas, listing


class Wanted(NamedTuple):
    """What an argument needs, and so which of a file's arrays it may mean."""

    argument: str
    fits: Callable[[tuple[int, ...]], bool]
    names: Collection[str]  # what such an array is usually called
    plausible: Callable[[str, Stored], bool] | None = None  # settles a tie


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def split(source: Any) -> tuple[Path, str | None]:
    """The file and the array that "model.npz:P" names. A colon may also be part of a path."""
    file, _, array = os.fspath(source).rpartition(":")
    if Path(file).suffix.lower() in (".npz", ".mat"):
        return Path(file).expanduser(), array
    return Path(source).expanduser(), None


def arrays_in(source: Any) -> dict[str, Stored]:
    """The named arrays in the file that `source` refers to, if it is such a file."""
    path = split(source)[0] if is_path(source) else Path()
    if path.suffix.lower() not in (".npz", ".mat") or not path.is_file():
        return {}
    return {name: stored for name, stored in binary.contents(path).items() if name}


def load(
    source: Any,
    wanted: Wanted,
    states: Sequence[str] | None = None,
    model: Any = None,
    decimal_comma: bool = False,
) -> Any:
    """A `Sheet` or an array. `source` may be the bare name of an array in the file `model`."""
    if is_pandas(source):
        return from_frame(source, wanted.argument)
    if not is_path(source):
        return source
    path, array = split(source)
    beside = arrays_in(model)
    if source in beside:
        return beside[source].load()
    if not path.is_file():
        raise InputError(
            f'{wanted.argument}: there is no file "{path}". Check the path'
            + (f", or name one of the model's arrays: {catalogue(beside)}." if beside else ".")
        )
    if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise InputError(f"{wanted.argument}: {path} is a workbook. Save its sheet as CSV.")
    if path.suffix.lower() in binary.FORMATS:
        return _choose(binary.contents(path), array, path, wanted)
    try:
        return from_rows(read_rows(path, decimal_comma), states)
    except OSError as error:
        raise InputError(f"{wanted.argument}: {path} cannot be read: {error.strerror}.") from None


def catalogue(arrays: dict[str, Stored]) -> str:
    return listing([f"{name} {stored.shape}" for name, stored in arrays.items()], most=20)


def _choose(arrays: dict[str, Stored], name: str | None, path: Path, wanted: Wanted) -> Any:
    if name is None and len(arrays) == 1:
        (name,) = arrays
    if name in arrays:
        return arrays[name].load()
    fitting = [key for key, stored in arrays.items() if wanted.fits(stored.shape)]
    if name is None:
        fitting = [key for key in fitting if keyword(key) in wanted.names] or fitting
        if len(fitting) > 1 and wanted.plausible:
            fitting = [key for key in fitting if wanted.plausible(key, arrays[key])] or fitting
        if len(fitting) == 1:
            return arrays[fitting[0]].load()
    problem = f'no array "{name}"' if name else f"{len(fitting) or 'no'} arrays that could be meant"
    example = next(iter(fitting or arrays), "NAME")
    raise InputError(
        f"{wanted.argument}: {path} has {problem}. It holds {catalogue(arrays) or 'no numbers'}. "
        f'Name one, as in "{path}:{example}".'
    )
