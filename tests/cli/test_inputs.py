import json
import os
import select
import subprocess
from pathlib import Path

import pytest

from .program import FACES, GOOD_FACE, PHOTO, build_command, copy_file, run, run_for_paths, run_json


def test_a_directory_is_searched_depth_first_and_in_order():
    names = ["in/B.JPG", "in/a/deep/1.jpg", "in/a/z.png", "in/b.jpeg", "in/é.jpg"]
    for name in reversed(names):
        copy_file(Path(name))
    assert run_for_paths("score", "in") == names
    assert run_for_paths("score", "in/") == names


def test_traversal_skips_hidden_files_and_non_images():
    for name in ("face.jpg", "._face.jpg", ".cache/face.jpg"):
        copy_file(Path("in", name))
    Path("in/Thumbs.db").write_bytes(b"\xd0\xcf\x11\xe0" + GOOD_FACE.read_bytes())
    Path("in/calibration.txt").write_text("P2 700 0 600")
    Path("in/empty").touch()
    os.mkfifo("in/pipe")
    assert run_for_paths("score", "in") == ["in/face.jpg"]
    assert run_for_paths("score", "in/._face.jpg") == ["in/._face.jpg"]


def test_traversal_finds_an_image_with_any_extension_or_none():
    names = ["in/download", "in/face.jpg_large", "in/face.txt"]
    for name in names:
        copy_file(Path(name))
    assert run_for_paths("score", "in") == names


def test_links_are_followed_but_not_in_cycles():
    copy_file(Path("in/a/face.jpg"))
    copy_file(Path("elsewhere/face.jpg"))
    Path("in/a/up").symlink_to("..")
    Path("in/above").symlink_to("..")
    Path("in/b").symlink_to("../elsewhere")
    Path("in/self").symlink_to("self")
    assert run_for_paths("score", "in") == ["in/a/face.jpg", "in/b/face.jpg"]


def test_each_bad_file_is_named_and_the_batch_continues():
    copy_file(Path("in/good.jpg"))
    Path("in/broken-link.jpg").symlink_to("nowhere")
    Path("in/empty.png").touch()
    Path("in/half.jpg").write_bytes(GOOD_FACE.read_bytes()[:3000])
    os.mkfifo("in/pipe.jpg")
    Path("in/text.jpg").write_text("not a image")

    result = run("score", "missing.jpg", "in", "--json", status=1)
    found = [json.loads(line) for line in result.stdout.splitlines()]
    assert [record["file"] for record in found if "score" in record] == ["in/good.jpg"]
    failed = [record for record in found if "score" not in record]
    assert len(failed) == 6
    assert result.stderr.splitlines() == [f"snellen: {r['file']}: {r['error']}" for r in failed]


def test_a_directory_with_no_images_is_an_error():
    copy_file(Path("in/a/.face.jpg"))
    assert run_json("score", "in", status=1) == [{"file": "in", "error": "the directory contains no images"}]


def test_the_pixel_limit_can_be_set():
    small, large = run_json("score", GOOD_FACE, PHOTO, "--max-pixels", 128 * 128, status=1)
    assert "score" in small
    assert "512x512" in large["error"]


@pytest.mark.parametrize(
    "text",
    [
        "a b.jpg\nin\n",
        "a b.jpg\nin",
        "\ufeffa b.jpg\r\nin\r\n",
        "\n\na b.jpg\n \r\n\nin\n\n",
        "a b.jpg\rin\r",
        " \"a b.jpg\" \n'in'\t\n",
        "a b.jpg;;\r\n;;\r\nin;;\r\n",
        'a b.jpg; "in"',
        "a b.jpg,\nin,\n",
    ],
)
def test_a_list_reads_the_same_however_it_was_saved(text):
    for name in ("a b.jpg", "in/c.jpg", "last.jpg"):
        copy_file(Path(name))
    assert run_for_paths("score", "-", "last.jpg", input=text) == ["a b.jpg", "in/c.jpg", "last.jpg"]


def test_a_listed_name_is_taken_as_it_is_if_that_is_a_file():
    names = ["a.jpg", "b.jpg", "a.jpg;b.jpg", " a.jpg", '"a.jpg"', "a.jpg;"]
    for name in names:
        copy_file(Path(name))
    assert run_for_paths("score", "-", input="\n".join(names)) == names


def test_a_quoted_name_may_hold_quotes_and_semicolons():
    copy_file(Path('a;"b".jpg'))
    assert run_for_paths("score", "-", input='"a;""b"".jpg";\r\n') == ['a;"b".jpg']


def test_a_listed_file_that_is_missing_is_named():
    found = run_json("score", "-", input=f"a;b.jpg\n{GOOD_FACE};gone.jpg", status=1)
    assert [record["file"] for record in found if "error" in record] == ["a;b.jpg", "gone.jpg"]


@pytest.mark.parametrize(
    "content",
    [f"{GOOD_FACE}\0{PHOTO}\0".encode(), f"{GOOD_FACE}\n{PHOTO}\n".encode("utf-16"), PHOTO.read_bytes()],
    ids=["print0", "utf-16", "image"],
)
def test_input_that_is_not_a_list_gives_one_error(content):
    [record] = run_json("score", "-", input=content.decode(errors="surrogateescape"), status=1)
    assert "zero byte" in record["error"]


def test_each_listed_path_is_answered_before_the_next_is_sent():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        build_command("score", "-", "--json", "--threads", 3), text=True, **pipes
    ) as process:
        for face in FACES.iterdir():
            print(face, file=process.stdin, flush=True)
            assert select.select([process.stdout], [], [], 120)[0]
            assert json.loads(process.stdout.readline())["file"] == str(face)
    assert process.returncode == 0


@pytest.mark.parametrize("threads", [2, 5])
def test_threads_change_neither_order_nor_scores(threads):
    # More files than fit in the reorder buffer, some of them slower and some missing.
    paths = "".join(f"{path}\n" for path in [PHOTO, "missing.jpg", *sorted(FACES.iterdir())] * 18)
    alone = run_json("score", "-", "--threads", 1, input=paths, status=1)
    assert [record["file"] for record in alone] == paths.splitlines()
    assert run_json("score", "-", "--threads", threads, input=paths, status=1) == alone


def test_a_deep_tree_is_traversed():
    depth = 1000
    path = "in"
    for _ in range(depth):
        Path(path).mkdir()
        path += "/d"
    Path(f"{path}.jpg").write_bytes(GOOD_FACE.read_bytes())
    try:
        assert run_for_paths("score", "in") == [f"{path}.jpg"]
        assert run_for_paths("filter", "in", "--out", "out") == [f"{path}.jpg"]
    finally:
        # shutil.rmtree, which pytest uses, recurses.
        subprocess.run(["rm", "-r", "in", "out"])
