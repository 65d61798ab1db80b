"""Reports a missing optional dependency without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def require_extra(program: str, extra: str) -> Iterator[None]:
    """Wraps the imports that need the package's `extra`. If one is missing, exits with status 1."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise SystemExit(
            f"{program}: the module {error.name!r} is not installed; "
            f"install the {extra!r} extra with `pip install '.[{extra}]'` in snellen's source directory"
        ) from None
