"""Which optional codecs the program must have, from its build's CMake cache and the installed libraries.

Asking the program would turn a broken codec into a skipped test.
"""

import ctypes
import functools

import pytest

from .program import PROGRAM

LIBRARIES = {
    "libjpeg-turbo": "libjpeg.so.62",
    "WebP": "libwebpdemux.so.2",
    "HEIC": "libheif.so.1",
    "AVIF": "libheif.so.1",
    "TIFF": "libtiff.so.6",
    "GIF": "libgif.so.7",
}
CMAKE_NAMES = {"libjpeg-turbo": "JPEG", "HEIC": "HEIF", "AVIF": "HEIF"}


@functools.cache
def is_supported(format):
    if format not in LIBRARIES:
        return True
    option = "SNELLEN_" + CMAKE_NAMES.get(format, format.upper())
    cache_path = PROGRAM.with_name("CMakeCache.txt")
    cache = cache_path.read_text() if cache_path.exists() else ""
    if f"{option}:BOOL=OFF" in cache or f"{option}_INCLUDE_DIR-NOTFOUND" in cache:
        return False
    try:
        ctypes.CDLL(LIBRARIES[format])
    except OSError:
        return False
    return True


def require_format(format):
    if not is_supported(format):
        pytest.skip(
            f"{format} is switched off in this build, or its header or {LIBRARIES[format]} is not installed"
        )
