"""Nothing derived from a private file or directory is more widely readable than it."""

import os
from pathlib import Path

import pytest

from .filter_output import KEEP_ALL, METADATA
from .program import PHOTO, SCORER, copy_file, get_mode, run


@pytest.fixture(autouse=True)
def _write_public_inputs(_change_to_empty_directory):
    original_umask = os.umask(0o022)
    copy_file(Path("in/ann/1.jpg"), PHOTO)
    copy_file(Path("in/bob/1.jpg"), PHOTO)
    yield
    os.umask(original_umask)


def get_modes(*names):
    return [get_mode(Path("out", name)) for name in names]


@pytest.fixture(params=["score", "detect", "faces", "filter"])
def write_outputs(request):
    """Runs a command from `in` to `out`, and returns the names of the outputs for ann and bob."""
    command = request.param

    def write(**options):
        run(*(KEEP_ALL if command == "filter" else (command, "in", "--draw", "out")), **options)
        return [f"{person}/1.{'png' if command == 'score' else 'jpg'}" for person in ("ann", "bob")]

    return write


@pytest.mark.parametrize(
    ("mode", "expected"), [(0o644, 0o644), (0o640, 0o640), (0o600, 0o600), (0o604, 0o600)]
)
def test_an_output_file_is_as_private_as_its_source(write_outputs, mode, expected):
    Path("in/ann/1.jpg").chmod(mode)
    assert get_modes(*write_outputs(), "ann", ".") == [expected, 0o644, 0o755, 0o755]


@pytest.mark.parametrize(
    ("mode", "expected"), [(0o700, [0o600, 0o700]), (0o750, [0o640, 0o750]), (0o711, [0o644, 0o700])]
)
def test_an_output_directory_is_as_private_as_its_source(write_outputs, mode, expected):
    Path("in/ann").chmod(mode)
    ann, bob = write_outputs()
    assert get_modes(ann, "ann", bob, "bob") == [*expected, 0o644, 0o755]


def test_the_output_root_is_as_private_as_the_source_root(write_outputs):
    Path("in").chmod(0o700)
    assert get_modes(*write_outputs(), ".") == [0o600, 0o600, 0o700]


def test_an_existing_output_directory_keeps_its_mode(write_outputs):
    Path("in").chmod(0o700)
    Path("out").mkdir()
    assert get_modes(*write_outputs(), ".") == [0o600, 0o600, 0o755]


def test_the_umask_applies(write_outputs):
    assert get_modes(*write_outputs(umask=0o077), "ann") == [0o600, 0o600, 0o700]


def test_a_symbolic_link_into_a_private_directory_is_private(write_outputs):
    Path("private").mkdir(0o700)
    Path("in/ann/1.jpg").rename("private/1.jpg")
    Path("in/ann/1.jpg").symlink_to("../../private/1.jpg")
    assert get_modes(*write_outputs()) == [0o600, 0o644]


def test_group_access_goes_to_the_group_of_the_source(write_outputs):
    groups = {12345} if os.geteuid() == 0 else set(os.getgroups()) - {os.getegid()}
    if not groups:
        pytest.skip("needs a second group")
    os.chown("in/ann/1.jpg", -1, min(groups))
    Path("in/ann/1.jpg").chmod(0o640)
    ann, _ = write_outputs()
    assert (get_mode(f"out/{ann}"), Path("out", ann).stat().st_gid) == (0o640, min(groups))


@pytest.mark.parametrize(
    ("path", "mode", "expected"),
    [("in", 0o755, 0o644), ("in/ann/1.jpg", 0o600, 0o600), ("in/ann", 0o711, 0o600)],
)
def test_summaries_are_as_private_as_the_most_private_source(path, mode, expected):
    Path(path).chmod(mode)
    run(*KEEP_ALL)
    run("score", "in", "--draw", "drawings")
    assert {*get_modes(*METADATA), get_mode("drawings/contact-sheet.png")} == {expected}


def test_filter_restricts_its_output_when_the_source_becomes_private():
    run(*KEEP_ALL)
    Path("in/ann").chmod(0o700)
    run(*KEEP_ALL)
    assert get_modes("ann", "ann/1.jpg", "scores.csv", "bob/1.jpg") == [0o700, 0o600, 0o600, 0o644]


def test_a_file_is_linked_only_into_an_equally_private_directory():
    Path("in").chmod(0o700)
    Path("out/bob").mkdir(parents=True)
    for _ in range(2):
        run(*KEEP_ALL, "--link")
        assert Path("out/ann/1.jpg").samefile("in/ann/1.jpg")
        assert get_modes("ann", "ann/1.jpg", "bob/1.jpg") == [0o700, 0o644, 0o600]


def test_a_crop_is_as_private_as_its_photo():
    Path("in/ann/1.jpg").chmod(0o600)
    run("faces", "in", "--crop", "crops")
    run(*KEEP_ALL, "--detect", "--crop")
    assert [get_mode(f"crops/{person}/1-face1.png") for person in ("ann", "bob")] == [0o600, 0o644]
    assert get_modes("ann/1.png", "bob/1.png") == [0o600, 0o644]


@pytest.mark.parametrize("private", ["model.gguf", "in/ann/1.jpg"])
def test_a_calibrated_model_is_as_private_as_its_inputs(private):
    model = copy_file(Path("model.gguf"), SCORER)
    run("calibrate", model, "in", "--out", "out/public.gguf")
    Path(private).chmod(0o600)
    run("calibrate", model, "in", "--out", "out/private.gguf")
    assert get_modes("public.gguf", "private.gguf") == [0o644, 0o600]
