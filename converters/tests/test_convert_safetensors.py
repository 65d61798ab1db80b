import copy

import pytest
import torch
from dfqa_networks import NORMALISED, assert_scores, make_network, run_converter
from safetensors.torch import save_file
from yolo_checkpoints import make_detector

from snellen_convert.convert import convert
from snellen_convert.errors import ConversionError


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


@pytest.mark.parametrize(
    ("version", "heads", "dtype"),
    [
        ("1.0", 1, torch.float32),
        ("1.1", 2, torch.float16),
        ("1.1", 3, torch.bfloat16),
        ("1.0", 4, torch.float64),
    ],
)
@torch.no_grad()
def test_scores_match_pytorch(path, version, heads, dtype):
    rounded = copy.deepcopy(make_network(version, heads)).to(dtype)
    save_file(rounded.state_dict(), path, metadata={"format": "pt"})
    assert_scores(run_converter(path), rounded.float()(NORMALISED))


def test_a_truncated_file_is_refused(path):
    save_file(make_network().state_dict(), path)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(ConversionError, match="truncated"):
        convert(path)


def test_quantised_weights_are_refused(path):
    save_file({name: values.to(torch.int8) for name, values in make_network().state_dict().items()}, path)
    with pytest.raises(ConversionError, match="I8"):
        convert(path)


def test_a_detector_is_named(path):
    save_file(make_detector().state_dict(), path)
    with pytest.raises(ConversionError, match="no layer list"):
        convert(path)
