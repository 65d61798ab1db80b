"""Prints how many tests each suite skipped, and why, from the JUnit XML reports of GoogleTest and pytest."""

import re
import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

# GoogleTest starts a message with its source location.
_SOURCE_LOCATION = re.compile(r"^\S+:\d+\s+")


def count_skips(directory: Path) -> Counter[str]:
    """Returns the number of skipped tests for each reason, over all reports in `directory`."""
    return Counter(
        " ".join(_SOURCE_LOCATION.sub("", skipped.get("message", "")).split())
        for report in directory.glob("*.xml")
        for skipped in ElementTree.parse(report).iterfind(".//testcase/skipped")
    )


if __name__ == "__main__":
    for reason, count in count_skips(Path(sys.argv[1])).most_common():
        print(f"          skipped {count}: {reason}")
