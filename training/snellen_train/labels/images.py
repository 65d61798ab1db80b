"""An image's size and orientation, read without decoding it."""

import struct
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image


@dataclass(frozen=True)
class ImageHeader:
    file: Path
    stored_size: tuple[int, int]
    orientation: int  # EXIF's, 1 to 8. From 5 up, rows are stored as columns.

    @property
    def size(self) -> tuple[int, int]:
        """The upright width and height."""
        return self.stored_size[::-1] if self.orientation >= 5 else self.stored_size

    def orient_points(self, points: NDArray[np.float64]) -> NDArray[np.float64]:
        """Maps `points` [..., 2] from stored to upright coordinates."""
        if self.orientation >= 5:
            points = points[..., ::-1]
        mirrored = (self.orientation in (2, 3, 6, 7), self.orientation in (3, 4, 7, 8))
        return np.where(mirrored, np.subtract(self.size, points), points)


def read_header(file: Path) -> ImageHeader:
    """Raises ValueError if `file` is not a readable image."""
    try:
        with Image.open(file) as image:
            size, exif_block = image.size, image.info.get("exif", b"")
    except (OSError, Image.DecompressionBombError) as error:
        raise ValueError(f"{file}: not a readable image ({error})") from error
    # Image.getexif would decode a whole PNG, and would also apply XMP, which the engine does not.
    exif = Image.Exif()
    with suppress(SyntaxError, struct.error):  # As in the engine, a corrupt block means upright.
        exif.load(exif_block)
    orientation = exif.get(ExifTags.Base.Orientation, 1)
    return ImageHeader(file, size, orientation if orientation in range(1, 9) else 1)
