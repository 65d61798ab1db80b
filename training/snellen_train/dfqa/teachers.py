"""The pretrained models that label faces."""

import copy
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from ..onnx_teacher import load_teacher
from .crops import ALIGNED_SIZE, CANVAS_CROP, CANVAS_SIZE
from .lightqnet import INPUT_SIZE as LIGHTQNET_INPUT_SIZE
from .lightqnet import LightQNet
from .network import ANGLE_UNIT, Dfqa, normalise_images
from .tensors import get_constant, resize_images

ONNX_TEACHERS = ("ediffiqa-tiny.onnx", "mobilefacenet.onnx", "sface.onnx", "head-pose.onnx")
TEACHER_FILES = (*ONNX_TEACHERS, "lightqnet.pb", "yunet.onnx")
# eDifFIQA and SFace, which take three quarters of the time on a CPU.
SLOW_COLUMNS = [0, 2]
POSE_INPUT_SIZE = 60
# Fitted to squares of 1.15 times YuNet's boxes on canvases: the box moves against the nose by this factor.
BOX_SHIFT, BOX_CENTRE_Y, BOX_SIZES = 1.8, 107, (130, 144)


class Teachers:
    """The teachers that run on `device`. A trained DFQA, `start`, is one of them."""

    def __init__(self, directory: Path, start: Dfqa | None, device: str) -> None:
        self.ediffiqa, self.mobilefacenet, self.sface, self.head_pose = (
            load_teacher(directory / name, device) for name in ONNX_TEACHERS
        )
        self.lightqnet = LightQNet(directory / "lightqnet.pb").to(device)
        self.start = None if start is None else copy.deepcopy(start).to(device)
        self.device = device

    @torch.no_grad()
    def score_canvases(self, canvases: Tensor, is_quick: bool = False) -> tuple[Tensor, Tensor]:
        """Returns scores [N, 5], and both recognisers' embeddings, concatenated to a unit vector.

        The columns are eDifFIQA, the lengths of MobileFaceNet's and SFace's embeddings, LightQNet, and
        `start` or 0. `is_quick` skips eDifFIQA and SFace: their columns are NaN, and the embeddings are
        MobileFaceNet's part alone.
        """
        crops = canvases[CANVAS_CROP]
        aligned = resize_images(crops, ALIGNED_SIZE)
        embeddings = [self.mobilefacenet(normalise_images(aligned))[0]]
        ediffiqa = sface_length = crops.new_zeros(len(crops))
        if not is_quick:
            embeddings.append(self.sface(255 * aligned)[0])
            ediffiqa, sface_length = self.ediffiqa(2 * aligned - 1)[0][:, 0], embeddings[1].norm(dim=1)
        scores = [ediffiqa, embeddings[0].norm(dim=1), sface_length]
        reduced = (255 * resize_images(aligned, LIGHTQNET_INPUT_SIZE) - 128) / 128
        with torch.autocast(crops.device.type, torch.float16, enabled=crops.is_cuda):
            scores.append(self.lightqnet(reduced.contiguous(memory_format=torch.channels_last)))
        if self.start is None:
            scores.append(torch.zeros_like(scores[0]))
        else:
            with torch.autocast(crops.device.type, torch.float16, enabled=crops.is_cuda):
                features = self.start.extract_features(normalise_images(crops))
            scores.append(self.start.fuse_heads(features).mean((1, 2)).clamp(0, 1))
        unit = torch.cat([functional.normalize(one) for one in embeddings], 1) / len(embeddings) ** 0.5
        # Float16 may overflow on an image that is nothing like a face.
        columns = torch.stack(scores, 1).nan_to_num(0, 0, 0)
        if is_quick:
            columns[:, SLOW_COLUMNS] = torch.nan
        return columns, unit.nan_to_num(0, 0, 0)

    def estimate_pose(self, canvases: Tensor, landmarks: Tensor) -> Tensor:
        """Returns yaw and pitch in the network's units, averaged over two crops and their mirror images."""
        # The teacher expects a detector's box. On a crop centred on the landmarks it gives half the yaw.
        centre_x = (CANVAS_SIZE / 2 - BOX_SHIFT * (landmarks[:, 2, 0] - CANVAS_SIZE / 2)).view(-1, 1, 1)
        axis = (torch.arange(2 * POSE_INPUT_SIZE, device=canvases.device) + 0.5) / (2 * POSE_INPUT_SIZE) - 0.5
        poses = []
        for size in BOX_SIZES:
            points = torch.broadcast_tensors(centre_x + size * axis, BOX_CENTRE_Y + size * axis[:, None])
            grid = torch.stack(points, 3) * (2 / CANVAS_SIZE) - 1
            crops = functional.grid_sample(canvases, grid, padding_mode="border", align_corners=False)
            bgr = 255 * functional.avg_pool2d(crops, 2).flip(1)
            mirrored = self.head_pose(bgr.flip(3))[0] * get_constant((-1, 1, -1), bgr.device)
            poses += [self.head_pose(bgr)[0], mirrored]
        return torch.stack(poses).mean(0)[:, :2] / ANGLE_UNIT
