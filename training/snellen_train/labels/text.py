"""Parses text files as editors and spreadsheets save them, with locations in error messages."""

import codecs
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def error_context(location: object) -> Iterator[None]:
    """Prefixes the message of any ValueError with `location`: a file, a line or a JSON path."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{location}: {error}") from error


def read_text(file: Path) -> str:
    data = file.read_bytes()
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{file}: line {line}: not UTF-8 text") from error


def read_lines(file: Path) -> Iterator[tuple[str, str]]:
    """Yields the location and stripped text of each non-blank line."""
    for index, line in enumerate(read_text(file).splitlines(), 1):
        if line := line.strip():
            yield f"{file}: line {index}", line


def parse_number(value: object) -> float:
    try:
        result = float(value.replace(",", ".") if isinstance(value, str) else value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        result = math.nan
    if not math.isfinite(result):
        raise ValueError(f"{value!r:.40} is not a number")
    return result


def to_index(value: float, name: str) -> int:
    if value < 0 or not value.is_integer():
        raise ValueError(f"the {name} is {value:g}; expected a non-negative integer")
    return int(value)


def read_rows(file: Path) -> Iterator[tuple[str, list[float]]]:
    """Yields the location and numbers of each line. `#` starts a comment."""
    for location, line in read_lines(file):
        line = line.partition("#")[0].replace('"', "").rstrip(";, \t")
        # A comma is a decimal mark only where semicolons or bare spaces already separate the fields.
        has_other_separator = ";" in line or re.search(r"[^,\s]\s+[^,\s]", line)
        fields = re.split(r"\s*;\s*|,?\s+" if has_other_separator else ",", line)
        if line:
            with error_context(location):
                values = [parse_number(field) for field in fields]
            yield location, values
