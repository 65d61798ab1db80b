"""Parses a .prototxt and a .caffemodel."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import text_format
from google.protobuf.message import DecodeError

from ..errors import ConversionError
from .schema_pb2 import TEST, Net, Snapshot

_V1_FORMAT_ERROR = "the layers are in Caffe's old V1 format: run upgrade_net_proto_{} on the file"


def read_prototxt(path: Path, *, strict: bool) -> Any:
    """Returns a `Net`. With `strict`, an unknown field is an error: it may change a layer's function."""
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    try:
        net = text_format.Parse(text, Net(), allow_unknown_field=not strict)
    except text_format.ParseError as error:
        raise ConversionError(f"unsupported field or syntax error at {error}", path) from error
    if net.layers:
        raise ConversionError(_V1_FORMAT_ERROR.format("text"), path)
    return net


def read_caffemodel(path: Path) -> Sequence[Any]:
    """Returns the snapshot's `SavedLayer` messages."""
    try:
        snapshot = Snapshot.FromString(path.read_bytes())
    except DecodeError as error:
        raise ConversionError("the weights are truncated or corrupt", path) from error
    if snapshot.layers:
        raise ConversionError(_V1_FORMAT_ERROR.format("binary"), path)
    return snapshot.layer


def is_in_test_phase(layer: Any) -> bool:
    """Evaluates the layer's include and exclude rules for the test phase, at level 0 and with no stage."""

    def matches(rule: Any) -> bool:
        return rule.phase == TEST and rule.min_level <= 0 <= rule.max_level and not rule.stage

    return any(map(matches, layer.include)) if layer.include else not any(map(matches, layer.exclude))


def collect_blobs(layers: Sequence[Any], saved_layers: Sequence[Any]) -> dict[str, dict[int, np.ndarray]]:
    """Returns the blobs by layer name and index. Blobs with one `param` name are shared."""
    param_names = {layer.name: [param.name for param in layer.param] for layer in layers}

    def make_key(layer_name: str, index: int) -> object:
        names = param_names[layer_name]
        return (names[index] if index < len(names) else "") or (layer_name, index)

    blobs = {
        make_key(layer.name, index): blob
        for layer in saved_layers
        if layer.name in param_names
        for index, blob in enumerate(layer.blobs)
    }
    return {
        name: {index: _to_array(blobs[key]) for index in (0, 1) if (key := make_key(name, index)) in blobs}
        for name in param_names
    }


def _to_array(blob: Any) -> np.ndarray:
    shape = blob.shape.dim or (blob.num, blob.channels, blob.height, blob.width)
    return np.array(blob.double_data or blob.data, np.float32).reshape(tuple(shape))
