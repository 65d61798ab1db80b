import json
import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from .program import (
    PHOTO,
    PHOTOS,
    build_command,
    compute_iou,
    get_detections,
    get_mode,
    get_test_data,
    list_files,
    run,
    run_csv,
    run_json,
    run_on_terminal,
)

FRAME_COUNT, FRAME_RATE = 40, 10
# The first person leaves after this many frames, long before the end. The second stays.
VISIT_LENGTH = 15


def run_ffmpeg(*arguments):
    subprocess.run(["ffmpeg", "-nostdin", "-loglevel", "error", *map(str, arguments)], check=True)


@pytest.fixture(scope="module")
def frames(tmp_path_factory):
    """A directory of 1.png to 40.png, in which two portraits move."""
    directory = tmp_path_factory.mktemp("frames")
    first = Image.open(PHOTO).crop((130, 20, 330, 240)).resize((120, 132))
    second = Image.open(PHOTOS / "hopper.jpg").crop((110, 40, 410, 370)).resize((120, 132))
    for index in range(FRAME_COUNT):
        frame = Image.new("RGB", (321, 201), "grey")
        if index < VISIT_LENGTH:
            frame.paste(first, (10 + 2 * index, 20))
        frame.paste(second, (190, 10 + index))
        frame.save(directory / f"{index + 1}.png", compress_level=1)
    return directory


@pytest.fixture(scope="module")
def y4m(frames, tmp_path_factory):
    path = tmp_path_factory.mktemp("video") / "clip.y4m"
    run_ffmpeg("-framerate", FRAME_RATE, "-i", frames / "%d.png", "-pix_fmt", "yuv420p", path)
    return path


def assert_both_people_are_tracked(tracks):
    left, right = sorted(tracks, key=lambda track: track["box"][0])
    assert left["track"] != right["track"]
    assert left["box"][2] < 170 and right["box"][0] > 190
    assert (left["last_frame"], right["last_frame"]) == (VISIT_LENGTH - 1, FRAME_COUNT - 1)
    assert all(track["first_frame"] <= track["best_frame"] <= track["last_frame"] for track in tracks)


def remove_file_names(tracks):
    return [track | {"file": None} for track in tracks]


def test_a_record_describes_the_best_frame_and_its_crop(frames):
    tracks = run_json("track", frames, "--fps", FRAME_RATE, "--crop", "out")
    assert_both_people_are_tracked(tracks)
    assert list_files(Path("out")) == sorted(f"{frames.name}-track{track['track']}.png" for track in tracks)
    for track in tracks:
        assert track["best_time"] == pytest.approx(track["best_frame"] / FRAME_RATE)
        assert len(track["landmarks"]) == 5
        faces = get_detections("faces", frames / f"{track['best_frame'] + 1}.png")
        assert max(compute_iou(face["box"], track["box"]) for face in faces) > 0.7
        assert run_json("score", track["crop"])[0]["score"] == pytest.approx(track["quality"], abs=0.03)


def test_a_file_a_pipe_and_ffmpeg_give_the_same_tracks(y4m):
    expected = run_json("track", y4m, "--threads", 1)
    assert_both_people_are_tracked(expected)
    with y4m.open("rb") as video, subprocess.Popen(["cat"], stdin=video, stdout=subprocess.PIPE) as pipe:
        piped = run_json("track", "-", "--threads", 2, stdin=pipe.stdout)
    assert remove_file_names(piped) == remove_file_names(expected)
    run_ffmpeg("-i", y4m, "-c:v", "ffv1", "lossless.mkv")
    assert remove_file_names(run_json("track", "lossless.mkv")) == remove_file_names(expected)
    assert [float(row["quality"]) for row in run_csv("track", y4m)] == [
        track["quality"] for track in expected
    ]


@pytest.mark.parametrize(
    "pixel_format", ["yuvj420p", "yuv411p", "yuv422p", "yuv444p", "yuva444p", "yuv420p10le"]
)
def test_every_y4m_layout_gives_the_same_colours(frames, pixel_format):
    Image.open(frames / "1.png").crop((0, 0, 320, 200)).save("frame.png")
    run_ffmpeg("-i", "frame.png", "-pix_fmt", pixel_format, "-strict", -1, "clip.y4m")
    run("track", "clip.y4m", "--draw", "drawn.y4m", "--confidence", 1)
    run_ffmpeg("-i", "drawn.y4m", "drawn.png")
    assert np.abs(np.asarray(Image.open("drawn.png"), int) - Image.open("frame.png")).mean() < 2


def test_a_variable_frame_rate_keeps_its_timestamps(y4m):
    run_ffmpeg(
        "-i", y4m, "-vf", "select='not(between(n,30,34))'", "-fps_mode", "vfr", "-c:v", "ffv1", "gap.mkv"
    )
    last = max(run_json("track", "gap.mkv"), key=lambda track: track["last_frame"])
    assert (last["last_frame"], last["last_time"]) == (FRAME_COUNT - 6, pytest.approx(3.9))


@pytest.mark.parametrize("name", ["-version", "concat:a|b", "pipe:0", "$(touch x); 'a'.mkv"])
def test_a_file_name_is_never_an_option_a_protocol_or_a_command(y4m, name):
    run_ffmpeg("-i", y4m, "-frames:v", 12, "-c:v", "ffv1", "clip.mkv")
    Path("clip.mkv").rename(name)
    result = run("track", "--json", f"--draw={name}.avi", "--", name)
    assert [json.loads(line)["file"] for line in result.stdout.splitlines()] == [name, name]
    assert list_files(Path()) == [name, f"{name}.avi"]


def test_min_score_and_target_score(y4m):
    best = max(run_json("track", y4m), key=lambda track: track["quality"])
    assert run_json("track", y4m, "--min-score", 1) == []
    early = run_json("track", y4m, "--target-score", best["quality"] / 4)
    assert {track["reason"] for track in early} == {"target_quality"}
    assert max(track["last_frame"] for track in early) < VISIT_LENGTH


def test_exceeding_the_capacity_is_reported_once(y4m):
    assert run("track", y4m, "--max-tracks", 1).stderr.count("--max-tracks") == 1


@pytest.mark.parametrize("extension", ["y4m", "mp4"])
def test_the_tracks_are_drawn_into_a_video(y4m, frames, extension):
    Path(f"drawn.{extension}").write_text("mine")
    result = run("track", y4m, "--draw", f"drawn.{extension}")
    assert result.stderr == f"snellen: drew drawn-2.{extension}\n"
    assert Path(f"drawn.{extension}").read_text() == "mine"
    run_ffmpeg("-i", f"drawn-2.{extension}", "%d.png")
    assert len(list(Path().glob("*.png"))) == FRAME_COUNT
    drawn = np.asarray(Image.open("40.png").crop((0, 0, 321, 201)), int)
    change = np.abs(drawn - Image.open(frames / "40.png")).max(axis=2)
    assert (change[:, 190:] > 60).sum() > 300 and change[:, :150].max() < 10


def test_the_outputs_of_a_private_video_are_private(y4m):
    Path("clip.y4m").write_bytes(y4m.read_bytes())
    for mode in (0o644, 0o600):
        Path("clip.y4m").chmod(mode)
        run("track", "clip.y4m", "--crop", mode, "--draw", f"{mode}/drawn.avi", umask=0o022)
        assert [get_mode(path) for path in Path(str(mode)).iterdir()] == [mode] * 3


def test_an_interrupt_flushes_the_open_tracks(y4m):
    arguments = build_command("track", "-", "--json", "--draw", "drawn.avi")
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        # This returns once all but a pipe's buffer, less than one frame, has been read.
        process.stdin.write(y4m.read_bytes()[:-1000])
        process.stdin.flush()
        process.send_signal(signal.SIGINT)
        tracks = [json.loads(line) for line in process.stdout]
        assert process.wait() == -signal.SIGINT
    assert [track["last_frame"] >= FRAME_COUNT - 3 for track in tracks] == [False, True]
    assert list_files(Path()) == ["drawn.avi"]


@pytest.mark.parametrize(("extension", "cause"), [("y4m", "is truncated"), ("mkv", "ffmpeg: ")])
def test_a_truncated_video_keeps_its_tracks_and_names_the_cause(y4m, extension, cause):
    run_ffmpeg("-i", y4m, *(["-c:v", "ffv1"] if extension == "mkv" else []), f"clip.{extension}")
    os.truncate(f"clip.{extension}", Path(f"clip.{extension}").stat().st_size * 2 // 3)
    *tracks, failure = run_json("track", f"clip.{extension}", status=1)
    assert len(tracks) == 2 and cause in failure["error"]


def test_an_invalid_frame_of_a_directory_is_skipped_and_counted(frames):
    Path("in").mkdir()
    for frame in frames.iterdir():
        Path("in", frame.name).write_bytes(b"" if frame.name == "7.png" else frame.read_bytes())
    result = run("track", "in", "--fps", FRAME_RATE, "--json", status=1)
    assert "in/7.png" in result.stderr
    assert_both_people_are_tracked([json.loads(line) for line in result.stdout.splitlines()])


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ("", "no frames"),
        ("not a video\n", "expected Y4M"),
        ("YUV4MPEG2 W0 H8\n", "0x8"),
        ("YUV4MPEG2 W99999 H99999\n", "--max-pixels"),
        ("YUV4MPEG2 W8 H8 Crgb\n", "Crgb"),
        ("YUV4MPEG2 W2 H2\nFRAME\n123456JUNK\n", "frame 1 is corrupt"),
    ],
)
def test_an_invalid_stream_is_named(contents, cause):
    [record] = run_json("track", "-", input=contents, status=1)
    assert cause in record["error"]


def test_only_y4m_works_without_ffmpeg(y4m):
    without_ffmpeg = {"env": os.environ | {"PATH": str(Path.cwd())}}
    assert len(run_json("track", y4m, "--draw", "drawn.y4m", **without_ffmpeg)) == 2
    for arguments in ([PHOTO], [y4m, "--draw", "drawn.mp4"]):
        assert "needs ffmpeg" in run("track", *arguments, status=1, **without_ffmpeg).stderr
    assert list_files(Path()) == ["drawn.y4m"]


def test_progress_shows_on_a_terminal(y4m):
    assert b"1 done" in run_on_terminal("stderr", "track", y4m)


def test_bench_times_each_frame(y4m):
    [timing] = run_json("bench", y4m, "--task", "track")
    assert (timing["runs"], timing["width"], timing["height"]) == (FRAME_COUNT, 321, 201)
    assert 0 < timing["min_ms"] <= timing["mean_ms"] <= timing["p99_ms"]


def test_the_corridor_video_gives_a_track_for_each_of_its_seven_people():
    assert len(run_json("track", get_test_data("videos/corridor.mp4"))) == 7
