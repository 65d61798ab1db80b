"""Compresses and decodes a batch of equally sized frames."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from . import hevc
from .images import Pixels, get_size, round_trip_jpeg
from .plan import HEVC, JPEG, UNCOMPRESSED, Compression
from .store import Store


class Request(NamedTuple):
    key: str
    frame: int  # An index into the batch.
    compression: Compression


def compress_frames(
    frames: Sequence[Pixels], requests: Sequence[Request], preset: str, store: Store
) -> Iterator[tuple[Request, Pixels, int]]:
    """Yields each request with its decoded pixels and its compressed size in bytes."""
    for request in requests:
        frame, (codec, level) = frames[request.frame], request.compression
        if request.compression == UNCOMPRESSED:
            yield request, frame, frame.nbytes
        elif codec == JPEG:
            yield request, *round_trip_jpeg(frame, level)

    if coded := [request for request in requests if request.compression.codec == HEVC]:
        streams = _get_streams(frames, coded, preset, store)
        for request, stream, pixels in zip(
            coded, streams, hevc.decode(streams, get_size(frames[0])), strict=True
        ):
            yield request, pixels, hevc.count_slice_bytes(stream)


def _get_streams(
    frames: Sequence[Pixels], requests: Sequence[Request], preset: str, store: Store
) -> list[bytes]:
    streams = {request: stream for request in requests if (stream := store.get_stream(request.key))}
    if missing := [request for request in requests if request not in streams]:
        indices = sorted({request.frame for request in missing})
        qps = sorted({request.compression.level for request in missing})
        encoded = hevc.encode([frames[index] for index in indices], qps, preset)
        for request in missing:
            streams[request] = encoded[request.compression.level][indices.index(request.frame)]
            store.cache_stream(request.key, streams[request])
    return [streams[request] for request in requests]
