"""The task-aligned detection loss, on padded labels. It never waits for the device.

A slot is one anchor of one cell. Slots are ordered by level, row, column and anchor.
"""

from functools import lru_cache

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from .detect import decode_boxes, decode_landmarks
from .label_table import CLASS, HAS_LANDMARKS, LANDMARKS, ROLE, Role
from .layout import Layout

SLOTS_PER_OBJECT, MAX_ANCHOR_RATIO = 10, 3.3
# Only this many of an image's most confident slots are tested against its ignored labels.
TESTED_SLOT_COUNT = 512
BOX_WEIGHT, CLASS_WEIGHT, LANDMARK_WEIGHT = 2.5, 0.5, 10.0
# Landmark errors are relative to the box's size or to this many pixels, since small faces have noisy labels.
MIN_LANDMARK_SCALE = 32
# Added to the sum of the targets, so that a batch with few objects has a bounded loss.
MIN_NORMALIZER = 20


def compute_loss(maps: list[Tensor], objects: Tensor, ignored: Tensor, layout: Layout) -> Tensor:
    """The box, objectness, class and landmark terms. The maps are square, and the labels a BatchPlan's."""
    anchor_count, sides = layout.anchors_per_head, tuple(one.shape[2] for one in maps)
    by_slot = (len(objects), -1, maps[0].shape[1] // anchor_count)
    outputs = torch.cat([one.permute(0, 2, 3, 1).reshape(by_slot) for one in maps], 1)
    slots, logits = _make_slots(layout, sides, outputs.device), outputs[..., 4].float()
    class_columns = slice(5, 5 + len(layout.class_names))
    labels = objects[:, :, None]
    classes = (
        labels[..., CLASS, None] == torch.arange(len(layout.class_names), device=logits.device)
    ).float()
    sizes = (labels[..., 2:4] - labels[..., :2]).clamp(min=1e-3)

    with torch.no_grad():
        candidates = _find_candidates(objects, layout, sides)
        rows, priors = _gather_slots(outputs, candidates), slots[candidates]
        iou = _compute_iou(_decode_slots(rows, priors), labels)
        ratios = (sizes / priors[..., 2:4]).log().abs().amax(3).exp()
        fits_anchor = ratios <= (1.2 * ratios.amin(2, keepdim=True)).clamp(min=MAX_ANCHOR_RATIO)
        scores = rows[..., 4].sigmoid() * (rows[..., class_columns].sigmoid() * classes).sum(3)
        alignment, best = (scores.sqrt() * iou**4 * fits_anchor).topk(SLOTS_PER_OBJECT)
        assigned, iou = candidates.gather(2, best), iou.gather(2, best) * (alignment > 0)
        # The best-aligned slot learns to output its IoU. A slot that two objects claim serves the closer.
        targets = (alignment / (alignment[..., :1] + 1e-20)).sqrt() * iou.amax(2, keepdim=True)
        targets *= iou >= _scatter_max(logits, assigned, iou).gather(1, assigned.flatten(1)).view_as(iou)
        objectness = _scatter_max(logits, assigned, targets)

        tested = logits.topk(min(TESTED_SLOT_COUNT, logits.shape[1]), sorted=False).indices
        rows = _gather_slots(outputs, tested)
        is_exempt = _match_ignored(
            _decode_slots(rows, slots[tested]), rows[..., class_columns].argmax(2), ignored
        )
        weights = logits.sigmoid().sqrt() * torch.ones_like(logits).scatter(1, tested, 1 - is_exempt.float())
        weights = torch.where(objectness > 0, 1.0, weights)

    rows, priors = _gather_slots(outputs, assigned), slots[assigned]
    class_logits = rows[..., class_columns]
    terms = [
        BOX_WEIGHT * targets * _compute_distance_iou_loss(_decode_slots(rows, priors), labels),
        weights * cross_entropy(logits, objectness, reduction="none"),
        CLASS_WEIGHT
        * targets
        * cross_entropy(class_logits, classes.expand_as(class_logits), reduction="none").sum(3),
    ]
    if layout.has_landmarks:
        points = decode_landmarks(rows[..., class_columns.stop :], *priors.split(2, -1)).flatten(3)
        errors = (points - labels[..., LANDMARKS]).abs().mean(3) / sizes.mean(3).clamp(min=MIN_LANDMARK_SCALE)
        terms.append(LANDMARK_WEIGHT * targets * errors * labels[..., HAS_LANDMARKS])
    return torch.stack([term.sum() for term in terms]) / (targets.sum() + MIN_NORMALIZER)


@lru_cache
def _make_slots(layout: Layout, sides: tuple[int, ...], device: torch.device) -> Tensor:
    """Rows of column, row, anchor width, anchor height and stride."""
    anchors, levels = torch.tensor(layout.anchors).view(len(layout.levels), -1, 2), []
    for level, side, sizes in zip(layout.levels, sides, anchors, strict=False):
        row, column, anchor = torch.cartesian_prod(*(torch.arange(n) for n in (side, side, len(sizes)))).T
        levels.append(
            torch.column_stack([column, row, sizes[anchor], torch.full_like(row, layout.get_stride(level))])
        )
    return torch.cat(levels).float().to(device)


def _find_candidates(objects: Tensor, layout: Layout, sides: tuple[int, ...]) -> Tensor:
    """The slots of the four cells of each level that can reach an object's centre."""
    centres, anchor_count = (objects[..., :2] + objects[..., 2:4]) / 2, layout.anchors_per_head
    indices, offset, candidates = torch.arange(4 * anchor_count, device=objects.device), 0, []
    cells, anchors = indices // anchor_count, indices % anchor_count
    for level, side in zip(layout.levels, sides, strict=False):
        corners = (centres / layout.get_stride(level) - 0.5).floor().long()
        columns = (corners[..., :1] + cells % 2).clamp(0, side - 1)
        rows = (corners[..., 1:] + cells // 2).clamp(0, side - 1)
        candidates.append(offset + (rows * side + columns) * anchor_count + anchors)
        offset += side * side * anchor_count
    return torch.cat(candidates, 2)


def _match_ignored(boxes: Tensor, classes: Tensor, ignored: Tensor) -> Tensor:
    boxes, labels = boxes[:, :, None], ignored[:, None]
    is_inside = (labels[..., ROLE] == Role.REGION) & (
        _compute_intersection(boxes, labels) > 0.6 * _compute_area(boxes)
    )
    return (
        (is_inside | (_compute_iou(boxes, labels) > 0.35)) & (classes[..., None] == labels[..., CLASS])
    ).any(2)


def _gather_slots(outputs: Tensor, indices: Tensor) -> Tensor:
    rows = outputs.gather(1, indices.flatten(1)[..., None].expand(-1, -1, outputs.shape[2]))
    return rows.view(*indices.shape, -1).float()


def _scatter_max(like: Tensor, indices: Tensor, values: Tensor) -> Tensor:
    return torch.zeros_like(like).scatter_reduce(1, indices.flatten(1), values.flatten(1), "amax")


def _decode_slots(rows: Tensor, priors: Tensor) -> Tensor:
    return decode_boxes(rows[..., :4], *priors.split(2, -1))


def _compute_area(boxes: Tensor) -> Tensor:
    return (boxes[..., 2] - boxes[..., 0]).clamp(min=0) * (boxes[..., 3] - boxes[..., 1]).clamp(min=0)


def _compute_intersection(a: Tensor, b: Tensor) -> Tensor:
    return _compute_area(torch.cat([a[..., :2].maximum(b[..., :2]), a[..., 2:4].minimum(b[..., 2:4])], -1))


def _compute_iou(a: Tensor, b: Tensor) -> Tensor:
    intersection = _compute_intersection(a, b)
    return intersection / (_compute_area(a) + _compute_area(b) - intersection + 1e-6)


def _compute_distance_iou_loss(boxes: Tensor, labels: Tensor) -> Tensor:
    hull = boxes[..., 2:].maximum(labels[..., 2:4]) - boxes[..., :2].minimum(labels[..., :2])
    shift = (boxes[..., :2] + boxes[..., 2:] - labels[..., :2] - labels[..., 2:4]) / 2
    return 1 - _compute_iou(boxes, labels) + shift.square().sum(-1) / (hull.square().sum(-1) + 1e-6)
