"""Unpickles without importing or calling any global that the pickle names."""

import io
import pickle
import pickletools
import re
from collections import OrderedDict
from typing import Any

from .errors import ConversionError

# The globals that a training run leaves in a checkpoint. None is imported: the allowlist distinguishes an
# ordinary checkpoint from one that would run other code if PyTorch loaded it.
_ALLOWED_GLOBALS = re.compile(
    r"""
      torch\._utils\._rebuild_(tensor_v2|parameter)
    | torch\.(\w+Storage|Size|device|b?float\d+)
    | torch\.nn\.modules\.\w+\.[A-Z]\w*
    | (yolov5\.)?(models\.(common|experimental|yolo)|utils\.(activations|augmentations))\.\w+
    | (yolov5\.)?models\.\w+\.[A-Z]\w*
    | ultralytics\.nn\.modules\.(conv|block)\.(Bottleneck|C3|Concat|Conv|SPPF)
    | torchvision\.transforms\.transforms\.[A-Z]\w*
    | numpy\.(dtype|ndarray|_?core\.multiarray\.(_reconstruct|scalar))
    | (__builtin__|builtins)\.(set|frozenset|bytes)
    | pathlib(\._local)?\.\w*Path
    | _codecs\.encode | argparse\.Namespace
    """,
    re.VERBOSE,
)
_YOLOV8_GLOBALS = ("ultralytics.nn.tasks.", "ultralytics.nn.modules.head.", "ultralytics.yolo.")
_OTHER_BACKBONE_GLOBALS = ("timm.", "torchvision.models.", "torchvision.ops.", "ultralytics.nn.")


class Stub:
    """Replaces a pickled object: records the constructor's arguments and the state, and runs nothing."""

    qualified_name: str
    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _InertUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        qualified_name = f"{module}.{name}"
        if qualified_name == "collections.OrderedDict":
            return OrderedDict
        if _ALLOWED_GLOBALS.fullmatch(qualified_name):
            return type(name, (Stub,), {"qualified_name": qualified_name})
        if qualified_name.startswith(_YOLOV8_GLOBALS):
            raise ConversionError(
                f"this is a YOLOv8-style checkpoint of the ultralytics package ({qualified_name}): "
                "YOLOv8, YOLOv5u and their successors are anchor-free and are not supported"
            )
        if qualified_name.startswith(_OTHER_BACKBONE_GLOBALS):
            raise ConversionError(
                f"the model contains {qualified_name}, a block of another backbone; "
                "expected YOLOv5's own layers, or a DFQA state dict"
            )
        if module.startswith("__torch__"):
            raise ConversionError("this is a TorchScript export; expected the checkpoint it was made from")
        raise ConversionError(f"refused as unsafe: loading this pickle would run {qualified_name!r}")

    def persistent_load(self, pid: Any) -> Any:
        return pid


def load_pickle(content: bytes) -> Any:
    """Loads built-in containers as they are, and every other object as a `Stub`.

    Raises ConversionError for a global that is not allowed, and pickle.UnpicklingError for corrupt `content`.
    """
    try:
        for opcode, argument, position in pickletools.genops(content):
            # The unpickler grows its memo to any index, so one flipped bit could allocate gigabytes.
            if opcode.name.endswith("PUT") and (argument or 0) > len(content):
                raise ValueError(
                    f"the memo index at byte {position} is {argument}; expected at most {len(content)}"
                )
    except ValueError as error:
        raise pickle.UnpicklingError(error) from error
    return _InertUnpickler(io.BytesIO(content)).load()
