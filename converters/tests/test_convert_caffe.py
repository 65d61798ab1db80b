import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from caffe_files import INPUT, format_layer, make_caffemodel, make_prototxt
from dfqa_networks import FACES, assert_scores, make_network, run_converter

from snellen_convert.cli import main
from snellen_convert.convert import convert
from snellen_convert.errors import ConversionError

OLD_INPUT = 'input: "data"\ninput_dim: 1\ninput_dim: 3\ninput_dim: 128\ninput_dim: 128'
DATA = """layer { name: "data" type: "Data" top: "data" top: "label" include { phase: %s }
  transform_param { mirror: true %s }
  data_param { source: "db" batch_size: 100 backend: LMDB } }
"""
IMAGE_DATA = """layer { name: "data" type: "ImageData" top: "data" top: "label"
  transform_param { crop_size: 128 } image_data_param { source: "list" new_height: %d new_width: %d } }
"""
LOSS = format_layer("loss", "EuclideanLoss", ["score", "label"])
_RUN = """
import io, sys, cv2, numpy
net = cv2.dnn.readNetFromCaffe(*sys.argv[1:])
net.setInput(numpy.load(io.BytesIO(sys.stdin.buffer.read())))
print(*net.forward().ravel())
"""


@pytest.fixture(scope="session")
def run_opencv():
    """OpenCV 5 dropped Caffe, so version 4 is installed once, apart from the environment's own."""
    package = "opencv-python-headless==4.14.0.94"
    directory = Path(__file__).parents[2] / "build" / package.replace("==", "-")
    if not (directory / "cv2").exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", directory, package]
        subprocess.run(pip, check=True)

    def scores(files, mean=(104, 117, 123), scale=1):
        images = io.BytesIO()
        np.save(images, ((FACES[..., ::-1] - np.float32(mean)) * scale).transpose(0, 3, 1, 2).copy())
        environment = os.environ | {"PYTHONPATH": str(directory)}
        command = [sys.executable, "-c", _RUN, *files]
        return np.array(
            subprocess.check_output(command, input=images.getvalue(), env=environment).split(), float
        )

    return scores


@pytest.fixture
def write_files(tmp_path):
    def files(text, weights):
        (tmp_path / "net.prototxt").write_bytes(text.encode())
        (tmp_path / "net.caffemodel").write_bytes(weights)
        return tmp_path / "net.prototxt", tmp_path / "net.caffemodel"

    return files


def make_unscaled_network(version="1.1", heads=2):
    return make_network(version, heads, input_scale=58)


@pytest.mark.parametrize(
    ("version", "heads", "layout"),
    [
        ("1.0", 1, {"input_layers": OLD_INPUT}),
        ("1.0", 2, {"streams": 2}),
        ("1.1", 2, {"head_weights": [0.7, 0.3], "padding": 0}),
        ("1.1", 3, {}),
        ("1.1", 4, {"head_weights": [0.1, 0.2, 0.3, 0.4]}),
    ],
)
def test_scores_match_opencv(run_opencv, write_files, version, heads, layout):
    text, convolutions = make_prototxt(make_unscaled_network(version, heads), **layout)
    files = write_files(text, make_caffemodel(convolutions, old_shapes=heads == 1))
    assert_scores(run_converter(*files), run_opencv(files))


def test_preprocessing_comes_from_an_option_then_the_prototxt_then_the_snapshot(run_opencv, write_files):
    deploy, convolutions = make_prototxt(make_network())
    weights = make_caffemodel(convolutions, mean=[90, 100, 110], scale=1 / 64)
    expected = run_opencv(write_files(deploy, weights), mean=(90, 100, 110), scale=1 / 64)
    assert_scores(run_converter(*write_files(deploy, weights)), expected)

    input_layers = DATA % ("TRAIN", "mean_value: 1") + DATA % ("TEST", "mean_value: 127 scale: 0.5")
    files = write_files(deploy.replace(INPUT, input_layers) + LOSS, weights)
    settings = run_converter(*files).settings
    assert (settings["mean"], settings["scale"]) == ([127] * 3, [0.5] * 3)
    assert_scores(run_converter(*files, options="--mean 90 100 110 --std 64 64 64"), expected)


@pytest.mark.parametrize(
    ("data_layer", "saved", "message"),
    [
        (DATA % ("TEST", "crop_size: 128"), {}, "crop_size 128 on images of unknown size"),
        (IMAGE_DATA % (144, 144), {}, "crop_size 128 on 144x144 images"),
        (INPUT, {"crop_size": 128, "source_side": 160}, "crop_size 128 on 160x160 images"),
    ],
)
def test_a_crop_is_refused_unless_the_user_ignores_it(write_files, data_layer, saved, message):
    text, convolutions = make_prototxt(make_unscaled_network(), input_layers=data_layer)
    files = write_files(text, make_caffemodel(convolutions, mean=[1] * 3, scale=1, **saved))
    with pytest.raises(ConversionError, match=message):
        convert(*files)
    assert len(run_converter(*files, options="--ignore-crop").convolutions) == 26


@pytest.mark.parametrize("data_layer", [IMAGE_DATA % (128, 128), INPUT])
def test_a_crop_of_the_whole_image_converts(write_files, data_layer):
    text, convolutions = make_prototxt(make_unscaled_network(), input_layers=data_layer)
    weights = make_caffemodel(convolutions, mean=[1] * 3, scale=1, crop_size=128, source_side=128)
    assert len(convert(*write_files(text, weights)).convolutions) == 26


def test_power_layers_scale_the_input_and_the_score(run_opencv, write_files):
    first = format_layer("scaled", "Power", ["data"], "power_param { scale: 0.02 shift: -2 }", top="data")
    text, convolutions = make_prototxt(make_network(), input_layers=INPUT + first)
    # The first layer replaces the data layer's transform, which must not be applied as well.
    weights = make_caffemodel(convolutions, mean=[100] * 3, scale=0.02)
    files = write_files(text + format_layer("out", "Power", ["score"], "power_param { scale: 0.5 }"), weights)
    assert_scores(run_converter(*files), run_opencv(files, mean=0))


def test_a_second_stream_may_take_its_weights_from_the_first(write_files):
    text, convolutions = make_prototxt(make_unscaled_network(), streams=2)
    saved = {name: module for name, module in convolutions.items() if not name.endswith("_p")}
    assert len(convert(*write_files(text, make_caffemodel(saved))).convolutions) == 26

    convolutions["fire5/squeeze1x1_p"] = make_unscaled_network(heads=3).features[7].squeeze
    unshared = text.replace('name: "fire5/squeeze1x1_w"', "", 1)
    with pytest.raises(ConversionError, match=r"has a fire5\.squeeze of its own"):
        convert(*write_files(unshared, make_caffemodel(convolutions)))


def test_a_prototxt_saved_on_windows_and_the_files_in_either_order(write_files):
    text, convolutions = make_prototxt(make_unscaled_network())
    expected = convert(*write_files(text, make_caffemodel(convolutions))).settings
    prototxt, caffemodel = write_files(
        "\ufeff# 人脸\n" + text.replace("\n", "\r\n"), make_caffemodel(convolutions)
    )
    assert convert(caffemodel, prototxt).settings == expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("dim: 128 dim: 128", "dim: 227 dim: 227", "is 227x227"),
        ('"Dropout"', '"LRN" lrn_param { alpha: 1 }', r"drop9 \(LRN\) is not supported"),
        ('"Dropout"', '"Softmax"', "classifier"),
        ("pool: MAX", "pool: MAX ceil_mode: false", 'no field named "ceil_mode"'),
        ("pool: MAX", "pool: MAX round_mode: FLOOR", r"pool4 \(MaxPool\) pools a side of 30 to 14"),
        ("pool: MAX", "pool: AVE", r"pool8 \(AveragePool\)"),
        ("pool: AVE", "pool: MAX", r"score \(GlobalMaxPool\)"),
        ("operation: SUM", "operation: MAX", r"fused \(Eltwise\) has unsupported operation MAX"),
        ('"ReLU"', '"ReLU" relu_param { negative_slope: 0.1 }', "LeakyRelu"),
        ("stride: 2 pad: 0", "stride: 2 pad_h: 1 pad_w: 0", r"conv1 \(Conv\) has unsupported pads"),
        ("num_output: 96", "num_output: 64", "does not match its weights"),
        ('name: "conv11"', 'name: "conv11_new"', "has 0 blobs in the .caffemodel"),
        ('bottom: "pool1"', 'bottom: "pol1"', "'pol1', which no earlier layer writes"),
        ("# DFQA", "layers { type: CONVOLUTION }", "upgrade_net_proto_text"),
        ("# DFQA", "}", "syntax error at 1:1"),
        (INPUT, DATA % ("TEST", 'mean_file: "mean.binaryproto"'), "mean image"),
        (INPUT, DATA % ("TRAIN", ""), "no input"),
    ],
)
def test_another_network_is_refused_by_name(write_files, old, new, message):
    text, convolutions = make_prototxt(make_unscaled_network("1.0"))
    with pytest.raises(ConversionError, match=message):
        convert(*write_files(text.replace(old, new), make_caffemodel(convolutions)))


def test_the_error_names_the_invalid_file(write_files, tmp_path, capsys):
    text, convolutions = make_prototxt(make_unscaled_network())
    weights, output = make_caffemodel(convolutions), str(tmp_path / "out.gguf")
    for content, cause in ((weights[:-9], "truncated"), (b"version https://git-lfs.github.com", "Git LFS")):
        prototxt, caffemodel = write_files(text, content)
        assert main([str(prototxt), str(caffemodel), output]) == 1
        error = capsys.readouterr().err
        assert error.startswith(f"snellen-convert: {caffemodel}: ") and cause in error
    with pytest.raises(ConversionError, match=r"name the \.caffemodel too"):
        convert(prototxt)
