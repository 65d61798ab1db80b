"""What a study covers: photos, conditions and detectors."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from snellen_train.labels import Photo

from .engine import Detector, hash_file
from .images import Size

HEVC, JPEG = "HEVC", "JPEG"


class Compression(NamedTuple):
    codec: str = "none"
    level: int = 0  # HEVC's QP, or JPEG's quality.

    def __str__(self) -> str:
        return {HEVC: f"HEVC QP {self.level}", JPEG: f"JPEG quality {self.level}"}.get(
            self.codec, "uncompressed"
        )


UNCOMPRESSED = Compression()


class Condition(NamedTuple):
    resolution: float  # The factor on each side.
    compression: Compression


@dataclass(frozen=True)
class Source:
    photo: Photo
    max_side: (
        int  # Where not 0, a larger photo is downscaled to this before a resolution's factor is applied.
    )

    @cached_property
    def digest(self) -> str:
        return hash_file(self.photo.file)

    def get_size(self, resolution: float) -> Size:
        width, height = self.photo.width, self.photo.height
        factor = resolution * (min(1, self.max_side / max(width, height)) if self.max_side else 1)
        return max(1, round(width * factor)), max(1, round(height * factor))

    def count_pixels(self, resolution: float) -> int:
        width, height = self.get_size(resolution)
        return width * height


@dataclass(frozen=True)
class Plan:
    sources: list[Source]
    resolutions: list[float]  # The largest first.
    compressions: list[Compression]  # UNCOMPRESSED, then each codec's levels, the mildest first.
    preset: str
    models: list[Detector]  # The primary model, then those that it is compared with.
    confidence: float

    def list_conditions(self) -> list[Condition]:
        return [Condition(resolution, item) for resolution in self.resolutions for item in self.compressions]

    def list_detectors(self, compression: Compression) -> list[Detector]:
        """Fixed scale counts are compared only on uncompressed images."""
        primary, *others = self.models
        return [primary, *(primary.list_fixed_variants() if compression == UNCOMPRESSED else []), *others]

    def make_image_key(self, source: Source, condition: Condition) -> str:
        """A content-based cache key, so that a moved or renamed photo keeps its results."""
        preset = self.preset if condition.compression.codec == HEVC else ""
        return f"{source.digest} {source.get_size(condition.resolution)} {condition.compression} {preset}"
