"""The snellen-study command."""

import logging
import sqlite3
from collections.abc import Sequence

from snellen_convert.support import require_extra

from .arguments import DATABASE_NAME, make_parser
from .processes import ProgramError
from .text import PrintableFormatter


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status: 0, 1 after an error, or 130 after an interrupt. A usage error exits with 2."""
    args = make_parser().parse_args(argv)
    with require_extra("snellen-study", "study"):
        from .study import run_study

    handler = logging.StreamHandler()
    handler.setFormatter(PrintableFormatter())
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    logging.getLogger("matplotlib").setLevel(logging.WARNING)
    try:
        return run_study(args)
    except (OSError, ValueError, ProgramError) as error:
        logging.error("snellen-study: %s", error)
    except sqlite3.Error as error:
        logging.error("snellen-study: %s: %s", args.out / DATABASE_NAME, error)
    except KeyboardInterrupt:
        logging.error("snellen-study: interrupted; run the same command to resume")
        return 130
    return 1
