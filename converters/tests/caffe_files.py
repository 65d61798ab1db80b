"""Writes DFQA as SqueezeNet's own Caffe files are laid out, without the converter's schema."""

import struct

INPUT = """layer { name: "data" type: "Input" top: "data"
  input_param { shape: { dim: 10 dim: 3 dim: 128 dim: 128 } } }"""


def format_layer(name, layer_type, bottoms, settings="", top=None):
    bottom_lines = "".join(f'  bottom: "{bottom}"\n' for bottom in bottoms)
    header = f'  name: "{name}"\n  type: "{layer_type}"\n'
    return f'layer {{\n{header}{bottom_lines}  top: "{top or name}"\n  {settings}\n}}\n'


def make_prototxt(network, *, input_layers=INPUT, head_weights=None, padding=1, streams=1):
    """Returns the prototxt, and the convolutions by layer name. Streams share weights by `param` name."""
    text, convolutions = [f"# DFQA\n{input_layers}\n"], {}

    def conv(name, bottom, module, stream="", pad=None):
        window = f"kernel_size: {module.kernel_size[0]} stride: {module.stride[0]}"
        window += f" pad: {module.padding[0] if pad is None else pad}"
        filler = 'weight_filler { type: "xavier" }'
        params = f'param {{ name: "{name}_w" lr_mult: 1 }} param {{ name: "{name}_b" }}'
        settings = f"{params} convolution_param {{ num_output: {module.out_channels} {window} {filler} }}"
        name += stream
        text.extend(
            [
                format_layer(name, "Convolution", [bottom], settings),
                format_layer(f"relu_{name}", "ReLU", [name], top=name),
            ]
        )
        convolutions[name] = module
        return name

    def trunk(stream):
        x, number = conv("conv1", "data", network.features[0], stream), 1
        for module in network.features[2:]:
            if hasattr(module, "squeeze"):
                number += 1
                x = conv(f"fire{number}/squeeze1x1", x, module.squeeze, stream)
                sides = [
                    conv(f"fire{number}/{n}", x, getattr(module, n), stream)
                    for n in ("expand1x1", "expand3x3")
                ]
                text.append(format_layer(x := f"fire{number}/concat{stream}", "Concat", sides))
            else:
                settings = "pooling_param { pool: MAX kernel_size: 3 stride: 2 }"
                text.append(format_layer(f"pool{number}{stream}", "Pooling", [x], settings))
                x = f"pool{number}{stream}"
        text.append(
            format_layer(f"drop9{stream}", "Dropout", [x], "dropout_param { dropout_ratio: 0.5 }", top=x)
        )
        return x

    trunks = [trunk("_p" * stream) for stream in range(streams)]
    maps = [
        conv(f"conv{10 + n}", trunks[n % streams], head, pad=padding) for n, head in enumerate(network.heads)
    ]
    if len(maps) > 1:
        coefficients = " ".join(f"coeff: {share}" for share in head_weights or [1 / len(maps)] * len(maps))
        text.append(
            format_layer("fused", "Eltwise", maps, f"eltwise_param {{ operation: SUM {coefficients} }}")
        )
        maps = ["fused"]
    text.append(format_layer("score", "Pooling", maps, "pooling_param { pool: AVE global_pooling: true }"))
    return "".join(text), convolutions


def make_caffemodel(convolutions, *, mean=None, scale=None, crop_size=0, source_side=0, old_shapes=False):
    """The .caffemodel. With `mean` it has the data layer that training leaves in it."""
    layers = []
    if mean:
        floats = [(1, scale), *((5, value) for value in mean)]
        transform = b"".join(
            _encode_varint(number << 3 | 5) + struct.pack("<f", value) for number, value in floats
        )
        transform += _encode_varint(3 << 3) + _encode_varint(crop_size)
        source = b"".join(_encode_varint(number << 3) + _encode_varint(source_side) for number in (9, 10))
        fields = {1: b"data", 2: b"ImageData", 100: transform, 115: source}
        layers.append(b"".join(_encode_field(*field) for field in fields.items()))
    for name, module in convolutions.items():
        blobs = [_encode_blob(values.detach().numpy(), old_shapes) for values in (module.weight, module.bias)]
        layers.append(_encode_field(1, name.encode()) + _encode_field(2, b"Convolution") + b"".join(blobs))
    return b"".join(_encode_field(100, saved) for saved in layers)


def _encode_blob(values, old_shapes):
    shape = _encode_field(7, _encode_field(1, b"".join(map(_encode_varint, values.shape))))
    if old_shapes:
        sides = enumerate((1, 1, 1, *values.shape)[-4:], start=1)
        shape = b"".join(_encode_varint(number << 3) + _encode_varint(side) for number, side in sides)
    return _encode_field(7, shape + _encode_field(5, values.astype("<f4").tobytes()))


def _encode_field(number, content):
    return _encode_varint(number << 3 | 2) + _encode_varint(len(content)) + content


def _encode_varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _encode_varint(value >> 7)
