import numpy as np
import pytest
import torch

from snellen_convert.convert import convert
from snellen_convert.dfqa import DfqaOptions
from snellen_convert.errors import ConversionError
from snellen_train.dfqa.network import Dfqa


def make_state_dict(version="1.1", heads=2):
    torch.manual_seed(0)
    return Dfqa(version, heads).state_dict()


@pytest.fixture
def convert_state_dict(tmp_path):
    def run(root, **options):
        torch.save(root, tmp_path / "dfqa.pt")
        return convert(tmp_path / "dfqa.pt", dfqa_options=DfqaOptions(**options))

    return run


@pytest.mark.parametrize(("version", "fire4"), [("1.0", 5), ("1.1", 6)])
@pytest.mark.parametrize("heads", [1, 2, 3, 4])
def test_versions_and_heads(convert_state_dict, version, fire4, heads):
    state = make_state_dict(version, heads)
    model = convert_state_dict(state)
    assert model.settings["version"] == version
    assert model.settings["head_weights"] == [1 / heads] * heads
    assert len(model.convolutions) == 26
    assert np.array_equal(
        model.convolutions["fire4.expand3x3"][0], state[f"features.{fire4}.expand3x3.weight"]
    )
    assert np.array_equal(model.convolutions["heads"].weight[-1:], state[f"conv{9 + heads}.weight"])


@pytest.mark.parametrize("shape", [(3, 512), (3, 512, 1, 1)])
def test_attributes_are_a_linear_layer_or_a_convolution(convert_state_dict, shape):
    attributes = {"attributes.weight": torch.randn(shape), "attributes.bias": torch.randn(3)}
    weight, _ = convert_state_dict(make_state_dict() | attributes).convolutions["attributes"]
    assert np.array_equal(weight, attributes["attributes.weight"].view(3, 512, 1, 1))


def test_the_default_preprocessing_is_imagenets(convert_state_dict):
    settings = convert_state_dict(make_state_dict()).settings
    assert (settings["channel_order"], settings["head_padding"]) == ("rgb", 1)
    assert settings["mean"] == pytest.approx(255 * np.array([0.485, 0.456, 0.406]))
    assert settings["scale"] == pytest.approx(1 / (255 * np.array([0.229, 0.224, 0.225])))


def test_the_default_mean_and_std_follow_the_channel_order(convert_state_dict):
    rgb, bgr = (
        convert_state_dict(make_state_dict(), channel_order=order).settings for order in ("rgb", "bgr")
    )
    assert (bgr["mean"], bgr["scale"]) == (rgb["mean"][::-1], rgb["scale"][::-1])


@pytest.mark.parametrize("prefix", ["module.", "_orig_mod.module."])
def test_a_training_checkpoint_of_a_wrapped_network(convert_state_dict, prefix):
    state = {f"{prefix}{name}": tensor for name, tensor in make_state_dict().items()}
    assert convert_state_dict({"epoch": 3, "state_dict": state}).settings["version"] == "1.1"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"conv10.weight": None, "conv11.weight": None}, "no DFQA head"),
        ({"features.6.squeeze.bias": None}, r"lacks .* features\.6\.squeeze"),
        ({"features.0.weight": torch.ones(64, 3, 5, 5)}, "not a DFQA"),
        ({"features.4.squeeze.weight": torch.ones(16, 100, 1, 1)}, "on 128 channels"),
        ({"conv10.weight": torch.ones(2, 512, 1, 1), "conv10.bias": torch.ones(2)}, "2 outputs; expected 1"),
        ({"conv14.weight": torch.ones(1, 512, 1, 1)}, r"conv14\.weight. is not part"),
        ({"conv10.bias": torch.ones(1, dtype=torch.uint8)}, "ByteStorage"),
    ],
)
def test_an_invalid_state_dict_is_refused(convert_state_dict, changes, message):
    state = {name: tensor for name, tensor in (make_state_dict() | changes).items() if tensor is not None}
    with pytest.raises(ConversionError, match=message):
        convert_state_dict(state)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"head_weights": [1.0]}, "has 1 values; expected 2"),
        ({"std": (1, 0, 1)}, "positive"),
        ({"mean": (0, float("nan"), 0)}, "finite"),
        ({"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}, "multiply both by 255"),
    ],
)
def test_invalid_options_are_refused(convert_state_dict, options, message):
    with pytest.raises(ConversionError, match=message):
        convert_state_dict(make_state_dict(), **options)
