"""The snellen-convert command."""

import argparse
import sys
from collections.abc import Iterable, Sequence
from dataclasses import fields
from pathlib import Path

from .convert import convert
from .dfqa import DfqaOptions
from .errors import ConversionError
from .model_file import DFQA, ModelFile, write_model
from .support import printable


def _make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="snellen-convert",
        description="Convert a YOLOv5, RA-YOLO or DFQA network to a snellen model.",
    )
    add = parser.add_argument
    add(
        "inputs",
        type=Path,
        nargs="+",
        metavar="CHECKPOINT",
        help="a PyTorch, ONNX or safetensors file, or Caffe's .prototxt and .caffemodel",
    )
    add("output", type=Path, metavar="OUT.gguf", help="the model to write")
    add("--half", action="store_true", help="store the weights as F16")
    add = parser.add_argument_group("Detectors").add_argument
    add("--class-names", type=Path, metavar="FILE", help="one per line, in UTF-8 (default: the model's own)")
    description = "Settings that the file lacks. The defaults are ImageNet's, or for Caffe, SqueezeNet's."
    add = parser.add_argument_group("DFQA", description).add_argument
    add("--channel-order", choices=("rgb", "bgr"), help="of the network's input")
    add("--mean", type=float, nargs=3, metavar="M", help="subtracted from samples of 0 to 255")
    add("--std", type=float, nargs=3, metavar="S", help="the divisors after that")
    add("--head-weights", type=float, nargs="+", metavar="W", help="each head's weight (default: equal)")
    add("--head-padding", type=int, choices=(0, 1), help="1 for a 9x9 map, 0 for 7x7 (default: 1)")
    add(
        "--ignore-crop", action="store_true", help="Caffe: your inputs will be framed as crop_size's crop was"
    )
    return parser


def _check_output(output: Path, inputs: Sequence[Path]) -> None:
    """If the output argument is omitted, the last input becomes the output. So only a model is replaced."""
    if not output.exists():
        return
    if any(path.exists() and output.samefile(path) for path in inputs):
        raise ConversionError("the output would overwrite an input")
    if not output.is_file() or (output.suffix.lower() != ".gguf" and output.stat().st_size):
        raise ConversionError("the output exists; expected a new path, a .gguf file or an empty file")


def _read_class_names(path: Path) -> list[str]:
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise ConversionError(f"the class names are not UTF-8 at byte {error.start}", path) from error
    if not (names := [line.strip() for line in lines if line.strip()]):
        raise ConversionError("the file has no class names; expected one per line", path)
    return names


def _format_settings(model: ModelFile) -> str:
    """Lists the settings that may be defaults, so that the user can check them."""

    def format_numbers(values: Iterable[float]) -> str:
        return " ".join(f"{value:.5g}" for value in values)

    settings = model.settings
    if model.architecture == DFQA:
        return (
            f"{settings['channel_order']}, mean {format_numbers(settings['mean'])}, "
            f"std {format_numbers(1 / scale for scale in settings['scale'])}, "
            f"head weights {format_numbers(settings['head_weights'])}, "
            f"head padding {settings['head_padding']}"
        )
    names = settings["class_names"]
    return (
        f"{settings['scales']} scales, {settings['activation']}, "
        f"longest side {settings['max_side'] or 'any'}, "
        f"classes {', '.join(names[:3])}{', ...' * (len(names) > 3)}"
    )


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status: 0, or 1 if the conversion failed. A usage error exits with 2."""
    parser = _make_parser()
    args = parser.parse_intermixed_args(argv)
    options = DfqaOptions(**{field.name: getattr(args, field.name) for field in fields(DfqaOptions)})
    input_names = ", ".join(map(str, args.inputs))
    try:
        _check_output(args.output, [*args.inputs, *filter(None, [args.class_names])])
    except (ConversionError, OSError) as error:
        parser.error(printable(f"{args.output}: {error}"))
    model = None
    try:
        class_names = _read_class_names(args.class_names) if args.class_names else None
        model = convert(*args.inputs, dfqa_options=options, class_names=class_names)
        write_model(model, args.output, half=args.half)
    except ConversionError as error:
        return _report_error(error.path or input_names, error)
    except OSError as error:
        return _report_error(args.output if model else error.filename or input_names, error.strerror or error)
    except MemoryError:
        return _report_error(input_names, "out of memory")
    weight_count = sum(conv.weight.size for conv in model.convolutions.values())
    summary = f"{args.output}: {model.architecture}, {weight_count:,} weights; {_format_settings(model)}"
    try:
        print(printable(summary), flush=True)
    except OSError as error:
        return _report_error("standard output", error.strerror)
    return 0


def _report_error(path: object, message: object) -> int:
    print(printable(f"snellen-convert: {path}: {message}"), file=sys.stderr)
    return 1
