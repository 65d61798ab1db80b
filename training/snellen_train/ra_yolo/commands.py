"""snellen-train ra-yolo: the arguments of each command, and the steps that it takes."""

import argparse
import logging
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import torch

from snellen_convert.convert import convert
from snellen_convert.model_file import DETECTOR, ModelFile, read_model
from snellen_convert.support import require_extra

from ..images import find_images
from ..labels import LabelledSet, read_labels, with_classes, write_coco
from ..labels.wider import read_wider
from ..options import add_options, read_options
from ..schedule import compute_digest
from ..voc_photos import read_voc
from . import start, storage
from .data_sets import compute_data_digest, label_faces, read_data_sets, read_people
from .hard_examples import find_hard_examples
from .layout import Layout
from .mosaic import MosaicPlanner
from .network import RaYolo
from .portraits import read_portraits
from .presets import FIXED_HEIGHTS, NANO, PRESETS, SPPF_PLACEMENTS, choose_layout
from .rendering import Renderer
from .settings import Settings
from .teacher_initialization import init_from_teacher
from .training import train
from .validation import compute_average_precisions

# Level 6's least squares need many more cells than its filters have weights.
SAMPLE_SIDE, TEACHER_SAMPLE_COUNT, NORM_SAMPLE_COUNT = 384, 72, 16
MAX_PORTRAIT_COUNT = 200
KEYPOINTS_HELP = "COCO's person keypoints, whose noses mark faces that the teachers miss"
TEACHERS_HELP = "a directory of yunet.onnx, retinaface.onnx and centerface.onnx; YuNet's file; or a .gguf"


def add_commands(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    command = commands.add_parser("train", help="train a detector, or resume a run")
    command.set_defaults(command=_train)
    command.add_argument("run", type=Path, help="the directory for the checkpoint and the weights")
    command.add_argument("--data", type=Path, nargs="+", required=True, help="COCO, YOLO or VOC labels")
    command.add_argument("--validation", type=Path, nargs="+", help="labels to measure on (3%% of the data)")
    command.add_argument("--classes", nargs="+", help="the classes to learn (all)")
    command.add_argument("--face-teachers", type=Path, help=f"add model-labelled faces: {TEACHERS_HELP}")
    command.add_argument("--portraits", type=Path, nargs="+", default=[], help="directories of close-ups")
    command.add_argument("--keypoints", type=Path, help=KEYPOINTS_HELP)
    origin = command.add_mutually_exclusive_group()
    origin.add_argument("--start", type=Path, help="an RA-YOLO or YOLOv5 model: .gguf, .pt or .onnx")
    origin.add_argument("--layout", choices=PRESETS, default="nano", help="for new weights (%(default)s)")
    command.add_argument("--hard-examples", action="store_true", help="emphasize the errors of --start")
    command.add_argument(
        "--confirm-faces", action="store_true", help="teach the uncertain faces that --start finds too"
    )
    command.add_argument("--teacher", type=Path, help="YOLOX-Nano's ONNX file, to start from and to distil")
    command.add_argument("--sppf", choices=SPPF_PLACEMENTS, help="at which scale counts SPPF runs")
    command.add_argument("--neck", choices=("pan", "fpn"), help="with or without the bottom-up path")
    command.add_argument("--max-side", type=int, help="the model's default longest side")
    scales = command.add_mutually_exclusive_group()
    scales.add_argument("--heights", type=int, nargs=2, metavar=("H4", "H5"), help="where the scales change")
    scales.add_argument("--scales", type=int, choices=FIXED_HEIGHTS, help="a baseline with a fixed count")
    add_options(command, Settings())

    command = commands.add_parser("evaluate", help="measure a model's AP50 for each class")
    command.set_defaults(command=_evaluate)
    command.add_argument("model", type=Path)
    command.add_argument("data", type=Path, nargs="+", help="COCO, YOLO or VOC labels")
    command.add_argument("--scales", type=int, choices=FIXED_HEIGHTS, help="a fixed scale count")
    command.add_argument("--max-side", type=int, help="the longest side; 0 keeps the full size")

    command = commands.add_parser("evaluate-faces", help="measure a face detector on the public test sets")
    command.set_defaults(command=_evaluate_faces)
    command.add_argument("model", type=Path, help="a .gguf file with a class called face")
    command.add_argument("--wider", type=Path, required=True, help="WIDER FACE: AP50, tilts and face sizes")
    command.add_argument("--split", choices=("val", "train"), default="val", help="of WIDER (%(default)s)")
    command.add_argument("--landmarks", type=Path, help="RetinaFace's label.txt for WIDER's training photos")
    command.add_argument(
        "--photos", type=Path, nargs="+", default=[], help="directories: the share with a face"
    )
    command.add_argument("--voc", type=Path, help="VOC2012: the share of 2009's pets that give a face")
    command.add_argument("--confidence", type=float, help="for the shares (the model's own)")

    command = commands.add_parser("label-faces", help="add model-labelled faces to a set of people")
    command.set_defaults(command=_label_faces)
    command.add_argument("data", type=Path, help="labels with a class called person")
    command.add_argument("out", type=Path, help="the COCO file to write")
    command.add_argument("--teacher", type=Path, required=True, help=TEACHERS_HELP)
    command.add_argument("--portraits", action="store_true", help="DATA is a directory of close-ups")
    command.add_argument("--keypoints", type=Path, help=KEYPOINTS_HELP)
    command.add_argument("--device", default=Settings.device, help="a PyTorch device (%(default)s)")


def _train(args: argparse.Namespace) -> None:
    settings = read_options(args, Settings)
    if args.scales:
        shares = (float(args.scales == 3), float(args.scales == 4), float(args.scales == 5))
        settings, args.heights = replace(settings, shares=shares), FIXED_HEIGHTS[args.scales]
    if not args.start and not args.teacher and not settings.live_norms:
        settings = replace(settings, live_norms=0.7)  # Random weights learn badly without.
    if args.hard_examples and not args.start:
        raise ValueError("--hard-examples needs --start")
    model = _read_detector(args.start) if args.start else None
    data, validation = read_data_sets(args)
    layout = _choose_layout(args, data, model)
    sources = {
        name: path and compute_digest([path.read_bytes()])
        for name, path in (("start", args.start), ("teacher", args.teacher))
    }
    identity = {"data": compute_data_digest(data), "layout": layout, **sources}
    hard_examples = None
    if args.hard_examples:
        key = identity["hard_examples"] = compute_digest(
            [identity["data"], sources["start"], data.class_names]
        )
        hard_examples = find_hard_examples(args.start, data, args.run / "hard-examples" / f"{key}.npz")

    planner = MosaicPlanner(data.photos, layout, settings, hard_examples)
    checkpoint = args.run / "checkpoint.pt"
    renderer = Renderer(planner.store, torch.device(settings.device), settings.compile)
    args.run.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(settings.seed)
    network = (
        RaYolo(layout) if checkpoint.exists() else _initialize_network(planner, renderer, model, args.teacher)
    )

    def validate(scales: int | None = None) -> None:
        precisions = compute_average_precisions(network, validation, scales)
        logging.info("validation at %s scales: %s", scales or "the model's", _format_precisions(precisions))

    train(network, planner, renderer, checkpoint, identity, args.teacher, validate)
    storage.save(network, args.run / "ra-yolo.gguf", half=True)
    # The scale counts share their layers and statistics, so one that is served badly shows here.
    for scales in FIXED_HEIGHTS if settings.validations and layout.scale_heights and not args.scales else ():
        validate(scales)


def _choose_layout(args: argparse.Namespace, data: LabelledSet, model: ModelFile | None) -> Layout:
    base = storage.infer_layout(model) if model else PRESETS[args.layout]
    layout = choose_layout(data.class_names, base, args.sppf, args.heights, args.max_side, args.neck)
    shape = (layout.widths, layout.depths, layout.activation)
    if args.teacher and shape != (NANO.widths, NANO.depths, NANO.activation):
        raise ValueError(f"--teacher needs nano's widths, depths and activation; the network has {shape}")
    # The model format assigns landmarks to the class called face.
    is_labelled = "face" in data.class_names and any(
        np.isfinite(photo.landmarks).any() for photo in data.photos
    )
    return replace(layout, has_landmarks=is_labelled)


def _read_detector(file: Path) -> ModelFile:
    model = read_model(file) if file.suffix.lower() == ".gguf" else convert(file)
    if model.architecture != DETECTOR:
        raise ValueError(f"{file} is a {model.architecture} model; expected a detector")
    return model


def _initialize_network(
    planner: MosaicPlanner, renderer: Renderer, model: ModelFile | None, teacher: Path | None
) -> RaYolo:
    def render_samples(count: int) -> torch.Tensor:
        random = np.random.default_rng(planner.settings.seed)
        return renderer.render_batch(planner.plan_batch(random, 4, SAMPLE_SIDE, count)).cpu()

    folded, images = start.create_folded_network(planner.layout), render_samples(NORM_SAMPLE_COUNT)
    if teacher and not model:
        init_from_teacher(folded, teacher, render_samples(TEACHER_SAMPLE_COUNT))
    else:
        start.copy_weights(folded, model, images)
    return start.unfold_norms(folded, images)


def _evaluate(args: argparse.Namespace) -> None:
    with require_extra("snellen-train", "train"):
        from .evaluation import evaluate_detector, load_detector

    detector = load_detector(args.model)
    for path in args.data:
        labelled = with_classes(read_labels(path), detector.class_names)
        precisions = evaluate_detector(detector, labelled, args.scales, args.max_side)
        print(f"{path}: {_format_precisions(precisions)}")


def _evaluate_faces(args: argparse.Namespace) -> None:
    with require_extra("snellen-train", "train"):
        from . import face_evaluation
        from .evaluation import load_detector

    detector, wider = load_detector(args.model), read_wider(args.wider, args.split)
    find_boxes, reports = face_evaluation.make_box_finder(args.model, args.confidence), []
    if args.landmarks:
        image_directory = args.wider / "WIDER_train" / "images"
        reports.append(face_evaluation.measure_landmark_errors(detector, image_directory, args.landmarks))
    for directory in args.photos:
        reports.append(face_evaluation.measure_photos(find_boxes, directory.name, find_images(directory)))
    if args.voc:
        pets = [photo.file for photo in read_voc(args.voc, for_testing=True) if photo.is_test_pet]
        reports.append(face_evaluation.measure_photos(find_boxes, "pets", pets))
    if portraits := read_portraits(wider, MAX_PORTRAIT_COUNT):
        reports.append(face_evaluation.measure_portraits(find_boxes, portraits))

    print(f"{'WIDER AP50':<44}{face_evaluation.measure_wider_ap50(detector, wider):.3f}", flush=True)
    for name, estimate in chain.from_iterable(reports):
        print(f"{name:<44}{estimate}", flush=True)


def _format_precisions(precisions: dict[str, float]) -> str:
    return ", ".join(f"{name} AP50 {value:.3f}" for name, value in precisions.items()) or "no labelled box"


def _label_faces(args: argparse.Namespace) -> None:
    if args.out.exists():
        raise FileExistsError(f"{args.out} exists already")
    people = read_people(args.data, args.portraits)
    write_coco(label_faces(people, args.portraits, args.teacher, args.keypoints, args.device), args.out)
