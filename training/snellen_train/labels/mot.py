"""MOTChallenge: numbered frames in img1/, and gt/gt.txt with a row for each box, in pixels counted from 1.

A row is `frame, id, left, top, width, height, counted, class, visibility`. The 2015 edition labels only
pedestrians, and has ten columns, which end with a position in the world.
"""

from pathlib import Path

from .images import read_header
from .paths import is_image, list_directory
from .sets import Label, LabelledSet, make_photo, pool
from .text import error_context, read_rows, to_index

PEDESTRIAN = 1
DISTRACTORS = (
    2,
    7,
    8,
    12,
    13,
)  # A person on a vehicle, a static person, a distractor, a reflection, a crowd.


def read_directory(files: list[Path]) -> LabelledSet:
    return pool(_read_sequence(file) for file in files if file.parts[-2:] == ("gt", "gt.txt"))


def _read_sequence(file: Path) -> LabelledSet:
    directory = file.parents[1] / "img1"
    if not directory.is_dir():
        raise ValueError(f"{file}: the frame directory {directory} is missing")
    frames = {
        int(frame.stem): frame
        for frame in list_directory(directory)
        if is_image(frame) and frame.stem.isdecimal()
    }
    labels: dict[int, list[Label]] = {index: [] for index in sorted(frames)}
    for location, row in read_rows(file):
        with error_context(location):
            if len(row) < 6:
                raise ValueError(
                    f"the row has {len(row)} numbers; expected frame, id, left, top, width, height"
                )
            if (frame := to_index(row[0], "frame")) not in frames:
                raise ValueError(f"there is no frame {frame} in {directory}")
        left, top, width, height = row[2] - 1, row[3] - 1, row[4], row[5]
        class_id = row[7] if len(row) in (8, 9) and row[7] > 0 else PEDESTRIAN
        if class_id == PEDESTRIAN or class_id in DISTRACTORS:
            ignored = class_id != PEDESTRIAN or row[6:7] == [0]
            labels[frame].append(Label((left, top, left + width, top + height), 0, ignored))
    return LabelledSet(("person",), [make_photo(read_header(frames[key]), labels[key]) for key in labels])
