"""The planishdetect element finds what `detect` finds."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
MODEL = EXAMPLES / "shapes.onnx"
WIDTH, HEIGHT = 638, 480  # GStreamer pads such rows.

# Prints the regions on the first buffer that reaches the sink of a pipeline, as an application reads them.
APPLICATION = """
import ctypes, json, sys
from ctypes import c_char_p, c_int, c_uint, c_void_p

class Region(ctypes.Structure):
    _fields_ = [("meta", c_void_p * 2), ("label", c_uint), ("ids", c_int * 2), ("xywh", c_uint * 4)]

video, app = ctypes.CDLL("libgstvideo-1.0.so.0"), ctypes.CDLL("libgstapp-1.0.so.0")

def call(name, *arguments, result=c_void_p):
    function = getattr(app if "_app_" in name else video, name)
    function.restype = result
    value = function(*arguments)
    return c_void_p(value) if result is c_void_p else value

call("gst_init", None, None)
pipeline = call("gst_parse_launch", sys.argv[1].encode(), None)
call("gst_element_set_state", pipeline, 4)
buffer = call("gst_sample_get_buffer", call("gst_app_sink_pull_sample", call("gst_bin_get_by_name", pipeline, b"sink")))
for number in range(1000):
    if meta := call("gst_buffer_get_video_region_of_interest_meta_id", buffer, number):
        region = Region.from_address(meta.value)
        params = [call("gst_video_region_of_interest_meta_get_param", meta, n) for n in (b"detection", b"object_id")]
        texts = [call("gst_structure_to_string", each, result=c_char_p).decode() for each in params]
        label = call("g_quark_to_string", region.label, result=c_char_p).decode()
        print(json.dumps([label, list(region.xywh), *texts]))
call("gst_element_set_state", pipeline, 1)
"""


@pytest.fixture
def gstreamer(program, tmp_path, private_cache):
    if not shutil.which("gst-launch-1.0") or not program.with_name("libgstplanish.so").exists():
        pytest.skip("no GStreamer, or it was absent from the build")
    image = Image.open(EXAMPLES / "shapes.png").convert("RGB").crop((0, 0, WIDTH, HEIGHT))
    image.save(tmp_path / "frame.png")
    (tmp_path / "frame.rgb").write_bytes(np.pad(np.reshape(image, (HEIGHT, -1)), [(0, 0), (0, 2)]).tobytes())
    registry = private_cache.with_name("gstreamer-registry")
    env = os.environ | {"GST_PLUGIN_PATH": str(program.parent), "GST_REGISTRY": str(registry)}

    def call(*command, succeeds=True):
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=120)
        assert (done.returncode == 0) == succeeds, done.stderr
        return done

    return call


def pipeline(pixel_format, properties, sink, model=MODEL):
    return (
        f"filesrc location=frame.rgb ! rawvideoparse format=rgb width={WIDTH} height={HEIGHT} ! videoconvert "
        f'! video/x-raw,format={pixel_format} ! planishdetect model="{model}" tune=false {properties} ! {sink}'
    )


def launch(gstreamer, description, **options):
    return gstreamer("gst-launch-1.0", "-m", *re.findall(r'(?:[^ "]|"[^"]*")+', description), **options)


def detections(planish, *flags):
    return json.loads(planish("detect", MODEL, "frame.png", "--json", "--no-tune", *flags).stdout)["detections"]


@pytest.mark.parametrize("pixel_format", ["RGB", "BGRx", "NV12"])
def test_gst_launch_gives_the_boxes_of_detect(pixel_format, device, gstreamer, planish):
    done = launch(gstreamer, pipeline(pixel_format, f"device={device} post-messages=true", "fakesink"))
    [message] = re.findall(r'planish, json=\(string\)"(.*)";', done.stdout)
    found = json.loads(re.sub(r"\\(.)", r"\1", message))["detections"]
    expected = detections(planish, "--device", device)
    assert len(found) == len(expected) == 9
    if pixel_format != "NV12":
        assert found == expected
    for want in expected:
        assert any(got["label"] == want["label"] and np.allclose(got["box"], want["box"], atol=3) for got in found)


def test_buffers_carry_regions_of_interest(gstreamer, planish):
    description = pipeline("RGB", "device=cpu track=true max-detections=4", "appsink name=sink")
    regions = map(json.loads, gstreamer(sys.executable, "-c", APPLICATION, description).stdout.splitlines())
    expected = detections(planish, "--device", "cpu", "--max-detections", 4, "--track")
    for (label, (x, y, width, height), detection, track), want in zip(regions, expected, strict=True):
        assert label == want["label"]
        assert [x, y, x + width, y + height] == pytest.approx(want["box"], abs=0.51)
        fields = {name: float(value) for name, value in re.findall(r"(\w+)=\(\w+\)([^,;]+)", detection + track)}
        corners = [fields["x_min"] * WIDTH, fields["y_min"] * HEIGHT, fields["x_max"] * WIDTH, fields["y_max"] * HEIGHT]
        assert corners == pytest.approx(want["box"], abs=0.01)
        assert (fields["label_id"], fields["id"]) == (want["class"], want["track"])
        assert fields["confidence"] == pytest.approx(want["score"], abs=1e-5)


@pytest.mark.parametrize("draw", [False, True])
def test_frames_pass_unchanged_or_drawn_as_detect_draws_them(draw, gstreamer, planish, tmp_path):
    launch(gstreamer, pipeline("RGB", f"device=cpu draw={draw}", "filesink location=out.rgb"))
    detections(planish, "--device", "cpu", "--save", "out")
    rows = np.fromfile(tmp_path / "out.rgb", np.uint8).reshape(HEIGHT, -1)
    assert rows[:, : 3 * WIDTH].tobytes() == Image.open(tmp_path / ("out/frame.png" if draw else "frame.png")).tobytes()


def test_a_bad_model_is_an_error_on_the_bus(gstreamer):
    done = launch(gstreamer, pipeline("RGB", "", "fakesink", model="absent.onnx"), succeeds=False)
    assert "cannot read absent.onnx" in done.stderr
