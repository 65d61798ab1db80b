import resource
import subprocess
from pathlib import Path

import pytest
from PIL import Image

from .codec_support import require_format
from .encoders import encode
from .program import FACES, GOOD_FACE, IS_SANITIZED, build_command, run_json

pytestmark = pytest.mark.skipif(IS_SANITIZED, reason="a sanitizer adds its own memory")


def measure_peak_megabytes(paths):
    """Read while the program waits for more, because its resource usage at exit would include Python's."""
    arguments = build_command("score", "-", "--json", "--threads", 2)
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        for path in paths:
            print(path, file=process.stdin, flush=True)
            assert '"score"' in process.stdout.readline()
        status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1000


def test_scoring_stays_under_twenty_megabytes():
    assert measure_peak_megabytes(FACES.iterdir()) < 20


def test_memory_does_not_grow_with_the_number_of_files():
    assert measure_peak_megabytes([GOOD_FACE] * 2000) < measure_peak_megabytes([GOOD_FACE] * 200) + 1


def limit_address_space(megabytes):
    """Options for run() under which the program gets only so much address space."""
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_AS, (megabytes << 20, megabytes << 20))}


@pytest.mark.parametrize("format", ["PNG", "JPEG", "WebP", "HEIC", "AVIF"])
def test_out_of_memory_fails_only_that_file(format):
    require_format(format)
    # libheif's formats need more memory for a pixel, and take longer to write.
    side = 2000 if format in ("HEIC", "AVIF") else 5000
    Path("large.jpg").write_bytes(encode(Image.new("L", (side, side)), format, method=0))
    failed, scored = run_json(
        "score", "large.jpg", GOOD_FACE, "--threads", 1, status=1, **limit_address_space(70)
    )
    assert "out of memory" in failed["error"]
    assert "score" in scored


def test_a_long_video_is_rejected_without_being_read():
    with Path("video.mp4").open("wb") as video:
        video.write(b"\0\0\0\x10ftypisom\0\0\0\0")
        video.truncate(1 << 30)
    [record] = run_json("score", "video.mp4", "--threads", 1, status=1, **limit_address_space(64))
    assert "video" in record["error"]
