"""Tiny models for the tests of the APIs, as bytes."""

import numpy as np
import onnx.parser
from onnx import numpy_helper


def model(graph, **weights):
    proto = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17, "com.example": 1]> g {graph}')
    proto.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in weights.items())
    return proto.SerializeToString()


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def convolutions(w=None):
    graph = """(float[batch,8,6,6] x) => (float[batch,8,4,4] y) {
        a = Conv(x, w)
        b = Relu(a)
        y = Conv(b, v)
    }"""
    return model(graph, w=noise(8, 8, 3, 3, seed=1) if w is None else w, v=noise(8, 8, 1, 1, seed=2))


ADD = model("(float[n,m] a, float[n,m] b) => (float[n,m] sum, float[n,m] neg) { sum = Add(a, b) \n neg = Neg(a) }")


def positives(declared):
    """Its first output's size depends on the data."""
    return model(f"""(float[n] x) => (float[{declared}] kept, float[n] same) {{
        zero = Constant <value = float {{0}}> ()
        mask = Greater(x, zero)
        kept = Compress(x, mask)
        same = Identity(x)
    }}""")
