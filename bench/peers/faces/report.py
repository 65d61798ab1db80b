"""Formats the face benchmark as Markdown tables, and draws AP against time."""

from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from ..measure import SNELLEN, Timing
from ..report import TITLES, Row, describe_setup, format_setup, format_table, format_time, group_rows
from .measure import FRAME_JOB, PRECISIONS

_DEFAULT_PRECISION = "accurate"


class Accuracy(NamedTuple):
    """WIDER AP50 at one input size."""

    yunet: float
    snellen: float


def to_markdown(timings: list[Timing], accuracies: dict[str, Accuracy]) -> str:
    """`accuracies` is keyed by workload name."""
    peers = list(dict.fromkeys(timing.runtime for timing in timings if timing.runtime != SNELLEN))
    time_header = ["threads", *(TITLES[peer] for peer in peers), "snellen `fp32`", "snellen, default"]
    detector_rows, frame_rows = [], []
    for row in group_rows(timings):
        cells = [str(row.threads), *(format_time(row.times.get((peer, "fp32"))) for peer in peers)]
        cells += [_format_own_time(row, precision) for precision in PRECISIONS]
        if row.workload == FRAME_JOB:
            frame_rows.append(["1080p NV12, two faces", *cells])
        else:
            ap50s = [f"{value:.3f}" for value in accuracies.get(row.workload, ())] or ["", ""]
            detector_rows.append([row.workload, *cells, *ap50s])
    lines = [
        "Detection, in milliseconds: YuNet's network alone on each runtime, and snellen from RGB pixels",
        "to boxes and landmarks. AP50 is on WIDER FACE's faces of 32 px and more, with the image's width as",
        "the longest side.",
        "",
        *format_table(["image", *time_header, "YuNet AP50", "snellen AP50"], detector_rows),
    ]
    if frame_rows:
        lines += [
            "",
            "One frame to aligned and scored faces, in milliseconds: YuNet, OpenCV's alignment and",
            "eDifFIQA-tiny on each runtime, and snellen's `FaceFinder`. Both sides detect at 960x540.",
            "",
            *format_table(["frame", *time_header], frame_rows),
        ]
    lines += [
        "",
        "In brackets is the speedup over the fastest peer. The peers run in fp32; snellen's default",
        "precision uses 16-bit products, and its AP50 is measured so. A dash marks a peer's wrong result.",
        format_setup(timings),
    ]
    return "\n".join(lines) + "\n"


def draw_chart(timings: list[Timing], accuracies: dict[str, Accuracy], path: Path) -> None:
    """Plots each input size that has an accuracy, at the lowest thread count."""
    threads = min(timing.threads for timing in timings)
    rows = [row for row in group_rows(timings) if row.threads == threads and row.workload in accuracies]
    curves = {
        "snellen, pixels to boxes": [
            (row.times[SNELLEN, _DEFAULT_PRECISION], accuracies[row.workload].snellen) for row in rows
        ],
        "YuNet's network alone, on its fastest runtime": [
            (_get_fastest_peer_time(row), accuracies[row.workload].yunet) for row in rows
        ],
    }
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.subplots()
    for (label, points), marker, offset in zip(curves.items(), "os", ((-22, 7), (16, -13)), strict=True):
        (line,) = axes.plot(*zip(*points, strict=True), marker=marker, label=label)
        for row, point in zip(rows, points, strict=True):
            axes.annotate(
                row.workload,
                point,
                offset,
                textcoords="offset points",
                ha="center",
                size=8,
                color=line.get_color(),
            )
    axes.set(xscale="log", xlabel=f"milliseconds per image, {threads} thread{'s' * (threads > 1)}")
    axes.set(ylabel="WIDER FACE AP50, faces of 32 px and more", title=describe_setup(timings)["CPU"])
    axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.margins(0.12)
    axes.grid(color="#e6e6e6")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(path, metadata={"Date": None})


def _get_fastest_peer_time(row: Row) -> float:
    return min((ms for (runtime, _), ms in row.times.items() if runtime != SNELLEN), default=float("nan"))


def _format_own_time(row: Row, precision: str) -> str:
    ms = row.times[SNELLEN, precision]
    return format_time(ms, _get_fastest_peer_time(row) / ms)
