"""Processes a long list of photos in chunks, which bounds the memory and lets an interrupted job resume."""

import logging
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np

from snellen_convert.support import atomic_path

from ..images import Array

CHUNK_SIZE = 512
Result = TypeVar("Result")
Columns = dict[str, Array]


def split_indices(count: int) -> list[range]:
    return [range(first, min(first + CHUNK_SIZE, count)) for first in range(0, count, CHUNK_SIZE)]


def map_files(
    function: Callable[[int, Path], list[Result]], files: Sequence[Path], indices: range
) -> list[Result]:
    """Concatenates the results of `function(index, files[index])`, which runs on a thread pool."""
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 12)) as pool:
        results = pool.map(function, indices, (files[index] for index in indices))
        return [one for result in results for one in result]


def write_canvases(
    process_chunk: Callable[[range], Columns], photo_count: int, output: Path, cache_directory: Path
) -> Columns:
    """Writes each chunk's column `canvases` to `output`, and returns the other columns, concatenated.

    A chunk with no rows has no columns. A chunk that is in `cache_directory` is not processed again.
    """
    cache_directory.mkdir(exist_ok=True)
    parts = []
    with output.open("wb") as stream:
        for number, indices in enumerate(split_indices(photo_count)):
            cache = cache_directory / f"{output.stem}-{indices.start}.npz"
            if not cache.exists():
                with atomic_path(cache) as temporary:
                    np.savez(temporary, allow_pickle=False, **process_chunk(indices))
            if columns := dict(np.load(cache)):
                stream.write(columns.pop("canvases").data)
                parts.append(columns)
            if number % 20 == 0:
                logging.info("%s: processed %d of %d photos", output.name, indices.stop, photo_count)
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]} if parts else {}
