"""Prepares the peers, measures accuracy and time, and writes the tables and the chart."""

import argparse
import json
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from pathlib import Path

from .. import runtimes
from ..measure import Timing
from ..report import describe_setup
from ..worker import exit_on_termination
from ..workloads import ROOT
from .measure import measure_times
from .prepare import prepare_inputs
from .report import draw_chart, to_markdown

SIZES = ("320x240", "480x360", "640x480", "1024x768", "1280x720", "1920x1080")


def _parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m bench.peers.faces", description="Benchmark snellen's face pipeline against YuNet."
    )
    add = parser.add_argument
    add(
        "--yunet", type=Path, required=True, metavar="FILE", help="OpenCV's face_detection_yunet_2023mar.onnx"
    )
    add("--ediffiqa", type=Path, metavar="FILE", help="eDifFIQA-tiny as ONNX; without it, no frame job")
    add("--wider", type=Path, metavar="DIR", help="WIDER FACE; without it, no accuracy and no chart")
    add(
        "--detector",
        type=Path,
        default=ROOT / "weights/ra-yolo-pico.gguf",
        metavar="FILE",
        help="to detect with",
    )
    add("--sizes", nargs="+", choices=SIZES, default=SIZES, metavar="SIZE", help=", ".join(SIZES))
    add("--peers", nargs="+", choices=runtimes.YUNET_PEERS, default=runtimes.YUNET_PEERS)
    add("--threads", nargs="+", type=int, default=[1, 2], metavar="N")
    add("--rounds", type=int, default=5, help="timed runs of each runtime (default: %(default)s)")
    add("--seconds", type=float, default=0.1, help="the minimum duration of each (default: %(default)s)")
    add("--snellen", type=Path, default=os.environ.get("SNELLEN_CLI", "build/snellen"), metavar="PROGRAM")
    add("--cache", type=Path, default="build/peer-cache", metavar="DIR", help="for converted models")
    add("--out", type=Path, default="build/peers", metavar="DIR", help="for the JSON, tables and chart")
    args = parser.parse_args()
    if min(args.rounds, args.seconds, *args.threads) <= 0:
        parser.error("--rounds, --seconds and --threads must be positive")
    for option in ("snellen", "detector"):
        if not getattr(args, option).is_file():
            parser.error(f"--{option} is {getattr(args, option)}, which does not exist")
    return args


def _run_benchmark(args: argparse.Namespace) -> None:
    # In another process, so that the peers' converters and their threads are gone before timing.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), os.dup2, (2, 1)) as pool:
        cases, frame, accuracies = pool.submit(prepare_inputs, args).result()
    timings: list[Timing] = []
    for threads in sorted(set(args.threads)):
        print(f"timing, threads: {threads}", file=sys.stderr)
        timings += measure_times(args, cases, frame, threads)

    tables = to_markdown(timings, accuracies)
    print(tables, end="")
    args.out.mkdir(parents=True, exist_ok=True)
    (args.out / "faces.md").write_text(tables, encoding="utf-8")
    document = {
        "setup": describe_setup(timings),
        "timings": [asdict(timing) | {"median_ms": timing.median_ms} for timing in timings],
        "ap50": {name: accuracy._asdict() for name, accuracy in accuracies.items()},
    }
    (args.out / "faces.json").write_text(json.dumps(document, indent=1) + "\n")
    if accuracies:
        draw_chart(timings, accuracies, args.out / "faces.svg")


def main() -> None:
    args = _parse_options()
    exit_on_termination()
    try:
        _run_benchmark(args)
    except (OSError, RuntimeError, ValueError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
