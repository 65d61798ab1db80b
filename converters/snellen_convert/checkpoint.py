"""Reads torch.save's format: a zip archive of one pickle and the tensors' storages."""

import math
import pickle
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .errors import ConversionError
from .unpickler import Stub, load_pickle

_STORAGE_DTYPES = {
    "torch.DoubleStorage": "<f8",
    "torch.FloatStorage": "<f4",
    "torch.HalfStorage": "<f2",
    "torch.BFloat16Storage": "<u2",
    "torch.LongStorage": "<i8",
}
_CORRUPTION_ERRORS = (zipfile.BadZipFile, zlib.error, pickle.UnpicklingError, EOFError, NotImplementedError)


@dataclass
class Checkpoint:
    """`root` is the unpickled object, with a `Stub` for each class instance."""

    root: Any
    storages: dict[str, bytes]

    def read_tensor(self, tensor: Any) -> np.ndarray:
        """Returns the float64 values of `tensor`, a stub under `root`. Raises ConversionError otherwise."""
        if isinstance(tensor, Stub) and tensor.qualified_name == "torch._utils._rebuild_parameter":
            tensor = tensor.arguments[0]
        if not isinstance(tensor, Stub) or tensor.qualified_name != "torch._utils._rebuild_tensor_v2":
            raise ConversionError(f"a weight has type {type(tensor).__name__}; expected a tensor")
        (_, storage, key, *_), offset, shape, strides = tensor.arguments[:4]
        if (storage_type := storage.qualified_name) not in _STORAGE_DTYPES:
            raise ConversionError(f"a tensor has type {storage_type}; expected F16, BF16, F32 or F64")
        values = np.frombuffer(self.storages[key], _STORAGE_DTYPES[storage_type])
        if storage_type == "torch.BFloat16Storage":
            values = widen_bfloat16(values)
        if not 0 < math.prod(shape) <= values.size:
            raise ConversionError(
                f"a tensor of shape {shape} does not fit its storage of {values.size} values"
            )
        # Unlike as_strided, this constructor checks that the view stays inside the buffer.
        byte_strides = [stride * values.itemsize for stride in strides]
        view = np.ndarray(shape, values.dtype, values, offset * values.itemsize, byte_strides)
        return view.astype(np.float64)


def widen_bfloat16(bits: np.ndarray) -> np.ndarray:
    """Converts bfloat16 bit patterns, as uint16, to float32."""
    return (bits.astype(np.uint32) << 16).view(np.float32)


def load_checkpoint(path: Path) -> Checkpoint:
    """Loads `path` without running any of its code. Raises ConversionError if it is corrupt or unsafe."""
    if not zipfile.is_zipfile(path):
        raise ConversionError("the checkpoint is truncated: its zip directory is missing")
    try:
        with zipfile.ZipFile(path) as archive:
            return _read_archive(archive)
    except _CORRUPTION_ERRORS as error:
        raise ConversionError(f"the checkpoint is corrupt: {error}") from error


def _read_archive(archive: zipfile.ZipFile) -> Checkpoint:
    members = {name.partition("/")[2]: name for name in archive.namelist()}
    if "data.pkl" not in members:
        raise ConversionError("not a PyTorch checkpoint: the archive has no data.pkl")
    if "byteorder" in members and (byte_order := archive.read(members["byteorder"])) != b"little":
        raise ConversionError(f"the checkpoint's byte order is {byte_order!r:.20}; expected little")
    root = load_pickle(archive.read(members["data.pkl"]))
    keys = [member.removeprefix("data/") for member in members if member.startswith("data/")]
    return Checkpoint(root, {key: archive.read(members[f"data/{key}"]) for key in keys})
