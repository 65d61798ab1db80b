import os
import subprocess
from pathlib import Path

import pytest

from .program import (
    FACES,
    GOOD_FACE,
    PHOTO,
    copy_file,
    run,
    run_csv,
    run_for_paths,
    run_json,
    run_on_terminal,
)

SPECIAL_NAMES = ["a b.jpg", "a,b.jpg", "a;b.jpg", 'a"b.jpg', "a\\b.jpg", "a\nb.jpg", "%s%n.jpg", "顔🙂.jpg"]


def test_the_three_formats_agree():
    [record] = run_json("score", GOOD_FACE)
    assert list(record) == ["file", "score"]
    assert run_csv("score", GOOD_FACE) == [
        {"file": str(GOOD_FACE), "score": str(record["score"]), "error": ""}
    ]
    assert run("score", GOOD_FACE).stdout == f"score  file\n{record['score']:.3f}  {GOOD_FACE}\n"


def test_numbers_do_not_depend_on_the_locale(tmp_path):
    if not Path("/usr/share/i18n/locales/de_DE").exists():
        pytest.skip("needs the locales package")
    subprocess.run(["localedef", "-i", "de_DE", "-f", "ISO-8859-1", tmp_path / "de_DE"], check=True)
    german = os.environ | {"LOCPATH": str(tmp_path), "LC_ALL": "de_DE"}
    assert subprocess.check_output(["locale", "decimal_point"], env=german) == b",\n"
    for format in ([], ["--json"], ["--csv"]):
        arguments = ("filter", FACES, "--dry-run", "--min-score", 0.5, *format)
        assert run(*arguments, env=german).stdout == run(*arguments).stdout


def test_a_failure_has_a_row_in_csv_and_none_in_the_table():
    assert run_csv("score", "gone.jpg", status=1) == [
        {"file": "gone.jpg", "score": "", "error": "no such file"}
    ]
    assert run("score", "gone.jpg", status=1).stdout == "score  file\n"


def test_names_survive_json_and_csv():
    paths = [copy_file(Path(name)) for name in SPECIAL_NAMES]
    assert run_for_paths("score", *paths) == SPECIAL_NAMES
    assert [row["file"] for row in run_csv("score", *paths)] == SPECIAL_NAMES


def test_a_name_that_is_not_utf8_gives_valid_json():
    assert run_for_paths("score", copy_file(Path(os.fsdecode(b"caf\xe9.jpg")))) == ["caf\ufffd.jpg"]


@pytest.mark.parametrize("name", ["=1+1.jpg", "+1.jpg", "-1.jpg", "@SUM(1).jpg", "\t=1.jpg"])
def test_a_file_name_is_not_a_formula_and_still_opens(name):
    copy_file(Path(name))
    [row] = run_csv("score", "-", input=name)
    assert row["file"] == f"./{name}"


def test_a_class_name_stays_text(make_detector):
    arguments = ("detect", PHOTO, "--model", make_detector('=é"\x1b[2J'))
    assert run_json(*arguments, "--draw", "out")[0]["detections"][0]["label"] == '=é"\x1b[2J'
    assert run_csv(*arguments)[0]["label"] == "'=é\"\x1b[2J"
    assert '=é"\\x1b[2J' in run(*arguments).stdout


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        (b"\x1b[2J\n", r"\x1b[2J\x0a"),
        ("\x9b\u202e".encode(), r"\xc2\x9b\xe2\x80\xae"),
        (b"\x9b\xff\xc0\xaf\xe9", r"\x9b\xff\xc0\xaf\xe9"),
        ("é顔🙂".encode(), "é顔🙂"),
    ],
)
def test_a_name_cannot_inject_terminal_controls(name, shown):
    path = Path(os.fsdecode(name))
    assert run("score", path, status=1).stderr == f"snellen: {shown}: no such file\n"
    copy_file(path)
    assert run("score", path).stdout.endswith(f"  {shown}\n")
    assert shown.encode() in run_on_terminal("stdout", "score", path, "--csv")
    assert run("score", path, "--json").stdout.rstrip("\n").isprintable()


@pytest.mark.parametrize("arguments", [["score", FACES], ["score", FACES, "--json"], ["info"], ["--help"]])
def test_a_full_disk_is_a_failure(arguments):
    with Path("/dev/full").open("w") as full:
        assert "No space left" in run(*arguments, stdout=full, status=1).stderr


def test_a_closed_pipe_stops_the_batch():
    reader, writer = os.pipe()
    os.close(reader)
    result = run("score", FACES, "missing.jpg", "--json", stdout=writer, status=1)
    os.close(writer)
    assert result.stderr == "snellen: cannot write to standard output: Broken pipe\n"


def test_progress_shows_only_on_a_terminal_and_is_erased():
    assert run("score", FACES).stderr == ""
    controller = run_on_terminal("stderr", "score", FACES)
    assert b"1 done, 0 failed" in controller
    assert controller.endswith(b"\r\x1b[K")
