"""What the tests of simplifying and editing share."""

import numpy as np
from onnx import helper, parser

from oracle import session_of


def model_of(graph, opset=13, opsets=None):
    imports = ", ".join(filter(None, [f'"" : {opset}', opsets]))
    model = parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> net {graph}")
    for node in model.graph.node:
        if not node.domain:
            node.ClearField("domain")  # As exporters leave it.
    return model


def ops_of(model):
    return [node.op_type for node in model.graph.node]


def declared(info):
    return [x.dim_value if x.HasField("dim_value") else x.dim_param for x in info.type.tensor_type.shape.dim]


def outputs_of(model, feed):
    return session_of(model.SerializeToString()).run(None, feed)


def random_feed(model, least=2):
    """The axes that vary get the extents `least`, `least` + 1 and so on."""
    random = np.random.default_rng(least)
    feed = {}
    for info in model.graph.input:
        shape = [least + axis if isinstance(x, str) else x for axis, x in enumerate(declared(info))]
        dtype = helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type)
        feed[info.name] = (random.random(shape) * 9).astype(dtype)
    return feed
