"""Every row of the results, as CSV."""

import csv
import io
import math

from .plan import UNCOMPRESSED
from .recommendation import count_reached_bins
from .results import Results, Row
from .text import escape_csv_cell


def format_csv(results: Results, retention: float) -> bytes:
    records = [_format_row(row, results, retention) for row in results.rows]
    text = io.StringIO()
    writer = csv.DictWriter(text, list(records[0]))
    writer.writeheader()
    writer.writerows(records)
    return text.getvalue().encode()


def _format_row(row: Row, results: Results, retention: float) -> dict[str, object]:
    bins = results.bins
    names = (
        "recall_" + recall_bin.name.replace("\N{EN DASH}", "-").replace(" ", "_") for recall_bin in bins.items
    )
    return {
        "detector": escape_csv_cell(row.detector),
        "resolution": f"{row.resolution:g}",
        "codec": row.compression.codec,
        "level": "" if row.compression == UNCOMPRESSED else row.compression.level,
        "scales": " ".join(map(str, row.scales)),
        "megapixels": f"{row.megapixels:.6f}",
        "megabytes": f"{row.megabytes:.6f}",
        "psnr": f"{row.psnr:.2f}" if math.isfinite(row.psnr) else "",
        "milliseconds": "" if row.milliseconds is None else f"{row.milliseconds:.2f}",
        "ap50": f"{row.ap50:.4f}",
        "ap30": f"{row.ap30:.4f}",
        "recall": f"{row.recall:.4f}",
        **{name: f"{recall:.4f}" for name, recall in zip(names, row.recalls, strict=True)},
        "reach": bins.format_reach(count_reached_bins(row, results.reference, retention)),
    }
