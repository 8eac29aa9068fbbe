"""A netCDF file as named Datasets and a JSON header: written atomically, read with checks."""

import glob
import json
import os
import shutil
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import xarray as xr

from tdjax.problem.errors import InputError

FORMAT = 1
ROOT = "/"


def destination(name: str, path: str | PathLike[str]) -> Path:
    """The file that a path leads to, once it has proved writable."""
    if not isinstance(path, str | PathLike):
        raise InputError(f"{name}: found {path!r}. Pass a file's name, such as 'run.nc'.")
    file = Path(path).expanduser().resolve()
    if file.exists() and not (file.is_file() and os.access(file, os.W_OK)):
        raise InputError(f"{name}: {path} is not a file that may be written. Choose another.")
    try:
        (probe := _draft(file)).touch()
        probe.unlink()
    except OSError as error:
        raise InputError(
            f"{name}: cannot write in {file.parent} ({error.strerror}). Choose a folder that "
            "exists and that you may write in."
        ) from None
    return file


def occupied(file: Path) -> bool:
    return file.exists() and file.stat().st_size > 0


def write(file: Path, header: dict[str, Any], groups: dict[str, xr.Dataset]) -> None:
    """Whatever happens, `file` is either as it was or complete."""
    text, draft = json.dumps(header), _draft(file)
    stamp = {"tdjax_format": FORMAT, "tdjax": text, "tdjax_crc32": zlib.crc32(text.encode())}
    try:
        for name, group in (groups | {ROOT: groups[ROOT].assign_attrs(stamp)}).items():
            encoding = {
                key: {
                    "fletcher32": True,
                    "zlib": key == "counts",
                    "complevel": int(key == "counts"),
                }
                for key, variable in group.variables.items()
                if variable.ndim and variable.size and variable.dtype.kind in "biuf"
            }
            mode: Any = "a" if draft.exists() else "w"
            group.to_netcdf(draft, mode, group=name, engine="h5netcdf", encoding=encoding)
        with draft.open("r+b") as written:
            os.fsync(written.fileno())
        if file.exists():
            shutil.copymode(file, draft)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def remove_drafts(file: Path) -> None:
    """Those that a killed process left."""
    for draft in file.parent.glob(f".{glob.escape(file.name)}.{'?' * 8}.draft"):
        draft.unlink(missing_ok=True)


@contextmanager
def reading(file: Path) -> Iterator[tuple[dict[str, Any], Callable[[str], xr.Dataset]]]:
    """The header, and a function that loads a group."""
    if not file.is_file():
        raise InputError(f"{file} is not a file. Pass one that save or out=... wrote.")
    with file.open("rb") as stream:  # One handle, as a running job may replace the file.

        def group(name: str) -> xr.Dataset:
            with _blaming(file), xr.open_dataset(stream, group=name, engine="h5netcdf") as opened:
                return opened.load().drop_encoding().drop_attrs()

        with _blaming(file), xr.open_dataset(stream, engine="h5netcdf") as root:
            stamp = root.attrs
            found = int(stamp["tdjax_format"])
        if found > FORMAT:
            raise InputError(
                f"{file} is in format {found}, and this tdjax reads up to format {FORMAT}. "
                "Upgrade tdjax."
            )
        with _blaming(file):
            if zlib.crc32(stamp["tdjax"].encode()) != stamp["tdjax_crc32"]:
                raise OSError("its header fails its checksum")
        yield json.loads(stamp["tdjax"]), group


@contextmanager
def _blaming(file: Path) -> Iterator[None]:
    try:
        yield
    except (AttributeError, LookupError, OSError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            f"{file} is damaged, or is not a tdjax result ({error}). Copy it again, or choose "
            "another file."
        ) from error


def _draft(file: Path) -> Path:
    return file.with_name(f".{file.name}.{uuid.uuid4().hex[:8]}.draft")
