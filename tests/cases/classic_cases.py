"""The conversion failures that users meet most often, each as a tiny model."""

import numpy as np

from .expect import Broken, Case, gives, refuses
from .models import Graph, conv, darknet_cfg, darknet_weights, f32, i64, noise, sigmoid, upsample

INT64_MAX = 2**63 - 1


def classic_uint8_nhwc_image():
    """The front of a TensorFlow detector: bytes of any size, channels last."""
    w = noise(4, 3, 3, 3)
    g = Graph()
    image = g.input("image_tensor:0", ["batch", "height", "width", 3], np.uint8)
    scaled = g.Sub(g.Mul(g.Cast(image, to=1), 2 / 255), 1.0)
    y = g.Conv(g.Transpose(scaled, perm=[0, 3, 1, 2]), w, pads=[1] * 4)

    def step(*shape):
        pixels = (noise(*shape) * 128 + 128).astype(np.uint8)
        return gives({image: pixels}, conv((pixels / 127.5 - 1).transpose(0, 3, 1, 2), w, pad=1))

    return Case(g.model(y, opset=10), [step(1, 7, 9, 3), step(2, 12, 5, 3)])


def classic_slice_bounds_outside_int32():
    """YOLOv5's Focus layer: `x[..., i::2, j::2]` ends at the largest INT64."""
    corners = [(0, 0), (1, 0), (0, 1), (1, 1)]
    x, w = noise(1, 3, 8, 10), noise(5, 12, 3, 3, seed=1)
    g = Graph()
    g.input("images", x.shape)
    parts = [g.Slice(g.Slice("images", [i], [INT64_MAX], [2], [2]), [j], [INT64_MAX], [3], [2]) for i, j in corners]
    y = g.Conv(g.Concat(*parts, axis=1), w, pads=[1] * 4)
    stacked = np.concatenate([x[..., i::2, j::2] for i, j in corners], 1)
    return Case(g.model(y, opset=12), [gives({"images": x}, conv(stacked, w, pad=1))])


def classic_nms_inside_loop():
    """One pass for each image. The kept boxes grow a loop-carried tensor; their counts are a scan output."""
    g = Graph()
    g.input("boxes", [1, 4, 4])
    g.input("scores", ["batch", 1, 4])
    body = Graph(g)
    body.input("i", [], np.int64)
    body.input("go_on", [], bool)
    body.input("so_far", [None, 4])
    scores = body.Unsqueeze(body.Gather("scores", "i"), axes=[0])
    chosen = body.Gather(body.NonMaxSuppression("boxes", scores, [10], [0.5], [0.3]), 2, axis=1)
    body.output(body.Identity("go_on"), bool, [])
    body.output(body.Concat("so_far", body.Gather(body.Squeeze("boxes", axes=[0]), chosen), axis=0), shape=[None, 4])
    body.output(body.Size(chosen), np.int64, [])
    batch = g.Gather(g.Shape("scores"), 0)
    g.Loop(batch, np.array(True), np.zeros((0, 4), np.float32), body=body.graph(), out=["kept", "counts"])
    g.output("kept")
    g.output("counts", np.int64)

    boxes = f32([[0, 0, 10, 10], [0, 1, 10, 11], [20, 20, 30, 30], [40, 40, 50, 50]])  # The first two overlap.
    nothing, three, one = [0.1] * 4, [0.8, 0.9, 0.4, 0.7], [0.6, 0.5, 0.2, 0.1]

    def step(images, kept, counts):
        return gives({"boxes": boxes[None], "scores": f32(images)[:, None]}, boxes[kept], i64(counts))

    steps = [
        step([three], [1, 3, 2], [3]),
        step([nothing], [], [0]),
        step([one, nothing, three], [0, 1, 3, 2], [1, 0, 3]),
    ]
    return Case(g.model(opset=11), steps)


def classic_cumsum_position_ids():
    """RoBERTa numbers the tokens that are not padding (id 1) from 2 upwards."""
    table = noise(8, 4)
    g = Graph()
    ids = g.input("input_ids", ["batch", "tokens"], np.int64)
    mask = g.Cast(g.Not(g.Equal(ids, 1)), to=6)
    positions = g.Add(g.Cast(g.Mul(g.CumSum(mask, np.int32(1)), mask), to=7), 1)
    g.output(positions, np.int64)
    g.output(g.Gather(table, positions))
    expected = i64([[2, 3, 4, 5, 6], [2, 3, 4, 1, 1]])
    step = gives({ids: i64([[0, 713, 16, 9, 2], [0, 88, 2, 1, 1]])}, expected, table[expected])
    return Case(g.model(opset=11), [step])


def classic_stride_32_pyramid():
    """Only sizes that halve evenly down to stride 32 meet again at the Concat."""
    weights = [noise(3, 3, 3, 3, seed=level) / 2 for level in range(5)]
    g = Graph()
    levels = [g.input("images", ["batch", 3, "height", "width"])]
    for w in weights:
        levels.append(g.Relu(g.Conv(levels[-1], w, strides=[2, 2], pads=[1] * 4)))
    enlarged = g.Resize(
        levels[5], "", [1.0, 1.0, 2.0, 2.0], coordinate_transformation_mode="asymmetric", nearest_mode="floor"
    )
    model = g.model(g.Concat(enlarged, levels[4], axis=1, name="Concat_40"))

    def step(*shape):
        maps = [noise(*shape)]
        for w in weights:
            maps.append(np.maximum(conv(maps[-1], w, stride=2, pad=1), 0))
        return gives({"images": maps[0]}, np.concatenate([upsample(maps[5]), maps[4]], 1))

    valid = [step(1, 3, 64, 96), step(2, 3, 32, 32)]
    profile = ("--min-shape", "images:1x3x32x32", "--shape", "images:1x3x64x64", "--max-shape", "images:2x3x128x128")
    yield "with_no_profile", Case(model, valid)
    yield "with_a_profile", Case(model, valid, flags=profile)
    yield (
        "at_an_invalid_size",
        Case(model, [refuses({"images": noise(1, 3, 208, 176)}, "Concat_40", (14, 12), (13, 11))]),
    )


def classic_grid_and_anchor_broadcast():
    """A YOLO head decoded in the graph: 5-D tensors against a grid and anchors that broadcast on other axes."""
    x = noise(2, 21, 4, 5) * 3
    grid = f32(np.stack(np.meshgrid(range(5), range(4)), -1)).reshape(1, 1, 4, 5, 2)
    anchors = f32([12, 16, 19, 36, 40, 28]).reshape(1, 3, 1, 1, 2)
    g = Graph()
    head = g.Sigmoid(g.Transpose(g.Reshape(g.input("head", x.shape), [2, 3, 7, 4, 5]), perm=[0, 1, 3, 4, 2]))
    xy, wh, rest = g.Split(head, axis=4, split=[2, 2, 3], out=["xy", "wh", "rest"])
    xy = g.Mul(g.Add(g.Sub(g.Mul(xy, 2.0), 0.5), grid), 8.0)
    wh = g.Mul(g.Pow(g.Mul(wh, 2.0), 2.0), anchors)
    y = g.Reshape(g.Concat(xy, wh, rest, axis=4), [2, -1, 7])

    s = sigmoid(x.reshape(2, 3, 7, 4, 5).transpose(0, 1, 3, 4, 2))
    rows = np.concatenate([(s[..., :2] * 2 - 0.5 + grid) * 8, (s[..., 2:4] * 2) ** 2 * anchors, s[..., 4:]], -1)
    return Case(g.model(y, opset=12), [gives({"head": x}, rows.reshape(2, 60, 7))])


def classic_darknet_route():
    """Layer 15 joins an 80x80 map with a 160x160 one, unless an upsample comes between."""
    x, bias, w = noise(1, 3, 160, 160), noise(2, seed=1), noise(2, 3, 3, 3, seed=2)
    trunk = [
        "net width=160 height=160 channels=3",
        *["maxpool size=1 stride=1"] * 14,
        "convolutional filters=2 size=3 stride=2 pad=1 activation=linear",
    ]
    files = {"net.weights": darknet_weights(bias, w)}
    words = ["route", 15, (80, 80), (160, 160)]
    yield "of_unequal_sizes", Broken(darknet_cfg(*trunk, "route layers=-1,-2"), words, {"input": x}, "net.cfg", files)
    mended = darknet_cfg(*trunk, "upsample stride=2", "route layers=-1,-3")
    joined = np.concatenate([upsample(conv(x, w, bias, stride=2, pad=1)), x], 1)
    yield "of_equal_sizes", Case(mended, [gives(x, joined)], "net.cfg", files)
