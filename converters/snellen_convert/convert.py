"""Finds the network in a file and converts it. A format's library is imported only for that format."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .checkpoint import load_checkpoint
from .dfqa import DfqaOptions, convert_dfqa
from .errors import ConversionError
from .formats import Format, identify_format
from .model_file import DFQA, ModelFile
from .module import Module, is_module
from .yolo import convert_yolo
from .yolo_settings import parse_class_names

# The EMA weights come first, because YOLOv5 validates and deploys those.
_NETWORK_KEYS = ("ema", "model", "state_dict", "model_state_dict")
# A pickle can hold a value of any type anywhere, and a graph a tensor of any shape.
_MALFORMED_INPUT_ERRORS = (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError)
_CAFFE_FORMATS = {Format.PROTOTXT, Format.CAFFEMODEL}
_DEFAULT_OPTIONS = DfqaOptions()


def convert(
    *paths: Path, dfqa_options: DfqaOptions = _DEFAULT_OPTIONS, class_names: Sequence[str] | None = None
) -> ModelFile:
    """Converts `paths`: one file, or Caffe's two in either order.

    `class_names` replaces a detector's own. Raises ConversionError if the input is not a supported network,
    and OSError if it cannot be read.
    """
    files = {identify_format(path): path for path in paths}
    if len(paths) > 1 and (len(paths) > 2 or set(files) != _CAFFE_FORMATS):
        raise ConversionError(f"got {len(paths)} inputs; expected one, or a .prototxt with its .caffemodel")
    if len(paths) == 1 and set(files) < _CAFFE_FORMATS:
        (missing,) = _CAFFE_FORMATS - set(files)
        raise ConversionError(f"a Caffe model is two files: name the {missing.value} too")
    file_format = Format.CAFFEMODEL if len(paths) == 2 else next(iter(files))
    try:
        # write_model reports non-finite values, with their tensor's name.
        with np.errstate(all="ignore"):
            model = _convert_format(file_format, files, dfqa_options)
    except _MALFORMED_INPUT_ERRORS as error:
        raise ConversionError(f"the {file_format.value} is malformed: {error!r}") from error

    if model.architecture != DFQA and dfqa_options != _DEFAULT_OPTIONS:
        raise ConversionError("this is a detector, so the DFQA options do not apply")
    if class_names is not None:
        if model.architecture == DFQA:
            raise ConversionError("this is DFQA, so --class-names does not apply")
        model.settings["class_names"] = parse_class_names(class_names, len(model.settings["class_names"]))
    model.name = files[file_format].stem.encode(errors="replace").decode()
    return model


def _convert_format(file_format: Format, files: Mapping[Format, Path], options: DfqaOptions) -> ModelFile:
    path = files[file_format]
    if file_format is Format.CAFFEMODEL:
        from .caffe.convert import convert_caffe

        return convert_caffe(files[Format.PROTOTXT], path, options)
    if file_format is Format.ONNX:
        from .graphs.convert import convert_graph
        from .graphs.graph import read_onnx

        return convert_graph(read_onnx(path), options)
    if file_format is Format.SAFETENSORS:
        from .safetensors_file import decode_tensor, read_safetensors

        return _convert_state_dict(read_safetensors(path), decode_tensor, options)
    checkpoint = load_checkpoint(path)
    network = _find_network(checkpoint.root)
    if is_module(network):
        return convert_yolo(Module(checkpoint, network))
    if not isinstance(network, dict):
        raise ConversionError(
            f"the checkpoint holds a {type(network).__name__}, which is neither a model nor a state dict"
        )
    return _convert_state_dict(network, checkpoint.read_tensor, options)


def _convert_state_dict(
    state: Mapping[Any, Any], read_tensor: Callable[[Any], np.ndarray], options: DfqaOptions
) -> ModelFile:
    # DataParallel and torch.compile each prefix every key.
    tensors = {re.sub(r"^(module\.|_orig_mod\.)+", "", str(name)): tensor for name, tensor in state.items()}
    if "model.0.conv.weight" in tensors:
        raise ConversionError("this YOLO state dict has no layer list; expected the full training checkpoint")
    if "features.0.weight" not in tensors:
        raise ConversionError(
            f"the first key is {next(iter(tensors), None)!r}: this is neither a YOLOv5 or RA-YOLO model, "
            "nor a DFQA state dict, which has SqueezeNet's 'features.0.weight'"
        )
    return convert_dfqa({name: read_tensor(tensor) for name, tensor in tensors.items()}, options)


def _find_network(root: Any) -> Any:
    if isinstance(root, dict):
        return next((root[key] for key in _NETWORK_KEYS if root.get(key)), root)
    return root
