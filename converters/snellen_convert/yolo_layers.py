"""Parses a checkpoint's flat layer list, and checks that its topology is the supported family's."""

from typing import NamedTuple

from .errors import ConversionError
from .module import Module
from .yolo_blocks import BlockParser


class LayerOutput(NamedTuple):
    layer_index: int
    channel_count: int


class LayerParser:
    """Consumes the layers in order. Each dict maps a level to an output that a later layer reads."""

    def __init__(self, layers: list[Module]) -> None:
        self.blocks = BlockParser()
        self.skips: list[str] = []
        self._layers = layers
        self._previous = LayerOutput(-1, 3)
        self._backbone: dict[int, dict[str, LayerOutput]] = {}
        self._reduced: dict[int, LayerOutput] = {}
        self._head_inputs: dict[int, LayerOutput] = {}

    def parse_backbone(self, last_level: int) -> None:
        self._parse_conv("stem", size=6, stride=2)
        for level in range(2, last_level + 1):
            down = self._parse_conv(f"backbone.{level}.down", size=3, stride=2)
            csp = self._parse_csp(f"backbone.{level}.csp", shortcut=True)
            self._backbone[level] = {"down": down, "csp": csp}
        if self._peek_layer().class_name == "SPPF":
            layer = self._peek_sequential_layer()
            self._advance(self.blocks.parse_sppf(f"sppf.{last_level}", layer, self._previous.channel_count))

    def parse_top_down(self, levels: range) -> None:
        for level in reversed(levels[:-1]):
            self._reduced[level] = self._parse_conv(f"top_down.{level}.reduce", size=1, stride=1)
            self._peek_sequential_layer().expect("Upsample", scale_factor=2, mode="nearest")
            self._advance(self._previous.channel_count)
            self.skips.insert(0, self._parse_concat(self._backbone[level]))
            self._head_inputs[level] = self._parse_csp(f"top_down.{level}.csp", shortcut=False)

    def parse_bottom_up(self, levels: range) -> None:
        for level in levels[1:]:
            self._parse_conv(f"bottom_up.{level}.down", size=3, stride=2)
            self._parse_concat({"reduce": self._reduced[level - 1]})
            self._head_inputs[level] = self._parse_csp(f"bottom_up.{level}.csp", shortcut=False)

    def parse_heads(self, levels: range, output_count: int) -> None:
        detect = self._peek_layer()
        if detect is not self._layers[-1]:
            raise detect.make_error("is not supported; expected Detect")
        self._match_sources([self._head_inputs[level].layer_index for level in levels])
        convs = detect.get_child("m").list_children()
        if len(convs) != len(levels):
            raise detect.make_error(f"has {len(convs)} convolutions; expected {len(levels)}, one per scale")
        for level, conv in zip(levels, convs, strict=True):
            actual = self.blocks.parse_conv2d(f"head.{level}", conv, self._head_inputs[level].channel_count)
            if actual != output_count:
                raise conv.make_error(
                    f"has {actual} outputs; expected {output_count}, anchors x (5 + classes)"
                )

    def check_tile(self, level: int) -> None:
        expected = self.blocks.convolutions[f"top_down.{level}.csp.main"].weight.shape[1]
        actual = 2 * self._backbone[level]["csp"].channel_count
        if actual != expected:
            raise ConversionError(f"Tile at level {level} has {actual} channels; expected {expected}")

    def _parse_conv(self, name: str, *, size: int, stride: int) -> LayerOutput:
        layer = self._peek_sequential_layer()
        return self._advance(self.blocks.parse_conv(name, layer, self._previous.channel_count, size, stride))

    def _parse_csp(self, name: str, *, shortcut: bool) -> LayerOutput:
        layer = self._peek_sequential_layer()
        return self._advance(
            self.blocks.parse_csp(name, layer, self._previous.channel_count, shortcut=shortcut)
        )

    def _parse_concat(self, candidates: dict[str, LayerOutput]) -> str:
        """Returns the key of the candidate that the layer concatenates with the previous output."""
        self._peek_layer().expect("Concat", d=1)
        allowed = ([self._previous.layer_index, output.layer_index] for output in candidates.values())
        key = list(candidates)[self._match_sources(*allowed)]
        self._advance(self._previous.channel_count + candidates[key].channel_count)
        return key

    def _match_sources(self, *allowed: list[int]) -> int:
        """Returns the index in `allowed` of the next layer's source list, YOLOv5's `f`."""
        layer = self._peek_layer()
        offsets = layer.get_attribute("f")
        sources = [
            offset if offset >= 0 else self._previous.layer_index + 1 + offset
            for offset in (offsets if isinstance(offsets, list) else [offsets])
        ]
        if sources not in allowed:
            raise layer.make_error(f"reads layers {sources}; expected {' or '.join(map(str, allowed))}")
        return allowed.index(sources)

    def _peek_layer(self) -> Module:
        return self._layers[self._previous.layer_index + 1]

    def _peek_sequential_layer(self) -> Module:
        """The next layer, which must read the previous one. A Concat or Detect fails the caller's check."""
        layer = self._peek_layer()
        if layer.class_name != "Concat" and layer is not self._layers[-1]:
            self._match_sources([self._previous.layer_index])
        return layer

    def _advance(self, channel_count: int) -> LayerOutput:
        self._previous = LayerOutput(self._previous.layer_index + 1, channel_count)
        return self._previous
