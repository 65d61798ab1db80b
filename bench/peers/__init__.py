"""Benchmarks snellen against general runtimes. Run `python -m bench.peers` at the repository's root."""

import os

# Both runtimes report usage unless told not to, and read these as they are imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
# NumPy's BLAS would otherwise start spinning threads in every worker.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
