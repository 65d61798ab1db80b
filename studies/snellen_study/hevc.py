"""HEVC intra pictures as BPG makes them: x265, 8 bits, 4:2:0, full-range BT.601, at one fixed QP."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from .images import Pixels, Size, get_size
from .processes import Process, run_process

FFMPEG = ("ffmpeg", "-nostdin", "-loglevel", "error", "-filter_threads", 1, "-filter_complex_threads", 1)
# Without these, swscale uses fast rounding and nearest-neighbour chroma, which lowers the PSNR.
ACCURATE_SCALING = "flags=bicubic+accurate_rnd+full_chroma_int+full_chroma_inp"
X265 = (
    "keyint=1",  # Every frame is an intra picture with its own parameter sets.
    "ipratio=1",  # By default an intra picture gets a QP three lower than the requested one.
    "info=0",
    "range=full:colormatrix=smpte170m",
    "pools=none:frame-threads=1",  # Threads would change the bytes; the study parallelises over photos.
    "log-level=error",
)
START_CODE = b"\0\0\1"
# The video parameter set, which starts each picture.
VPS_START = re.compile(rb"(?=\x00\x00\x00\x01\x40\x01)")
MIN_SIDE = 16
MAX_ENCODER_PIXELS = 16_000_000  # Each encoder holds several frames.


def encode(frames: Sequence[Pixels], qps: Sequence[int], preset: str) -> dict[int, list[bytes]]:
    """Returns, by QP, an independently decodable stream for each frame. The frames have equal sizes."""
    width, height = get_size(frames[0])
    coded = _get_coded_size((width, height))
    margins = ((0, coded[1] - height), (0, coded[0] - width), (0, 0))
    raw = b"".join(np.pad(frame, margins, "edge").tobytes() for frame in frames)
    encoder_count = max(1, MAX_ENCODER_PIXELS // (width * height))
    streams = {}
    for start in range(0, len(qps), encoder_count):
        for qp, stream in _encode_raw(raw, coded, qps[start : start + encoder_count], preset).items():
            streams[qp] = VPS_START.split(stream)[1:]
    return streams


def decode(streams: Sequence[bytes], size: Size) -> Iterator[Pixels]:
    width, height = _get_coded_size(size)
    with tempfile.TemporaryDirectory() as directory:
        file = Path(directory, "all.hevc")
        file.write_bytes(b"".join(streams))
        source = ("-threads", 1, "-probesize", 32, "-f", "hevc", "-i", file)
        to_rgb = f"scale=in_range=full:in_color_matrix=bt601:{ACCURATE_SCALING},format=rgb24"
        with closing(
            Process([*FFMPEG, *source, "-vf", to_rgb, "-threads", 1, "-f", "rawvideo", "-"])
        ) as ffmpeg:
            for _ in streams:
                frame = np.frombuffer(ffmpeg.read(width * height * 3), np.uint8).reshape(height, width, 3)
                yield frame[: size[1], : size[0]]


def count_slice_bytes(stream: bytes) -> int:
    """Counts only the VCL NAL units, types 0 to 31. BPG adds a header of a few bytes."""
    units = (unit.rstrip(b"\0") for unit in stream.split(START_CODE)[1:])
    return sum(len(unit) for unit in units if unit[0] >> 1 < 32)


def _get_coded_size(size: Size) -> Size:
    width, height = (max(MIN_SIDE, side + side % 2) for side in size)
    return width, height


def _encode_raw(raw: bytes, size: Size, qps: Sequence[int], preset: str) -> dict[int, bytes]:
    """One ffmpeg converts the colours once and feeds an encoder for each QP."""
    to_yuv = f"scale=out_range=full:out_color_matrix=bt601:{ACCURATE_SCALING},format=yuv420p"
    command = [*FFMPEG, "-f", "rawvideo", "-pix_fmt", "rgb24", "-s", f"{size[0]}x{size[1]}", "-i", "-"]
    command += ["-filter_complex", f"{to_yuv},split={len(qps)}" + "".join(f"[qp{qp}]" for qp in qps)]
    with tempfile.TemporaryDirectory() as directory:
        files = {qp: Path(directory, f"{qp}.hevc") for qp in qps}
        for qp, file in files.items():
            command += ["-map", f"[qp{qp}]", "-c:v", "libx265", "-preset", preset, "-tune", "psnr"]
            command += ["-x265-params", ":".join((f"qp={qp}", *X265)), "-f", "hevc", file]
        run_process(command, raw)
        return {qp: file.read_bytes() for qp, file in files.items()}
