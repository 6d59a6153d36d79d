"""`planish edit` and planish.Graph, with ONNX Runtime as the judge of what they write."""

import json
import runpy
import sys

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from PIL import Image

import planish as api
import test_heads as heads
from conftest import ROOT
from editing import declared, model_of, ops_of, outputs_of, random_feed
from oracle import assert_agree, session_of
from test_zoo import CROWD, picture, planes
from tiny_detector import strided_detector

CHAIN = """(float[n,3] x, float[3] shift) => (float[n,3] y) <float[3] w = {1, -2, 3}> {
    [scale] scaled = Mul(x, w)  [relu] positive = Relu(scaled)  [root] rooted = Sqrt(positive)
    [sum] y = Add(rooted, shift) }"""
X, SHIFT, W = np.float32([[1, 2, 3], [-4, -5, 6]]), np.float32([1, 1, 2]), np.float32([1, -2, 3])
FEED = {"x": X, "shift": SHIFT}
ROOTED = np.sqrt(np.maximum(X * W, 0))


@pytest.fixture
def edit(planish, tmp_path):
    """Returns the result, or with `status` the error."""

    def call(model, *flags, status=0):
        model = model_of(model) if isinstance(model, str) else model
        if isinstance(model, onnx.ModelProto):
            onnx.save(model, path := tmp_path / "given.onnx")
            model = path
        done = planish("edit", model, "-o", "edited.onnx", "--threads", 1, *flags, status=status)
        if status:
            assert not list(tmp_path.glob("edited*"))
            return done.stderr
        onnx.checker.check_model(tmp_path / "edited.onnx", full_check=True)
        return onnx.load(tmp_path / "edited.onnx")

    return call


EDITS = {
    "cut": (["--cut-input", "scaled", "--cut-output", "positive"], {"scaled": X}, {"positive": np.maximum(X, 0)}),
    "cut outputs": (["--cut-output", "rooted"], {"x": X}, {"rooted": ROOTED}),
    "weight as input": (
        ["--cut-input=x", "--cut-input=w", "--cut-output=scaled"],
        {"x": X, "w": SHIFT},
        {"scaled": X * SHIFT},
    ),
    "expose": (["--expose", "scaled"], FEED, {"y": ROOTED + SHIFT, "scaled": X * W}),
    "swap names": (["--rename", "x=y", "--rename", "y=x"], {"y": X, "shift": SHIFT}, {"x": ROOTED + SHIFT}),
    "remove": (["--remove", "root", "--remove", "sum"], FEED, {"y": np.maximum(X * W, 0)}),
    "another op": (
        ["--replace-op", "root=LeakyRelu<alpha=0.5>", "--replace-op", "relu=Neg"],
        FEED,
        {"y": np.maximum(-X * W, -X * W / 2) + SHIFT},
    ),
    "whole number for a float": (["--replace-op", "root=Elu<alpha=2>"], FEED, {"y": np.maximum(X * W, 0) + SHIFT}),
    "quoted names": (["--rename", '"y"="a=b"'], FEED, {"a=b": ROOTED + SHIFT}),
    "region": (["--replace", "rooted = Pow(scaled, float32{2})"], FEED, {"y": (X * W) ** 2 + SHIFT}),
    "insert": (["--replace", "y = ReduceSum<keepdims=0>(y, int64[1]{1})"], FEED, {"y": (ROOTED + SHIFT).sum(1)}),
    "types": (
        ["--input-type", "x:int8", "--output-type", "float64"],
        FEED | {"x": np.int8(X)},
        {"y": np.float64(ROOTED + SHIFT)},
    ),
    "shape": (["--declare", "x:[b,t,3]"], FEED | {"x": X[None]}, {"y": ROOTED[None] + SHIFT}),
}


@pytest.mark.parametrize("name", EDITS)
def test_edit(name, edit):
    flags, feed, expected = EDITS[name]
    model = edit(CHAIN, *flags)
    assert [x.name for x in model.graph.input] == list(feed)
    assert [x.name for x in model.graph.output] == list(expected)
    assert_agree(outputs_of(model, feed), list(expected.values()), 1e-6, name)


REFUSED = {
    'no tensor "positiv". The nearest: "positive"': ["--cut-output", "positiv"],
    'no tensor "Rooted". The nearest: "rooted"': ["--replace", "y=Abs(Rooted)"],
    'no node "rellu". The nearest: "relu"': ["--remove", "rellu"],
    'no input "shif". The nearest: "shift"': ["--shape", "shif:3"],
    'also depend on the input "shift"': ["--cut-input", "rooted"],
    'no output depends on "y"': ["--cut-input", "x", "--cut-input", "y", "--cut-output", "scaled"],
    "has a cycle": ["--replace", "scaled=Abs(rooted)"],
    "another tensor's name": ["--rename", "x=rooted"],
    'would break the model: node "scale"': ["--shape", "x:2x4"],
    'would break the model: node "sum"': ["--replace", "rooted=Cast<to=7>(positive)"],
    "no standard op Rleu": ["--replace-op", "relu=Rleu"],
    "Mish needs opset 18": ["--replace-op", "relu=Mish"],
    'no attribute "alpah". It has alpha': ["--replace-op", "relu=LeakyRelu<alpah=0.2>"],
    'Clip of opset 13 has no attribute "max"': ["--replace-op", "relu=Clip<max=6.0>"],
    "is a whole number, not a number": ["--replace-op", "relu=Softmax<axis=1.0>"],
    "needs the attribute to": ["--replace-op", "relu=Cast"],
    "Upsample was withdrawn": ["--replace-op", "relu=Upsample"],
    "at most 1 input": ["--replace-op", "sum=Relu"],
    "where Reshape of opset 13 takes int64": ["--replace", "y=Reshape(y, int32[1]{-1})"],
    'new tensor "rootd", and it replaces none. The nearest: "rooted"': ["--replace", "rootd=Tanh(scaled)"],
    'the shape of the output "z"': ["--replace", "z=my.Op(y)", "--declare", "z:float32", "--expose", "z"],
    "--declare 'z:": ["--replace", "z=my.Op(y)", "--expose", "z"],
}


@pytest.mark.parametrize("message", REFUSED)
def test_refused(message, edit):
    assert message in edit(CHAIN, *REFUSED[message], status=1)


@pytest.mark.parametrize("text", ["y=Abs(x", "y=Abs<a=b>(x)", "Abs(x)", "y=Add(x, float32[2]{1})", 'y=Abs("x)'])
def test_bad_text(text, edit):
    assert "cannot read" in edit(CHAIN, "--replace", text, status=2)


def test_a_plugin_that_is_not_here(edit):
    model = edit(
        CHAIN,
        "--replace",
        'z = com.example.Op<k=[1,2], s="a,b", f=2.0>(scaled)',
        "--cut-output",
        "z",
        "--declare",
        "z:float32[n,8]",
    )
    node = model.graph.node[-1]
    assert (node.domain, node.op_type, declared(model.graph.output[0])) == ("com.example", "Op", ["n", 8])
    assert {x.name: onnx.helper.get_attribute_value(x) for x in node.attribute} == {"k": [1, 2], "s": b"a,b", "f": 2.0}


def test_edits_reach_into_subgraphs(edit):
    text = """(int64[n] x, bool c) => (int64[n] y) { a = Neg(x)
        y = If(c) <then_branch = t () => (int64[n] p) { p = Add(a, x) },
                   else_branch = e () => (int64[n] q) { q = Mul(a, x) }> }"""
    model = edit(text, "--rename", "a=b", "--input-type", "x:float32")
    assert outputs_of(model, {"x": np.float32([2, 3]), "c": np.array(False)})[0].tolist() == [-4, -9]


def test_the_signatures_are_those_of_onnx():
    listed = runpy.run_path(ROOT / "scripts/list_signatures.py")["lines"]()
    assert (ROOT / "src/edit/signatures.inc").read_text().splitlines() == list(listed)


CONTROL_FLOW = {
    "If": """y = If(yes) <then_branch = t () => (float[n,3] p) { p = Add(x, x) },
                          else_branch = e () => (float[n,3] q) { q = Neg(x) }>""",
    "Loop": """y = Loop(one, yes, x) <body = b (int64 i, bool c, float[n,3] v) => (bool d, float[n,3] w) {
                   d = Identity(c) w = Add(v, x) }>""",
    "Scan": """y = Scan(x) <num_scan_inputs = 1, body = b (float[3] v) => (float[3] w) { w = Add(v, v) }>""",
}


@pytest.mark.parametrize("declaration", ["x:float64", "x:[n,2,3]"])
@pytest.mark.parametrize("op", CONTROL_FLOW)
def test_subgraphs_follow_a_new_type(op, declaration, edit):
    text = f"(float[n,3] x) => (float[n,3] y) <bool yes = {{1}}, int64 one = {{1}}> {{ {CONTROL_FLOW[op]} }}"
    model = edit(text, "--declare", declaration)
    feed = random_feed(model)
    np.testing.assert_array_equal(outputs_of(model, feed)[0], feed["x"] * 2, strict=True)


def test_stale_declarations_go(edit):
    model = model_of("(float[n,3] x) => (float[n,3] y) { r = Relu(x) s = Concat<axis = 0>(r, r) y = Neg(r) z = Neg(s)}")
    model.graph.value_info.extend(onnx.helper.make_tensor_value_info(name, 1, [2, 3]) for name in "rs")
    assert declared(edit(model, "--cut-input", "r").graph.input[0]) == ["n", 3]
    assert declared(edit(model, "--cut-input", "s", "--cut-output", "z").graph.input[0]) == ["", 3]
    assert declared(edit(model, "--replace", "r=Concat<axis=0>(r, r)").graph.output[0]) == ["", 3]


@pytest.mark.parametrize("target", ["1, -1", "-1, 6", "0, 6"])
def test_a_batch_that_is_declared_dynamic_is_made_so(target, edit):
    text = f"(float[N,2,3] x) => (float[N,6] y) <int64[2] to = {{{target}}}> {{ y = Reshape(x, to) }}"
    model = edit(text, "--dynamic-batch")
    feed = random_feed(model, 3)
    assert declared(model.graph.input[0]) == ["N", 2, 3]
    np.testing.assert_array_equal(outputs_of(model, feed)[0], feed["x"].reshape(3, 6), strict=True)


def test_dynamic_batch(edit):
    """A channel shuffle that folds the batch into another axis, a Resize to fixed sizes, and a class token."""
    model = model_of("""(float[1,4,2,2] x) => (float[1,17,2] y)
        <int64[3] a = {2, 2, 4}, int64[5] b = {2, 1, 2, 2, 2}, int64[4] sizes = {1, 2, 4, 4}, int64[3] c = {1, -1, 2},
         int64 one = {1}, float[1,1,2] token = {5, 6}> {
        p = Reshape(x, a) q = Transpose<perm = [1, 0, 2]>(p) r = Reshape(q, b) s = Gather(r, one)
        t = Resize(s, , , sizes) u = Reshape(t, c) y = Concat<axis = 1>(token, u) }""")
    wide = edit(model, "--dynamic-batch")
    feed = random_feed(wide, 3)
    expected = np.concatenate([outputs_of(model, {"x": item[None]})[0] for item in feed["x"]])
    assert declared(wide.graph.input[0]) == ["batch", 4, 2, 2]
    np.testing.assert_array_equal(outputs_of(wide, feed)[0], expected)


def test_a_batch_whose_items_would_mix_is_refused(edit):
    text = "(float[1,4] x) => (float[1,4] y) { m = ReduceMean(x) y = Sub(x, m) }"
    assert "not what each gives alone" in edit(text, "--dynamic-batch", status=1)


@pytest.mark.parametrize(("name", "side"), [("onnx/fastestdet", 352), ("yolov5n/yolov5n_static", 640)])
def test_dynamic_batch_of_a_real_model(name, side, zoo, edit):
    session = session_of(zoo / f"{name}.onnx")
    items = [planes(zoo, side, side), planes(zoo, side, side)[..., ::-1].copy(), planes(zoo, side, side) / 2]
    alone = [session.run(None, {session.get_inputs()[0].name: item}) for item in items]
    found = outputs_of(edit(zoo / f"{name}.onnx", "--dynamic-batch"), {session.get_inputs()[0].name: np.vstack(items)})
    assert_agree(found, [np.vstack(parts) for parts in zip(*alone, strict=True)], 1e-5, name)


@pytest.mark.parametrize("head", ["yolov5", "yolov7 raw", "yolov8", "yolox"])
def test_nms(head, edit, planish, tmp_path):
    make, _, *flags = heads.HEADS[head]
    path = make().save(tmp_path / "net.onnx")
    (rows,) = outputs_of(edit(path, "--nms", *flags), {"images": np.zeros((1, 3, heads.SIDE, heads.SIDE), np.float32)})
    np.testing.assert_allclose(rows, np.column_stack([[0, 0], heads.LISTED[:2, [0, 1, 2, 3, 5, 4]]]), atol=1e-3)

    def detect(model, *flags):
        found = json.loads(planish("detect", model, "red.png", "--json", "--no-tune", *flags).stdout)["detections"]
        return [[*x["box"], x["class"], x["score"]] for x in found]

    Image.new("RGB", (128, 64), "red").save(tmp_path / "red.png")
    expected = detect(path, *flags)
    np.testing.assert_allclose(detect("edited.onnx"), expected, atol=0.02)
    assert ops_of(edit(path, "--nms", "--nms-op", "EfficientNMS_TRT", *flags))[-1] == "EfficientNMS_TRT"
    np.testing.assert_allclose(detect("edited.onnx"), expected, atol=0.02)


def test_external_data_and_back(planish, tmp_path, monkeypatch):
    model = model_of("(float[n,600] x) => (float[n,600] y) { y = Mul(x, w) }")
    model.graph.initializer.append(numpy_helper.from_array(np.arange(600, dtype=np.float32), "w"))
    onnx.save(model, tmp_path / "one.onnx")
    planish("edit", "one.onnx", "-o", "two.onnx", "--external-data")
    assert (tmp_path / "two.onnx").stat().st_size < 2400 == (tmp_path / "two.onnx.data").stat().st_size
    planish("edit", "two.onnx", "-o", "back.onnx")
    for name in ("two.onnx", "back.onnx"):
        assert session_of(tmp_path / name).run(None, {"x": np.ones((1, 600), np.float32)})[0][0, 599] == 599
    assert onnx.load(tmp_path / "back.onnx", load_external_data=False).graph == model.graph

    # The renamed model still names two.onnx.data.
    (tmp_path / "two.onnx").rename(tmp_path / "moved.onnx")
    (tmp_path / "link.onnx").symlink_to("moved.onnx")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for command in ("edit", "simplify"):
        for output in (["moved.onnx"], ["link.onnx"], ["two.onnx.data"], ["two.onnx", "--external-data"]):
            assert "a file of the model itself" in planish(command, "moved.onnx", "-o", *output, status=1).stderr
    monkeypatch.chdir(tmp_path)
    graph = api.Graph("moved.onnx")
    monkeypatch.chdir(tmp_path.parent)
    with pytest.raises(api.Error, match="a file of the model itself"):
        graph.save(tmp_path / "moved.onnx")
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}


def test_graph_shows_nodes_and_tensors():
    model = strided_detector()
    model.graph.node.reverse()
    graph = api.Graph(model)
    stem = graph.nodes[0]
    assert (stem.name, stem.op, stem.attributes["strides"]) == ('the "stem"', "Conv", [2, 2])
    fine = graph.tensors["fine"]
    assert (fine.dtype, fine.shape, fine.producer.op) == ("float32", ("batch", 8, None, None), "Relu")
    assert [node.op for node in fine.consumers] == ["MaxPool", "Concat"]
    assert [x.name for x in (*graph.inputs, *graph.outputs)] == ["images", "output0"]
    assert graph.value("rows").tolist() == [0, 10, -1]
    with pytest.raises(api.Error, match='The nearest: "rows"'):
        graph.value("row")
    with pytest.raises(api.Error, match="not a constant"):
        graph.value(fine)


def test_graph_helps_with_names():
    graph = api.Graph(model_of(CHAIN))
    with pytest.raises(KeyError, match='The nearest: "positive"'):
        graph.tensors["positiv"]
    graph.rename({"y": 'a="b"'})
    assert graph.outputs[0].name == 'a="b"'


def test_graph_edits_and_loads():
    model = model_of(CHAIN)
    graph = api.Graph(model)
    graph.set_weight("w", graph.value("w") * -1)
    graph.set_weight("shift", SHIFT)
    graph.add("Clip", [graph.tensors["scaled"], "", np.float32(4)], 'odd "name", \\')
    graph.add("Abs", ['odd "name", \\'], "rooted")
    with pytest.raises(api.Error, match="cycle"):
        graph.add("Abs", ["y"], "scaled")
    graph.rename({"y": "result"})
    graph.cleanup()
    assert [node.op for node in graph.nodes] == ["Mul", "Clip", "Abs", "Add"]
    graph.simplify(shape={"x": (2, 3)})
    expected = np.abs(np.minimum(X * -W, 4)) + SHIFT
    np.testing.assert_array_equal(api.load(graph, device="cpu", tune=False).run(X)["result"], expected)
    np.testing.assert_array_equal(session_of(graph.to_bytes()).run(None, {"x": X})[0], expected)
    np.testing.assert_allclose(api.load(model, device="cpu", tune=False).run(FEED)["y"], ROOTED + SHIFT, 1e-6)
    graph.set_weight("w", np.float32([1, 2]))
    with pytest.raises(api.Error, match="would break the model"):
        graph.to_bytes()


def test_the_documented_ssd_surgery(zoo, tmp_path, monkeypatch):
    script, original = ROOT / "examples/api/ssd_surgery.py", zoo / "onnx/ssd_mobilenet_person_cat_dog.onnx"
    assert script.read_text().partition("import planish\n\n")[2] in (ROOT / "docs/editing.md").read_text()
    monkeypatch.setattr(sys, "argv", [str(script), str(original), str(tmp_path / "ssd.onnx")])
    runpy.run_path(str(script))
    model = onnx.load(tmp_path / "ssd.onnx")
    onnx.checker.check_model(model)
    assert model.graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.FLOAT
    assert "EfficientNMS_TRT" in ops_of(model)
    assert ops_of(model).count("Loop") == 1  # The one that goes over the pictures of a batch.
    engine, session = api.load(model, device="cpu", tune=False), session_of(original)
    for pixels in (picture(zoo, 256, 256), picture(zoo, 256, 256, CROWD)):
        found = engine.run(np.float32(pixels))
        expected = session.run(list(found), {"image_tensor:0": pixels})
        assert_agree(list(found.values()), expected, 1e-4, "the detections")
