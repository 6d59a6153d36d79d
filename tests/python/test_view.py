"""`planish view`: its files, and its page in a real browser."""

# ruff: noqa: RUF001

import itertools
import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest

from cases.models import Graph, darknet_cfg, f32, noise
from conftest import ROOT
from editing import model_of

MODEL = ROOT / "examples/shapes.onnx"
SVG = "{http://www.w3.org/2000/svg}"
HOSTILE = [
    "</script><script>hit=1</script>",
    "<img src=x onerror=hit=1>",
    '"];a->b[label="\\N&lt;',
    "<!--<script>]]>{0}@x@",
    "é数\u2028'`${hit=1}`\\",
]


@pytest.fixture(autouse=True)
def graphviz():
    if not shutil.which("dot"):
        pytest.skip("needs Graphviz")


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium-headless-shell") or pytest.skip("needs Debian's chromium-headless-shell")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def save(tmp_path):
    def call(model):
        (tmp_path / "net.onnx").write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
        return "net.onnx"

    return call


@pytest.fixture
def view(browser, planish, tmp_path):
    """Opens a model's page, offline. It must fetch nothing and raise no error."""
    page = browser.new_page(offline=True, viewport={"width": 1200, "height": 700})
    page.set_default_timeout(30_000)
    url, faults = (tmp_path / "page.html").as_uri(), []
    page.on("request", lambda request: request.url == url or faults.append(request.url))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))

    def call(*arguments):
        planish("view", *arguments, "-o", "page.html")
        page.goto(url)
        return page

    yield call
    page.close()
    assert faults == []


@pytest.fixture
def drawn(planish):
    """The SVG of a model."""
    return lambda *arguments: ElementTree.fromstring(planish("view", *arguments, "--format", "svg").stdout)


def with_class(svg, name):
    return [element for element in svg.iter() if name in element.get("class", "").split()]


def lines(element):
    return [text.text for text in element.iter(SVG + "text")]


def marks(svg):
    """By mark, the names of the nodes and tensors that have it."""

    def name(box):
        return lines(box)[0 if box[0].get("rx") == "14" else 1]

    return {mark: {name(x) for x in with_class(svg, mark) if x.get("id")} for mark in ("failed", "path", "cause")}


def find(page, text):
    page.fill("#search", text)
    page.press("#search", "Enter")
    return panel(page)


def panel(page):
    return dict(page.eval_on_selector_all(".row", "rows => rows.map(row => [...row.children].map(x => x.textContent))"))


def in_sight(page, selector):
    box, canvas = page.locator(selector).bounding_box(), page.locator("#canvas").bounding_box()
    return all(0 <= box[at] - canvas[at] <= canvas[size] - box[size] for at, size in [("x", "width"), ("y", "height")])


def skip_net():
    """It takes even sizes only."""
    g = Graph()
    x = g.Relu(g.input("image", [1, 3, "height", "width"]), name="stem")
    down = g.Conv(x, noise(4, 3, 3, 3), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4, name="down", out="half")
    up = g.Resize(down, "", f32([1, 1, 2, 2]), name="up")
    g.output(g.Sigmoid(x, name="aside"))
    return g.model(g.Tanh(g.Concat(up, x, axis=1, name="join"), name="after", out="y"))


def loop_net(width=3):
    g = Graph()
    x = g.Relu(g.input("x", [2, 3]), name="before")
    body = Graph(g)
    body.input("trip", [], np.int64)
    body.output(body.Identity(body.input("go", [], bool)), bool)
    step = body.Add(body.input("state", None), body.Mul(x, noise(width), name="scale"), name="step")
    return g.model(g.Loop(4, "", g.Neg(x), body=body.graph(step), name="loop"))


def test_the_page_shows_shapes_and_attributes(view, save):
    page = view(save(skip_net()), "--shape", "1x3x10x12")
    assert panel(page)["y"] == "float32 1×7×10×12"
    page.click(".box:has-text('down')")
    assert {"strides": "[2, 2]", "half": "float32 1×4×5×6", "Resize": "up"}.items() <= panel(page).items()
    assert "constant float32 4×3×3×3" in panel(page).values()
    page.click("button.row:has-text('Resize')")
    assert "constant float32 4 = [1, 1, 2, 2]" in panel(page).values()
    assert page.locator(".edge.selected").count() == 2


def test_pan_zoom_and_search(view):
    page = view(MODEL)
    before = page.locator("#b0").bounding_box()
    page.mouse.move(20, 400)
    page.mouse.down()
    page.mouse.move(70, 430)
    page.mouse.up()
    after = page.locator("#b0").bounding_box()
    assert (after["x"] - before["x"], after["y"] - before["y"]) == pytest.approx((50, 30), abs=0.1)
    page.keyboard.press("+")
    assert page.locator("#b0").bounding_box()["width"] == pytest.approx(1.4 * before["width"], rel=0.02)
    with_wheel = page.get_attribute("#world", "transform")
    page.mouse.wheel(0, 200)
    page.wait_for_selector(f"#world:not([transform='{with_wheel}'])")

    last = ".box:has-text('output0')"
    assert not in_sight(page, last)
    page.click("#fit")
    assert in_sight(page, "#b0") and in_sight(page, last)
    sigmoids = [node.name for node in onnx.load(MODEL).graph.node if node.op_type == "Sigmoid"]
    page.fill("#search", "sigMOID")
    assert page.locator(".match").count() >= len(sigmoids) > 1
    find(page, sigmoids[-1])
    assert page.text_content("#panel .name") == sigmoids[-1]
    assert in_sight(page, ".box.selected")


def test_a_subgraph_opens_with_its_shapes(view, save):
    page = view(save(loop_net()))
    step = page.locator(".box:has-text('step')")
    assert not step.is_visible()
    page.dblclick(".box:has-text('Loop')")
    assert step.is_visible() and "float32 2×3" in step.text_content()
    assert "float32 2×3" in page.text_content(".box:has-text('state')")
    assert page.text_content("#tabs .current") == "▸ loop: body"
    page.click("#tabs button:has-text('Nodes')")
    assert not step.is_visible()
    find(page, "scale")
    assert step.is_visible()


def test_an_engine_shows_its_layers(view, planish, device):
    planish("build", MODEL, "-o", "e", "--device", device, "--no-tune")
    report = json.loads(
        planish("bench", "e", "--profile", "--runs", 1, "--warmup", 0, "--json", "--device", device).stdout
    )
    page = view("e", "--device", device)
    assert page.is_visible("#legend")
    data = json.loads(page.text_content("#data"))
    shown = {title: rows for box in data["boxes"] for title, rows in box["details"] if title.startswith("Layer ")}
    assert [shown[f"Layer {i}"][1][1] for i in range(len(shown))] == [layer["tactic"] for layer in report["layers"]]
    shares = [float(re.search(r"([\d.]+)%", rows[4][1])[1]) for rows in shown.values()]
    assert sum(shares) == pytest.approx(100, abs=1)
    assert page.locator("rect[fill='#f77652']").count() >= 1

    first = report["layers"][0]
    rows = find(page, first["nodes"][0])
    assert page.text_content("#panel h2") == "Conv + Sigmoid + Mul"
    assert (rows["Tactic"], rows["Precision"]) == (first["tactic"], "fp32")
    assert {rows["Conv"], rows["Sigmoid"], rows["Mul"]} == set(first["nodes"])
    page.click("button.row:has-text('Sigmoid')")
    assert page.text_content("#tabs .current") == "Nodes"


def test_an_engine_is_timed_at_a_shape_of_any_profile(drawn, planish, save):
    profiles = [part for side in (4, 8) for flag in ("--shape", "--max-shape") for part in (flag, f"1x3x{side}x{side}")]
    planish("build", save(skip_net()), "-o", "e", "--no-tune", *profiles)
    assert "output  float32 1×7×4×4" in lines(drawn("e"))
    assert "output  float32 1×7×6×8" in lines(drawn("e", "--shape", "1x3x6x8"))
    assert "profiles" in planish("view", "e", "--shape", "1x3x10x10", "-o", "page.html", status=1).stderr


def test_nodes_of_one_name_are_told_apart(drawn, save):
    g = Graph()
    x = g.Relu(g.Conv(g.input("x", [1, 3, 8, 8]), noise(4, 3, 3, 3), name="n"), name="n")
    model = save(g.model(g.Conv(x, noise(5, 4, 3, 3), name="n")))
    boxes = [lines(box) for box in with_class(drawn(model), "box")]
    assert boxes[3] == ["Conv", "n #3", "float32 1×5×4×4"]
    layers = [lines(box)[:2] for box in with_class(drawn(model, "--profile", "--no-tune"), "box")]
    assert layers[1:3] == [["Conv + Relu", "n"], ["Conv", "n #3"]]


def test_a_build_error_gives_the_command_that_shows_it(view, planish, save, tmp_path):
    (tmp_path / save(skip_net())).rename(tmp_path / "it's $a net.onnx")
    message = planish("build", "it's $a net.onnx", "-o", "e", "--shape", "1x3x9x8", status=1).stderr
    program, command, *arguments = shlex.split(message.splitlines()[-1].split("run: ")[1])
    assert (program, command) == ("planish", "view")
    page = view(*arguments)
    assert "join" in page.text_content(".failed") and in_sight(page, ".failed")
    assert "Valid shapes near" in page.text_content(".problem") in message
    assert "planish view" not in planish("build", "missing.onnx", "-o", "e", status=1).stderr


def test_the_set_of_inputs_that_failed_a_run_is_drawn(drawn, planish, save, tmp_path):
    flags = []
    for height in (4, 5, 6):
        np.save(tmp_path / f"{height}.npy", noise(1, 3, height, 4))
        flags += ["--input", f"{height}.npy"]
    message = planish("run", save(skip_net()), "--no-tune", "--output-dir", "out", *flags, status=1).stderr
    svg = drawn(*shlex.split(message.split("planish view")[1]))
    assert marks(svg)["failed"] == {"join"} and "input  float32 1×3×5×4" in lines(svg)


def test_the_path_leads_from_the_failure_to_its_causes(drawn, save):
    svg = drawn(save(skip_net()), "--shape", "1x3x9x8")
    assert marks(svg) == {"failed": {"join"}, "path": {"up", "down", "stem"}, "cause": {"image"}}
    assert len([edge for edge in with_class(svg, "edge") if "path" in edge.get("class")]) == 5
    assert ["Resize", "up", "float32 1×4×10×8"] in [lines(box) for box in with_class(svg, "box")]

    svg = drawn(save(loop_net(width=5)))
    assert marks(svg) == {"failed": {"scale"}, "path": {"t0", "loop", "before"}, "cause": {"x"}}
    assert "constant float32 5" in " ".join(lines(with_class(svg, "failed")[0]))


def test_shapes_go_as_far_as_an_unknown_op(drawn, save):
    g = Graph()
    x = g.Relu(g.input("x", ["n", 3]), name="first")
    g.output(g.Neg(g.Frobnicate(x, domain="com.example", name="odd"), name="behind"))
    svg = drawn(save(g.model(g.Transpose(x, name="beside"))), "--shape", "2x3")
    assert marks(svg)["failed"] == {"odd"}
    shapes = {lines(box)[1]: lines(box)[2:] for box in with_class(svg, "box")}
    assert (shapes["first"], shapes["beside"], shapes["behind"]) == (["float32 2×3"], ["float32 3×2"], [])


@pytest.mark.parametrize(
    ("reads", "writes", "expected"),
    [
        ("lost", "c", {"failed": {"one"}, "path": set(), "cause": {"lost"}}),
        ("c", "c", {"failed": {"two"}, "path": {"one", "three"}, "cause": set()}),
        ("x", "a", {"failed": {"three"}, "path": {"one"}, "cause": set()}),
    ],
)
def test_a_graph_that_cannot_be_sorted_opens(reads, writes, expected, drawn, planish, save):
    g = Graph()
    a = g.Add(g.input("x", [2]), reads, name="one", out="a")
    model = save(g.model(g.Neg(g.Relu(a, name="two"), name="three", out=writes)))
    assert marks(drawn(model)) == expected
    assert "planish view net.onnx" in planish("build", model, "-o", "e", status=1).stderr


@pytest.mark.parametrize(
    ("graph", "kind"),
    [
        ("(string[2] x) => (float[2] y) { [one] a = Cast<to = 1>(x) [two] y = Neg(a) }", "string"),
        ("(float x) => (float[2] y) <int4[2] w = {1}> { [one] a = DequantizeLinear(w, x) [two] y = Neg(a) }", "int4"),
        ('(float x) => (float y) { [one] a = Constant<value = string {"1"}>() [two] y = Add(x, x) }', "string"),
    ],
    ids=["input", "weight", "attribute"],
)
def test_a_model_with_a_type_that_planish_lacks_opens(graph, kind, drawn, planish, save):
    model = save(model_of(graph, 21))
    assert marks(drawn(model))["failed"] == {"one"}
    for _ in ("a new file", "over the old one"):
        planish("view", model, "-o", "page.html")
    error = planish("inspect", model, status=1).stderr
    assert f"element type {kind}" in error and "planish view net.onnx" in error


def test_shapes_that_depend_on_data(drawn, save, tmp_path):
    g = Graph()
    found = g.NonZero(g.input("x", [5]), name="found")
    filled = g.ConstantOfShape(g.Shape(found), name="filled")
    model = save(g.model(g.Expand(g.ReduceSum(filled), g.input("size", [2], np.int64), name="last")))
    np.save(tmp_path / "x.npy", f32([0, 1, 0, 2, 0]))
    np.save(tmp_path / "size.npy", np.array([3, 7]))
    svg = drawn(model, "--input", "x=x.npy", "--input", "size=size.npy")
    shapes = {lines(box)[1]: lines(box)[2:] for box in with_class(svg, "box")}
    assert (shapes["found"], shapes["last"]) == (["int64 1×≤5"], ["float32 3×7"])
    np.save(tmp_path / "size.npy", np.array([3, -7]))
    assert marks(drawn(model, "--input", "x=x.npy", "--input", "size=size.npy"))["failed"] == {"last"}


def test_darknet_shows_its_layers_up_to_a_fault(view, drawn, planish, tmp_path):
    sections = ["net width=12 height=8 channels=3", "convolutional filters=8 size=3 pad=1", "maxpool stride=2"]
    (tmp_path / "net.cfg").write_bytes(darknet_cfg(*sections))
    page = view("net.cfg")
    assert find(page, "maxpool_1")["Output"] == "8×4×6"
    page.click("#tabs button:has-text('Nodes')")
    assert page.is_visible(".box:has-text('float32 1×8×4×6') >> nth=0")

    (tmp_path / "net.cfg").write_bytes(darknet_cfg(*sections, "route layers=-1,-2", "avgpool"))
    (tmp_path / "net.weights").write_bytes(np.array([0, 2, 5] + [0] * 226, np.int32).tobytes())
    assert "planish view net.cfg" in planish("build", "net.cfg", "-o", "e", status=1).stderr
    assert marks(drawn("net.cfg")) == {
        "failed": {"layer 2, line 14"},
        "path": {"layer 0, line 6", "layer 1, line 11"},
        "cause": {"input"},
    }


def test_names_stay_text(view, drawn, planish, save, tmp_path):
    g = Graph()
    x = g.input(HOSTILE[0], [HOSTILE[1]])
    for name in HOSTILE:
        x = g.Relu(x, name=name, out=name + "!", **{name: name})
    model = g.model(g.Odd(g.Relu(x, name="?????\x01"), name="last", domain=HOSTILE[0]))
    model.producer_name = HOSTILE[0]
    model.metadata_props.add(key=HOSTILE[1], value=HOSTILE[3])
    path = (tmp_path / save(model.SerializeToString().replace(b"?????", b"\xff\xed\xa0\x80a"))).rename(
        tmp_path / HOSTILE[1]
    )
    names = [*HOSTILE, "\ufffd" * 4 + "a␁"]

    page = view(path)
    assert page.title() == HOSTILE[1] and HOSTILE[0] in page.text_content(".problem")
    page.keyboard.press("Escape")
    assert {"Producer": HOSTILE[0], HOSTILE[1]: HOSTILE[3]}.items() <= panel(page).items()
    for name in HOSTILE[1:]:
        assert find(page, name)[name] == name == page.text_content("#panel .name")
    assert set(names) <= set(page.locator(".box text").all_text_contents())
    assert page.evaluate("[window.hit, document.scripts.length, document.images.length]") == [None, 2, 0]

    assert set(names) <= set(lines(drawn(path)))
    dot = planish("view", path, "--format", "dot").stdout
    svg = ElementTree.fromstring(
        subprocess.run(["dot", "-Tsvg"], input=dot.encode(), capture_output=True, check=True).stdout
    )
    assert set(names) <= set(lines(svg))
    assert len(with_class(svg, "edge")) == len(names) + 2


def test_a_large_graph_loses_nothing(view, drawn, save):
    g = Graph()
    x = g.input("x", [4])
    mask = g.Neg(x, out="mask")
    for block in range(200):
        x = g.Add(x, g.Mul(g.Relu(g.Add(x, mask)), g.Add(g.Identity(1.0), x)), name=f"block {block}")
    model = g.model(x)
    svg = drawn(save(model))
    assert len(with_class(svg, "band")) > 4

    assert {lines(label)[0] for label in with_class(svg, "far") if "↑" in lines(label)[0]} == {"↑ mask"}

    places = {}
    for box in with_class(svg, "box"):
        left, top = map(float, re.findall(r"-?\d+", box.get("transform")))
        places[int(box.get("id")[1:])] = (
            left,
            top,
            left + float(box[0].get("width")),
            top + float(box[0].get("height")),
        )
    assert len(places) == len(model.graph.node) + 2
    for a, b in itertools.combinations(places.values(), 2):
        assert a[2] <= b[0] or b[2] <= a[0] or a[3] <= b[1] or b[3] <= a[1]
    sources = {"x": 0} | {node.output[0]: i for i, node in enumerate(model.graph.node, 1)}
    edges = {(sources[name], i) for i, node in enumerate(model.graph.node, 1) for name in node.input if name in sources}
    arrived = set()
    for edge in with_class(svg, "arrow"):
        source, reader = map(int, re.findall(r"\d+", edge.get("class")))
        assert places[source][3] < places[reader][1]
        if abs(float(edge.get("d").split(",")[-1]) - places[reader][1]) < 50:
            arrived.add((source, reader))
    assert arrived == edges | {(len(places) - 2, len(places) - 1)}

    page = view("net.onnx")
    find(page, "block 190")
    assert in_sight(page, ".box.selected") and not page.is_visible("#b0")
    labels = page.locator(".far:has-text('mask')")
    labels.last.dispatch_event("click")
    assert page.text_content("#panel h2") == "Neg" and page.is_visible("#b0")


def test_formats_and_files(planish, tmp_path):
    for name, start in [("a.svg", "<svg"), ("a.dot", "digraph"), ("a.GV", "digraph"), ("a", "<!DOCTYPE html>")]:
        planish("view", MODEL, "-o", name)
        assert (tmp_path / name).read_text().startswith(start)
    report = json.loads(planish("view", MODEL, "-o", "b.svg", "--format", "dot", "--json").stdout)
    assert report == {"file": "b.svg", "format": "dot", "problem": None}
    shutil.copy(MODEL, tmp_path / "m.onnx")
    planish("view", "m.onnx", "-o", "m.onnx", status=1)
    assert (tmp_path / "m.onnx").read_bytes() == MODEL.read_bytes()
    assert "html|svg|dot" in planish("view", MODEL, "--format", "png", status=2).stderr


def test_the_browser_opens_and_missing_programs_are_named(planish, tmp_path):
    env = {"PATH": tmp_path, "TMPDIR": tmp_path}
    assert "apt install graphviz" in planish("view", MODEL, "-o", "a.html", env=env, status=1).stderr
    assert planish("view", MODEL, "--format", "dot", env=env).stdout.startswith("digraph")
    assert list(tmp_path.iterdir()) == []
    os.symlink(shutil.which("dot"), tmp_path / "dot")
    assert "apt install xdg-utils" in planish("view", MODEL, env=env, status=1).stderr
    (tmp_path / "xdg-open").write_text('#!/bin/sh\nprintf %s "$1" > opened\n')
    (tmp_path / "xdg-open").chmod(0o755)
    planish("view", MODEL, env=env)
    assert "output0" in Path((tmp_path / "opened").read_text()).read_text()


def test_every_model_of_the_zoo_is_drawn(drawn, zoo):
    for path in sorted([*zoo.glob("*/*.onnx"), *zoo.glob("darknet/*.cfg")]):
        svg = drawn(path)
        assert len(with_class(svg, "box")) > 50 and not with_class(svg, "failed"), path
