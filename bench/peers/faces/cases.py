"""Prepares the test frames, and the peers' networks for each input size."""

import hashlib
import math
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper
from onnx.utils import Extractor

from .. import runtimes
from ..cache import make_cached
from ..workloads import ROOT, Case, Workload
from .yunet_pipeline import CROP_SIDE, OUTPUT_KINDS, STRIDES, to_yunet_input

_PORTRAITS = (ROOT / "samples/photos/collins.jpg", ROOT / "samples/photos/hopper.jpg")


def make_frame(width: int, height: int) -> np.ndarray:
    """Returns a BGR frame with two faces: the sample portraits on a grey background."""
    frame = np.full((height, width, 3), 114, np.uint8)
    side = min(width // 2, 2 * height // 3)
    for index, path in enumerate(_PORTRAITS):
        portrait = np.asarray(cv2.imread(str(path)))
        square = cv2.resize(portrait[: portrait.shape[1]], (side, side), interpolation=cv2.INTER_AREA)
        frame[height - side :, index * width // 2 :][:, :side] = square
    return frame


def encode_nv12(frame: np.ndarray) -> bytes:
    planar = cv2.cvtColor(frame, cv2.COLOR_BGR2YUV_I420).ravel()
    luma, chroma = np.split(planar, [math.prod(frame.shape[:2])])
    return luma.tobytes() + chroma.reshape(2, -1).T.tobytes()


def prepare_yunet(source: Path, width: int, height: int, cache: Path, peers: list[str]) -> Case:
    """The network ends at its last convolutions, so no peer is charged for reshaping or for a sigmoid."""
    case = Case(Workload(f"{width}x{height}", "yunet", width, height), _get_directory(cache, "yunet", source))
    make_cached(case.onnx, lambda path: onnx.save(_extract_yunet_heads(onnx.load(source)), path))
    frame = make_frame(width, height)
    make_cached(case.image, lambda path: cv2.imwrite(str(path), frame))
    return _prepare_runtimes(case, to_yunet_input(frame), peers)


def prepare_ediffiqa(source: Path, cache: Path, peers: list[str]) -> Case:
    case = Case(
        Workload("ediffiqa", "ediffiqa", CROP_SIDE, CROP_SIDE), _get_directory(cache, "ediffiqa", source)
    )
    model = onnx.load(source)
    shape = [1, 3, CROP_SIDE, CROP_SIDE]
    make_cached(case.onnx, lambda path: onnx.save(_extract(model, [model.graph.output[0].name], shape), path))
    return _prepare_runtimes(case, np.zeros(shape, np.float32), peers)


def _get_directory(cache: Path, name: str, source: Path) -> Path:
    return cache / f"{name}-{hashlib.sha256(source.read_bytes()).hexdigest()[:12]}"


def _prepare_runtimes(case: Case, images: np.ndarray, peers: list[str]) -> Case:
    make_cached(case.input, lambda path: np.save(path, images))
    make_cached(case.reference, lambda path: _write_reference(path, case.onnx, images))
    for peer in peers:
        runtimes.import_peer(peer).convert(case, "fp32")
    return case


def _write_reference(path: Path, model: Path, images: np.ndarray) -> None:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    outputs = onnxruntime.InferenceSession(model, options).run(None, {"in0": images})
    np.savez(path, **{f"out{index}": output for index, output in enumerate(outputs)})


def _extract_yunet_heads(model: onnx.ModelProto) -> onnx.ModelProto:
    producers = {name: node for node in model.graph.node for name in node.output}
    outputs = []
    for name in (f"{kind}_{stride}" for stride in STRIDES for kind in OUTPUT_KINDS):
        if name not in producers:
            raise RuntimeError(f"the --yunet model has no output {name!r}; expected OpenCV's YuNet")
        while producers[name].op_type != "Conv":
            name = producers[name].input[0]
        outputs.append(name)
    return _extract(model, outputs, [1, 3, "height", "width"])


def _extract(model: onnx.ModelProto, outputs: list[str], input_shape: list) -> onnx.ModelProto:
    """Returns the subgraph that computes `outputs`, with the tensor names that `Case` specifies."""
    model = Extractor(onnx.shape_inference.infer_shapes(model)).extract_model(
        [model.graph.input[0].name], outputs
    )
    graph = model.graph
    names = {graph.input[0].name: "in0"} | {name: f"out{index}" for index, name in enumerate(outputs)}
    for node in graph.node:
        for tensors in (node.input, node.output):
            tensors[:] = [names.get(name, name) for name in tensors]
    for field in ("input", "output", "value_info"):
        graph.ClearField(field)
    graph.input.append(helper.make_tensor_value_info("in0", TensorProto.FLOAT, input_shape))
    graph.output.extend(
        helper.make_tensor_value_info(names[name], TensorProto.FLOAT, None) for name in outputs
    )
    return onnx.shape_inference.infer_shapes(model)
