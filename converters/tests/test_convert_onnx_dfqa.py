import copy

import onnx
import onnxslim
import pytest
import torch
from dfqa_networks import FACES, NORMALISED, assert_scores, make_network, run_converter
from onnx_exports import export, run_onnx_runtime
from torch import nn
from torch.nn import functional
from torchvision.models import SqueezeNet

from snellen_convert.convert import convert
from snellen_convert.dfqa import DfqaOptions
from snellen_convert.errors import ConversionError

BYTES = torch.from_numpy(FACES).permute(0, 3, 1, 2).contiguous()
MEAN, STD = torch.tensor([[0.4, 0.5, 0.3], [0.2, 0.3, 0.25]]).view(2, 3, 1, 1)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "dfqa.onnx"


def make_sequential_scorer(net):
    """Runs the layers in torchvision's order."""

    def score(images):
        features = net.features(images)
        return torch.cat([head(features) for head in net.heads], 1).relu().mean((1, 2, 3)).clamp(0, 1)

    return score


def export_with_postprocessing(postprocess, path):
    """`postprocess` takes the two heads' maps, before ReLU."""
    net = make_network()

    def score(images):
        features = net.features(images)
        return postprocess(net.conv10(features), net.conv11(features))

    return export(net, score, NORMALISED, path)


def replace_layer(layer, replacement, version="1.1"):
    net = copy.deepcopy(make_network(version))
    net.set_submodule(layer, replacement)
    net.heads = [net.conv10, net.conv11]
    return net


@pytest.mark.parametrize(
    ("version", "heads", "options"),
    [
        ("1.0", 1, {"opset": 9}),
        ("1.0", 4, {"opset": 17, "dynamic": [0, 2, 3]}),
        ("1.1", 2, {"opset": 11, "keep_initializers_as_inputs": True}),
        ("1.1", 3, {"do_constant_folding": False}),
    ],
)
def test_scores_match_onnx_runtime(path, version, heads, options):
    net = make_network(version, heads)
    expected = run_onnx_runtime(
        export(net, make_sequential_scorer(net), NORMALISED, path, **options), NORMALISED
    )
    assert_scores(run_converter(path), expected)
    onnx.save(onnxslim.slim(onnx.load(path)), path)
    assert_scores(run_converter(path), expected)


def test_the_newer_exporter_with_its_weights_in_a_second_file(path):
    net = make_network()
    export(net, net, NORMALISED, path, opset=18, dynamo=True, external_data=True)
    assert_scores(run_converter(path), run_onnx_runtime(path, NORMALISED))
    path.with_name("dfqa.onnx.data").unlink()
    with pytest.raises(ConversionError, match=r"another file.*dfqa\.onnx\.data"):
        convert(path)


def test_half_precision(path):
    net = copy.deepcopy(make_network()).half()
    export(net, net, NORMALISED[:1].half(), path)
    with torch.no_grad():
        assert_scores(run_converter(path), net.float()(NORMALISED))


@pytest.mark.parametrize(
    "postprocess",
    [
        lambda a, b: functional.adaptive_avg_pool2d(0.7 * a.relu() + 0.3 * b.relu(), 1).view(a.size(0), -1),
        lambda a, b: functional.avg_pool2d(torch.stack([a, b]).relu().sum(0), 9).div(2).clamp(0, 1).flatten(),
        lambda a, b: (a.relu() + b.relu()) / 2,
        lambda a, b: ((a.relu() + b.relu()).mean((1, 2, 3)), a.relu(), b.relu()),
    ],
    ids=["unequal", "stacked", "map", "score and maps"],
)
def test_the_heads_may_be_fused_in_any_encoding(path, postprocess):
    expected = (
        run_onnx_runtime(export_with_postprocessing(postprocess, path), NORMALISED)
        .reshape(len(FACES), -1)
        .mean(axis=1)
    )
    assert_scores(run_converter(path), expected)


def test_one_unpadded_convolution_for_all_heads_and_a_batch_norm(path):
    norm = nn.BatchNorm2d(64, eps=0.1)
    norm.running_mean.normal_(std=0.1)
    net = replace_layer("features.1", nn.Sequential(norm, nn.ReLU()))
    weight, bias = (
        torch.cat([getattr(head, part) for head in net.heads]).data for part in ("weight", "bias")
    )

    def score(images):
        return functional.conv2d(net.features(images), weight, bias).relu().mean((1, 2, 3))

    export(net, score, NORMALISED, path, do_constant_folding=False)
    assert_scores(run_converter(path), run_onnx_runtime(path, NORMALISED))


def test_heads_that_are_not_fused_need_their_weights(path):
    export_with_postprocessing(lambda a, b: torch.cat([a, b], 1).relu().mean((2, 3)), path)
    with pytest.raises(ConversionError, match="pass --head-weights"):
        convert(path)
    assert_scores(
        run_converter(path, options="--head-weights .6 .4"), run_onnx_runtime(path, NORMALISED) @ [0.6, 0.4]
    )


@pytest.mark.parametrize(
    ("preprocess", "images", "options"),
    [
        (lambda x: (x / 255 - MEAN) / STD, BYTES.float(), ""),
        (lambda x: (x - MEAN) / STD, BYTES / 255, ""),
        (lambda x: 0.02 * x.float() - 2, BYTES, ""),
        (lambda x: x / 255, BYTES.float(), ""),
        (lambda x: 3 * x, BYTES / 255, "--std 255 255 255"),
        (lambda x: x, (BYTES.flip(1) - 100.0) / 50, "--channel-order bgr --mean 100 100 100 --std 50 50 50"),
    ],
    ids=["0 to 255", "0 to 1", "bytes", "scale", "explicit range", "options"],
)
def test_preprocessing(path, preprocess, images, options):
    net = make_network("1.0")
    export(net, lambda x: net(preprocess(x)), images, path)
    assert_scores(run_converter(path, options=options), run_onnx_runtime(path, images))


@pytest.mark.parametrize(
    ("preprocess", "message"),
    [
        (lambda x: 3 * x, "range is ambiguous"),
        (lambda x: x[:, [2, 1, 0]], r"\(Gather\) is not supported"),
        (lambda x: x - torch.ones(3, 128, 128), "one value per channel"),
    ],
)
def test_other_preprocessing_is_refused(path, preprocess, message):
    net = make_network()
    with pytest.raises(ConversionError, match=message):
        convert(export(net, lambda x: net(preprocess(x)), NORMALISED, path))


@pytest.mark.parametrize(
    ("postprocess", "message"),
    [
        (lambda a, b: (a + b).mean((1, 2, 3)), "not DFQA's score"),
        (lambda a, b: (a + b).relu().mean((1, 2, 3)), "not DFQA's score"),
        (lambda a, b: (a.relu() * b.relu()).mean((1, 2, 3)), "not DFQA's score"),
        (lambda a, b: (a.relu() + b.relu()).mean((1, 2, 3)) + 0.001, "not DFQA's score"),
        (lambda a, b: (a.relu() + b.relu())[..., 1:-1, 1:-1].mean((1, 2, 3)), "not DFQA's score"),
        (lambda a, b: (a.relu() + b.relu()).mean((1, 2, 3)).sigmoid(), r"\(Sigmoid\) is not supported"),
        (lambda a, b: functional.relu6(a).mean((1, 2, 3)), r"\(Clip\) is not supported"),
        (lambda a, b: a.relu().clamp(0, 1), "clamps each cell"),
        (lambda a, b: a.relu().mean((1, 2, 3)).clamp(0, 0.5), r"clamps the score to \[0, 0.5\]"),
    ],
)
def test_other_postprocessing_is_refused(path, postprocess, message):
    with pytest.raises(ConversionError, match=message):
        convert(export_with_postprocessing(postprocess, path))


@pytest.mark.parametrize(
    ("version", "layer", "replacement", "message"),
    [
        ("1.0", "features.6", nn.MaxPool2d(3, 2), "pools a side of 30 to 14"),
        ("1.1", "features.5", nn.AvgPool2d(3, 2), r"\(AveragePool\).*expected MaxPool"),
        ("1.1", "features.2", nn.MaxPool2d(3, 2, 1), "pads"),
        ("1.1", "features.0", nn.Conv2d(3, 64, 3, 2, 1), "pads"),
        ("1.1", "features.0", nn.Conv2d(3, 64, 5, 2), "is 5x5"),
        ("1.1", "features.4.squeeze_activation", nn.LeakyReLU(), r"\(LeakyRelu\).*expected Relu"),
        ("1.1", "features.4.expand3x3", nn.Conv2d(16, 64, 3, 1, 1, groups=2), "group=2"),
        ("1.1", "features.4.expand1x1_activation", nn.Identity(), r"\(Conv\).*expected Relu"),
        ("1.1", "features.1", nn.Identity(), r"\(Conv\).*expected Relu"),
        ("1.1", "features.12", nn.Identity(), "expected Concat"),
    ],
)
def test_another_trunk_is_refused_by_name(path, version, layer, replacement, message):
    net = replace_layer(layer, replacement, version)
    with pytest.raises(ConversionError, match=message):
        convert(export(net, make_sequential_scorer(net), NORMALISED[:1], path))


def test_a_classifier_is_refused(path):
    net = SqueezeNet("1_1")
    with pytest.raises(ConversionError, match="1000 output channels"):
        convert(export(net, net, NORMALISED[:1], path))


def test_another_size_is_refused(path):
    with pytest.raises(ConversionError, match="is 96x112; expected DFQA's 128x128"):
        convert(export(make_network(), make_network(), NORMALISED[:1, :, :112, :96], path))


def test_options_may_not_contradict_the_graph(path):
    export(make_network(), make_network(), NORMALISED[:1], path)
    assert (
        run_converter(path, options="--head-weights .5 .5 --head-padding 1").settings
        == run_converter(path).settings
    )
    for options in (DfqaOptions(head_weights=[0.6, 0.4]), DfqaOptions(head_padding=0)):
        with pytest.raises(ConversionError, match="omit the option"):
            convert(path, dfqa_options=options)
