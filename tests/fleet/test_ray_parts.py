"""What `planish ray` does between Ray's calls, with no cluster."""

import asyncio
import io
import json
import shutil
import struct
import subprocess
from types import SimpleNamespace

import numpy as np
import onnx
import pyarrow.parquet
import pytest
import tritonclient.http as triton
from commands import ROOT, SCENE, SHAPES, detect_alone
from PIL import Image
from starlette.exceptions import HTTPException
from starlette.requests import Request

import planish
from planish.ray import _batching, _pictures
from planish.ray._cluster import Share, share_out
from planish.ray._folder import settings_of
from planish.ray._protocol import DATATYPES, JSON_LENGTH, Signature
from planish.ray._recipe import Recipe
from planish.ray._results import Results
from planish.ray._routes import Bounds, Front


def signature(dtype):
    return Signature("net", [planish.TensorInfo("x", dtype, (-1,))], [planish.TensorInfo("y", dtype, (-1,))])


def model(graph):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> net {graph}')


@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)], ids=str)
@pytest.mark.parametrize("dtype", DATATYPES)
def test_tritons_client_and_the_server_read_each_others_tensors(dtype, shape):
    array = (np.arange(6) % 3).astype(dtype)[: int(np.prod(shape))].reshape(shape)
    if array.dtype.kind in "iu":
        array.flat[-1:] = np.iinfo(dtype).max
    for binary in [True] if dtype == "bfloat16" else [True, False]:
        given = triton.InferInput("x", list(shape), DATATYPES[dtype]).set_data_from_numpy(array, binary)
        body, length = triton.InferenceServerClient.generate_request_body(
            [given], [triton.InferRequestedOutput("y", binary)]
        )
        request = signature(dtype).decode(body, length and str(length))
        np.testing.assert_array_equal(request.inputs["x"], array, strict=True)
        body, headers = signature(dtype).encode(request, {"y": array})
        result = triton.InferResult.from_response_body(body, header_length=headers.get(JSON_LENGTH))
        assert result.as_numpy("y").tolist() == array.tolist()


def test_json_has_tritons_words_for_nan_and_the_infinities():
    array = np.float32([np.nan, np.inf, -np.inf])
    given = triton.InferInput("x", [3], "FP32").set_data_from_numpy(array, False)
    body, _ = triton.InferenceServerClient.generate_request_body([given], [triton.InferRequestedOutput("y", False)])
    request = signature("float32").decode(body, None)
    body, _ = signature("float32").encode(request, {"y": request.inputs["x"]})
    assert b"[NaN, Infinity, -Infinity]" in body
    np.testing.assert_array_equal(triton.InferResult.from_response_body(body).as_numpy("y"), array, strict=True)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"name": "z"}, r"takes the inputs \['x'\], and the request has \['z'\]"),
        ({"datatype": "FP32"}, "takes UINT8, and this is FP32"),
        ({"shape": [-2]}, "inputs.0.shape.0: .* greater than"),
        ({"shape": [2**40, 2**40]}, "values, and it has 2"),
        ({"data": [1, 256]}, "256 out of bounds"),
        ({"data": [1, 1.5]}, "holds a float"),
        ({"data": [1, "1"]}, "holds a str"),
        ({"data": [1, [1]]}, "holds a list"),
        ({"data": None}, "either data or"),
        ({"data": None, "parameters": {"binary_data_size": 2}}, "come to 2 bytes, and 0 follow"),
        ({"data": None, "parameters": {"binary_data_size": 0}}, "takes 2 bytes, and it has 0"),
        ({"parameters": {"shared_memory_region": "r"}}, "shared_memory_region: Planish has no such parameter"),
        ({}, r"has the outputs \['y'\], and no \"z\""),
    ],
)
def test_a_bad_tensor_is_named(change, cause):
    given = {"name": "x", "datatype": "UINT8", "shape": [2], "data": [[1], [2]]} | change
    with pytest.raises(planish.Error, match=cause):
        signature("uint8").decode(json.dumps({"inputs": [given], "outputs": [{"name": "z"}]}).encode(), None)


@pytest.mark.parametrize(("arrives", "status", "cause"), [(False, 408, "body did not"), (True, 503, "no worker")])
def test_a_request_that_stalls_gives_its_place_up(arrives, status, cause):
    def never(*_):
        return asyncio.Event().wait()

    async def body():
        return {"type": "http.request"}

    stalled = SimpleNamespace(infer=SimpleNamespace(remote=never))
    front = Front(stalled, lambda: 1, signature("uint8"), None, Bounds(queue=1, body_bytes=9, seconds=0.01))
    if arrives:
        front.read = lambda request: request.body()  # With no limit, which a busy machine could pass.
    with pytest.raises(HTTPException, match=f"^{status}: .*{cause}"):
        asyncio.run(front.infer(Request({"type": "http", "headers": []}, body if arrives else never)))
    assert front.under_way == 0


def run_all(graph, arrays):
    context = planish.load(model(graph), device="cpu", tune=False).context()
    return _batching.run_all(context, [{"x": array} for array in arrays], 4)


def test_requests_of_one_shape_share_a_run_up_to_its_rows():
    shapes = [(1, 3), (2, 5), (2, 3), (1, 3), (1, 3), (9, 5), (0, 3)]
    arrays = [np.full(shape, index, "f") for index, shape in enumerate(shapes)]
    outcomes = run_all("(float[n, w] x) => (float[n, w] y) { y = Neg(x) }", arrays)
    assert [outcome.together for outcome in outcomes] == [3, 1, 3, 3, 1, 1, 1]
    assert [outcome.value["y"].tolist() for outcome in outcomes] == [(-array).tolist() for array in arrays]


@pytest.mark.parametrize(
    ("graph", "expected"),
    [
        ("(float[1, 2] x) => (float[1, 2] y) { y = Neg(x) }", [[[-1, -2]], [[0, 0]]]),
        ("(float[n, 2] x) => (float[1, 2] y) { y = ReduceMax<axes = [0]>(x) }", [[[1, 2]], [[0, 0]]]),
        # Together these give two rows, but not one for each.
        ("(float[n, 2] x) => (int64[k, 2] y) { at = NonZero(x) y = Transpose(at) }", [[[0, 0], [0, 1]], []]),
    ],
)
def test_a_model_without_a_batch_axis_runs_each_request_alone(graph, expected):
    outcomes = run_all(graph, np.float32([[[1, 2]], [[0, 0]]]))
    assert [outcome.value["y"].tolist() for outcome in outcomes] == expected


def test_a_request_that_fails_does_not_fail_its_neighbours():
    graph = "(float[n] x) => (float[m, 2] y) <int64[2] pairs = {-1, 2}> { y = Reshape(x, pairs) }"
    even, odd = (outcome.value for outcome in run_all(graph, [np.ones(2, "f"), np.ones(1, "f")]))
    assert even["y"].tolist() == [[1, 1]] and isinstance(odd, planish.Error)


def finder(path, **options):
    return _pictures.Finder(Recipe(path, None, [], 4, {"tune": False}, options))


@pytest.mark.parametrize(("options", "together"), [({}, [2, 1, 2]), ({"square": True}, [3, 3, 3])])
def test_a_pictures_result_does_not_depend_on_its_neighbours(tmp_path, options, together):
    """The network's one box is as large as the mean of its input, so any padding shows."""
    network = model("""(float[n, 3, h, w] images) => (float[n, 5, 1] output0)
        <float[5, 1] scale = {64, 64, 32, 32, 1}> {
            plane = ReduceMean<axes = [1], keepdims = 0>(images)
            mean = ReduceMean<axes = [1, 2]>(plane)
            output0 = Mul(mean, scale)
        }""")
    onnx.save(network, tmp_path / "net.onnx")
    run = finder(tmp_path / "net.onnx", head="yolov8", size=128, **options).run_all
    pictures = [np.full((*size, 3), 255, np.uint8) for size in [(64, 128), (128, 64), (64, 128)]]
    outcomes = run(pictures)
    assert [outcome.together for outcome in outcomes] == together
    assert all(outcome.value["detections"] for outcome in outcomes)
    assert [outcome.value for outcome in outcomes] == [run([picture])[0].value for picture in pictures]


@pytest.mark.parametrize(
    ("metadata", "extras", "field"),
    [({}, 2, "mask"), ({"task": "pose", "kpt_shape": "[2, 3]"}, 6, "keypoints"), ({"task": "obb"}, 1, "oriented")],
)
def test_results_are_those_of_the_program_in_both_formats(tmp_path, metadata, extras, field):
    """The network gives one object whatever it sees, and the picture is turned by its EXIF data."""
    rows = np.zeros((1, 5 + extras, 84), "f")
    rows[0, :, 0] = [30.3, 25, 20, 30, 0.9, *np.linspace(0.6, 0.9, extras)]
    outputs = {"output0": rows}
    if field == "mask":
        outputs["output1"] = np.random.default_rng(0).normal(size=(1, 2, 16, 16)).astype("f")
    declared = ", ".join(f"float{list(array.shape)} {name}" for name, array in outputs.items())
    nodes = " ".join(f"{name} = Where(always, {name}_value, least)" for name in outputs)
    network = model(f"""(float[1, 3, 64, 64] images) => ({declared}) <float big = {{1e9}}> {{
        least = ReduceMin<keepdims = 0>(images) always = Less(least, big) {nodes} }}""")
    network.graph.initializer.extend(onnx.numpy_helper.from_array(x, f"{name}_value") for name, x in outputs.items())
    onnx.helper.set_model_props(network, metadata | {"names": "{0: '007'}"})
    onnx.save(network, tmp_path / "net.onnx")
    (exif := Image.Exif())[0x112] = 6
    Image.open(SCENE).reduce(4).save(tmp_path / "turned.jpg", exif=exif)

    (expected,) = detect_alone(tmp_path / "net.onnx", tmp_path / "turned.jpg")
    picture = _pictures.decode(io.BytesIO((tmp_path / "turned.jpg").read_bytes()), 160 * 120)
    ((result, _),) = finder(tmp_path / "net.onnx").run_all([picture])
    assert result | {"source": expected["source"]} == expected
    Results(tmp_path / "out", "parquet", {}).add([json.dumps(expected)])
    ((found,),) = pyarrow.parquet.read_table(tmp_path / "out")["detections"].to_pylist()
    assert found["label"] == "007" and found[field] == expected["detections"][0][field]


def test_a_full_disk_is_named_and_loses_no_result(tmp_path):
    results = Results(tmp_path, "jsonl", {})
    results.add(['{"source": "007"}'])
    (tmp_path / ".unfinished").symlink_to("/dev/full")
    with pytest.raises(planish.Error, match=f"cannot write to {tmp_path}: No space left"):
        results.add(['{"source": "008"}'])
    assert results.sources() == {"007"}


def write_job(folder, changed):
    """Models of each kind that has several files. Returns their recipes."""
    folder.mkdir()
    for name in "flag.txt", "labels.txt", "net.names":
        (folder / name).write_text("a\nb\n" + ("d" if changed == name else "c"))
    (folder / "net.cfg").write_text(
        "[net]\nwidth=32\nheight=32\nchannels=3\n[conv]\nfilters=8\nsize=1\nstride=8\nactivation=linear\n"
        "[yolo]\nclasses=3\nnum=1\nmask=0\nanchors=4,4\n"
    )
    weights = np.full(8 + 8 * 3, 1 + (changed == "best.weights"), "f")
    (folder / "best.weights").write_bytes(struct.pack("<3iq", 0, 2, 0, 0) + weights.tobytes())
    (folder / "nvinfer.txt").write_text("[property]\nonnx-file=inner.onnx\nlabelfile-path=labels.txt\n")
    network = onnx.load(SHAPES)
    last = network.graph.node[-1]
    last.output[0], output = "unscaled", last.output[0]
    scale = onnx.numpy_helper.from_array(np.float32([1 + (changed == "net.data")]))
    network.graph.node.append(onnx.helper.make_node("Constant", [], ["scale"], value=scale))
    network.graph.node.append(
        onnx.helper.make_node("Div" if changed == "inner.onnx" else "Mul", ["unscaled", "scale"], [output])
    )
    onnx.save(network, folder / "inner.onnx")
    external = {"location": "net.data", "size_threshold": 0, "convert_attribute": True}
    onnx.save(network, folder / "net.onnx", save_as_external_data=True, **external)
    return {
        "--names": Recipe(str(SHAPES), None, [], 1, {}, {"names": str(folder / "flag.txt")}),
        "onnx": Recipe(str(folder / "net.onnx"), None, [], 1, {}, {}),
        "darknet": Recipe(str(folder / "net.cfg"), str(folder / "best.weights"), [], 1, {}, {}),
        "nvinfer": Recipe(str(folder / "nvinfer.txt"), None, [], 1, {}, {}),
    }


@pytest.mark.parametrize(
    ("job", "file", "setting"),
    [
        ("--names", "flag.txt", "names"),
        ("onnx", "net.data", "model"),
        ("darknet", "best.weights", "model"),
        ("darknet", "net.names", "names"),
        ("nvinfer", "labels.txt", "names"),
        ("nvinfer", "inner.onnx", "model"),
    ],
)
def test_a_jobs_file_may_move_but_not_change(tmp_path, job, file, setting):
    def settings(place, changed=None):
        shutil.rmtree(tmp_path / place, ignore_errors=True)
        return settings_of(write_job(tmp_path / place, changed)[job], tmp_path)

    first = settings("here")
    assert settings("there") == first
    assert settings("here", file)[setting] != first[setting]


def test_a_plugin_counts_by_its_contents(tmp_path):
    plugin, source = tmp_path / "plugin.so", ROOT / "tests/compat/v1/plugin.c"
    subprocess.run(["cc", "-shared", "-fPIC", "-I", ROOT / "include", source, "-o", plugin], check=True)
    recipe = Recipe(str(SHAPES), None, [str(plugin)], 1, {}, {})
    first = settings_of(recipe, tmp_path)
    assert str(plugin) not in json.dumps(first)
    with plugin.open("ab") as file:
        file.write(b"more")
    assert settings_of(recipe, tmp_path)["plugin"] != first["plugin"]


@pytest.mark.parametrize(("dtype", "cause"), [("float32", "floats"), ("int32", "signed or 32-bit integers")])
def test_pixels_with_no_set_range_are_refused(dtype, cause):
    Image.fromarray(np.ones((1, 1), dtype)).save(file := io.BytesIO(), "TIFF")
    with pytest.raises(planish.Error, match=f"its pixels are {cause}"):
        _pictures.decode(file, 1)


@pytest.mark.parametrize(
    ("tag", "before", "after", "greys"), [(258, 16, 12, [255, 0]), (262, 1, 0, [15, 255])], ids=["12 bits", "inverted"]
)
def test_a_deep_tiff_is_scaled_as_its_tags_say(tag, before, after, greys):
    Image.fromarray(np.uint16([[0xF0FF, 0]])).save(file := io.BytesIO(), "TIFF")
    data = file.getvalue().replace(*(struct.pack("<HHIH", tag, 3, 1, value) for value in (before, after)))
    assert _pictures.decode(io.BytesIO(data), 2)[0, :, 1].tolist() == greys


@pytest.mark.parametrize(("file_format", "dtype"), [("PNG", "<u2"), ("TIFF", "<u2"), ("TIFF", ">u2")])
def test_deep_pictures_are_scaled_and_large_ones_refused(file_format, dtype):
    Image.fromarray(np.array([[0, 0x8000, 0xFFFF]], dtype)).save(file := io.BytesIO(), file_format)
    assert _pictures.decode(file, 3)[0, :, 1].tolist() == [0, 128, 255]
    with pytest.raises(planish.Error, match="3x1 pixels, and the limit is 2"):
        _pictures.decode(file, 2)


def test_workers_share_the_cluster_out():
    nodes = [{}, {"CPU": 8}, {"CPU": 6, "GPU": 2}]
    assert share_out(nodes, "cpu", None, None) == Share(14, "cpu", 1, 0)
    assert share_out(nodes, "cpu", None, 4) == Share(3, "cpu", 4, 0)
    assert share_out(nodes, "cpu", 2, None) == Share(2, "cpu", 6, 0)
    assert share_out(nodes, "auto", None, None) == Share(2, "cuda", 1, 1)
    assert share_out(nodes, "cuda", 5, None) == Share(5, "cuda", 1, 0.333)
    with pytest.raises(planish.Error, match="do not fit"):
        share_out(nodes, "cuda", 7, None)
    with pytest.raises(planish.Error, match="no GPU"):
        share_out(nodes[:2], "cuda", None, None)
