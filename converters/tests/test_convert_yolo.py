import argparse
import os
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval
from yolo_checkpoints import CLASSES, Conv, make_block, make_detector, save_checkpoint

from snellen_convert.convert import convert
from snellen_convert.errors import ConversionError


@pytest.fixture
def convert_model(tmp_path):
    return lambda model, **others: convert(save_checkpoint({"model": model, **others}, tmp_path / "model.pt"))


@torch.no_grad()
def assert_computes(convolution, module):
    x = torch.randn(1, module.conv.in_channels, 8, 8)
    weight, bias = (torch.from_numpy(values).float() for values in convolution)
    actual = module.act(functional.conv2d(x, weight, bias, module.conv.stride, module.conv.padding))
    assert torch.allclose(actual, module.float()(x), atol=1e-5)


@pytest.mark.parametrize("last", [5, 6], ids=["P5", "P6"])
def test_yolov5_settings(convert_model, last):
    assert convert_model(make_detector(last=last)).settings == {
        "class_names": ["person", "face"],
        "first_level": 3,
        "scales": last - 2,
        "anchors": [cells << level for level in range(3, last + 1) for cells in range(1, 7)],
        "skips": ["csp"] * (last - 3),
        "stem_stride": 2,
        "activation": "silu",
        "max_side": 640,
        "enlarge": True,
        "resize": "bilinear",
    }


@pytest.mark.parametrize("sppf", [True, False])
def test_ra_yolo_settings(convert_model, sppf):
    model = convert_model(make_detector(2, 6, adaptive=True, sppf=sppf))
    assert model.settings["scale_heights"] == [500, 1000]
    assert model.settings["skips"] == ["down", "csp", "csp", "csp"]
    assert (model.settings["max_side"], model.settings["enlarge"]) == (0, False)
    assert ("sppf.6.merge" in model.convolutions) == sppf


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.float64])
def test_each_convolution_gets_its_name_and_its_batch_norm(convert_model, dtype):
    model = make_detector(last=6).to(dtype)
    convolutions = convert_model(model).convolutions
    assert len(convolutions) == sum(isinstance(module, nn.Conv2d) for module in model.modules())
    for name, path in {
        "stem": "0",
        "backbone.3.csp.main": "4.cv1",
        "backbone.3.csp.bypass": "4.cv2",
        "backbone.3.csp.1.spatial": "4.m.1.cv2",
        "sppf.6.merge": "11.cv2",
        "top_down.5.reduce": "12",
        "top_down.3.csp.merge": "23.cv3",
        "bottom_up.4.down": "24",
        "bottom_up.6.csp.0.reduce": "32.m.0.cv1",
    }.items():
        assert_computes(convolutions[name], model.model.get_submodule(path))


@pytest.mark.parametrize(
    ("activation", "expected"),
    [
        (nn.ReLU(), {"activation": "relu"}),
        (nn.LeakyReLU(0), {"activation": "relu"}),
        (nn.LeakyReLU(0.125), {"activation": "leaky_relu", "leaky_relu_slope": 0.125}),
    ],
)
def test_other_activations(convert_model, activation, expected):
    settings = convert_model(make_detector(activation=activation)).settings
    assert {
        key: value for key, value in settings.items() if key in ("activation", "leaky_relu_slope")
    } == expected


def test_a_pruned_block_keeps_its_unequal_widths(convert_model):
    model = make_detector(pruned=True, base=16)
    csp = model.model[13]
    csp.__class__ = CLASSES["C3Pruned"]
    convolutions = convert_model(model).convolutions
    parts = {"main": csp.cv1, "bypass": csp.cv2, "0.reduce": csp.m[0].cv1, "0.spatial": csp.m[0].cv2}
    assert len({module.conv.out_channels for module in parts.values()}) > 2
    for name, module in (parts | {"merge": csp.cv3}).items():
        assert_computes(convolutions[f"top_down.4.csp.{name}"], module)


@pytest.mark.parametrize(
    ("last", "options", "max_side"),
    [
        (5, {"imgsz": 416}, 416),
        (5, {"imgsz": 300}, 320),
        (6, argparse.Namespace(imgsz=[1280, 720]), 1280),
        (5, {"epochs": 1}, 640),
        (5, None, 640),
    ],
)
def test_the_training_size_is_the_default_longest_side(convert_model, last, options, max_side):
    assert convert_model(make_detector(last=last), opt=options).settings["max_side"] == max_side


def test_an_invalid_training_size_is_refused(convert_model):
    with pytest.raises(ConversionError, match=r"opt\.imgsz is -1"):
        convert_model(make_detector(), opt={"imgsz": -1})


@pytest.mark.parametrize("name", ["yolov5-master", "yolov5-pip"])
def test_checkpoints_of_the_current_repository_and_the_pip_package(name):
    if not os.environ.get("SNELLEN_TEST_DATA"):
        pytest.skip("SNELLEN_TEST_DATA is not set")
    model = convert(Path(os.environ["SNELLEN_TEST_DATA"], "regressions/checkpoints", f"{name}.pt"))
    assert (model.settings["scales"], len(model.convolutions)) == (3, 60)


def test_weights_in_channels_last_order(convert_model):
    model = make_detector().to(memory_format=torch.channels_last)
    assert_computes(convert_model(model).convolutions["stem"], model.model[0])


def test_a_fused_checkpoint_gives_the_same_weights(convert_model):
    model = make_detector()
    expected = convert_model(model).convolutions
    for module in [module for module in model.modules() if isinstance(module, Conv)]:
        module.conv = fuse_conv_bn_eval(module.conv, module.bn)
        del module.bn
    for name, (weight, bias) in convert_model(model).convolutions.items():
        assert np.allclose(weight, expected[name].weight, atol=1e-6)
        assert np.allclose(bias, expected[name].bias, atol=1e-6)


def test_the_ema_weights_are_preferred(convert_model):
    ema = make_detector(seed=1)
    assert_computes(convert_model(make_detector(), ema=ema).convolutions["stem"], ema.model[0])


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("model.0", make_block("Focus"), r"model\.0 \(Focus\).*before v6\.0"),
        ("model.24", make_block("Segment"), "segmentation"),
        ("model.24", make_block("Classify"), "classification"),
        ("model.24", make_block("Concat"), "does not end in a Detect"),
        ("model.9", make_block("SPP"), r"model\.9 \(SPP\) is not supported"),
        ("model.4", make_block("C3Ghost"), "C3Ghost.*another backbone"),
        ("model.4.cv1.act", nn.Hardswish(), r"model\.4\.cv1\.act \(Hardswish\).*expected SiLU, ReLU or"),
        ("model.4.cv1.act", nn.ReLU(), r"model\.4\.cv1\.act \(ReLU\) is relu, but another layer has silu"),
        ("model.0.act", nn.LeakyReLU(2), "negative slope 2; expected 0 to 1"),
        ("model.1.bn", nn.GroupNorm(2, 8), "GroupNorm"),
        ("model.1.conv.groups", 2, "groups=2"),
        ("model.1.conv.dilation", (2, 2), "dilation"),
        ("model.0.conv", nn.Conv2d(3, 4, 3, 2, 1), "kernel_size"),
        ("model.0.conv", nn.Conv2d(1, 4, 6, 2, 2), "input has 3 channels"),
        ("model.2.m.0.add", False, "add=False"),
        ("model.2.cv2", Conv(8, 3), "input has 7 channels"),
        ("model.2.m.0.cv2", Conv(4, 3, 3), "has 3 outputs; expected its shortcut's 4"),
        ("model.9.m", nn.MaxPool2d(3, 1, 1), "kernel_size=3"),
        ("model.11.mode", "bilinear", "bilinear"),
        ("model.12.f", [-1, 4], r"model\.12 \(Concat\) reads layers \[11, 4\]"),
        ("model.12.f", [6, -1], r"reads layers \[6, 11\]"),
        ("model.19.f", [-1, 6], r"expected \[18, 14\]"),
        ("model.18.f", 13, r"reads layers \[13\]"),
        ("model.24.f", [17, 23, 20], r"expected \[17, 20, 23\]"),
        ("model.24.stride", torch.tensor([8.0, 16, 64]), "strides"),
        ("model.24.anchors", torch.zeros(3, 3, 2), "anchor"),
        ("model.24.anchors", torch.ones(3, 2, 2), "expected 14"),
        ("names", ["person"], "1 class names for 2"),
        ("model.3.bn.eps", "small", "malformed"),
    ],
)
def test_another_network_is_refused_by_name(convert_model, path, value, message):
    model = make_detector()
    parent, _, name = path.rpartition(".")
    setattr(model.get_submodule(parent), name, value)
    with pytest.raises(ConversionError, match=message):
        convert_model(model)


def test_an_adaptive_model_needs_five_scales_and_ascending_heights(convert_model):
    with pytest.raises(ConversionError, match="needs 5"):
        convert_model(make_detector(2, 5, adaptive=True))
    model = make_detector(2, 6, adaptive=True)
    model.scale_thresholds = [1000, 500]
    with pytest.raises(ConversionError, match="ascending"):
        convert_model(model)


def test_a_yolo_state_dict_is_named(convert_model):
    with pytest.raises(ConversionError, match="no layer list"):
        convert_model(make_detector().state_dict())
