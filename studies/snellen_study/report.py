"""Writes the report, the CSV table and the plots."""

import base64
from collections.abc import Sequence
from pathlib import Path

import jinja2

from snellen_convert.support import printable, write_atomically

from .csv_table import format_csv
from .plan import Plan
from .plots import PLOT_NAMES, draw_plots
from .recommendation import Recommendation, count_reached_bins, recommend_setting
from .results import Results
from .text import format_factor
from .timing import get_median_source


def format_summary(results: Results, recommendation: Recommendation | None) -> str:
    reference, bins = results.reference, results.bins
    if not recommendation:
        resolution = format_factor(reference.resolution)
        return f"{reference.detector} has an AP50 of 0 at {resolution}: there is none to keep."
    row, retention = recommendation.smallest, f"{recommendation.retention * 100:g}%"
    if count := count_reached_bins(row, reference, recommendation.retention):
        reach_text = (
            f"Against {bins.quantity}, it keeps {retention} of the recall {bins.format_reach(count)}."
        )
    else:
        reach_text = (
            f"It falls short of {retention} of the recall even at {bins.quantity} {bins.items[0].name}."
        )
    return (
        f"The cheapest setting that keeps {retention} of the AP50 is {format_factor(row.resolution)}, "
        f"{row.compression}: {row.megabytes:.3g} MB an image, "
        f"and AP50 {row.ap50:.3f} against {reference.ap50:.3f}. {reach_text}"
    )


def write_report(
    directory: Path,
    title: str,
    plan: Plan,
    results: Results,
    retention: float,
    classes: Sequence[str],
    decode_errors: list[str],
) -> str:
    """Returns the recommendation as text."""
    recommendation = recommend_setting(results, retention)
    plots = draw_plots(results, recommendation)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: value if hasattr(value, "__html__") else printable(value),
        trim_blocks=True,
    )
    page = environment.get_template("report.html").render(
        title=title,
        plan=plan,
        results=results,
        recommendation=recommendation,
        summary=format_summary(results, recommendation),
        classes=classes,
        decode_errors=decode_errors,
        boxes=sum(int((~source.photo.ignored).sum()) for source in plan.sources),
        median_source=get_median_source(plan),
        plots={name: base64.b64encode(svg).decode() for name, svg in plots.items()},
        retention=f"{retention * 100:g}%",
        format_factor=format_factor,
        format_reach=lambda row: results.bins.format_reach(
            count_reached_bins(row, results.reference, retention)
        ),
    )

    (directory / "plots").mkdir(exist_ok=True)
    for name in PLOT_NAMES:
        file = directory / "plots" / f"{name}.svg"
        if name in plots:
            write_atomically(file, plots[name])
        else:  # A stale plot from an earlier run would look current.
            file.unlink(missing_ok=True)
    write_atomically(directory / "results.csv", format_csv(results, retention))
    write_atomically(directory / "report.html", page.encode())
    return format_summary(results, recommendation)
