"""Utilities that the converter, the training code, the study and the benchmarks share."""

from .atomic import atomic_path, write_atomically
from .extras import require_extra
from .text import printable

__all__ = ["atomic_path", "printable", "require_extra", "write_atomically"]
