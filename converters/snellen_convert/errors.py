"""The exception that the converter raises for invalid or unsupported input."""

from pathlib import Path


class ConversionError(Exception):
    """A file cannot be converted. `path` identifies it when the conversion has several inputs."""

    def __init__(self, message: str, path: Path | None = None) -> None:
        super().__init__(message)
        self.path = path
