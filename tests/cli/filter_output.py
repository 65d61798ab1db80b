"""Helpers for the tests of `snellen filter in --out out`."""

from pathlib import Path

from .program import list_files, parse_csv

FILTER = ("filter", "in", "--out", "out")
KEEP_ALL = (*FILTER, "--min-score", 0)
KEEP_NONE = (*FILTER, "--drop-percent", 100)
METADATA = {"scores.csv", ".snellen-scores", ".snellen-manifest"}
# With this limit, any file that has to be decoded fails.
NO_DECODING = ("--max-pixels", 1)


def list_output():
    return set(list_files(Path("out"))) - METADATA


def read_score_table():
    return parse_csv(Path("out/scores.csv").read_text())


def read_contents(directory):
    return {name: Path(directory, name).read_bytes() for name in list_files(Path(directory))}


def assert_output_holds(expected, user_files=()):
    """Both scores.csv and the directory have exactly the `expected` files, each equal to its source."""
    assert {row["file"] for row in read_score_table() if row["kept"] == "yes"} == set(expected)
    assert list_output() == {*expected, *user_files}
    for name in expected:
        assert Path("out", name).read_bytes() == Path("in", name).read_bytes()
