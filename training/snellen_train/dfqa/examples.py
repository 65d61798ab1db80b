"""The CSV of labelled images that training reads."""

import csv
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from snellen_convert.support import atomic_path

from ..images import Array
from ..schedule import compute_digest


class Example(NamedTuple):
    file: Path
    score: float
    weight: float = 1.0
    landmarks: Array | None = None


def read_examples(csv_file: Path) -> list[Example]:
    """Needs the columns `file`, relative to the CSV, and `score`. `weight` and `landmarks` are optional."""
    examples = []
    with csv_file.open(newline="", encoding="utf-8-sig") as stream:
        reader = csv.DictReader(stream, restval="")
        if not {"file", "score"} <= set(reader.fieldnames or ()):
            raise ValueError(f"{csv_file} needs a header with the columns file and score")
        for row in reader:
            try:
                examples.append(_parse_row(row, csv_file.parent))
            except ValueError as error:
                raise ValueError(f"{csv_file}, line {reader.line_num}: {error}") from None
    if not examples:
        raise ValueError(f"{csv_file} lists no images")
    return examples


def _parse_row(row: dict[str, str], directory: Path) -> Example:
    file, score, weight = directory / row["file"], float(row["score"]), float(row.get("weight") or 1)
    if not 0 <= score <= 1:
        raise ValueError(f"the score {score} is not between 0 and 1")
    if not 0 < weight < np.inf:
        raise ValueError(f"the weight {weight} is not a positive number")
    if not file.is_file():
        raise ValueError(f"{file} does not exist")
    points = row.get("landmarks")
    return Example(file, score, weight, np.array(points.split(), float).reshape(5, 2) if points else None)


def write_examples(csv_file: Path, examples: Iterable[Example]) -> None:
    with atomic_path(csv_file) as temporary, temporary.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.writer(stream)
        writer.writerow(Example._fields)
        for file, score, weight, landmarks in examples:
            points = "" if landmarks is None else " ".join(f"{value:.1f}" for value in landmarks.flat)
            writer.writerow([file.absolute(), f"{score:.4f}", weight, points])


def compute_examples_digest(examples: Iterable[Example]) -> str:
    return compute_digest((one.file.resolve(), one.file.stat().st_size, *one[1:]) for one in examples)


def compute_probabilities(scores: Array, balance: float, weights: Array | None = None) -> Array:
    """Returns how often each image is drawn. A `balance` of 1 gives each of 20 score bins an equal share."""
    bins = np.minimum(scores * 20, 19).astype(int)
    weights = np.ones(len(scores)) if weights is None else weights
    weights = weights / np.bincount(bins, weights)[bins] ** balance
    return np.asarray(weights / weights.sum())
