"""Identifies a file's format by its signature, not its name."""

import re
from enum import Enum
from pathlib import Path

from .errors import ConversionError


class Format(Enum):
    CHECKPOINT = "checkpoint"
    SAFETENSORS = "safetensors file"
    ONNX = "ONNX file"
    PROTOTXT = ".prototxt"
    CAFFEMODEL = ".caffemodel"


# The first matching signature applies. A string is the error message for an unsupported file.
_SIGNATURES: dict[bytes, Format | str] = {
    rb"\Z": "the file is empty",
    rb"version https://git-lfs": "this is a Git LFS pointer, not the model: run `git lfs pull`",
    rb"(?i)\s*<(!doctype|html)": "this is a web page, not the model: download the raw file",
    rb"GGUF": "this is a GGUF model already",
    rb"RKNN": "this is a compiled RKNN model; expected the checkpoint it was made from",
    rb"\x89HDF": "HDF5 is not supported: Caffe writes a .caffemodel with snapshot_format: BINARYPROTO",
    # The header's 64-bit length, then its JSON.
    rb"....\0\0\0\0\{": Format.SAFETENSORS,
    rb"PK": Format.CHECKPOINT,
    rb"\x80": "this is a bare pickle, or was saved before PyTorch 1.6: save it again with torch.save",
    # Protobuf serialises field 1 first: here the IR version, a small integer.
    rb"\x08[\x01-\x3f]": Format.ONNX,
    rb"[^\0-\x08]*?\blayers?\s*:?\s*[{<]": Format.PROTOTXT,
    # A layer (field 100) after the net's name, inputs or state; or the name, then a V1 layer (field 2).
    rb"([\x0a\x1a\x32].{0,512}?)?\xa2\x06|\x0a.{0,128}?\x12": Format.CAFFEMODEL,
}
_UNKNOWN_FORMAT = "not a PyTorch checkpoint, nor an ONNX, safetensors or Caffe file"


def identify_format(path: Path) -> Format:
    """Raises ConversionError if the format is unsupported, and OSError if `path` cannot be read."""
    with path.open("rb") as file:
        header = file.read(2**16)
    matches = (result for signature, result in _SIGNATURES.items() if re.match(signature, header, re.DOTALL))
    if isinstance(result := next(matches, _UNKNOWN_FORMAT), str):
        raise ConversionError(result, path)
    return result
