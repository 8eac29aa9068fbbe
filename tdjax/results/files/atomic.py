"""Replacing a file in one step, safely against a kill, a full disk and other jobs, with no lock.

Each writer makes a draft, deletes all other drafts, checks that the file is the one it read, and
renames its draft over it. Of two writers that overlap, one deletes the other's draft or sees the
other's file, so neither replaces work that it has not seen. That holds where `flock` fails, and a
killed writer leaves nothing that blocks the next.
"""

import glob
import io
import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from tdjax.problem.errors import InputError
from tdjax.problem.paths import FilePath, user_path


class Overtaken(InputError):
    """Something else wrote the file meanwhile."""


def destination(name: str, path: FilePath) -> Path:
    """The file that a path leads to, once it has proved writable."""
    if not isinstance(path, str | PathLike):
        raise InputError(f"{name}: found {path!r}. Pass a file's name, such as 'run.nc'.")
    file = user_path(path).resolve()
    if file.exists() and not (file.is_file() and os.access(file, os.W_OK)):
        raise InputError(f"{name}: {path} is not a file that may be written. Choose another.")
    try:
        (probe := _hidden(file, "probe")).touch()
        probe.unlink()
    except OSError as error:
        raise InputError(
            f"{name}: cannot write in {file.parent} ({error.strerror}). Choose a folder that "
            "exists and that you may write in."
        ) from None
    return file


def occupied(file: Path) -> bool:
    return file.exists() and file.stat().st_size > 0


def require_space(name: str, file: Path, size: int) -> None:
    """Refuse a job whose file of `size` bytes could never be saved, before it begins."""
    needed = f"{name}: {file} needs {size / 1e6:,.1f} MB"
    remedy = "Make room, choose another disk, or ask for fewer runs or checkpoints."
    disk = shutil.disk_usage(file.parent)
    # Some network drives report no sizes, and a killed job's draft is about to free its space.
    if disk.total and disk.free < size and not _drafts(file):
        raise InputError(f"{needed}, and its disk has {disk.free / 1e6:,.1f} MB free. {remedy}")
    try:
        with tempfile.TemporaryFile(dir=file.parent) as probe:
            probe.truncate(size)  # This meets a limit on a file's size, and writes nothing.
    except OSError as error:
        raise InputError(f"{needed}, which is refused ({error.strerror}). {remedy}") from None


@contextmanager
def replacing(file: Path, unchanged: Callable[[], bool]) -> Iterator[io.FileIO]:
    """Yields a stream for the new bytes. Whatever happens, `file` is as it was, or complete.

    `unchanged` says whether the file is still the one that the caller read.
    """
    draft = _hidden(file, "draft")
    overtaken = Overtaken(f"Something else wrote {file} meanwhile.")
    if not unchanged():  # Give way at once, and leave the winner's draft alone.
        raise overtaken
    disk = draft.open("x+b", buffering=0)
    try:
        with disk:
            for other in _drafts(file) - {draft}:
                other.unlink(missing_ok=True)
            yield disk
            os.fsync(disk.fileno())
        if file.exists():
            shutil.copymode(file, draft)
        if not unchanged():
            raise overtaken
        draft.replace(file)
    except OSError:
        if draft.exists():
            raise
        raise overtaken from None
    finally:
        draft.unlink(missing_ok=True)


def _drafts(file: Path) -> set[Path]:
    return set(file.parent.glob(f".{glob.escape(file.name)}.{'?' * 8}.draft"))


def _hidden(file: Path, kind: str) -> Path:
    return file.with_name(f".{file.name}.{uuid.uuid4().hex[:8]}.{kind}")
