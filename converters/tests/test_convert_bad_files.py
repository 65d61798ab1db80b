import argparse
import io
import os
import pickle
import random
import zipfile
from pathlib import Path

import numpy as np
import pytest
from torchvision.transforms import Compose, Normalize
from yolo_checkpoints import make_block, make_detector, save_checkpoint

from snellen_convert.checkpoint import load_checkpoint
from snellen_convert.convert import convert
from snellen_convert.errors import ConversionError


def write_archive(path, members):
    with zipfile.ZipFile(path, "w") as file:
        for name, content in members.items():
            file.writestr(name, content)
    return path


def read_members(path):
    with zipfile.ZipFile(io.BytesIO(path.read_bytes())) as file:
        return {name: file.read(name) for name in file.namelist()}


class Call:
    def __init__(self, function, *arguments):
        self.call = (function, arguments)

    def __reduce__(self):
        return self.call


@pytest.mark.parametrize("protocol", [2, 4])
def test_a_pickle_that_would_run_code_is_refused_and_nothing_runs(tmp_path, protocol):
    marker = tmp_path / "ran"
    for call in (Call(os.mkdir, str(marker)), Call(eval, f"open({str(marker)!r}, 'w')")):
        path = write_archive(
            tmp_path / "model.pt", {"model/data.pkl": pickle.dumps({"model": call}, protocol)}
        )
        with pytest.raises(ConversionError, match=r"would run '\w+\.(mkdir|eval)'"):
            convert(path)
        assert not marker.exists()


def test_an_allowed_global_is_not_called(tmp_path):
    path = write_archive(
        tmp_path / "model.pt", {"model/data.pkl": pickle.dumps(Call(np.dtype, "no such type"))}
    )
    assert load_checkpoint(path).root.arguments == ("no such type",)


def test_training_metadata_is_ignored(tmp_path):
    extras = {"fitness": np.array([0.5]), "best": np.float64(1), "opt": argparse.Namespace(out=Path("runs"))}
    assert (
        convert(save_checkpoint({"model": make_detector(), **extras}, tmp_path / "model.pt")).architecture
        == "rayolo"
    )


def test_a_classifier_with_transforms_is_identified(tmp_path):
    model = make_detector()
    model.model[-1] = make_block("Classify")
    model.transforms = Compose([Normalize(0, 1)])
    with pytest.raises(ConversionError, match="classification"):
        convert(save_checkpoint(model, tmp_path / "model.pt"))


@pytest.mark.parametrize(
    ("pickled", "message"),
    [
        (b"cultralytics.nn.tasks\nDetectionModel\n.", "YOLOv8"),
        (b"cultralytics.nn.modules.head\nDetect\n.", "YOLOv8"),
        (b"cultralytics.nn.modules.block\nC2f\n.", "another backbone"),
        (
            b"ctorchvision.models.mobilenetv3\nInvertedResidual\n.",
            "InvertedResidual, a block of another backbone",
        ),
        (b"cyolov5.utils.general\ncheck_requirements\n.", "would run"),
        (b"c__torch__.models.yolo\nModel\n.", "TorchScript"),
        (b"ctorch.nn.modules.module\ntorch.load\n.", "would run"),
        (pickle.dumps([1, 2]), "neither"),
        (pickle.dumps({"epoch": 1}), "neither"),
        (pickle.dumps({"features.0.weight": 1}), "expected a tensor"),
        (b"\x80\x02}", "corrupt"),
        (b"\x80\x02}r\0\0\0\x10.", "memo index at byte 3 is 268435456"),
    ],
)
def test_other_pickles_are_identified(tmp_path, pickled, message):
    with pytest.raises(ConversionError, match=message):
        convert(write_archive(tmp_path / "model.pt", {"model/data.pkl": pickled}))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"\xff\xd8\xff\xe0", "not a PyTorch checkpoint, nor an ONNX"),
        (b"\n\n<!DOCTYPE html>", "web page"),
        (b"\x89HDF\r\n", "HDF5"),
        (b"RKNN\0\0\0\0", "compiled RKNN model"),
        (b"\x08\x08", "holds no graph"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"GGUF\x03\0\0\0", "GGUF model already"),
        (b"PK\x03\x04" + bytes(100), "truncated"),
        (pickle.dumps({}), r"before PyTorch 1\.6"),
    ],
)
def test_other_files_are_identified(tmp_path, content, message):
    (tmp_path / "model.pt").write_bytes(content)
    with pytest.raises(ConversionError, match=message):
        convert(tmp_path / "model.pt")


def test_a_short_storage_is_refused(tmp_path):
    members = read_members(save_checkpoint(make_detector(), tmp_path / "model.pt"))
    members["model/data/0"] = members["model/data/0"][:-4]
    with pytest.raises(ConversionError, match="does not fit"):
        convert(write_archive(tmp_path / "model.pt", members))


def test_a_changed_weight_fails_the_archives_checksum(tmp_path):
    path = save_checkpoint(make_detector(), tmp_path / "model.pt")
    weights = read_members(path)["model/data/0"]
    path.write_bytes(path.read_bytes().replace(weights, weights[::-1]))
    with pytest.raises(ConversionError, match="corrupt"):
        convert(path)


def test_a_corrupt_pickle_converts_or_is_refused(tmp_path):
    members = read_members(save_checkpoint(make_detector(), tmp_path / "model.pt"))
    pickled, generator, error_count = members["model/data.pkl"], random.Random(0), 0
    for _ in range(100):
        mutated = bytearray(pickled)
        mutated[generator.randrange(len(mutated))] ^= 1 << generator.randrange(3)
        try:
            convert(write_archive(tmp_path / "changed.pt", members | {"model/data.pkl": mutated}))
        except ConversionError:
            error_count += 1
    assert error_count > 20
