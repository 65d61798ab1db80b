"""Atomic file replacement: a reader sees the old content or the complete new content."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yields a temporary path with the same name as `path`, and renames it to `path` when the block ends.

    The block creates a file or a directory there. If it raises, `path` is unchanged and no temporary file
    remains. A symbolic link is written through, and a replaced file keeps its permissions. The parent
    directory of `path` must exist.
    """
    path = path.resolve()
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".snellen-") as directory:
        temporary = Path(directory, path.name)
        yield temporary
        if temporary.is_file():
            # A network file system may report a full disk only at fsync.
            with temporary.open("r+b") as file:
                os.fsync(file.fileno())
            if path.is_file():
                shutil.copymode(path, temporary)
        temporary.replace(path)


def write_atomically(path: Path, content: bytes) -> None:
    """Replaces the file at `path` with `content`, as `atomic_path` does."""
    with atomic_path(path) as temporary:
        temporary.write_bytes(content)
