import functools
import random

import numpy as np
import onnx
import onnxslim
import pytest
import torch
from onnx import helper
from onnx_exports import export, run_onnx_runtime
from torch import nn
from yolo_checkpoints import Conv, make_detector, save_checkpoint
from yolo_exports import decode_boxes, export_detector

from snellen_convert.convert import convert
from snellen_convert.errors import ConversionError
from snellen_train.ra_yolo.storage import build_network

IMAGES = torch.rand(2, 3, 64, 128, generator=torch.Generator().manual_seed(0))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    return export_detector(
        make_detector(), IMAGES, tmp_path_factory.mktemp("onnx") / "model.onnx"
    ).read_bytes()


@pytest.fixture
def convert_edited(exported, path):
    """Converts the default export after `edit(model)`."""

    def apply(edit):
        model = onnx.load_from_string(exported)
        edit(model)
        onnx.save(model, path)
        return convert(path)

    return apply


def find_nodes(model, op):
    return [node for node in model.graph.node if node.op_type == op]


def list_biases(model):
    return {name: conv.bias.tolist() for name, conv in model.convolutions.items()}


def assert_same_network(actual, expected, tolerance=1e-6):
    assert actual.settings | {"class_names": 0, "max_side": 0} == expected.settings | {
        "class_names": 0,
        "max_side": 0,
    }
    assert actual.convolutions.keys() == expected.convolutions.keys()
    for name, conv in expected.convolutions.items():
        for values, expected_values in zip(actual.convolutions[name], conv, strict=True):
            np.testing.assert_allclose(values, expected_values, atol=tolerance, rtol=tolerance, err_msg=name)


@pytest.mark.parametrize(
    ("last", "options"),
    [
        (5, {"opset": 12}),
        (6, {"opset": 17, "dynamic": [0, 2, 3]}),
        (5, {"postprocess": functools.partial(decode_boxes, in_place=True), "do_constant_folding": False}),
        (5, {"postprocess": lambda maps, anchors: (decode_boxes(maps, anchors), *maps), "opset": 10}),
    ],
    ids=["P5", "P6 dynamic", "in place, with batch norm", "with raw maps"],
)
@torch.no_grad()
def test_boxes_match_onnx_runtime_and_weights_match_the_checkpoint(path, last, options):
    model = make_detector(last=last)
    expected = convert(save_checkpoint(model, path.with_suffix(".pt")))
    actual = convert(export_detector(model, IMAGES, path, **options))
    assert_same_network(actual, expected)
    assert actual.settings["max_side"] == (640 if "dynamic" in options else 128)
    anchors = torch.tensor(actual.settings["anchors"]).view(-1, 3, 2)
    np.testing.assert_allclose(
        decode_boxes(build_network(actual).float()(IMAGES), anchors),
        run_onnx_runtime(path, IMAGES),
        atol=1e-3,
    )

    onnx.save(onnxslim.slim(onnx.load(path)), path)
    assert_same_network(convert(path), expected)


@pytest.mark.parametrize(
    ("options", "activation"),
    [
        ({"activation": nn.ReLU()}, "relu"),
        ({"activation": nn.LeakyReLU(0.1), "pruned": True}, "leaky_relu"),
        ({"pruned": True}, "silu"),
    ],
)
def test_other_activations_and_pruned_widths_match_the_checkpoint(path, options, activation):
    model = make_detector(**options)
    actual = convert(export_detector(model, IMAGES, path))
    assert actual.settings["activation"] == activation
    assert_same_network(actual, convert(save_checkpoint(model, path.with_suffix(".pt"))))


@pytest.mark.parametrize(
    ("layer", "replacement", "message"),
    [
        ("model.1.conv", nn.Conv2d(4, 8, 3, 2, 1, groups=4), "group=4: this model has another backbone"),
        ("model.0.conv", nn.Conv2d(3, 4, 3, 2, 1), "another backbone.*6x6 stem"),
        ("model.3.act", nn.ReLU(), "is relu, but another layer has silu"),
        ("model.2.m.0.cv2", Conv(4, 1, 3).eval(), "adds 1 channels; expected its shortcut's 4"),
    ],
)
def test_another_backbone_is_identified(path, layer, replacement, message):
    model = make_detector()
    model.set_submodule(layer, replacement)
    with pytest.raises(ConversionError, match=message):
        convert(export_detector(model, IMAGES, path))


def test_half_precision(path):
    model = make_detector().half()
    actual = convert(export_detector(model, IMAGES.half(), path, dynamic=[0, 2, 3]))
    assert_same_network(actual, convert(save_checkpoint(model, path.with_suffix(".pt"))), tolerance=2e-3)


@pytest.mark.parametrize(
    ("metadata", "names"),
    [
        ({"names": str({1: "it's, 人", 0: "a"})}, ["a", "it's, 人"]),
        ({"names": str(["a", "b"])}, ["a", "b"]),
        ({}, ["0", "1"]),
    ],
    ids=["v7.0", "v6.2", "v6.0"],
)
def test_class_names(convert_edited, metadata, names):
    assert (
        convert_edited(lambda model: helper.set_model_props(model, metadata)).settings["class_names"] == names
    )


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        ({"names": "['a']"}, "1 class names for 2"),
        ({"names": "list('ab')"}, "expected a Python list or dict"),
        ({"task": "detect"}, "YOLOv8"),
    ],
)
def test_invalid_metadata_is_refused(convert_edited, metadata, message):
    with pytest.raises(ConversionError, match=message):
        convert_edited(lambda model: helper.set_model_props(model, metadata))


@pytest.mark.parametrize(
    ("op", "new", "message"),
    [
        ("Sigmoid", "HardSigmoid", "expected SiLU"),
        ("MaxPool", "AveragePool", r"\(AveragePool\).*expected MaxPool"),
        ("Add", "Sub", r"\(Sub\) is not supported"),
        ("Pow", "Min", r"\(Min\) is not supported"),
        ("Pow", "Mul", "does not decode boxes as YOLOv5"),
        ("Pow", "NonMaxSuppression", "without NMS"),
        ("Sigmoid", "QuantizeLinear", "before quantising"),
    ],
)
def test_another_operator_is_refused_by_name(convert_edited, op, new, message):
    with pytest.raises(ConversionError, match=message):
        convert_edited(lambda model: setattr(find_nodes(model, op)[0], "op_type", new))


@pytest.mark.parametrize(
    ("op", "attribute", "value"),
    [
        ("Conv", "dilations", [2, 2]),
        ("Conv", "pads", [2, 2, 3, 3]),
        ("Concat", "axis", 2),
        ("MaxPool", "kernel_shape", [3, 3]),
        ("Resize", "mode", "linear"),
        ("Resize", "nearest_mode", "ceil"),
    ],
)
def test_another_attribute_is_refused_by_name(convert_edited, op, attribute, value):
    def edit(model):
        actual = next(actual for actual in find_nodes(model, op)[0].attribute if actual.name == attribute)
        actual.CopyFrom(helper.make_attribute(attribute, value))

    with pytest.raises(ConversionError, match=rf"\({op}\) has unsupported {attribute}"):
        convert_edited(edit)


def test_every_rewired_edge_is_refused_or_changes_the_model(convert_edited, exported):
    """Each trial connects one input of a layer to an earlier tensor."""
    original = onnx.load_from_string(exported)
    layers = [node for node in original.graph.node if node.op_type in ("Conv", "Concat", "Add", "MaxPool")]
    layers = layers[: layers.index(find_nodes(original, "Conv")[-3])]
    baseline, generator, error_count = convert_edited(lambda model: None), random.Random(0), 0
    for _ in range(100):
        index = generator.randrange(1, len(layers))
        layer, other = layers[index], generator.choice(layers[max(0, index - 6) : index]).input[0]
        input_index = 0 if layer.op_type == "Conv" else generator.randrange(len(layer.input))

        def edit(model, name=layer.name, input_index=input_index, other=other):
            next(node for node in model.graph.node if node.name == name).input[input_index] = other

        try:
            actual = convert_edited(edit)
        except ConversionError:
            error_count += 1
            continue
        # Some changes stay in the family, such as skipping a whole bottleneck.
        differs = actual.settings != baseline.settings or list_biases(actual) != list_biases(baseline)
        assert differs or other == layer.input[input_index], f"{layer.name} reads {other}"
    assert error_count > 70


@pytest.mark.parametrize(
    ("postprocess", "message"),
    [
        (lambda maps, anchors: tuple(maps), "RKNN-style export.*holds no anchors"),
        (lambda maps, anchors: tuple(map(torch.sigmoid, maps)), "RKNN-style export"),
        (functools.partial(decode_boxes, offset=0), "does not decode boxes as YOLOv5"),
        (lambda maps, anchors: decode_boxes(maps, anchors).transpose(1, 2), "expected batch, boxes"),
        (lambda maps, anchors: (decode_boxes(maps, anchors), nn.functional.silu(maps[0])), "segmentation"),
        (lambda maps, anchors: torch.conv2d(maps[0].softmax(1), torch.ones(1, 21, 1, 1)), "YOLOv8"),
    ],
)
def test_other_postprocessing_is_refused(path, postprocess, message):
    with pytest.raises(ConversionError, match=message):
        convert(export_detector(make_detector(), IMAGES, path, postprocess))


def test_a_classifier_is_named(path):
    net = nn.Sequential(Conv(3, 4, 6, 2), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 2))
    with pytest.raises(ConversionError, match="classification"):
        convert(export(net, net, IMAGES, path))


def test_a_huge_batch_is_refused(convert_edited):
    with pytest.raises(ConversionError, match="smaller batch"):
        convert_edited(
            lambda model: setattr(model.graph.input[0].type.tensor_type.shape.dim[0], "dim_value", 10**6)
        )


def test_a_truncated_file_is_refused(exported, path):
    for length in range(2, len(exported), len(exported) // 20):
        path.write_bytes(exported[:length])
        with pytest.raises(ConversionError, match="truncated"):
            convert(path)
