import ctypes
import io
import os
import re
import struct
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from .codec_support import LIBRARIES, is_supported, require_format
from .encoders import (
    add_alpha_gradient,
    composite_over_grey,
    encode,
    encode_high_depth,
    encode_oriented,
    encode_tiff,
    make_portrait,
    remove_primary_item,
)
from .program import GOOD_FACE, run, run_json

OPTIONAL = ["WebP", "HEIC", "AVIF", "TIFF", "GIF"]
# GIF has neither true colour, partial transparency nor an orientation.
TRUE_COLOUR = OPTIONAL[:-1]
FORMATS = ["JPEG", "PNG", "BMP", "PNM", *OPTIONAL]
# Bounds on the mean absolute error of an 8-bit sample.
EXACT, LOSSY, HALF_CHROMA = 0, 2, 3


def write_files(contents):
    """Writes each file with the extension .JPG, whatever its format, and returns the paths."""
    paths = [Path(f"{number}.JPG") for number in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content)
    return paths


def measure_errors(image, *contents):
    """The mean absolute difference between the network input of each file and that of `image`."""
    paths = write_files([encode(image, "PNG"), *contents])
    run("score", *paths, "--draw", "out")
    expected, *actual = (np.asarray(Image.open(f"out/{path.stem}.png"), int)[:128, :128] for path in paths)
    return [np.abs(pixels - expected).mean() for pixels in actual]


def hide_libraries():
    """An environment in which no codec library loads."""
    Path("libraries").mkdir()
    for name in LIBRARIES.values():
        Path("libraries", name).touch()
    return os.environ | {"LD_LIBRARY_PATH": str(Path("libraries").resolve())}


@pytest.fixture
def regression_files():
    if "SNELLEN_TEST_DATA" not in os.environ:
        pytest.skip("SNELLEN_TEST_DATA is not set")
    return Path(os.environ["SNELLEN_TEST_DATA"], "regressions/files")


def get_max_error(format):
    return LOSSY if format in ("JPEG", "HEIC", "AVIF") else EXACT


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_colour_and_grey_match_a_png(format, mode):
    require_format(format)
    image = make_portrait((97, 127)).convert(mode)
    if format == "GIF":
        image = image.quantize().convert(mode)
    assert measure_errors(image, encode(image, format))[0] <= get_max_error(format)


@pytest.mark.parametrize(
    ("format", "mode", "options", "max_error"),
    [
        ("JPEG", "RGB", {"progressive": True}, LOSSY),
        ("JPEG", "CMYK", {}, LOSSY),
        ("PNG", "P", {}, EXACT),
        ("BMP", "P", {}, EXACT),
        ("WebP", "RGB", {"lossless": False, "quality": 98}, HALF_CHROMA),
        ("HEIC", "RGB", {"chroma": 420}, HALF_CHROMA),
        ("HEIC", "RGB", {"chroma": 420, "tile_size": 64}, HALF_CHROMA),
        ("AVIF", "RGB", {"subsampling": "4:2:0"}, HALF_CHROMA),
        ("HEIC", "RGB", {"matrix_coefficients": 1, "full_range_flag": 0}, LOSSY),
        ("HEIC", "RGB", {"ten_bits": True, "tile_size": 64}, LOSSY),
        ("HEIC", "RGB", {"thumbnails": [32]}, LOSSY),
        ("AVIF", "RGB", {"range": "limited"}, LOSSY),
        ("TIFF", "RGB", {"compression": "tiff_lzw", "strip_size": 4000}, EXACT),
        ("TIFF", "RGB", {"compression": "tiff_adobe_deflate"}, EXACT),
        ("TIFF", "YCbCr", {"compression": "jpeg", "quality": 98}, LOSSY),
        ("TIFF", "RGB", {"big_tiff": True}, EXACT),
        ("TIFF", "CMYK", {}, EXACT),
        ("TIFF", "P", {}, EXACT),
        ("TIFF", "1", {"compression": "group4"}, EXACT),
        ("GIF", "P", {"interlace": True}, EXACT),
        ("GIF", "P", {"interlace": False, "comment": "text"}, EXACT),
    ],
)
def test_a_variant_matches_a_png(format, mode, options, max_error):
    require_format(format)
    image = make_portrait().convert(mode)
    assert measure_errors(image.convert("RGB"), encode(image, format, **options))[0] <= max_error


@pytest.mark.parametrize("is_planar", [False, True])
@pytest.mark.parametrize("tile_side", [None, 80])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_tiff_tiles_and_planes_are_assembled(is_planar, tile_side, dtype):
    require_format("TIFF")
    samples = np.asarray(make_portrait()).astype(dtype) * (np.iinfo(dtype).max // 255)
    assert measure_errors(make_portrait(), encode_tiff(samples, tile_side, is_planar)) == [EXACT]


def test_the_thumbnail_of_a_camera_raw_file_is_not_scored():
    require_format("TIFF")
    new_subfile_type = 254
    [record] = run_json(
        "score", *write_files([encode(make_portrait(), "TIFF", tiffinfo={new_subfile_type: 1})]), status=1
    )
    assert "camera raw" in record["error"]


@pytest.mark.parametrize(
    ("format", "mode"),
    [*((format, "RGBA") for format in ["PNG", *TRUE_COLOUR]), ("PNG", "LA"), ("TIFF", "LA")],
)
def test_transparent_pixels_are_composited_over_grey(format, mode):
    require_format(format)
    image = add_alpha_gradient(make_portrait()).convert(mode)
    assert measure_errors(composite_over_grey(image), encode(image, format))[0] <= get_max_error(format)


@pytest.mark.parametrize("format", ["PNG", "GIF"])
def test_a_transparent_palette_entry_is_grey(format):
    require_format(format)
    content = encode(make_portrait().quantize(8), format, transparency=3)
    assert measure_errors(composite_over_grey(Image.open(io.BytesIO(content))), content) == [EXACT]


@pytest.mark.parametrize("format", ["PNG", "PNM", "TIFF"])
def test_ten_bit_samples_in_a_sixteen_bit_file_are_ambiguous(format):
    require_format(format)
    [record] = run_json("score", *write_files([encode_high_depth(make_portrait(), format, 10)]), status=1)
    assert record["error"].startswith("the bit depth is ambiguous")


@pytest.mark.parametrize(
    ("format", "bits", "max_error"),
    [
        ("PNG", 16, EXACT),
        ("PNM", 16, EXACT),
        ("TIFF", 16, EXACT),
        ("AVIF", 10, HALF_CHROMA),
        ("AVIF", 12, HALF_CHROMA),
    ],
)
def test_high_depth_samples_match_eight_bits(format, bits, max_error):
    require_format(format)
    content = encode_high_depth(make_portrait(), format, bits)
    if format == "AVIF":
        # The pixi box holds the channel count, then each channel's bit depth.
        assert content[content.index(b"pixi") + 9] == bits
    assert measure_errors(make_portrait(), content)[0] <= max_error


@pytest.mark.parametrize(
    ("format", "options"),
    [
        *((format, {}) for format in ["JPEG", "PNG", *TRUE_COLOUR]),
        ("HEIC", {"ten_bits": True}),
        ("TIFF", {"compression": "jpeg", "quality": 98}),
    ],
)
def test_every_orientation_is_applied(format, options, detector):
    require_format(format)
    orders = "<" if format in ("HEIC", "AVIF") else "<>"
    contents = [
        encode_oriented(make_portrait(), format, orientation, order, **options)
        for orientation in range(1, 9)
        for order in orders
    ]
    max_error = LOSSY if options else get_max_error(format)
    assert max(measure_errors(make_portrait(), *contents)) <= max_error
    results = run_json("detect", *write_files(contents), "--model", detector, "--confidence", 0.001)
    assert {(record["width"], record["height"]) for record in results} == {make_portrait().size}
    if max_error == EXACT:
        assert results[0]["detections"]
        assert all(record["detections"] == results[0]["detections"] for record in results)


def test_a_ten_bit_heic_is_cropped_before_it_is_mirrored():
    require_format("HEIC")
    image = make_portrait((97, 55))
    contents = [encode_oriented(image, "HEIC", orientation, ten_bits=True) for orientation in (2, 4, 5, 7)]
    assert all(b"clap" in content and b"imir" in content for content in contents)
    assert max(measure_errors(image, *contents)) <= LOSSY


@pytest.mark.parametrize("format", ["PNG", *OPTIONAL])
def test_an_animation_gives_its_first_frame(format):
    require_format(format)
    image = make_portrait().quantize().convert("RGB")
    content = encode(image, format, save_all=True, append_images=[image.rotate(180)])
    assert measure_errors(image, content)[0] <= get_max_error(format)


@pytest.mark.parametrize("image", [make_portrait(), add_alpha_gradient(make_portrait())])
def test_an_avif_sequence_without_a_primary_item_gives_its_first_frame(image):
    require_format("AVIF")
    content = remove_primary_item(encode(image, "AVIF", save_all=True, append_images=[image.rotate(180)]))
    assert measure_errors(composite_over_grey(image), content)[0] <= LOSSY
    [record] = run_json("score", *write_files([content[: content.index(b"mdat") + 100]]), status=1)
    assert record["error"] == "the AVIF file is truncated"


def test_a_shared_auxiliary_image_is_read_or_the_required_libheif_is_named(regression_files):
    require_format("HEIC")
    paths = [regression_files / "heic-control.heic", regression_files / "shared-auxiliary-image.heic"]
    if ctypes.CDLL(LIBRARIES["HEIC"]).heif_get_version_number_minor() >= 18:
        expected, actual = run_json("score", *paths)
        assert actual["score"] == expected["score"]
    else:
        assert run_json("score", *paths, status=1)[1]["error"].endswith("expected 1.18 or later")


@pytest.mark.parametrize("hide_libjpeg", [False, True])
def test_camera_jpeg_variants_score_as_the_control(regression_files, hide_libjpeg):
    paths = [regression_files / "jpeg-control.jpg"]
    paths += [*regression_files.glob("pa*.jpg"), regression_files / "zeros-before-scan.jpg"]
    webcam = regression_files / "webcam-no-huffman-tables.jpg"
    cv2.imwrite("webcam.png", cv2.imread(str(webcam)))
    environment = hide_libraries() if hide_libjpeg else None
    *scores, actual, expected = (
        r["score"] for r in run_json("score", *paths, webcam, "webcam.png", env=environment)
    )
    assert scores == [scores[0]] * 5
    assert actual == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("hide_libjpeg", [False, True])
@pytest.mark.parametrize("progressive", [False, True])
def test_extraneous_bytes_before_each_restart_marker_are_skipped(progressive, hide_libjpeg):
    content = encode(make_portrait(), "JPEG", subsampling=2, progressive=progressive, restart_marker_blocks=5)
    padded = re.sub(rb"(?=\xff[\xd0-\xd7\xda])", b"\x12\x34\xff\x00\x56\x78\x9a", content)
    environment = hide_libraries() if hide_libjpeg else None
    expected, actual = run_json("score", *write_files([content, padded[:-2]]), env=environment)
    assert actual["score"] == expected["score"]


def test_libjpeg_turbo_gives_the_pixels_of_pillow():
    require_format("libjpeg-turbo")
    content = encode(make_portrait(), "JPEG", quality=60, subsampling=2)
    assert measure_errors(Image.open(io.BytesIO(content)), content) == [EXACT]


def test_a_first_frame_that_is_smaller_than_its_canvas_keeps_its_offset():
    require_format("WebP")
    canvas = Image.new("RGBA", (128, 128))
    canvas.paste(make_portrait((60, 80)), (40, 20))
    content = encode(canvas, "WebP", save_all=True, append_images=[canvas.rotate(180)])
    assert content[content.index(b"ANMF") + 8] == 40 // 2
    assert measure_errors(composite_over_grey(canvas), content) == [EXACT]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("size", [(1, 1), (10_000, 8)])
def test_extreme_sizes_are_read(format, size, detector):
    require_format(format)
    # HEVC cannot code so wide a image in one piece.
    [path] = write_files([encode(Image.new("RGB", size, "tan"), format, tile_size=512)])
    [record] = run_json("faces", path, "--model", detector)
    assert (record["width"], record["height"]) == size


@pytest.mark.parametrize(
    ("format", "options"),
    [*((format, {}) for format in FORMATS), ("WebP", {"lossless": False}), ("HEIC", {"tile_size": 64})],
)
def test_a_truncated_file_is_never_scored(format, options):
    require_format(format)
    content = encode(make_portrait(), format, **options)
    lengths = [len(content) // 2, len(content) - 3, *range(0, 600, 7), *range(600, len(content), 499)]
    results = run_json("score", *write_files([content[:length] for length in lengths]), GOOD_FACE, status=1)
    assert [record["file"] for record in results if "score" in record] == [str(GOOD_FACE)]
    assert results[0]["error"] == results[1]["error"] == f"the {format} file is truncated"
    assert results[2]["error"] == "the file is empty"


@pytest.mark.parametrize("format", FORMATS)
def test_the_pixel_limit_is_exact(format):
    require_format(format)
    [path] = write_files([encode(make_portrait(), format)])
    run("score", path, "--max-pixels", 96 * 128)
    [record] = run_json("score", path, "--max-pixels", 96 * 128 - 1, status=1)
    assert record["error"] == "image size is 96x128; expected at most 12287 pixels (max_pixels)"


@pytest.mark.parametrize("format", OPTIONAL)
def test_a_huge_image_is_rejected_from_its_header(format):
    require_format(format)
    if format == "WebP":
        content = bytearray(
            encode(make_portrait(), format, save_all=True, append_images=[make_portrait().rotate(180)])
        )
        content[24:30] = 2 * (20_000 - 1).to_bytes(3, "little")
    elif format == "GIF":
        content = bytearray(encode(make_portrait(), format))
        struct.pack_into("<HH", content, 6, 20_000, 20_000)
    elif format == "TIFF":
        content = encode_tiff(np.asarray(make_portrait()), stated_size=(20_000, 20_000))
    else:
        content = bytearray(encode(make_portrait(), format))
        struct.pack_into(">II", content, content.index(b"ispe") + 8, 20_000, 20_000)
    [record] = run_json("score", *write_files([content]), status=1)
    assert record["error"] == "image size is 20000x20000; expected at most 268435456 pixels (max_pixels)"


@pytest.mark.parametrize("format", ["QOI", "PDF"])
def test_an_unsupported_format_is_named(format):
    [record] = run_json("score", *write_files([encode(make_portrait(), format)]), status=1)
    assert record["error"] == f"the file is {format}, which snellen does not read"


def test_info_lists_the_formats_whose_libraries_are_installed():
    assert run_json("info")[0]["formats"] == [format for format in FORMATS if is_supported(format)]


@pytest.mark.parametrize("format", OPTIONAL)
def test_a_missing_library_is_named_and_other_files_are_scored(format):
    environment = hide_libraries()
    failed, scored = run_json(
        "score", *write_files([encode(make_portrait(), format)]), GOOD_FACE, env=environment, status=1
    )
    assert failed["error"].startswith(f"the file is {format}, and ")
    assert re.match("lib(webp|heif|tiff|gif)", LIBRARIES[format])[0] in failed["error"]
    assert "score" in scored
    assert run_json("info", env=environment)[0]["formats"] == ["JPEG", "PNG", "BMP", "PNM"]


@pytest.mark.parametrize("format", ["JPEG", *OPTIONAL])
def test_an_image_is_read_from_a_pipe(format):
    require_format(format)
    content = encode(make_portrait(), format)
    [piped] = run_json("score", "/dev/stdin", input=content.decode(errors="surrogateescape"))
    assert piped["score"] == run_json("score", *write_files([content]))[0]["score"]
