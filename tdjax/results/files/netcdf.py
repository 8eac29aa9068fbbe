"""A netCDF file as named Datasets and a JSON header: written atomically, read with checks."""

import io
import json
import os
import uuid
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import h5netcdf
import h5py
import xarray as xr

from tdjax.problem.errors import InputError
from tdjax.results.files import atomic

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer

FORMAT = 2
ROOT = "/"

Header = dict[str, Any]  # a JSON object
GroupReader = Callable[[str], xr.Dataset]  # loads the group of that name


class Foreign(InputError):
    """The file is of another experiment, or is no result at all, so `overwrite` may replace it."""


def revision(file: Path) -> str | None:
    """A word that changes whenever the file is written. None if there is no file."""
    if not atomic.occupied(file):
        return None
    with file.open("rb") as stream:
        try:
            with h5py.File(stream) as opened:
                return str(opened.attrs["tdjax_revision"])
        except (KeyError, OSError, RuntimeError):  # Format 1, or not a result.
            return str(os.fstat(stream.fileno()).st_mtime_ns)


def write(file: Path, header: Header, groups: dict[str, xr.Dataset], replaces: str | None) -> str:
    """Replace that revision of the file, and no other. Returns the new one."""
    text, new = json.dumps(header), uuid.uuid4().hex
    root = groups[ROOT].assign_attrs(
        tdjax_format=FORMAT, tdjax=text, tdjax_crc32=zlib.crc32(text.encode()), tdjax_revision=new
    )
    with (
        atomic.replacing(file, lambda: revision(file) in {replaces, None}) as disk,
        ThreadPoolExecutor(1) as thread,  # Ctrl-C strikes only the main thread, and so not HDF5.
    ):
        thread.submit(_encode, groups | {ROOT: root}, _Shield(disk)).result()
    return new


class _Shield(io.RawIOBase):
    """A stream that hides a failed write from HDF5, which would crash, and keeps the error."""

    def __init__(self, disk: io.FileIO):
        self._disk = disk
        self.failure: OSError | None = None

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._unless_failed(self._disk.seek, offset, whence) or 0

    def readinto(self, buffer: "WriteableBuffer") -> int:
        return self._unless_failed(self._disk.readinto, buffer) or 0

    def truncate(self, size: int | None = None) -> int:
        return self._unless_failed(self._disk.truncate, size) or 0

    def write(self, data: "ReadableBuffer") -> int:
        rest = whole = memoryview(data)
        while rest and not self.failure:  # A disk that is filling up takes only a part.
            rest = rest[self._unless_failed(self._disk.write, rest) :]
        return len(whole)

    def _unless_failed(
        self, operation: Callable[..., int | None], *arguments: object
    ) -> int | None:
        try:
            return None if self.failure else operation(*arguments)
        except OSError as error:
            self.failure = error
            return None


def _encode(groups: dict[str, xr.Dataset], stream: _Shield) -> None:
    try:
        with h5netcdf.File(stream, "w", decode_vlen_strings=True) as opened:
            for name, group in groups.items():
                encoding = {
                    key: {
                        "fletcher32": True,
                        "zlib": key == "counts",
                        "complevel": int(key == "counts"),
                    }
                    for key, variable in group.variables.items()
                    if variable.ndim and variable.size and variable.dtype.kind in "biuf"
                }
                store = xr.backends.H5NetCDFStore(opened, group=name, mode="w")
                group.dump_to_store(store, encoding=encoding)
    finally:
        if stream.failure:  # It is also the cause of any error that HDF5 has raised since.
            raise stream.failure from None


@contextmanager
def reading(file: Path) -> Iterator[tuple[Header, GroupReader]]:
    """The header with its `format`, and a function that loads a group."""
    if not file.is_file():
        raise InputError(f"{file} is not a file. Pass one that save or out=... wrote.")
    with file.open("rb") as stream:  # One handle, as a running job may replace the file.
        header = _header(file, stream)
        with _blaming(file):
            opened = h5netcdf.File(stream, decode_vlen_strings=True)

        def group(name: str) -> xr.Dataset:
            with _blaming(file):
                store = xr.backends.H5NetCDFStore(opened, group=name, mode="r")
                loaded = xr.decode_cf(store).load().drop_encoding()
            loaded.attrs = {}
            return loaded

        with opened:
            yield header, group


def _header(file: Path, stream: BinaryIO) -> Header:
    with _blaming(file, Foreign), h5py.File(stream) as opened:
        stamp = dict(opened.attrs)
        found = int(stamp["tdjax_format"].item())
    if found > FORMAT:
        raise InputError(
            f"{file} is in format {found}, and this tdjax reads up to format {FORMAT}. "
            "Upgrade tdjax."
        )
    with _blaming(file):
        if zlib.crc32(stamp["tdjax"].encode()) != stamp["tdjax_crc32"]:
            raise OSError("its header fails its checksum")
    return json.loads(stamp["tdjax"]) | {"format": found}


@contextmanager
def _blaming(file: Path, refusal: type[InputError] = InputError) -> Iterator[None]:
    """Turns whatever a damaged file makes the libraries raise into one message."""
    try:
        yield
    except (AttributeError, LookupError, OSError, RuntimeError, TypeError, ValueError) as error:
        raise refusal(
            f"{file} is damaged, or is not a tdjax result ({error}). Copy it again, delete it, "
            "or choose another file."
        ) from error
