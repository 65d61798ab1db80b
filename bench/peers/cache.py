"""Creates a cached file once."""

from collections.abc import Callable
from pathlib import Path

from snellen_convert.support import atomic_path


def make_cached(path: Path, write: Callable[[Path], object]) -> Path:
    """Returns `path`. If it does not exist, `write` first creates that file or directory, atomically."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(path) as temporary:
            write(temporary)
    return path
