"""The arrays in .npy, .npz, .mat and .mtx files. Sizes are checked before anything is loaded."""

import io
import math
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.lib import format as npy
from scipy import sparse

from tdjax.problem.algebra import Matrix, is_sparse
from tdjax.problem.errors import InputError
from tdjax.problem.model.validation import MAX_STATES
from tdjax.problem.readers.cells import numbers
from tdjax.problem.readers.sheet import Sheet
from tdjax.problem.readers.text import read_text

MAX_ENTRIES = 250_000_000  # stored in one array: 2 GB of float64
_MAT_NUMBERS = ("double", "single", "int", "uint", "logical", "sparse")
_DECIMAL = r"-?+[0-9]++\.?+[0-9]*+(?:[eE][-+]?+[0-9]++)?+"

Loaded: TypeAlias = Matrix | list[Matrix] | Sheet  # A list has a matrix for each action.


class Stored(NamedTuple):
    """An array, or a table of cells, that is still in its file."""

    shape: tuple[int, ...]
    load: Callable[[], Loaded]
    is_table: bool = False


def contents(path: Path) -> dict[str, Stored]:
    """A file's arrays by name. The only array of a format without names is called ""."""
    with refusing(path):
        found = FORMATS[path.suffix.lower()](path)
    return {name: Stored(s.shape, partial(_load, path, s.load)) for name, s in found.items()}


@contextmanager
def refusing(path: Path) -> Iterator[None]:
    """Turn any failure to parse `path` into an `InputError` that names it."""
    try:
        yield
    except InputError:
        raise
    except _Refusal as error:
        raise InputError(f"{path}: {error}") from None
    except Exception as error:  # each parser has its own ways to fail on a damaged file
        raise InputError(
            f"{path} is cut short, damaged or not a {path.suffix} file ({error}). Save it again."
        ) from error


class _Refusal(Exception):
    """What is wrong with a file, before `refusing` adds its name."""


def _load(path: Path, load: Callable[[], Any]) -> Loaded:
    with refusing(path):
        array = load()
        if isinstance(array, list):  # a MATLAB cell array: a matrix for each action
            return [sparse.csr_array(_real(matrix)) for matrix in array]
        return _real(array)


def _real(array: Matrix) -> Matrix:
    if array.dtype.kind not in "biuf":
        raise _Refusal(f"holds {array.dtype} values. They must be real numbers.")
    if is_sparse(array):
        _check_size(array.nnz, array.shape)
        if hasattr(array, "check_format"):
            array.check_format()
        return sparse.csr_array(array, dtype=float)
    return array.astype(float, copy=False)


def _check_size(entries: int, shape: tuple[int, ...] = ()) -> None:
    if entries > MAX_ENTRIES:
        raise _Refusal(
            f"its header claims {entries:,} entries, past the limit of {MAX_ENTRIES:,}. "
            "If that is right and most are zeros, save it as a sparse matrix."
        )
    if max(shape, default=0) > MAX_STATES:
        raise _Refusal(f"its header claims shape {shape}, past the limit of {MAX_STATES:,} states.")


def _npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    read = (
        npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    )
    shape, _, dtype = read(file)
    return shape, dtype


def _read_npy(file: IO[bytes], size: int) -> np.ndarray:
    shape, dtype = _npy_header(file)
    if dtype.hasobject:
        raise _Refusal(
            "holds pickled Python objects, which could run code and are never loaded. Save plain "
            "numbers with numpy.save, or a sparse matrix with scipy.sparse.save_npz."
        )
    _check_size(math.prod(shape))
    if (needed := math.prod(shape) * dtype.itemsize) > size - file.tell():
        raise EOFError(f"shape {shape} needs {needed:,} bytes, found {size - file.tell():,}")
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def _npy(path: Path) -> dict[str, Stored]:
    with path.open("rb") as file:
        array = _read_npy(file, path.stat().st_size)
    return {"": Stored(array.shape, lambda: array)}


def _npz(path: Path) -> dict[str, Stored]:
    def load(member: zipfile.ZipInfo) -> np.ndarray:
        with zipfile.ZipFile(path) as archive, archive.open(member) as file:
            return _read_npy(file, member.file_size)

    found = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if member.filename.endswith(".npy"):
                with archive.open(member) as file:
                    shape, _ = _npy_header(file)
                found[member.filename.removesuffix(".npy")] = Stored(shape, partial(load, member))
    if not {"format", "shape", "data"} <= found.keys():  # as `sparse.save_npz` writes
        return found
    for part in found.values():
        _check_size(math.prod(part.shape))
    shape = tuple(np.asarray(found["shape"].load()).tolist())
    _check_size(0, shape)
    return {"": Stored(shape, partial(sparse.load_npz, path))}


def _mat(path: Path) -> dict[str, Stored]:
    from scipy.io import loadmat, matlab, whosmat

    def load(name: str, shape: tuple[int, ...], kind: str) -> Matrix:
        _check_size(0 if kind in ("sparse", "logical") else math.prod(shape), shape)
        return loadmat(path, variable_names=[name], spmatrix=False)[name]

    if matlab.matfile_version(str(path))[0] == 2:
        raise _Refusal("MATLAB's format 7.3 is not read. Save it again with save(..., '-v7').")
    found = {}
    for name, shape, kind in whosmat(path):
        if kind.startswith(_MAT_NUMBERS):
            found[name] = Stored(shape, partial(load, name, shape, kind))
        elif kind in ("cell", "struct"):
            found |= _mat_parts(name, load(name, shape, kind))
    return found


def _mat_parts(name: str, value: np.ndarray) -> dict[str, Stored]:
    """The arrays in a struct's fields, or the matrices of a cell array as one."""
    if value.dtype.names and value.size == 1:
        parts = (_mat_parts(f"{name}.{field}", value[field].item()) for field in value.dtype.names)
        return {key: stored for part in parts for key, stored in part.items()}
    if value.dtype == object:
        cells = list(value.flat)
        if len({cell.shape for cell in cells}) == 1 and cells[0].dtype.kind in "biuf":
            return {name: Stored((len(cells), *cells[0].shape), lambda: cells)}
    return {name: Stored(value.shape, lambda: value)} if value.dtype.kind in "biuf" else {}


def _mtx(path: Path) -> dict[str, Stored]:
    from scipy.io import mminfo, mmread

    text = read_text(path).replace("\r", "\n").replace("\t", " ")
    banner, size, body = re.split(r"^ *(\d.*)\n", text + "\n", maxsplit=1, flags=re.MULTILINE)
    head = banner.strip().partition("\n")[0] + f"\n{size}\n"
    rows, columns, entries, layout, field, _ = mminfo(io.BytesIO(head.encode()))
    _check_size(entries, (rows, columns))
    if layout == "coordinate" and entries > body.count("\n"):
        raise EOFError(f"its header claims {entries:,} entries")
    if field == "complex":
        raise _Refusal("holds complex values. They must be real numbers.")

    # SciPy stops reading a number at the first character that it does not expect.
    fields = ["[0-9]++"] * 2 * (layout == "coordinate") + [_DECIMAL] * (field != "pattern")
    if not re.fullmatch(rf" *+(?:{' ++'.join(fields)} *+\n\s*+)*+", body):
        cells = [row for row in map(str.split, body.split("\n")) if row]
        if odd := [row for row in cells if len(row) != len(fields)]:
            raise _Refusal(
                f'"{" ".join(odd[0])}" must be {len(fields)} numbers, as the header says.'
            )
        values = numbers(np.array(cells, dtype=object), lambda _: str(path), decimal=".")
        body = "".join(" ".join(f"{x:.17g}" for x in row) + "\n" for row in values)
    data = (re.sub("(?i)integer", "real", head, count=1) + body).encode()
    return {"": Stored((rows, columns), lambda: mmread(io.BytesIO(data), spmatrix=False))}


FORMATS = {".npy": _npy, ".npz": _npz, ".mat": _mat, ".mtx": _mtx}
