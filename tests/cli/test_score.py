import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from .program import (
    BAD_FACE,
    FACES,
    GOOD_FACE,
    build_command,
    copy_file,
    limit_file_size,
    list_files,
    run,
    run_csv,
    run_for_paths,
    run_json,
)

CARD_WIDTH, CARD_HEIGHT, GAP = 256, 158, 8


def read_pixels(path):
    return np.asarray(Image.open(path))


def get_card(sheet, index, columns):
    row, column = divmod(index, columns)
    return sheet[GAP + row * (CARD_HEIGHT + GAP) :, GAP + column * (CARD_WIDTH + GAP) :][
        :CARD_HEIGHT, :CARD_WIDTH
    ]


def test_each_degraded_sample_scores_below_its_original():
    scores = {Path(record["file"]).stem: record["score"] for record in run_json("score", FACES)}
    degraded = [name for name in scores if "-" in name]
    assert len(degraded) == 6
    for name in degraded:
        assert 0 <= scores[name] < scores[name.split("-")[0]] <= 1, name


def test_the_default_precision_stays_close_to_fp32():
    exact = [record["score"] for record in run_json("score", FACES, "--precision", "fp32")]
    assert [record["score"] for record in run_json("score", FACES)] == pytest.approx(exact, abs=0.002)


def test_a_card_shows_the_face_and_then_its_map():
    assert run_json("score", GOOD_FACE, "--draw", "out") == run_json("score", GOOD_FACE)
    card = read_pixels("out/collins.png").astype(int)
    face = read_pixels(GOOD_FACE)
    assert np.abs(card[:128, :128] - face).mean() < 2
    assert np.abs(card[:128, 128:] - face).mean() > 10


def test_the_contact_sheet_is_sorted_by_score():
    ranked = sorted(run_json("score", FACES, "--draw", "out"), key=lambda record: -record["score"])
    sheet = read_pixels("out/contact-sheet.png")
    for index, record in enumerate(ranked):
        assert np.array_equal(get_card(sheet, index, 4), read_pixels(f"out/{Path(record['file']).stem}.png"))


def test_a_full_contact_sheet_spans_the_best_to_the_worst():
    copy_file(Path("in/bad.jpg"), BAD_FACE)
    for number in range(125):
        copy_file(Path(f"in/{number:03}.jpg"))
    run("score", "in", "--draw", "out")
    sheet = read_pixels("out/contact-sheet.png")
    assert sheet.shape[0] == GAP + 20 * (CARD_HEIGHT + GAP)
    assert np.array_equal(get_card(sheet, 0, 6), read_pixels("out/000.png"))
    assert np.array_equal(get_card(sheet, 119, 6), read_pixels("out/bad.png"))


def test_drawing_overwrites_nothing():
    inputs = [copy_file(Path(name)) for name in ("a/face.png", "b/face.png", "a/contact-sheet.png")]
    run("score", *inputs, "--draw", "a")
    assert all(path.read_bytes() == GOOD_FACE.read_bytes() for path in inputs)
    drawn = {"face-2.png", "face-3.png", "contact-sheet-2.png", "contact-sheet-3.png"}
    assert set(list_files(Path("a"))) == {"face.png", "contact-sheet.png"} | drawn


def test_many_inputs_of_one_name_each_get_a_image():
    copy_file(Path("out/collins-3.png"))
    run("score", *[GOOD_FACE] * 4, "--draw", "out")
    names = ["collins-2", "collins-3", "collins-4", "collins-5", "collins", "contact-sheet"]
    assert list_files(Path("out")) == [f"{name}.png" for name in names]
    assert Path("out/collins-3.png").read_bytes() == GOOD_FACE.read_bytes()


def test_drawings_mirror_the_directories_and_are_not_taken_for_inputs():
    copy_file(Path("in/ann/1.jpg"))
    copy_file(Path("in/bob/1.jpg"))
    assert run_for_paths("score", "in", "--draw", "in/out", "--threads", 1) == [
        "in/ann/1.jpg",
        "in/bob/1.jpg",
    ]
    assert list_files(Path("in/out")) == ["ann/1.png", "bob/1.png", "contact-sheet.png"]


def test_an_interrupt_leaves_no_temporary_file():
    arguments = build_command("score", "-", "--draw", "out", "--json")
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        print(f"{GOOD_FACE}\n" * 50, file=process.stdin, flush=True)
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait() == -signal.SIGINT
    assert {Path(name).suffix for name in list_files(Path("out"))} == {".png"}


def test_a_failed_write_leaves_no_partial_image():
    assert "out/collins.png" in run("score", GOOD_FACE, "--draw", "out", status=1, **limit_file_size()).stderr
    assert list_files(Path("out")) == []


def test_a_draw_directory_that_is_a_file_fails_before_the_work():
    result = run("score", FACES, "--draw", copy_file(Path("taken")), status=1)
    assert "taken" in result.stderr
    assert result.stdout == ""


def test_attributes_are_printed_on_request():
    plain, covered = run_json("score", GOOD_FACE, FACES / "collins-covered.jpg", "--attributes")
    assert list(plain["attributes"]) == ["yaw", "pitch", "occlusion"]
    assert plain["attributes"]["occlusion"] < covered["attributes"]["occlusion"]
    [row] = run_csv("score", GOOD_FACE, "--attributes")
    assert {name: float(row[name]) for name in plain["attributes"]} == plain["attributes"]
