"""Which files `filter` selects, and when it reuses their scores."""

import os
from pathlib import Path

import pytest
from PIL import Image

from .filter_output import FILTER, KEEP_ALL, NO_DECODING, assert_output_holds, list_output, read_score_table
from .program import BAD_FACE, GOOD_FACE, SCORER, copy_file, list_files, run, run_json, run_on_terminal

pytestmark = pytest.mark.usefixtures("scores")


def test_faces_at_or_above_the_threshold_are_kept(scores):
    names = list(scores)
    results = run_json(*FILTER, "--min-score", scores[names[2]])
    assert_output_holds(names[:3])
    assert {result["file"] for result in results if result["kept"]} == {f"in/{name}" for name in names[:3]}
    assert {row["file"]: float(row["score"]) for row in read_score_table()} == scores


@pytest.mark.parametrize("rule", [[], ["--best", 5], ["--drop-percent", 1]])
def test_the_default_minimum_score_applies_with_every_rule(scores, rule):
    Image.new("RGB", (112, 112), "grey").save("in/blank.png")
    run(*FILTER, *rule)
    assert_output_holds({name for name, score in scores.items() if score >= 0.1})


def test_best_keeps_the_top_of_each_directory(scores):
    run(*KEEP_ALL, "--best", 2)
    for person in ("collins", "hopper"):
        ranked = [name for name in scores if name.startswith(person)]
        assert list_output() & set(ranked) == set(ranked[:2])


@pytest.mark.parametrize(("percent", "count"), [(0, 8), (25, 6), (30, 6), (100, 0)])
def test_drop_percent_drops_the_worst(scores, percent, count):
    run(*KEEP_ALL, "--drop-percent", percent)
    assert_output_holds(list(scores)[:count])


def test_progress_shows_on_a_terminal():
    assert b"1 done" in run_on_terminal("stderr", *FILTER)


def test_a_dry_run_writes_nothing():
    results = run_json(*FILTER, "--dry-run")
    assert results == run_json("filter", "in", "--dry-run")
    assert [path.name for path in Path().iterdir()] == ["in"]
    assert results == run_json(*FILTER)


def test_cached_scores_are_reused_until_the_precision_or_the_model_changes():
    first = run_json(*FILTER)
    assert run_json(*FILTER, *NO_DECODING) == first
    assert run_json(*FILTER, *NO_DECODING, "--model", SCORER) == first
    run("calibrate", SCORER, GOOD_FACE, "--out", "other.gguf")
    for change in (["--precision", "fp32"], ["--model", "other.gguf"]):
        assert all("error" in record for record in run_json(*FILTER, *NO_DECODING, *change, status=1))


def test_a_file_replaced_by_one_of_equal_size_and_time_is_scored_again(scores):
    path = Path("in/face.jpg")
    for face, name in [(GOOD_FACE, "collins/collins.jpg"), (BAD_FACE, "hopper/hopper-tiny.jpg")]:
        path.write_bytes(face.read_bytes().ljust(20_000, b"\0"))
        os.utime(path, (1e9, 1e9))
        assert {"file": str(path), "score": scores[name], "kept": True} in run_json(*KEEP_ALL)
        assert_output_holds([*scores, "face.jpg"])


def test_an_invalid_file_is_in_the_table_and_the_batch_continues(scores):
    Path("in/hopper/empty.jpg").touch()
    assert "in/hopper/empty.jpg" in run(*KEEP_ALL, status=1).stderr
    assert_output_holds(scores)
    assert [row["file"] for row in read_score_table() if row["error"]] == ["hopper/empty.jpg"]


def test_an_image_named_like_the_table_is_an_error(scores):
    copy_file(Path("in/scores.csv"))
    for _ in range(2):
        assert "in/scores.csv" in run(*KEEP_ALL, status=1).stderr
        assert_output_holds(scores)


@pytest.mark.parametrize("output", ["in", "in/", "in/kept", "link/kept", "."])
def test_nested_directories_are_rejected(output, scores):
    Path("link").symlink_to("in")
    assert "--out" in run("filter", "in", "--out", output, status=2).stderr
    assert list_files(Path("in")) == sorted(scores)
