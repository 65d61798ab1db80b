"""Everything that precedes timing: the peers' models, the frames, and both sides' accuracy."""

import sys
from argparse import Namespace

from snellen_train.labels.wider import read_wider

from ..cache import make_cached
from ..engine import Engine
from ..workloads import Case
from .accuracy import measure_snellen_ap50, measure_yunet_ap50
from .cases import encode_nv12, make_frame, prepare_ediffiqa, prepare_yunet
from .measure import FRAME_HEIGHT, FRAME_WIDTH, FrameJob
from .report import Accuracy

# WIDER's photos are this wide, and neither side enlarges them.
_MAX_ACCURACY_SIDE = 1024


def prepare_inputs(args: Namespace) -> tuple[list[Case], FrameJob | None, dict[str, Accuracy]]:
    """Returns a case for each size, the frame job if `args.ediffiqa` is set, and the accuracies by size."""
    print("preparing the peers", file=sys.stderr)
    sizes = [tuple(map(int, size.split("x"))) for size in args.sizes]
    cases = [prepare_yunet(args.yunet, width, height, args.cache, args.peers) for width, height in sizes]
    return (
        cases,
        _prepare_frame_job(args) if args.ediffiqa else None,
        _measure_accuracy(args, cases) if args.wider else {},
    )


def _prepare_frame_job(args: Namespace) -> FrameJob:
    frame = encode_nv12(make_frame(FRAME_WIDTH, FRAME_HEIGHT))
    return FrameJob(
        make_cached(args.cache / "two-faces.nv12", lambda path: path.write_bytes(frame)),
        # By default, snellen halves the frame: a face of 32 px becomes the 16 px that pico resolves.
        prepare_yunet(args.yunet, FRAME_WIDTH // 2, FRAME_HEIGHT // 2, args.cache, args.peers),
        prepare_ediffiqa(args.ediffiqa, args.cache, args.peers),
    )


def _measure_accuracy(args: Namespace, cases: list[Case]) -> dict[str, Accuracy]:
    labelled, engine = read_wider(args.wider), Engine(args.snellen)
    print(f"measuring accuracy on {len(labelled.photos)} photos", file=sys.stderr)
    return {
        case.workload.name: Accuracy(
            measure_yunet_ap50(case, args.yunet, labelled),
            measure_snellen_ap50(engine, args.detector, labelled, case.workload.width),
        )
        for case in cases
        if case.workload.width <= _MAX_ACCURACY_SIDE
    }
