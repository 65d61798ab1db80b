"""PASCAL VOC: an XML file for each photo. A box names its first and last pixels, counted from 1."""

import codecs
import re
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from .images import read_header
from .paths import (
    IMAGE_SUFFIXES,
    DirectoryCache,
    ImageIndex,
    filter_by_suffix,
    is_image,
    parse_path,
    replace_component,
)
from .sets import Label, LabelledSet, make_photo, pool
from .text import error_context, parse_number


def read_directory(directory: Path, files: list[Path]) -> LabelledSet:
    cache, image_index = DirectoryCache(), ImageIndex(directory)
    parts = []
    for file in filter_by_suffix(files, ".xml"):
        data = file.read_bytes()
        if not data.strip() or re.search(rb"<annotation[\s/>]", data.replace(b"\0", b"")):
            with error_context(file):
                parts.append(_read_file(file, data, cache, image_index))

    labelled = {part.photos[0].file for part in parts}
    directories = {photo.parent for photo in labelled}
    unlabelled = (
        file for file in files if is_image(file) and file.parent in directories and file not in labelled
    )
    backgrounds = [make_photo(read_header(file), []) for file in unlabelled]
    names = tuple(sorted({name for part in parts for name in part.class_names}))
    pooled = pool([LabelledSet(names, backgrounds), *parts])
    return replace(pooled, photos=sorted(pooled.photos, key=lambda photo: photo.file))


def _read_file(file: Path, data: bytes, cache: DirectoryCache, image_index: ImageIndex) -> LabelledSet:
    root, line_numbers = _parse_xml(data)
    names, labels = [], []
    # Only direct children count: an object's <part>s, such as a head or a hand, have names and boxes too.
    for index, element in enumerate(root.findall("object")):
        with error_context(f"line {line_numbers[element]}"):
            names.append(_get_text(element, "name"))
            x1, y1, x2, y2 = (
                parse_number(_get_text(element, f"bndbox/{tag}")) for tag in ("xmin", "ymin", "xmax", "ymax")
            )
            box = (min(x1, x2) - 1, min(y1, y2) - 1, max(x1, x2), max(y1, y2))
            labels.append(
                Label(box, index, element.findtext("difficult", "").strip().lower() in ("1", "true"))
            )
    width, height = (
        round(parse_number(root.findtext(f"size/{tag}", "").strip() or 0)) for tag in ("width", "height")
    )
    photo = _find_image_by_stem(file, cache) or image_index.find_image(
        parse_path(root.findtext("filename", "").strip() or file.stem)
    )
    return LabelledSet(tuple(names), [make_photo(read_header(photo), labels, (width, height))])


def _parse_xml(data: bytes) -> tuple[Element, dict[Element, int]]:
    """Returns the tree, and the line on which each element starts."""
    body = data.removeprefix(codecs.BOM_UTF8).lstrip()
    skipped_lines = data.count(b"\n", 0, len(data) - len(body))
    builder, parser = TreeBuilder(), expat.ParserCreate()
    line_numbers: dict[Element, int] = {}

    def start(tag: str, attributes: dict[str, str]) -> None:
        line_numbers[builder.start(tag, attributes)] = skipped_lines + parser.CurrentLineNumber

    parser.StartElementHandler = start
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(body, True)
    except expat.ExpatError as error:
        raise ValueError(f"line {skipped_lines + error.lineno}: {expat.ErrorString(error.code)}") from error
    return builder.close(), line_numbers


def _get_text(element: Element, path: str) -> str:
    if not (text := element.findtext(path, "").strip()):
        raise ValueError(f"the object has no {path}")
    return text


def _find_image_by_stem(file: Path, cache: DirectoryCache) -> Path | None:
    """The XML file's stem takes precedence over <filename>, which is stale after a rename."""
    siblings = (
        replace_component(file.parent, ("annotations", "labels"), name) for name in ("JPEGImages", "images")
    )
    for directory in filter(None, (file.parent, *siblings)):
        for suffix in IMAGE_SUFFIXES:
            if photo := cache.find_entry(directory, file.stem + suffix):
                return photo
    return None
