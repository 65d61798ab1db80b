import json
import os
import platform
import subprocess
from pathlib import Path

import pytest
from PIL import Image

from .program import DETECTOR, FACE_DETECTOR, GOOD_FACE, PHOTO, run, run_csv, run_json

MINIMUM_DURATION = ("--seconds", 0)


def test_the_record_says_what_was_timed():
    [timing] = run_json(
        "bench", GOOD_FACE, *MINIMUM_DURATION, "--threads", 2, "--precision", "fp32", "--batch", 3
    )
    assert 0 < timing["min_ms"] <= timing["median_ms"]
    assert (timing["threads"], timing["precision"], timing["batch"], timing["runs"]) == (2, "fp32", 3, 3)
    assert "layers" not in timing
    assert (timing["task"], timing["model"], timing["width"], timing["height"]) == (
        "score",
        "dfqa.gguf",
        128,
        128,
    )
    assert timing["cpu"] in Path("/proc/cpuinfo").read_text() or timing["cpu"].startswith(platform.machine())


@pytest.mark.parametrize(("task", "model"), [("detect", DETECTOR), ("faces", FACE_DETECTOR)])
def test_each_task_has_its_default_model(task, model):
    [timing] = run_json("bench", PHOTO, *MINIMUM_DURATION, "--task", task)
    assert (timing["task"], timing["model"], timing["width"]) == (task, model.name, 512)
    assert timing.get("faces") == (1 if task == "faces" else None)


def test_a_raw_nv12_frame_can_be_timed():
    luma = Image.open(PHOTO).convert("L").crop((0, 0, 512, 400)).tobytes()
    Path("frame.nv12").write_bytes(luma + b"\x80" * (len(luma) // 2))
    arguments = ("bench", "frame.nv12", *MINIMUM_DURATION, "--task", "faces", "--nv12")
    [timing] = run_json(*arguments, "512x400")
    assert (timing["width"], timing["height"], timing["faces"]) == (512, 400, 1)
    assert "has 307200 bytes; expected 393216" in run(*arguments, "512x512", status=2).stderr
    assert "expected a size" in run(*arguments, "512", status=2).stderr


@pytest.mark.skipif(not Path("/proc/self/schedstat").exists(), reason="the kernel reports no run queue time")
def test_a_competing_process_is_reported():
    cpu = min(os.sched_getaffinity(0))
    on_one_cpu = {"preexec_fn": lambda: os.sched_setaffinity(0, [cpu])}
    with subprocess.Popen(["sha256sum", "/dev/zero"], **on_one_cpu) as competitor:
        try:
            result = run("bench", GOOD_FACE, "--seconds", 0.3, "--json", **on_one_cpu)
        finally:
            competitor.kill()
    assert json.loads(result.stdout)["busy"] is True
    assert "the machine was busy" in result.stderr


def test_layers_account_for_the_whole_network(detector):
    for arguments in [(GOOD_FACE,), (PHOTO, "--model", detector)]:
        layers = run_json("bench", *arguments, *MINIMUM_DURATION, "--layers")[0]["layers"]
        assert sum(layer["time_percent"] for layer in layers) == pytest.approx(100)
        assert any(layer["gops"] and layer["peak_percent"] for layer in layers)


def test_layers_are_the_same_in_each_format():
    arguments = ("bench", GOOD_FACE, *MINIMUM_DURATION, "--layers")
    names = [layer["name"] for layer in run_json(*arguments)[0]["layers"]]
    assert [row["name"] for row in run_csv(*arguments)] == names
    table = run(*arguments).stdout
    assert all(name in table for name in [*names, "median_ms"])


def test_a_detector_takes_no_batch(detector):
    assert "--batch" in run("bench", PHOTO, "--model", detector, "--batch", 2, status=2).stderr


def test_a_bad_image_is_named():
    assert run("bench", "gone.jpg", status=1).stderr == "snellen: gone.jpg: no such file\n"
