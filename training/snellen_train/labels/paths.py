"""Finds files case-insensitively, and resolves paths that were written on another machine."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

# In order of likelihood.
IMAGE_SUFFIXES = (".jpg", ".png", ".jpeg", ".bmp", ".webp", ".avif", ".jfif", ".tif", ".tiff", ".ppm", ".pgm")
_LABEL_DIRECTORY_NAMES = ("annotations", "annotation", "labels", "xml", "xmls")


def make_absolute(path: Path) -> Path:
    """Does not resolve symbolic links: a label file is next to the link to an image, not its target."""
    return Path(os.path.normpath(path.absolute()))


def parse_path(text: str) -> Path:
    """Accepts Windows separators."""
    return Path(text.replace("\\", "/"))


def is_image(file: Path) -> bool:
    return file.suffix.lower() in IMAGE_SUFFIXES


def filter_by_suffix(files: Iterable[Path], *suffixes: str) -> list[Path]:
    return [file for file in files if file.suffix.lower() in suffixes]


def list_directory(directory: Path) -> list[Path]:
    """Returns the sorted entries, without hidden files and macOS metadata."""
    names = (entry.name for entry in directory.iterdir())
    return [directory / name for name in sorted(names) if not name.startswith(".") and name != "__MACOSX"]


def walk_files(directory: Path, ancestors: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yields the files under `directory` in sorted order. Follows symbolic links that form no cycle."""
    resolved = directory.resolve()
    if resolved not in ancestors:
        for entry in list_directory(directory):
            if entry.is_dir():
                yield from walk_files(entry, (*ancestors, resolved))
            else:
                yield entry


def replace_component(path: Path, old_names: Iterable[str], new_name: str) -> Path | None:
    """Replaces the last component of `path` that is in `old_names`. Returns None if there is none."""
    for index in reversed(range(len(path.parts))):
        if path.parts[index].lower() in old_names:
            return Path(*path.parts[:index], new_name, *path.parts[index + 1 :])
    return None


class DirectoryCache:
    """Case-insensitive lookup that lists each directory once."""

    def __init__(self) -> None:
        self._entries: dict[Path, dict[str, Path]] = {}

    def get_entries(self, directory: Path) -> dict[str, Path]:
        """Returns the entries by lower-case name, or none if `directory` does not exist."""
        if directory not in self._entries:
            match = (
                directory
                if directory.is_dir()
                else self.get_entries(directory.parent).get(directory.name.lower())
            )
            entries = list_directory(match) if match and match.is_dir() else []
            self._entries[directory] = {entry.name.lower(): entry for entry in entries}
        return self._entries[directory]

    def find_entry(self, directory: Path, name: str) -> Path | None:
        match = self.get_entries(directory).get(name.lower())
        # If two names differ only in case, the exact match wins.
        return directory / name if match and match.name != name and (directory / name).exists() else match


class ImageIndex:
    """The fallback for an image that is not at its layout's path: a search by name in the whole data set."""

    def __init__(self, label_directory: Path) -> None:
        is_separate = label_directory.name.lower() in _LABEL_DIRECTORY_NAMES
        self.root = label_directory.parent if is_separate else label_directory

    @cached_property
    def _files_by_key(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for file in filter(is_image, walk_files(self.root)):
            for key in _make_search_keys(file):
                index[key].append(file)
        return index

    def find_image(self, name: Path) -> Path:
        """Raises ValueError unless exactly one image matches."""
        matches = next(filter(None, map(self._files_by_key.get, _make_search_keys(name))), None)
        if not matches:
            raise ValueError(f"no image named {name.name!r} under {self.root}")
        if len(matches) > 1:
            raise ValueError(f"the image {name.name!r} could be {matches[0]} or {matches[1]}")
        return matches[0]


def _make_search_keys(file: Path) -> tuple[str, str]:
    """Returns the name with its directory's name, then the name alone."""
    return f"{file.parent.name}/{file.name}".lower(), file.name.lower()
