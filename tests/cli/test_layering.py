"""The program uses only the library's public API."""

import re

from .program import ROOT


def test_the_program_does_not_use_the_detail_namespace():
    sources = list((ROOT / "cli").rglob("*.[ch]pp"))
    assert len(sources) > 20
    assert [path for path in sources if re.search(r"\bdetail\b", path.read_text())] == []
