"""The file that a user's path names."""

import os
from pathlib import Path

FilePath = str | os.PathLike[str]


def user_path(path: FilePath) -> Path:
    """As in a shell: ~ is a home folder, and ~name stays as it is if there is no such user."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib's raises a RuntimeError)
