"""`planish simplify`: the result is standard ONNX, is smaller, and gives the same outputs in ONNX Runtime."""

import json
from fnmatch import fnmatchcase

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from editing import declared, model_of, ops_of, outputs_of, random_feed
from oracle import assert_agree, session_of
from planish import Graph
from random_graphs import generate
from test_onnx_suite import EXCLUDED, folders_of
from test_zoo import RUNS, planes


@pytest.fixture
def simplify(planish, tmp_path):
    def call(model, *flags):
        if isinstance(model, onnx.ModelProto):
            onnx.save(model, path := tmp_path / "given.onnx")
            model = path
        planish("simplify", model, "-o", "simple.onnx", "--threads", 1, *flags)
        onnx.checker.check_model(tmp_path / "simple.onnx", full_check=True)
        return onnx.load(tmp_path / "simple.onnx")

    return call


def assert_declarations_hold(model, feed):
    """Every annotated tensor has its declared type and extents in a run."""
    values = list(model.graph.value_info)
    opened = onnx.ModelProto.FromString(model.SerializeToString())
    del opened.graph.value_info[:]
    opened.graph.output.extend(helper.make_empty_tensor_value_info(x.name) for x in values)
    for info, value in zip(opened.graph.output, outputs_of(opened, feed), strict=True):
        info = next((x for x in values if x.name == info.name), None)
        if info and info.type.tensor_type.HasField("shape"):
            assert info.type.tensor_type.elem_type == helper.np_dtype_to_tensor_dtype(value.dtype), info.name
            for said, extent in zip(declared(info), value.shape, strict=True):
                assert isinstance(said, str) or said == extent, info.name


NORM = "<float[2] g = {2, -1}, float[2] b = {1, 3}, float[2] m = {0.5, 0}, float[2] v = {4, 0.3}, "
WEIGHT = "float[2,2,1,1] w = {1, 2, 3, 4}"
# The graph, and the ops that must be left. Each runs at two sets of extents.
CASES = {
    "constants": (
        """(float[n] x) => (float[n] y) { a = Constant<value_float = 2.0>() b = Mul(a, a) dead = Exp(x)
        c = Identity(x) d = Dropout(c) e = Add(d, b) y = Identity(e) }""",
        "Add",
    ),
    "batch norm": (
        f"""(float[n,2,h,k] x) => (float[n,2,?,?] y) {NORM}{WEIGHT}, int64[8] p = {{0,0,1,0,0,0,2,1}},
        float[2,1,1] s = {{3, 5}}> {{ z = Pad(x, p) c = Conv(z, w) d = BatchNormalization(c, g, b, m, v)
        e = Mul(s, d) y = Add(e, s) }}""",
        "Conv",
    ),
    "transposed in groups": (
        f"""(float[n,4,h,k] x) => (float[n,2,h,k] y) {NORM}float[4,1,1,1] w = {{1, 2, 3, 4}}> {{
        c = ConvTranspose<group = 2>(x, w) y = BatchNormalization(c, g, b, m, v) }}""",
        "ConvTranspose",
    ),
    "matrix": (
        f"""(float[n,3] x) => (float[n,2] y) {NORM}float[3,2] w = {{1, 2, 3, 4, 5, 6}}> {{
        p = MatMul(x, w) c = Add(p, b) y = BatchNormalization(c, g, b, m, v) }}""",
        "Gemm",
    ),
    "a convolution read twice": (
        f"""(float[n,2,h,k] x) => (float[n,2,h,k] y) {NORM}{WEIGHT}> {{
        c = Conv(x, w) d = BatchNormalization(c, g, b, m, v) y = Add(c, d) }}""",
        "Conv BatchNormalization Add",
    ),
    "a scale along the width": (
        f"(float[n,2,h,2] x) => (float[n,2,h,2] y) {NORM}{WEIGHT}> {{ c = Conv(x, w) y = Mul(c, g) }}",
        "Conv Mul",
    ),
    "a copied batch": (
        """(float[n,6,h] x) => (float[n,?,3] y) <int64 z = {0}, int64[1] a = {0}, int64[2] r = {-1, 3}> {
        s = Shape(x) n0 = Gather(s, z) n1 = Unsqueeze(n0, a) t = Concat<axis = 0>(n1, r) y = Reshape(x, t) }""",
        "Reshape",
    ),
    "a fixed axis of a varying shape": (
        """(float[n,6] x) => (float[n,6] y) <int64 one = {1}> {
        s = Shape(x) c = Gather(s, one) f = Cast<to = 1>(c) y = Div(x, f) }""",
        "Div",
    ),
    "an extent that matters only when it is large": (
        """(float[n] x) => (float[n] y) <int64[1] most = {100000}> {
        s = Shape(x) q = Div(s, most) f = Cast<to = 1>(q) y = Add(x, f) }""",
        "Shape Div Cast Add",
    ),
    "a slice that is whole only while the axis is short": (
        "(float[n] x) => (float[?] y) <int64[1] a = {0}, int64[1] e = {100000}> { y = Slice(x, a, e) }",
        "Slice",
    ),
    "one name for two axes": (
        """(float[n,n] x) => (float[?,?] y) <int64[2] swap = {1, 0}> {
        s = Shape(x) t = Gather(s, swap) y = Reshape(x, t) }""",
        "Shape Gather Reshape",
    ),
    "views and casts": (
        """(float[n,2,3] x) => (float[n,6] y) <int64[1] a = {1}, int64[2] r = {0, 6}> {
        p = Transpose<perm = [1, 2, 0]>(x) q = Transpose<perm = [2, 0, 1]>(p) u = Unsqueeze(q, a)
        d = Cast<to = 11>(u) f = Cast<to = 1>(d) y = Reshape(f, r) }""",
        "Reshape",
    ),
    "a cast that rounds": (
        "(float[n] x) => (float[n] y) { i = Cast<to = 6>(x) y = Cast<to = 1>(i) }",
        "Cast Cast",
    ),
    "repeats": ("(float[n] x) => (float[n] y) { a = Exp(x) b = Exp(x) y = Add(a, b) }", "Exp Add"),
    "outputs that are one tensor, an input and a constant": (
        """(float[n] x) => (float[n] y, float[n] z, float[n] same, int64 rank) {
        y = Exp(x) z = Identity(y) same = Identity(x) s = Shape(x) rank = Size(s) }""",
        "Exp Identity Identity Constant",
    ),
    "a branch that the rank decides": (
        """(float[n,3] x) => (float[n,3] y) <int64 two = {2}> { s = Shape(x) r = Size(s) c = Equal(r, two)
        y = If(c) <then_branch = a () => (float[n,3] t) { t = Exp(x) },
                   else_branch = b () => (float[n,3] t) { t = Neg(x) }> }""",
        "Exp",
    ),
    "a branch that the batch decides": (
        """(float[n] x) => (float[n] y) <int64 two = {2}> { r = Size(x) c = Equal(r, two) i = Identity(x)
        y = If(c) <then_branch = a () => (float[n] t) { u = Exp(i) t = Identity(u) },
                   else_branch = b () => (float[n] t) { t = Identity(i) }> }""",
        "Size Equal If",
    ),
    "a loop whose tensor grows": (
        """(float[2] x) => (float[?] y, int64[?] sizes) <int64 trips = {3}, bool go = {1}> {
        y, sizes = Loop(trips, go, x) <body = b (int64 i, bool c, float[?] v) => (bool d, float[?] w, int64 n) {
            d = Identity(c) n = Size(v) w = Concat<axis = 0>(v, v) }> }""",
        "Loop",
    ),
    "a large constant": (
        """(float[1] x) => (float[1000,1000] y) <int64[2] s = {1000, 1000}> {
        z = ConstantOfShape(s) y = Add(x, z) }""",
        "ConstantOfShape Add",
    ),
    "quantised weights": (
        """(float[n,2] x) => (float[n,2] y) <float[2] w = {0.3, 0.7}, float s = {0.1}, int8 z = {0}> {
        q = QuantizeLinear(w, s, z) d = DequantizeLinear(q, s, z) y = Mul(x, d) }""",
        "QuantizeLinear DequantizeLinear Mul",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_leaves(name, simplify):
    text, ops = CASES[name]
    model = model_of(text)
    simple = simplify(model)
    assert sorted(ops_of(simple)) == sorted(ops.split())
    assert simple.graph.input == model.graph.input
    assert [x.name for x in simple.graph.output] == [x.name for x in model.graph.output]
    for least in (2, 5):
        feed = random_feed(model, least)
        assert_agree(outputs_of(simple, feed), outputs_of(model, feed), 1e-6, name)
        assert_declarations_hold(simple, feed)


def test_an_old_opset_gets_no_integer_constant_node(simplify):
    model = model_of("(float[2,3] x) => (int64[2] y, float[2,3] z) { y = Shape(x) z = Relu(x) }", opset=8)
    assert outputs_of(simplify(model), random_feed(model))[0].tolist() == [2, 3]


def test_a_slice_that_runtimes_read_differently_stays(simplify):
    model = model_of(f"""(float[2] x) => (float[?] y) <float[2] w = {{1, 2}}, int64[1] back = {{-1}},
        int64[1] end = {{{2**63 - 1}}}> {{ r = Slice(w, back, end, back, back) y = Concat<axis = 0>(x, r) }}""")
    feed = random_feed(model)
    np.testing.assert_array_equal(outputs_of(simplify(model), feed)[0], outputs_of(model, feed)[0])


def test_shape_fixes_an_axis(simplify, planish):
    model = model_of(CASES["a branch that the batch decides"][0])
    simple = simplify(model, "--shape", "x:2")
    assert ops_of(simple) == ["Exp"]
    assert declared(simple.graph.input[0]) == declared(simple.graph.output[0]) == [2]
    error = planish("simplify", "simple.onnx", "-o", "other.onnx", "--shape", "x:3", status=1).stderr
    assert "fixes only the axes that vary" in error


@pytest.mark.parametrize("end", ["y = Neg(a)", "i = NonZero(a) j = Cast<to = 1>(i) u = Unique(j) y = Mul(a, u)"])
def test_attention_over_pixels_is_checked_on_a_small_picture(end, planish, tmp_path):
    model = model_of(
        f"""(float[n,3,h,w] x) => (float[n,3,?,?] y) <int64[4] column = {{0, 3, -1, 1}}> {{ v = Reshape(x, column)
        k = Transpose<perm = [0, 1, 3, 2]>(v) s = MatMul(v, k) p = Softmax(s) a = MatMul(p, v) {end} }}"""
    )
    onnx.save(model, tmp_path / "given.onnx")
    assert "Same at  1x3x32x32\n" in planish("simplify", "given.onnx", "-o", "simple.onnx").stdout


def test_random_ops_stay_apart(simplify):
    text = "(float[2] x) => (float[2] y) { a = RandomNormalLike(x) b = RandomNormalLike(x) y = Sub(a, b) }"
    assert ops_of(simplify(model_of(text))) == ["RandomNormalLike", "RandomNormalLike", "Sub"]


@pytest.mark.parametrize("command", ["simplify", "edit"])
def test_keeps_what_the_model_had(command, planish, tmp_path):
    model = model_of(
        """(float[n,2] x) => (float[n,2] y) <float[2] w = {1, 2}> {
        a = Mul(x, w) b = local.Twice<by = 3.0>(a) y = other.Unknown<words = ["p", "q"]>(b) }
        <domain: "local", opset_import: ["" : 13]>
        Twice <by> (p) => (q) { f = Constant<value_float: float = @by>() q = Mul(p, f) }""",
        opsets='"local" : 1, "other" : 2',
    )
    model.doc_string, model.domain, model.model_version, model.producer_name = "The model", "com.example", 7, "maker"
    helper.set_model_props(model, {"names": "['cat']"})
    graph = model.graph
    graph.node[0].name = "scale"
    graph.node[2].attribute.append(helper.make_attribute("many", [numpy_helper.from_array(np.float32([1]))]))
    graph.node[2].attribute.sort(key=lambda attribute: attribute.name, reverse=True)
    graph.input[0].type.denotation = "TENSOR"
    graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    graph.value_info.append(helper.make_tensor_value_info("a", onnx.TensorProto.FLOAT, ["n", 2]))
    graph.initializer[0].CopyFrom(numpy_helper.from_array(np.float32([1, 2]), "w"))
    for part in (graph, graph.node[0], graph.input[0], graph.output[0], graph.value_info[0], graph.initializer[0]):
        part.doc_string = "A note"
        part.metadata_props.add(key="from", value="line 3")
    onnx.save(model, tmp_path / "given.onnx")
    done = planish(command, "given.onnx", "-o", "result.onnx")
    assert "checked" in done.stderr
    result = onnx.load(tmp_path / "result.onnx")
    assert (result.graph, result.functions) == (graph, model.functions)
    for field in ("doc_string", "domain", "model_version", "producer_name", "metadata_props", "opset_import"):
        assert getattr(result, field) == getattr(model, field)


def test_a_result_that_differs_is_not_written(planish, tmp_path):
    """Folding the scale changes the last bit, which the sine of a huge multiple turns into anything."""
    model = model_of(
        """(float[1,2,9,9] x) => (float[1,2,9,9] y) <float[2,2,1,1] w = {0.1, 0.7, 0.3, 0.9}, float s = {12345678.9}> {
        c = Conv(x, w) d = Mul(c, s) e = Mul(d, s) y = Sin(e) }"""
    )
    onnx.save(model, tmp_path / "given.onnx")
    assert 'the output "y"' in planish("simplify", "given.onnx", "-o", "simple.onnx", status=1).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["given.onnx"]
    planish("simplify", "given.onnx", "-o", "simple.onnx", "--no-check")


def test_shape_rules_hold_on_onnx_own_tests():
    """With each axis in turn left to vary, and small operands made constant, what is stated is what comes out."""
    stated = 0
    for folder in folders_of("node"):
        if "_expanded" in folder.name or any(fnmatchcase(folder.name, pattern) for pattern in EXCLUDED):
            continue
        model = onnx.load(folder / "model.onnx")
        given, results = (
            [onnx.load_tensor(folder / f"test_data_set_0/{kind}_{i}.pb") for i in range(len(side))]
            for kind, side in (("input", model.graph.input), ("output", model.graph.output))
        )
        for info, tensor in list(zip(model.graph.input, given, strict=True))[1:]:
            if len(tensor.dims) < 2:
                tensor.name = info.name
                model.graph.initializer.append(tensor)
        for output in model.graph.output:
            output.ClearField("type")
        for axis in model.graph.input[0].type.tensor_type.shape.dim if given else []:
            extent, axis.dim_param = axis.dim_value, "varies"
            for found, result in zip(Graph(model).outputs, results, strict=True):
                assert found.dtype in (None, helper.tensor_dtype_to_np_dtype(result.data_type).name), folder.name
                for said, real in zip(found.shape, result.dims, strict=True) if found.shape is not None else []:
                    assert (extent if said == "varies" else said) in (None, real), folder.name
                    stated += said is not None
            axis.dim_value = extent
    assert stated > 3000


def test_random_graphs(simplify, request):
    first, _, end = (request.config.getoption("seeds") or "16").rpartition(":")
    for seed in range(int(first or 0), int(end)):
        model = generate(seed)
        simple = simplify(onnx.load_from_string(model.serialised()))
        for feed, expected in zip(model.feeds(), model.expected(), strict=True):
            assert_agree(outputs_of(simple, feed), expected, 1e-4, f"seed {seed}")
            assert_declarations_hold(simple, feed)


ZOO = RUNS | {
    "onnx/yunet_n_int8_qoperator": RUNS["onnx/yunet_n_dynamic"],
    "yolov5n/yolov5n_static": lambda zoo: [[planes(zoo, 640, 640)]],
    "yolov5n/yolov5n_dynamic": lambda zoo: [[planes(zoo, 256, 192)], [planes(zoo, 96, 160).repeat(2, 0)]],
}


@pytest.mark.parametrize("name", ZOO)
def test_zoo(name, zoo, simplify):
    session = session_of(zoo / f"{name}.onnx")
    simple = simplify(zoo / f"{name}.onnx")
    for run in ZOO[name](zoo):
        feed = {x.name: value for x, value in zip(session.get_inputs(), run, strict=True)}
        assert_agree(outputs_of(simple, feed), session.run(None, feed), 1e-5, name)
    assert_declarations_hold(simple, feed)


def test_darknet_detects_in_onnx_runtime(zoo, simplify, planish, tmp_path):
    assert "BatchNormalization" not in ops_of(simplify(zoo / "darknet/yolo-fastest-1.1.cfg"))
    planish("edit", "simple.onnx", "-o", "nms.onnx", "--nms")
    session = session_of(tmp_path / "nms.onnx")
    # Darknet's own resizing samples, where Pillow's would average.
    picture = planes(zoo, 1080, 810)[0]
    for axis, side in ((1, 1080), (2, 810)):
        places = (np.arange(320) + 0.5) * side / 320 - 0.5
        picture = np.apply_along_axis(lambda line, at=places: np.interp(at, np.arange(len(line)), line), axis, picture)
    (rows,) = session.run(None, {session.get_inputs()[0].name: np.float32(picture[None])})
    expected = json.loads((zoo / "expected/yolo-fastest-1.1.bus.json").read_text())["detections"]
    assert list(rows[:, 5]) == [x["class_id"] for x in expected]
    np.testing.assert_allclose(rows[:, 6], [x["score"] for x in expected], atol=0.01)
    np.testing.assert_allclose(rows[:, 1:5] * np.tile([810, 1080], 2) / 320, [x["box"] for x in expected], atol=2)
