"""Test images. The engine reads them as BMP, because JPEG decoders differ in their last bit."""

import cv2
import numpy as np


def read_rgb(path):
    return cv2.imread(str(path), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)


def write_bmps(directory, images):
    paths = [directory / f"{index:04}.bmp" for index in range(len(images))]
    for path, rgb in zip(paths, images, strict=True):
        assert cv2.imwrite(str(path), rgb[..., ::-1])
    return paths


def make_noise(width, height, seed):
    """Multi-octave noise, so that the deep layers also see structure."""
    random = np.random.default_rng(seed)
    octaves = (random.normal(size=(height // size + 2, width // size + 2, 3)) for size in (2, 8, 32, 96))
    return (
        (128 + 32 * sum(cv2.resize(octave, (width, height)) for octave in octaves))
        .clip(0, 255)
        .astype(np.uint8)
    )


def make_extreme_images(width, height):
    """Black, white, the saturated colours, noise of two kinds, and the finest chequerboard."""
    random, shape = np.random.default_rng(0), (height, width, 3)
    flat = [np.broadcast_to(255 * np.array(colour), shape) for colour in np.ndindex(2, 2, 2)]
    noise = [random.integers(256, size=shape), 255 * random.integers(2, size=shape)]
    chequer = np.broadcast_to(255 * (np.indices((height, width)).sum(axis=0) % 2)[..., None], shape)
    return [np.ascontiguousarray(image, np.uint8) for image in (*flat, *noise, chequer)]
