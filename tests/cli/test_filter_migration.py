"""Output directories of version 0.1.0, which made hard links by default and wrote no manifest."""

import os
import shutil
import time
from pathlib import Path

import pytest

from .filter_output import KEEP_ALL, KEEP_NONE, assert_output_holds
from .program import BAD_FACE, FACES, copy_file, get_mode, list_files, run

SPECIAL = 'ann/2,"b"\n.jpg'
SOURCES = {
    "ann/1.jpg": "collins",
    SPECIAL: "collins-covered",
    "bob/1.jpg": "hopper",
    "bob/bad.jpg": "hopper-tiny",
}
# As `snellen filter in --out out --drop-percent 25` of that version wrote them, for these sources.
LEGACY_CACHE = (
    "\n0.813277185 16013150929935260524\n0.410928339 14957314290705407842\n"
    "0.648328364 4335113700564035008\n0.117625199 15061905162478253482\n"
)
LEGACY_TABLE = (
    'file,score,kept,error\nann/1.jpg,0.813277,yes,\n"ann/2,""b""\n.jpg",0.410928,yes,\n'
    "bob/1.jpg,0.648328,yes,\nbob/bad.jpg,0.117625,no,\n"
)


@pytest.fixture(autouse=True, params=[os.link, shutil.copyfile], ids=["links", "copies"])
def _write_legacy_output(request, _change_to_empty_directory):
    for name, sample in SOURCES.items():
        source = copy_file(Path("in", name))
        source.write_bytes((FACES / f"{sample}.jpg").read_bytes().ljust(20_000, b"\0"))
        os.utime(source, (1e9, 1e9))
        Path("out", name).parent.mkdir(parents=True, exist_ok=True)
        if name != "bob/bad.jpg":
            request.param(source, Path("out", name))
    Path("out/.snellen-scores").write_text(LEGACY_CACHE)
    Path("out/scores.csv").write_text(LEGACY_TABLE)
    # A file system's clock ticks every few milliseconds, and the test's changes must be later.
    time.sleep(0.02)


def test_kept_files_become_independent_copies():
    assert run(*KEEP_ALL).stderr == "snellen: kept 4 of 4 in out\n"
    assert_output_holds(SOURCES)
    assert all(Path("in", name).stat().st_nlink == 1 for name in SOURCES)


def test_dropped_files_and_their_directories_are_removed():
    run(*KEEP_NONE)
    assert_output_holds([])
    assert not Path("out/ann").exists()
    assert list_files(Path("in")) == sorted(SOURCES)


@pytest.mark.parametrize("change", ["delete", "rename", "edit", "replace"])
@pytest.mark.parametrize("name", ["ann/1.jpg", SPECIAL])
def test_the_output_follows_a_changed_source(change, name):
    source = Path("in", name)
    match change:
        case "delete":
            source.unlink()
        case "rename":
            source.rename("in/renamed.jpg")
        case "edit":
            source.write_bytes(BAD_FACE.read_bytes())
        case "replace":
            copy_file(Path("new.jpg"), BAD_FACE).replace(source)
    copy_file(Path("out/ann/added.jpg"))
    run(*KEEP_ALL)
    assert_output_holds(list_files(Path("in")), ["ann/added.jpg"])


@pytest.mark.parametrize("source_exists", [True, False])
def test_a_file_that_the_user_replaced_is_left_alone(source_exists):
    replacement = Path("replacement.jpg")
    replacement.write_bytes(b"retouched")
    os.utime(replacement, (0, 0))
    replacement.replace("out/ann/1.jpg")
    if not source_exists:
        Path("in/ann/1.jpg").unlink()
    assert "left alone" in run(*KEEP_NONE, status=int(source_exists)).stderr
    assert_output_holds([], ["ann/1.jpg"])
    assert Path("out/ann/1.jpg").read_bytes() == b"retouched"


def test_a_rejected_face_that_the_user_copied_is_left_alone():
    shutil.copy2("in/bob/bad.jpg", "out/bob")
    run(*KEEP_NONE)
    assert_output_holds([], ["bob/bad.jpg"])


def test_the_only_copies_of_another_data_set_are_left_alone():
    shutil.rmtree("in")
    copy_file(Path("in/new.jpg"))
    run(*KEEP_ALL)
    assert_output_holds(["new.jpg"], ["ann/1.jpg", SPECIAL, "bob/1.jpg"])


def test_the_output_of_a_private_source_becomes_private():
    Path("in").chmod(0o700)
    source_mode = get_mode("in/ann/1.jpg")
    run(*KEEP_ALL)
    assert [get_mode(path) for path in ("out", "out/ann", "out/ann/1.jpg")] == [0o700, 0o700, 0o600]
    assert get_mode("in/ann/1.jpg") == source_mode
