"""The snellen-train command."""

import argparse
import logging
import sys
from collections.abc import Sequence

from snellen_convert.errors import ConversionError
from snellen_convert.support import require_extra


def main(argv: Sequence[str] | None = None) -> int:
    with require_extra("snellen-train", "train"):
        import cv2
        import torch

        from .dfqa import commands as dfqa
        from .ra_yolo import commands as ra_yolo

    parser = argparse.ArgumentParser(
        prog="snellen-train", description="Train and evaluate snellen's networks."
    )
    networks = parser.add_subparsers(required=True, metavar="NETWORK")
    dfqa.add_commands(networks.add_parser("dfqa", help="the face quality score"))
    ra_yolo.add_commands(networks.add_parser("ra-yolo", help="the detector"))
    args = parser.parse_args(argv)

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s", datefmt="%X")
    cv2.setNumThreads(torch.get_num_threads())
    logging.getLogger("gguf").setLevel(logging.WARNING)
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
    try:
        args.command(args)
    except (ConversionError, OSError, ValueError) as error:
        print(f"snellen-train: {error}", file=sys.stderr)
        return 1
    return 0
