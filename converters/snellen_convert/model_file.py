"""Reads and writes the GGUF files that docs/model-format.md describes."""

import zlib
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gguf import GGUFReader, GGUFValueType, GGUFWriter

from .errors import ConversionError
from .support import atomic_path

FORMAT_VERSION = 2
DETECTOR = "rayolo"
DFQA = "dfqa"

_VERSION_1_DETECTOR = "ra-yolo"
# Version 1 has no keys for these settings.
_DETECTOR_DEFAULTS = {"stem_stride": 2, "activation": "silu"}
_FLOAT_SETTINGS = ("anchors", "confidences", "leaky_relu_slope", "object_sizes")
_VERSION_KEY = "snellen.format_version"
_CHECKSUM_KEY = "snellen.checksum"
_VALUE_TYPES = {
    bool: GGUFValueType.BOOL,
    int: GGUFValueType.UINT32,
    float: GGUFValueType.FLOAT32,
    str: GGUFValueType.STRING,
}


class Convolution(NamedTuple):
    """A convolution with batch norm folded in. The weight's layout is OIHW."""

    weight: np.ndarray
    bias: np.ndarray


@dataclass
class ModelFile:
    """A model in memory, in the terms of the current format version.

    `architecture` is `DETECTOR` or `DFQA`. `settings` holds that architecture's keys, without their prefix.
    A setting's Python type gives its GGUF type: int is u32 and float is f32.
    """

    architecture: str
    settings: dict[str, Any]
    convolutions: dict[str, Convolution]
    name: str = ""


class _Tensor(np.ndarray):
    """Overrides `tofile`, which the GGUF writer calls: NumPy's loses the errno of a failed write."""

    def tofile(self, file: Any) -> None:  # type: ignore[override]
        file.write(self.data)


def write_model(model: ModelFile, path: Path, *, half: bool = False) -> None:
    """Writes `model` to `path` atomically. With `half`, weights are F16; biases are always F32.

    Raises ConversionError if a tensor is not finite or overflows its type, and OSError if the write fails.
    """
    settings = (_DETECTOR_DEFAULTS if model.architecture == DETECTOR else {}) | model.settings
    with atomic_path(path) as temporary:
        writer = GGUFWriter(temporary, model.architecture)
        writer.add_uint32(_VERSION_KEY, FORMAT_VERSION)
        writer.add_uint32(_CHECKSUM_KEY, 0)
        if model.name:
            writer.add_name(model.name)
        for key, value in settings.items():
            typed = np.array(value, float).tolist() if key in _FLOAT_SETTINGS else value
            _add_setting(writer, f"{model.architecture}.{key}", typed)
        for name, (weight, bias) in model.convolutions.items():
            _add_tensor(writer, f"{name}.weight", weight, np.float16 if half else np.float32)
            _add_tensor(writer, f"{name}.bias", bias, np.float32)
        with closing(writer):
            writer.write_header_to_file()
            writer.write_kv_data_to_file()
            writer.write_tensors_to_file()
        _write_checksum(temporary)


def read_model(path: Path) -> ModelFile:
    """Reads a file of any format version, with weights as F32 and without calibration.

    A detector's settings always include `stem_stride` and `activation`. Raises ConversionError for an
    unsupported version.
    """
    reader = GGUFReader(path)
    values = {key: field.contents() for key, field in reader.fields.items()}
    if (version := values.get(_VERSION_KEY)) not in range(1, FORMAT_VERSION + 1):
        raise ConversionError(f"{path}: {_VERSION_KEY} is {version}; expected 1 to {FORMAT_VERSION}")
    architecture = values["general.architecture"]
    prefix = f"{architecture}."
    settings = {key.removeprefix(prefix): value for key, value in values.items() if key.startswith(prefix)}
    if architecture == _VERSION_1_DETECTOR:
        architecture, settings = DETECTOR, _DETECTOR_DEFAULTS | settings
    tensors = {tensor.name: np.array(tensor.data, np.float32) for tensor in reader.tensors}
    names = [name.removesuffix(".weight") for name in tensors if name.endswith(".weight")]
    convolutions = {name: Convolution(tensors[f"{name}.weight"], tensors[f"{name}.bias"]) for name in names}
    return ModelFile(architecture, settings, convolutions, values.get("general.name", ""))


def _add_setting(writer: GGUFWriter, key: str, value: Any) -> None:
    if isinstance(value, list | tuple):
        writer.add_key_value(key, list(value), GGUFValueType.ARRAY, _VALUE_TYPES[type(value[0])])
    else:
        writer.add_key_value(key, value, _VALUE_TYPES[type(value)])


def _add_tensor(writer: GGUFWriter, name: str, values: np.ndarray, dtype: type[np.floating]) -> None:
    if not np.isfinite(values).all():
        raise ConversionError(f"{name} contains NaN or infinity; expected finite values")
    if (magnitude := np.abs(values).max()) > np.finfo(dtype).max:
        raise ConversionError(
            f"{name} contains {magnitude:g}, which is too large for {dtype.__name__}; "
            f"expected at most {np.finfo(dtype).max:g}"
        )
    writer.add_tensor(name, np.ascontiguousarray(values, dtype).view(_Tensor))


def _write_checksum(path: Path) -> None:
    content = path.read_bytes()
    # The key precedes all user-supplied strings, and a 4-byte type tag separates it from its value.
    offset = content.index(_CHECKSUM_KEY.encode()) + len(_CHECKSUM_KEY) + 4
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(zlib.crc32(content).to_bytes(4, "little"))
