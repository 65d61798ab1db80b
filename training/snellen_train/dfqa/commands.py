"""The commands under `snellen-train dfqa`."""

import argparse
import logging
from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import torch

from snellen_convert.support import require_extra

from ..images import read_image
from ..options import add_options, read_options
from ..schedule import compute_digest
from ..voc_photos import read_voc
from . import evaluation
from .csv_batches import CsvBatches
from .examples import compute_examples_digest, read_examples
from .experiments import compare_networks, measure_costs
from .face_detection import FaceDetector
from .face_set import find_sources, prepare_face_set
from .levels import SCORE_KNOTS
from .network import Dfqa
from .pairs import read_pairs, read_peer_scores
from .plot import plot_curves
from .recognition import compare_selections
from .scoring import score_images
from .settings import Settings
from .teacher_batches import TeacherBatches
from .teachers import TEACHER_FILES, Teachers
from .training import BatchSource, compute_weights_digest, train_network
from .validation import write_validation
from .weights import has_trained_heads, load_network, save_gguf


def add_commands(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add_command(name: str, run: Callable[[argparse.Namespace], None]) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=run.__doc__, description=run.__doc__)
        added.set_defaults(command=run)
        return added

    training = add_command("train", _train)
    add = training.add_argument
    add("run", type=Path, help="the directory for labels, checkpoints and the resulting dfqa.gguf")
    add("--start", type=Path, required=True, help="ImageNet's SqueezeNet, a DFQA state dict or a .gguf")
    add("--heads", type=int, choices=range(1, 5), default=2, help="for a plain SqueezeNet (default: 2)")
    add("--csv", type=Path, help="your own labels: the columns file and score")
    add(
        "--validation",
        type=Path,
        nargs="+",
        help="directories of pairs.csv and crops/ (default: the labels' own)",
    )
    add = training.add_argument_group("model-made labels", "Used when there is no --csv.").add_argument
    add("--fairface", type=Path, help="holds train/ and fairface_label_train.csv")
    add("--photos", type=Path, nargs="+", default=[], help="more whole photos to take faces from, as COCO's")
    add("--scenes", type=Path, nargs="+", default=[], help="more photos with no person, such as of animals")
    add("--people", type=Path, nargs="+", default=[], help="validation sets with a directory for each person")
    add("--voc", type=Path, help="PASCAL VOC, for faces and non-faces: holds JPEGImages/ and Annotations/")
    add("--teachers", type=Path, help=f"holds {', '.join(TEACHER_FILES)}")
    add("--labels", type=Path, help="the directory for the labels, which runs can share (default: the run's)")
    add_options(training, Settings())

    add = add_command("evaluate", _evaluate).add_argument
    add("model", type=Path, help="a .gguf or a state dict")
    add("--pairs", type=Path, nargs="+", default=[], help="directories of pairs.csv and crops/: the ranking")
    add("--plot", type=Path, help="where to draw their error-versus-discard curves")
    add("--fairface", type=Path, help="holds val/ and fairface_label_val.csv: fairness, degradations")
    add("--voc", type=Path, help="PASCAL VOC: non-faces, framing and rotation")
    add("--occlusion", type=Path, nargs="+", default=[], help="directories of photos: the share occluded")
    add("--teachers", type=Path, help="holds yunet.onnx; needed with all but --pairs")
    add("--count", type=int, default=500, help="about how many images each test takes (default: 500)")

    comparing = add_command("compare", _compare)
    add = comparing.add_argument
    add("run", type=Path, help="the directory for checkpoints")
    add("--csv", type=Path, required=True, help="labels, such as a training run's labels.csv")
    add("--start", type=Path, required=True, help="ImageNet's SqueezeNet")
    _add_seeds(comparing)
    teacher_options = {"morphs", "copies", "quick_copies"}
    add_options(comparing, Settings(steps=100, batch=32, balance=1.0), without={"loss", *teacher_options})

    add_command("cost", _cost)

    recognising = add_command("recognition", _recognition)
    add = recognising.add_argument
    add("model", type=Path, help="a .gguf or a state dict")
    add("--people", type=Path, nargs="+", required=True, help="sets with a directory for each person")
    add("--lfw", type=Path, required=True, help="holds LFW's directories and its pairs.txt")
    add("--teachers", type=Path, required=True, help="holds yunet.onnx")
    add("--ruined", type=float, default=0.2, help="the share of faces to degrade first (default: 0.2)")
    _add_seeds(recognising)
    unused = {"minutes", "balance", "steadiness", "frozen", "loss", "workers", *teacher_options}
    add_options(recognising, Settings(steps=300, batch=128, rate=0.01), without=unused)


def _add_seeds(parser: argparse.ArgumentParser) -> None:
    text = "runs of each network, 2 to 20 (default: 3)"
    parser.add_argument("--seeds", type=int, choices=range(2, 21), default=3, metavar="N", help=text)


def _prepare_teacher_batches(
    args: argparse.Namespace, network: Dfqa, settings: Settings, directory: Path
) -> tuple[BatchSource, str]:
    """Labels the photos into `directory` unless that is done. Returns the batches and their data's digest."""
    if not (args.fairface and args.voc and args.teachers):
        raise ValueError("give --csv, or all of --fairface, --voc and --teachers")
    sources = find_sources(args.fairface, args.voc, args.photos, args.scenes, args.teachers)
    start = network if has_trained_heads(args.start) else None
    digest = compute_digest([sources.compute_digest(), start and compute_weights_digest(start)])
    teachers = Teachers(args.teachers, start, settings.device)
    directory.mkdir(parents=True, exist_ok=True)
    face_set = prepare_face_set(sources, teachers, directory, digest)
    for people in args.people:
        # The path's digest tells a/train from b/train.
        output = (
            directory / "validation" / f"{people.resolve().name}-{compute_digest([people.resolve()])[:6]}"
        )
        if not output.exists():
            write_validation(people, args.teachers, teachers, face_set.table["coefficients"], output)
    batch_options = (settings.seed, settings.batch, settings.balance, settings.morphs, settings.quick_copies)
    # The score map sets the probabilities with which faces are drawn.
    cache_directory = directory / "copies" / compute_digest([digest, SCORE_KNOTS, *batch_options])
    return TeacherBatches(face_set, teachers, settings, cache_directory), digest


def _train(args: argparse.Namespace) -> None:
    """Label, train and export. Run it again to resume after an interruption."""
    settings = read_options(args, Settings)
    torch.manual_seed(settings.seed)
    network = load_network(args.start, args.heads)
    label_directory = args.csv.parent if args.csv else args.labels or args.run
    batches: BatchSource
    if args.csv:
        examples = read_examples(args.csv)
        batches, digest = CsvBatches(examples, network, settings), compute_examples_digest(examples)
    else:
        batches, digest = _prepare_teacher_batches(args, network, settings, label_directory)
        network.add_attributes()

    directories = args.validation or [
        one.parent for one in sorted(label_directory.glob("validation/*/pairs.csv"))
    ]
    validation_sets = {directory: read_pairs(directory) for directory in directories}

    def validate() -> None:
        for directory, pairs in validation_sets.items():
            scores = score_images(network, map(read_image, pairs.files))
            peers = "".join(
                f"; {name} {pairs.compute_area(theirs):.3f}, "
                f"correlation {np.corrcoef(scores, theirs)[0, 1]:.4f}"
                for name, theirs in read_peer_scores(directory, pairs).items()
            )
            logging.info("validation on %s: area %.3f%s", directory.name, pairs.compute_area(scores), peers)

    args.run.mkdir(parents=True, exist_ok=True)
    train_network(network, batches, args.run / "checkpoint.pt", settings, {"data": digest}, validate)
    torch.save(network.cpu().state_dict(), args.run / "dfqa.pt")
    save_gguf(network, args.run / "dfqa.gguf")
    print(args.run / "dfqa.gguf")


def _evaluate(args: argparse.Namespace) -> None:
    """Measure a model, with 95% bootstrap intervals."""
    needs_detector = args.fairface or args.voc or args.occlusion
    if not (args.pairs or needs_detector):
        raise ValueError("give --pairs, --fairface, --voc or --occlusion")
    if needs_detector and not args.teachers:
        raise ValueError("--fairface, --voc and --occlusion need --teachers")
    with require_extra("snellen-train", "train"):
        from .engine_scoring import estimate_occlusion, load_scorer

    scorer = load_scorer(args.model)
    if args.occlusion and not scorer.has_attributes:
        raise ValueError(f"--occlusion needs a model with attributes, and {args.model} has none")
    score = scorer.score
    reports, curves = [], {}
    for directory in args.pairs:
        pairs = read_pairs(directory)
        scores, peers = score(map(read_image, pairs.files)), read_peer_scores(directory, pairs)
        reports.append(evaluation.measure_ranking(directory.name, pairs, scores, peers))
        curves[directory.name] = (pairs, {"DFQA": scores, **peers})
    if args.plot and curves:
        plot_curves(curves, args.plot)
    if needs_detector:
        detector = FaceDetector(args.teachers)
    if args.fairface:
        reports.append(evaluation.measure_fairness(score, args.fairface))
        reports.append(evaluation.measure_degradations(score, args.fairface, detector, args.count))
    if args.voc:
        photos = read_voc(args.voc, for_testing=True)
        reports.append(evaluation.measure_non_faces(score, photos, detector, args.count))
        reports.append(evaluation.measure_framing(score, photos, detector, args.count))
    for directory in args.occlusion:
        reports.append(evaluation.measure_occlusion(partial(estimate_occlusion, scorer), directory, detector))
    _print_lines(f"{name:<52}{figure}" for name, figure in chain.from_iterable(reports))


def _compare(args: argparse.Namespace) -> None:
    """Repeat the paper's comparisons of losses, head counts and ResNet-10."""
    args.run.mkdir(parents=True, exist_ok=True)
    _print_lines(
        compare_networks(
            read_examples(args.csv), args.start, args.run, read_options(args, Settings), args.seeds
        )
    )


def _cost(args: argparse.Namespace) -> None:
    """Count and time DFQA with 1 to 4 heads, and ResNet-10."""
    _print_lines(measure_costs())


def _recognition(args: argparse.Namespace) -> None:
    """Train a small recogniser with and without the faces under 0.1, and test it on LFW."""
    if not 0 <= args.ruined <= 1:
        raise ValueError(f"--ruined must be between 0 and 1, not {args.ruined}")
    score, detector = partial(score_images, load_network(args.model)), FaceDetector(args.teachers)
    settings = read_options(args, Settings)
    _print_lines(
        compare_selections(score, args.people, args.lfw, detector, args.ruined, settings, args.seeds)
    )


def _print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        print(line, flush=True)
