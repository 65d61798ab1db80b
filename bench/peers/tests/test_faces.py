import os
from pathlib import Path

import cv2
import numpy as np
import pytest

from .. import runtimes
from ..faces import cases, report
from ..faces.measure import FRAME_JOB
from ..faces.yunet_pipeline import CONFIDENCE, NMS_IOU, PipelineSession, align_face
from ..measure import SNELLEN, Timing


def test_the_report_compares_with_the_fastest_valid_peer(monkeypatch, tmp_path):
    monkeypatch.setattr(runtimes, "get_version", lambda peer: "1.0")
    runs = (("ncnn", "fp32", []), ("openvino", "fp32", [6.0]), ("opencv", "fp32", [9.0]))
    runs += ((SNELLEN, "fp32", [4.0]), (SNELLEN, "accurate", [3.0]))
    timings = [Timing(workload, 1, *run) for workload in ("640x480", FRAME_JOB) for run in runs]
    accuracies = {"640x480": report.Accuracy(yunet=0.9, snellen=0.8)}
    tables = report.to_markdown(timings, accuracies).replace("\N{MULTIPLICATION SIGN}", "x")
    times = "| 1 | - | 6.00 | 9.00 | 4.00 (**1.50x**) | 3.00 (**2.00x**) |"
    assert f"| 640x480 {times} 0.900 | 0.800 |" in tables
    assert f"two faces {times}\n" in tables
    report.draw_chart(timings, accuracies, tmp_path / "chart.svg")
    assert "640x480" in (tmp_path / "chart.svg").read_text()


def test_alignment_undoes_a_rotation():
    points = np.array(
        [[38.2946, 51.6963], [73.5318, 51.5014], [56.0252, 71.7366], [41.5493, 92.3655], [70.7299, 92.2041]]
    )
    luma, chroma = np.full((112, 112), 16, np.uint8), np.full((56, 56, 2), 128, np.uint8)
    luma[20:40, 10:30] = 235
    rotated_points = np.column_stack([points[:, 1], 111 - points[:, 0]])
    crop = align_face(np.rot90(luma).copy(), chroma, rotated_points)
    assert np.array_equal(crop[..., 0] > 128, luma > 128)


def test_the_peer_pipeline_finds_the_faces_that_opencv_does(tmp_path):
    if not os.environ.get("SNELLEN_TEST_DATA"):
        pytest.skip("SNELLEN_TEST_DATA is not set")
    yunet, ediffiqa = (
        Path(os.environ["SNELLEN_TEST_DATA"], "teachers", name)
        for name in ("yunet-2023mar.onnx", "ediffiqa-tiny.onnx")
    )
    frame = cases.make_frame(640, 480)
    (tmp_path / "frame").write_bytes(cases.encode_nv12(frame))
    faces = PipelineSession("onnxruntime", 1).load_pipeline(
        cases.prepare_yunet(yunet, 640, 480, tmp_path, []),
        cases.prepare_ediffiqa(ediffiqa, tmp_path, []),
        tmp_path / "frame",
        640,
    )
    _, expected = cv2.FaceDetectorYN.create(str(yunet), "", (640, 480), CONFIDENCE, NMS_IOU).detect(frame)
    assert len(faces) == 2
    np.testing.assert_allclose(sorted(face.box for face in faces), sorted(expected[:, :4].tolist()), atol=1)
    assert min(face.quality for face in faces) > 0.5
