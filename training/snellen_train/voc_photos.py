"""PASCAL VOC's photos, by what they show, in a training part and a test part."""

import xml.etree.ElementTree as ElementTree
from pathlib import Path
from typing import NamedTuple

from .images import find_images, mark_held_out

TEST_SHARE = 0.15
PETS = frozenset({"cat", "dog"})


class VocPhoto(NamedTuple):
    file: Path
    objects: list[tuple[str, list[float]]]
    """Each object's class, and its x1, y1, x2, y2."""

    @property
    def classes(self) -> set[str]:
        return {name for name, _ in self.objects}

    @property
    def is_test_pet(self) -> bool:
        return (
            self.file.name.startswith("2009") and bool(self.classes & PETS) and "person" not in self.classes
        )


def read_voc(directory: Path, for_testing: bool) -> list[VocPhoto]:
    """The test part is 15% of the photos, and those of 2009 with a pet and no person."""
    files = find_images(directory / "JPEGImages")
    listing = directory / "ImageSets" / "Main" / "trainval.txt"
    is_voc2012 = (directory / "ImageSets" / "Action").exists()
    listed = set(listing.read_text().split()) if is_voc2012 else {file.stem for file in files}
    photos = []
    for file, is_test in zip(files, mark_held_out((file.name for file in files), TEST_SHARE), strict=True):
        photo = VocPhoto(file, _read_objects(directory / "Annotations" / f"{file.stem}.xml"))
        # Outside its list, VOC2012 leaves some people unlabelled.
        is_reliable = file.stem in listed or "person" in photo.classes
        if is_reliable and (is_test or photo.is_test_pet) == for_testing:
            photos.append(photo)
    return photos


def _read_objects(file: Path) -> list[tuple[str, list[float]]]:
    try:
        objects = ElementTree.parse(file).iterfind("object")
    except ElementTree.ParseError as error:
        raise ValueError(f"{file}: {error}") from None
    edges = ("xmin", "ymin", "xmax", "ymax")
    return [
        (one.findtext("name", ""), [float(one.findtext(f"bndbox/{edge}", "0")) for edge in edges])
        for one in objects
    ]
