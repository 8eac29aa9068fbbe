"""Writing a table, which replaces only an earlier, unedited one."""

import zlib
from pathlib import Path

from tdjax.problem.errors import InputError
from tdjax.problem.paths import FilePath
from tdjax.results.files import atomic
from tdjax.views.tables import latex, markdown

WRITERS = {"md": markdown.written, "tex": latex.written}
# A file ends in the checksum of its text, so that a table which was edited is left alone. In CSV it
# stands in the last cell. Each takes the place of the text's last newline.
SEALS = {
    "csv": " (checksum {:08x})\n",
    "md": "\n\n<!-- tdjax table {:08x} -->\n",
    "tex": "\n% tdjax table {:08x}\n",
}


def kind(file: Path) -> str:
    return file.suffix.lower()[1:]


def destination(name: str, path: FilePath, overwrite: bool) -> Path:
    """The file to write, once it is sure that nothing of the user's would be lost."""
    file = atomic.destination(name, path)
    if kind(file) not in SEALS:
        raise InputError(f"{name}: found {str(path)!r}. End the name in .csv, .md or .tex.")
    if atomic.occupied(file) and not overwrite and not _is_unedited(file):
        raise InputError(
            f"{name}: {path} exists, and is not a table as tdjax wrote it. Choose another file, or "
            "pass overwrite=True to replace it."
        )
    return file


def write(file: Path, text: str) -> None:
    """Write a table, with the checksum that lets a later one replace it."""
    write_unsealed(file, _sealed(file, text.removesuffix("\n")))


def write_unsealed(file: Path, text: str) -> None:
    encoding = "utf-8-sig" if kind(file) == "csv" else "utf-8"  # Spreadsheets need the mark.
    with (
        atomic.replacing(file, lambda: True) as raw,
        open(raw.fileno(), "wb", closefd=False) as stream,  # which finishes a short write
    ):
        stream.write(text.encode(encoding))


def _sealed(file: Path, text: str) -> str:
    """The checksum skips line ends, which Git may change."""
    return text + SEALS[kind(file)].format(zlib.crc32(text.encode().translate(None, b"\r\n")))


def _is_unedited(file: Path) -> bool:
    text = file.read_text("utf-8-sig", errors="replace")
    return text == _sealed(file, text[: -len(_sealed(file, ""))])
