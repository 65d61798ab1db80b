"""`filter` changes and removes the files that it wrote, and no others."""

import os
import shutil
from pathlib import Path

import pytest

from .filter_output import (
    FILTER,
    KEEP_ALL,
    KEEP_NONE,
    assert_output_holds,
    list_output,
    read_contents,
    read_score_table,
)
from .program import BAD_FACE, GOOD_FACE, copy_file, list_files, run

pytestmark = pytest.mark.usefixtures("scores")
each_mode = pytest.mark.parametrize("mode", ["--copy", "--link"])
NAME = "collins/collins.jpg"
SOURCE, OUTPUT = Path("in", NAME), Path("out", NAME)


def test_editing_a_kept_file_does_not_change_its_source():
    run(*FILTER)
    assert OUTPUT.stat().st_mtime_ns == SOURCE.stat().st_mtime_ns
    OUTPUT.write_bytes(b"edited")
    assert SOURCE.read_bytes() == GOOD_FACE.read_bytes()


def test_each_run_converts_between_links_and_copies(scores):
    for mode in (["--link"], [], ["--link"], ["--link"], ["--copy"]):
        run(*KEEP_ALL, *mode)
        assert OUTPUT.samefile(SOURCE) == (mode == ["--link"])
        assert_output_holds(scores)


@each_mode
def test_a_higher_threshold_removes_files(scores, mode):
    run(*KEEP_ALL, mode)
    run(*KEEP_ALL, "--drop-percent", 50, mode)
    assert_output_holds(list(scores)[:4])
    assert list_files(Path("in")) == sorted(scores)


@each_mode
def test_the_output_follows_deleted_renamed_and_edited_sources(scores, mode):
    run(*KEEP_ALL, mode)
    Path("in/collins/collins-dark.jpg").unlink()
    Path("in/hopper").rename("in/grace")
    SOURCE.write_bytes(BAD_FACE.read_bytes())
    copy_file(Path("new.jpg")).replace("in/collins/collins-blurred.jpg")
    assert run(*KEEP_ALL, mode).stderr == "snellen: kept 7 of 7 in out\n"
    assert_output_holds(list_files(Path("in")))
    assert not Path("out/hopper").exists()


def test_a_file_and_a_directory_may_swap_names():
    run(*KEEP_ALL)
    shutil.rmtree("in/hopper")
    copy_file(Path("in/hopper"))
    SOURCE.unlink()
    copy_file(SOURCE / "face.jpg")
    run(*KEEP_ALL)
    assert_output_holds(list_files(Path("in")))


def test_only_its_own_empty_directories_are_removed():
    copy_file(Path("in/deep/er/face.jpg"))
    Path("out/collins").mkdir(parents=True)
    run(*FILTER)
    copy_file(Path("out/hopper/notes.txt"))
    run(*KEEP_NONE)
    assert sorted(path.name for path in Path("out").iterdir() if path.is_dir()) == ["collins", "hopper"]


@pytest.mark.parametrize("copy_function", [shutil.copy2, os.link])
def test_an_existing_copy_of_the_data_set_is_never_changed(copy_function):
    shutil.copytree("in", "out", copy_function=copy_function)
    expected = read_contents("in")
    for arguments in (KEEP_NONE, KEEP_ALL, KEEP_NONE):
        assert f"{OUTPUT}: added or edited outside snellen filter; left alone" in run(*arguments).stderr
        assert expected.items() <= read_contents("out").items()


def test_added_files_are_reported_and_left_alone(scores):
    run(*KEEP_ALL)
    added = [f"collins/added-{number:02}.jpg" for number in range(23)]
    for name in added:
        copy_file(Path("out", name))
    message = run(*KEEP_NONE).stderr
    assert "out/collins/added-00.jpg" in message and "3 more" in message
    assert_output_holds([], added)


@pytest.mark.parametrize("arguments", [KEEP_ALL, KEEP_NONE])
def test_an_edited_file_is_reported_and_left_alone(arguments):
    run(*KEEP_ALL)
    before = OUTPUT.stat()
    edited = GOOD_FACE.read_bytes()[::-1]
    OUTPUT.write_bytes(edited)
    os.utime(OUTPUT, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert f"{OUTPUT} was added or edited" in run(*arguments, status=1).stderr
    [row] = [row for row in read_score_table() if row["file"] == NAME]
    assert row["kept"] == "no" and "left alone" in row["error"]
    SOURCE.unlink()
    assert str(OUTPUT) in run(*arguments).stderr
    assert OUTPUT.read_bytes() == edited


def test_a_deleted_output_file_is_written_again(scores):
    run(*KEEP_ALL)
    shutil.rmtree("out/collins")
    run(*KEEP_ALL)
    assert_output_holds(scores)


@pytest.mark.parametrize("is_first_run", [True, False])
def test_a_users_score_table_is_never_overwritten(is_first_run):
    if not is_first_run:
        run(*FILTER)
    table = copy_file(Path("out/scores.csv"))
    for _ in range(2):
        assert "scores.csv" in run(*FILTER, status=2).stderr
    assert table.read_bytes() == GOOD_FACE.read_bytes()


@pytest.mark.parametrize("invalid_files", [[], ["empty.jpg"]])
def test_a_source_with_no_valid_image_changes_nothing(invalid_files):
    run(*KEEP_ALL)
    expected = read_contents("out")
    shutil.rmtree("in")
    Path("in").mkdir()
    for name in invalid_files:
        Path("in", name).touch()
    assert "no image" in run(*KEEP_ALL, status=1).stderr
    assert read_contents("out") == expected


def test_the_copies_of_damaged_and_unreachable_sources_are_retained_and_listed(scores):
    Path("in/hopper").rename("drive")
    Path("in/hopper").symlink_to("../drive")
    run(*KEEP_ALL)
    Path("drive").rename("unmounted")
    SOURCE.write_bytes(b"")
    run(*KEEP_ALL, status=1)
    assert OUTPUT.read_bytes() == GOOD_FACE.read_bytes()
    rows = read_score_table()
    assert {row["file"] for row in rows if row["kept"] == "yes"} == list_output() == set(scores)
    assert {row["file"] for row in rows if row["error"]} == {NAME, *(n for n in scores if "hopper" in n)}
    Path("unmounted").rename("drive")
    SOURCE.unlink()
    run(*KEEP_NONE)
    assert_output_holds([])


@pytest.mark.parametrize("originals_exist", [True, False])
def test_another_source_never_removes_the_only_copy(scores, originals_exist):
    Path("in").rename("first")
    run("filter", "first", "--out", "out", "--min-score", 0)
    if not originals_exist:
        shutil.rmtree("first")
    Path("in").mkdir()
    Path("in/new.jpg").write_bytes(GOOD_FACE.read_bytes() + b"\0")
    run(*KEEP_ALL)
    assert_output_holds(["new.jpg"], [] if originals_exist else scores)


def test_both_directories_may_be_moved(scores, monkeypatch):
    run(*KEEP_ALL)
    for name in ("in", "out"):
        shutil.copytree(name, f"moved/{name}", copy_function=shutil.copyfile)
        shutil.rmtree(name)
    monkeypatch.chdir("moved")
    run(*KEEP_ALL, "--drop-percent", 50)
    assert_output_holds(list(scores)[:4])


@pytest.mark.parametrize("arguments", [KEEP_ALL, KEEP_NONE])
def test_nothing_is_written_or_removed_through_a_symbolic_link(arguments):
    run(*KEEP_ALL)
    Path("out/collins").rename("elsewhere")
    Path("out/collins").symlink_to("../elsewhere")
    Path("elsewhere/collins.jpg").unlink()
    expected = read_contents("elsewhere")
    run(*arguments, status=int(arguments == KEEP_ALL))
    assert read_contents("elsewhere") == expected


@each_mode
def test_an_output_file_that_a_source_links_to_is_never_removed(mode):
    run(*KEEP_ALL, mode)
    SOURCE.unlink()
    Path("in/alias.jpg").symlink_to(OUTPUT.resolve())
    assert "in/alias.jpg" in run(*KEEP_NONE, mode, status=1).stderr
    assert Path("in/alias.jpg").read_bytes() == GOOD_FACE.read_bytes()


def test_special_characters_in_names_survive_the_manifest():
    names = [" a b/ c\n.jpg", 'd,"e".jpg', os.fsdecode(b"caf\xe9.jpg")]
    for name in names:
        copy_file(Path("in", name))
    run(*KEEP_ALL)
    assert set(names) <= list_output()
    run(*KEEP_NONE)
    assert [path for path in Path("out").iterdir() if "scores" not in path.name] == [
        Path("out/.snellen-manifest")
    ]
