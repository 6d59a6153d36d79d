"""Darknet pairs compute what Darknet does, and a faulty one is refused in words that lead to the fault."""

import json
import struct

import numpy as np
import pytest

from cases.models import darknet_cfg, darknet_weights, noise
from darknet_oracle import ACTIVATIONS, Network
from test_detect import assert_finds

NET = "net width=12 height=8 channels=3"
CONV = "convolutional filters=8 size=3 pad=1 activation=leaky"
ANCHORS = "num=3 anchors=2,3,5.5,4,7,9"

NETWORKS = {
    "convolutions": [
        "convolutional filters=8 size=3 pad=1 batch_normalize=1 activation=mish",
        "convolutional filters=8 size=3 pad=1 dilation=2 groups=2 cbn=1 activation=swish",
        "convolutional filters=8 size=3 pad=1 groups=2 share_index=-1 activation=linear",
        "convolutional filters=6 size=2 pad=1 activation=relu",
        "convolutional filters=6 size=3 padding=2 stride_x=2 stride_y=3",
        "batchnorm",
    ],
    "pools": [
        CONV,
        "maxpool size=2 stride=1",
        "local_avgpool size=3 stride_x=2",
        "maxpool size=3 stride=1 padding=0",
        "upsample stride=3 scale=0.5",
        "local_avgpool size=2 stride=2",
        "maxpool maxpool_depth=1 out_channels=3",
        "maxpool stride=2",
    ],
    "reorgs": [CONV, "reorg stride=2", "reorg3d stride=2", "reorg3d stride=2 reverse=1", "reorg stride=2 reverse=1"],
    "joins": [
        CONV,
        "convolutional filters=4",
        "convolutional filters=6",
        "shortcut from=0,-2 activation=leaky",
        "shortcut from=-2 weights_type=per_feature weights_normalization=relu",
        "shortcut from=0,1 weights_type=per_channel weights_normalization=softmax activation=swish",
        "sam from=2",
        "route layers=-1,0 groups=2 group_id=1",
        "avgpool",
        "scale_channels from=-2 activation=tanh",
        "convolutional filters=1",
        "scale_channels from=-2 scale_wh=1",
        "dropout",
        "empty",
    ],
    "classifier": [
        CONV,
        "connected output=5 batch_normalize=1 activation=leaky",
        "implicit filters=3",
        "route layers=-1,-2",
        "connected output=6",
        "softmax groups=2 temperature=0.5",
        "cost",
    ],
    "deepstream": [
        "implicit_add filters=8",
        "implicit_mul filters=8",
        "implicit filters=4 atoms=5",
        "deconvolutional filters=8 size=2 stride=2 pad=0 bias=0 activation=silu",
        "shift_channels from=0",
        "deconvolutional filters=8 size=3 stride=2 pad=1 groups=2 batch_normalize=1 bias=1 eps=0.1",
        "control_channels from=1",
        "shortcut from=-2 weights_type=per_layer",
    ],
    "yolo": [
        CONV,
        "convolutional filters=14 stride=4 activation=linear",
        f"yolo classes=2 mask=2,1 scale_x_y=1.1 {ANCHORS}",
        "route layers=0",
        "convolutional filters=21 stride_x=2",
        f"yolo classes=2 scale_x_y=2 new_coords=1 {ANCHORS}",
    ],
    "region": [CONV, "convolutional filters=24 stride=2 activation=linear", f"region classes=3 softmax=1 {ANCHORS}"],
    "activations": [
        "upsample stride=1 scale=8",
        *(section for name in ACTIVATIONS for section in ("route layers=0", f"activation activation={name}")),
        "route layers=" + ",".join(str(2 * i + 2) for i in range(len(ACTIVATIONS))),
    ],
}


@pytest.fixture
def pair(tmp_path):
    """Writes net.cfg, and net.weights with what the oracle draws."""

    def write(*sections, net=NET):
        (tmp_path / "net.cfg").write_bytes(darknet_cfg(net, *sections))
        (tmp_path / "net.weights").write_bytes(darknet_weights(*Network(sections, noise(3, 8, 12)).weights))

    return write


@pytest.mark.parametrize("name", NETWORKS)
def test_layers_compute_what_numpy_does(name, device, pair, run_model):
    pair(*NETWORKS[name])
    pictures = noise(2, 3, 8, 12)
    ((found,),), _ = run_model("net.cfg", [{"input": pictures}], "--device", device, "--no-tune")
    wanted = [Network(NETWORKS[name], picture).output for picture in pictures]
    np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-4)


def test_the_oldest_files_hold_a_matrix_transposed(tmp_path, run_model):
    x, bias, matrix = noise(1, 3, 8, 12), noise(2, seed=1), noise(288, 2, seed=2)
    (tmp_path / "net.cfg").write_bytes(darknet_cfg(NET, "connected output=2 activation=linear"))
    (tmp_path / "old").write_bytes(struct.pack("<3fi", 0.001, 0.9, 0.0005, 64) + bias.tobytes() + matrix.tobytes())
    ((found,),), _ = run_model("net.cfg", [{"input": x}], "--weights", "old", "--no-tune")
    np.testing.assert_allclose(found.ravel(), x.ravel() @ matrix + bias, atol=1e-4)


def test_inspect_counts_weights_with_or_without_the_file(pair, planish, tmp_path):
    pair(*NETWORKS["yolo"])
    with_file = json.loads(planish("inspect", "net.cfg", "--json").stdout)
    assert with_file["outputs"][0]["shape"] == [-1, 2 * 3 * 2 + 8 * 6 * 3, 7]
    assert [layer["total_weights"] for layer in with_file["layers"]] == [224, 350, 350, 350, 539, 539]
    assert with_file["layers"][3] == {
        "index": 3,
        "line": 24,
        "type": "route",
        "detail": "",
        "from": [0],
        "shape": [8, 8, 12],
        "weights": 0,
        "total_weights": 350,
    }
    (tmp_path / "net.weights").unlink()
    assert json.loads(planish("inspect", "net.cfg", "--json").stdout) == with_file | {"weights": None}
    assert planish("inspect", "net.cfg").stdout.splitlines()[-2].split()[-3:] == ["21x8x6", "189", "539"]
    assert "--weights" in planish("build", "net.cfg", "-o", "e", status=1).stderr


SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "blanks": lambda text: text.replace("=", "\t= ").replace(",", " ,\t").replace("\n", " \n\t").encode(),
    "comments": lambda text: text.replace("\n\n", " # é, 2\n; [yolo]\n").encode("latin-1"),
    "repeats": lambda text: text.replace("pad=1\nactivation=leaky\n\n", "pad=1\nactivation=leaky\npad=0\n").encode(),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_cfg_reads_the_same_however_it_was_saved(form, pair, planish, tmp_path):
    pair(*NETWORKS["yolo"])
    clean = planish("inspect", "net.cfg", "--json").stdout
    (tmp_path / "net.txt").write_bytes(SAVED_AS[form]((tmp_path / "net.cfg").read_text()))
    assert planish("inspect", "net.txt", "--json").stdout == clean


def test_utf16_is_named_as_the_cause(planish, tmp_path):
    (tmp_path / "net.cfg").write_text(darknet_cfg(NET, CONV).decode(), "utf-16")
    assert "UTF-16" in planish("inspect", "net.cfg", status=1).stderr


FAULTY_CFGS = {
    "missing_upsample": (
        [NET, CONV, "maxpool stride=2", "route layers=-1,0"],
        ["line 15: layer 2 [route]", "layer 1 [maxpool] at line 12 gives 8x4x6", "8x8x12", "[upsample] with stride=2"],
    ),
    "odd_size": (
        ["net width=50 height=50 channels=3", *["maxpool stride=2"] * 2, "upsample", "route layers=-1,0"],
        ["3x26x26", "3x25x25", "multiples of 4"],
    ),
    "filters_for_other_classes": ([NET, CONV, f"yolo classes=2 {ANCHORS}"], ["filters=21", "line 6 gives 8"]),
    "too_few_anchors": ([NET, CONV, f"yolo classes=3 mask=3 {ANCHORS}"], ["anchor 3", "3 pairs"]),
    "reads_a_head": ([NET, CONV, f"yolo classes=3 mask=0 {ANCHORS}", CONV], ["layer 2", "[route]"]),
    "later_layer": ([NET, CONV, "shortcut from=1"], ["from=1", "layer 1 [shortcut]"]),
    "unknown_activation": ([NET, "conv activation=leakey"], ["leakey", " leaky "]),
    "unknown_layer": ([NET, "Gaussian_yolo"], ["line 6", "[Gaussian_yolo]"]),
    "key_that_changes_results": ([NET, "conv antialiasing=1"], ["antialiasing=1"]),
    "placeholder": ([NET, "conv filters=$FILTERS"], ["filters=$FILTERS", "not a number"]),
    "zero_stride": ([NET, "conv stride=0"], ["stride=0", "from 1"]),
    "groups": ([NET, "conv filters=4 groups=2"], ["groups=2", "3 channels"]),
    "too_large": ([NET, "upsample stride=1000000"], ["limit"]),
    "no_equals_sign": ([NET, "conv filters"], ["line 7", "key=value"]),
    "no_net": ([CONV, CONV], ["[net]"]),
    "no_layers": ([NET], ["no layers"]),
}


@pytest.mark.parametrize("fault", FAULTY_CFGS)
def test_a_faulty_cfg_is_explained(fault, planish, tmp_path):
    sections, words = FAULTY_CFGS[fault]
    (tmp_path / "net.cfg").write_bytes(darknet_cfg(*sections))
    message = planish("build", "net.cfg", "-o", "e", status=1).stderr
    assert all(word in message for word in ["net.cfg", *words]), message


FAULTY_WEIGHTS = {
    "cut_short": (lambda file: file[:1000], ["245 floats", "needs 539", "layer 1 [convolutional] at line 12"]),
    "backbone": (lambda file: file[: 20 + 4 * 224], ["layer 1", "backbone"]),
    "more_classes": (lambda file: file + bytes(4 * 2 * 5 * 9), ["90 are left", "classes=4"]),
    "empty": (lambda file: b"", ["0 bytes"]),
    "web_page": (lambda file: b"<!DOCTYPE html><html>" * 9, ["not a Darknet weights file"]),
    "lfs": (lambda file: b"version https://git-lfs.github.com/spec/v1\n", ["git lfs pull"]),
}


@pytest.mark.parametrize("fault", FAULTY_WEIGHTS)
def test_faulty_weights_are_explained(fault, pair, planish, tmp_path):
    spoil, words = FAULTY_WEIGHTS[fault]
    pair(*NETWORKS["yolo"])
    (tmp_path / "other").write_bytes(spoil((tmp_path / "net.weights").read_bytes()))
    message = planish("inspect", "net.cfg", "--weights", "other", status=1).stderr
    assert all(word in message for word in ["other", *words]), message


def test_the_weights_are_neither_the_model_nor_the_output(pair, planish):
    pair(CONV)
    assert "--weights" in planish("inspect", "net.weights", status=1).stderr
    assert "the model itself" in planish("build", "net.cfg", "-o", "net.weights", status=1).stderr


def test_the_cfg_and_its_names_file_reach_the_engine(pair, planish, tmp_path):
    pair(*NETWORKS["yolo"], net=NET + " letter_box=1")
    (tmp_path / "net.names").write_bytes(b"o'clock\r\nback\\slash\r\n\r\n")
    planish("build", "net.cfg", "-o", "e", "--no-tune")
    assert json.loads(planish("inspect", "e", "--json").stdout)["metadata"] == {
        "names": r"['o\'clock', 'back\\slash']",
        "planish.head": "yolov5",
        "planish.pad": "127.5",
        "planish.resize": "letterbox",
    }


def test_published_cfgs_have_the_shapes_that_darknet_gives_them(zoo, planish):
    networks = json.loads((zoo / "expected/darknet_layer_shapes.json").read_text())["networks"]
    assert networks
    for network in networks:
        found = json.loads(planish("inspect", zoo / network["cfg"], "--json").stdout)
        assert found["inputs"][0]["shape"] == [-1, *network["input_chw"]]
        assert [[layer["type"], *layer["shape"]] for layer in found["layers"]] == network["layers"], network["cfg"]


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("name", ["yolo-fastest-1.1", "yolo-fastest-1.1-xl"])
def test_yolo_fastest_finds_what_darknet_does(name, precision, device, zoo, planish):
    reference = json.loads((zoo / f"expected/{name}.bus.json").read_text())
    expected = [{**found, "class": found["class_id"], "label": found["name"]} for found in reference["detections"]]
    cfg, flags = zoo / f"darknet/{name}.cfg", ["--device", device, "--precision", precision, "--no-tune"]
    planish("build", cfg, "-o", "e", *flags)
    for model in (cfg, "e"):
        found = json.loads(planish("detect", model, zoo / reference["image"], "--json", *flags).stdout)
        assert_finds(found["detections"], expected, 0.95)
