"""Formats names and numbers for the report, the CSV table and the log."""

import logging

from snellen_convert.support import printable


def escape_csv_cell(text: str) -> str:
    """Prefixes text that a spreadsheet would evaluate as a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def format_factor(resolution: float) -> str:
    return f"\N{MULTIPLICATION SIGN}{resolution:g}"


class PrintableFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))
