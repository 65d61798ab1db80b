import csv
import io
import json
import os
import pty
import resource
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PROGRAM = Path(os.environ.get("SNELLEN_CLI", ROOT / "build/snellen")).resolve()
IS_SANITIZED = PROGRAM.exists() and b"Sanitizer" in PROGRAM.read_bytes()
SCORER = ROOT / "weights/dfqa.gguf"
DETECTOR = ROOT / "weights/ra-yolo-nano.gguf"
FACE_DETECTOR = ROOT / "weights/ra-yolo-pico.gguf"
FACES = ROOT / "samples/faces"
PHOTOS = ROOT / "samples/photos"
GOOD_FACE = FACES / "collins.jpg"
BAD_FACE = FACES / "hopper-tiny.jpg"
PHOTO = PHOTOS / "collins.jpg"


def build_command(*arguments):
    return [str(PROGRAM), *map(str, arguments)]


def run(*arguments, status=0, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 300} | options
    result = subprocess.run(build_command(*arguments), encoding="utf-8", errors="surrogateescape", **options)
    assert result.returncode == status, result.stderr
    # A sanitizer exits with 1, as the program does for a bad file.
    assert "Sanitizer" not in (result.stderr or "")
    return result


def run_json(*arguments, **options):
    return [json.loads(line) for line in run(*arguments, "--json", **options).stdout.splitlines()]


def run_for_paths(*arguments, **options):
    return [record["file"] for record in run_json(*arguments, **options)]


def parse_csv(text):
    return list(csv.DictReader(io.StringIO(text)))


def run_csv(*arguments, **options):
    return parse_csv(run(*arguments, "--csv", **options).stdout)


def run_on_terminal(stream, *arguments, **options):
    """What the program writes to `stream`, "stdout" or "stderr", when that is a terminal."""
    controller, terminal = pty.openpty()
    try:
        run(*arguments, **{stream: terminal}, **options)
        return os.read(controller, 65536)
    finally:
        os.close(terminal)
        os.close(controller)


def limit_file_size(size=1000):
    """Options for run() under which writing a file fails part of the way through."""
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))}


def copy_file(path, source=GOOD_FACE):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(source.read_bytes())
    return path


def list_files(directory):
    """The files below `directory`, hidden ones too."""
    return sorted(str(path.relative_to(directory)) for path in directory.rglob("*") if path.is_file())


def get_mode(path):
    return Path(path).stat().st_mode & 0o777


def get_test_data(relative_path):
    if "SNELLEN_TEST_DATA" not in os.environ:
        pytest.skip("SNELLEN_TEST_DATA is not set")
    return Path(os.environ["SNELLEN_TEST_DATA"], relative_path)


def get_detections(*arguments):
    [record] = run_json(*arguments)
    return record["detections"]


def compute_iou(a, b):
    width, height = (max(0, min(a[n + 2], b[n + 2]) - max(a[n], b[n])) for n in (0, 1))
    areas = [(box[2] - box[0]) * (box[3] - box[1]) for box in (a, b)]
    return width * height / (sum(areas) - width * height)
