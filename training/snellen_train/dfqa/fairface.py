"""FairFace's photos and the groups that its authors put them in."""

import csv
from pathlib import Path


def read_groups(directory: Path, part: str) -> dict[Path, tuple[str, str]]:
    """The race and gender of each photo of `train` or `val` that is present."""
    with (directory / f"fairface_label_{part}.csv").open(newline="") as stream:
        groups = {directory / row["file"]: (row["race"], row["gender"]) for row in csv.DictReader(stream)}
    present = {file: group for file, group in groups.items() if file.is_file()}
    if not present:
        raise FileNotFoundError(f"no FairFace photos in {directory / part}")
    return present
