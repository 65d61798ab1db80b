"""The study's plots, as SVG."""

import io
import math
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from snellen_convert.support import printable

from .plan import HEVC, JPEG, UNCOMPRESSED
from .recommendation import Recommendation
from .results import Results, Row
from .text import format_factor

PLOT_NAMES = ("resolution", "hevc", "jpeg", "recall", "scales", "models")
STYLE: dict[Any, object] = {
    "axes.grid": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "figure.constrained_layout.use": True,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "lines.markersize": 4.5,
    "svg.fonttype": "none",  # Text stays text, in any script that the reader's fonts have.
    "svg.hashsalt": "snellen",  # The same results give the same file.
    "text.parse_math": False,
}
MARKERS = "os^Dv<>"
MEGABYTES = "megabytes an image"


def draw_plots(results: Results, recommendation: Recommendation | None) -> dict[str, bytes]:
    """Returns the SVG of each plot in PLOT_NAMES that has data."""
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # Only the layout needs glyphs.
        figures = (
            _plot_resolution(results),
            _plot_codec(results, HEVC, recommendation),
            _plot_codec(results, JPEG, recommendation),
            _plot_recall(results, recommendation),
            _plot_scales(results),
            _plot_models(results),
        )
        return {name: _render_svg(figure) for name, figure in zip(PLOT_NAMES, figures, strict=True) if figure}


def _plot_resolution(results: Results) -> Figure:
    axes = Figure(figsize=(6.4, 3.6)).subplots()
    rows = results.select(UNCOMPRESSED.codec)
    axes.plot(results.resolutions, [row.ap50 for row in rows], marker="o", label="AP50")
    axes.plot(results.resolutions, [row.ap30 for row in rows], marker="s", label="AP30")
    _set_resolution_axis(axes, results)
    axes.set_ylabel("average precision")
    return _add_legend(axes)


def _plot_codec(results: Results, codec: str, recommendation: Recommendation | None) -> Figure | None:
    if not results.select(codec):
        return None
    panels = Figure(figsize=(9.6, 6.2)).subplots(2, 2, sharex="col", sharey=True)
    for (by_size, by_psnr), metric in zip(panels, ("ap50", "ap30"), strict=True):
        for index, resolution in enumerate(results.resolutions):
            rows = results.select(codec, resolution)
            values = [getattr(row, metric) for row in rows]
            style = _get_line_style(index, format_factor(resolution))
            by_size.plot([row.megabytes for row in rows], values, **style)
            by_psnr.plot([row.psnr for row in rows], values, **style)
        by_size.set_ylabel(metric.upper())

    for row in results.select(codec, results.reference.resolution):
        for axes, x in zip(panels[0], (row.megabytes, row.psnr), strict=True):
            if math.isfinite(x):
                placement = {"xytext": (0, 6), "textcoords": "offset points", "ha": "center"}
                axes.annotate(str(row.compression.level), (x, row.ap50), fontsize=8, color="C0", **placement)
    if recommendation:
        threshold_style = {
            "label": f"{recommendation.retention * 100:g}% of AP50",
            "color": "grey",
            "linestyle": ":",
        }
        for axes in panels[0]:
            axes.axhline(recommendation.retention * results.reference.ap50, **threshold_style)
    _set_log_axis(panels[1, 0], MEGABYTES)
    panels[1, 1].set_xlabel("PSNR, dB")
    return _add_legend(panels[0, 0], "HEVC intra, by QP" if codec == HEVC else "JPEG, by quality")


def _plot_recall(results: Results, recommendation: Recommendation | None) -> Figure:
    axes = Figure(figsize=(9.6, 4)).subplots()
    for index, row in enumerate(results.select(UNCOMPRESSED.codec)):
        axes.plot(row.recalls, **_get_line_style(index, format_factor(row.resolution)))
    if recommendation and recommendation.smallest.compression != UNCOMPRESSED:
        row = recommendation.smallest
        axes.plot(row.recalls, "k--", marker="x", label=f"{format_factor(row.resolution)}, {row.compression}")
    bins = results.bins
    axes.set_xticks(
        range(len(bins.items)), [f"{recall_bin.name}\nn = {recall_bin.count:,}" for recall_bin in bins.items]
    )
    axes.set(xlabel="distance" if bins.by_distance else "box height in the photo", ylabel="recall")
    axes.set_ylim(top=1.03)
    return _add_legend(axes)


def _plot_scales(results: Results) -> Figure | None:
    names = list(dict.fromkeys(row.detector for row in results.select_uncompressed()))
    if len(names) == 1:
        return None
    timed = all(row.milliseconds for row in results.select_uncompressed())
    panels = Figure(figsize=(11 if timed else 7.5, 3.8)).subplots(1, 1 + timed, sharey=True, squeeze=False)[0]
    for index, name in enumerate(names):
        rows = results.select(UNCOMPRESSED.codec, detector=name)
        style = _get_line_style(index, name)
        if index == 0:  # The adaptive curve overlaps the fixed ones, so it is drawn wide and translucent.
            style |= {"linewidth": 6, "markersize": 11, "alpha": 0.35}
        panels[0].plot(results.resolutions, _list_ap50(rows), **style)
        if timed:
            panels[1].plot([row.milliseconds for row in rows], _list_ap50(rows), **style)
    _set_resolution_axis(panels[0], results)
    panels[0].set_ylabel("AP50")
    if timed:
        _set_log_axis(panels[1], "milliseconds an image, one thread")
    return _add_legend(panels[0])


def _plot_models(results: Results) -> Figure | None:
    compressed = [row for row in results.rows if row.compression != UNCOMPRESSED]
    names = list(dict.fromkeys(row.detector for row in compressed))
    if len(names) < 2:
        return None
    codec, count = compressed[0].compression.codec, len(results.resolutions)
    panels = Figure(figsize=(11, 3.4)).subplots(1, count, sharey=True, squeeze=False)[0]
    for axes, resolution in zip(panels, results.resolutions, strict=True):
        for index, name in enumerate(names):
            rows = results.select(codec, resolution, name)
            axes.plot([row.megabytes for row in rows], _list_ap50(rows), **_get_line_style(index, name))
        axes.set_title(format_factor(resolution))
        _set_log_axis(axes, MEGABYTES)
    panels[0].set_ylabel("AP50")
    return _add_legend(panels[0], codec)


def _get_line_style(index: int, label: str) -> dict[str, Any]:
    return {"label": printable(label), "marker": MARKERS[index % len(MARKERS)]}


def _list_ap50(rows: Sequence[Row]) -> list[float]:
    return [row.ap50 for row in rows]


def _set_resolution_axis(axes: Axes, results: Results) -> None:
    axes.set_xticks(results.resolutions, [format_factor(resolution) for resolution in results.resolutions])
    axes.set_xlabel("resolution")


def _set_log_axis(axes: Axes, label: str) -> None:
    axes.set(xscale="log", xlabel=label)
    low, high = axes.get_xlim()
    axes.xaxis.set_major_locator(LogLocator(subs=(1,) if high > 100 * low else (1, 2, 5)))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())


def _add_legend(axes: Axes, title: str | None = None) -> Figure:
    """Starts the vertical axis at 0, and puts the legend of these axes beside the whole figure."""
    axes.set_ylim(bottom=0, top=max(axes.get_ylim()[1], 1.08 * axes.dataLim.ymax, 0.01))
    figure = axes.figure
    assert isinstance(figure, Figure)
    figure.legend(
        axes.lines, [str(line.get_label()) for line in axes.lines], loc="outside right upper", title=title
    )
    return figure


def _render_svg(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="svg", metadata={"Date": None})
    return file.getvalue()
