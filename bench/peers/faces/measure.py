"""Times the detector job and the frame job, in interleaved rounds."""

import json
import statistics
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from ..engine import Engine
from ..measure import ERROR_BOUNDS, SNELLEN, Timing
from ..worker import WorkerGroup, start_workers
from ..workloads import Case
from .yunet_pipeline import PipelineSession

PRECISIONS = ("fp32", "accurate")
FRAME_JOB = "frame"
FRAME_WIDTH, FRAME_HEIGHT = 1920, 1080
FRAME_FACE_COUNT = 2
_MAX_QUALITY_ERROR = 0.01


class FrameJob(NamedTuple):
    nv12: Path
    detector: Case
    scorer: Case


def measure_times(
    args: Namespace, cases: list[Case], frame: FrameJob | None, threads: int
) -> Iterator[Timing]:
    """Yields a timing for each runtime and case. It has no times if the runtime's result is wrong."""
    with ExitStack() as stack:
        groups = {
            peer: stack.enter_context(start_workers(peer, 1, threads, PipelineSession)) for peer in args.peers
        }
        for case in cases:
            errors = {peer: group.call("load", case, "fp32")[0] for peer, group in groups.items()}
            valid = {peer: groups[peer] for peer, error in errors.items() if error <= ERROR_BOUNDS["fp32"]}
            command = [case.image, "--model", args.detector, "--max-side", case.workload.width]
            yield from _run_rounds(args, case.workload.name, threads, command, valid)
        if frame:
            command = [frame.nv12, "--task", "faces", "--nv12", f"{FRAME_WIDTH}x{FRAME_HEIGHT}"]
            yield from _run_rounds(args, FRAME_JOB, threads, command, _load_pipelines(frame, groups))


def _load_pipelines(frame: FrameJob, groups: dict[str, WorkerGroup]) -> dict[str, WorkerGroup]:
    """Returns the peers that find both faces, with the same qualities as the first such peer."""
    qualities = {}
    for peer, group in groups.items():
        (faces,) = group.call("load_pipeline", frame.detector, frame.scorer, frame.nv12, FRAME_WIDTH)
        if len(faces) == FRAME_FACE_COUNT:
            qualities[peer] = [face.quality for face in sorted(faces)]
    expected = next(iter(qualities.values()), [])
    return {
        peer: groups[peer]
        for peer, values in qualities.items()
        if all(abs(a - b) <= _MAX_QUALITY_ERROR for a, b in zip(values, expected, strict=True))
    }


def _run_rounds(
    args: Namespace, workload: str, threads: int, command: list, valid_groups: dict[str, WorkerGroup]
) -> list[Timing]:
    engine = Engine(args.snellen)
    own_timings = [Timing(workload, threads, SNELLEN, precision) for precision in PRECISIONS]
    peer_timings = {peer: Timing(workload, threads, peer, "fp32") for peer in args.peers}
    for _ in range(args.rounds):
        for timing in own_timings:
            options = ("--precision", timing.precision, "--threads", threads, "--seconds", args.seconds)
            result = json.loads(engine.run("bench", *command, *options, "--json"))
            if workload == FRAME_JOB and result["faces"] != FRAME_FACE_COUNT:
                raise RuntimeError(f"snellen found {result['faces']} faces; expected {FRAME_FACE_COUNT}")
            timing.round_medians_ms.append(result["median_ms"])
            timing.isa = result["isa"]
        for peer, group in valid_groups.items():
            (times,) = group.call("time", "fp32", args.seconds)
            peer_timings[peer].round_medians_ms.append(statistics.median(times))
    return [*peer_timings.values(), *own_timings]
