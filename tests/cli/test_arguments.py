import os
from pathlib import Path

import pytest

from .program import (
    FACES,
    GOOD_FACE,
    PHOTO,
    SCORER,
    copy_file,
    run,
    run_csv,
    run_for_paths,
    run_json,
)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "command"),
        (["rate", GOOD_FACE], "rate is not a command"),
        (["score"], "INPUT"),
        (["score", GOOD_FACE, "--colour"], "--colour"),
        (["score", GOOD_FACE, "--json", "--csv"], "--csv"),
        (["score", GOOD_FACE, "--threads", 0], "--threads"),
        (["score", GOOD_FACE, "--threads", 1.5], "--threads"),
        (["score", GOOD_FACE, "--threads", "two"], "--threads"),
        (["score", GOOD_FACE, "--precision", "fp64"], "--precision"),
        (["score", GOOD_FACE, "--model", ""], "--model"),
        (["detect", PHOTO, "--confidence", 1.5], "--confidence: the value is 1.5; expected 0 to 1"),
        (["detect", PHOTO, "--confidence", "nan"], "--confidence"),
        (["detect", PHOTO, "--iou", -0.1], "--iou"),
        (["detect", PHOTO, "--scales", 6], "--scales"),
        (["detect", PHOTO, "--max-side", -1], "--max-side"),
        (["bench", GOOD_FACE, PHOTO], PHOTO.name),
        (["bench", GOOD_FACE, "--batch", 0], "--batch"),
        (["calibrate", SCORER, GOOD_FACE], "--out"),
        (["filter", GOOD_FACE, "--out", "kept"], "DIR"),
        (["filter", FACES], "--out"),
        (["filter", FACES, "--dry-run", "--min-score", 30], "--min-score"),
        (["filter", FACES, "--dry-run", "--min-score", "0,3"], "--min-score"),
        (["filter", FACES, "--dry-run", "--drop-percent", 101], "--drop-percent"),
        (["filter", FACES, "--dry-run", "--copy", "--link"], "--link"),
        (["filter", FACES, "--dry-run", "--confidence", 0.5], "--detect"),
        (["filter", FACES, "--dry-run", "--quality-model", SCORER], "--detect"),
    ],
)
def test_a_usage_error_is_named(arguments, message):
    result = run(*arguments, status=2)
    assert message in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize("name", ["score", "detect", "faces", "filter", "bench", "calibrate", "info"])
def test_every_command_has_help(name):
    assert name in run("--help").stdout
    assert f"snellen {name} [OPTIONS]" in run(name, "--help").stdout


def test_a_number_is_decimal_however_it_is_written():
    assert run_json("bench", GOOD_FACE, "--seconds", 0, "--batch", "010")[0]["batch"] == 10
    assert "at most 1000 pixels" in run("score", GOOD_FACE, "--max-pixels", "1e3", status=1).stderr


def test_a_directory_may_have_a_commands_name():
    copy_file(Path("faces/a.jpg"))
    assert run_for_paths("score", "faces", "--draw", "detect") == ["faces/a.jpg"]
    assert run_for_paths("filter", "--out", "score", "faces") == ["faces/a.jpg"]


def test_the_version_is_the_one_in_info():
    assert run("--version").stdout == f"snellen {run_json('info')[0]['version']}\n"


@pytest.mark.parametrize(
    "arguments", [["score", GOOD_FACE, "--model"], ["detect", PHOTO, "--model"], ["info"]]
)
def test_a_bad_model_is_named(arguments, tmp_path):
    (tmp_path / "half.gguf").write_bytes(SCORER.read_bytes()[:100_000])
    for model in ("half.gguf", "missing.gguf"):
        result = run(*arguments, model, status=1)
        assert result.stderr.startswith(f"snellen: {model}: ")
        assert result.stdout == ""


@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (lambda model: b"", "empty"),
        (lambda model: model[:-1000], "truncated"),
        (lambda model: model[:-1000] + bytes([model[-1000] ^ 1]) + model[-999:], "checksum"),
        (lambda model: b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "Git LFS"),
        (lambda model: b"PK\3\4" + model[4:], "snellen-convert"),
    ],
)
def test_a_bad_models_cause_is_named(corrupt, cause, tmp_path):
    (tmp_path / "model.gguf").write_bytes(corrupt(SCORER.read_bytes()))
    assert cause in run("score", GOOD_FACE, "--model", "model.gguf", status=1).stderr


def test_a_model_of_the_other_kind_is_rejected(detector):
    assert str(detector) in run("score", GOOD_FACE, "--model", detector, status=1).stderr
    assert str(SCORER) in run("detect", PHOTO, "--model", SCORER, status=1).stderr


def test_info_describes_a_model(detector):
    assert run_json("info")[0]["model"]["kind"] == "face_scorer"
    model = run_json("info", detector)[0]["model"]
    assert (model["kind"], model["calibrated"]) == ("detector", False)
    assert {"key": "weights", "value": str(model["weights"])} in run_csv("info", detector)


def test_each_listed_instruction_set_can_be_chosen():
    [info] = run_json("info")
    assert info["isa"] in info["isas"]
    for isa in info["isas"]:
        environment = os.environ | {"SNELLEN_ISA": isa}
        assert run_json("info", env=environment)[0]["isa"] == isa
        assert run_json("bench", GOOD_FACE, "--seconds", 0, env=environment)[0]["isa"] == isa


def test_an_unknown_instruction_set_is_a_usage_error():
    assert "mmx" in run("score", GOOD_FACE, env=os.environ | {"SNELLEN_ISA": "mmx"}, status=2).stderr
