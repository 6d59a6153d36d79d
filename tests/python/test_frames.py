"""Engines built with --nms and --frames: what goes in, what the network sees, and what comes out."""

import json

import numpy as np
import pytest

from test_heads import CELLS, CENTRES, LETTERBOX, LISTED, SIDE, Network, in_picture, padded, yolov5

IMAGENET = ["--input-mean", "123.7,116.3,103.5", "--input-scale", "0.017,0.018,0.019"]


def spy(shape=("n", 3, SIDE, SIDE), **metadata):
    """A segmentation network whose prototypes are its input."""
    g = Network(shape, **metadata)
    batch = g.Concat(g.Slice(g.Shape(g.image), [0], [1]), [1, 1], axis=0)
    return g.gives(
        output0=g.Expand(padded(CENTRES[:, [0] * (5 + shape[1])], len(CELLS)).mT.copy(), batch), output1=g.image
    )


def scaled(pixels, height, width):
    """Bilinear, with half-pixel centres."""
    for axis, extent in (1, height), (2, width):
        centres = np.clip((np.arange(extent) + 0.5) * pixels.shape[axis] / extent - 0.5, 0, pixels.shape[axis] - 1)
        share = (centres % 1).reshape(-1, *[1] * (3 - axis))
        low, high = (np.take(pixels, side(centres).astype(int), axis) for side in (np.floor, np.ceil))
        pixels = low * (1 - share) + high * share
    return pixels


def letterboxed(pixels, pad=114):
    ratio = SIDE / max(pixels.shape[1:3])
    height, width = (round(extent * ratio) for extent in pixels.shape[1:3])
    margins = [(0, 0), *(((SIDE - x) // 2, SIDE - x - (SIDE - x) // 2) for x in (height, width)), (0, 0)]
    return np.pad(scaled(pixels, height, width), margins, constant_values=pad)


def from_nv12(frames, red, blue):
    """`red` and `blue` are their shares of the luma."""
    height = frames.shape[1] // 3 * 2
    y = np.maximum(frames[:, :height] - 16.0, 0) * 255 / 219
    u, v = ((frames[:, height:, i::2].repeat(2, 1).repeat(2, 2) - 128.0) * 255 / 224 for i in (0, 1))
    r, b = y + 2 * (1 - red) * v, y + 2 * (1 - blue) * u
    return np.stack([r, (y - red * r - blue * b) / (1 - red - blue), b], 3).clip(0, 255)


@pytest.mark.parametrize(
    ("flags", "seen"),
    [
        (["rgb"], letterboxed),
        (["bgr", "--pad", 0], lambda x: letterboxed(x[..., ::-1], 0)),
        (["rgb", "--color", "bgr", "--resize", "stretch"], lambda x: scaled(x[..., ::-1], SIDE, SIDE)),
        (["rgb", *IMAGENET], lambda x: (letterboxed(x) - [123.7, 116.3, 103.5]) * [0.017, 0.018, 0.019] * 255),
        (["nv12"], lambda x: letterboxed(from_nv12(x, 0.299, 0.114))),
        (["nv12-bt709", "--color", "bgr"], lambda x: letterboxed(from_nv12(x, 0.2126, 0.0722))[..., ::-1]),
    ],
)
def test_frames_of_any_size_reach_the_network(flags, seen, device, planish, run_model, tmp_path):
    planish("build", spy().save(tmp_path / "net.onnx"), "-o", "e", "--frames", *flags, "--device", device, "--no-tune")
    shapes = [(1, 108, 192), (2, 20, 14), (1, 64, 48)]
    shapes = [(n, h * 3 // 2, w) if "nv12" in flags[0] else (n, h, w, 3) for n, h, w in shapes]
    frames = [np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8) for shape in shapes]
    results, _ = run_model("e", [{"frames": x} for x in frames], "--device", device)
    for given, (_, _, image) in zip(frames, results, strict=True):
        assert image.transpose(0, 2, 3, 1) * 255 == pytest.approx(
            seen(given), abs=5 if "--input-mean" in flags else 1.6
        )


def test_a_network_of_one_channel_sees_the_luma(planish, run_model, tmp_path):
    planish("build", spy((1, 1, SIDE, SIDE)).save(tmp_path / "net.onnx"), "-o", "e", "--frames", "bgr")
    [[_, _, image]], _ = run_model("e", [{"frames": np.full((1, 9, 9, 3), [10, 100, 200], np.uint8)}])
    assert image == pytest.approx((0.114 * 10 + 0.587 * 100 + 0.299 * 200) / 255)


@pytest.mark.parametrize("frames", [False, True])
def test_the_outputs_have_a_fixed_capacity_and_a_count(frames, device, planish, run_model, tmp_path):
    flags = ["--frames", "rgb"] if frames else ["--nms"]
    planish("build", yolov5().save(tmp_path / "net.onnx"), "-o", "e", *flags, "--max-detections", 5, "--device", device)
    outputs = json.loads(planish("inspect", "e", "--json").stdout)["outputs"]
    assert [(x["name"], x["dtype"], x["shape"]) for x in outputs] == [
        ("detections", "float32", [1, 5, 6]),
        ("count", "int32", [1]),
    ]
    feed = {"frames": np.zeros((1, 64, 128, 3), np.uint8)} if frames else {"images": np.zeros((1, 3, 64, 64), "f")}
    [[rows, count]], _ = run_model("e", [feed], "--device", device)
    expected = LISTED[:2].copy()
    if frames:
        expected[:, :4] = in_picture(expected[:, :4], LETTERBOX).reshape(2, 4)
    assert count == [2]
    assert rows == pytest.approx(padded(expected, 5))


def test_wrong_frames_and_flags_are_refused(planish, tmp_path):
    model = yolov5().save(tmp_path / "net.onnx")
    assert "--nms" in planish("build", model, "-o", "e", "--conf", 0.5, status=2).stderr
    assert "--frames" in planish("build", model, "-o", "e", "--nms", "--frame-size", "8x8", status=2).stderr
    planish("build", model, "-o", "e", "--frames", "nv12")
    np.save(tmp_path / "odd.npy", np.zeros((1, 9, 7), np.uint8))
    assert "even" in planish("run", "e", "--input", "frames=odd.npy", "--output-dir", "out", status=1).stderr
