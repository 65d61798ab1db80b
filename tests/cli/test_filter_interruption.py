"""`filter` after a signal, a failed write, a closed pipe or a concurrent run."""

import os
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from .filter_output import (
    KEEP_ALL,
    KEEP_NONE,
    NO_DECODING,
    assert_output_holds,
    list_output,
    read_score_table,
)
from .program import GOOD_FACE, build_command, copy_file, limit_file_size, list_files, run

pytestmark = pytest.mark.usefixtures("scores")


@contextmanager
def suspend_during_update():
    """Yields a run that was stopped with SIGSTOP soon after it wrote its first file."""
    # The report is longer than a pipe's buffer, so the run cannot exit before it is signalled.
    original = Path("original.jpg")
    original.write_bytes(GOOD_FACE.read_bytes().ljust(200_000, b"\0"))
    run("filter", copy_file(Path("first/face.jpg"), original).parent, "--out", "out", "--drop-percent", 100)
    Path("in/many").mkdir()
    for number in range(600):
        os.link(original, f"in/many/{number:0200}.jpg")
    with subprocess.Popen(build_command(*KEEP_ALL), stdout=subprocess.PIPE) as process:
        try:
            while not Path("out/many").exists():
                assert process.poll() is None
                time.sleep(0.001)
            process.send_signal(signal.SIGSTOP)
            os.waitpid(process.pid, os.WUNTRACED)
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_after_a_signal_the_table_matches_the_output(signal_number):
    with suspend_during_update() as process:
        process.send_signal(signal_number)
        process.send_signal(signal.SIGCONT)
        assert process.wait() == -signal_number
    rows = read_score_table()
    assert len(rows) == len(list_files(Path("in")))
    assert_output_holds([row["file"] for row in rows if not row["error"]])


def test_a_killed_run_still_owns_what_it_wrote():
    with suspend_during_update():
        pass
    copy_file(Path("out/many/.snellen-0123abcd.part"))
    run(*KEEP_NONE, *NO_DECODING)
    assert_output_holds([])


def test_a_concurrent_run_is_rejected():
    # The first run holds the lock while it blocks on a notice: its standard error is a full pipe.
    copy_file(Path("out/notes.txt"))
    reader, writer = os.pipe2(os.O_NONBLOCK)
    os.write(writer, bytes(1 << 20))
    os.set_blocking(writer, True)
    with subprocess.Popen(build_command(*KEEP_ALL), stdout=subprocess.DEVNULL, stderr=writer) as process:
        try:
            while not Path("out/scores.csv").exists():
                assert process.poll() is None
                time.sleep(0.01)
            assert "another snellen filter" in run(*KEEP_NONE, status=1).stderr
        finally:
            os.close(reader)
            os.close(writer)
    assert process.returncode == 0
    assert_output_holds(list_files(Path("in")), ["notes.txt"])


def test_a_closed_pipe_does_not_stop_the_update(scores):
    reader, writer = os.pipe()
    os.close(reader)
    assert "Broken pipe" in run(*KEEP_ALL, stdout=writer, status=1).stderr
    os.close(writer)
    assert_output_holds(scores)


@pytest.mark.parametrize("size_limit", [10, 70, 400, 1000])
def test_a_run_that_failed_to_write_can_be_repeated(scores, size_limit):
    assert "cannot write" in run(*KEEP_ALL, status=1, **limit_file_size(size_limit)).stderr
    run(*KEEP_ALL)
    assert_output_holds(scores)
    assert {row["file"]: float(row["score"]) for row in read_score_table()} == scores


def test_after_a_failed_write_the_table_matches_the_output():
    run(*KEEP_ALL, status=1, **limit_file_size(6000))
    assert 0 < len(list_output()) < 8
    assert_output_holds([row["file"] for row in read_score_table() if not row["error"]])
