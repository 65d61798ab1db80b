"""Every layout gives the same boxes, however its files were saved."""

import json
import math
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from snellen_train.labels import LabelledSet, Photo, read_labels, with_classes, write_coco
from snellen_train.labels.wider import compute_wider_ap50, read_wider

BOX = [20, 10, 60, 30]  # In a photo of 100 x 50.
ROW = "1 0.4 0.4 0.4 0.4"
OBJECT = """<object><name>{}</name><difficult>{}</difficult>
<part><name>head</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>5</xmax><ymax>5</ymax></bndbox></part>
<bndbox><xmin>21</xmin><ymin>11</ymin><xmax>60</xmax><ymax>30.0</ymax></bndbox></object>"""


@pytest.fixture
def write_file(tmp_path):
    def write_file(name, content=None):
        file = tmp_path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            Image.new("RGB", (100, 50)).save(file)
        else:
            file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    return write_file


def format_coco(file_name="a.jpg", size=(100, 50), **annotation):
    return json.dumps(
        {
            "images": [{"id": 7, "file_name": file_name, "width": size[0], "height": size[1]}],
            "annotations": [{"image_id": 7, "category_id": 90, "bbox": [20, 10, 40, 20], **annotation}],
            "categories": [{"id": 90, "name": "dog"}, {"id": 3, "name": "cat"}],
        }
    )


def format_voc(*objects, name="a.jpg"):
    return f"<annotation><filename>{name}</filename>\n{''.join(objects)}</annotation>"


def list_boxes(labelled):
    return [
        [
            (labelled.class_names[index], box.round(3).tolist())
            for index, box in zip(photo.classes, photo.boxes, strict=True)
        ]
        for photo in labelled.photos
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "files",
    [
        {"labels.json": format_coco()},
        {"a.txt": f"\n{ROW}\n\n", "classes.txt": "cat\n\ndog\n"},
        {"a.txt": ROW, "data.yaml": "nc: 2\nnames:\n- cat\n- dog\n"},
        {"a.txt": ROW, "set.YML": "names:\n  1: dog\n  0: cat\n"},
        {"a.xml": format_voc(OBJECT.format("dog", 0))},
    ],
)
def test_layouts_and_encodings_agree(write_file, tmp_path, files, encoding):
    write_file("a.jpg")
    for name, text in files.items():
        write_file(name, text.replace("\n", "\r\n").encode(encoding))
    write_file("._a.xml", b"\0\5")
    write_file("Thumbs.db", b"\xff")
    (tmp_path / "loop").symlink_to(tmp_path)
    assert list_boxes(read_labels(tmp_path)) == [[("dog", BOX)]]


@pytest.mark.parametrize(
    "row",
    [
        "1\t0.4  0.4 0.4 0.4 ",
        "1,0.4,0.4,0.4,0.4",
        "1, 0.4, 0.4, 0.4, 0.4,",
        "1;0.4;0.4;0.4;0.4;;",
        "1; 0,4; 0,4; 0,4; 0,4",
        "1 0,4 0,4 0,4 0,4",
        '"1","0.4","0.4","0.4","0.4"',
        "1.0 4e-1 .4 .4 .4  # a dog",
        "1 0.4 0.4 0.4 0.4 0.93",
        "1 0.2 0.2 0.6 0.3 0.5 0.6",
    ],
)
def test_yolo_rows(write_file, tmp_path, row):
    write_file("images/a.JPG")
    write_file("Labels/a.TXT", row)
    assert list_boxes(read_labels(tmp_path)) == [[("1", BOX)]]


def test_yolo_poses_are_not_polygons(write_file):
    write_file("images/a.jpg")
    write_file("labels/a.txt", f"{ROW} 0.9 0.9")
    settings = write_file("data.yaml", "train: images\nkpt_shape: [1, 2]\nnames: [cat, no]")
    assert list_boxes(read_labels(settings)) == [[("no", BOX)]]


@pytest.mark.parametrize(
    "splits",
    [
        "train: ../train/images\nval: ../valid/images\ntest: ../test/images",
        "train: 'D:\\My sets\\pets\\train'\nval: /content/pets/valid/images",
        "path: ../datasets/pets\ntrain: [train/images, valid/images]\nval: valid/images\ntest:",
        "train: list.txt",
    ],
)
def test_yolo_splits_are_pooled(write_file, tmp_path, splits):
    for split in ("train", "valid"):
        write_file(f"pets/{split}/images/a.jpg")
        write_file(f"pets/{split}/labels/a.txt", ROW)
    write_file("pets/train/images/background.jpg")
    write_file("pets/test/images/unlabelled.jpg")
    write_file(
        "pets/list.txt", "./train/images/a.jpg\r\ntrain\\images\\background.jpg\n\n/old/valid/images/a.jpg"
    )
    settings = write_file("pets/data.yaml", f"{splits}\nnames: [cat, dog]")
    assert list_boxes(read_labels(settings)) == [[("dog", BOX)], [], [("dog", BOX)]]
    assert read_labels(tmp_path) == read_labels(settings)
    assert list_boxes(read_labels(tmp_path / "pets/valid/images")) == [[("dog", BOX)]]


def test_yolo_takes_no_names_from_outside_the_set(write_file, tmp_path):
    write_file("pets/a.jpg")
    write_file("pets/a.txt", ROW)
    write_file("data.yaml", "names: [car, bus]")
    assert read_labels(tmp_path / "pets").class_names == ("0", "1")


def test_pooling_matches_classes_by_name(write_file, tmp_path):
    for directory, names in (("one", "cat\ndog"), ("two", "dog\nfox")):
        write_file(f"{directory}/a.jpg")
        write_file(f"{directory}/a.txt", ROW)
        write_file(f"{directory}/classes.txt", names)
    labelled = read_labels(tmp_path)
    assert labelled.class_names == ("cat", "dog", "fox")
    assert list_boxes(labelled) == [[("dog", BOX)], [("fox", BOX)]]


def test_voc(write_file, tmp_path):
    write_file("JPEGImages/a.JPEG")
    write_file("JPEGImages/background.png")
    write_file("SegmentationClass/a.png")
    text = format_voc(OBJECT.format("zèbre", 1), OBJECT.format(" cat ", 0), name="before renaming.jpg")
    write_file("Annotations/a.XML", f'\n<?xml version="1.0" encoding="latin-1"?>{text}'.encode("latin-1"))
    labelled = read_labels(tmp_path)
    assert labelled.class_names == ("cat", "zèbre")
    assert list_boxes(labelled) == [[("zèbre", BOX), ("cat", BOX)], []]
    assert labelled.photos[0].ignored.tolist() == [True, False]


def test_coco_splits_find_their_own_photos(write_file, tmp_path):
    files = [write_file(f"{split}2017/a.jpg") for split in ("train", "val")]
    write_file("annotations/instances_train2017.json", format_coco(iscrowd=1))
    write_file("annotations/instances_val2017.json", format_coco(distance=12.5, image_id="7"))
    write_file("annotations/captions_val2017.json", '{"images": [], "annotations": []}')
    labelled = read_labels(tmp_path)
    assert labelled.class_names == ("cat", "dog")
    assert [photo.file for photo in labelled.photos] == files
    assert [photo.ignored[0] for photo in labelled.photos] == [True, False]
    np.testing.assert_equal([photo.distances[0] for photo in labelled.photos], [math.nan, 12.5])


def test_coco_photos_named_on_another_machine(write_file):
    write_file("monday/a.jpg")
    photo = write_file("tuesday/a.JPG")
    assert (
        read_labels(write_file("labels.json", format_coco("C:\\sets\\tuesday\\a.jpg"))).photos[0].file
        == photo
    )


@pytest.mark.parametrize(
    ("bbox", "boxes"),
    [([60, 30, -40, -20], [BOX]), ([-5, 40, 10, 20], [[0, 40, 5, 50]]), ([200, 0, 5, 5], [])],
)
def test_boxes_are_ordered_and_clipped(write_file, bbox, boxes):
    write_file("a.jpg")
    assert read_labels(write_file("labels.json", format_coco(bbox=bbox))).photos[0].boxes.tolist() == boxes


@pytest.mark.parametrize("suffix", ["jpg", "png"])
@pytest.mark.parametrize("orientation", range(5, 9))
def test_sideways_photos(write_file, tmp_path, orientation, suffix):
    stored, exif = Image.new("L", (100, 50)), Image.Exif()
    stored.paste(255, BOX)
    exif[ExifTags.Base.Orientation] = orientation
    stored.save(file := tmp_path / f"a.{suffix}", exif=exif)
    upright = list(ImageOps.exif_transpose(Image.open(file)).point(lambda value: value > 127).getbbox())
    for size, box in (((100, 50), upright), ((50, 100), [20, 10, 50, 30])):
        (photo,) = read_labels(write_file("labels.json", format_coco(file.name, size))).photos
        assert (photo.width, photo.height, photo.boxes.tolist()) == (50, 100, [box])


def test_mot(write_file, tmp_path):
    for sequence in ("2015", "2016"):
        write_file(f"{sequence}/img1/000001.jpg")
    write_file("2016/img1/000002.jpg")
    write_file("2015/gt/gt.txt", "1,1,21,11,40,20,1,7,3,0")
    rows = [f"2,1,21,11,40,20,{counted},{kind},0.5" for counted, kind in ((1, 1), (0, 1), (0, 7), (0, 3))]
    write_file("2016/gt/gt.txt", "\r\n".join(rows))
    labelled = read_labels(tmp_path)
    assert list_boxes(labelled) == [[("person", BOX)], [], [("person", BOX)] * 3]
    assert [photo.ignored.tolist() for photo in labelled.photos] == [[False], [], [False, True, True]]


def test_a_converted_set_is_read_once(write_file, tmp_path):
    write_file("a.jpg")
    write_file("a.txt", ROW)
    write_file("a.xml", format_voc(OBJECT.format("dog", 0)))
    assert list_boxes(read_labels(tmp_path)) == [[("dog", BOX)]]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "found no images with"),
        ({"a.txt": f"{ROW}\n\ndog 0 0 0 0"}, r"a.txt: line 3: 'dog' is not a number"),
        ({"a.txt": "0 0.5 0.5 nan 0.1"}, "line 1: 'nan' is not a number"),
        ({"a.txt": "0 0.5 0.5 0.1"}, "line 1: 3 numbers follow the class"),
        ({"a.txt": "0 40 20 40 20"}, "line 1: a coordinate is 40; expected a fraction"),
        ({"a.txt": "0.5 0.4 0.4 0.4 0.4"}, "line 1: the class is 0.5; expected a non-neg"),
        ({"a.txt": "1e9 0.4 0.4 0.4 0.4"}, "expected 0 to 99999"),
        ({"a.txt": ROW, "classes.txt": "cat"}, "a.txt: line 1: the class is 1; expected 0 to 0"),
        ({"a.txt": ROW, "classes.txt": b"cat\nz\xe8bre"}, "classes.txt: line 2: not UTF-8"),
        ({"a.txt": ROW, "data.yaml": "nc: 1\nnames: [cat"}, "data.yaml: .*line 2"),
        ({"a.txt": ROW, "data.yaml": "names: cat"}, "data.yaml: `names` is 'cat'; expected a list"),
        ({"a.txt": f"{ROW}{' 0.4' * 10}\n" * 2}, "may be a polygon or a box with five landmarks"),
        ({"a.txt": ROW, "a.jpg": b""}, "a.jpg: not a readable image"),
        ({"a.json": format_coco()[:-9]}, "a.json: .*line 1"),
        ({"a.json": format_coco(category_id=4)}, r'a.json: annotations\[0\]: "category_id" is 4'),
        ({"a.json": format_coco(bbox=[1, 2, 3])}, r'annotations\[0\]: "bbox" is \[1, 2, 3\]'),
        ({"a.json": format_coco("b.jpg")}, r"a.json: images\[0\]: no image named 'b.jpg'"),
        (
            {"a.json": format_coco("b.jpg"), "x/b.jpg": None, "y/b.jpg": None},
            "could be .*x/b.jpg or .*y/b.jpg",
        ),
        ({"a.json": format_coco(size=(200, 100))}, "for an image of 200x100, but .*a.jpg is 100x50"),
        ({"a.json": format_coco(), "b.json": format_coco(iscrowd=1)}, "a.jpg: labelled twice"),
        ({"a.json": format_coco(), "b.jpg": None, "b.txt": ROW}, "holds COCO and YOLO labels that differ"),
        ({"a.xml": "\n" + format_voc("<object>")}, "a.xml: line 3: mismatched tag"),
        (
            {"a.xml": format_voc("<object><name>dog</name></object>")},
            "a.xml: line 2: the object has no bndbox/xmin",
        ),
        ({"img1/1.jpg": None, "gt/gt.txt": "2,1,1,1,5,5"}, "gt.txt: line 1: there is no frame 2"),
    ],
)
def test_errors_name_the_location_and_the_cause(write_file, tmp_path, files, message):
    for name, content in {"a.jpg": None, **files}.items():
        write_file(name, content)
    with pytest.raises(ValueError, match=message):
        read_labels(tmp_path)


@pytest.mark.parametrize("relative_path", ["labels.json", "elsewhere/deeper/labels.json"])
def test_written_labels_read_back_equal_after_a_move(write_file, tmp_path, relative_path):
    random = np.random.default_rng(1)

    def photo(file, count):
        boxes = np.sort(random.uniform(0, (100, 50), (count, 2, 2)), axis=1).reshape(-1, 4).astype(np.float32)
        distances = np.where(random.random(count) < 0.5, math.nan, random.uniform(0, 80, count))
        return Photo(
            file, 100, 50, boxes, random.integers(0, 2, count), random.random(count) < 0.3, distances
        )

    written = LabelledSet(
        ("人", "a, b", "unused"),
        [photo(write_file('set/p/é "x".png'), 300), photo(write_file("set/b.jpg"), 0)],
    )
    write_coco(written, tmp_path / "set" / relative_path)
    assert read_labels(tmp_path / "set" / relative_path) == written
    moved = (tmp_path / "set").rename(tmp_path / "moved")
    assert read_labels(moved / relative_path).photos[1].file == moved / "b.jpg"


def test_the_reference_set():
    if not os.environ.get("SNELLEN_TEST_DATA"):
        pytest.skip("SNELLEN_TEST_DATA is not set")
    photos = read_labels(Path(os.environ["SNELLEN_TEST_DATA"], "people/kitti")).photos
    assert len(photos) == 400
    assert np.isfinite(np.concatenate([photo.distances for photo in photos])).sum() == 2178


def test_wider_labels_and_ap50(write_file, write_wider_labels, tmp_path):
    write_file("WIDER_val/images/event/a.jpg")
    boxes = np.array([[0, 0, 40, 40], [50, 0, 40, 40], [90, 40, 10, 10]])
    write_wider_labels("val", ["a", "absent"], boxes, np.array([[0], [1], [0]]))
    labelled = read_wider(tmp_path)
    assert [photo.ignored.tolist() for photo in labelled.photos] == [[False, True, False]]
    hit, small_miss, large_miss = [0, 0, 40, 40, 0.5, 0], [0, 0, 20, 20, 0.9, 0], [25, 15, 60, 50, 0.9, 0]
    assert compute_wider_ap50(labelled, [np.array([hit, small_miss])]) == pytest.approx(1)
    assert compute_wider_ap50(labelled, [np.array([hit, large_miss])]) == pytest.approx(0.5)


def test_reading_labels_needs_no_pytorch():
    check = "import sys, snellen_train.labels; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", check], check=True)


LANDMARKS = [[30, 15], [50, 15], [40, 20], [35, 25], [45, 25]]


def format_keypoints(order=range(5), visibility=2):
    return [value for index in order for value in (*LANDMARKS[index], visibility)]


@pytest.mark.parametrize(
    ("names", "keypoints", "expected"),
    [
        (None, format_keypoints(), LANDMARKS),
        (None, format_keypoints([1, 0, 2, 4, 3]), LANDMARKS),
        (None, [0, 0, 0, *format_keypoints(range(1, 5), 1)], [[math.nan] * 2, *LANDMARKS[1:]]),
        (
            ["Nose", "left_eye", "right_eye", "mouth_l", "mouth_r"],
            format_keypoints([2, 1, 0, 4, 3]),
            LANDMARKS,
        ),
        (["nose", "left_eye", "right_eye", "left_ear", "right_ear"], format_keypoints(), math.nan),
        (None, [1, 1, 2] * 17, math.nan),
    ],
)
def test_coco_landmarks_are_read_and_written(write_file, tmp_path, names, keypoints, expected):
    write_file("a.jpg")
    document = json.loads(format_coco(keypoints=keypoints))
    document["categories"][0]["keypoints"] = names
    labelled = read_labels(write_file("labels.json", json.dumps(document)))
    np.testing.assert_equal(labelled.photos[0].landmarks, np.broadcast_to(expected, (1, 5, 2)))
    write_coco(labelled, tmp_path / "written.json")
    assert read_labels(tmp_path / "written.json") == labelled


@pytest.mark.parametrize(("dimensions", "absent"), [(2, "-1 -1"), (2, "0 0"), (3, "0.5 0.5 0")])
def test_yolo_landmarks(write_file, dimensions, absent):
    points = [" ".join(map(str, (x / 100, y / 50, 2)[:dimensions])) for x, y in LANDMARKS]
    write_file("images/a.jpg")
    write_file(
        "labels/a.txt", f"{ROW} {' '.join(points)}\n0 .5 .5 1 1\n{ROW} {absent} {' '.join(points[1:])}"
    )
    labelled = read_labels(
        write_file("data.yaml", f"train: images\nkpt_shape: [5, {dimensions}]\nnames: [a, face]")
    )
    assert np.isnan(labelled.photos[0].landmarks[1]).all()
    faces = with_classes(labelled, ["face"]).photos[0]
    np.testing.assert_allclose(faces.landmarks, [LANDMARKS, [[math.nan] * 2, *LANDMARKS[1:]]])


@pytest.mark.parametrize(
    ("orientation", "expected"),
    [
        (5, [[15, 50], [15, 30], [20, 40], [25, 45], [25, 35]]),
        (6, [[35, 30], [35, 50], [30, 40], [25, 35], [25, 45]]),
    ],
)
def test_landmarks_follow_the_exif_orientation(write_file, tmp_path, orientation, expected):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.new("L", (100, 50)).save(tmp_path / "a.jpg", exif=exif)
    (photo,) = read_labels(write_file("labels.json", format_coco(keypoints=format_keypoints()))).photos
    assert photo.landmarks.tolist() == [expected]
