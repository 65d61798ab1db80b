"""Renders planned mosaics as RGB in [0, 1], [N, 3, side, side] in channels-last memory."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from .detect import PADDING_GREY
from .mosaic import MAX_GRID_SIZE, BatchPlan
from .photo_store import PhotoStore


class TileParameters(NamedTuple):
    """Scalars for one tile, or maps for a whole batch. (x, y) is in the mosaic, and (u, v) in the mipmap."""

    u_per_x: Tensor
    u_per_y: Tensor
    v_per_x: Tensor
    v_per_y: Tensor
    u_origin: Tensor
    v_origin: Tensor
    width: Tensor
    height: Tensor
    red_gain: Tensor
    green_gain: Tensor
    blue_gain: Tensor
    tone_bias: Tensor
    saturation: Tensor
    noise_deviation: Tensor
    occluder_u: Tensor
    occluder_v: Tensor
    occluder_radius_u: Tensor
    occluder_radius_v: Tensor
    occluder_red: Tensor
    occluder_green: Tensor
    occluder_blue: Tensor
    pleat_amplitude: Tensor
    pattern_amplitude: Tensor

    def map_to_mipmap(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        return (
            self.u_per_x * x + (self.u_per_y * y + self.u_origin),
            self.v_per_x * x + (self.v_per_y * y + self.v_origin),
        )


class Renderer:
    """Holds one partition of the store on the device, and loads another when a plan needs it."""

    def __init__(self, store: PhotoStore, device: torch.device, compile_shading: bool = False) -> None:
        self.store, self.device, self.partition_index = store, device, -1
        self.pixels = torch.empty(store.pixel_count, 3, dtype=torch.uint8, device=device)
        self.render_function: Callable[..., Tensor] = render_by_tile
        if device.type != "cpu":
            self.render_function = torch.compile(render_by_pixel, dynamic=False)
        elif compile_shading:
            self.render_function = partial(render_by_tile, shade=torch.compile(_shade_tile, dynamic=True))

    def render_batch(self, plan: BatchPlan) -> Tensor:
        if plan.partition_index != self.partition_index:
            self.store.load_partition(plan.partition_index, self.pixels)
            self.partition_index = plan.partition_index
        generator = torch.Generator(self.device).manual_seed(plan.noise_seed)
        noise = torch.randn(plan.side, plan.side, generator=generator, device=self.device)
        edges, offsets, tiles = (values.to(self.device, non_blocking=True) for values in plan[:3])
        return self.render_function(self.pixels, edges, offsets, tiles, noise).permute(0, 3, 1, 2)


def _draw_occluder(rgb: Sequence[Tensor], tile: TileParameters, u: Tensor, v: Tensor) -> list[Tensor]:
    across = ((u - tile.occluder_u) / tile.occluder_radius_u).clamp(-2, 2)
    down = ((v - tile.occluder_v) / tile.occluder_radius_v).clamp(-2, 2)
    # A superellipse that narrows towards the chin.
    depth = 1 - (across.abs() * (1 + 0.18 * down)) ** 3 - down.abs() ** 3
    # The edge is about one mipmap pixel wide, and so no sharper than the photo.
    opacity = (depth * tile.occluder_radius_v / 3).clamp(0, 1)
    texture = (9 * down + 3 * across**2).sin() * (
        tile.pleat_amplitude + tile.pattern_amplitude * (11 * across).sin()
    )
    shading = 1 - 0.25 * across**2 + texture
    colour = tile.occluder_red, tile.occluder_green, tile.occluder_blue
    return [plane + opacity * (one * shading - plane) for one, plane in zip(colour, rgb, strict=True)]


def _apply_lighting(
    rgb: Sequence[Tensor], tile: TileParameters, u: Tensor, v: Tensor, noise: Tensor
) -> list[Tensor]:
    """Also fills what lies outside the photo with the padding's grey."""
    gains = tile.red_gain, tile.green_gain, tile.blue_gain
    rgb = [gain * plane for gain, plane in zip(gains, rgb, strict=True)]
    luma, noise = 0.3 * rgb[0] + 0.59 * rgb[1] + 0.11 * rgb[2], tile.noise_deviation * noise
    rgb = [(luma + tile.saturation * (plane - luma)).clamp(0, 1) for plane in rgb]
    # Schlick's bias curve resembles a gamma curve, and costs one division. 0.5 becomes 1 / (1 + tone_bias).
    rgb = [plane / (plane + tile.tone_bias * (1 - plane)) + noise for plane in rgb]
    is_inside = (u >= 0) & (u <= tile.width) & (v >= 0) & (v <= tile.height)
    return [torch.where(is_inside, plane.clamp(0, 1), PADDING_GREY / 255) for plane in rgb]


def render_by_pixel(pixels: Tensor, edges: Tensor, offsets: Tensor, tiles: Tensor, noise: Tensor) -> Tensor:
    """For a GPU: torch.compile fuses this into one kernel."""
    axis = torch.arange(len(noise), device=pixels.device)
    cells = (axis[:, None] >= edges[:, :, None, :]).sum(3)
    first_tiles = torch.arange(len(tiles), device=pixels.device)[:, None, None] * MAX_GRID_SIZE**2
    tile_indices = first_tiles + cells[:, 1, :, None] * MAX_GRID_SIZE + cells[:, 0, None, :]
    tile = TileParameters(*[column[tile_indices] for column in tiles.flatten(0, 1).unbind(1)])
    offset = offsets.flatten()[tile_indices]
    u, v = tile.map_to_mipmap(axis + 0.5, axis[:, None] + 0.5)
    left, top, rgb = (u - 0.5).floor(), (v - 0.5).floor(), [torch.zeros_like(u)] * 3
    for column, row in ((left, top), (left + 1, top), (left, top + 1), (left + 1, top + 1)):
        weight = (1 - (u - 0.5 - column).abs()) * (1 - (v - 0.5 - row).abs()) / 255
        column, row = column.clamp(min=0).minimum(tile.width - 1), row.clamp(min=0).minimum(tile.height - 1)
        index = offset + row.long() * tile.width.long() + column.long()
        rgb = [total + weight * pixels[:, channel][index] for channel, total in enumerate(rgb)]
    return torch.stack(_apply_lighting(_draw_occluder(rgb, tile, u, v), tile, u, v, noise), -1)


def _shade_tile(
    planes: Sequence[Tensor], parameters: Tensor, x: Tensor, y: Tensor, noise: Tensor, has_occluder: bool
) -> list[Tensor]:
    tile = TileParameters(*parameters)
    u, v = tile.map_to_mipmap(x, y[:, None])
    rgb = [plane * (1 / 255) for plane in planes]
    return _apply_lighting(_draw_occluder(rgb, tile, u, v) if has_occluder else rgb, tile, u, v, noise)


def render_by_tile(
    pixels: Tensor,
    edges: Tensor,
    offsets: Tensor,
    tiles: Tensor,
    noise: Tensor,
    shade: Callable[..., list[Tensor]] = _shade_tile,
) -> Tensor:
    """For a CPU, where OpenCV's sampling is many times faster than gathering."""
    side = len(noise)
    images, axis = np.empty((len(tiles), side, side, 3), np.float32), torch.arange(side) + 0.5
    for index, row, column in np.ndindex(len(tiles), MAX_GRID_SIZE, MAX_GRID_SIZE):
        xs, ys = ([0, *inner, side] for inner in edges[index].tolist())
        columns, rows = slice(*xs[column : column + 2]), slice(*ys[row : row + 2])
        if columns.start == columns.stop or rows.start == rows.stop:
            continue
        parameters = tiles[index, row * MAX_GRID_SIZE + column]
        tile, offset = TileParameters(*parameters.numpy()), int(offsets[index, row * MAX_GRID_SIZE + column])
        shape = int(tile.height), int(tile.width), 3
        mipmap = pixels[offset : offset + shape[0] * shape[1]].numpy().reshape(shape)
        # OpenCV puts pixel centres at integers.
        u, v = tile.map_to_mipmap(columns.start + 0.5, rows.start + 0.5)
        matrix = np.array([[tile.u_per_x, tile.u_per_y, u - 0.5], [tile.v_per_x, tile.v_per_y, v - 0.5]])
        output = images[index, rows, columns]
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        sampled = cv2.warpAffine(mipmap, matrix, output.shape[1::-1], None, flags, cv2.BORDER_REPLICATE)
        planes = [torch.from_numpy(plane) for plane in cv2.split(sampled)]
        inputs = (values.clone() for values in (parameters, axis[columns], axis[rows], noise[rows, columns]))
        has_occluder = bool(tile.occluder_u + 2 * tile.occluder_radius_u > 0)  # An absent one is far outside.
        cv2.merge([plane.numpy() for plane in shade(planes, *inputs, has_occluder)], output)
    return torch.from_numpy(images)
