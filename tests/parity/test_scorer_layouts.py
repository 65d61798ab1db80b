"""Both SqueezeNets, every head count and the converter's options, with random weights."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from snellen_convert.cli import main as snellen_convert
from snellen_train.dfqa.network import ANGLE_UNIT, Dfqa, normalize_pixels

from . import images, reference
from .bounds import SCORE_BOUNDS

FACES = [images.make_noise(128, 128, seed) for seed in range(4)]
# The padded cells hold ReLU(bias), so both signs matter.
HEAD_BIASES = (0.3, -0.1, 0.5, 0.2)


@torch.no_grad()
def make_random_network(version, heads):
    """Its maps cross zero, and its scores lie well inside [0, 1]."""
    torch.manual_seed(heads)
    network = Dfqa(version, heads)
    for name, parameter in network.features.named_parameters():
        if name.endswith("bias"):
            parameter.normal_(std=0.1)
    cells = (
        network.features(normalize_pixels(torch.from_numpy(np.stack(FACES))))
        .permute(0, 2, 3, 1)
        .flatten(0, 2)
    )
    mean = cells.mean(dim=0)
    for head, bias in zip(network.heads, HEAD_BIASES, strict=False):
        weight = torch.randn_like(mean)
        weight -= mean * (weight @ mean) / (mean @ mean)
        head.weight[0, :, 0, 0] = 0.3 * weight / (cells @ weight).std()
        head.bias.fill_(bias)
    return network


def convert(network, directory, *options):
    torch.save(network.state_dict(), directory / "dfqa.pt")
    assert snellen_convert([str(directory / "dfqa.pt"), str(directory / "dfqa.gguf"), *options]) == 0
    return directory / "dfqa.gguf"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return images.write_bmps(tmp_path_factory.mktemp("faces"), FACES)


@pytest.fixture(scope="module", params=[(v, h) for v in ("1.0", "1.1") for h in (1, 2, 3, 4)], ids=str)
def case(request, tmp_path_factory):
    network = make_random_network(*request.param)
    scores = reference.compute_scores(network, FACES)
    assert ((scores > 0.05) & (scores < 0.95)).all()
    return SimpleNamespace(model=convert(network, tmp_path_factory.mktemp("dfqa")), scores=scores)


@pytest.mark.parametrize("precision", SCORE_BOUNDS)
def test_scores(engine, files, case, precision):
    actual = engine.score(files, model=case.model, precision=precision, threads=1)
    assert actual == pytest.approx(case.scores, abs=SCORE_BOUNDS[precision])
    assert engine.score(files[:1], model=case.model, precision=precision, threads=2) == actual[:1]


@pytest.mark.parametrize("precision", SCORE_BOUNDS)
@torch.no_grad()
def test_the_converters_options_reach_the_engine(engine, files, tmp_path, precision):
    network = make_random_network("1.1", 3)
    options = "--channel-order bgr --mean 104 117 123 --std 50 60 70 --head-weights .6 .1 .3 --head-padding 0"
    model = convert(network, tmp_path, *options.split())

    bgr = torch.from_numpy(np.stack(FACES)).flip(-1)
    inputs = ((bgr - torch.tensor([104.0, 117, 123])) / torch.tensor([50, 60, 70])).permute(0, 3, 1, 2)
    maps = torch.cat([head(network.features(inputs)) for head in network.heads], dim=1)[..., 1:-1, 1:-1]
    expected = maps.relu().mean(dim=(2, 3)) @ torch.tensor([0.6, 0.1, 0.3])
    actual = engine.score(files, model=model, precision=precision)
    assert actual == pytest.approx(expected.numpy(), abs=SCORE_BOUNDS[precision])


@pytest.mark.parametrize("precision", SCORE_BOUNDS)
@torch.no_grad()
def test_attributes(engine, files, tmp_path, precision):
    network = make_random_network("1.1", 2)
    features = network.features(normalize_pixels(torch.from_numpy(np.stack(FACES)))).mean(dim=(2, 3))
    network.add_attributes()
    network.attributes.weight.normal_(std=0.5 / features.norm(dim=1).mean().item())
    network.attributes.bias.copy_(torch.tensor([-0.5, 0.2, 0.5]) - network.attributes(features).mean(dim=0))
    expected = network.attributes(features).numpy()
    assert np.ptp(expected, axis=0).min() > 0.01

    model = convert(network, tmp_path)
    results = engine.run_json("score", files, model=model, precision=precision, attributes="true")
    actual = [[result["attributes"][key] for key in ("yaw", "pitch", "occlusion")] for result in results]
    np.testing.assert_allclose(
        np.divide(actual, [ANGLE_UNIT, ANGLE_UNIT, 1]), expected, atol=SCORE_BOUNDS[precision]
    )
    scores = [result["score"] for result in results]
    assert scores == pytest.approx(reference.compute_scores(network, FACES), abs=SCORE_BOUNDS[precision])


@pytest.mark.parametrize("head_weights", [("9", "9"), ("-1", "0")])
def test_a_score_stays_within_zero_and_one(default_engine, files, tmp_path, head_weights):
    model = convert(make_random_network("1.1", 2), tmp_path, "--head-weights", *head_weights)
    assert set(default_engine.score(files, model=model)) == {float(head_weights[0] == "9")}
