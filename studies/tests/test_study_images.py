"""The images are encoded as the report states."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from snellen_study import hevc
from snellen_study.images import compute_mse, downscale, get_size, read_upright, round_trip_jpeg

QPS = [0, 34, 51]


@pytest.fixture(scope="module")
def frames():
    photo = downscale(read_upright(Path(__file__).parents[2] / "samples/photos/collins.jpg"), (131, 97))
    return [photo, photo[::-1]]


@pytest.fixture(scope="module")
def streams(frames):
    return hevc.encode(frames, QPS, "medium")


def header_fields(stream):
    command = ["ffmpeg", "-f", "hevc", "-i", "-", "-c", "copy", "-bsf:v", "trace_headers", "-f", "null", "-"]
    trace = subprocess.run(command, input=stream, capture_output=True, check=True).stderr.decode()
    return [(name, int(value)) for name, value in re.findall(r"(\w+) +[01]+ = (-?\d+)", trace)]


@pytest.mark.parametrize("qp", QPS)
def test_every_block_is_intra_at_the_requested_qp(streams, qp):
    fields = header_fields(streams[qp][1])
    last = dict(fields)
    assert 26 + last["init_qp_minus26"] + last["slice_qp_delta"] == qp
    assert (last["slice_type"], last["cu_qp_delta_enabled_flag"], last["video_full_range_flag"]) == (2, 0, 1)
    assert {value for name, value in fields if name == "nal_unit_type"} == {32, 33, 34, 20}  # No SEI.


def test_only_the_slice_is_counted(streams):
    stream = streams[51][0]
    assert hevc.count_slice_bytes(stream) == len(stream) - stream.index(b"\0\0\1\x28\1") - 3


def test_a_frame_codes_the_same_alone(frames, streams):
    assert hevc.encode(frames[1:], [34], "medium") == {34: streams[34][1:]}


def test_streams_of_several_qps_decode_in_order(frames, streams):
    decoded = hevc.decode([streams[qp][1] for qp in QPS], get_size(frames[1]))
    errors = [compute_mse(image, frames[1]) for image in decoded]
    assert errors == sorted(errors)
    # At their best, both codecs lose little but what 4:2:0 does.
    assert errors[0] <= compute_mse(round_trip_jpeg(frames[1], 100)[0], frames[1])


@pytest.mark.parametrize("size", [(1, 1), (35, 18)])
def test_range_and_matrix_round_trip(size):
    colours = [(0, 0, 0), (255, 255, 255), (5, 5, 5), (255, 0, 0), (0, 255, 0), (0, 0, 255), (20, 200, 90)]
    flat = [np.full((size[1], size[0], 3), colour, np.uint8) for colour in colours]
    decoded = list(hevc.decode(hevc.encode(flat, [0], "medium")[0], size))
    assert np.abs(np.array(decoded, int) - flat).max() <= 1


def test_the_error_does_not_wrap():
    black, white = np.zeros((2, 2, 3), np.uint8), np.full((2, 2, 3), 255, np.uint8)
    assert compute_mse(black, white) == compute_mse(white, black) == 255**2


@pytest.mark.parametrize("orientation", range(1, 9))
def test_photos_are_read_upright(frames, tmp_path, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(frames[0]).save(file := tmp_path / "a.png", exif=exif)
    np.testing.assert_array_equal(read_upright(file), ImageOps.exif_transpose(Image.open(file)))


def test_16_bit_grey_is_scaled(tmp_path):
    Image.fromarray(np.array([[0, 257 * 100, 65535]], np.uint16)).save(tmp_path / "a.png")
    assert np.asarray(read_upright(tmp_path / "a.png"))[0, :, 1].tolist() == [0, 100, 255]
