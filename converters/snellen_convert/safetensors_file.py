"""Reads a state dict that was saved as safetensors."""

from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from .checkpoint import widen_bfloat16
from .errors import ConversionError

_DTYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2"}


def read_safetensors(path: Path) -> dict[str, Any]:
    """Returns raw entries for `decode_tensor`, because the library's NumPy loader lacks BF16."""
    try:
        return dict(safetensors.deserialize(path.read_bytes()))
    except safetensors.SafetensorError as error:
        raise ConversionError(f"the safetensors file is truncated or corrupt: {error}") from error


def decode_tensor(entry: dict[str, Any]) -> np.ndarray:
    if entry["dtype"] not in _DTYPES:
        raise ConversionError(f"a tensor has type {entry['dtype']}; expected F16, BF16, F32 or F64")
    values = np.frombuffer(entry["data"], _DTYPES[entry["dtype"]])
    return (widen_bfloat16(values) if entry["dtype"] == "BF16" else values).reshape(entry["shape"])
