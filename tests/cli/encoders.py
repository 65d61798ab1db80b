"""Encodes a test image in each format and variant that the program reads."""

import io
import struct

import cv2
import numpy as np
import pillow_heif
from PIL import Image

from .program import PHOTO

pillow_heif.register_heif_opener()

ORIENTATION_TAG = 0x0112
# The transform from an upright image to the stored one, for each EXIF orientation.
STORAGE_TRANSFORMS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}
HIGH_QUALITY_OPTIONS = {
    "JPEG": {"quality": 98, "subsampling": 0},
    "WebP": {"lossless": True, "exact": True},
    "HEIC": {"quality": 95, "chroma": 444, "enc_params": {"preset": "ultrafast"}},
    "AVIF": {"quality": 95, "subsampling": "4:4:4", "speed": 10},
}


def make_portrait(size=(96, 128)):
    return Image.open(PHOTO).crop((160, 40, 290, 200)).resize(size)


def encode(image, format, **options):
    file = io.BytesIO()
    if options.pop("ten_bits", False):
        samples = np.asarray(image).astype(np.uint16) * 257
        pillow_heif.from_bytes("RGB;16", image.size, samples.tobytes()).save(
            file, **HIGH_QUALITY_OPTIONS[format] | options
        )
        return file.getvalue()
    image.save(
        file,
        {"HEIC": "HEIF", "PNM": "PPM"}.get(format, format),
        **HIGH_QUALITY_OPTIONS.get(format, {}) | options,
    )
    return file.getvalue()


def encode_oriented(image, format, orientation, byte_order="<", **options):
    """The writers of HEIC and AVIF put the orientation in the container."""
    tiff = b"II" if byte_order == "<" else b"MM"
    tiff += struct.pack(f"{byte_order}HIHHHIHHI", 42, 8, 1, ORIENTATION_TAG, 3, 1, orientation, 0, 0)
    stored = image.transpose(STORAGE_TRANSFORMS[orientation]) if orientation > 1 else image
    if format == "TIFF":
        return encode(stored, format, tiffinfo={ORIENTATION_TAG: orientation}, **options)
    return encode(stored, format, exif=b"Exif\0\0" + tiff, **options)


def add_alpha_gradient(image):
    translucent = image.convert("RGBA")
    translucent.putalpha(Image.linear_gradient("L").resize(image.size).point(lambda value: max(value, 1)))
    return translucent


def encode_high_depth(image, format, bits):
    """Samples of `bits` bits, low-aligned in 16 except in AVIF. For HEIC, encode() takes `ten_bits`."""
    samples = np.rint(np.asarray(image) * ((2**bits - 1) / 255)).astype(np.uint16)
    extension = {"PNG": ".png", "PNM": ".ppm", "AVIF": ".avif", "TIFF": ".tif"}[format]
    options = [cv2.IMWRITE_AVIF_DEPTH, bits, cv2.IMWRITE_AVIF_QUALITY, 100] if format == "AVIF" else []
    return cv2.imencode(extension, samples[..., ::-1], options)[1].tobytes()


def composite_over_grey(image):
    rgba = np.asarray(image.convert("RGBA"), float)
    alpha = rgba[..., 3:] / 255
    return Image.fromarray(np.rint(rgba[..., :3] * alpha + 128 * (1 - alpha)).astype(np.uint8))


def remove_primary_item(sequence):
    """Makes an animated AVIF a pure image sequence, as ImageMagick and libheif write it."""
    return sequence.replace(b"meta", b"free", 1).replace(b"avif", b"avis", 1).replace(b"mif1", b"msf1", 1)


def encode_tiff(samples, tile_side=None, is_planar=False, stated_size=None):
    """An uncompressed RGB TIFF, in layouts that Pillow does not write."""
    height, width, _ = samples.shape
    planes = np.split(samples, 3, axis=2) if is_planar else [samples]
    if tile_side:
        padding = ((0, -height % tile_side), (0, -width % tile_side), (0, 0))
        chunks = [
            np.pad(plane, padding)[top : top + tile_side, left : left + tile_side].tobytes()
            for plane in planes
            for top in range(0, height, tile_side)
            for left in range(0, width, tile_side)
        ]
    else:
        chunks = [plane.tobytes() for plane in planes]
    offsets = [8 + index * len(chunks[0]) for index in range(len(chunks))]
    sizes = [len(chunk) for chunk in chunks]
    width, height = stated_size or (width, height)
    fields = {
        256: [width],
        257: [height],
        258: [8 * samples.itemsize],
        262: [2],
        277: [3],
        284: [1 + is_planar],
    }
    fields |= (
        {322: [tile_side], 323: [tile_side], 324: offsets, 325: sizes}
        if tile_side
        else {273: offsets, 279: sizes}
    )

    body, entries = b"".join(chunks), b""
    for tag, values in sorted(fields.items()):
        entries += struct.pack("<HHII", tag, 4, len(values), values[0] if len(values) == 1 else 8 + len(body))
        body += struct.pack(f"<{len(values)}I", *values)
    return (
        b"II*\0"
        + struct.pack("<I", 8 + len(body))
        + body
        + struct.pack("<H", len(fields))
        + entries
        + bytes(4)
    )
