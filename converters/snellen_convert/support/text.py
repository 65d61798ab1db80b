"""Escapes untrusted text for terminals, logs and reports."""

import unicodedata


def printable(value: object) -> str:
    """Returns `str(value)` with control characters, and a file name's non-UTF-8 bytes, backslash-escaped."""
    return "".join(
        ascii(character)[1:-1] if unicodedata.category(character) in ("Cc", "Cs") else character
        for character in str(value)
    )
