"""Moves weights between the PyTorch network and files."""

from pathlib import Path

import numpy as np
import torch
from torch import nn

from snellen_convert.dfqa import DfqaOptions, convert_dfqa
from snellen_convert.model_file import DFQA, Convolution, read_model, write_model

from .network import DEVIATION, MEAN, Dfqa


def save_gguf(network: Dfqa, file: Path) -> None:
    state = {name: value.cpu().numpy() for name, value in network.state_dict().items()}
    weight, bias = state.pop("attributes.weight", None), state.pop("attributes.bias", None)
    model = convert_dfqa(state, DfqaOptions())
    if weight is not None and bias is not None:
        model.convolutions["attributes"] = Convolution(weight[..., None, None], bias)
    write_model(model, file, half=True)


def has_trained_heads(file: Path) -> bool:
    """Whether `file` is a DFQA model, and not a plain SqueezeNet."""
    return file.suffix == ".gguf" or "conv10.weight" in torch.load(
        file, map_location="cpu", weights_only=True
    )


def load_network(file: Path, heads: int = 2) -> Dfqa:
    """Reads a GGUF model or a state dict. A plain SqueezeNet gets `heads` new heads."""
    if file.suffix == ".gguf":
        return _load_gguf(file)
    state = torch.load(file, map_location="cpu", weights_only=True)
    if "features.0.weight" not in state:
        raise ValueError(f"{file} has no features.0.weight; expected a state dict of SqueezeNet or DFQA")
    head_count = sum(f"conv{number}.weight" in state for number in range(10, 14))
    version = _get_version(state["features.0.weight"].shape[-1])
    network = Dfqa(version, head_count or heads, "attributes.weight" in state)
    if head_count:
        network.load_state_dict(state)
    else:
        trunk = {
            name.removeprefix("features."): state[name] for name in state if name.startswith("features.")
        }
        network.features.load_state_dict(trunk)
    return network


def _get_version(first_kernel_size: int) -> str:
    return "1.0" if first_kernel_size == 7 else "1.1"


def _load_layer(layer: nn.Module, convolution: Convolution) -> None:
    weight = torch.tensor(convolution.weight).view(layer.get_parameter("weight").shape)
    layer.load_state_dict({"weight": weight, "bias": torch.tensor(convolution.bias)})


def _load_gguf(file: Path) -> Dfqa:
    model = read_model(file)
    if model.architecture != DFQA:
        raise ValueError(f"{file} is not a DFQA model")
    convolutions = model.convolutions
    heads = convolutions["heads"]
    expected = {
        "mean": 255 * np.array(MEAN),
        "scale": 1 / (255 * np.array(DEVIATION)),
        "head_weights": 1 / len(heads.bias),
        "head_padding": 1,
    }
    is_standard = all(np.allclose(np.array(model.settings[key]), value) for key, value in expected.items())
    if not is_standard or model.settings["channel_order"] != "rgb":
        raise ValueError(f"{file}: training needs RGB, ImageNet's normalisation and equal, padded heads")

    version = _get_version(convolutions["conv1"].weight.shape[-1])
    network = Dfqa(version, len(heads.bias), "attributes" in convolutions)
    _load_layer(network.features[0], convolutions["conv1"])
    fires = [layer for layer in network.features if hasattr(layer, "squeeze")]
    for number, fire in enumerate(fires, start=2):
        for name in ("squeeze", "expand1x1", "expand3x3"):
            _load_layer(fire.get_submodule(name), convolutions[f"fire{number}.{name}"])
    for index, head in enumerate(network.heads):
        _load_layer(head, Convolution(heads.weight[index : index + 1], heads.bias[index : index + 1]))
    if network.attributes is not None:
        _load_layer(network.attributes, convolutions["attributes"])
    return network
