"""An nvinfer config stands for its model, with its pre-processing, names and thresholds."""

import json
import shutil

import numpy as np
import onnx
import pytest
from PIL import Image

from cases.models import Graph, darknet_cfg, darknet_weights, f32
from test_detect import MODEL, PICTURE, TRUTH, assert_finds

SHAPES = """# As DeepStream-Yolo writes one.
[property]
gpu-id=0
net-scale-factor=0.0039215697906911373
onnx-file=models/shapes.onnx
model-engine-file=model_b1_gpu0_fp32.engine
labelfile-path=labels.txt
maintain-aspect-ratio=1
symmetric-padding=1

[class-attrs-all]
nms-iou-threshold=0.45
pre-cluster-threshold=0.5
topk=20
"""


@pytest.fixture
def config(tmp_path):
    """Writes a config into a folder of its own, beside the example's model, and returns its path."""
    (tmp_path / "app/models").mkdir(parents=True)
    shutil.copy(MODEL, tmp_path / "app/models")
    (tmp_path / "app/labels.txt").write_bytes("rond\r\ncarré\r\ntri's\r\n".encode())

    def write(text, encoding="utf-8"):
        (tmp_path / "app/config.txt").write_bytes(text.encode(encoding))
        return "app/config.txt"

    return write


@pytest.fixture
def detect(planish):
    def call(model, *flags, picture=PICTURE):
        return json.loads(planish("detect", model, picture, "--json", "--no-tune", *flags).stdout)["detections"]

    return call


def test_a_config_and_its_engine_detect_with_its_names_and_classes(device, config, planish, detect):
    path = config(SHAPES + "[class-attrs-1]\npre-cluster-threshold=1.1\n")
    names = {0: "rond", 2: "tri's"}
    expected = [found | {"label": names[found["class"]]} for found in TRUTH if found["class"] != 1]
    notices = planish("build", path, "-o", "e", "--no-tune", "--device", device).stderr
    assert "no meaning here, and are ignored: gpu-id, model-engine-file\n" in notices
    for model in (path, "e"):
        assert_finds(detect(model, "--device", device), expected, 0.8)
    assert len(detect(path, "--conf", "0.5", "--device", device)) == len(TRUTH)


def probe_model():
    """DeepStream-Yolo's rows. Row c has class c, and for its score the top right pixel's channel c."""
    g = Graph()
    pixel = g.Reshape(g.Slice(g.input("input", [1, 3, 32, 32]), [0, 31], [1, 32], [2, 3]), [1, 3, 1])
    boxes, classes = f32([[[0, 0, 8, 8]] * 3]), f32([[[0], [1], [2]]])
    return g.model(g.Concat(boxes, pixel, classes, axis=2))


@pytest.mark.parametrize(
    ("keys", "scores", "box"),
    [
        ("", [0.25, 0.5, 0.75], [0, 0, 8, 16]),
        ("model-color-format=1\noffsets=10;20;30", [0.7, 0.4, 0.1], [0, 0, 8, 16]),
        ("maintain-aspect-ratio=1\noffsets=-20;-40;-60;", [0.1, 0.2, 0.3], [0, 0, 16, 16]),
        ("maintain-aspect-ratio=true\nsymmetric-padding=1\noffsets=-20;-40;-60", [0.1, 0.2, 0.3], [0, 0, 0, 16]),
    ],
)
def test_the_network_sees_the_picture_as_the_config_says(keys, scores, box, config, detect, tmp_path):
    onnx.save(probe_model(), tmp_path / "app/probe.onnx")
    Image.new("RGB", (32, 64), (50, 100, 150)).save(tmp_path / "tall.png")
    start = "[property]\nonnx-file=probe.onnx\nparse-bbox-func-name=NvDsInferParseYolo\nnet-scale-factor=0.005\n"
    found = detect(config(f"{start}{keys}\n[class-attrs-all]\nthreshold=0.01"), picture="tall.png")
    found.sort(key=lambda detection: detection["class"])
    assert [detection["score"] for detection in found] == pytest.approx(scores, abs=1e-4)
    assert found[0]["box"] == box


def test_thresholds_are_inherited_and_have_deepstreams_defaults(config, planish):
    text = "[property]\nonnx-file=models/shapes.onnx\nfilter-out-class-ids=2\n[class-attrs-0]\nnms-iou-threshold=0.7\n"
    found = json.loads(
        planish("inspect", config(text + "[class-attrs-1]\npost-cluster-threshold=0.4"), "--json").stdout
    )
    wanted = {"conf": "0.2", "iou": "0.3", "class_conf": "1:0.4,2:1", "class_iou": "0:0.7", "scale": "1"}
    assert {key: found["metadata"][f"planish.{key}"] for key in wanted} == wanted


def test_every_form_of_a_config_reads_the_same(config, planish):
    as_yaml = SHAPES.replace("[", "").replace("]", ":").replace("=", ": ").splitlines()
    forms = [
        (SHAPES.replace("\n", " \r\n").replace("=", " =\t"), "utf-8-sig"),
        (SHAPES.replace("topk=20", "topk=5\ntopk=20 # the last counts"), "utf-8"),
        ("".join(f"{line}\n" if line.endswith(":") else f"  {line}\n" for line in as_yaml), "utf-8"),
    ]
    clean = planish("inspect", config(SHAPES), "--json").stdout
    for form in forms:
        assert planish("inspect", config(*form), "--json").stdout == clean


def test_it_names_a_darknet_pair_with_its_batch_and_precision(config, planish, tmp_path):
    (tmp_path / "app/net.cfg").write_bytes(darknet_cfg("net width=4 height=2 channels=3", "conv filters=2"))
    (tmp_path / "app/best.weights").write_bytes(darknet_weights(np.ones(8)))
    path = config("[property]\ncustom-network-config=net.cfg\nmodel-file=best.weights\nbatch-size=4\nnetwork-mode=2")
    planish("build", path, "-o", "e", "--no-tune")
    options = json.loads(planish("inspect", "e", "--json").stdout)["options"]
    assert (options["precision"], options["profiles"][0]["opt"]) == ("fp16", {"input": [4, 3, 2, 4]})
    assert "the model itself" in planish("build", path, "-o", "app/best.weights", status=1).stderr


def test_int8_takes_its_table_or_says_why_not(config, planish, tmp_path):
    (tmp_path / "app/net.cfg").write_bytes(darknet_cfg("net width=4 height=2 channels=3", "conv filters=8"))
    (tmp_path / "app/best.weights").write_bytes(darknet_weights(np.ones(32)))
    path = config(
        "[property]\ncustom-network-config=net.cfg\nmodel-file=best.weights\nnetwork-mode=1\nint8-calib-file=t"
    )
    for name, precision, cause in (None, "fp16", "app/t"), ("other", "fp16", "has no scale"), ("input", "int8", ""):
        if name:
            (tmp_path / "app/t").write_text(f"TRT-8601-EntropyCalibration2\n{name}: 3c010204\n")
        assert cause in planish("build", path, "-o", "e", "--no-tune").stderr
        assert json.loads(planish("inspect", "e", "--json").stdout)["options"]["precision"] == precision


FAULTS = {
    "lost_model": (SHAPES.replace("models/", ""), ["line 5: onnx-file", "app/shapes.onnx"]),
    "lost_labels": (SHAPES.replace("labels.txt", "none.txt"), ["line 7: labelfile-path", "app/none.txt"]),
    "decimal_comma": (SHAPES.replace("0.5", "0,5"), ["line 13: pre-cluster-threshold", '"0,5"']),
    "offsets": (SHAPES.replace("gpu-id=0", "offsets=1;2"), ["line 3: offsets", "each channel"]),
    "mean_file": (SHAPES.replace("gpu-id=0", "mean-file=mean.ppm"), ["mean-file", "offsets"]),
    "caffe": ("[property]\nmodel-file=a.caffemodel\nproto-file=a.prototxt", ["Caffe", "onnx-file"]),
    "names_itself": ("[property]\nonnx-file=config.txt", ["line 2", "text file"]),
    "application": ("[primary-gie]\nconfig-file=primary.txt", ["deepstream-app", "primary.txt"]),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_config_is_explained(fault, config, planish):
    text, words = FAULTS[fault]
    message = planish("inspect", config(text), status=1).stderr
    assert all(word in message for word in ["app/config.txt", *words]), message
