"""A small detector for the tests of what stands in for TensorRT."""

import numpy as np
import onnxruntime
from onnx import numpy_helper, parser

TENSORRT_ENGINE = b"ftrt" + bytes(60)


def strided_detector(shape="batch, 3, height, width", seed=0):
    """As in a YOLO, its Concat needs sides that are multiples of its stride, 4."""
    model = parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 13]>
        detector (float[{shape}] images) => (float[?, ?, 10] output0)
        <float[4] twice = {{1, 1, 2, 2}}, int64[3] rows = {{0, 10, -1}}> {{
            stem = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(images, stem_weight)
            fine = Relu(stem)
            coarse = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(fine)
            wide = Resize(coarse, , twice)
            both = Concat<axis = 1>(fine, wide)
            head = Conv(both, head_weight, head_bias)
            flat = Reshape(head, rows)
            boxes = Transpose<perm = [0, 2, 1]>(flat)
            output0 = Sigmoid(boxes)
        }}""")
    model.graph.node[0].name = 'the "stem"'
    random = np.random.default_rng(seed)
    for name, size in {"stem_weight": (8, 3, 3, 3), "head_weight": (10, 16, 1, 1), "head_bias": (10,)}.items():
        model.graph.initializer.append(numpy_helper.from_array(random.normal(0, 0.3, size).astype("f"), name))
    return model


def picture(batch, height, width, seed=0):
    return np.random.default_rng(seed).random((batch, 3, height, width), dtype="f")


def expected_of(images, model=None):
    session = onnxruntime.InferenceSession((model or strided_detector()).SerializeToString())
    return session.run(None, {"images": images})[0]
