"""ONNX Runtime as the judge of results."""

import numpy as np
import onnxruntime

# The largest relative L2 error that counts as right.
BOUNDS = {"fp32": 1e-4, "tf32": 1e-2, "fp16": 1e-2, "bf16": 8e-2, "int8": 0.3}


def session_of(model):
    """Of a path or a model's bytes. It has no rewrites, so that it cannot share a mistake with Planish's."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def relative_error(found, wanted):
    wanted = wanted.astype(np.float64)
    return float(np.sqrt(np.sum(np.square(found - wanted)) / max(np.sum(np.square(wanted)), 1e-60)))


def bound_for(precision, report):
    """A target that lacks a precision computes wider, and is held to what its report says."""
    return min(BOUNDS[precision], BOUNDS[report["precision"]])


def assert_agree(found, wanted, bound, label):
    """Each is a list of outputs."""
    types = [[f"{x.dtype}{list(x.shape)}" for x in outputs] for outputs in (found, wanted)]
    assert types[0] == types[1], f"{label}: the outputs are {types[0]}, not {types[1]}"
    for index, pair in enumerate(zip(found, wanted, strict=True)):
        error = relative_error(*pair)
        assert error <= bound, f"{label}: output {index} has a relative error of {error:.2e}"
