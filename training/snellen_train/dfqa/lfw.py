"""The verification test of Labeled Faces in the Wild."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..images import Array

FOLDS = 10


class Trials(NamedTuple):
    """`members` holds two indices into `files` for each pair; `same`, whether they show one person."""

    files: list[Path]
    members: Array
    same: Array


def read_trials(directory: Path) -> Trials:
    """Reads `pairs.txt`, which lies beside the people's directories."""
    pairs_file, pairs = directory / "pairs.txt", []
    for number, line in enumerate(pairs_file.read_text().splitlines()[1:], start=2):
        match line.split():
            case [name, a, b]:
                pairs.append([(name, a), (name, b)])
            case [name, a, other, b]:
                pairs.append([(name, a), (other, b)])
            case [_, *_]:
                raise ValueError(f"{pairs_file}, line {number}: a pair has three or four fields")
    if len(pairs) < FOLDS:
        raise ValueError(f"{pairs_file} has fewer than {FOLDS} pairs")
    names = [f"{name}/{name}_{int(photo):04}.jpg" for pair in pairs for name, photo in pair]
    unique, members = np.unique(names, return_inverse=True)
    same = np.array([first[0] == second[0] for first, second in pairs])
    return Trials([directory / name for name in unique], members.reshape(-1, 2), same)


def compute_accuracy(similarity: Array, same: Array) -> float:
    """Classifies each tenth of the pairs with the threshold that is best on the other nine."""
    thresholds = np.linspace(similarity.min(), similarity.max(), 400)
    is_correct = (similarity[:, None] > thresholds) == same[:, None]
    folds = np.array([fold.sum(axis=0) for fold in np.array_split(is_correct, FOLDS)])
    best = (folds.sum(axis=0) - folds).argmax(axis=1)
    return float(folds[np.arange(FOLDS), best].sum() / len(same))
