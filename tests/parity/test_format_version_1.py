"""Model files in format version 1 still give the results of the last release that wrote that format.

format_version_1/ holds three tiny random models that it wrote. Each line of results.jsonl has a command's
arguments and that release's output. Never regenerate these files.
"""

import json
from pathlib import Path

import numpy as np
import pytest

from snellen_convert.model_file import DETECTOR, read_model

from .bounds import FAST_MEAN_SCORE_BOUND, DetectionTable

DIRECTORY = Path(__file__).with_name("format_version_1")
RECORDS = [json.loads(line) for line in (DIRECTORY / "results.jsonl").read_text().splitlines()]


@pytest.fixture(autouse=True)
def _change_directory(monkeypatch):
    monkeypatch.chdir(DIRECTORY)


@pytest.mark.parametrize("record", RECORDS[1:], ids=lambda record: " ".join(record["arguments"][3:]))
def test_detections(engine, record):
    result = json.loads(engine.run(*record["arguments"], "--json"))
    assert result["scales"] == record["result"]["scales"]
    actual, expected = map(DetectionTable.from_json, (result, record["result"]))
    # The tolerances are for the order of summation, which differs between instruction sets.
    np.testing.assert_array_equal(actual.labels, expected.labels)
    np.testing.assert_allclose(actual.confidences, expected.confidences, atol=2e-5)
    np.testing.assert_allclose(actual.corners, expected.corners, atol=0.01)
    assert not any(detection.get("landmarks") for detection in result["detections"])


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 2e-6), ("fast", FAST_MEAN_SCORE_BOUND)])
def test_score(engine, precision, tolerance):
    scores = engine.score(["image.png"], model="dfqa.gguf", precision=precision)
    assert scores == pytest.approx([RECORDS[0]["result"]["score"]], abs=tolerance)


def test_a_detectors_calibration_still_loads(engine):
    (result,) = engine.detect(["image.png"], model="ra-yolo.gguf", precision="fast")
    assert result["detections"][0]["box"] == pytest.approx(
        RECORDS[2]["result"]["detections"][0]["box"], abs=3
    )


def test_python_reads_it_in_the_terms_of_version_2():
    model = read_model(DIRECTORY / "ra-yolo.gguf")
    assert model.architecture == DETECTOR
    assert [model.settings[key] for key in ("stem_stride", "activation", "overview")] == [2, "silu", 48]
