"""Pairs of photos of one person, and the error-versus-discard area that measures a score on them."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..images import Array

MAX_DISCARDED_SHARE = 0.3


@dataclass(frozen=True)
class Pairs:
    """`members` holds two indices into `files` for each pair; `rejected`, whether a recogniser failed it."""

    files: list[Path]
    members: Array
    rejected: Array

    def get_pair_scores(self, scores: Array) -> Array:
        return np.asarray(scores[self.members].min(axis=1))

    def compute_area(self, scores: Array) -> float:
        return compute_discard_area(self.get_pair_scores(scores), self.rejected)


def read_pairs(directory: Path) -> Pairs:
    """Reads `pairs.csv` (a, b, rejected), whose names are files in `crops/`."""
    with (directory / "pairs.csv").open(newline="") as stream:
        rows = list(csv.DictReader(stream))
    names, members = np.unique([(row["a"], row["b"]) for row in rows], return_inverse=True)
    rejected = np.array([row["rejected"] == "1" for row in rows])
    if not rejected.any():
        raise ValueError(f"{directory / 'pairs.csv'} has no rejected pair")
    return Pairs([directory / "crops" / name for name in names], members.reshape(-1, 2), rejected)


def read_peer_scores(directory: Path, pairs: Pairs) -> dict[str, Array]:
    """Reads other models' scores of `pairs.files`: every other CSV of file and score beside `pairs.csv`."""
    peers = {}
    for csv_file in sorted(set(directory.glob("*.csv")) - {directory / "pairs.csv"}):
        with csv_file.open(newline="") as stream:
            scores = {row["file"]: float(row["score"]) for row in csv.DictReader(stream)}
        peers[csv_file.stem] = np.array([scores[file.name] for file in pairs.files])
    return peers


def compute_discard_curve(scores: Array, rejected: Array) -> Array:
    """The share of rejected pairs, relative to the start, as the lowest are dropped one by one."""
    best_first = rejected[np.argsort(scores, kind="stable")][::-1]
    errors = (np.cumsum(best_first) / np.arange(1, len(scores) + 1))[::-1]
    return np.asarray(errors[: int(MAX_DISCARDED_SHARE * len(scores)) + 1] / max(errors[0], 1e-12))


def compute_discard_area(scores: Array, rejected: Array) -> float:
    """The area under that curve: 1 for random scores, and lower is better."""
    return float(compute_discard_curve(scores, rejected).mean())
