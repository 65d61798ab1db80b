"""A random DFQA whose score depends on the image, and a reference implementation of docs/model-format.md."""

import functools

import numpy as np
import torch
from torch.nn import functional

from snellen_convert.cli import main
from snellen_convert.model_file import read_model
from snellen_train.dfqa.network import Dfqa, normalize_pixels

# RGB bytes, as the engine is given them. Each channel of each face has its own brightness.
_GENERATOR = np.random.default_rng(0)
FACES = (_GENERATOR.integers(0, 256, (3, 128, 128, 3)) * _GENERATOR.random((3, 1, 1, 3))).astype(np.uint8)
NORMALISED = normalize_pixels(torch.from_numpy(FACES)).contiguous()


@functools.cache
@torch.no_grad()
def make_network(version="1.1", heads=2, input_scale=1):
    """Its maps cross zero, and its biases have both signs: the padded cells hold ReLU(bias)."""
    torch.manual_seed(heads)
    result = Dfqa(version, heads).eval()
    for name, parameter in result.features.named_parameters():
        if name.endswith("bias"):
            parameter.normal_(std=0.1)
    cells = result.features(NORMALISED).permute(0, 2, 3, 1).flatten(0, 2)
    mean = cells.mean(dim=0)
    for head, bias in zip(result.heads, (0.3, -0.1, 0.5, 0.2), strict=False):
        weight = torch.randn_like(mean)
        weight -= mean * (weight @ mean) / (mean @ mean)
        head.weight[0, :, 0, 0] = 0.3 * weight / (cells @ weight).std()
        head.bias.fill_(bias)
    result.features[0].weight /= input_scale
    return result


def run_converter(*paths, options=""):
    output = paths[0].with_name("out.gguf")
    assert main([*map(str, paths), str(output), *options.split()]) == 0
    return read_model(output)


def assert_scores(model, expected, tolerance=1e-5):
    expected = np.ravel(expected)
    assert 0 < expected.min() < expected.max() < 1 and np.ptp(expected) > 0.005
    np.testing.assert_allclose(_compute_scores(model), expected, atol=tolerance, rtol=0)


def _compute_scores(model):
    settings = model.settings

    def conv(name, x, **window):
        return functional.conv2d(x, *map(torch.from_numpy, model.convolutions[name]), **window).relu()

    x = torch.from_numpy(FACES).flip([-1] if settings["channel_order"] == "bgr" else [])
    x = (x - torch.tensor(settings["mean"])) * torch.tensor(settings["scale"])
    x = conv("conv1", x.permute(0, 3, 1, 2), stride=2)
    for n in range(2, 10):
        if n in {"1.0": (2, 5, 9), "1.1": (2, 4, 6)}[settings["version"]]:
            x = functional.max_pool2d(x, 3, 2, ceil_mode=True)
        x = conv(f"fire{n}.squeeze", x)
        x = torch.cat([conv(f"fire{n}.expand1x1", x), conv(f"fire{n}.expand3x3", x, padding=1)], 1)
    means = conv("heads", x, padding=settings["head_padding"]).mean(dim=(2, 3))
    return (means @ torch.tensor(settings["head_weights"])).numpy()
