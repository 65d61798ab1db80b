"""ONNX Runtime's CPU provider."""

from pathlib import Path

import numpy as np
import onnxruntime as ort

from ..cache import make_cached
from ..workloads import Case
from . import Runner


def convert(case: Case, precision: str) -> Path:
    if precision == "fp32":
        return case.onnx
    return make_cached(case.directory / "onnxruntime-int8.onnx", lambda path: _quantise(case, path))


def load(case: Case, precision: str, threads: int, images: np.ndarray) -> Runner:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.add_free_dimension_override_by_name("height", images.shape[2])
    options.add_free_dimension_override_by_name("width", images.shape[3])
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    session = ort.InferenceSession(convert(case, precision), options, providers=["CPUExecutionProvider"])

    names = [output.name for output in session.get_outputs()]
    outputs = dict(zip(names, session.run(names, {"in0": images}), strict=True))
    binding = session.io_binding()
    binding.bind_cpu_input("in0", images)
    for name, array in outputs.items():
        binding.bind_output(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
    return Runner(lambda: session.run_with_iobinding(binding), outputs.__getitem__, images)


def _quantise(case: Case, path: Path) -> None:
    from onnxruntime import quantization

    class Samples(quantization.CalibrationDataReader):
        feeds = ({"in0": sample} for sample in np.load(case.calibration_inputs))

        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(self.feeds, None)

    optimised = path.with_name("optimised.onnx")
    quantization.quant_pre_process(case.onnx, optimised, skip_symbolic_shape=True)
    # Unsigned activations with signed weights are the pair that x86 multiplies natively.
    quantization.quantize_static(
        optimised,
        path,
        Samples(),
        quant_format=quantization.QuantFormat.QOperator,
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QInt8,
        per_channel=True,
        reduce_range=True,  # Without VNNI, 8-bit weights saturate. It costs no time.
    )
