"""OpenCV's dnn module, on its default CPU backend."""

from pathlib import Path

import cv2
import numpy as np

from ..workloads import Case
from . import Runner


def convert(case: Case, precision: str) -> Path:
    return case.onnx


def load(case: Case, precision: str, threads: int, images: np.ndarray) -> Runner:
    cv2.setNumThreads(threads)
    net = cv2.dnn.readNetFromONNX(str(convert(case, precision)))
    names = net.getUnconnectedOutLayersNames()
    outputs: dict[str, np.ndarray] = {}

    def run() -> None:
        net.setInput(images)
        outputs.update(zip(names, net.forward(names), strict=True))

    return Runner(run, outputs.__getitem__, images)
