"""ncnn, converted by pnnx."""

import shutil
import subprocess
from pathlib import Path

import ncnn
import numpy as np

from ..cache import make_cached
from ..workloads import Case
from . import Runner

_PACKED = 1  # Leaves an output in ncnn's own layout.


def convert(case: Case, precision: str) -> Path:
    return make_cached(case.get_sized_path(f"ncnn-{precision}"), lambda directory: _convert(case, directory))


def load(case: Case, precision: str, threads: int, images: np.ndarray) -> Runner:
    net = ncnn.Net()
    options = net.opt
    options.num_threads = threads
    options.use_vulkan_compute = False
    options.use_winograd_convolution = options.use_sgemm_convolution = options.use_packing_layout = True
    options.use_fp16_packed = options.use_fp16_storage = options.use_fp16_arithmetic = False
    options.use_bf16_storage = False
    directory = convert(case, precision)
    if net.load_param(str(directory / "model.ncnn.param")) or net.load_model(
        str(directory / "model.ncnn.bin")
    ):
        raise RuntimeError(f"ncnn cannot load {directory}")
    names = net.output_names()
    source = ncnn.Mat(images[0]).clone()

    extractor = net.create_extractor()

    def run() -> None:
        nonlocal extractor
        extractor.clear()
        extractor = net.create_extractor()
        extractor.input("in0", source)
        for name in names:
            extractor.extract(name, ncnn.Mat(), _PACKED)

    def get_output(name: str) -> np.ndarray:
        return np.array(extractor.extract(name)[1])[None]

    return Runner(run, get_output, np.asarray(source)[None])


def _convert(case: Case, directory: Path) -> None:
    import pnnx

    work = directory.with_name("work")
    work.mkdir()
    shutil.copyfile(case.onnx, work / "model.onnx")
    shape = ",".join(map(str, np.load(case.input, mmap_mode="r").shape))
    command = [pnnx.EXEC_PATH, "model.onnx", f"inputshape=[{shape}]", "fp16=0"]
    subprocess.run(command, cwd=work, check=True, capture_output=True)
    directory.mkdir()
    for name in ("model.ncnn.param", "model.ncnn.bin"):
        (work / name).replace(directory / name)
