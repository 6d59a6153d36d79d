"""Faults that users of other runtimes have met, most of them silent."""

import numpy as np

from .expect import Broken, Case, gives, lists, refuses
from .models import Graph, conv, darknet_cfg, darknet_weights, declare, f32, i64, noise, sigmoid, store_outside

INT64_MIN, INT64_MAX = -(2**63), 2**63 - 1


def edge_linear_resize_coordinates():
    rows = {"half_pixel": [0, 0.25, 0.75, 1], "asymmetric": [0, 0.5, 1, 1], "align_corners": [0, 1 / 3, 2 / 3, 1]}
    g = Graph()
    g.input("x", [1, 1, 1, 2])
    ys = [g.Resize("x", "", "", [1, 1, 1, 4], mode="linear", coordinate_transformation_mode=mode) for mode in rows]
    return Case(g.model(*ys), [gives({"x": f32([[[[0, 1]]]])}, *(f32([[[row]]]) for row in rows.values()))])


def edge_ceil_mode_has_no_window_of_padding_only():
    window = {"kernel_shape": [2], "strides": [2], "pads": [1, 1], "ceil_mode": 1}
    g = Graph()
    g.input("x", [1, 1, 5])
    model = g.model(g.MaxPool("x", **window), g.AveragePool("x", count_include_pad=0, **window), opset=22)
    return Case(model, [gives({"x": f32([[[1, 2, 3, 4, 5]]])}, f32([[[1, 3, 5]]]), f32([[[1, 2.5, 4.5]]]))])


def edge_if_branches_differ_in_rank():
    """How PyTorch exports `x.squeeze(1)`."""

    def model(columns):
        g = Graph()
        x = g.input("x", ["rows", columns])
        squeeze, keep = Graph(g), Graph(g)
        is_one = g.Equal(g.Gather(g.Shape(x), 1), 1)
        return g.model(
            g.If(is_one, then_branch=squeeze.graph(squeeze.Squeeze(x, [1])), else_branch=keep.graph(keep.Identity(x)))
        )

    narrow, wide = noise(3, 1), noise(3, 2)
    yield "static", Case(model(1), [gives({"x": narrow}, narrow[:, 0])])
    yield "dynamic", Case(model("columns"), [gives({"x": narrow}, narrow[:, 0]), gives({"x": wide}, wide)])


def edge_maximum_of_no_boxes():
    boxes = f32(range(20)).reshape(5, 4)
    g = Graph()
    found = g.Squeeze(g.NonZero(g.Greater(g.input("scores", [5]), 0.5)), [0])
    rows = g.Gather(g.input("boxes", [5, 4]), found)
    largest = g.ReduceMax(rows, keepdims=0)
    steps = [
        gives({"scores": f32([0] * 5), "boxes": boxes}, boxes[:0], f32(-np.inf)),
        gives({"scores": f32([0.9, 0, 0.7, 0, 0]), "boxes": boxes}, boxes[[0, 2]] + 11, f32(11)),
    ]
    return Case(g.model(g.Add(rows, largest), largest), steps)


def edge_efficient_nms_unused_rows_are_zero():
    g = Graph()
    outputs = {"num_dets": np.int32, "det_boxes": np.float32, "det_scores": np.float32, "det_classes": np.int32}
    g.EfficientNMS_TRT(
        g.input("boxes", [2, 3, 4]),
        g.input("scores", [2, 3, 2]),
        out=list(outputs),
        domain="TRT",
        plugin_version="1",
        score_threshold=0.25,
        iou_threshold=0.45,
        max_output_boxes=4,
        background_class=-1,
        score_activation=0,
        box_coding=0,
    )
    for name, dtype in outputs.items():
        g.output(name, dtype)

    a, b, c, none = [1, 2, 11, 12], [20, 21, 30, 31], [40, 41, 50, 51], [0] * 4
    boxes, scores = f32([[a, b, c]] * 2), f32([[[0.8, 0.1], [0.1, 0.9], [0.1, 0.1]], [[0.1, 0.1]] * 3])
    expected = [
        np.int32([[2], [0]]),
        f32([[b, a, none, none], [none] * 4]),
        f32([[0.9, 0.8, 0, 0], none]),
        np.int32([[1, 0, 0, 0], none]),
    ]
    steps = [
        gives({"boxes": boxes, "scores": scores[order]}, *(e[order] for e in expected)) for order in ([0, 1], [1, 0])
    ]
    return Case(g.model(opset=12), steps)


def edge_layer_norm_square_overflows_fp16():
    g = Graph()
    x = g.input("x", [1, 4])
    centred = g.Sub(x, g.ReduceMean(x, axes=[-1]))
    y = g.Div(centred, g.Sqrt(g.Add(g.ReduceMean(g.Pow(centred, 2.0), axes=[-1]), 1e-5)))
    step = gives({x: f32([[300, -300, 300, -300]])}, f32([[1, -1, 1, -1]]), atol=1e-3)
    return Case(g.model(y, opset=11), [step], flags=("--precision", "fp16"))


def edge_slice_clamps():
    for variant, start, end, step, expected in [
        ("backward_to_int64_min", -1, INT64_MIN, -1, [4, 3, 2, 1]),
        ("backward_to_int64_max", -1, INT64_MAX, -1, []),
        ("forward_to_int64_max", 1, INT64_MAX, 1, [2, 3, 4]),
        ("a_huge_step", 0, 4, 2**40, [1]),
    ]:
        g = Graph()
        y = g.Slice(g.input("x", [4]), [start], [end], [0], [step])
        yield variant, Case(g.model(y), [gives({"x": f32([1, 2, 3, 4])}, f32(expected))])


def edge_external_weights():
    x, w, bias = noise(2, 8), noise(8, 4, seed=1), noise(4, seed=2)
    g = Graph()
    model = g.model(g.Add(g.MatMul(g.input("x", x.shape), g.constant(w, "fc.weight")), g.constant(bias, "fc.bias")))
    first, second = model.graph.initializer
    stored = store_outside(first, "w.bin").ljust(4096, b"\0") + store_outside(second, "w.bin", 4096)
    steps = [gives({"x": x}, x @ w + bias)]
    yield "from_the_same_folder", Case(model, steps, files={"w.bin": stored}, by_bare_name=True)
    yield "from_another_folder", Case(model, steps, files={"w.bin": stored})
    yield "cut_short", Broken(model, ["fc.bias", "w.bin"], {"x": x}, files={"w.bin": stored[:-4]})


def edge_initializers_listed_as_inputs():
    """IR version 3 lists every initializer among the inputs of its graph, in a branch too."""
    x, w, bias = noise(1, 2, 4, 4), noise(3, 2, 3, 3, seed=1), noise(3, seed=2)

    def flat_conv(g, prefix, scale):
        values = {f"{prefix}.weight": w * scale, f"{prefix}.bias": bias * scale, f"{prefix}.shape": i64([1, 12])}
        weight, offset, shape = (g.constant(value, name) for name, value in values.items())
        g.inputs += [declare(name, value.dtype, value.shape) for name, value in values.items()]
        return g.Reshape(g.Conv("x", weight, offset), shape, out=f"{prefix}.out")

    g = Graph()
    g.input("x", x.shape)
    g.input("twice", [], bool)
    outer = flat_conv(g, "outer", 1)
    then, otherwise = Graph(g), Graph(g)
    branches = {
        "then_branch": then.graph(flat_conv(then, "inner", 2)),
        "else_branch": otherwise.graph(otherwise.Neg(outer)),
    }
    model = g.model(outer, g.If("twice", out="chosen", **branches), opset=8, ir_version=3)
    y = conv(x, w, bias).reshape(1, 12)
    steps = [
        lists(["x", "twice"], [outer, "chosen"]),
        gives({"x": x, "twice": np.array(True)}, y, 2 * y),
        gives({"x": x, "twice": np.array(False)}, y, -y),
    ]
    return Case(model, steps)


def edge_scatter_leaves_its_source_alone():
    """`y[..., 0:2] = ...` exports as ScatterND, and the tensor it starts from is an output too."""
    x = noise(1, 3, 2, 2, 6)
    indices = i64(np.moveaxis(np.indices(x.shape), 0, -1))
    g = Graph()
    y = g.Sigmoid(g.input("x", x.shape))
    z = g.ScatterND(y, indices[..., 0:2, :], g.Sub(g.Mul(g.Slice(y, [0], [2], [4]), 2.0), 0.5))
    z = g.ScatterND(z, indices[..., 2:4, :], g.Pow(g.Mul(g.Slice(z, [2], [4], [4]), 2.0), 2.0))
    s = sigmoid(x)
    decoded = np.concatenate([2 * s[..., :2] - 0.5, (2 * s[..., 2:4]) ** 2, s[..., 4:]], -1)
    return Case(g.model(z, y, opset=12), [gives({"x": x}, decoded, s)])


def edge_odd_tensor_names():
    names = ["onnx::Conv_1", "image:0", 'a b/é"']
    g = Graph()
    a, b, c = (g.input(name, ["rows", 3]) for name in names)
    model = g.model(g.Sub(g.Mul(a, b), c, out="scores/out:0"))
    profile = []
    for flag, rows in [("--min-shape", 1), ("--shape", 2), ("--max-shape", 4)]:
        profile += [part for name in names for part in (flag, f"{name}:{rows}x3")]
    p, q, r = noise(3, 2, 3)
    steps = [lists(names, ["scores/out:0"]), gives({a: p, b: q, c: r}, p * q - r)]
    yield "bind", Case(model, steps, flags=tuple(profile))
    yield "misspelt", Case(model, [refuses({a: p, "imgae:0": q, c: r}, "imgae:0", a, b)])


def edge_darknet_weight_count():
    """A grouped route halves the channels that the next layer has weights for: 248 + 30 floats in all."""
    cfg = darknet_cfg(
        "net width=6 height=4 channels=3",
        "convolutional batch_normalize=1 filters=8 size=3 stride=1 pad=1 activation=leaky",
        "route layers=-1 groups=2 group_id=1",
        "convolutional filters=6 size=1 stride=1 pad=1 activation=linear",
    )
    x, (beta, gamma, mean), variance = noise(1, 3, 4, 6), noise(3, 8, 1, 1, seed=1), noise(8, 1, 1, seed=2) + 1.5
    w1, bias, w2 = noise(8, 3, 3, 3, seed=3), noise(6, seed=4), noise(6, 4, 1, 1, seed=5)
    values = [beta, gamma, mean, variance, w1, bias, w2]
    normal = gamma * (conv(x, w1, pad=1) - mean) / np.sqrt(variance + 1e-5) + beta
    steps = [gives(x, conv(np.maximum(normal, 0.1 * normal)[:, 4:], w2, bias))]
    exact = darknet_weights(*values)
    yield "exact", Case(cfg, steps, "net.cfg", {"net.weights": exact})
    yield (
        "exact_with_old_header",
        Case(cfg, steps, "net.cfg", {"net.weights": darknet_weights(*values, old_header=True)}),
    )
    for variant, count, weights in [("one_short", 277, exact[:-4]), ("one_over", 279, exact + bytes(4))]:
        words = [{n, 4 * n, 4 * n + 20} for n in (278, count)]  # In floats, in bytes, or as the size of the file.
        yield variant, Broken(cfg, words, {"input": x}, "net.cfg", {"net.weights": weights})


def edge_softmax_axis():
    """Before opset 13, everything from the axis onwards is one row, and the default axis is 1."""
    x = noise(2, 3, 4) * 3
    for opset, given, default in [(11, (1, 2), (1, 2)), (13, 1, 2)]:
        g = Graph()
        g.input("x", x.shape)
        model = g.model(g.Softmax("x", axis=1), g.Softmax("x"), opset=opset)
        expected = [np.exp(x) / np.exp(x).sum(axes, keepdims=True) for axes in (given, default)]
        yield f"at_opset_{opset}", Case(model, [gives({"x": x}, *expected)])


def edge_residual_is_a_slice_of_a_concat():
    """YOLOv8's C2f block: the tensor that is added is half of a Split, and also a part of the Concat."""
    x, w0, w1 = noise(2, 16, 9, 11), noise(64, 16, 1, 1, seed=1) / 2, noise(32, 32, 3, 3, seed=2) / 8
    w2 = noise(32, 96, 1, 1, seed=3) / 8
    g = Graph()
    a, b = g.Split(g.Conv(g.input("x", x.shape), w0), axis=1, out=["a", "b"])
    c = g.Conv(b, w1, pads=[1] * 4)
    model = g.model(g.Conv(g.Concat(a, b, g.Add(b, g.Mul(c, g.Sigmoid(c))), axis=1), w2))
    a, b = np.split(conv(x, w0), 2, 1)
    c = conv(b, w1, pad=1)
    y = conv(np.concatenate([a, b, b + c * sigmoid(c)], 1), w2)
    yield "fp32", Case(model, [gives({"x": x}, y)])
    yield "fp16", Case(model, [gives({"x": x}, y, rtol=1e-2, atol=1e-2)], flags=("--precision", "fp16"))


def edge_zero_padding_wins_a_max_pool():
    g = Graph()
    y = g.MaxPool(g.Pad(g.input("x", [1, 1, 3, 3]), [0, 0, 1, 1, 0, 0, 1, 1]), kernel_shape=[3, 3])
    x = -f32(range(1, 10)).reshape(1, 1, 3, 3)
    return Case(g.model(y), [gives({"x": x}, f32([[[[0, 0, 0], [0, -1, 0], [0, 0, 0]]]]))])


def edge_engine_behind_a_json_header():
    """As ultralytics saves it: the length of the header, the header, then the engine."""
    header = b'{"task": "detect", "names": {"0": "cat"}}'
    g = Graph()
    model = g.model(g.Relu(g.input("x", [2])))
    step = gives({"x": f32([-1, 2])}, f32([0, 2]))
    return Case(model, [step], spoil_engine=lambda engine: len(header).to_bytes(4, "little") + header + engine)
