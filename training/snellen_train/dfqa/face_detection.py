"""Face boxes and landmarks from OpenCV's YuNet, which aligns tens of thousands of portraits a minute."""

import threading
from pathlib import Path

import cv2
import numpy as np

from ..images import Array

# YuNet misses a face that touches the frame, so a portrait is reduced and padded.
PORTRAIT_SIZE, PORTRAIT_PADDING = 88, 20


class FaceDetector(threading.local):
    """Each thread has its own network."""

    def __init__(self, teacher_directory: Path) -> None:
        # OpenCV's error for a missing file is many lines long.
        model = (teacher_directory / "yunet.onnx").resolve(strict=True)
        self.detector = cv2.FaceDetectorYN.create(str(model), "", (32, 32))

    def _detect(self, image: Array, min_confidence: float) -> Array:
        self.detector.setInputSize(image.shape[1::-1])
        self.detector.setScoreThreshold(min_confidence)
        _, faces = self.detector.detect(cv2.cvtColor(image, cv2.COLOR_RGB2BGR))
        return np.empty((0, 15), np.float32) if faces is None else faces

    def find_landmarks(self, portrait: Array) -> Array | None:
        """Returns the five landmarks of the face that nearly fills `portrait`, or None if there is none."""
        reduced = cv2.resize(portrait, (PORTRAIT_SIZE, PORTRAIT_SIZE), interpolation=cv2.INTER_AREA)
        padding = (PORTRAIT_PADDING, PORTRAIT_PADDING)
        faces = self._detect(np.pad(reduced, (padding, padding, (0, 0))), 0.3)
        if not len(faces):
            return None
        face = faces[np.argmax(faces[:, 2] * faces[:, 3] * faces[:, 14] ** 2)]
        scale = np.array(portrait.shape[1::-1]) / PORTRAIT_SIZE
        return (face[4:14].reshape(5, 2) - PORTRAIT_PADDING) * scale

    def find_faces(
        self, photo: Array, min_height: int = 56, min_confidence: float = 0.8
    ) -> list[tuple[Array, Array]]:
        """Returns the box (x, y, width, height) and the landmarks of each face, most confident first."""
        faces = self._detect(photo, min_confidence)
        return [(face[:4], face[4:14].reshape(5, 2)) for face in faces if face[3] >= min_height]
