"""What ONNX's own tests leave out (old opsets, rare attributes, other domains), against ONNX Runtime."""

import itertools
import re

import numpy as np
import pytest
from onnx import AttributeProto, TensorProto, helper

from cases.models import Graph, f32, i64, noise
from conformance import failures, save_case
from oracle import session_of

MICROSOFT = {"domain": "com.microsoft"}


class Known:
    """An operand that is stored in the model. Any other is an input, or None if it is left out."""

    def __init__(self, value):
        self.value = value


def finish(g, outputs, opset):
    g.outputs += [helper.make_empty_tensor_value_info(name) for name in outputs]
    return g.model(opset=opset, ir_version=10)


def single(op, *operands, opset=17, outputs=1, **attributes):
    """A model of one node, and a list of one feed."""
    g, feed, names = Graph(), {}, []
    for index, operand in enumerate(operands):
        if isinstance(operand, Known):
            names.append(g.constant(operand.value))
        else:
            names.append("" if operand is None else g.input(f"x{index}", operand.shape, operand.dtype))
            feed |= {} if operand is None else {names[-1]: operand}
    return finish(g, getattr(g, op)(*names, out=[f"y{i}" for i in range(outputs)], **attributes), opset), [feed]


def convolutions():
    for stride, dilation, kernel, pad, groups in itertools.product([1, 2, 3], [1, 2], [1, 2, 4], [0, 1], [1, 2]):
        window = {"strides": [stride, 2], "dilations": [dilation, 1], "pads": [pad, 0, 0, pad], "group": groups}
        operands = noise(2, 4, 5, 3), Known(noise(4, 3, kernel, 3, seed=1)), Known(noise(3 * groups, seed=2))
        yield single("ConvTranspose", *operands, output_padding=[stride - 1, 0], **window)
    for mode, kernel in itertools.product(["SAME_UPPER", "SAME_LOWER", "VALID"], [3, 4]):
        for op in ("Conv", "ConvTranspose"):
            yield single(op, noise(1, 2, 9), noise(2, 2, kernel, seed=1), strides=[2], auto_pad=mode)
        yield single("AveragePool", noise(1, 2, 9, 8), kernel_shape=[kernel, 2], strides=[2, 2], auto_pad=mode)
    for order in (0, 1):
        window = {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 0, 1, 1], "ceil_mode": 1}
        yield single("MaxPool", noise(2, 3, 6, 5), outputs=2, storage_order=order, **window)
    for activation, *parameters in (
        ("Relu",),
        ("Tanh",),
        ("Clip", -0.5, 1.0),
        ("LeakyRelu", 0.3),
        ("HardSigmoid", 0.4, 0.3),
    ):
        fused = {"activation": activation, "activation_params": parameters or None, "pads": [1] * 4, **MICROSOFT}
        operands = noise(2, 3, 5, 4), Known(noise(6, 3, 3, 3, seed=1)), Known(noise(6))
        yield single("FusedConv", *operands, **fused)
        yield single("FusedConv", *operands, noise(2, 6, 5, 4, seed=2), **fused)
    yield single("GlobalLpPool", noise(2, 3, 4, 5), p=3)
    yield single(
        "MaxRoiPool",
        noise(2, 3, 9, 8),
        f32([[1, 0, 2, 13, 15], [0, 5, 5, 30, 6]]),
        pooled_shape=[2, 3],
        spatial_scale=0.5,
    )
    regions = f32([[0, 2, 13, 15], [-9, 5, 30, 6], [3, 3, 3, 3]])
    for opset, ratio in itertools.product([10, 16], [0, 2]):
        sizes = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5, "sampling_ratio": ratio}
        yield single("RoiAlign", noise(2, 3, 9, 8), regions, i64([1, 0, 1]), opset=opset, **sizes)


def resizing():
    x = noise(1, 2, 5, 7)
    for mode, scales in itertools.product(["nearest", "linear"], [[2.0, 3.0], [1.5, 2.3], [0.7, 0.5]]):
        yield single("Resize", x, Known([1.0, 1.0, *scales]), opset=10, mode=mode)
        if scales[0] >= 1:
            yield single("Upsample", x, opset=7, mode=mode, scales=[1.0, 1.0, *scales])
    mappings = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
    for mapping, size in itertools.product(mappings, [[10, 21], [3, 4], [13, 2]]):
        operands = x, None, None, Known([1, 2, *size])
        for mode in ("linear", "cubic"):
            yield single("Resize", *operands, mode=mode, coordinate_transformation_mode=mapping)
        for rounding in ("floor", "round_prefer_floor"):
            yield single("Resize", *operands, nearest_mode=rounding, coordinate_transformation_mode=mapping)
    modes = itertools.product(["bilinear", "nearest", "bicubic"], ["zeros", "border", "reflection"], [0, 1])
    for mode, border, corners in modes:
        grid = noise(2, 3, 4, 2, seed=1) * 3
        yield single("GridSample", noise(2, 3, 5, 7), grid, mode=mode, padding_mode=border, align_corners=corners)


def layouts():
    x = noise(3, 4, 5)
    for mode in ("constant", "edge", "reflect"):
        yield single("Pad", x, Known([0, -1, 2, 1, 2, -1]), mode=mode)
        yield single("Pad", x, opset=7, pads=[1, 0, 2, 0, 3, 1], mode=mode)
    yield single("Slice", x, opset=9, starts=[1, -3], ends=[99, -1], axes=[0, 2])
    yield single("Slice", x, *map(Known, ([-1, 7], [-99, 0], [0, 2], [-2, -3])))
    yield single("Split", x, opset=11, outputs=2, axis=-1, split=[0, 5])
    yield single("Tile", x, i64([2, 0, 3]))
    yield single("ReduceSum", noise(2, 0, 3), Known([1]))
    yield single("TopK", np.round(x * 2), Known([3]), outputs=2, axis=1, largest=0)
    yield single("TopK", x, opset=9, outputs=2, k=2)
    yield single("Hardmax", x, opset=11, axis=1)
    yield single("NonZero", x > 0.3)
    yield single("NonZero", x > 2)
    yield single("Compress", x, np.zeros(4, bool), axis=1)
    yield single("Unique", np.round(noise(9, 2)), outputs=4, axis=0, sorted=0)
    yield single("GatherElements", x, i64(noise(2, 3, 2) * 4), axis=1)
    yield single("GatherND", x, i64(noise(3, 2, 1) * 4), batch_dims=1)
    yield single("ScatterND", x, Known([[0, -1], [2, 1]]), noise(2, 5, seed=1))
    yield single("ScatterElements", x, Known([[[0, 2]], [[-1, 1]]]), noise(2, 1, 2, seed=1), axis=1)


def matrices():
    for equation, *shapes in [
        ("bhid,bhjd->bhij", (2, 3, 4, 5), (2, 3, 6, 5)),
        ("...ij,...jk", (2, 1, 3, 4), (1, 5, 4, 2)),
        ("ij,jk,kl->li", (2, 3), (3, 4), (4, 5)),
        ("iij,k->kj", (3, 3, 2), (4,)),
        ("bmchw,bnmc->bmhwn", (2, 2, 3, 4, 2), (2, 5, 2, 3)),
        ("ba", (2, 3)),
    ]:
        yield single("Einsum", *(noise(*shape, seed=i) for i, shape in enumerate(shapes)), equation=equation)
    for a, b in [((4,), (2, 4, 3)), ((2, 3, 4), (4,)), ((4,), (4,)), ((3, 0), (0, 2))]:
        yield single("MatMul", noise(*a), noise(*b, seed=1))
    # Around the edges of the integer kernel's pieces: bytes at their extremes, then sums that float32 would round.
    extremes = [np.uint8(noise(*shape) > -0.9) * 255 for shape in [(2, 131, 700), (700, 67)]]
    yield single("MatMulInteger", extremes[0], Known(extremes[1]), None, Known(np.uint8(0)))
    yield single("MatMulInteger", extremes[0][:, :3], extremes[1][:, :5], np.uint8([200]), np.uint8([3]))
    yield single("MatMul", np.int32(noise(2, 1, 5, 300) * 3000), np.int32(noise(3, 300, 9, seed=1) * 3000))
    for activation in [
        "Relu",
        "Sigmoid",
        "Tanh",
        "Softplus",
        "Softsign",
        "LeakyRelu",
        "ThresholdedRelu",
        "Elu",
        "Selu",
        "HardSigmoid",
    ]:
        fused = {"activation_alpha": 0.3, "activation_beta": 0.4, "activation_gamma": 1.2, **MICROSOFT}
        yield single(
            "FusedGemm", noise(3, 4), Known(noise(5, 4)), noise(5), transB=1, alpha=0.7, activation=activation, **fused
        )
    yield single("Det", noise(3, 5, 5))
    yield single("FusedMatMul", noise(2, 4, 3), noise(4, 5), transA=1, alpha=0.5, **MICROSOFT)


def recurrences():
    for (op, gates), direction in itertools.product(
        [("RNN", 1), ("GRU", 3), ("LSTM", 4)], ["reverse", "bidirectional"]
    ):
        ways, states = (2 if direction == "bidirectional" else 1), (2 if op == "LSTM" else 1)
        shapes = [(ways, 5 * gates, 2), (ways, 5 * gates, 5), (ways, 10 * gates)]
        weights = [Known(noise(*shape, seed=i)) for i, shape in enumerate(shapes)]
        initial = [noise(ways, 3, 5, seed=i) for i in range(states)]
        operands = noise(4, 3, 2), *weights, np.int32([4, 1, 3]), *initial
        common = {"outputs": 1 + states, "hidden_size": 5, "direction": direction}
        yield single(op, *operands, **common)
        yield single(op, *operands, clip=0.4, **common)
        if op == "GRU":
            yield single(op, *operands, linear_before_reset=1, **common)
            named = {"activations": ["HardSigmoid", "Softsign"] * ways}
            yield single(op, *operands, activation_alpha=[0.3] * ways, activation_beta=[0.4] * ways, **named, **common)
        if op == "LSTM":
            yield single(op, *operands, noise(ways, 15), **common)
            yield single(op, *operands, input_forget=1, **common)


def transformers():
    x, gamma, beta = noise(2, 5, 8), Known(noise(8, seed=1)), Known(noise(8, seed=2))
    projection = x, Known(noise(8, 24, seed=3)), Known(noise(24, seed=4))
    padding = np.int32([[1, 1, 1, 0, 0], [1] * 5])
    for mask in (None, np.int32([3, 5]), np.int32([4, 5, 1, 0]), padding, np.int32(noise(2, 5, 5) > -0.7)):
        yield single("Attention", *projection, mask, num_heads=2, **MICROSOFT)
    yield single(
        "Attention", *projection, None, noise(2, 2, 2, 3, 4), outputs=2, num_heads=2, unidirectional=1, **MICROSOFT
    )
    yield single(
        "Attention",
        *projection,
        padding,
        None,
        noise(1, 2, 5, 5),
        num_heads=2,
        qkv_hidden_sizes=[6, 6, 12],
        **MICROSOFT,
    )
    yield single("MultiHeadAttention", x[:, :3], x, x * 2, Known(noise(24)), padding, num_heads=2, **MICROSOFT)
    yield single("SkipLayerNormalization", x, noise(2, 5, 8, seed=5), gamma, beta, Known(noise(8)), **MICROSOFT)
    yield single("SimplifiedLayerNormalization", x, gamma, epsilon=0.01)
    tables = [Known(noise(rows, 8, seed=rows)) for rows in (9, 7, 2)]
    ids = np.int32(noise(2, 5) * 4 + 4)
    yield single("EmbedLayerNormalization", ids, ids % 2, *tables, gamma, beta, padding, outputs=2, **MICROSOFT)
    for op in ("BiasGelu", "FastGelu"):
        yield single(op, x * 3, gamma, **MICROSOFT)
    for op in ("Gelu", "QuickGelu"):
        yield single(op, x * 3, **MICROSOFT)


def quantised():
    """What ONNX Runtime's quantiser writes in its QOperator format. The scales keep results away from ties."""
    for dtype, zero in (np.uint8, 120), (np.int8, -8):

        def steps(*shape, seed=0, dtype=dtype, zero=zero):
            return (noise(*shape, seed=seed) * 100 + zero).astype(dtype)

        def grid(scale, shift=0, dtype=dtype, zero=zero):
            return Known(f32(scale)), Known(np.full(np.shape(scale), zero + shift, dtype))

        x, y, result = (steps(2, 3, 4, 5), *grid(0.031)), (steps(2, 3, 4, 5, seed=1), *grid(0.0173, 5)), grid(0.0419, 3)
        for op in "QLinearAdd", "QLinearMul":
            yield single(op, *x, steps(3, 1, 1), *y[1:], *result, **MICROSOFT)
        yield single("QLinearSigmoid", *x, *grid(1 / 256, -120), **MICROSOFT)
        yield single("QLinearLeakyRelu", *x, *result, alpha=0.1, **MICROSOFT)
        yield single("QLinearGlobalAveragePool", *x, *result, channels_last=0, **MICROSOFT)
        yield single("QLinearAveragePool", *x, *result, kernel_shape=[3, 2], pads=[1, 0, 1, 0], **MICROSOFT)
        yield single("QLinearConcat", *result, *x, *y, axis=1, **MICROSOFT)
        yield single("QLinearWhere", noise(4, 5) > 0, *x, *y, *result, **MICROSOFT)
        for opset in 11, 13:
            model, feeds = single("QLinearSoftmax", *x, *grid(1 / 256, -120), axis=2, **MICROSOFT)
            model.graph.node[0].attribute.append(helper.make_attribute("opset", opset))
            yield model, feeds
        weights = Known(steps(3, 6, seed=2)), *grid([0.0011, 0.0023, 0.0017]), Known(np.int32([900, -4000, 70]))
        matrix, scales, zeros, bias = Known(steps(5, 3) // 2), *weights[1:3], Known(noise(3))
        yield single("DynamicQuantizeMatMul", noise(2, 4, 5), matrix, scales, zeros, bias, **MICROSOFT)
        yield single("MatMulIntegerToFloat", x[0], matrix, x[1], scales, x[2], zeros, bias, **MICROSOFT)
        for last in result, ():
            yield single("QGemm", steps(2, 6), *x[1:], *weights, *last, transB=1, alpha=0.7, **MICROSOFT)


def dynamically_quantised():
    def steps(*shape, seed=0):
        return np.uint8(noise(*shape, seed=seed) * 120 + 128)

    zero = np.array(117, np.uint8)
    for groups, filters in (1, 5), (2, 6), (40, 40):
        window = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 2, 1], "group": groups}
        yield single(
            "ConvInteger", steps(2, 40, 7, 9), Known(steps(filters, 40 // groups, 3, 3)), zero, Known(zero), **window
        )
    yield single("ConvInteger", steps(1, 3, 20), steps(4, 3, 5, seed=1), zero, auto_pad="SAME_LOWER", strides=[3])
    yield single("ConvInteger", steps(1, 2, 4, 5, 6), Known(steps(3, 2, 2, 3, 1)))
    for scale in f32(0.004), f32(noise(24) / 1000 + 0.004):
        weights = Known(steps(8, 24, seed=1)), Known(noise(24)), np.array(0.01, "f"), Known(scale)
        zeros = zero, Known(np.full(scale.shape, 128, np.uint8))
        for mask, past in (np.int32([5, 3]), None), (None, noise(2, 2, 2, 3, 4)):
            layer = {"num_heads": 2, "unidirectional": int(mask is None), "outputs": 2, **MICROSOFT}
            yield single("QAttention", steps(2, 5, 8), *weights, mask, *zeros, past, **layer)


def control_flow():
    # Doubles until the sum passes 20, so that each trip asks for its condition; the state grows too.
    g = Graph()
    body = Graph(g)
    body.input("i", [], np.int64)
    body.input("go", [], bool)
    grown = body.Concat(body.Mul(body.input("v", [None]), 2.0), body.Cast(body.Unsqueeze("i", [0]), to=1), axis=0)
    total = body.ReduceSum(grown, keepdims=0)
    body.output(body.Less(total, 20.0), bool, [])
    body.output(grown)
    body.output(total, shape=[])
    outputs = g.Loop(
        g.input("most", [], np.int64), g.input("start", [], bool), g.input("x", [2]), body=body.graph(), out=["a", "b"]
    )
    runs = [(9, True, [1, 2]), (2, True, [1, 2]), (9, True, [30, 2]), (0, True, [1, 2]), (9, False, [1, 2])]
    yield finish(g, outputs, 17), [{"most": i64(m), "start": np.array(s), "x": f32(x)} for m, s, x in runs]

    g = Graph()
    body = Graph(g)
    state = body.Add(body.Mul(body.input("s", [2]), 0.5), body.input("row", [2]))
    scan = {
        "scan_input_axes": [1],
        "scan_input_directions": [1],
        "scan_output_axes": [-1],
        "scan_output_directions": [1],
    }
    body = body.graph(state, body.Neg(state))
    outputs = g.Scan(noise(2), g.input("x", [2, "n"]), body=body, num_scan_inputs=1, out=["a", "b"], **scan)
    yield finish(g, outputs, 17), [{"x": noise(2, 3)}, {"x": noise(2, 5)}]

    # A sequence of tensors whose lengths the data decides.
    g = Graph()
    body = Graph(g)
    body = body.graph(body.Compress(body.input("item", [None]), body.Greater("item", g.input("least", []))))
    kept = g.SequenceMap(g.SplitToSequence(g.input("x", [3, 4]), keepdims=0), body=body)
    outputs = [g.ConcatFromSequence(kept, axis=0), g.SequenceAt(kept, g.input("at", [], np.int64))]
    yield finish(g, outputs, 17), [{"least": f32(t), "x": noise(3, 4), "at": i64(at)} for t, at in [(0, -1), (0.4, 0)]]

    g = Graph()
    boxes, scores = g.input("boxes", [2, 30, 4]), g.input("scores", [2, 3, 30])
    outputs = [g.NonMaxSuppression(boxes, scores, [4], [0.2], [0.6], center_point_box=form) for form in (0, 1)]
    feeds = [{"boxes": np.abs(noise(2, 30, 4)), "scores": noise(2, 3, 30, seed=1) * gain} for gain in (1, 0.7, 0)]
    yield finish(g, outputs, 17), feeds


def functions():
    inner = Graph()
    inner.LeakyRelu(inner.Clip("a", "low"), out="b")
    inner.nodes[-1].attribute.append(AttributeProto(name="alpha", ref_attr_name="slope", type=AttributeProto.FLOAT))
    outer = Graph()
    branches = [Graph(outer), Graph(outer)]
    branches = [branches[0].graph(branches[0].Inner("a", domain="local")), branches[1].graph(branches[1].Neg("a"))]
    outer.If("c", then_branch=branches[0], else_branch=branches[1], out="b")
    g = Graph()
    x, flag = g.input("x", [6]), g.input("flag", [], bool)
    outputs = [
        g.Inner(x, -0.5, slope=0.3, domain="local"),
        g.Outer(g.Outer(x, flag, domain="local"), flag, domain="local"),
    ]
    model = finish(g, outputs, 17)
    default = [helper.make_attribute("slope", 0.7)]
    model.functions.append(
        helper.make_function("local", "Inner", ["a", "low"], ["b"], inner.nodes, model.opset_import, [], default)
    )
    model.functions.append(helper.make_function("local", "Outer", ["a", "c"], ["b"], outer.nodes, model.opset_import))
    yield model, [{"x": noise(6) * 2 - 0.7, "flag": np.array(flag)} for flag in (True, False)]


def storage():
    for dtype in (
        np.float32,
        np.float64,
        np.float16,
        np.int8,
        np.uint16,
        np.int32,
        np.int64,
        np.uint32,
        np.uint64,
        bool,
    ):
        values = (noise(70) * 100 + (100 if np.dtype(dtype).kind == "u" else 0)).astype(dtype)
        g = Graph()
        g.initializers.append(helper.make_tensor("w", helper.np_dtype_to_tensor_dtype(values.dtype), [70], values))
        yield finish(g, [g.Gather("w", g.input("at", [70], np.int64))], 17), [{"at": np.arange(70)}]
    for shape, indices in [([2], [1, 5]), ([2, 2], [0, 1, 1, 2])]:
        g = Graph()
        values = helper.make_tensor("v", TensorProto.FLOAT, [2], [3, 4])
        sparse = helper.make_sparse_tensor(values, helper.make_tensor("i", TensorProto.INT64, shape, indices), [2, 3])
        yield finish(g, [g.Add(g.input("x", [3]), g.Constant(sparse_value=sparse))], 17), [{"x": noise(3)}]


FAMILIES = [convolutions, resizing, layouts, matrices, recurrences, transformers, quantised]
FAMILIES += [dynamically_quantised, control_flow, functions, storage]


def check(program, target, family, folder):
    folders, nodes = [], {}
    for number, (model, feeds) in enumerate(family()):
        session = session_of(model.SerializeToString())
        runs = [([feed[x.name] for x in model.graph.input], session.run(None, feed)) for feed in feeds]
        folders.append(save_case(folder / str(number), model, runs))
        nodes[str(number)] = re.sub(r"\s+", " ", helper.printable_node(model.graph.node[-1]))
    failed = failures(program, target, folders)
    assert not failed, "\n".join(f"{nodes[name]}: {verdict}" for name, verdict in failed.items())


@pytest.mark.parametrize("family", FAMILIES)
def test_references(program, family, tmp_path):
    check(program, "reference", family, tmp_path)


@pytest.mark.parametrize("family", FAMILIES)
def test_engine(program, device, family, tmp_path):
    check(program, device, family, tmp_path)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_long_arg_max_is_exact_and_needs_no_fallback(precision, device, planish, run_model, tmp_path):
    """Its result leads from one product to another, where floats are stored narrow."""
    g, places = Graph(), [2049, 4099, 5001]
    best = g.ArgMax(g.MatMul(g.input("x", [3, 3]), np.eye(5003, dtype=np.float32)[places]), axis=1)
    scaled = g.MatMul(g.Cast(best, to=TensorProto.FLOAT), f32([[1, 2]]))
    (tmp_path / "net.onnx").write_bytes(finish(g, [best, scaled], 17).SerializeToString())
    flags = ("--device", device, "--precision", precision, "--no-tune")
    assert '"fallback_count":0' in planish("build", "net.onnx", "-o", "e", "--json", *flags).stdout
    [[found, _]], _ = run_model("e", [{"x": np.eye(3, dtype=np.float32)}], *flags)
    assert found.ravel().tolist() == places
