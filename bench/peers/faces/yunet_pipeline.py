"""The peers' whole job, from an NV12 frame to aligned and scored faces: YuNet, OpenCV and eDifFIQA-tiny."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ..runtimes import Runner
from ..worker import Session
from ..workloads import Case

STRIDES = (8, 16, 32)
OUTPUT_KINDS = ("cls", "obj", "bbox", "kps")
CROP_SIDE = 112
CONFIDENCE = 0.6
NMS_IOU = 0.3
_ARCFACE_TEMPLATE = np.array(
    [[38.2946, 51.6963], [73.5318, 51.5014], [56.0252, 71.7366], [41.5493, 92.3655], [70.7299, 92.2041]]
)


class Face(NamedTuple):
    box: list[float]
    quality: float


def to_yunet_input(bgr: np.ndarray) -> np.ndarray:
    """Returns NCHW floats, zero-padded at the bottom and right as OpenCV's FaceDetectorYN pads them."""
    padding = [(0, -side % STRIDES[-1]) for side in bgr.shape[:2]]
    return np.ascontiguousarray(np.pad(bgr, [*padding, (0, 0)]).transpose(2, 0, 1)[None], np.float32)


def decode_faces(maps: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Returns boxes [N, 4] (x, y, width, height) and landmarks [N, 5, 2], from the raw head maps."""
    boxes, landmarks, confidences = [], [], []
    for index, stride in enumerate(STRIDES):
        class_logits, object_logits, box_offsets, point_offsets = (item[0] for item in maps[4 * index :][:4])
        confidence = ((1 + np.exp(-class_logits[0])) * (1 + np.exp(-object_logits[0]))) ** -0.5
        rows, columns = np.nonzero(confidence > CONFIDENCE)
        cells, offsets = np.stack([columns, rows], 1), box_offsets[:, rows, columns].T
        sizes = np.exp(offsets[:, 2:]) * stride
        boxes.append(np.hstack([(cells + offsets[:, :2]) * stride - sizes / 2, sizes]))
        landmarks.append((point_offsets[:, rows, columns].T.reshape(-1, 5, 2) + cells[:, None]) * stride)
        confidences += confidence[rows, columns].tolist()
    all_boxes = np.concatenate(boxes)
    kept = list(cv2.dnn.NMSBoxes(all_boxes.tolist(), confidences, CONFIDENCE, NMS_IOU))
    return all_boxes[kept], np.concatenate(landmarks)[kept]


def align_face(luma: np.ndarray, chroma: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """Returns the RGB ArcFace crop. It warps the planes, so only the crop's pixels are converted."""
    # In complex numbers, the least-squares similarity is target = factor * source + offset.
    source, target = landmarks @ [1, 1j], _ARCFACE_TEMPLATE @ [1, 1j]
    centred = source - source.mean()
    factor = np.vdot(centred, target) / np.vdot(centred, centred)
    offset = target.mean() - factor * source.mean()
    matrix = np.array([[factor.real, -factor.imag, offset.real], [factor.imag, factor.real, offset.imag]])
    return cv2.cvtColorTwoPlane(
        cv2.warpAffine(luma, matrix, (CROP_SIDE, CROP_SIDE)),
        cv2.warpAffine(
            chroma, matrix * [1, 1, 0.5], (CROP_SIDE // 2, CROP_SIDE // 2), borderValue=(128, 128)
        ),
        cv2.COLOR_YUV2RGB_NV12,
    )


class PipelineSession(Session):
    """Adds the whole job as a runner, which `Session.time` times under the key `fp32`."""

    def load_pipeline(self, detector_case: Case, scorer_case: Case, frame: Path, width: int) -> list[Face]:
        """Returns the faces in `frame`, a raw NV12 image that is `width` pixels wide."""
        cv2.setNumThreads(self._threads)
        detector, scorer = (
            self._runtime.load(case, "fp32", self._threads, np.load(case.input))
            for case in (detector_case, scorer_case)
        )
        planes = np.fromfile(frame, np.uint8).reshape(-1, width)
        luma, chroma = np.split(planes, [2 * len(planes) // 3])
        chroma = chroma.reshape(len(chroma), -1, 2)
        input_width, input_height = detector_case.workload.width, detector_case.workload.height
        scale = width / input_width

        def find_faces() -> list[Face]:
            # Downscaling the planes first leaves fewer pixels to convert.
            bgr = cv2.cvtColorTwoPlane(
                cv2.resize(luma, (input_width, input_height)),
                cv2.resize(chroma, (input_width // 2, input_height // 2)),
                cv2.COLOR_YUV2BGR_NV12,
            )
            detector.input[0, :, :input_height, :input_width] = cv2.split(bgr)
            detector.run()
            maps = [detector.get_output(f"out{index}") for index in range(len(STRIDES) * len(OUTPUT_KINDS))]
            faces = []
            for box, landmarks in zip(*decode_faces(maps), strict=True):
                crop = align_face(luma, chroma, landmarks * scale)
                scorer.input[:] = cv2.dnn.blobFromImage(crop, 1 / 127.5, mean=(127.5,) * 3)
                scorer.run()
                faces.append(Face((box * scale).tolist(), scorer.get_output("out0").item()))
            return faces

        self._runners["fp32"] = Runner(find_faces, detector.get_output, planes)
        return find_faces()
