"""From what the user names (a file, a part of a file, a DataFrame) to a sheet or an array."""

import math
import os
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, TypeGuard

import numpy as np

from tdjax.problem.algebra import MatrixLike
from tdjax.problem.arrays import is_pandas
from tdjax.problem.errors import InputError, listing
from tdjax.problem.paths import FilePath, user_path
from tdjax.problem.readers import binary, documents
from tdjax.problem.readers.binary import Loaded, Stored
from tdjax.problem.readers.roles import keyword, role_of
from tdjax.problem.readers.sheet import Sheet, from_frame, from_rows
from tdjax.problem.readers.text import read_rows

Source: TypeAlias = FilePath | MatrixLike  # a file, a part of one, a pandas object or an array

# What the array or sheet for each argument is usually called.
USUAL = {
    "source": {"p", "transition", "transitions", "transitionmatrix"},
    "policy": {"policy", "pi"},
    "features": {"features", "feature", "phi", "x"},
    "law": {"restart", "start", "initial", "d0", "mu0", "p0"},
}
_WITH_PARTS = {".npz", ".mat", *documents.FORMATS}


class Wanted(NamedTuple):
    """What an argument needs, and so which of a file's parts it may mean."""

    argument: str
    fits: Callable[[tuple[int, ...]], bool]
    purpose: str  # "rewards", or a key of USUAL
    plausible: Callable[[Stored], bool] | None = None  # chooses between parts that fit
    names: Collection[str] = ()  # if any, only such a name picks one of several parts


def is_path(source: object) -> TypeGuard[FilePath]:
    return isinstance(source, str | os.PathLike)


def purpose(name: str) -> str | None:
    """What a part or a column of this name is for."""
    usual = (key for key, names in USUAL.items() if _word(name) in names)
    return "rewards" if role_of(_word(name)) == "reward" else next(usual, None)


def _word(name: str) -> str:
    """The keyword of a part's name, without that of any struct that it is a field of."""
    return keyword(name.rpartition(".")[2])


def split(source: FilePath) -> tuple[Path, str | None]:
    """The file and the part that "model.npz:P" names. A colon may also be part of a path."""
    file, _, part = os.fspath(source).rpartition(":")
    if Path(file).suffix.lower() in _WITH_PARTS:
        return user_path(file), part
    return user_path(source), None


def is_matlab(source: object) -> bool:
    return is_path(source) and split(source)[0].suffix.lower() == ".mat"


def parts_of(source: object, states: Sequence[str] | None = None) -> dict[str, Stored]:
    """The named arrays or sheets in the file that `source` refers to, if it is such a file."""
    path = split(source)[0] if is_path(source) else Path()
    if path.suffix.lower() not in _WITH_PARTS or not path.is_file():
        return {}
    return {name: stored for name, stored in _contents(path, states).items() if name}


def load(
    source: object,
    wanted: Wanted,
    states: Sequence[str] | None = None,
    model: object = None,
    decimal_comma: bool = False,
) -> Any:
    """A file or a pandas object as a `Sheet` or an array. Anything else is returned unchecked.

    `source` may be the bare name of a part of the file `model`.
    """
    if is_pandas(source):
        return from_frame(source, wanted.argument, states)
    if not is_path(source):
        return source
    path, part = split(source)
    beside = {} if path.is_file() and path.suffix else parts_of(model, states)
    if named := _called(str(source), beside):
        return beside[named].load()
    if not path.is_file():
        raise InputError(
            f'{wanted.argument}: there is no file "{path}". Check the path'
            + (f", or name one of the model's arrays: {catalogue(beside)}." if beside else ".")
        )
    if path.suffix.lower() == ".nc":
        raise InputError(
            f"{wanted.argument}: {path} is a netCDF file, which is read only as a result. Open a "
            "result with tdjax.load, or print it with `tdjax merge`."
        )
    try:
        if path.suffix.lower() in binary.FORMATS.keys() | documents.FORMATS.keys():
            return _choose(_contents(path, states), part, path, wanted)
        return from_rows(read_rows(path, decimal_comma), states)
    except OSError as error:
        raise InputError(f"{wanted.argument}: {path} cannot be read: {error.strerror}.") from None


def catalogue(parts: dict[str, Stored]) -> str:
    """The parts' names and shapes, for a message."""
    return listing([f"{name} {stored.shape}" for name, stored in parts.items()], most=20)


def _contents(path: Path, states: Sequence[str] | None) -> dict[str, Stored]:
    read = documents.FORMATS.get(path.suffix.lower())
    return read(path, states) if read else binary.contents(path)


def _called(name: str, parts: Collection[str]) -> str | None:
    """The part of this name, or the only struct's field of it."""
    fields = [key for key in parts if key.endswith(f".{name}")]
    return name if name in parts else fields[0] if len(fields) == 1 else None


def _log(parts: dict[str, Stored], path: Path) -> Sheet | None:
    """Vectors of one length as the columns of a table, which is how replay buffers are saved."""
    size = max((max(stored.shape, default=0) for stored in parts.values()), default=0)
    columns = {key: stored for key, stored in parts.items() if math.prod(stored.shape) == size}
    if len(columns) < 2 or size < 2:
        return None
    body = np.column_stack(
        [np.asarray(stored.load(), object).ravel() for stored in columns.values()]
    )
    return Sheet(str(path), list(columns), body, np.arange(1, size + 1))


def _only_one_called(wanted: Wanted, parts: dict[str, Stored], path: Path) -> Stored:
    if len(meant := [key for key in parts if _word(key) in wanted.names]) != 1:
        raise InputError(
            f"{wanted.argument}: {path} holds {catalogue(parts) or 'no numbers'}. Name the one "
            f'that is meant, as in "{path}:NAME".'
        )
    return parts[meant[0]]


def _choose(parts: dict[str, Stored], name: str | None, path: Path, wanted: Wanted) -> Loaded:
    """The part that is named, or else the only one that could be `wanted`."""
    if name is None and len(parts) == 1:
        return next(iter(parts.values())).load()
    if name and (named := _called(name, parts)):
        return parts[named].load()
    if name is None and wanted.names:
        return _only_one_called(wanted, parts, path).load()
    fitting = [key for key, stored in parts.items() if stored.is_table or wanted.fits(stored.shape)]
    if name is None:
        meant = [key for key in fitting if purpose(key) == wanted.purpose]
        fitting = meant or [key for key in fitting if purpose(key) is None]
        if len(fitting) > 1 and wanted.plausible:
            fitting = [key for key in fitting if wanted.plausible(parts[key])] or fitting
        if len(fitting) == 1:
            return parts[fitting[0]].load()
        if not fitting and wanted.purpose == "source" and (log := _log(parts, path)):
            return log
    problem = f'no array "{name}"' if name else f"{len(fitting) or 'no'} arrays that could be meant"
    example = next(iter(fitting or parts), "NAME")
    raise InputError(
        f"{wanted.argument}: {path} has {problem}. It holds {catalogue(parts) or 'no numbers'}. "
        f'Name one, as in "{path}:{example}".'
    )
