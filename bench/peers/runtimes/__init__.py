"""The peers. Each module has `convert(case, precision) -> Path` and `load(...) -> Runner`."""

import importlib
from collections.abc import Callable
from importlib.metadata import version
from types import ModuleType
from typing import NamedTuple

import numpy as np

# ncnn's quantiser is not in its Python package.
PRECISIONS = {
    "onnxruntime": ("fp32", "int8"),
    "openvino": ("fp32", "int8"),
    "ncnn": ("fp32",),
    "mnn": ("fp32", "int8"),
    "opencv": ("fp32",),
}
GENERAL_PEERS = ("onnxruntime", "openvino", "ncnn", "mnn")
YUNET_PEERS = ("onnxruntime", "openvino", "ncnn", "opencv")


class Runner(NamedTuple):
    """Only `run` is timed. `reset` precedes it, and `get_output` then returns an NCHW result by name."""

    run: Callable[[], object]
    get_output: Callable[[str], np.ndarray]
    input: np.ndarray  # The tensor that `run` reads. A caller may overwrite its values.
    reset: Callable[[], object] = lambda: None


def get_version(peer: str) -> str:
    return import_peer(peer).cv2.__version__ if peer == "opencv" else version(peer)


def import_peer(peer: str) -> ModuleType:
    """Imported on demand, so that a worker holds one runtime and its thread pool only."""
    return importlib.import_module(f".{peer}_peer", __name__)
