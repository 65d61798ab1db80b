"""Converts a deploy or training .prototxt with its .caffemodel."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from onnx import TensorProto, helper

from ..dfqa import DfqaOptions
from ..errors import ConversionError
from ..graphs.dfqa import convert_dfqa_graph
from ..graphs.graph import Graph
from ..model_file import ModelFile
from .files import collect_blobs, is_in_test_phase, read_caffemodel, read_prototxt
from .layers import TRANSLATIONS, Translator, make_layer_error

_SQUEEZENET_DEFAULTS = DfqaOptions("bgr", mean=(104, 117, 123), std=(1, 1, 1))
_IMAGE_LAYER_TYPES = ("Data", "ImageData", "MemoryData")
_INPUT_LAYER_TYPES = (*_IMAGE_LAYER_TYPES, "HDF5Data", "Input")
_IGNORED_LAYER_TYPES = ("EuclideanLoss", "Silence")


def convert_caffe(prototxt: Path, caffemodel: Path, options: DfqaOptions) -> ModelFile:
    """Raises ConversionError, naming a layer, if the network is not DFQA."""
    # This lenient pass reports an unsupported layer type, where the strict one would report only its fields.
    for layer in filter(is_in_test_phase, read_prototxt(prototxt, strict=False).layer):
        if layer.type not in (*TRANSLATIONS, *_INPUT_LAYER_TYPES, *_IGNORED_LAYER_TYPES):
            reason = "this is a classifier" if layer.type.startswith("Softmax") else "DFQA has no such layer"
            raise make_layer_error(layer, f"is not supported: {reason}")
    net, saved_layers = read_prototxt(prototxt, strict=True), read_caffemodel(caffemodel)
    layers = list(filter(is_in_test_phase, net.layer))
    # A snapshot keeps its training data layer. A deploy file has none, and may replace it with a first layer
    # that the snapshot lacks; the snapshot's mean and scale must then not be applied as well.
    first_name = next((layer.name for layer in layers if layer.type in TRANSLATIONS), None)
    has_same_start = any(layer.name == first_name for layer in saved_layers)
    if data_layer := _find_data_layer([*layers, *saved_layers]):
        if not options.ignore_crop:
            _check_crop(data_layer)
        if has_same_start or _find_data_layer(layers):
            options = _apply_transform(options, data_layer)
    return convert_dfqa_graph(_build_graph(net, layers, saved_layers), options, _SQUEEZENET_DEFAULTS)


def _find_data_layer(layers: Sequence[Any]) -> Any:
    return next((layer for layer in layers if layer.type in _IMAGE_LAYER_TYPES), None)


def _get_source_size(layer: Any) -> tuple[int, int]:
    """Returns a data layer's height and width before cropping, or zeros if only its database records them."""
    image, memory = layer.image_data_param, layer.memory_data_param
    return image.new_height or memory.height, image.new_width or memory.width


def _check_crop(layer: Any) -> None:
    """The engine resizes the whole input, so a network trained on crops would see a wider framing."""
    crop_size = layer.transform_param.crop_size
    height, width = _get_source_size(layer)
    if crop_size and (height, width) != (crop_size, crop_size):
        source = f"{width}x{height} images" if height and width else "images of unknown size"
        raise make_layer_error(
            layer,
            f"has crop_size {crop_size} on {source}, and the engine does not crop: "
            "pass --ignore-crop if your inputs will be framed as that crop was",
        )


def _apply_transform(options: DfqaOptions, layer: Any) -> DfqaOptions:
    transform = layer.transform_param
    if transform.mean_file and options.mean is None:
        raise make_layer_error(layer, "subtracts a mean image: pass each channel's average as --mean")
    mean = list(transform.mean_value) or [0]
    if len(mean) not in (1, 3):
        raise make_layer_error(layer, f"has {len(mean)} mean values; expected 1 or 3")
    if not transform.scale > 0:
        raise make_layer_error(layer, f"has scale {transform.scale:g}; expected a positive number")
    return replace(options, mean=options.mean or (mean * 3)[:3], std=options.std or [1 / transform.scale] * 3)


def _build_graph(net: Any, layers: Sequence[Any], saved_layers: Sequence[Any]) -> Graph:
    image_name, image_shape, other_inputs = _get_inputs(net, layers)
    translator = Translator(collect_blobs(layers, saved_layers))
    tensor_names = {image_name: image_name}
    for layer in layers:
        if layer.type in TRANSLATIONS:
            for bottom in layer.bottom:
                if bottom not in tensor_names:
                    reason = "a second input" if bottom in other_inputs else "which no earlier layer writes"
                    raise make_layer_error(layer, f"reads {bottom!r}, {reason}")
            if layer.type not in ("Concat", "Eltwise") and len(layer.bottom) != 1:
                raise make_layer_error(layer, f"has {len(layer.bottom)} bottoms; expected 1")
            top = TRANSLATIONS[layer.type](translator, layer, [tensor_names[name] for name in layer.bottom])
            tensor_names |= dict.fromkeys(layer.top, top)
    consumed = {name for node in translator.nodes for name in node.input}
    outputs = [name for name in dict.fromkeys(tensor_names.values()) if name not in consumed]
    graph = helper.make_graph(
        translator.nodes,
        "caffe",
        [helper.make_tensor_value_info(image_name, TensorProto.FLOAT, image_shape)],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        translator.constants,
    )
    return Graph(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]))


def _get_inputs(net: Any, layers: Sequence[Any]) -> tuple[str, list[int | None], list[str]]:
    """Returns the image's name, its shape with a dynamic batch size, and the other inputs' names."""
    input_layers = [layer for layer in layers if layer.type in _INPUT_LAYER_TYPES]
    names = [*net.input, *(top for layer in input_layers for top in layer.top)]
    if not names:
        raise ConversionError("the network has no input or data layer in the test phase")
    if net.input:
        shape = net.input_shape[0].dim if net.input_shape else net.input_dim[:4]
    elif input_layers[0].input_param.shape:
        shape = input_layers[0].input_param.shape[0].dim
    else:
        crop_size = input_layers[0].transform_param.crop_size
        shape = [1, 3, *(crop_size or side for side in _get_source_size(input_layers[0]))]
    return names[0], [None, *(side or None for side in shape[1:])] if shape else [None] * 4, names[1:]
