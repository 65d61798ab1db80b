"""Builds small checkpoints that pickle as YOLOv5's do: the same class names, attributes and layer list."""

import copy
import random
import sys
from types import SimpleNamespace
from unittest import mock

import torch
from torch import nn

MODULE_NAME = "models.common"


class Conv(nn.Module):
    def __init__(self, input_count, output_count, size=1, stride=1):
        super().__init__()
        self.conv = nn.Conv2d(input_count, output_count, size, stride, (size - 1) // 2, bias=False)
        self.bn, self.act = nn.BatchNorm2d(output_count, eps=0.02), nn.SiLU()
        for values in (self.bn.weight, self.bn.bias, self.bn.running_mean, self.bn.running_var):
            values.data.uniform_(0.5, 1.5)

    def forward(self, x):
        return self.act(self.bn(self.conv(x)))


class Block(nn.Module):
    """A module with only a class name and attributes, which is all that the converter reads."""

    def __init__(self, **attributes):
        super().__init__()
        for name, value in attributes.items():
            setattr(self, name, value)


_CLASS_NAMES = (
    "Model C3 C3Pruned Bottleneck SPPF SPP Concat Detect DetectRAYOLO Segment Classify Focus C3Ghost"
)
CLASSES = {name: type(name, (Block,), {}) for name in _CLASS_NAMES.split()} | {"Conv": Conv}
for _class in CLASSES.values():
    _class.__module__ = MODULE_NAME


def make_block(class_name, **attributes):
    return CLASSES[class_name](**attributes)


class _LayerList:
    """Appends layers, and tracks each one's output channel count."""

    def __init__(self, choose_width):
        self.layers, self.widths, self._choose_width = [], [], choose_width

    def add(self, layer, width, sources=-1):
        layer.f = sources
        self.layers.append(layer)
        self.widths.append(width)
        return len(self.layers) - 1

    def add_conv(self, width, size=1, stride=1):
        width = self._choose_width(width)
        return self.add(Conv(self.widths[-1] if self.widths else 3, width, size, stride), width)

    def add_concat(self, source):
        self.add(make_block("Concat", d=1), self.widths[-1] + self.widths[source], [-1, source])

    def add_csp(self, width, depth, shortcut):
        main, bypass, output = map(self._choose_width, (width // 2, width // 2, width))
        convs, bottlenecks = {"cv1": Conv(self.widths[-1], main), "cv2": Conv(self.widths[-1], bypass)}, []
        for _ in range(depth):
            hidden = self._choose_width(width // 2)
            reduce = Conv(main, hidden)
            main = main if shortcut else self._choose_width(width // 2)
            bottlenecks.append(make_block("Bottleneck", cv1=reduce, cv2=Conv(hidden, main, 3), add=shortcut))
        merge = Conv(main + bypass, output)
        return self.add(make_block("C3", m=nn.Sequential(*bottlenecks), cv3=merge, **convs), output)

    def add_sppf(self, width):
        hidden, output = map(self._choose_width, (width // 2, width))
        convs = {"cv1": Conv(self.widths[-1], hidden), "cv2": Conv(4 * hidden, output)}
        self.add(make_block("SPPF", m=nn.MaxPool2d(5, 1, 2), **convs), output)


def make_detector(
    first=3, last=5, *, adaptive=False, sppf=True, activation=None, pruned=False, base=4, seed=0
):
    """Two classes and three anchors. Level N has `base` * N channels; if `pruned`, up to half are removed."""
    torch.manual_seed(seed)
    generator, levels = random.Random(seed), range(first, last + 1)
    net = _LayerList(lambda width: generator.randint(width // 2 + 1, width) if pruned else width)
    net.add_conv(base, 6, 2)
    skips, reduced, head_inputs = {}, {}, {}
    for level in range(2, last + 1):
        down = net.add_conv(base * level, 3, 2)
        csp = net.add_csp(base * level, level % 2 + 1, shortcut=True)
        skips[level] = down if level == 2 else csp
    if sppf:
        net.add_sppf(base * last)
    for level in reversed(levels[:-1]):
        reduced[level] = net.add_conv(base * level)
        net.add(nn.Upsample(scale_factor=2), net.widths[-1])
        net.add_concat(skips[level])
        head_inputs[level] = net.add_csp(base * level, 1, shortcut=False)
    for level in levels[1:]:
        net.add_conv(base * (level - 1), 3, 2)
        net.add_concat(reduced[level - 1])
        head_inputs[level] = net.add_csp(base * level, 1, shortcut=False)
    heads = nn.ModuleList(nn.Conv2d(net.widths[head_inputs[level]], 21, 1) for level in levels)
    detect = make_block(
        "DetectRAYOLO" if adaptive else "Detect", m=heads, nc=2, stride=2.0 ** torch.tensor(levels)
    )
    detect.register_buffer("anchors", torch.arange(1.0, 7).view(3, 2).repeat(len(levels), 1, 1))
    net.add(detect, 0, [head_inputs[level] for level in levels])
    extras = {"scale_thresholds": [500, 1000]} if adaptive else {}
    model = make_block("Model", model=nn.Sequential(*net.layers), names={0: "person", 1: "face"}, **extras)
    for module in list(model.modules()):
        if activation and isinstance(module, Conv):
            module.act = copy.copy(activation)
    return model.eval()


def save_checkpoint(root, path):
    module = SimpleNamespace(**CLASSES)
    with mock.patch.dict(sys.modules, {"models": SimpleNamespace(common=module), MODULE_NAME: module}):
        torch.save(root, path)
    return path
