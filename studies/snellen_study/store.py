"""A cache of results, so that an interrupted study resumes and a changed one recomputes only what is new."""

import json
import sqlite3
import threading
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .engine import Detections

MAX_STREAM_BYTES = 1_000_000_000
SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS results (
    picture, detector, size, error, scales, labels, boxes, PRIMARY KEY (picture, detector));
CREATE TABLE IF NOT EXISTS streams (picture PRIMARY KEY, stream);
CREATE TABLE IF NOT EXISTS timings (key PRIMARY KEY, milliseconds);
"""


class Result(NamedTuple):
    size: int  # The compressed size in bytes.
    error: float  # The mean squared error of the compression.
    detections: Detections


class Store:
    """Thread-safe."""

    def __init__(self, file: Path) -> None:
        self._lock = threading.Lock()
        self._database = sqlite3.connect(file, isolation_level=None, check_same_thread=False)
        self._database.executescript(SCHEMA)
        (self._stream_bytes,) = self._execute("SELECT total(length(stream)) FROM streams")

    def close(self) -> None:
        self._database.close()

    def has_result(self, image: str, detector: str) -> bool:
        return bool(
            self._execute("SELECT 1 FROM results WHERE picture = ? AND detector = ?", image, detector)
        )

    def get_result(self, image: str, detector: str) -> Result:
        query = "SELECT size, error, scales, labels, boxes FROM results WHERE picture = ? AND detector = ?"
        size, error, scales, labels, boxes = self._execute(query, image, detector)
        table = np.frombuffer(boxes, "<f4").reshape(-1, 5)
        return Result(size, error, Detections(scales, json.loads(labels), table))

    def save_result(self, image: str, detector: str, result: Result) -> None:
        scales, labels, table = result.detections
        values = (result.size, result.error, scales, json.dumps(labels), table.astype("<f4").tobytes())
        self._execute("REPLACE INTO results VALUES (?, ?, ?, ?, ?, ?, ?)", image, detector, *values)

    def get_stream(self, image: str) -> bytes | None:
        row = self._execute("SELECT stream FROM streams WHERE picture = ?", image)
        return row[0] if row else None

    def cache_stream(self, image: str, stream: bytes) -> None:
        """Encoding is the slow part, so streams are cached for other models, up to MAX_STREAM_BYTES."""
        if self._stream_bytes + len(stream) <= MAX_STREAM_BYTES:
            self._stream_bytes += len(stream)
            self._execute("REPLACE INTO streams VALUES (?, ?)", image, stream)

    def get_timing(self, key: str) -> float | None:
        row = self._execute("SELECT milliseconds FROM timings WHERE key = ?", key)
        return row[0] if row else None

    def save_timing(self, key: str, milliseconds: float) -> None:
        self._execute("REPLACE INTO timings VALUES (?, ?)", key, milliseconds)

    def _execute(self, statement: str, *values: object) -> Any:
        with self._lock:
            return self._database.execute(statement, values).fetchone()
